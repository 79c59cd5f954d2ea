"""The peak finder of both jobs: local maxima of a response map, thinned best first."""

from typing import NamedTuple

import numpy as np

from faintly.model.arrays import BoolArray, FloatArray, IntArray


class Peaks(NamedTuple):
    """Sub-pixel positions and heights, best first, with the pixel that each came from."""

    x: FloatArray
    y: FloatArray
    score: FloatArray
    row: IntArray
    column: IntArray

    def take(self, chosen: BoolArray | IntArray | slice) -> "Peaks":
        return Peaks._make(values[chosen] for values in self)


def find_peaks(
    response: FloatArray, *, threshold: float | FloatArray, min_distance_px: float = 0.0
) -> Peaks:
    """Return the local maxima of a (y, x) map that exceed `threshold`, a number or a map."""
    height, width = response.shape
    flat = response.ravel()
    above = response > threshold
    above[:, 1:] &= response[:, 1:] > response[:, :-1]
    above[:, :-1] &= response[:, :-1] >= response[:, 1:]
    row, column = np.divmod(np.flatnonzero(above), width)
    for down, right in ((-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)):
        neighbour = flat[_mirror(row + down, height) * width + _mirror(column + right, width)]
        centre = flat[row * width + column]
        # Ties go to the first pixel of a plateau.
        higher = centre > neighbour if down < 0 and height > 1 else centre >= neighbour
        row, column = row[higher], column[higher]
    order = np.argsort(-response[row, column], kind="stable")
    peaks = _refined(response, row[order], column[order])
    return peaks.take(spaced(peaks.x, peaks.y, min_distance_px)) if min_distance_px else peaks


def spaced(x: FloatArray, y: FloatArray, min_distance_px: float) -> BoolArray:
    """Mark the points, given best first, that no better marked point is too close to."""
    better, worse = close_pairs(x, y, min_distance_px)
    dropped = np.zeros(len(x), bool)
    while better.size:
        contested = np.zeros(len(x), bool)
        contested[worse] = True
        dropped[worse[~contested[better]]] = True
        undecided = ~(dropped[better] | dropped[worse])
        better, worse = better[undecided], worse[undecided]
    return ~dropped


def close_pairs(x: FloatArray, y: FloatArray, distance_px: float) -> tuple[IntArray, IntArray]:
    """Return indices (i, j), i < j, of the points less than `distance_px` apart.

    Points are sorted into strips, since importing SciPy's KD-tree costs more than picking
    dozens of micrographs.
    """
    if len(x) == 0 or distance_px <= 0:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    strip_px = float(np.ptp(x)) + 3 * distance_px
    key = np.floor(y / distance_px).astype(np.float64) * strip_px + x
    order = np.argsort(key)
    key = key[order]
    index = np.arange(len(x))
    start = np.concatenate([index + 1, np.searchsorted(key, key + strip_px - distance_px)])
    stop = np.searchsorted(key, np.concatenate([key, key + strip_px]) + distance_px)
    count = stop - start
    first = np.repeat(np.tile(order, 2), count)
    second = order[np.arange(len(first)) + np.repeat(stop - np.cumsum(count), count)]
    close = (x[first] - x[second]) ** 2 + (y[first] - y[second]) ** 2 < distance_px**2
    first, second = first[close], second[close]
    return np.minimum(first, second), np.maximum(first, second)


def inset_px(x: FloatArray, y: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """Return how far each point is from the nearest edge of a (y, x) image."""
    return np.min([x, y, shape[1] - 1 - x, shape[0] - 1 - y], axis=0)


def _mirror(index: IntArray, size: int) -> IntArray:
    return np.maximum(size - 1 - np.abs(size - 1 - np.abs(index)), 0)


def _refined(response: FloatArray, row: IntArray, column: IntArray) -> Peaks:
    """Fit a parabola through each peak and its neighbours, along each axis."""
    height, width = response.shape
    top = response[row, column].astype(np.float64)
    left, right = (response[row, _mirror(column + step, width)] for step in (-1, 1))
    up, down = (response[_mirror(row + step, height), column] for step in (-1, 1))
    return Peaks(column + _vertex(left, top, right), row + _vertex(up, top, down), top, row, column)


def _vertex(before: FloatArray, top: FloatArray, after: FloatArray) -> FloatArray:
    curvature = 2 * top - before - after
    sound = np.isfinite(curvature) & (curvature > 0)
    offset = np.zeros_like(top)
    offset[sound] = (after[sound] - before[sound]) / (2 * curvature[sound])
    return offset
