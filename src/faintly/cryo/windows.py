"""Square windows around points of a small image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faintly.model.arrays import FloatArray, IntArray


def every_window(image: FloatArray, size: int) -> FloatArray:
    """Return a (y, x, size, size) view with each pixel at `size // 2`, and zeros outside."""
    return sliding_window_view(np.pad(image, (size // 2, size - 1 - size // 2)), (size, size))


def windows_at(image: FloatArray, row: IntArray, column: IntArray, size: int) -> FloatArray:
    """Return (n, size, size) windows around the given pixels."""
    return every_window(image, size)[row, column]


def cut_windows(image: FloatArray, x: FloatArray, y: FloatArray, size: int) -> FloatArray:
    """Return (n, size, size) windows with each sub-pixel point at `size // 2`."""
    x, y = np.clip(x, 0, image.shape[1] - 1), np.clip(y, 0, image.shape[0] - 1)
    wide = windows_at(image, y.astype(np.intp), x.astype(np.intp), size + 2)[:, 1:, 1:]
    down, right = ((position % 1).astype(np.float32)[:, None, None] for position in (y, x))
    rows = wide[:, :-1] + down * np.diff(wide, axis=1)
    return rows[:, :, :-1] + right * np.diff(rows, axis=2)


def values_at(image: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return an image's values at sub-pixel points."""
    return cut_windows(image, x, y, 1)[:, 0, 0]


def radii(size: int) -> FloatArray:
    """Return each pixel's distance from the middle of a window."""
    offsets = np.arange(size, dtype=np.float32) - size // 2
    return np.hypot(offsets, offsets[:, None])
