import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faintly
from faintly.live.simulation.movies import Scene, simulate_movie
from faintly.model.movie import Movie

LINE = [(0, 10), (500, 10)]
KNOWN = {"axons": LINE, "soma": "left", "pixel_size_um": 0.2, "interval_s": 2.0}


def track(*stretches, number=0, start=200, first=0, noise_px=0.0):
    """A track along LINE from (frames, px a frame) stretches."""
    x = start + np.cumsum([0, *(speed for frames, speed in stretches for _ in range(frames))])
    x = x + np.random.default_rng(number).normal(0, noise_px, len(x))
    return pd.DataFrame({"track": number, "frame": first + np.arange(len(x)), "x": x, "y": 10.0})


def test_every_measure_of_a_movie_worked_by_hand():
    tracks = [
        track((10, 4), (5, 0), (10, 6), (15, -2)).assign(length_px=10),
        track((40, 0), number=1).assign(length_px=6),
    ]
    result = faintly.transport(pd.concat(tracks), **KNOWN)
    segments = result.segments
    assert segments.kind.tolist() == ["run", "pause", "run", "run"]
    assert segments.direction.tolist() == ["anterograde", "", "anterograde", "retrograde"]
    assert segments.cut_by.tolist() == ["movie", "", "", "movie"]
    assert segments.speed_um_s.tolist() == pytest.approx([0.4, 0, 0.6, 0.2], abs=1e-6)
    expected = {
        "tracks": 2,
        "motile_fraction": 0.5,
        "anterograde_speed_um_s": 0.5,
        "retrograde_speed_um_s": 0.2,
        "speed_px_frame": 130 / 35,
        "net_speed_um_s": 14 / 80,
        "run_length_um": 26 / 3,
        "whole_run_length_um": 12,
        "cut_runs": 2,
        "acceleration_um_s2": (0.4 + 0.6 + 0.8) / 80,
        "pauses_per_min": 60 / 80,
        "pause_duration_s": 10,
        "reversals": 1,
        "anterograde_flux_per_min": 100 / 500 * 60 / 80,
        "retrograde_flux_per_min": 30 / 500 * 60 / 80,
        "density_per_100um": 2,
        "length_um": 1.6,
    }
    assert result.movie.loc[0, list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)


def test_passing_tracks_do_not_inflate_the_motile_fraction():
    passing = [track((9, 5), number=k + 1, first=10 * k) for k in range(4)]
    movie = faintly.transport(pd.concat([track((39, 0)), *passing]), **KNOWN).movie
    assert (movie.motile_fraction[0], movie.motile_track_fraction[0]) == (0.5, 0.8)


@pytest.mark.parametrize("calibration", [KNOWN, {"axons": LINE}])
def test_still_objects_contribute_no_runs_however_noisy(calibration):
    tracks = pd.concat(
        [track((300, 0), number=k, noise_px=2) for k in range(20)], ignore_index=True
    )
    tracks.loc[150, "x"] += 25  # one frame on a neighbour
    result = faintly.transport(tracks, **calibration)
    assert result.segments.empty
    assert result.movie.motile_fraction[0] == 0


def test_noise_does_not_become_speed():
    tracks = [track((60, 1), (30, 0), (60, 1), number=k, noise_px=1) for k in range(10)]
    movie = faintly.transport(pd.concat(tracks), **KNOWN | {"interval_s": 1}).movie
    assert movie.speed_px_frame[0] == pytest.approx(1, rel=0.03)
    assert movie.pause_duration_frames[0] == pytest.approx(30, rel=0.1)
    assert (movie.runs[0], movie.reversals[0]) == (20, 0)


def test_a_pause_cut_short_by_the_movie_does_not_slow_the_run():
    result = faintly.transport(track((2, 0), (10, 4), (1, 0)), **KNOWN)
    assert result.segments.speed_px_frame.tolist() == pytest.approx([4])


def test_the_pull_of_a_passing_neighbour_is_no_run():
    tracks = track((10, 4), (5, 0), (3, -0.7), (3, 0.7), (5, 0), (10, 4)).assign(width_px=3.5)
    assert faintly.transport(tracks, **KNOWN).segments.kind.tolist() == ["run", "pause", "run"]


def test_a_pause_hidden_in_a_bridged_stretch_does_not_slow_the_run():
    tracks = track((15, 4), (8, 2), (15, 4))
    tracks["bridged"] = tracks.frame.between(16, 22).astype(int)
    assert faintly.transport(tracks, **KNOWN).movie.speed_px_frame[0] == pytest.approx(4, rel=0.02)


def test_a_steady_acceleration_is_measured():
    tracks = track(*[(1, 0.1 * step) for step in range(70)])
    movie = faintly.transport(tracks, axons=LINE).movie
    assert movie.acceleration_px_frame2[0] == pytest.approx(0.1, rel=0.12)


@pytest.mark.parametrize(
    ("thresholds", "column", "value"),
    [
        ({}, "pauses", 1),
        ({"pause": "0.02um/s"}, "pauses", 0),
        ({"pause": "0.25 px/frame"}, "pauses", 0),
        ({"min_frames": 15}, "pauses", 0),
        ({}, "reversals", 1),
        ({"reversal": "3um"}, "reversals", 0),
        ({"motile": 20}, "motile_fraction", 0),
        ({"motile": "17000nm"}, "motile_fraction", 1),
    ],
)
def test_each_threshold_is_obeyed(thresholds, column, value):
    tracks = track((10, 4), (6, 0.5), (12, 4), (4, -3))
    assert faintly.transport(tracks, **KNOWN, **thresholds).movie[column][0] == value


