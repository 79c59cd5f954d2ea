"""Particle images as lists of Fourier coefficients, which matching and reconstruction both use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from faintly.cryo.ctf import ctf_at
from faintly.cryo.resampling import low_frequencies
from faintly.model.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from faintly.model.micrograph import Ctf


@dataclass(frozen=True, eq=False)
class Spectra:
    """The (n, m) coefficients of n centred images, and their CTFs, at m points.

    `points` holds rows of x and of y in cycles per box, with one of each pair of Friedel mates.
    """

    points: FloatArray
    values: ComplexArray
    transfer: FloatArray

    def at(self, chosen: BoolArray) -> "Spectra":
        """Return the same images at some of the points."""
        parts = (self.points, self.values, self.transfer)
        return Spectra(*(part.compress(chosen, axis=1) for part in parts))

    def shifted(self, shifts_boxes: FloatArray) -> "Spectra":
        """Return the images moved by (n, 2) rows of x and y."""
        return Spectra(self.points, self.values * phases(shifts_boxes, self.points), self.transfer)


def phases(shifts_boxes: FloatArray, points: FloatArray) -> ComplexArray:
    """Return the (n, m) factors that move an image by each row of x and y."""
    radians = (-2 * np.pi * shifts_boxes).astype(np.float32) @ points
    factors = np.empty(radians.shape, np.complex64)
    factors.real, factors.imag = np.cos(radians), np.sin(radians)
    return factors


@lru_cache(maxsize=4)
def half_disk(size: int) -> IntArray:
    """Return the x and y of the frequencies that an image of `size` holds in every direction."""
    last = (size - 1) // 2  # the Nyquist frequency itself has no phase
    y, x = np.mgrid[-last : last + 1, : last + 1]
    inside = (np.hypot(x, y) <= size // 2) & ((x > 0) | (y >= 0))
    return np.array([x[inside], y[inside]])


def transform(
    images: FloatArray, ctfs: Sequence[Ctf | None], *, size: int, pixel_size_a: float | None
) -> Spectra:
    """Return the spectra of (n, box, box) images, out to the Nyquist frequency of `size`."""
    box = images.shape[-1]
    x, y = half_disk(size)
    points = half_disk(size).astype(np.float32)
    spectra = low_frequencies(images, size, 2).reshape(len(images), -1)
    values = spectra.take(y % size * (size // 2 + 1) + x, axis=1)
    values *= phases(np.full((1, 2), -(box // 2) / box), points) * np.float32(size**2)
    transfer = np.ones(values.shape, np.float32)
    for index, ctf in enumerate(ctfs):
        if index and ctf == ctfs[index - 1]:
            transfer[index] = transfer[index - 1]
        elif ctf is not None and pixel_size_a is not None:
            transfer[index] = ctf_at(ctf, *(points / np.float32(box * pixel_size_a)))
    return Spectra(points, values, transfer)
