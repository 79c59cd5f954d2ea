"""Robust estimates of level and spread."""

import numpy as np

from faintly.model.arrays import AnyArray

_SIGMA_PER_MAD = 1.4826


def stride_for(image: AnyArray, pixels: int = 8000) -> int:
    """Return the stride, along both axes, that samples about so many pixels."""
    return max(round((image.size / pixels) ** 0.5), 1)


def median(values: AnyArray) -> float:
    """Return the middle value (the upper one of an even count), faster than `np.median`."""
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


def level_and_spread(values: AnyArray) -> tuple[float, float]:
    """Return the median, and the standard deviation that the median deviation implies."""
    level = median(values)
    return level, _SIGMA_PER_MAD * median(np.abs(values - level))
