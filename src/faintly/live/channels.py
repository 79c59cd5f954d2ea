"""Two channels of one movie: their offset, and the objects that travel together.

Tracks are tables sorted by track and frame. docs/transport.md describes the method.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree

from faintly.core.jit import lean_kernel
from faintly.live.axons.lines import quick_tree
from faintly.live.linking.nodes import space_time
from faintly.live.transport.axon_paths import (
    bounds_of,
    labels_of,
    object_width_px,
    steady_points,
    track_medians,
)
from faintly.live.window import read_frames
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.movie import Frames

# The offset. Chromatic shifts and misaligned cameras reach a few pixels.
# The search goes further, so that neighbours at a like distance on either side cancel.
_LARGEST_OFFSET_PX, _SEARCH_PX = 6.0, 14.0
_LAGS_FRAMES = (0, -0.25, 0.25, -0.5, 0.5, -0.75, 0.75)  # channels may be exposed in turn
_FEWEST_FRAMES_SIDE_BY_SIDE = 5
_AGREEING_WIDTHS = 0.3
_FEWEST_AGREEING_PAIRS = 3
# With these, none of 200 simulated movies with nothing shared is given an offset.
_LEAD_OVER_RIVAL, _LEAST_RIVAL_VOTES = 3.0, 3.0

# Co-transport. The scores are about the log odds of a stride's outcome, where a dim partner is
# seen in three strides of four and a stranger keeps pace in one of twenty.
_STRIDE_WIDTHS = 2.0
_SHORTEST_STRIDE_WIDTHS = 0.7
_ACCOMPANIED_SCORE, _ALONE_SCORE = 1.0, -0.5
_FIRST_COST, _SWITCH_COST = 0.5, 4.0
_TIME_SHIFTS = np.linspace(0.2, 0.8, 12)  # of the movie's length


class Offset(NamedTuple):
    """Where the second channel shows an object of the first, and how much later it is exposed."""

    x_px: float
    y_px: float
    lag_frames: float


class _Channel(NamedTuple):
    """One entry for each position, except in `bounds`, which has each track's first row."""

    bounds: IntArray
    track: IntArray
    frame: IntArray
    points: FloatArray
    velocity: FloatArray
    length_px: FloatArray


def pair_channels(
    first: pd.DataFrame, second: pd.DataFrame, frames: int
) -> tuple[pd.DataFrame, pd.DataFrame, Offset | None]:
    """Lay the second channel's tracks over the first's, and mark those that travel together.

    Both tables gain `together` (0 or 1) and `together_by_chance` (0 to 1: the mean of `together`
    with the other channel shifted in time). The offset is taken out of the second's `x_corrected`
    and `y_corrected`. It is None, and taken as zero, if too few objects carry both labels.
    """
    width_px = max(object_width_px(first), object_width_px(second))
    one, two = _channel(first), _channel(second)
    offset = _offset(one, two, width_px)
    x_px, y_px, lag_frames = offset or (0, 0, 0)
    points = two.points - (x_px, y_px)
    two = two._replace(points=points - lag_frames * two.velocity)
    first = first.assign(x_corrected=one.points[:, 0], y_corrected=one.points[:, 1])
    second = second.assign(x_corrected=points[:, 0], y_corrected=points[:, 1])
    return (
        first.assign(**_company(one, two, frames, width_px)),
        second.assign(**_company(two, one, frames, width_px)),
        offset,
    )


def steadiest(channels: Sequence[Frames]) -> int:
    """Choose the channel in which to measure drift: the one whose detail lasts between frames."""

    def likeness(frames: Frames) -> float:
        total = 0.0
        for start in np.unique(np.linspace(0, frames.shape[0] - 2, 3).astype(int)):
            pair = read_frames(frames, start, start + 2)
            fine, coarse = (ndimage.uniform_filter(pair, (1, side, side)) for side in (3, 15))
            before, after = (fine - coarse).reshape(2, -1).astype(float)
            total += before @ after / (np.sqrt((before @ before) * (after @ after)) or 1)
        return total

    if len(channels) == 1 or channels[0].shape[0] < 2:
        return 0
    return int(np.argmax([likeness(frames) for frames in channels]))


