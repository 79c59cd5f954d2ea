"""Accuracy with default settings, on the public movies and on simulated ones."""

import numpy as np
import pandas as pd
import pytest
import traced
from planted_movies import draw, path

import faintly
from faintly.live.simulation.movies import Scene, simulate_movie

pytestmark = pytest.mark.slow


def motile_share(tracks):
    places = tracks.groupby("track")[["x_corrected", "y_corrected"]]
    return (np.hypot(*(places.max() - places.min()).to_numpy().T) > 10).mean()


def check(movie, truth, f1, idf1):
    tracks = faintly.track(movie)
    assert faintly.evaluate(faintly.detect(movie), truth, within_px=4).f1 >= f1
    assert faintly.evaluate(tracks, truth, within_px=4).idf1 >= idf1
    still = truth.groupby("track")["stationary"].first().mean()
    assert motile_share(tracks) == pytest.approx(
        1 - still, abs=max(0.05, 2.5 / truth["track"].nunique())
    )
    return tracks


@pytest.mark.parametrize(("name", "f1", "idf1"), [("bright", 0.975, 0.97), ("dim", 0.96, 0.955)])
def test_public_simulated_axons(data, name, f1, idf1):
    folder = data / "live" / "simulated-axons"
    check(folder / f"{name}.tif", pd.read_csv(folder / f"{name}-truth.csv"), f1, idf1)


@pytest.mark.parametrize(
    ("scene", "f1", "idf1"),
    [
        ({"photons": (12, 40), "drift_px_frame": (-0.2, 0.22)}, 0.975, 0.95),
        ({"angle_deg": 120, "shape": (500, 500)}, 0.975, 0.95),
        ({"size_px": 2, "gain": 4}, 0.98, 0.955),
        ({"size_px": 22, "objects": 35}, 0.95, 0.95),
        ({"anterograde_px_frame": 11, "retrograde_px_frame": 8, "objects": 50}, 0.955, 0.94),
        ({"frames": 230, "shape": (140, 500), "axons": 3, "objects": 30}, 0.98, 0.95),
    ],
)
def test_other_scenes(scene, f1, idf1):
    movie = simulate_movie(Scene(seed=31, **scene))
    tracks = check(movie.frames, movie.truth, f1, idf1)
    assert tracks["length_px"].median() == pytest.approx(movie.truth["length_px"].median(), rel=0.1)


@pytest.mark.parametrize(("name", "least"), [("smfish", 0.95), ("spots-on-cells", 0.85)])
def test_single_images(data, name, least):
    images = sorted((data / "live" / name).rglob("*.png"))
    spots = pd.concat(faintly.detect(image).assign(movie=image.name) for image in images)
    assert faintly.evaluate(spots, data / "live" / name / "labels.csv", within_px=3).f1 >= least


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("axon-mitochondria", 0.9),
        ("axon-vesicles", 0.89),
        ("sparse-1", 0.94),
        ("kymo-a2a1", 0.96),
        ("kymo-b1a1", 0.95),
        ("kymo-c1a1", 0.87),
        ("kymo-d2a1", 0.96),
        ("kymo-mitochondria", 0.85),
    ],
)
def test_traced_real_data(data, name, least):
    tracks = traced.track(traced.pixels(name, data))
    assert traced.score(tracks, data / "live" / "traced" / name)["F"] >= least


def test_nothing_moves_in_the_real_kymograph_in_which_nothing_moves(data):
    tracks = traced.track(traced.pixels(traced.NOTHING_MOVES, data))
    assert tracks.groupby("track")["x"].agg(np.ptp).max() < 8


def test_real_mitochondria_are_found_and_one_keeps_its_track_past_a_bright_one(data):
    folder = data / "live" / "axon-mitochondria"
    spots, tracks = faintly.detect(folder / "frames"), faintly.track(folder / "frames")
    assert faintly.evaluate(spots, folder / "labels.csv", within_px=5).hits >= 29
    first = tracks[(tracks["frame"] == 0) & tracks["y"].between(75, 100)]
    assert len(first) <= 12
    mover = first.loc[(first["x"] - 352).abs().idxmin(), "track"]
    x = tracks[tracks["track"] == mover].set_index("frame")["x"]
    assert (x[130], x[149]) == pytest.approx((275, 281), abs=4)


@pytest.mark.parametrize(("name", "row"), [("axon-mitochondria", 88), ("axon-vesicles", 68)])
def test_a_dim_mover_planted_on_a_real_axon_is_recovered(data, name, row):
    frames = faintly.read_movie(data / "live" / name / "frames").frames[:].astype(np.float32)
    noise = np.std(frames[1, :30] - frames[0, :30]) / np.sqrt(2)
    mover = path(680 - 2.2 * np.arange(150), row, 150, peak=3 * noise, sigma=(2.5, 1.4))
    light, truth = draw([mover], frames.shape[1:], background=0, noise=False)
    assert faintly.evaluate(faintly.track(frames + light), truth, within_px=4).recall > 0.8
