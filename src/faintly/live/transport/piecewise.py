"""Fit each track's distance against time with straight pieces that meet.

Differences between frames would turn localisation noise into speed. The knots are chosen by
dynamic programming: each costs a penalty, in units of the track's own noise.
"""

from typing import NamedTuple

import numpy as np

from faintly.core.jit import lean_kernel
from faintly.live.transport.axon_paths import labels_of
from faintly.model.arrays import BoolArray, FloatArray, IntArray

_LEAST_NOISE_PX = 0.1
_PENALTY_PER_LOG_COUNT = 3.0
_SPIKE_NOISE = 4.0  # a position this many deviations beyond both its neighbours has half weight
_ENOUGH_FOR_NOISE = 10  # positions; a track with fewer is taken as no quieter than the others
# Bounds the work on long movies. Neighbouring pieces of one kind are merged afterwards.
_LONGEST_PIECE_ROWS, _LONGEST_PIECE_SHORTEST = 256, 3


class Fit(NamedTuple):
    """The knots as rows of the positions, the fitted distance at each, and each track's noise."""

    rows: IntArray
    distance_px: FloatArray
    noise_px: FloatArray


def fit_pieces(
    time: FloatArray,
    distance_px: FloatArray,
    weight: FloatArray,
    bounds: IntArray,
    *,
    clock: FloatArray,
    shortest: float,
    stride: int = 1,
) -> Fit:
    """Fit each track k, in rows `bounds[k] : bounds[k + 1]`. Inner pieces last `shortest`.

    `clock` is each row's time in the unit of `shortest`. With a `stride`, the fit sees as much
    detail as it would in a movie of every `stride`-th frame.
    """
    track, noise_px = labels_of(bounds), _noise_levels_px(time, distance_px, weight, bounds, stride)
    # A position that leaps out and back in one frame is more likely a neighbour's than real.
    rows = _inner_rows(track, weight)
    before, here, after = (distance_px[rows + shift] for shift in (-1, 0, 1))
    spike_px = here - np.clip(here, np.minimum(before, after), np.maximum(before, after))
    weight = weight.copy()
    weight[rows] /= 1 + (spike_px / (_SPIKE_NOISE * noise_px[track[rows]])) ** 4
    weight = weight.clip(1e-4)

    counts = np.diff(bounds) / stride
    penalty = _PENALTY_PER_LOG_COUNT * np.log(counts.clip(10)) * noise_px**2 * stride
    # The search keeps one fit for each knot, so what it finds depends on the end that it starts
    # from. That end is chosen by the track's shape, and not by the direction of time.
    way = np.where(_strays_late(time, distance_px, track), 1, -1)[track]
    rows = np.arange(len(time))
    rows = np.where(way > 0, rows, bounds[track] + bounds[track + 1] - 1 - rows)
    ordered = (way * clock[rows], way * time[rows], distance_px[rows], weight[rows])
    knots, back = np.full(len(rows), np.nan), np.empty(len(rows), np.int64)
    work = np.full((6, len(rows)), np.inf)
    clock, time, distance_px, weight = np.array(ordered, float)
    _fit_all(clock, time, distance_px, weight, bounds, penalty, float(shortest), work, back, knots)
    knots = knots[rows]
    rows = np.flatnonzero(~np.isnan(knots))
    return Fit(rows, knots[rows], noise_px)


def pooled_noise_px(
    time: FloatArray, distance_px: FloatArray, weight: FloatArray, bounds: IntArray
) -> float:
    """Return the localisation noise of all the tracks together."""
    rows = _inner_rows(labels_of(bounds), weight)
    misses_px = _misses_px(time, distance_px, rows, 1)
    return max(float(np.median(misses_px)) if len(rows) else 0, _LEAST_NOISE_PX)