def _channel(tracks: pd.DataFrame) -> _Channel:
    bounds, frame = bounds_of(tracks["track"].to_numpy()), tracks["frame"].to_numpy(np.int64)
    track = labels_of(bounds)
    points, rows = steady_points(tracks), np.arange(len(tracks))
    before, after = np.maximum(rows - 1, bounds[track]), np.minimum(rows + 1, bounds[track + 1] - 1)
    velocity = (points[after] - points[before]) / (frame[after] - frame[before]).clip(1)[:, None]
    length_px = np.nan_to_num(track_medians(tracks, "length_px", bounds))[track]
    return _Channel(bounds, track, frame, points, velocity, length_px)


def _tree(points: FloatArray, frame: IntArray) -> KDTree:
    """Hold positions so that only those of one frame can be neighbours."""
    return quick_tree(space_time(points @ [1, 1j], frame))


def _neighbours(one: KDTree, two: KDTree, within_px: float) -> tuple[IntArray, IntArray]:
    pairs = one.sparse_distance_matrix(two, within_px, output_type="ndarray")
    return pairs["i"], pairs["j"]


def _offset(one: _Channel, two: _Channel, width_px: float) -> Offset | None:
    """Let each pair of tracks that keeps a steady distance vote, and movers more than others."""
    trees = (_tree(channel.points, channel.frame) for channel in (one, two))
    own, other = _neighbours(next(trees), next(trees), _SEARCH_PX)
    rows = np.hstack([two.points[other] - one.points[own], one.velocity[own]])
    pairs = pd.DataFrame(rows).groupby([one.track[own], two.track[other]])
    means, spreads, frames = (
        pairs.mean().to_numpy(),
        pairs.std().to_numpy(),
        pairs.size().to_numpy(),
    )
    allowed_px = width_px / 3 + np.hypot(*spreads[:, 2:].T) / 2
    steady = (frames >= _FEWEST_FRAMES_SIDE_BY_SIDE) & (np.hypot(*spreads[:, :2].T) < allowed_px)
    if steady.sum() < _FEWEST_AGREEING_PAIRS:
        return None
    apart, velocity = means[steady, :2], means[steady, 2:]
    travel_widths = np.hypot(*velocity.T) * frames[steady] / width_px
    weight, radius_px = 1 + np.minimum(travel_widths / 4, 4), _AGREEING_WIDTHS * width_px

    def support(votes: FloatArray) -> AnyArray:
        vote, agreeing = _neighbours(KDTree(votes), KDTree(votes), radius_px)
        return np.bincount(vote, weight[agreeing])

    votes = max((apart - lag * velocity for lag in _LAGS_FRAMES), key=lambda v: support(v).max())
    supports = support(votes)
    away_px = np.hypot(*(votes - votes[supports.argmax()]).T)
    agree = away_px <= radius_px
    rival = supports[away_px > 3 * radius_px].max(initial=_LEAST_RIVAL_VOTES)
    if agree.sum() < _FEWEST_AGREEING_PAIRS or supports.max() < _LEAD_OVER_RIVAL * rival:
        return None
    # apart = offset + lag * velocity. The last equation keeps the lag at zero where nothing moves.
    terms = np.column_stack([np.tile(np.eye(2), (agree.sum(), 1)), velocity[agree].ravel()])
    fit = np.linalg.lstsq(np.vstack([terms, [0, 0, 1]]), np.append(apart[agree], 0), rcond=None)
    return Offset(*fit[0].tolist()) if np.hypot(*fit[0][:2]) <= _LARGEST_OFFSET_PX else None


