import json

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

import faintly
from faintly.io.images.file_arrays import FileArray


@pytest.fixture
def picked(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = cli(
        "simulate",
        "micrographs",
        "-o",
        "sim",
        "--size",
        "420x300",
        "--count",
        3,
        "-j",
        1,
        "--diameter",
        "40px",
        "--contrast",
        3,
        "--ice",
        0,
        "--carbon",
        0,
    )
    assert made.returncode == 0, made.stderr
    arguments = ("--method", "doglfc", "--diameter", "40px", "-j", 1)
    assert cli("pick", "sim/micrographs.star", "-o", "run", *arguments).returncode == 0
    return tmp_path


def extract(cli, *arguments):
    return cli("extract", "run", "-o", "ex", "-j", 1, *arguments)


def test_a_window_is_centred_flattened_normalised_and_inverted():
    y, x = np.indices((150, 200))
    image = np.random.default_rng(0).normal(1000, 2, x.shape) + 0.5 * x - 0.2 * y
    image[70, 120] -= 200
    (window,) = faintly.extract(image, [[120.9, 70.9]], box_px=32)
    background = window[np.hypot(*np.indices((32, 32)) - 16) > 12]
    assert np.unravel_index(window.argmax(), window.shape) == (16, 16)
    assert window.max() == pytest.approx(100, rel=0.1)
    assert (background.mean(), background.std()) == pytest.approx((0, 1), abs=1e-3)
    np.testing.assert_array_equal(
        faintly.extract(image, [[120, 70]], box_px=32, bright=True)[0], -window
    )


@pytest.mark.parametrize("scale_to_px", [None, 16])
def test_windows_with_nan_or_nothing_or_over_the_edge_stay_finite(scale_to_px):
    image = np.random.default_rng(1).normal(size=(100, 100))
    image[50, 50], image[48, 48], image[:40, 60:] = np.nan, np.inf, 7
    picks = [[50, 50], [0, 99], [80, 18]]
    windows = faintly.extract(image, picks, box_px=32, scale_to_px=scale_to_px)
    assert np.isfinite(windows).all()
    assert windows[0].std() == pytest.approx(1, abs=0.25)
    assert not windows[2].any()


@pytest.mark.parametrize(("box_px", "size_px"), [(64, 16), (70, 34), (150, 130)])
def test_shrinking_crops_the_transform_whatever_the_type(box_px, size_px):
    image = np.random.default_rng(3).integers(900, 1100, (box_px, box_px)).astype(">i2")
    half = size_px // 2
    cropped = np.fft.irfft2(np.fft.rfft2(image)[np.r_[: half + 1, 1 - half : 0], : half + 1])
    found = faintly.extract(image, [[box_px // 2] * 2], box_px=box_px, scale_to_px=size_px)
    expected = faintly.extract(cropped, [[half, half]], box_px=size_px)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_file_is_read_once_however_many_picks_it_has(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).normal(size=(90, 120)).astype(np.float32)
    mrcfile.write(tmp_path / "m.mrc", pixels)
    rows, read = [], FileArray._read
    monkeypatch.setattr(FileArray, "_read", lambda a, some: rows.extend(some) or read(a, some))
    picks = [[x, 45] for x in range(20, 100, 10)]
    windows = faintly.extract(tmp_path / "m.mrc", picks, box_px=32)
    assert np.array_equal(windows, faintly.extract(pixels, picks, box_px=32))
    assert len(rows) <= len(pixels)


def test_a_table_of_picks_keeps_its_order_and_leaves_out_the_rejected():
    images = list(np.random.default_rng(2).normal(size=(2, 60, 60)))
    picks = pd.DataFrame({"micrograph": [1, 0, 0], "x": [20, 30, 40], "y": 30, "kept": [1, 0, 1]})
    expected = [faintly.extract(images[i], [[x, 30]], box_px=16)[0] for i, x in ((1, 20), (0, 40))]
    np.testing.assert_array_equal(faintly.extract(images, picks, box_px=16), expected)


@pytest.mark.parametrize("images", ["sim", "sim/*.mrc", "sim/micrographs.star"])
def test_python_takes_the_images_and_the_run_as_the_commands_do(cli, picked, images):
    assert extract(cli, "--box", 64).returncode == 0
    expected = np.concatenate([mrcfile.read(path) for path in sorted(picked.glob("ex/*.mrcs"))])
    for picks in ("run", pd.read_csv("run/picks.csv")):
        np.testing.assert_allclose(faintly.extract(images, picks, box_px=64), expected, atol=1e-4)


def test_a_pick_outside_the_image_is_refused():
    with pytest.raises(faintly.InputError, match="outside"):
        faintly.extract(np.ones((50, 50)), [[70, 10]], box_px=16)


def test_the_table_gives_each_particles_image_place_and_ctf(cli, picked):
    assert extract(cli, "--box", 64, "--scale-to", 32).returncode == 0
    optics, particles = starfile.read("ex/particles.star").values()
    kept = pd.read_csv("run/picks.csv").query("kept == 1")
    micrographs = starfile.read("sim/micrographs.star")["micrographs"].set_index(
        "rlnMicrographName"
    )
    assert (optics.rlnImagePixelSize[0], optics.rlnImageSize[0]) == (10, 32)
    np.testing.assert_allclose(particles[["rlnCoordinateX", "rlnCoordinateY"]], kept[["x", "y"]])
    last = particles.iloc[-1]
    assert last.rlnDefocusU == micrographs.rlnDefocusU[last.rlnMicrographName]
    number, stack = last.rlnImageName.split("@")
    at = [[last.rlnCoordinateX, last.rlnCoordinateY]]
    (expected,) = faintly.extract(f"sim/{last.rlnMicrographName}", at, box_px=64, scale_to_px=32)
    np.testing.assert_allclose(mrcfile.read(stack)[int(number) - 1], expected, atol=1e-4)


def test_a_lost_micrograph_fails_alone_and_a_rerun_does_only_that(cli, picked):
    (picked / "sim/micrograph_0001.mrc").rename("away")
    first = extract(cli, "--box", 64)
    assert (first.returncode, first.stderr.count("\n")) == (1, 1)
    assert starfile.read("ex/particles.star")["particles"].rlnMicrographName.nunique() == 2
    (picked / "away").rename("sim/micrograph_0001.mrc")
    assert "2 already done" in extract(cli, "--box", 64).stdout
    assert starfile.read("ex/particles.star")["particles"].rlnMicrographName.nunique() == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--box", 63), "even"),
        (("--box", 64, "--scale-to", 128), "only shrink"),
        (("--box", 64, "-o", "run", "--overwrite"), "pick run itself"),
        (("--box", 64, "-o", "sim"), "results of faintly simulate"),
    ],
)
def test_a_wrong_call_changes_nothing(cli, picked, arguments, cause):
    done = extract(cli, *arguments)
    assert done.returncode == 2
    assert cause in done.stderr
    assert json.loads((picked / "run/run.json").read_text())["command"] == "pick"
    assert not (picked / "ex").exists()


def test_simulated_truth_lies_on_what_is_picked(picked):
    score = faintly.evaluate("run/picks.csv", "sim/truth.csv", within_px=10)
    assert score.average_precision > 0.95
