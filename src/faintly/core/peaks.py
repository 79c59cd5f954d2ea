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
    padded = np.full(np.add(response.shape, 2), -np.inf, np.result_type(response, np.float32))
    padded[1:-1, 1:-1] = response
    flat, width, above = padded.ravel(), padded.shape[1], np.zeros(padded.shape, bool)
    np.greater(response, threshold, out=above[1:-1, 1:-1])
    # Ties go to the first pixel of a plateau.
    at = 1 + np.flatnonzero(
        above.ravel()[1:-1] & (flat[1:-1] > flat[:-2]) & (flat[1:-1] >= flat[2:])
    )
    at = at[(flat[at] > flat[at - width]) & (flat[at] >= flat[at + width])]
    for step in (width - 1, width + 1):
        at = at[(flat[at] > flat[at - step]) & (flat[at] >= flat[at + step])]
    at = at[np.argsort(-flat[at], kind="stable")]
    row, column = np.divmod(at - width - 1, width)
    top, steps = flat[at].astype(np.float64), np.array([[1], [width]])
    right, down = _vertex(flat[at - steps], top, flat[at + steps])
    peaks = Peaks(column + right, row + down, top, row, column)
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


def _vertex(before: FloatArray, top: FloatArray, after: FloatArray) -> FloatArray:
    """Return how far from the middle of three values a parabola through them peaks."""
    with np.errstate(invalid="ignore"):
        offset = (after - before) / (2 * (2 * top - before - after))
    return np.where(np.isfinite(offset), offset, 0)
