import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import faintly
from faintly.live.simulation.movies import Scene, simulate_movie

COLUMNS = ["track", "frame", "x", "y"]


def average(made):
    frames = np.mean([made.frames.expected_photons(t) for t in range(0, 30, 3)], axis=0)
    noisy = frames + np.random.default_rng(0).normal(0, 2, frames.shape)
    return np.broadcast_to(noisy, (30, *frames.shape))


def travelling(track, points):
    return pd.DataFrame(
        {"track": track, "frame": range(len(points)), "x": points[:, 0], "y": points[:, 1]}
    )


@pytest.mark.parametrize("angle_deg", [0, 40, 90, 160])
def test_curved_axons_are_found_at_any_angle(angle_deg):
    made = simulate_movie(
        Scene(shape=(200, 300), frames=30, axons=3, objects=24, angle_deg=angle_deg)
    )
    result = faintly.transport(made.truth[COLUMNS], movie=average(made))
    assert len(result.lines) == 3
    off_px = KDTree(np.vstack(made.axons)).query(np.vstack([a.points for a in result.lines]))[0]
    assert np.percentile(off_px, 95) < 1.5
    assert result.axons.axon_length_px.sum() == pytest.approx(sum(map(len, made.axons)), rel=0.03)
    both = result.positions.merge(made.truth, on=["track", "frame"])
    assert both.groupby("axon_x").axon_y.nunique().tolist() == [1, 1, 1]


def test_drift_neither_doubles_nor_lengthens_an_axon():
    scene = Scene(shape=(120, 300), frames=40, axons=2, objects=16, drift_px_frame=(1, 0.5))
    made = simulate_movie(scene)
    tracks = made.truth[COLUMNS].copy()
    tracks[["x_corrected", "y_corrected"]] = tracks[["x", "y"]] - scene.drift_px[tracks.frame]
    result = faintly.transport(tracks, movie=made.frames[:])
    assert result.axons.axon_length_px.tolist() == pytest.approx([300, 300], rel=0.07)
    off_px = KDTree(np.vstack([a.points for a in result.lines])).query(np.vstack(made.axons))[0]
    assert np.percentile(off_px, 90) < 1.5


def test_axons_are_found_from_tracks_alone():
    made = simulate_movie(Scene(frames=100, axons=4, objects=80))
    result = faintly.transport(made.truth[COLUMNS])
    assert result.axons.axon_length_px.tolist() == pytest.approx([600] * 4, rel=0.05)


def test_axons_that_cross_stay_two():
    along = np.arange(0, 300, 3.0)
    lines = [np.column_stack([along, 100 + slope * (along - 150)]) for slope in (0.5, -0.5)]
    result = faintly.transport(pd.concat(map(travelling, range(2), lines)))
    assert sorted(result.tracks.axon) == ["1", "2"]
    assert result.tracks.speed_px_frame.tolist() == pytest.approx([3 * 1.25**0.5] * 2, rel=0.01)


def test_distance_follows_a_hairpin():
    angle = np.arange(0, 1.5 * np.pi, 0.03)
    result = faintly.transport(
        travelling(0, 100 + 70 * np.column_stack([np.cos(angle), np.sin(angle)]))
    )
    assert result.segments.kind.tolist() == ["run"]
    assert result.movie.speed_px_frame[0] == pytest.approx(70 * 0.03, rel=0.03)


def test_scattered_still_objects_make_no_axon_and_still_count():
    places = np.random.default_rng(1).uniform(0, 300, (12, 2))
    result = faintly.transport(
        pd.concat(travelling(k, np.tile(p, (20, 1))) for k, p in enumerate(places))
    )
    assert result.movie.loc[0, ["axons", "tracks", "motile_fraction"]].tolist() == [0, 12, 0]


