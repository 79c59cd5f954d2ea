import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import faintly
from faintly.live.axons.lines import evenly
from faintly.live.simulation.movies import Scene, simulate_movie
from faintly.live.transport.measures import measure_transport
from faintly.model.movie import Movie
from faintly.model.transport import Axon, Definitions, Recording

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


def traffic(seed=0, **changes):
    """A simulated axon's true tracks, with localisation noise."""
    scene = Scene(shape=(60, 1000), axons=1, objects=40, jitter_px=0.3, seed=seed, **changes)
    made = simulate_movie(scene)
    return made.truth[["track", "frame", "x", "y"]], KNOWN | {"axons": made.axons, "interval_s": 1}


def recorded(tracks, recording, **options):
    tracks = tracks.sort_values(["track", "frame"], ignore_index=True)
    axons = [Axon("1", np.array(LINE, float))]
    definitions = Definitions.parse(**options)
    return measure_transport(tracks, axons, recording, soma="left", definitions=definitions)


@pytest.mark.parametrize(("noise_px", "memory"), [(0.3, 0), (0.8, 0), (0.4, 0.8)])
@pytest.mark.parametrize("frames", [6, 200])
def test_jitter_is_not_transport_however_large_the_pixels(noise_px, memory, frames):
    rng = np.random.default_rng(0)
    shakes = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(50, frames)))
    still = [
        pd.DataFrame({"track": k, "frame": range(frames), "x": 20 + 8 * k + noise_px * x, "y": 10})
        for k, x in enumerate(shakes)
    ]
    mover = track((5, 3), (frames - 6, 0), number=50, start=5, noise_px=noise_px)
    tracks = pd.concat([*still, mover]).assign(width_px=3)
    motile = faintly.transport(tracks, **KNOWN | {"pixel_size_um": 2}).tracks.motile
    assert motile.tolist() == [0] * 50 + [1]


def test_a_leap_in_the_last_frame_does_not_make_a_still_object_motile():
    assert faintly.transport(track((40, 0), (1, 15)), **KNOWN).movie.motile_fraction[0] == 0


def test_the_measures_are_the_same_backwards_in_time():
    tracks, known = traffic()
    forwards = faintly.transport(tracks, **known).movie
    backwards = faintly.transport(tracks.assign(frame=59 - tracks.frame), **known).movie
    backwards.columns = [
        name.replace("antero", "retro") if "antero" in name else name.replace("retro", "antero")
        for name in backwards
    ]
    assert forwards.reversals[0] > 0
    pd.testing.assert_frame_equal(backwards[forwards.columns], forwards)


def test_breaking_every_track_in_two_changes_little():
    tracks, known = traffic()
    cut = np.random.default_rng(0).integers(0, 60, tracks.track.max() + 1)[tracks.track]
    broken = tracks.assign(track=2 * tracks.track + (tracks.frame > cut))
    whole, found = (faintly.transport(t, **known).movie.iloc[0] for t in (tracks, broken))
    assert found.tracks > 1.8 * whole.tracks
    columns = ["motile_fraction", "run_length_um", "speed_um_s", "pauses_per_min"]
    assert found[columns].tolist() == pytest.approx(whole[columns].tolist(), rel=0.06)


def test_a_still_object_is_not_joined_to_the_mover_that_ends_on_it():
    tracks = pd.concat([track((20, 4)), track((20, 0), number=1, start=280, first=21)])
    assert faintly.transport(tracks, **KNOWN).tracks.motile.tolist() == [1, 0]


def test_a_stop_in_the_recording_counts_in_no_measure():
    times_s = np.r_[0:20, 80:100].astype(float)
    tracks = pd.DataFrame({"track": 0, "frame": range(40), "x": 20 + 4 * times_s, "y": 10})
    tracks.loc[20:, "x"] -= 230  # a tracker took another object for the same
    recording = Recording(40, None, 0.2, times_s)
    result = recorded(tracks, recording)
    assert recording.interval_s == 1
    assert result.segments.cut_by.tolist() == ["movie", "movie"]
    columns = ["speed_um_s", "net_speed_um_s", "pauses", "flux_per_min"]
    assert result.movie.loc[0, columns].tolist() == pytest.approx([0.8, 0.8, 0, 60 * 4 / 500])


