import base64
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from PIL import Image
from reviewing import HOSTILE, review, write_tracks

from faintly.io.images.tiff_writing import write_imagej
from faintly.live.simulation.movies import Scene, simulate_movie

RUN = ("-o", "run", "-j", 1)
needs_any_name = pytest.mark.skipif(sys.platform == "win32", reason="no file can have this name")


class Report(HTMLParser):
    """A page's text and tags, checked to hold no script and to fetch nothing."""

    def __init__(self, path="run/report.html"):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(Path(path).read_text("utf-8"))
        for tag, attributes in self.tags:
            assert tag != "script"
            assert not any(name.startswith("on") for name in attributes)
            for address in filter(None, map(attributes.get, ("src", "href"))):
                assert address.startswith("./" if tag == "a" else "data:")

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_rings_lie_on_the_particles_of_the_picture(cli):
    cli("pick", planted.write("m.mrc"), *planted.DOGLFC, "--max-picks", 3, *RUN)
    report = Report()
    assert "3 particles in 1 micrograph" in report.text
    rings = np.array([[circle["cx"], circle["cy"]] for circle in report.all("circle")[-3:]], float)
    planted.assert_at(*rings.T)
    [picture] = report.all("image")
    pixels = np.asarray(Image.open(BytesIO(base64.b64decode(picture["href"].partition(",")[2]))))
    assert pixels.shape == (int(picture["height"]), int(picture["width"]))
    assert pixels[*rings.round().astype(int).T[::-1]].max() < np.median(pixels) - 40


@needs_any_name
def test_names_stay_text_and_failures_are_named(cli):
    names = [planted.write(f"{HOSTILE}.mrc"), planted.write("b.mrc", 1), '"><script>.mrc']
    Path(names[2]).write_text("no image")
    assert cli("pick", *names, *planted.DOGLFC, *RUN).returncode == 1
    text = Report().text
    assert all(name in text for name in names)
    assert "1 input failed" in text


def test_picks_are_drawn_against_a_known_defocus(cli):
    cli("pick", planted.write_list("ctf.star", planted.write_many(3)), *planted.DOGLFC, *RUN)
    assert "Defocus (µm)" in Report().text


def test_a_run_that_found_nothing_says_so(cli):
    cli("pick", planted.write("m.mrc"), *planted.DOGLFC, "--threshold", 1000, *RUN)
    assert "No particles in 1 micrograph" in Report().text
    Path("bad.mrc").write_text("no image")
    shutil.rmtree("run")
    cli("pick", "bad.mrc", *planted.DOGLFC, *RUN)
    assert "No micrograph could be picked" in Report().text


def test_the_pictures_do_not_grow_with_the_run(cli):
    cli("pick", *planted.write_many(12), *planted.DOGLFC, *RUN)
    assert len(Report().all("image")) <= 8
    assert len(Report().all("img")) <= 90


def test_the_picking_report_loads_no_heavy_library():
    code = "import sys, faintly.workflows.pick.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "PIL" in loaded.split()
    assert not {"pandas", "matplotlib", "jinja2", "numba", "scipy"} & set(loaded.split())


@needs_any_name
def test_tracks_from_elsewhere_are_reported_with_what_is_unknown(cli):
    cli("track", write_tracks(f"{HOSTILE}.csv"), *RUN)
    text = Report().text
    assert "3 tracks in 1 movie" in text
    assert f"{HOSTILE}.csv" in text
    assert "Pixel size unknown" in text
    assert "2 px/frame" in text


@pytest.mark.slow
@pytest.mark.parametrize("command", ["detect", "track"])
def test_a_movie_is_shown_split_with_its_drift(cli, command):
    write_imagej(
        "a.tif", simulate_movie(Scene(shape=(70, 260), frames=30, axons=2, objects=12)).frames[:]
    )
    Path("b.tif").write_text("no movie")
    cli(command, "a.tif", "b.tif", *RUN)
    report = Report()
    assert all(word in report.text for word in ("Raw", "Background", "Foreground", "Drift in x"))
    assert "1 input failed" in report.text
    assert len(report.all("circle")) == len(pd.read_csv("run/spots.csv").query("frame == 15"))
    assert ("Kymograph" in report.text) == (command == "track")
    assert all(Path("run", link["href"]).exists() for link in report.all("a"))


@pytest.mark.slow
def test_a_comparison_is_reported_until_the_measures_change(cli):
    names = [write_tracks(f"{name}.csv") for name in "abcd"]
    pd.DataFrame({"movie": names, "condition": ["x", "x", HOSTILE, HOSTILE]}).to_csv("sheet.csv")
    cli("track", *names, *RUN)
    with review() as page:
        page.act("delete", "a.csv", tracks=[2])
    Path("run/movies.csv").write_text("edited;in;a;spreadsheet")
    assert cli("compare", "run", "--samples", "sheet.csv").returncode == 0
    text = Report("run/comparison/report.html").text
    assert f"{HOSTILE} against x" in text
    assert "corrected by eye in 1 of the movies" in text
    assert "./comparison/report.html" in [link["href"] for link in Report().all("a")]
    with review() as page:
        page.act("undo")
    assert "Run faintly compare again" in Report().text
