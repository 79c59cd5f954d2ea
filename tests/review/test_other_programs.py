"""RELION and ImageJ themselves, on either side of a review."""

import shutil
import subprocess
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import planted
import planted_movies
import pytest
import tifffile
from reviewing import review

from faintly.io.images.tiff_writing import write_imagej

pytestmark = pytest.mark.slow
IMAGEJ = Path("/usr/share/java/ij.jar")


@pytest.mark.skipif(not shutil.which("relion_preprocess"), reason="RELION is absent")
def test_relion_extracts_the_corrected_picks(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [*planted.write_many(2), "mics/upside-down.tif"]
    tifffile.imwrite(names[2], planted.image(2))
    cli("pick", planted.write_list("m.star", names), *planted.DOGLFC, "-o", "run", "-j", 1)
    with review() as page:
        page.act("cutoff", value=float(np.sort(page.details(names[0])["score"])[-3:-5:-1].mean()))
        for name in names[::2]:
            page.act("mark", name, x=50, y=40, verdict="bad")
            page.act("mark", name, x=200, y=130, verdict="added")
        page.act("drop", names[1], dropped=True)
    command = (
        "relion_preprocess --i m.star --coord_dir run/ --coord_suffix _autopick.star "
        "--part_star out/particles.star --part_dir out/ --extract --extract_size 8"
    )
    subprocess.run(command.split(), check=True, capture_output=True)

    assert sorted(path.stem for path in Path("out").rglob("*.mrcs")) == ["m0", "upside-down"]
    for seed, stem in ((0, "m0"), (2, "upside-down")):
        # No two pixels of noise are equal, so a window's middle tells where RELION cut it.
        middles = mrcfile.read(f"out/mics/{stem}.mrcs")[:, 4, 4]
        cut = np.array([np.argwhere(planted.image(seed) == one)[0, ::-1] for one in middles])
        assert len(cut) == 3
        assert [200, 130] in cut.tolist()
        planted.assert_at(*cut.T, places=np.array([*planted.PLACES[1:], [200, 130]]))


def imagej(macro):
    """Run a macro, and return what it prints. The ROI Manager needs a display."""
    Path("macro.ijm").write_text(f'here = "{Path.cwd().as_posix()}/";\n{macro}')
    command = ["xvfb-run", "-a", "java", f"-Duser.home={Path.cwd()}", "-jar", IMAGEJ]
    done = subprocess.run(
        [*command, "-batch", "macro.ijm"], check=True, capture_output=True, text=True, timeout=120
    )
    return done.stdout


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("xvfb-run")), reason="ImageJ is absent")
def test_lines_that_imagej_saved_are_reviewed_and_go_back_to_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    movers = [planted_movies.path(20 + 2 * np.arange(40), y) for y in (15, 45)]
    for name in ("a.tif", "b.tif"):
        write_imagej(name, planted_movies.draw(movers)[0])
    Path("rois").mkdir()
    imagej("""
        open(here + "a.tif");
        makeLine(150, 15, 10, 15); saveAs("Selection", here + "rois/a.roi");
        makeSelection("polyline", newArray(5, 80, 155), newArray(15, 15, 15));
        Roi.setName("upper"); roiManager("add");
        makeSelection("freeline", newArray(130, 90, 50, 10), newArray(45, 45, 45, 45));
        Roi.setName("lower"); roiManager("add");
        roiManager("save", here + "rois/b.zip");
    """)
    options = ("--axons", "rois", "--soma", "roi-start", "-o", "run", "-j", 1)
    assert cli("track", "a.tif", "b.tif", *options).returncode == 0
    with review() as page:
        [line] = page.details("a.tif")["axons"]
        np.testing.assert_allclose(
            np.array(line["points"])[[0, -1]], [[150, 15], [10, 15]], atol=0.6
        )
        page.act("axon", "b.tif", axon="lower", points=[[15, 45], [115, 45]])
    tracks = pd.read_csv("run/track_measures.csv").query("movie == 'b.tif'")
    assert dict(tracks[["axon", "direction"]].to_numpy()) == {
        "upper": "anterograde",
        "lower": "retrograde",
    }

    [saved] = Path("run/kymographs").glob("b*/RoiSet.zip")
    printed = imagej(f"""
        open(here + "b.tif"); roiManager("open", here + "{saved.as_posix()}");
        for (k = 0; k < roiManager("count"); k++) {{
            roiManager("select", k); getSelectionCoordinates(x, y);
            print("line", round(x[0]), round(x[x.length - 1]), round(y[0]));
        }}
    """)
    lines = [line.split()[1:] for line in printed.splitlines() if line.startswith("line")]
    np.testing.assert_allclose(np.array(lines, int), [[5, 155, 15], [115, 15, 45]], atol=1)
