import numpy as np
import pytest
import tifffile
from planted_movies import axon, draw, path
from scipy import ndimage

from faintly.core.threads import threads
from faintly.live.detection.spots import Size
from faintly.live.filters import band_pass
from faintly.live.linking.nodes import NODE
from faintly.live.registration.drift import SLOW_PX_FRAME, measure_drift
from faintly.live.registration.from_tracks import drift_left
from faintly.live.registration.tiles import align, common_reference, moved
from faintly.live.simulation.movies import Scene, simulate_movie


@pytest.mark.parametrize("pace_px", [(2, 0), (-1.5, 1.2), (0, -1.8), (0.3, -0.1), (0, 0)])
@pytest.mark.parametrize("motile", [0.3, 0.6])
def test_a_steady_drift_is_found_at_any_pace(pace_px, motile):
    scene = Scene(
        shape=(140, 300),
        frames=30,
        axons=3,
        objects=27,
        motile_fraction=motile,
        drift_px_frame=pace_px,
        seed=7,
    )
    np.testing.assert_allclose(
        measure_drift(simulate_movie(scene).frames[:]), scene.drift_px, atol=1.2
    )


def test_dense_traffic_that_all_runs_one_way_is_no_drift():
    rng, time, shape = np.random.default_rng(0), np.arange(60), (80, 300)
    paths = [
        path(start + rng.uniform(1.5, 2.8) * time, rng.uniform(32, 48), 60, peak=200)
        for start in range(-130, 290, 14)
    ]
    glow = 20 + axon(shape, (-9, 40), (310, 40), peak=5, sigma=6)
    movie, _ = draw([one[one["x"].between(0, 299)] for one in paths], shape, background=glow)
    assert not measure_drift(movie).any()


@pytest.mark.parametrize("name", ["traced/sparse-1/movie.tif", "untraced/forked.tif"])
@pytest.mark.parametrize("frames", [20, 150])
def test_no_drift_is_invented_in_real_low_light_movies(data, name, frames):
    assert not measure_drift(tifffile.imread(data / "live" / name)[:frames]).any()


def still_objects(drift_px, seed=0):
    """Forty objects that stand on a stage with a (t, 2) drift."""
    places = np.random.default_rng(seed).uniform(25, 135, (40, 2))
    paths = [path(*(place + drift_px).T, len(drift_px), peak=150) for place in places]
    return draw(paths, (160, 160))[0]


def test_a_drift_that_turns_is_followed_far_beyond_the_first_frames_with_any_threads():
    turn = np.linspace(0, 4, 120)
    drift_px = 8 * np.column_stack([np.sin(turn), 1 - np.cos(turn)])
    movie = still_objects(drift_px)
    with threads(3) as run:
        found = measure_drift(movie, run)
    np.testing.assert_allclose(found, drift_px, atol=0.3)
    np.testing.assert_array_equal(found, measure_drift(movie))


@pytest.mark.parametrize("frame", [20, 70])
def test_a_jump_of_the_stage_stays_sharp(frame):
    drift_px = np.outer(np.arange(90) >= frame, [14, -9])
    np.testing.assert_allclose(measure_drift(still_objects(drift_px)), drift_px, atol=0.3)


@pytest.mark.parametrize("shift", [(0, 0), (2.3, -1.6), (-4, 0.5), (-30, 2), (3, 25)])
def test_a_shift_is_undone_as_scipy_would(shift):
    frame = np.random.default_rng(0).normal(size=(20, 24)).astype(np.float32)
    padded = np.pad(frame[:-1, :-1] * 0 + 1, (0, 1))
    shown = ndimage.shift(padded, -np.floor(shift[::-1]), order=0)
    expected = shown * ndimage.shift(frame, np.negative(shift[::-1]), order=1, mode="nearest")
    np.testing.assert_allclose(moved(frame, np.array(shift)), expected, atol=1e-5)


def test_tiles_find_a_shift_to_a_twentieth_of_a_pixel_though_the_frame_has_faded():
    shift = np.array([0.8, -0.45])
    *early, late = (band_pass(frame, 0.9) for frame in still_objects(np.outer([0, 0, 0, 1], shift)))
    found, match = align(common_reference(early), 0.4 * late, np.zeros(2))
    np.testing.assert_allclose(found, shift, atol=0.05)
    assert match > 0.9


@pytest.mark.parametrize(
    ("count", "pace_px", "is_drift"), [(3, 0.3, 1), (2, 0.3, 0), (3, 2, 0), (10, 2, 1)]
)
def test_tracks_in_step_are_drift_if_they_are_slow_or_many(count, pace_px, is_drift):
    tracks = np.zeros(30 * count, NODE)
    tracks["tracklet"], tracks["frame"] = np.divmod(np.arange(len(tracks)), 30)
    tracks["x"] = 20 * tracks["tracklet"] + pace_px * tracks["frame"]
    left = drift_left(tracks, np.zeros((30, 2)), Size(3, 5), SLOW_PX_FRAME)
    np.testing.assert_allclose(left, np.outer(np.arange(30), [is_drift * pace_px, 0]), atol=1e-3)
