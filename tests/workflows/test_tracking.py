import numpy as np
import pandas as pd
import pytest
from planted_movies import assert_followed, axon, draw, path

import faintly
from faintly.live.detection import along, survey
from faintly.live.pipeline import analyse_movie
from faintly.model.movie import Movie
from faintly.model.tracking import TrackSettings

T = np.arange(40)
SHAPE = (64, 160)


@pytest.fixture(scope="module")
def traffic():
    """Two still objects, a runner, and one that pauses, on a glowing axon."""
    rod = {"sigma": (2.6, 1.4)}
    paths = [
        path(40.3, 30.2, **rod),
        path(121.6, 29.5, peak=50, **rod),
        path(10 + 3.2 * T, 31, peak=60, **rod),
        path(150 - 3 * (T - (T - 14).clip(0, 8)), 29, peak=100, **rod),
    ]
    movie, truth = draw(paths, background=50 + axon(SHAPE, (-9, 30), (170, 30)))
    return movie, truth, faintly.track(movie)


def test_still_running_and_pausing_objects_get_one_track_each(traffic):
    _, truth, tracks = traffic
    assert_followed(tracks, truth)
    assert (tracks.groupby("track")["frame"].diff().dropna() == 1).all()


def same_tracks(tracks, expected, within_px):
    assert_followed(tracks, expected, at_least=0.97, within_px=within_px)


@pytest.mark.parametrize(("gain", "offset"), [(0.001, 0), (37, -5000), (1, 30_000)])
def test_gain_and_offset_change_only_the_brightness(traffic, gain, offset):
    movie, _, expected = traffic
    tracks = faintly.track(movie * gain + offset)
    same_tracks(tracks, expected, 0.1)
    assert tracks["brightness"].median() == pytest.approx(
        gain * expected["brightness"].median(), 0.01
    )


def test_flips_and_transposes_move_the_tracks_with_the_pixels(traffic):
    movie, _, expected = traffic
    same_tracks(faintly.track(movie[:, :, ::-1]), expected.assign(x=159 - expected["x"]), 0.7)
    same_tracks(faintly.track(movie[:, ::-1]), expected.assign(y=63 - expected["y"]), 0.7)
    turned = expected.rename(columns={"x": "y", "y": "x"})
    same_tracks(faintly.track(movie.transpose(0, 2, 1)), turned, 0.7)


def test_a_crop_or_time_run_backwards_gives_the_same_tracks(traffic):
    movie, _, expected = traffic
    cropped = expected.assign(x=expected["x"] - 1, y=expected["y"] - 7)
    same_tracks(faintly.track(movie[:, 7:, 1:]), cropped, 0.7)
    same_tracks(faintly.track(movie[::-1]), expected.assign(frame=39 - expected["frame"]), 1.5)


def test_threads_and_earlier_movies_change_nothing(traffic):
    movie, _, expected = traffic
    before = movie.copy()
    faintly.track(movie[:, ::-1, 30:] * 3)
    pd.testing.assert_frame_equal(faintly.track(movie, workers=3), expected, check_exact=True)
    np.testing.assert_array_equal(movie, before)


def test_windows_leave_no_seams(traffic, monkeypatch):
    movie, truth, _ = traffic
    monkeypatch.setattr(survey, "_WINDOW_FRAMES", 14)
    monkeypatch.setattr(along, "_MOST_ROWS", 14)
    assert_followed(faintly.track(movie), truth)


@pytest.mark.slow
def test_a_long_movie_has_no_seams():
    time = np.arange(350)
    paths = [path(80 + 60 * np.sin(time / 20 + k), 10 + k, 350) for k in (0, 12)]
    paths += [path(30, 34, 350), path(10 + 0.4 * time, 42, 350, peak=80.0 * (abs(time - 160) > 3))]
    movie, truth = draw(paths, (50, 160))
    assert_followed(faintly.track(movie), truth)


