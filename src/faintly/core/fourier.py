"""Frequency grids, block sums and wide blurs."""

from functools import lru_cache

import numpy as np

from faintly.core.mapped import strips
from faintly.model.arrays import AnyArray, FloatArray


@lru_cache(maxsize=8)
def frequencies(shape: tuple[int, int]) -> FloatArray:
    """Return each frequency's distance from zero on the `rfft2` grid, in cycles per pixel."""
    grid = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])).astype(np.float32)
    grid.flags.writeable = False
    return grid


def sum_blocks(pixels: AnyArray, block: int) -> FloatArray:
    """Sum squares of `block` pixels in one pass. Rows and columns left over at the far end go."""
    height, width = pixels.shape[0] // block, pixels.shape[1] // block
    bands = np.asarray(pixels)[: height * block, : width * block].reshape(height, block, -1)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity pass through
        parts = [_summed_bands(strip, width) for strip in strips(bands)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _summed_bands(bands: AnyArray, width: int) -> FloatArray:
    block = bands.shape[1]
    ones = np.ones(block, np.float32)
    if bands.dtype == np.float32:
        rows = ones @ bands
    elif bands.dtype.itemsize == 1 and block < 128:
        rows = bands.sum(axis=1, dtype=np.int16).astype(np.float32)
    else:
        rows = bands.sum(axis=1, dtype=np.float32)
    return rows.reshape(len(bands), width, block) @ ones


def wide_blur(image: FloatArray, sigma_px: float) -> FloatArray:
    """Blur a (y, x) image with a Gaussian, mirrored at the edges.

    A wide Gaussian passes only a few cosines, so two thin matrix products beat a transform.
    """
    down, across = (_damped_cosines(size, sigma_px) for size in image.shape)
    return down.T @ (down @ image @ across.T) @ across


@lru_cache(maxsize=32)
def _damped_cosines(size: int, sigma_px: float) -> FloatArray:
    """Return the cosine basis, each row scaled by the square root of the Gaussian's gain."""
    radians_per_px = np.pi * np.arange(size) / size
    radians_per_px = radians_per_px[radians_per_px * sigma_px < 3.5, None]
    gain = np.exp(-((radians_per_px * sigma_px) ** 2) / 2) * np.where(radians_per_px, 2, 1) / size
    return (np.cos(radians_per_px * (np.arange(size) + 0.5)) * np.sqrt(gain)).astype(np.float32)
