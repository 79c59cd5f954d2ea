"""What stays the same in a window of frames: each pixel's robust mean over time, and its noise."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from faintly.core.jit import lean_kernel
from faintly.core.noise import stride_for
from faintly.core.threads import Map
from faintly.live.filters import blur
from faintly.live.window import Window
from faintly.model.arrays import FloatArray, IntArray

_LEVELS = 2**23
_COLUMNS = 256
_BAND_ROWS = 64


class Average(NamedTuple):
    """Images on the window's canvas."""

    mean: FloatArray
    steady: FloatArray  # the mean of the middle half of a pixel's values, so without movers
    noise: FloatArray  # one frame's standard deviation
    contrast: FloatArray  # (t,): each frame's, over that of the middle ones
    cover: FloatArray  # how many frames cover the pixel


def average(window: Window, run: Map = map) -> Average:
    """Fit each frame as a multiple of the mean, which allows for bleaching, and trim the rest."""
    total, count = np.zeros((2, *window.canvas_shape), np.float32)
    low, high = np.inf, -np.inf
    for index, frame in enumerate(window.frames):
        total[window.place(index)] += frame
        low, high = min(low, float(frame.min())), max(high, float(frame.max()))
    for first, frames in zip(*_distinct(window.corners), strict=True):
        count[window.place(first)] += frames
    mean = _filled(total / np.maximum(count, 1), count > 0)
    fits = np.array([_fit(frame, mean[window.place(t)]) for t, frame in enumerate(window.frames)])
    # Whole numbers sort five times faster than floats, whose comparisons must allow for NaN.
    span = max(high - low, 1e-20)
    scale = np.float32(_LEVELS / (span * (1 + np.abs(fits[:, 0]).max())))
    fits = np.column_stack([fits, np.full(len(fits), scale)]).astype(np.float32)
    sums = np.zeros((2, *mean.shape), np.float32)
    list(run(partial(_trim_band, window, mean, count, fits, sums), range(0, len(mean), _BAND_ROWS)))
    middle, deviation = sums / scale
    # Each pixel's own spread holds the photon noise and the camera's alike.
    weight = np.maximum(count - 3, 1e-3)
    noise = blur(deviation * weight, 2.5) / blur(weight, 2.5)
    floor = max(2e-3 * float(np.ptp(mean)), 0.2 * float(noise.mean()), 1e-20)
    noise = np.maximum(_filled(noise, count > 3), np.float32(floor))
    contrast = (fits[:, 0] / max(np.median(fits[:, 0]), 0.1)).clip(0, 5)
    return Average(mean, mean + middle, noise, contrast, np.maximum(count, 1))


def _distinct(corners: IntArray) -> tuple[IntArray, IntArray]:
    return np.unique(corners, axis=0, return_index=True, return_counts=True)[1:]


def _filled(image: FloatArray, known: np.ndarray) -> FloatArray:
    """Fill the corners of a canvas, which no frame covers, from the nearest pixel in the row."""
    for row in np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)):
        columns = np.flatnonzero(known[row])
        image[row] = np.interp(np.arange(image.shape[1]), columns, image[row, columns])
    rows = np.flatnonzero(known.any(axis=1))
    return image[np.arange(len(image)).clip(rows[0], rows[-1])] if len(rows) else image


def _fit(frame: FloatArray, mean: FloatArray) -> tuple[float, float]:
    step = stride_for(frame, 20_000)
    some, base = frame[::step, ::step].ravel(), mean[::step, ::step].ravel()
    level, base_level = some.mean(), base.mean()
    base = base - base_level
    slope = (some - level) @ base / max(base @ base, 1e-30)
    return slope, level - slope * base_level


@lru_cache(maxsize=8)
def _sorting_network(count: int) -> IntArray:
    """Return the pairs that Batcher's merge exchange compares, in order."""
    pairs: list[tuple[int, int]] = []
    top = 1 << max(count - 1, 1).bit_length() - 1
    for p in (top >> shift for shift in range(top.bit_length())):
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(count - d) if i & p == r]
            q, r, d = q >> 1, p, q - p
    return np.array(pairs, np.int64).reshape(-1, 2)


def _trim_band(
    window: Window, mean: FloatArray, count: FloatArray, fits: FloatArray, out: FloatArray, y: int
) -> None:
    values = np.empty((len(fits), _COLUMNS), np.int32)
    rows, network = (y, min(y + _BAND_ROWS, len(mean))), _sorting_network(len(fits))
    _trim(window.frames, window.corners, mean, count, fits, network, rows, values, out)


@lean_kernel
def _trim(
    frames: FloatArray,
    corners: IntArray,
    mean: FloatArray,
    count: FloatArray,
    fits: FloatArray,
    network: IntArray,
    rows: tuple[int, int],
    values: IntArray,
    out: FloatArray,
) -> None:
    """Sort many pixels' residuals side by side, which a fixed network does in vector registers."""
    length, height, width = frames.shape
    for y in range(rows[0], rows[1]):
        for start in range(0, mean.shape[1], _COLUMNS):
            stop = min(start + _COLUMNS, mean.shape[1])
            for t in range(length):
                left, row = corners[t, 0], y - corners[t, 1]
                first, last = max(start, left), min(stop, left + width)
                for i in range(_COLUMNS):
                    values[t, i] = 2 * _LEVELS  # what no frame covers sorts last
                if 0 <= row < height and first < last:
                    source, base = frames[t, row, first - left :], mean[y, first:]
                    line, slope, level = values[t, first - start :], fits[t, 0], fits[t, 1]
                    scale = fits[t, 2]
                    for i in range(last - first):
                        line[i] = np.int32((source[i] - (slope * base[i] + level)) * scale)
            for k in range(len(network)):
                one, two = values[network[k, 0]], values[network[k, 1]]
                for i in range(len(one)):
                    a, b = one[i], two[i]
                    one[i], two[i] = a if a < b else b, b if a < b else a
            for t in range(1, length):
                for i in range(_COLUMNS):
                    values[t, i] += values[t - 1, i]
            for i in range(stop - start):
                seen = np.int64(count[y, start + i])
                if seen > 2:
                    quarter = (seen + 1) // 4
                    lower = values[quarter - 1, i]
                    middle = (values[seen - quarter - 1, i] - lower) / (seen - 2 * quarter)
                    out[0, y, start + i] = middle
                    # Objects only add light, so the lowest quarter shows the noise alone.
                    out[1, y, start + i] = (middle - lower / quarter) / 1.25