def test_a_change_of_frame_rate_or_a_dropped_frame_is_no_stop():
    steps_s = [0.1] * 20 + [1] * 10 + [3] + [1] * 10
    assert not Recording(42, times_s=np.cumsum([0, *steps_s])).stops.any()


def test_frames_that_are_left_out_count_in_no_measure():
    tracks = pd.concat([track((39, 4)), track((39, 0), number=1, start=50)], ignore_index=True)
    clean = recorded(tracks, Recording(40, None, 0.2, np.arange(40.0))).movie
    flash = np.isin(np.arange(40), [20, 21, 22])
    tracks.loc[flash[tracks.frame], "x"] += 30
    tracks = pd.concat([tracks, track((2, 9), number=2, start=400, first=20)])
    found = recorded(tracks, Recording(40, None, 0.2, np.arange(40.0), left_out=flash)).movie
    pd.testing.assert_frame_equal(found, clean, atol=1e-6)


def test_an_object_that_leaves_and_returns_is_absent_meanwhile():
    tracks = pd.concat([track((19, 4), start=420), track((19, -4), start=496, first=80)])
    movie = faintly.transport(tracks, **KNOWN).movie
    found = movie.loc[0, ["density_per_100um", "pauses", "tracks"]].tolist()
    assert found == pytest.approx([0.4, 0, 1])


def test_the_share_of_positions_that_were_not_seen():
    tracks = track((19, 3)).assign(bridged=[0] * 5 + [1] * 3 + [0] * 12).drop(index=[14, 15])
    assert faintly.transport(tracks, **KNOWN).movie.bridged_fraction[0] == 5 / 20


def test_a_drug_that_halves_the_speed_is_read_in_each_phase():
    tracks, known = traffic(frames=120, drug_frame=60, drug_speed_factor=0.5)
    result = faintly.transport(tracks, **known, phases="before=0:60s, drug=1:2min")
    truth = simulate_movie(Scene(shape=(60, 1000), axons=1, objects=40, frames=120, seed=0)).truth
    before = 0.2 * truth.speed_px_frame[truth.speed_px_frame > 0].mean()
    assert result.phases[["phase", "start_frame", "end_frame"]].to_numpy().tolist() == [
        ["before", 0, 59],
        ["drug", 60, 119],
    ]
    speeds = result.phases.anterograde_speed_um_s.tolist()
    assert speeds == pytest.approx([before, before / 2], rel=0.05)
    course = result.time_course
    assert course.speed_um_s[:10].min() > course.speed_um_s[10:].max()
    assert course.flux_per_min.mean() == pytest.approx(result.movie.flux_per_min[0], rel=0.01)


def test_what_a_drug_stops_is_not_motile_afterwards():
    phases = {"before": (0, 40), "drug": (40, None), "late": "500:600s"}
    with pytest.raises(faintly.UsageError, match="drug and late overlap"):
        faintly.transport(track((5, 1)), **KNOWN, phases=phases)
    phases["drug"] = (40, 500)
    table = faintly.transport(track((20, 4), (20, 0)), **KNOWN, phases=phases).phases
    assert table.motile_fraction.tolist() == pytest.approx([1, 0, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phases": "before"}, "not a phase"),
        ({"phases": "a=60:10s"}, "must end after it starts"),
        ({"phases": "a=0:5,A=5:9"}, "one name"),
        ({"phases": "a=0:5frames,b=5:9s"}, "all the phases in frames"),
        ({"phases": "a=0:5s", "interval_s": None}, "interval is unknown"),
        ({"min_duration": "2um"}, "not a time"),
        ({"motlie": 2}, "no option motlie"),
        ({"pixel_size_um": 200}, "in nm, that is 0.2 µm"),
        ({"soma": "12"}, "x,y in pixels"),
    ],
)
def test_an_option_that_makes_no_sense_is_named(options, message):
    with pytest.raises(faintly.FaintlyError, match=message):
        faintly.transport(track((5, 1)), **KNOWN | options)


