"""Tracks as fitted paths: all that does not depend on the thresholds of motile and of a pause.

A path is an object's unbroken stay in view. A track that leaves and returns makes two paths, and
a track that a tracker broke in mid-course makes one with the track that carries it on.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from faintly.live.axons.lines import NO_AXON
from faintly.live.transport.axon_paths import Placed, Positions, bounds_of, labels_of
from faintly.live.transport.piecewise import fit_pieces, pooled_noise_px
from faintly.live.transport.timeline import Timeline, between
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.transport import Definitions

_BRIDGED_WEIGHT = 1e-3
_TIMING_SLACK = 0.1  # of a frame, as timestamps waver
# Other trackers leave no rows in a gap, but the object is there all the same, unless the gap is
# longer than this many of the track's usual steps.
_LONGEST_GAP_STEPS, _LONGEST_GAP_AT_EDGE_STEPS = 10, 3
# One track carries on another if it begins within this many frames, at the place and the velocity
# that the other's last steps lead to: to within a share of the speed, and some noise deviations.
_JOINING_FRAMES = 3
_JOINING_SHARE, _JOINING_NOISE = 0.3, 4.0


@dataclass(frozen=True, eq=False)
class Paths:
    """The measured positions in order of path and time. Path k is `bounds[k] : bounds[k + 1]`.

    An array for steps has, at each position, the step to the next, and nothing at a path's end.
    """

    placed: Placed
    timeline: Timeline
    rows: IntArray
    """Each position's row in the tracks."""
    positions: Positions
    bounds: IntArray
    path: IntArray
    fitted_px: FloatArray
    present: FloatArray
    """The frames that each position stands for: its own, and half of any gap beside it."""
    step_px: FloatArray
    step_frames: FloatArray
    step_s: FloatArray
    """These three count only the part of each step that was watched."""
    in_sight: FloatArray
    """A step's weight in a speed. A bridged stretch may hide a pause, so it has next to none."""
    knots: IntArray
    noise_px: FloatArray
    ends: AnyArray
    """Why each path starts and stops, (n, 2): "movie", "field" or "lost"."""

    @property
    def times_s(self) -> FloatArray:
        return self.timeline.times_s[self.positions.frame]

    @property
    def fitted_along_px(self) -> FloatArray:
        """The fit as a distance along each position's own axon."""
        at = self.positions
        return at.along_px + at.sense * (self.fitted_px - at.outward_px)


def run_clock(
    placed: Placed, frame: IntArray, definitions: Definitions
) -> tuple[FloatArray, float]:
    """Return frames' times, and the shortest run or pause, both in that threshold's own unit."""
    recording = placed.recording
    if definitions.min_duration and recording.times_s is not None:
        slack_s = _TIMING_SLACK * (recording.interval_s or 0)
        return recording.times_s[frame], max(definitions.min_duration - slack_s, slack_s)
    return frame.astype(float), float(definitions.min_frames)


def fit_paths(placed: Placed, timeline: Timeline, definitions: Definitions) -> Paths:
    """Make paths of the positions in a timeline's frames, and fit them with straight pieces."""
    frame_time = timeline.times_s
    if placed.recording.times_s is None:
        frame_time = np.arange(float(len(frame_time)))
    at = placed.positions
    rows = np.flatnonzero(~np.isnan(at.along_px) & timeline.kept[at.frame])
    at = at.take(rows)
    path = _joined(at, _stays(at, timeline), frame_time[at.frame], timeline)
    order = np.lexsort((at.frame, path))
    rows, at, bounds = rows[order], at.take(order), bounds_of(path[order])

    path, time, weight = labels_of(bounds), frame_time[at.frame], _weights(at)
    clock, shortest = run_clock(placed, at.frame, definitions)
    stride = 1
    if definitions.min_duration and (interval_s := placed.recording.interval_s):
        stride = max(round(definitions.min_duration / interval_s / Definitions.min_frames), 1)
    fit = fit_pieces(
        time, at.outward_px, weight, bounds, clock=clock, shortest=shortest, stride=stride
    )
    in_turn = time + path * (np.ptp(frame_time) + 1)
    fitted_px = np.interp(in_turn, in_turn[fit.rows], fit.distance_px) if len(rows) else time

    following = np.arange(1, len(rows) + 1)
    following[bounds[1:] - 1] -= 1
    start, end = at.frame, at.frame[following]
    step_frames = between(timeline.watched, start, end)
    missing = (between(timeline.kept, start, end) - 1).clip(0)
    end_rows = np.column_stack([bounds[:-1], bounds[1:] - 1])
    unwatched = ~np.r_[False, timeline.watched, False][at.frame[end_rows] + [0, 1]]
    return Paths(
        placed,
        timeline,
        rows,
        at,
        bounds,
        path,
        fitted_px,
        present=1 + (missing + np.roll(missing, 1)) / 2,
        step_px=(fitted_px[following] - fitted_px) * step_frames / (end - start).clip(1),
        step_frames=step_frames,
        step_s=between(timeline.watched_s, start, end),
        in_sight=(weight + weight[following]) / 2,
        knots=fit.rows,
        noise_px=fit.noise_px,
        ends=np.select([unwatched, at.at_edge[end_rows]], ["movie", "field"], "lost"),
    )