def _company(own: _Channel, other: _Channel, frames: int, width_px: float) -> dict[str, FloatArray]:
    """Judge each track stride by stride, so that neither pauses nor the frame rate count."""
    marks = _stride_marks(own.points, own.bounds, width_px)
    others = _tree(other.points, other.frame)

    def together(shift: int) -> BoolArray:
        shifted = _tree(own.points[marks], (own.frame[marks] + shift) % frames)
        accompanied = _accompanied(own, marks, other, shifted, others, width_px)
        return _stretches_together(accompanied, marks, own.track[marks], own.bounds)

    shifts = np.unique(np.rint(_TIME_SHIFTS * frames).astype(int))
    by_chance = np.mean([together(shift) for shift in shifts], axis=0)
    return {"together": together(0).astype(int), "together_by_chance": by_chance}


def _accompanied(
    own: _Channel,
    marks: IntArray,
    other: _Channel,
    at_marks: KDTree,
    others: KDTree,
    width_px: float,
) -> BoolArray:
    """Tell for each mark whether one object is near it and the next, and kept pace between them."""
    longest_px = max(own.length_px.max(initial=0), other.length_px.max(initial=0))
    mark, row = _neighbours(at_marks, others, max(width_px, longest_px / 2))
    apart = other.points[row] - own.points[marks[mark]]
    # A small object may ride anywhere on a long one.
    longer_px = np.maximum(own.length_px[marks[mark]], other.length_px[row])
    near = np.flatnonzero(np.hypot(*apart.T) <= np.maximum(width_px, longer_px / 2))
    near = near[np.lexsort((mark[near], other.track[row[near]]))]
    mark, partner, apart = mark[near], other.track[row[near]], apart[near]
    stride_px = np.hypot(*np.diff(own.points[marks[mark]], axis=0).T)
    kept_pace = np.hypot(*np.diff(apart, axis=0).T) < stride_px / 2
    accompanied = np.zeros(len(marks), bool)
    accompanied[mark[:-1][(np.diff(mark) == 1) & (np.diff(partner) == 0) & kept_pace]] = True
    return accompanied


def _stride_marks(points: FloatArray, bounds: IntArray, width_px: float) -> IntArray:
    """Return each track's first row, and every row at which it has gone a stride further."""
    span = np.maximum.reduceat(points, bounds[:-1]) - np.minimum.reduceat(points, bounds[:-1])
    stride = np.clip(np.hypot(*span.T) / (3 * width_px), _SHORTEST_STRIDE_WIDTHS, _STRIDE_WIDTHS)
    marked = np.zeros(len(points), bool)
    _mark_strides(np.array(points, float, order="C"), bounds, stride * width_px, marked)
    return np.flatnonzero(marked)


@lean_kernel
def _mark_strides(
    points: FloatArray, bounds: IntArray, stride_px: FloatArray, marked: BoolArray
) -> None:
    for track in range(len(bounds) - 1):
        last = bounds[track]
        marked[last] = True
        for row in range(last, bounds[track + 1]):
            x, y = points[row, 0] - points[last, 0], points[row, 1] - points[last, 1]
            if x * x + y * y >= stride_px[track] ** 2.0:
                marked[row], last = True, row


def _stretches_together(
    accompanied: BoolArray, marks: IntArray, track: IntArray, bounds: IntArray
) -> BoolArray:
    """Find each track's likeliest stretches alone and together (Viterbi), and mark their rows."""
    states = np.zeros(len(marks), bool)
    _viterbi(accompanied, np.array(track), np.zeros(len(marks)), states)
    return np.repeat(states, np.diff(marks, append=bounds[-1]))


@lean_kernel
def _viterbi(accompanied: BoolArray, track: IntArray, lead: FloatArray, states: BoolArray) -> None:
    # With two states, all that the forward pass needs is the lead of one over the other.
    for k in range(len(track)):
        first = k == 0 or track[k] != track[k - 1]
        lead[k] = -_FIRST_COST if first else min(max(lead[k - 1], -_SWITCH_COST), _SWITCH_COST)
        if k + 1 < len(track) and track[k + 1] == track[k]:
            lead[k] += _ACCOMPANIED_SCORE if accompanied[k] else _ALONE_SCORE
    state = False
    for k in range(len(track) - 1, -1, -1):
        last = k + 1 == len(track) or track[k + 1] != track[k]
        if last or abs(lead[k]) > _SWITCH_COST:
            state = lead[k] > 0
        states[k] = state
