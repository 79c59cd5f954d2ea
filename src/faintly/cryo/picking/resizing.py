"""Resize a small copy by any ratio, as two thin matrix products."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray, IntArray

# The weight of an old pixel, by its distance from a new one and its width, both in new pixels.
Kernel = Callable[[FloatArray, float], FloatArray]

_BAND_ROWS = 24
_LOBES = 3


def overlap(distance: FloatArray, width: float) -> FloatArray:
    """Make each new pixel the mean of what it covers."""
    return np.clip((1 + width) / 2 - np.abs(distance), 0, min(width, 1))


def lanczos(distance: FloatArray, _: float) -> FloatArray:
    """Keep what the new pixels can hold, and fold no finer noise onto it."""
    return np.sinc(distance) * np.sinc(distance / _LOBES) * (np.abs(distance) < _LOBES)


def resized(
    image: FloatArray, shape: tuple[int, ...], kernel: Kernel, step_px: float | None = None
) -> FloatArray:
    """Return an image of `shape`, whose pixels are `step_px` apart or else span the old one."""
    for rows in shape:
        result = np.empty((rows, image.shape[1]), np.float32)
        for new, old, weights in _bands(len(image), rows, kernel, step_px or len(image) / rows):
            np.matmul(weights, image[old], out=result[new])
        image = result.T
    return np.ascontiguousarray(image)


@lru_cache(maxsize=16)
def _bands(
    before: int, after: int, kernel: Kernel, step_px: float
) -> list[tuple[slice, slice, FloatArray]]:
    """Cut the matrix of weights into blocks along its diagonal, as the rest is zero."""
    bands = []
    for start in range(0, after, _BAND_ROWS):
        new = np.arange(start, min(start + _BAND_ROWS, after))
        weights = kernel((np.arange(before) + 0.5) / step_px - (new[:, None] + 0.5), 1 / step_px)
        first, last = np.flatnonzero(weights.any(axis=0))[[0, -1]]
        weights = weights[:, first : last + 1] / weights.sum(axis=1, keepdims=True)
        rows = slice(start, start + _BAND_ROWS)
        bands.append((rows, slice(first, last + 1), weights.astype(np.float32)))
    return bands


def picked(image: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    """Resize an image by taking its nearest pixels."""
    rows, columns = map(nearest, image.shape, shape)
    if shape[0] < len(image):
        return image.take(rows, axis=0).take(columns, axis=1)
    return image.take(columns, axis=1).take(rows, axis=0)


@lru_cache(maxsize=32)
def nearest(before: int, after: int) -> IntArray:
    """Return the old pixel under the middle of each new one, along an axis that is resized."""
    return ((np.arange(after) + 0.5) * before / after).astype(np.intp)