@pytest.mark.parametrize("method", ["sef", "iuwt"])
def test_the_baselines_spots_are_linked_too(method):
    movie, truth = draw([path(20 + 3 * T, 20), path(100, 44)])
    assert_followed(faintly.track(movie, method=method), truth)


def test_a_fast_mover_hidden_behind_a_still_object_keeps_its_track():
    x = 5 + 7.0 * np.arange(22)
    paths = [
        path(82, 30, 22, peak=400, sigma=(4, 2)),
        path(x, 30, 22, peak=70.0 * (abs(x - 82) > 8)),
    ]
    movie, truth = draw(paths)
    tracks = faintly.track(movie)
    assert_followed(tracks, truth)
    assert set(tracks.loc[tracks["bridged"] == 1, "frame"]) <= {10, 11, 12}


@pytest.mark.parametrize("speed", [0, 2.5])
def test_a_spot_seen_on_alternate_frames_is_one_track(speed):
    movie, truth = draw([path(20 + speed * T[:39], 30, 39, peak=90.0 * (T[:39] % 2 == 0))])
    assert_followed(faintly.track(movie), truth)
    assert list(faintly.detect(movie)["frame"]) == list(range(0, 39, 2))


@pytest.mark.parametrize("speeds", [(3, -3), (3, 1), (0.5, -0.5)])
def test_like_objects_keep_their_identities_through_a_crossing(speeds):
    movie, truth = draw([path(80 + speed * (T - 20), 30) for speed in speeds])
    assert_followed(faintly.track(movie), truth, at_least=0.9)


@pytest.mark.parametrize("step", [1, -1])
def test_at_a_lasting_merge_or_split_one_track_goes_on(step):
    paths = [path(20 + 2.5 * T, 30, peak=120), path(np.maximum(120 - 2.5 * T, 20 + 2.5 * T), 30)]
    lengths = sorted(faintly.track(draw(paths)[0][::step]).groupby("track").size())
    assert lengths == [pytest.approx(20, abs=3), 40]


@pytest.mark.parametrize("pause", [(5, 35), (0, 32), (10, 22)])
def test_a_long_pause_neither_vanishes_nor_leaves_a_ghost(pause):
    x = 40 + 3 * (T - (T - pause[0]).clip(0, pause[1] - pause[0]))
    movie, truth = draw([path(x, 30, peak=45)], background=50 + axon(SHAPE, (-9, 30), (170, 30)))
    assert_followed(faintly.track(movie), truth)


@pytest.mark.parametrize("speed", [0.05, 0.15, 0.4, 1.0])
def test_a_lone_slow_mover_is_found_once_and_is_no_drift(speed):
    movie, truth = draw([path(40 + speed * T, 30, peak=200)])
    tracks = faintly.track(movie)
    assert_followed(tracks, truth, within_px=0.7)
    assert (tracks["x_corrected"] == tracks["x"]).all()


@pytest.mark.parametrize("jitter_px", [0.2, 0.5, 1.2])
def test_a_bright_object_that_jitters_and_flickers_leaves_no_ghost(jitter_px):
    x, y, flicker = np.random.default_rng(1).normal(size=(3, 40))
    one = path(80 + jitter_px * x, 30 + jitter_px * y, peak=3000 + 200 * flicker, sigma=(3, 1.6))
    movie, truth = draw([one])
    assert_followed(faintly.track(movie), truth, within_px=1)


def test_objects_that_wander_are_followed():
    steps = np.random.default_rng(2).normal(0, 1.5, (6, 2, 40)).cumsum(axis=2)
    starts = [(x, y) for x in (40, 110, 180) for y in (40, 100)]
    paths = [path(x + dx, y + dy) for (x, y), (dx, dy) in zip(starts, steps, strict=True)]
    movie, truth = draw(paths, (140, 220))
    assert_followed(faintly.track(movie), truth)


def test_the_search_range_comes_from_the_movie():
    paths = [path(5 + speed * T[:20], y, 20) for speed, y in ((19, 15), (16, 32), (1, 50))]
    movie, truth = draw(paths, (64, 400))
    assert_followed(faintly.track(movie), truth)


