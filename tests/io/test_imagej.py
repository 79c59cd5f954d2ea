"""ImageJ's points, measurements, scale and videos: from its files, and against the program."""

import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from coordinate_reading import read_coordinates
from format_writers import write_csv

from faintly import InputError, read_movie
from faintly.io.images.imagej import fiji_view

JAR = Path("/usr/share/java/ij.jar")
TRACK = {"track": 1, "frame": [0, 3, 8], "x": [10.25, 21, 30], "y": [5, 11, 12.5]}
PLACES = pd.DataFrame(TRACK)[["frame", "x", "y"]].to_numpy()
PIXELS = np.random.default_rng(0).integers(0, 255, (10, 2, 40, 61), dtype=np.uint8)


@pytest.fixture(autouse=True)
def _beside_a_movie_of_two_channels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metadata = {"axes": "TCYX", "unit": "um"}
    tifffile.imwrite("m.tif", PIXELS, imagej=True, resolution=(5, 5), metadata=metadata)


@pytest.fixture
def imagej(tmp_path):
    """Run a macro, in which `here` is the test's folder, and return what it prints."""
    if not (JAR.is_file() and shutil.which("xvfb-run")):
        pytest.skip("ImageJ or Xvfb is absent")

    def run(macro):
        Path("macro.ijm").write_text(f'here = "{tmp_path}/";\n{macro}')
        java = ["java", f"-Duser.home={tmp_path}", "-jar", JAR, "-batch", tmp_path / "macro.ijm"]
        return subprocess.check_output(["xvfb-run", "-a", *java], text=True, timeout=120)

    return run


def places(path, **options):
    return read_coordinates(path, **options)[["frame", "x", "y"]].to_numpy()


def test_points_count_the_planes_of_every_channel(cli):
    write_csv("t.csv", TRACK | {"movie": "m.tif", "channel": 2})
    cli("convert", "t.csv", "m.zip")
    assert roifile.roiread("m.zip")[0].counter_positions.tolist() == [2, 8, 18]
    assert places("m.zip") == pytest.approx(PLACES)
    Path("m.zip").rename("RoiSet.zip")
    assert places("RoiSet.zip", images=["m.tif"]) == pytest.approx(PLACES)
    with pytest.raises(InputError, match="one plane in 2"):
        places("RoiSet.zip")


def test_measurements_count_frames_from_one_and_are_in_the_images_unit():
    text = " ,Area,Mean,X,Y,Ch,Frame\n1,0,200,4.2,2.2,2,4\n2,0.36,200,4.3,2.3,2,9\n"
    Path("Results.csv").write_text(text)
    expected = np.array([[3, 21, 11], [8, 21, 11]])
    assert places("Results.csv", images=["m.tif"]) == pytest.approx(expected)
    with pytest.raises(InputError, match="image's own unit"):
        places("Results.csv")


def test_imagejs_barest_table_is_told_from_one_with_rs_row_names():
    Path("m.csv").write_text(" ,X,Y,Frame\n1,4.2,2.2,4\n")
    assert places("m.csv") == pytest.approx(np.array([[3, 21, 11]]))
    Path("m.csv").write_text('"","X","Y","Frame"\n"1",4.2,2.2,4\n')
    assert places("m.csv").tolist() == [[4, 4.2, 2.2]]


def test_trackmate_gets_the_movies_own_scale_and_not_the_one_measured_by(cli):
    tifffile.imwrite("bare.tif", PIXELS[:, 0], metadata=None)
    for movie, unit, x in (("m.tif", "micron", "2.05"), ("bare.tif", "pixel", "10.25")):
        write_csv("t.csv", TRACK | {"movie": movie, "pixel_size_um": 0.5})
        cli("convert", "t.csv", "t.xml", "--overwrite")
        session = ET.parse("t.xml")
        assert session.find("Model").get("spatialunits") == unit
        assert session.find(".//Spot").get("POSITION_X") == x
        assert places("t.xml") == pytest.approx(PLACES)


@pytest.mark.slow
def test_imagej_measures_a_runs_points_on_their_frames_and_its_files_read_back(cli, imagej):
    write_csv("t.csv", TRACK | {"movie": "m.tif", "channel": 2})
    cli("convert", "t.csv", "ours.zip")
    printed = imagej("""
        open(here + "m.tif"); roiManager("open", here + "ours.zip"); roiManager("select", 0);
        saveAs("Selection", here + "m.roi"); run("Measure");
    """)
    Path("m.csv").write_text(printed)
    assert pd.read_table("m.csv")[["Ch", "Frame"]].to_numpy().tolist() == [[2, 1], [2, 4], [2, 9]]
    for name in ("m.csv", "m.roi"):
        assert places(name) == pytest.approx(PLACES, abs=0.01)


@pytest.mark.slow
def test_imagej_gives_each_tiff_the_scale_that_we_expect(imagej):
    tags = [(300, "INCH"), (72, "INCH"), (50_000, "CENTIMETER"), (40, "CENTIMETER"), (4, "NONE")]
    for number, (dots, unit) in enumerate(tags):
        options = {"resolution": (dots, dots), "resolutionunit": unit, "metadata": None}
        tifffile.imwrite(f"{number}.tif", PIXELS[0, 0], **options)
    metadata = {"unit": "nm"}
    tifffile.imwrite("n.tif", PIXELS[0, 0], imagej=True, resolution=(0.01, 0.02), metadata=metadata)
    paths = sorted(Path().glob("*.tif"))
    macro = 'open(here + "%s"); getPixelSize(u, w, h); print(d2s(w, 9), d2s(h, 9));\n'
    printed = imagej("".join(macro % path for path in paths))
    expected = [size for path in paths for size in fiji_view(path).pixel]
    assert list(map(float, printed.split())) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_imagejs_videos_give_their_pixels(imagej):
    pytest.importorskip("cv2")
    tifffile.imwrite("grey.tif", PIXELS[:, 0], metadata=None)
    save = 'run("AVI... ", "compression=%s frame=7 save=[" + here + "%s.avi]");\n'
    imagej(
        'open(here + "grey.tif");'
        + save % ("None", "raw")
        + save % ("PNG", "png")
        + 'run("Fire"); run("RGB Color");'
        + save % ("None", "fire")
    )
    for name in ("raw.avi", "png.avi"):
        assert np.array_equal(read_movie(name).frames, PIXELS[:, 0])
    fire = read_movie("fire.avi").frames[:]
    assert np.corrcoef(fire.ravel(), PIXELS[:, 0].ravel())[0, 1] > 0.98
