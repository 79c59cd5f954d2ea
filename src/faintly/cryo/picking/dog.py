"""DoGLFC: a difference of Gaussians correlated with a disk, in Fourier space."""

import math
from functools import lru_cache, reduce

import numpy as np
from scipy.special import j1

from faintly.core.fourier import frequencies
from faintly.cryo.picking.correlation import transform
from faintly.cryo.picking.shrink import sparse_sample, spread_of
from faintly.model.arrays import FloatArray

WIDTH_RATIO = 1.2
# The paper's filter is too wide for crowded ice.
FILTER_SCALE = 0.6


def doglfc_map(
    image: FloatArray, *, radii_px: tuple[float, float], disk: bool = True
) -> FloatArray:
    """Return the best response over a range of filter radii, each in units of its own spread.

    The image is taken to be zero outside its edges, so nothing wraps around.
    """
    radii, ratio = radius_series(*radii_px)
    reach_px = math.ceil(radii[-1] + 3 * ratio * dog_sigma_px(radii[-1], ratio))
    transformed = transform(image, reach_px=reach_px)
    gains = (_doglfc_gain(transformed.padded, radius_px, ratio, disk) for radius_px in radii)
    return reduce(np.maximum, (in_deviations(transformed.filtered(gain)) for gain in gains))


def in_deviations(response: FloatArray) -> FloatArray:
    """Divide a map by its robust spread."""
    return response / np.float32(spread_of(sparse_sample(response), float(response.max()))[1])


def radius_series(smallest_px: float, largest_px: float) -> tuple[list[float], float]:
    """Return radii that span a range, and the ratio of neighbours, which stays near 1.2."""
    middle_px = (smallest_px + largest_px) / 2
    log_span = 2 * math.asinh((largest_px - smallest_px) / (2 * middle_px))
    count = round(log_span / math.log(WIDTH_RATIO))
    if count <= 1:
        return [middle_px], WIDTH_RATIO
    ratio = math.exp(log_span / count)
    return [middle_px * ratio ** (index - (count - 1) / 2) for index in range(count)], ratio


def dog_sigma_px(radius_px: float, ratio: float) -> float:
    """Return the width of the narrower Gaussian."""
    return radius_px * math.sqrt((ratio**2 - 1) / (2 * ratio**2 * math.log(ratio)))


def disk_gain(cycles_per_px: FloatArray, *, radius_px: float) -> FloatArray:
    """Return the transform of a uniform disk whose pixels sum to 1."""
    radians = np.maximum(2 * np.pi * radius_px * cycles_per_px, 1e-6)
    return 2 * j1(radians) / radians


@lru_cache(maxsize=16)
def _doglfc_gain(shape: tuple[int, int], radius_px: float, ratio: float, disk: bool) -> FloatArray:
    cycles_per_px = frequencies(shape).astype(np.float64)
    exponent = -2 * (np.pi * dog_sigma_px(radius_px, ratio) * cycles_per_px) ** 2
    gain = np.exp(exponent) - np.exp(exponent * ratio**2)
    if disk:
        gain *= disk_gain(cycles_per_px, radius_px=radius_px)
    gain[np.abs(gain) < 1e-12] = 0  # subnormal numbers are slow to multiply
    return gain.astype(np.float32)