def test_an_object_too_faint_for_one_frame_is_found_by_its_path():
    movie, truth = draw([path(15 + 3 * T, 20, peak=11), path(100, 44, peak=7), path(150 - T, 55)])
    assert_followed(faintly.track(movie), truth, at_least=0.9)


def test_two_hundred_objects_within_one_search_range_are_linked():
    paths = [path(8 + 9 * i + 0.8 * T[:10], 8 + 9 * j, 10, peak=300) for i, j in np.ndindex(20, 10)]
    movie, truth = draw(paths, (100, 200))
    assert_followed(faintly.track(movie, max_step_px=220, correct_drift=False), truth)


@pytest.mark.parametrize("kind", ["normal", "photons", "few photons", "bytes", "constant"])
def test_pure_noise_gives_nothing(kind):
    rng, shape = np.random.default_rng(3), (40, 128, 128)
    movie = {
        "normal": lambda: rng.normal(0, 1, shape),
        "photons": lambda: rng.poisson(np.linspace(5, 500, 128), shape),
        "few photons": lambda: rng.poisson(0.05, shape),
        "bytes": lambda: rng.integers(0, 256, shape, np.uint8),
        "constant": lambda: np.full(shape, 7),
    }[kind]()
    assert faintly.track(movie).empty
    assert faintly.detect(movie[0]).empty


@pytest.mark.parametrize("dark", ["zeros", "camera noise"])
def test_blank_frames_are_bridged_and_hold_no_spots(traffic, dark):
    movie, truth, _ = traffic
    movie, blank = movie.copy(), [0, 17, 18]
    movie[blank] = 0 if dark == "zeros" else np.random.default_rng(0).normal(100, 2, (3, *SHAPE))
    assert_followed(faintly.track(movie), truth[truth["frame"] > 0])
    assert not faintly.detect(movie)["frame"].isin(blank).any()