def test_the_definitions_are_stored_as_typed():
    given = Definitions.parse(phases="a=:90s,b=1.5min:", min_duration="500ms", distance_bin=20)
    assert Definitions.parse(**given.as_typed()) == given
    cleared = given.changed(min_frames=4, phases="none", distance_bin="none")
    assert cleared == Definitions(min_frames=4)


def test_the_shortest_run_in_seconds_means_the_same_at_any_frame_rate():
    tracks = track(*[(40, 1), (4, 0), (40, 1), (30, 0)] * 3, start=20, noise_px=0.1)
    fifth = tracks[tracks.frame % 5 == 0].assign(frame=lambda t: t.frame // 5)
    pauses = [
        faintly.transport(table, **KNOWN | {"interval_s": s}, **options).movie.pauses[0]
        for options in ({}, {"min_duration": "1.5s"})
        for table, s in ((tracks, 0.1), (fifth, 0.5))
    ]
    assert pauses == [6, 3, 3, 3]


# The hook leaves the trunk midway and turns back towards the cell body. Two are drawn tip first.
TREE = {
    "trunk": [(300, 100), (20, 100)],
    "fork": [(304, 103), (384, 163)],
    "hook": [(60, 220), (200, 220), (200, 104)],
}


def along(corners, number, step_px):
    points = evenly(np.array(corners, float))[::step_px]
    frame = np.arange(len(points))
    return pd.DataFrame({"track": number, "frame": frame, "x": points[:, 0], "y": points[:, 1]})


def test_branches_take_their_direction_and_distance_from_the_cell_body():
    outward = along([(100, 100), (300, 100), (384, 163)], 0, 5)
    homeward = along([(80, 220), (200, 220), (200, 140)], 1, 4)
    tracks = pd.concat([outward, homeward], ignore_index=True)
    result = faintly.transport(tracks, axons=TREE, soma=(0, 100), distance_bin="100px")
    axons = result.axons.set_index("axon")
    assert axons.parent.tolist() == ["", "trunk", "trunk"]
    assert axons.soma_distance_px.tolist() == pytest.approx([20, 305, 204], abs=1.5)
    assert [line.points[0].round().tolist() for line in result.lines] == [
        [20, 100],
        [304, 103],
        [200, 104],
    ]
    runs = result.segments
    assert runs.direction.tolist() == ["anterograde", "retrograde"]
    assert runs.length_px.tolist() == pytest.approx([305, 200], abs=2)
    positions = result.positions.groupby("track")
    assert positions.axon.unique().map(list).tolist() == [["trunk", "fork"], ["hook"]]
    assert positions.soma_distance_px.first().tolist() == pytest.approx([100, 440], abs=1.5)
    bins = result.distances
    assert bins.axon_length_px.tolist() == pytest.approx([80, 100, 196, 195, 65], abs=2)
    assert bins.anterograde_speed_px_frame[1:4].tolist() == pytest.approx([5] * 3, rel=0.02)
    assert bins.anterograde_flux_per_frame[1] * 61 == pytest.approx(1, abs=0.05)


def test_a_line_through_the_cell_body_runs_outward_both_ways():
    tracks = pd.concat([track((20, 4), start=300), track((20, -4), number=1, start=200)])
    result = faintly.transport(tracks, **KNOWN | {"soma": "250,10"})
    assert result.tracks.direction.tolist() == ["anterograde"] * 2
    assert result.positions.soma_distance_um.groupby(tracks.track.to_numpy()).max().tolist() == (
        pytest.approx([26, 26])
    )


def test_a_point_gives_no_direction_to_an_axon_that_only_passes_by():
    axons = {"passing": LINE, "own": [(250, 280), (250, 100)], "merging": [(200, 240), (244, 150)]}
    result = faintly.transport(track((20, 4)), axons=axons, soma=(250, 300))
    assert result.axons.directed.tolist() == [0, 1, 1]
    assert result.lines[2].points[0].tolist() == pytest.approx([200, 240], abs=1)


@pytest.mark.parametrize(("soma", "direction"), [((0, 0), "anterograde"), ((400, 0), "retrograde")])
def test_a_point_gives_a_direction_where_no_axon_is_found(soma, direction):
    result = faintly.transport(track((5, 3)), soma=soma)
    assert (result.lines, result.tracks.direction[0]) == ([], direction)
