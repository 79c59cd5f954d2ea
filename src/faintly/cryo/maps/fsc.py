"""Fourier shell correlation."""

import numpy as np
from scipy import fft

from faintly.model.arrays import FloatArray

# The first shell has too few voxels to end a curve, and normalising the windows disturbs it.
_FIRST_SOUND_SHELL = 2


def shell_correlation(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the correlation of two cubes in shells 0 to `size // 2`, binned as RELION does."""
    size = len(first)
    a, b = (fft.rfftn(cube / (np.abs(cube).max() or 1)) for cube in (first, second))
    full, half = fft.fftfreq(size, 1 / size) ** 2, fft.rfftfreq(size, 1 / size) ** 2
    shell = np.rint(np.sqrt(full[:, None, None] + full[:, None] + half)).astype(np.intp).ravel()
    shared, power_a, power_b = (
        np.bincount(shell, (u.real * v.real + u.imag * v.imag).ravel())[: size // 2 + 1]
        for u, v in ((a, b), (a, a), (b, b))
    )
    scale = np.sqrt(power_a * power_b)
    curve = np.divide(shared, scale, out=np.zeros_like(scale), where=scale > 0)
    curve[0] = 1
    return curve


def crossing_shell(curve: FloatArray, threshold: float) -> float | None:
    """Return where the curve first falls below a threshold, between shells.

    That is the last shell if it never does, and None if it starts below.
    """
    below = np.flatnonzero(curve[_FIRST_SOUND_SHELL:] < threshold) + _FIRST_SOUND_SHELL
    if len(below) == 0:
        return len(curve) - 1.0
    if below[0] == _FIRST_SOUND_SHELL:
        return None
    before, after = curve[below[0] - 1 : below[0] + 1]
    return float(below[0] - (threshold - after) / (before - after))