def test_faint_debris_marks_out_no_axon_and_is_not_measured():
    along = np.arange(0, 200, 4.0)
    mover = travelling(0, np.column_stack([along, 0 * along + 20])).assign(brightness=100)
    flare = travelling(1, np.column_stack([along, along + 60])).assign(brightness=3)
    result = faintly.transport(pd.concat([mover, flare]))
    assert len(result.lines) == 1
    assert result.tracks.track.tolist() == [0]


def test_a_drawn_line_takes_only_what_lies_along_it():
    along = np.arange(0, 200, 2.0)
    passing, crossing = (
        np.column_stack([along, 0 * along + 52]),
        np.column_stack([0 * along + 90, along]),
    )
    tracks = pd.concat([travelling(0, passing), travelling(1, crossing)])
    result = faintly.transport(tracks, axons=[(150, 50), (50, 50)], soma="roi-start")
    run = result.segments.squeeze()
    assert (run.track, run.direction, run.cut_by) == (0, "retrograde", "field")
    assert (run.start_px, run.end_px) == pytest.approx((100, 0))
    assert result.movie.retrograde_flux_per_frame[0] == pytest.approx(1 / 99)


def test_a_kymograph_follows_its_line_and_the_drift():
    movie, drift = np.zeros((5, 60, 80), np.float32), np.outer(np.arange(5), [2, 3])
    for frame, (dx, dy) in enumerate(drift):
        movie[frame, 10 + 4 * frame + dy, 31 + dx : 34 + dx] = 9
    image = faintly.kymograph(movie, [(30, 5), (30, 55)], drift_px=drift)
    assert image.shape == (5, 51)
    assert np.nanargmax(image, axis=1).tolist() == [5, 9, 13, 17, 21]
    assert np.nanmax(image, axis=1) == pytest.approx(9)
    assert np.isnan(image[4, -5:]).all()


@pytest.mark.parametrize(("glow", "length_px"), [(0, 400), (40, 300)])
def test_an_axon_runs_on_past_its_last_object_unless_its_glow_ends(glow, length_px):
    mover = travelling(0, np.column_stack([np.arange(70, 330, 9.0), np.full(29, 30)]))
    still = [travelling(x, np.tile([x, 30], (29, 1))) for x in (60, 150, 250, 340)]
    y, x = np.indices((60, 400))
    image = glow * np.exp(-((y - 30) ** 2) / 12) * (np.abs(x - 200) < 145)
    image += np.random.default_rng(0).normal(0, 1, image.shape)
    result = faintly.transport(pd.concat([mover, *still]), movie=np.tile(image, (29, 1, 1)))
    assert result.axons.axon_length_px.tolist() == pytest.approx([length_px], rel=0.05)


def test_a_fork_is_a_trunk_and_a_branch_that_begins_on_it():
    along = np.arange(0, 330, 3.0)
    ways = [np.column_stack([along, 80 + slope * (along - 130).clip(0)]) for slope in (0.35, -0.3)]
    result = faintly.transport(pd.concat(map(travelling, range(4), ways * 2)))
    trunk, branch = sorted((axon.points for axon in result.lines), key=len, reverse=True)
    assert np.hypot(*(branch[0] - (130, 80))) < 12
    assert KDTree(trunk).query(branch[0])[0] < 1
    assert len(trunk) + len(branch) == pytest.approx(130 + 212 + 209, rel=0.05)


@pytest.mark.slow
def test_a_real_forked_bundle_gets_lines_on_its_light(data):
    movie = faintly.read_movie(data / "live" / "untraced" / "forked.tif").frames[:]
    lines = faintly.transport(faintly.track(movie), movie=movie).lines
    trunk, branch = sorted((axon.points for axon in lines), key=len, reverse=True)[:2]
    assert np.hypot(*(branch[0] - (97, 52))) < 20
    assert KDTree(trunk).query(branch[0])[0] < 1
    x, y = np.vstack([trunk, branch]).round().astype(int).T
    assert (movie.max(axis=0)[y, x.clip(0, 511)] > 60).mean() > 0.9