def _weights(at: Positions) -> FloatArray:
    return np.where(at.bridged, _BRIDGED_WEIGHT, 1.0)


def _stays(at: Positions, timeline: Timeline) -> IntArray:
    """Return the bounds of the tracks' parts between absences and cuts in the timeline."""
    gap, same = np.diff(at.frame), at.track[1:] == at.track[:-1]
    usual = pd.Series(np.where(same, gap, np.nan)).groupby(at.track[1:]).transform("median")
    at_edge = at.at_edge[1:] & at.at_edge[:-1]
    longest = usual.to_numpy() * np.where(at_edge, _LONGEST_GAP_AT_EDGE_STEPS, _LONGEST_GAP_STEPS)
    broken = ~same | (gap > longest) | (between(timeline.cut, at.frame[:-1], at.frame[1:]) > 0)
    return np.flatnonzero(np.r_[True, broken, len(at.frame) > 0])


def _joined(at: Positions, bounds: IntArray, time: FloatArray, timeline: Timeline) -> IntArray:
    """Return each position's path, joining the parts of which one plainly carries on the other."""
    first, last = bounds[:-1], bounds[1:] - 1
    if len(first) < 2:
        return labels_of(bounds)
    # In this order, the parts that start just after one ends, on its axon, lie side by side.
    moment = np.cumsum(timeline.kept) + _JOINING_FRAMES * np.r_[0, np.cumsum(timeline.cut)]
    key = at.axon * (moment[-1] + 2 * _JOINING_FRAMES) + moment[at.frame]
    by_start = np.argsort(key[first])
    low, high = (
        np.searchsorted(key[first][by_start], key[last] + frames, "right")
        for frames in (0, _JOINING_FRAMES)
    )
    before = np.repeat(np.arange(len(first)), high - low)
    after = by_start[np.arange(len(before)) + np.repeat(high - np.cumsum(high - low), high - low)]

    noise_px = pooled_noise_px(time, at.outward_px, _weights(at), bounds)
    fits = _carries_on(at, time, first[before], last[before], first[after], last[after], noise_px)
    before, after = before[fits], after[fits]
    alone = (np.bincount(before)[before] == 1) & (np.bincount(after)[after] == 1)
    links = sparse.coo_array(
        (np.ones(alone.sum()), (before[alone], after[alone])), [len(first)] * 2
    )
    return sparse.csgraph.connected_components(links, directed=False)[1][labels_of(bounds)]


def _carries_on(
    at: Positions,
    time: FloatArray,
    earliest: IntArray,
    end: IntArray,
    start: IntArray,
    latest: IntArray,
    noise_px: float,
) -> BoolArray:
    """Tell whether the rows `start` to `latest` go on as the rows `earliest` to `end` left off."""
    back = np.maximum(end - _JOINING_FRAMES, earliest)
    ahead = np.minimum(start + _JOINING_FRAMES, latest)
    place_px = at.outward_px
    with np.errstate(invalid="ignore"):  # a lone position has no velocity, and joins nothing
        arriving = (place_px[end] - place_px[back]) / (time[end] - time[back])
        leaving = (place_px[ahead] - place_px[start]) / (time[ahead] - time[start])
    velocity, gap = (arriving + leaving) / 2, time[start] - time[end]
    step = gap / (at.frame[start] - at.frame[end])
    slack_px = _JOINING_SHARE * np.abs(velocity) * step + _JOINING_NOISE * noise_px
    return (
        (at.axon[end] != NO_AXON)
        & (np.abs(leaving - arriving) * step <= slack_px)
        & (np.abs(place_px[start] - place_px[end] - velocity * gap) <= slack_px * gap / step)
    )
