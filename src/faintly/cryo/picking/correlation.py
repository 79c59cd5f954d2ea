"""Correlate one image with many kernels, with zeros beyond its edges so that nothing wraps."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from faintly.model.arrays import ComplexArray, FloatArray


@dataclass(frozen=True, eq=False)
class Transformed:
    """The `rfft2` of an image of `shape`, padded to `padded`."""

    spectrum: ComplexArray
    shape: tuple[int, ...]
    padded: tuple[int, int]

    def filtered(self, gain: FloatArray | ComplexArray | float) -> FloatArray:
        """Return the image whose spectrum is this one's times `gain`."""
        whole = fft.irfft2(self.spectrum * gain, self.padded, overwrite_x=True)
        return whole[..., : self.shape[0], : self.shape[1]]

    def correlated(self, kernel: FloatArray) -> FloatArray:
        return self.filtered(kernel_gain(kernel, self.padded))


def transform(image: FloatArray, *, reach_px: int) -> Transformed:
    """Transform an image for kernels that reach no further than `reach_px` from their middle."""
    height, width = (fft.next_fast_len(size + reach_px, real=True) for size in image.shape)
    return Transformed(fft.rfft2(image, (height, width)), image.shape, (height, width))


def kernel_gain(kernel: FloatArray, padded: tuple[int, int]) -> ComplexArray:
    """Return the gain that correlates with a square kernel whose middle is at `size // 2`."""
    down, across = _waves(kernel.shape[-1], padded)
    return down @ kernel.astype(np.complex64) @ across


@lru_cache(maxsize=8)
def _waves(size: int, padded: tuple[int, int]) -> tuple[ComplexArray, ComplexArray]:
    offsets = np.arange(size) - size // 2
    down = np.exp(2j * np.pi * np.outer(fft.fftfreq(padded[0]), offsets)).astype(np.complex64)
    across = np.exp(2j * np.pi * np.outer(offsets, fft.rfftfreq(padded[1]))).astype(np.complex64)
    return down, across
