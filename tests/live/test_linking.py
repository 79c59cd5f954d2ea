"""Linking alone: the nodes are planted, and no pixel is drawn."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from faintly.live.linking import tracks
from faintly.live.linking.linker import assign, link
from faintly.live.linking.nodes import HORIZONS_FRAMES, LOOSE, NODE
from faintly.live.linking.tracklets import Scope
from faintly.live.records import concatenated

FRAMES = 60
TIME = np.arange(FRAMES)


def scope(**changes):
    nothing = np.zeros(FRAMES, int)
    usual = Scope(1.0, 3.0, np.inf, (400, 400), np.zeros((FRAMES, 2)), nothing > 0, nothing)
    return usual._replace(**changes)


def planted(x, y=50.0, *, height=100.0, odds=4.0, frames=TIME):
    """One object's nodes, as the networks would describe them."""
    x, nodes = x + 0.0 * TIME, np.zeros(FRAMES, NODE)
    nodes["x"], nodes["y"], nodes["frame"], nodes["tracklet"] = x, y, TIME, LOOSE
    nodes["height"], nodes["odds"], nodes["score"], nodes["length"] = height, odds, 12, 5
    nodes["height_error"] = nodes["length_error"] = 0.08
    nodes["aside_error"], nodes["heading"] = 0.3, 1
    nodes["steps"] = np.outer(np.gradient(x), HORIZONS_FRAMES)
    nodes["step_errors"] = 0.15 * np.abs(HORIZONS_FRAMES) + 0.2
    return nodes[frames]


def linked(*objects, seed=0, **changes):
    """Link objects' nodes, shuffled and jittered. Return the objects that each track holds."""
    rng, nodes = np.random.default_rng(seed), concatenated(objects)
    nodes["line"] = np.repeat(np.arange(len(objects)), [len(one) for one in objects])
    nodes["x"] += rng.normal(0, 0.2, len(nodes))
    found = link(rng.permutation(nodes), scope(**changes))
    held = (found["line"][found["tracklet"] == track] for track in set(found["tracklet"]))
    return sorted(sorted(set(one.tolist())) for one in held)


@pytest.mark.parametrize("seed", range(3))
def test_crossing_objects_keep_their_identities_in_any_order(seed):
    objects = planted(40 + 3 * TIME), planted(260 - 2 * TIME), planted(120), planted(120, 70)
    assert linked(*objects, seed=seed) == [[0], [1], [2], [3]]


def test_a_short_gap_is_bridged_and_a_long_one_in_plain_view_is_not():
    before, x = TIME[:15], 40 + 2 * TIME
    assert linked(planted(x, frames=before), planted(x, frames=TIME[20:])) == [[0, 1]]
    assert linked(planted(x, frames=before), planted(x, frames=TIME[40:])) == [[0], [1]]


def test_a_long_gap_is_bridged_where_the_frames_were_left_out():
    x, unseen = 40 + 2 * TIME, (TIME >= 20) & (TIME < 40)
    parts = planted(x, frames=TIME[:20]), planted(x, frames=TIME[40:])
    assert linked(*parts, unseen=unseen) == [[0, 1]]


def test_only_what_stands_still_is_followed_through_a_stop_in_the_recording():
    halves = [
        planted(x, y, frames=half)
        for x, y in ((90, 20), (40 + 2 * TIME, 80))
        for half in np.split(TIME, 2)
    ]
    assert linked(*halves, stretch=TIME // 30) == [[0, 1], [2], [3]]


def test_no_step_is_longer_than_the_user_allows():
    assert linked(planted(20 + 6 * TIME), planted(90, 80), max_step_px=3.0) == [[1]]


def test_doubtful_nodes_make_no_track():
    assert linked(planted(90), planted(200, odds=-1.5)) == [[0]]


def test_hundreds_of_objects_in_one_field_get_a_track_each():
    objects = [
        planted(20 + 30 * (k % 8) + (k // 8 % 3) * TIME, 10 + 12 * (k // 8)) for k in range(200)
    ]
    assert linked(*objects) == [[k] for k in range(200)]


def test_a_gap_is_filled_along_a_straight_line_and_marked():
    nodes = planted(40 + 2 * TIME, frames=np.r_[0:20, 25:FRAMES])
    nodes["tracklet"] = 0
    bridged, present = tracks.bridge(nodes, scope())
    table = tracks.table(bridged, np.tile([1.0, 0], (FRAMES, 1)))
    np.testing.assert_allclose(table["x"], 41 + 2 * TIME)
    assert table.query("bridged == 1")["frame"].tolist() == [20, 21, 22, 23, 24]
    assert TIME[~present].tolist() == [20, 21, 22, 23, 24]


def test_bleaching_is_the_fading_that_objects_of_any_brightness_share():
    fading = np.exp(-TIME / 50)
    objects = [planted(90, height=30 * fading), planted(150, height=900 * fading, frames=TIME[25:])]
    objects[0]["tracklet"], objects[1]["tracklet"] = 0, 1
    np.testing.assert_allclose(tracks.bleaching(concatenated(objects), TIME < 0), fading, rtol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_sparse_assignment_gains_as_much_as_a_dense_one(seed):
    rng = np.random.default_rng(seed)
    gains = rng.uniform(0.1, 5, (30, 30)) * (rng.random((30, 30)) < 0.08)
    rows, columns = np.nonzero(gains)
    made = assign(rows, columns, gains[rows, columns], 30)
    assert len(set(rows[made])) == len(set(columns[made])) == made.sum()
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert gains[rows[made], columns[made]].sum() == pytest.approx(best)
