"""RELION itself confirms which way up it reads a TIFF, and that it reads our STAR and box files."""

import shutil
import subprocess
import sys
from pathlib import Path

import mrcfile
import numpy as np
import planted
import pytest
import tifffile
from coordinate_reading import read_coordinates
from format_writers import write_csv, write_mrc, write_star

import faintly
from faintly.io.relion.axes import relion_view
from faintly.io.relion.star import read_star

pytestmark = pytest.mark.skipif(not shutil.which("relion_preprocess"), reason="RELION is absent")


def relion(command):
    subprocess.run(command.split(), check=True, capture_output=True)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("m.mrc", "star"), ("m.tif", "star"), ("m.tiff", "star"), ("m.mrc", "box"), ("m.tif", "box")],
)
def test_relion_extracts_at_the_places_that_were_converted(cli, tmp_path, monkeypatch, name, kind):
    monkeypatch.chdir(tmp_path)
    image = np.arange(90 * 140, dtype=np.uint16).reshape(90, 140)
    (write_mrc if name == "m.mrc" else tifffile.imwrite)(name, image)
    x, y = [20, 20, 110], [15, 60, 60]
    write_csv("picks.csv", {"micrograph": name, "x": x, "y": y})
    cli("convert", "picks.csv", "picks", "--to", kind)
    optics = {"rlnOpticsGroupName": "a", "rlnOpticsGroup": 1, "rlnMicrographPixelSize": 1.5}
    optics |= {"rlnVoltage": 300, "rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}
    rows = {"rlnMicrographName": name, "rlnOpticsGroup": 1}
    write_star("mics.star", {"optics": optics, "micrographs": rows})
    relion(
        f"relion_preprocess --i mics.star --coord_dir picks/ --coord_suffix .{kind} "
        "--part_star out/particles.star --part_dir out/ --extract --extract_size 8"
    )
    windows = mrcfile.read("out/m.mrcs")
    assert windows[:, 4, 4].tolist() == image[y, x].tolist()
    assert np.sign(windows[0, 1, 0] - windows[0, 0, 0]) == np.sign(
        np.diff(relion_view(image, name)[:2, 0].astype(int))
    )
    back = read_coordinates("out/particles.star")
    assert (back["x"].tolist(), back["y"].tolist()) == (x, y)


def test_relion_keeps_names_with_spaces_and_accents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["grid 1/m 1.mrc", "é.mrc", "it's.mrc"]
    optics = {"rlnOpticsGroupName": "a", "rlnOpticsGroup": 1, "rlnMicrographPixelSize": 1.5}
    optics |= {"rlnVoltage": 300, "rlnSphericalAberration": 2.7}
    rows = {"rlnDefocusU": 1e4, "rlnMicrographName": names, "rlnOpticsGroup": 1}
    write_star("in.star", {"optics": optics, "micrographs": rows})
    relion("relion_star_handler --i in.star --o out.star --remove_column rlnDefocusU")
    assert read_star("out.star")["micrographs"]["rlnMicrographName"] == names


@pytest.mark.slow
def test_an_external_job_learns_from_relions_picks_by_their_suffix_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.write_list("mics.star", planted.write_many(3, "MotionCorr/job002/Movies"))
    relion(
        "relion_autopick --i mics.star --odir AutoPick/job003/ --pickname autopick --LoG "
        "--LoG_diam_min 40 --LoG_diam_max 56 --LoG_adjust_threshold 1 --shrink 0"
    )
    Path(given := "AutoPick/job003/coords_suffix_autopick.star").write_text("mics.star\n")
    theirs = read_coordinates(given)
    assert set(theirs["micrograph"]) == {f"MotionCorr/job002/Movies/m{n}.mrc" for n in range(3)}
    job = ["--o", "External/job004/", "--in_mics", "mics.star", "--in_coords", given, "--j", "1"]
    main = "from faintly.cli.relion import main; main()"
    subprocess.run([sys.executable, "-c", main, *job, "--diameter", "24px"], check=True)
    assert Path("External/job004/RELION_JOB_EXIT_SUCCESS").exists()
    assert faintly.evaluate("External/job004", given, within_px=4).recall > 0.8
