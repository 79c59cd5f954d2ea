"""Change the sampling of square images and cubic maps, by cropping or padding their transforms."""

import numpy as np
from scipy import fft

from faintly.model.arrays import ComplexArray, FloatArray


def low_frequencies(array: FloatArray, size: int, ndim: int) -> ComplexArray:
    """Return the `rfftn` of the last `ndim` axes, cut down to that of an array of `size`.

    Each axis is cut before the next is transformed, which spares most of the work. As in RELION,
    the Nyquist frequency that is kept is the positive one.
    """
    spectrum = fft.rfft(array, norm="forward")[..., : size // 2 + 1]
    kept = np.r_[: size // 2 + 1, -((size - 1) // 2) : 0]
    for axis in range(-2, -ndim - 1, -1):
        spectrum = fft.fft(spectrum, axis=axis, norm="forward").take(kept, axis)
    return spectrum


def resize(array: FloatArray, size: int, ndim: int) -> FloatArray:
    """Shrink the last `ndim` axes to `size`, keeping the mean. Index 0 stays where it is."""
    if size == array.shape[-1]:
        return array
    return fft.irfftn(low_frequencies(array, size, ndim), (size,) * ndim, norm="forward")


def resize_centred(volume: FloatArray, size: int) -> FloatArray:
    """Shrink a map so that its centre, at `len // 2`, stays the centre whether odd or even."""
    return fft.fftshift(resize(fft.ifftshift(volume), size, 3))
