"""Fit each track's distance against time with straight pieces that meet.

Differences between frames would turn localisation noise into speed. The knots are chosen by
dynamic programming: each costs a penalty, in units of the track's own noise.
"""

from typing import NamedTuple

import numpy as np

from faintly.core.jit import kernel
from faintly.model.arrays import FloatArray, IntArray

_LEAST_NOISE_PX = 0.1
_PENALTY_PER_LOG_COUNT = 3.0
# Bounds the work on long movies. Neighbouring pieces of one kind are merged afterwards.
_LONGEST_PIECE = 256


class Fit(NamedTuple):
    """The knots as rows of the positions, the fitted distance at each, and each track's noise."""

    rows: IntArray
    distance_px: FloatArray
    noise_px: FloatArray


def fit_pieces(
    frame: IntArray,
    time: FloatArray,
    distance_px: FloatArray,
    weight: FloatArray,
    bounds: IntArray,
    *,
    min_frames: int,
) -> Fit:
    """Fit each track k, in rows `bounds[k] : bounds[k + 1]`. Inner pieces span `min_frames`."""
    knots = np.full(len(time), np.nan)
    noise_px = np.full(len(bounds) - 1, _LEAST_NOISE_PX)
    weight = weight.copy()
    if len(time) > 2:
        noise_px, weight = _noise_and_weights(time, distance_px, weight, bounds)
    penalty = _PENALTY_PER_LOG_COUNT * np.log(np.diff(bounds).clip(10)) * noise_px**2
    _fit_all(frame, time, distance_px, weight, bounds, penalty, min_frames, knots)
    rows = np.flatnonzero(~np.isnan(knots))
    return Fit(rows, knots[rows], noise_px)


def _noise_and_weights(
    time: FloatArray, distance_px: FloatArray, weight: FloatArray, bounds: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Take the noise from how far positions lie off the line between their neighbours."""
    track = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    rows = np.flatnonzero((track[2:] == track[:-2]) & (weight[1:-1] == 1)) + 1
    before, here, after = (distance_px[rows + shift] for shift in (-1, 0, 1))
    share = (time[rows] - time[rows - 1]) / (time[rows + 1] - time[rows - 1])
    miss = np.abs(here - before - share * (after - before))
    counts = np.bincount(track[rows], minlength=len(bounds) - 1)
    ordered = np.append(miss[np.lexsort((miss, track[rows]))], 0)
    typical = np.where(counts > 0, ordered[np.cumsum(counts) - (counts + 1) // 2], 0)
    noise_px = np.maximum(typical * 1.4826 / np.sqrt(1.5), _LEAST_NOISE_PX)
    # A position that leaps out and back in one frame is more likely a neighbour's than real.
    spike = here - np.clip(here, np.minimum(before, after), np.maximum(before, after))
    weight[rows] /= 1 + (spike / (4 * noise_px[track[rows]])) ** 4
    return noise_px, weight.clip(1e-4)


@kernel
def _fit_all(
    frame: IntArray,
    time: FloatArray,
    y: FloatArray,
    weight: FloatArray,
    bounds: IntArray,
    penalty: FloatArray,
    min_frames: int,
    knots: FloatArray,
) -> None:
    # The best fit with a knot at row j costs a·v² − 2b·v + c, where v is the value there.
    # The knot before it is at row `back`, with the value `offset − slope·v`.
    a, b, c = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    best, offset, slope = np.full(len(y), np.inf), np.empty(len(y)), np.empty(len(y))
    back = np.empty(len(y), np.int64)
    for track in range(len(bounds) - 1):
        first, last = bounds[track], bounds[track + 1] - 1
        a[first], b[first], c[first], best[first] = weight[first], 0.0, 0.0, 0.0
        for i in range(first, last):
            if best[i] == np.inf:
                continue
            w = wt = wtt = wy = wty = wyy = 0.0
            for j in range(i + 1, min(i + _LONGEST_PIECE, last) + 1):
                t, v = time[j] - time[i], y[j] - y[first]
                w, wt, wtt = w + weight[j], wt + weight[j] * t, wtt + weight[j] * t * t
                wy, wty, wyy = wy + weight[j] * v, wty + weight[j] * t * v, wyy + weight[j] * v * v
                # The ends of a track may cut a piece short.
                if frame[j] - frame[i] < min_frames and i != first and j != last:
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
