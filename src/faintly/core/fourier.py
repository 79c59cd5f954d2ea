"""Frequency grids, block sums and wide blurs."""

import math
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray

_TILE_PX = 256
_STRIP_BYTES = 2**20  # so that what was just read from a file is still in the cache


@lru_cache(maxsize=8)
def frequencies(shape: tuple[int, int]) -> FloatArray:
    """Return each frequency's distance from zero on the `rfft2` grid, in cycles per pixel."""
    grid = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])).astype(np.float32)
    grid.flags.writeable = False
    return grid


def sum_blocks(pixels: AnyArray, block: int) -> FloatArray:
    """Sum squares of `block` pixels in one pass. Rows and columns left over at the far end go."""
    height, width = pixels.shape[0] // block, pixels.shape[1] // block
    rows = block * max(1, _STRIP_BYTES // (block * pixels.shape[1] * pixels.dtype.itemsize))
    sums = np.empty((height, width), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity pass through
        for top in range(0, height * block, rows):
            strip = np.asarray(pixels[top : min(top + rows, height * block), : width * block])
            bands = strip.reshape(len(strip) // block, block, width * block)
            sums[top // block : (top + rows) // block] = _summed_bands(bands, width)
    return sums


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
    blurred = np.empty(image.shape, np.result_type(image, np.float32))
    for (rows, read_rows, down, up), (columns, read_columns, across, back) in product(
        *(_tiles(size, sigma_px) for size in image.shape)
    ):
        few = down @ image[read_rows, read_columns] @ across.T
        np.matmul(up.T @ few, back, out=blurred[rows, columns])
    return blurred


@lru_cache(maxsize=32)
def _tiles(size: int, sigma_px: float) -> list[tuple[slice, slice, FloatArray, FloatArray]]:
    """Cut a long axis up, as the cosines needed grow with its length.

    Return each tile's own pixels, those that it reads, and the cosines over the read and the own.
    """
    margin = math.ceil(4 * sigma_px)
    edges = np.linspace(0, size, max(size // (_TILE_PX + 2 * margin), 1) + 1).astype(int).tolist()
    tiles = []
    for start, stop in pairwise(edges):
        read = slice(max(start - margin, 0), min(stop + margin, size))
        cosines = _damped_cosines(read.stop - read.start, sigma_px)
        own = cosines[:, start - read.start : stop - read.start].copy()
        tiles.append((slice(start, stop), read, cosines, own))
    return tiles


def _damped_cosines(size: int, sigma_px: float) -> FloatArray:
    """Return the cosine basis, each row scaled by the square root of the Gaussian's gain."""
    radians_per_px = np.pi * np.arange(size) / size
    radians_per_px = radians_per_px[radians_per_px * sigma_px < 3.5, None]
    gain = np.exp(-((radians_per_px * sigma_px) ** 2) / 2) * np.where(radians_per_px, 2, 1) / size
    return (np.cos(radians_per_px * (np.arange(size) + 0.5)) * np.sqrt(gain)).astype(np.float32)
