"""Runs of two channels and of kymographs, from pixels to tables and pictures."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import faintly
from faintly.live.simulation.movies import Scene, SecondLabel, simulate_channels
from faintly.model.transport import Definitions, Recording
from faintly.report.kymograph import kymograph_png
from faintly.workflows.track.corrections import apply_action, track_anchors
from faintly.workflows.track.measuring import measure
from faintly.workflows.track.track_tables import from_table

RUN = ("-o", "run", "-j", 1)
ROWS = np.arange(60)
OUT, BACK, STILL = 10 + 3.0 * ROWS, 280 - 2.0 * ROWS, 240 + 0.0 * ROWS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name="movies"):
    return pd.read_csv(f"run/{name}.csv")


def kymograph(*lines, seed=0):
    light = 40 + sum(150 * np.exp(-((np.arange(300) - x[:, None]) ** 2) / 4) for x in lines)
    return np.random.default_rng(seed).poisson(light).astype(np.uint8)


def tracks_of(*lines, **columns):
    rows = [
        pd.DataFrame({"track": k, "frame": ROWS, "x": x, "y": 9.0}) for k, x in enumerate(lines)
    ]
    return pd.concat(rows, ignore_index=True).assign(bridged=0, **columns)


@pytest.mark.slow
def test_kymographs_of_bright_and_dark_lines_are_measured_alike(cli):
    Path("k").mkdir()
    tifffile.imwrite("k/k1.tif", image := kymograph(OUT, BACK, STILL))
    Image.fromarray(255 - image).save("k/k2.png")
    calibration = ("--pixel-size", 0.2, "--interval", 0.5)
    done = cli("track", "k", "--kymograph", "--soma", "left", *calibration, *RUN)
    assert (done.returncode, done.stderr) == (0, "")
    for row in table().itertuples():
        speeds = row.anterograde_speed_um_s, row.retrograde_speed_um_s
        assert speeds == pytest.approx((1.2, 0.8), rel=0.02)
        assert (row.tracks, row.axon_length_px) == (3, 299)
        assert row.motile_fraction == pytest.approx(2 / 3, abs=0.03)
    written = table("tracks").query("movie.str.endswith('tif')")
    returned = faintly.track(image, kymograph=True)
    np.testing.assert_allclose(
        written[["frame", "x", "y"]], returned[["frame", "x", "y"]], atol=1e-3
    )
    assert not written.y.any()
    measured = faintly.transport(returned, movie=image, kymograph=True).movie
    assert measured.flux_per_frame[0] == pytest.approx(table().flux_per_frame[0])
    for name in ("k1", "k2"):
        with Image.open(f"run/kymographs/k/{name}/axon-1.png") as picture:
            greys = np.asarray(picture.convert("L"))
        assert greys[60:260, 16 + 4 * 240].mean() < 100 < greys[60:260, 16 + 4 * 295].mean()
    report = Path("run/report.html").read_text("utf-8")
    embedded = base64.b64decode(re.search(r'base64,([^"]*)" alt="kymograph"', report)[1])
    assert embedded in [path.read_bytes() for path in Path("run").rglob("*.png")]


def test_a_single_image_is_told_its_options(cli):
    tifffile.imwrite("k.tif", image := kymograph(OUT))
    done = cli("track", "k.tif", *RUN)
    assert done.returncode == 1
    assert all(words in done.stderr for words in ("k.tif", "--kymograph", "detect"))
    with pytest.raises(faintly.InputError, match="kymograph=True"):
        faintly.track(image)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--kymograph", "--soma", "top"), "left or right"),
        (("--channel", "1,1"), "one channel, or two"),
        (("--channel", "1,2,3"), "one channel, or two"),
    ],
)
def test_what_does_not_apply_is_refused(cli, options, words):
    tifffile.imwrite("k.tif", kymograph(OUT))
    done = cli("track", "k.tif", *options, *RUN)
    assert (done.returncode, Path("run").exists()) == (2, False)
    assert words in done.stderr


@pytest.mark.slow
def test_the_colours_of_a_kymograph_are_its_channels(cli):
    green, red = kymograph(OUT, BACK), kymograph(OUT + 1, STILL, seed=1)
    Image.fromarray(np.dstack([red, green, 0 * red])).save("k.png")
    assert cli("track", "k.png", "--kymograph", "--channel", "green,red", *RUN).returncode == 0
    assert table().channel.tolist() == ["green", "red"]
    assert table().cotransport_fraction.tolist() == pytest.approx([0.5, 1], abs=0.03)
    with Image.open("run/kymographs/k/axon-1.png") as picture:
        row = np.asarray(picture)[44 + 4 * 10 + 2, 16 + 2 :: 4]
    lit = [(row[round(x[10])] > 150).tolist() for x in (OUT, BACK, STILL)]
    assert lit == [[True] * 3, [False, True, False], [True, False, True]]


@pytest.mark.slow
def test_two_channels_of_a_drifting_movie(cli):
    scene = Scene(shape=(110, 420), frames=50, axons=3, objects=33, drift_px_frame=(0.2, 0.1))
    made = simulate_channels(scene, SecondLabel(0.6, offset_px=(1.6, -1.2)))
    stack = np.stack([one.frames[:] for one in made], axis=1)
    tifffile.imwrite("m.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    done = cli("track", "m.tif", "--channel", "1,2", *RUN)
    assert (done.returncode, "by chance" in done.stdout) == (0, True)
    movies, true = table(), [one.truth.query("stationary == 0").shared.mean() for one in made]
    assert movies.cotransport_fraction.tolist() == pytest.approx(true, abs=0.07)
    assert movies.loc[1, ["offset_x_px", "offset_y_px"]].tolist() == pytest.approx(
        [1.6, -1.2], abs=0.2
    )
    assert movies.axons.tolist() == [3, 3]
    drifts = table("frames").pivot(index="frame", columns="channel", values="drift_x_px")
    assert drifts[1].tolist() == drifts[2].tolist() == pytest.approx(scene.drift_px[:, 0], abs=0.5)
    assert tifffile.imread("run/kymographs/m/axon-1.tif").shape[:2] == (2, 50)

    returned, written = faintly.track("m.tif", channel=[1, 2]), table("tracks")
    assert written.groupby("track").channel.nunique().max() == 1
    np.testing.assert_allclose(written[["track", "x"]], returned[["track", "x"]], atol=1e-3)
    shares = faintly.transport(returned, movie="m.tif", channel=1).movie.cotransport_fraction
    assert shares.tolist() == pytest.approx(movies.cotransport_fraction.tolist(), abs=0.01)


@pytest.mark.slow
def test_two_channels_are_simulated_as_one_file(cli):
    small = ("--width", 120, "--height", 40, "--frames", 6, "--axons", 1, "--objects", 8)
    assert cli("simulate", "movie", "--shared", 1, *small, *RUN).returncode == 0
    for channel, rows in table("truth").groupby("channel"):
        pixels = faintly.read_movie("run/movie.tif", channel=channel).frames[:]
        on = pixels[rows.frame, rows.y.round().astype(int), rows.x.round().astype(int)]
        assert (len(pixels), on.mean() > pixels.mean() + 30) == (6, True)


def test_a_channel_that_cannot_be_used_is_named():
    with pytest.raises(faintly.InputError, match="Channel green"):
        faintly.track(dict.fromkeys(["green", "red"], np.zeros((9, 4, 4))))


def test_a_correction_touches_only_its_own_channel():
    both = pd.concat([tracks_of(OUT, BACK, channel="a"), tracks_of(OUT, channel="b")])
    movie = from_table("m", both)
    assert measure(movie, Definitions()).movie.cotransport_fraction.tolist() == [0.5, 1]
    action = {"action": "delete", "tracks": [track_anchors(movie, "b-0")], "channel": "b"}
    rows = measure(apply_action(movie, action), Definitions()).movie
    assert (rows.tracks.tolist(), rows.cotransport_fraction[0]) == ([2, 0], 0)


def test_bridged_stretches_are_dashed(tmp_path):
    rows = tracks_of(STILL, distance_px=100.0).assign(bridged=(ROWS >= 30).astype(int))
    drawn = kymograph_png(np.zeros((60, 300)), {"": rows}, Recording(60), title="", directed=False)
    Path("k.png").write_bytes(drawn)
    with Image.open("k.png") as picture:
        column = np.asarray(picture.convert("RGB"))[44 + 240 + 40 :, 16 + 402]
    coloured = np.ptp(column, axis=1) > 50
    assert coloured[4:116].all()
    assert 0.4 < coloured[124:236].mean() < 0.7