@pytest.mark.parametrize(
    ("soma", "anterograde", "retrograde"),
    [("left", 4, 2), ("right", 2, 4), ("top", np.nan, np.nan), (None, np.nan, np.nan)],
)
def test_direction_is_never_guessed(soma, anterograde, retrograde):
    movie = faintly.transport(track((10, 4), (10, -2)), axons=LINE, soma=soma).movie
    speeds = movie.loc[0, [f"{way}speed_px_frame" for way in ("", "anterograde_", "retrograde_")]]
    assert speeds.tolist() == pytest.approx([3, anterograde, retrograde], nan_ok=True)
    assert np.isnan(movie.anterograde_flux_per_frame[0]) == np.isnan(anterograde)


def test_an_unknown_calibration_never_becomes_one():
    tracks = track((10, 4), (5, 0), (10, 4)).assign(length_px=5)
    bare = faintly.transport(tracks, axons=LINE).movie
    assert bare.filter(regex=r"um$|_s$|_s2$|_min$").isna().all(axis=None)
    assert bare.loc[0, ["speed_px_frame", "pause_duration_frames"]].tolist() == pytest.approx(
        [4, 5]
    )
    sized = faintly.transport(tracks, axons=LINE, pixel_size_um=0.5).movie
    assert sized.run_length_um[0] == pytest.approx(20)
    assert np.isnan(sized.speed_um_s[0])
    with pytest.raises(faintly.InputError, match="needs the pixel size and the interval"):
        faintly.transport(tracks, axons=LINE, pixel_size_um=0.5, pause=0.1)


def test_uneven_times_give_one_steady_run():
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.3, 3, 30))
    tracks = pd.DataFrame({"track": 0, "frame": range(30), "x": 50 + 2.5 * times_s, "y": 10})
    movie = Movie(np.zeros((30, 20, 500)), pixel_size_um=0.2, interval_s=1, times_s=times_s)
    result = faintly.transport(tracks, movie=movie, axons=LINE).movie
    assert result.loc[0, ["runs", "speed_um_s", "acceleration_um_s2"]].tolist() == pytest.approx(
        [1, 0.5, 0]
    )


def test_gaps_and_bridged_positions_change_nothing():
    whole = track((30, 3))
    bridged = whole.assign(bridged=whole.frame.between(10, 12).astype(int))
    bridged.loc[11, "x"] += 2
    for tracks in (whole.drop(index=[10, 11, 12]), bridged):
        movie = faintly.transport(tracks, **KNOWN).movie
        assert movie.loc[0, ["speed_px_frame", "density_per_100um"]].tolist() == pytest.approx(
            [3, 1], rel=1e-3
        )


@given(st.floats(0, 360), st.integers(0, 5))
def test_measures_do_not_depend_on_angle_or_row_order(angle_deg, seed):
    tracks = pd.concat([track((12, 3), (6, 0), (9, -2), noise_px=0.3), track((27, 0), number=1)])
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    turn = np.array([[cos, sin], [-sin, cos]])
    turned = tracks.sample(frac=1, random_state=seed)
    turned[["x", "y"]] = turned[["x", "y"]].to_numpy() @ turn
    given_ = KNOWN | {"soma": "roi-start"}
    result = faintly.transport(turned, **given_ | {"axons": LINE @ turn})
    pd.testing.assert_frame_equal(result.movie, faintly.transport(tracks, **given_).movie)


@pytest.mark.parametrize("rows", [0, 1, 2])
@pytest.mark.parametrize("axons", [None, LINE])
def test_next_to_no_tracks_is_no_fault(rows, axons):
    result = faintly.transport(track((5, 1)).head(rows), axons=axons)
    assert (result.movie.tracks[0], len(result.segments)) == (min(rows, 1), 0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="frame"), "no column named frame"),
        (lambda t: t.assign(frame=0), "two positions in frame 0"),
        (lambda t: t.assign(frame=t.frame / 2), "whole numbers"),
        (lambda t: t.assign(x=np.nan), "no track, x or y"),
    ],
)
def test_unsound_tracks_are_refused(spoil, message):
    with pytest.raises(faintly.InputError, match=message):
        faintly.transport(spoil(track((5, 1))))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{}, {"angle_deg": 30, "drift_px_frame": (0.3, 0.1), "anterograde_fraction": 0.8}]
)
def test_from_pixels_to_table(changes):
    made = simulate_movie(Scene(seed=41, **changes))
    pixels, truth = made.frames[:], made.truth
    found = faintly.transport(
        faintly.track(pixels), movie=pixels, soma="left", pixel_size_um=0.2, interval_s=1
    ).movie.iloc[0]
    speed, axon_px = truth.speed_px_frame, sum(map(len, made.axons))
    assert found.motile_fraction == pytest.approx(1 - truth.stationary.mean(), abs=0.04)
    assert found.anterograde_speed_px_frame == pytest.approx(speed[speed > 0].mean(), rel=0.05)
    assert found.retrograde_speed_px_frame == pytest.approx(-speed[speed < 0].mean(), rel=0.05)
    assert found.flux_per_frame == pytest.approx(speed.abs().sum() / 60 / axon_px, rel=0.1)
    assert found.density_per_100px == pytest.approx(100 * len(truth) / 60 / axon_px, rel=0.1)
    assert found.length_px == pytest.approx(truth.length_px.mean(), rel=0.1)