def test_the_zeros_that_registration_leaves_are_no_objects(traffic):
    movie, truth, _ = traffic
    movie = np.pad(movie, ((0, 0), (0, 20), (0, 30)))
    for t in T:
        movie[t, :, : t // 5] = movie[t, : t // 3] = 0
    assert_followed(faintly.track(movie), truth)


def test_saturated_hot_and_missing_pixels_invent_nothing():
    movie, truth = draw([path(40, 20, peak=3000, sigma=(3, 2)), path(20 + 3 * T, 44, peak=900)])
    movie = movie.clip(0, 500)
    movie[:, 10, 100], movie[7, 30, 130], movie[:, 55, 70], movie[3, 5] = 500, 500, np.nan, np.nan
    assert_followed(faintly.track(movie), truth)


def test_bleaching_down_to_noise_starts_no_tracks():
    fading = np.exp(-np.arange(90) / 9)
    paths = [path(x, 15, 90, peak=200 * fading) for x in range(15, 150, 22)]
    paths.append(path(10 + 1.5 * np.arange(90), 45, 90, peak=200 * fading))
    found = analyse_movie(Movie(draw(paths)[0]), TrackSettings())
    spans = found.tracks.groupby("track")["frame"].agg(["min", "max"])
    assert list(spans["min"]) == [0] * 8
    assert spans["max"].between(15, 50).all()
    np.testing.assert_allclose(found.frames["bleaching"][:15], fading[:15], atol=0.06)


@pytest.mark.parametrize("knock_px", [0, 9])
def test_drift_is_taken_from_what_stands_still_though_most_objects_move_one_way(knock_px):
    rng, shape = np.random.default_rng(4), (150, 260)
    dx, dy = 0.3 * T + knock_px * (T > 27), -0.1 * T
    paths = [
        path(x + dx, y + dy) for x, y in zip(range(20, 220, 33), range(25, 140, 17), strict=True)
    ]
    paths += [path(rng.uniform(5, 150) + 2 * T + dx, y + dy) for y in range(16, 145, 8)]
    found = analyse_movie(Movie(draw(paths, shape)[0]), TrackSettings())
    np.testing.assert_allclose(found.frames[["drift_x_px", "drift_y_px"]].T, [dx, dy], atol=0.5)
    speeds = found.tracks.groupby("track")["x_corrected"].agg(lambda x: x.diff().mean())
    np.testing.assert_allclose(np.sort(speeds), [0] * 7 + [2] * 17, atol=0.08)


@pytest.mark.parametrize("level", [0, 150])
def test_a_movie_without_noise_is_tracked(level):
    movie, truth = draw([path(20 + 3 * T, 20), path(100, 44), path(140 - T, 30)], noise=False)
    assert_followed(faintly.track(movie - 150 + level), truth, within_px=0.3)


@pytest.mark.parametrize("frames", [2, 3, 5, 6, 9])
def test_short_movies_are_tracked(frames):
    movie, truth = draw([path(20 + 3 * T[:frames], 20, frames), path(100, 44, frames)])
    assert_followed(faintly.track(movie), truth)


@pytest.mark.parametrize(("speed", "frames"), [(1, 20), (2, 10), (2, 20)])
def test_a_few_objects_that_run_in_step_are_neither_drift_nor_bleaching(speed, frames):
    steps = speed * np.arange(frames)
    paths = [
        path(10 + 5 * k + steps, 10 + 14 * k, frames, peak=500, sigma=(2, 2)) for k in range(6)
    ]
    movie, truth = draw(paths, (100, 128), background=10)
    found = analyse_movie(Movie(movie), TrackSettings())
    assert_followed(found.tracks, truth, at_least=1, within_px=0.5)
    assert not found.frames[["drift_x_px", "drift_y_px"]].any(axis=None)
    np.testing.assert_allclose(found.frames["bleaching"], 1, atol=0.07)


@pytest.mark.parametrize("noise", [False, True])
def test_bright_movers_on_an_empty_field_leave_no_tracks_in_their_wake(noise):
    t, y, x = np.indices((40, 80, 80))
    squares = (x - 10 - t) ** 2 + (y - 10 - t) ** 2, (x - 70 + t) ** 2 + (y - 10 - t / 2) ** 2
    light = sum(np.exp(-square / 8) for square in squares)
    movie = np.random.default_rng(0).poisson(10 + 500 * light) if noise else light
    assert faintly.track(movie).groupby("track").size().tolist() == [40, 40]


def test_bleaching_is_read_from_a_faint_glow_where_nothing_stands_still():
    fading = np.exp(-T / 80)
    glow = axon((160, 320), (-9, 70), (330, 70), peak=10, sigma=16)
    paths = [path(10 + 3 * T, 71, peak=80 * fading)]
    movie, _ = draw(paths, glow.shape, background=30 + glow * fading[:, None, None])
    found = analyse_movie(Movie(movie), TrackSettings())
    np.testing.assert_allclose(found.frames["bleaching"], fading, atol=0.08)


def test_three_still_objects_reveal_the_drift_along_a_straight_axon():
    paths = [path(x + 0.3 * T, 30) for x in (30, 110, 190)] + [path(10 + 3.3 * T, 38)]
    found = analyse_movie(Movie(draw(paths, (64, 240))[0]), TrackSettings())
    np.testing.assert_allclose(found.frames["drift_x_px"], 0.3 * T, atol=0.5)
    speeds = found.tracks.groupby("track")["x_corrected"].agg(lambda x: x.diff().mean())
    np.testing.assert_allclose(np.sort(speeds), [0, 0, 0, 3], atol=0.05)


def test_many_objects_that_move_in_step_are_drift():
    t = np.arange(20)
    places = np.random.default_rng(1).uniform(10, 90, (20, 2))
    movie, _ = draw([path(x + t, y, 20, peak=200) for x, y in places], (128, 128))
    found = analyse_movie(Movie(movie), TrackSettings())
    np.testing.assert_allclose(found.frames["drift_x_px"], t, atol=0.3)