def _noise_levels_px(
    time: FloatArray, distance_px: FloatArray, weight: FloatArray, bounds: IntArray, stride: int
) -> FloatArray:
    track = labels_of(bounds)
    rows = _inner_rows(track, weight, stride)
    misses_px = _misses_px(time, distance_px, rows, stride)
    counts = np.bincount(track[rows], minlength=len(bounds) - 1)
    ordered = np.append(misses_px[np.lexsort((misses_px, track[rows]))], 0)
    own = np.where(counts > 0, ordered[np.cumsum(counts) - (counts + 1) // 2], 0)
    pooled = np.median(misses_px) if len(rows) else 0
    few = counts < _ENOUGH_FOR_NOISE * stride
    return np.where(few, own.clip(pooled), own).clip(_LEAST_NOISE_PX)


def _misses_px(
    time: FloatArray, distance_px: FloatArray, rows: IntArray, stride: int
) -> FloatArray:
    """Return how far rows lie off the line between their neighbours. The median is the noise."""
    before, here, after = (distance_px[rows + shift] for shift in (-stride, 0, stride))
    share = (time[rows] - time[rows - stride]) / (time[rows + stride] - time[rows - stride])
    # Such a miss has 1.5 times a position's variance, and its median is 1 / 1.4826 deviations.
    return np.abs(here - before - share * (after - before)) * 1.4826 / np.sqrt(1.5)


def _strays_late(time: FloatArray, distance_px: FloatArray, track: IntArray) -> BoolArray:
    """Tell which tracks are further from their mean place late than early."""
    late, away_px = (
        values - (np.bincount(track, values) / np.bincount(track))[track]
        for values in (time, distance_px)
    )
    return np.bincount(track, late * away_px**2) >= 0


def _inner_rows(track: IntArray, weight: FloatArray, stride: int = 1) -> IntArray:
    """Return the rows that were seen, and have `stride` neighbours on each side."""
    inner = track[2 * stride :] == track[: -2 * stride]
    return np.flatnonzero(inner & (weight[stride:-stride] == 1)) + stride


@lean_kernel
def _fit_all(
    clock: FloatArray,
    time: FloatArray,
    y: FloatArray,
    weight: FloatArray,
    bounds: IntArray,
    penalty: FloatArray,
    shortest: float,
    work: FloatArray,
    back: IntArray,
    knots: FloatArray,
) -> None:
    """Write the fitted value at each knot. `work` is six rows of infinities."""
    # The best fit with a knot at row j costs a·v² − 2b·v + c, where v is the value there.
    # The knot before it is at row `back`, with the value `offset − slope·v`.
    a, b, c, best, offset, slope = work[0], work[1], work[2], work[3], work[4], work[5]
    for track in range(len(bounds) - 1):
        first, last = bounds[track], bounds[track + 1] - 1
        a[first], b[first], c[first], best[first] = weight[first], 0.0, 0.0, 0.0
        for i in range(first, last):
            if best[i] == np.inf:
                continue
            w = wt = wtt = wy = wty = wyy = 0.0
            for j in range(i + 1, last + 1):
                lasted = clock[j] - clock[i]
                if j - i > _LONGEST_PIECE_ROWS and lasted > _LONGEST_PIECE_SHORTEST * shortest:
                    break
                t, v = time[j] - time[i], y[j] - y[first]
                w, wt, wtt = w + weight[j], wt + weight[j] * t, wtt + weight[j] * t * t
                wy, wty, wyy = wy + weight[j] * v, wty + weight[j] * t * v, wyy + weight[j] * v * v
                # The ends of a track may cut a piece short.
                if lasted < shortest and i != first and j != last:
                    continue
                per_t = 1 / t
                end, end_y = wtt * per_t * per_t, wty * per_t
                cross = wt * per_t - end
                per_start, start_y = 1 / (a[i] + w - 2 * cross - end), b[i] + wy - end_y
                new_a = end - cross * cross * per_start
                new_b = end_y - cross * start_y * per_start
                new_c = c[i] + wyy - start_y * start_y * per_start + penalty[track]
                if new_c - new_b * new_b / new_a < best[j]:
                    a[j], b[j], c[j], best[j] = new_a, new_b, new_c, new_c - new_b * new_b / new_a
                    back[j], offset[j], slope[j] = i, start_y * per_start, cross * per_start
        row, value = last, b[last] / a[last]
        knots[row] = value + y[first]
        while row > first:
            row, value = back[row], offset[row] - slope[row] * value
            knots[row] = value + y[first]
