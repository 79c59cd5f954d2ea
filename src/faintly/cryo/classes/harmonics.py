"""Windows as Fourier-Bessel coefficients, in which a rotation is a small matrix.

Every length is a share of the particle's diameter, so coefficients learnt at one pixel size
apply at any other.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import jnp_zeros, jv

from faintly.model.arrays import FloatArray, IntArray

_HIGHEST_CYCLES_PER_PX = 0.45


@dataclass(frozen=True)
class Basis:
    """Orthonormal functions on a disk of `radius` diameters, up to an order and a frequency."""

    radius: float
    highest_order: int
    cycles_per_diameter: float = 6.0

    @cached_property
    def _terms(self) -> tuple[IntArray, FloatArray]:
        """Each function's order and Bessel root. A sine has a negative order."""
        terms = [(0, 0.0)]
        for order in range(self.highest_order + 1):
            roots = jnp_zeros(order, 20)
            for root in roots[roots < 2 * np.pi * self.cycles_per_diameter * self.radius]:
                terms += [(order, root), (-order, root)] if order else [(0, root)]
        orders, roots = zip(*terms, strict=True)
        return np.array(orders), np.array(roots)

    @property
    def orders(self) -> IntArray:
        return self._terms[0]

    @property
    def frequencies(self) -> FloatArray:
        """Each function's frequency, in cycles per diameter."""
        return self._terms[1] / (2 * np.pi * self.radius)

    def images(self, diameter_px: float) -> FloatArray:
        """Return the functions as (n, size, size) images of odd size."""
        return _sampled(self, round(diameter_px, 1))

    def turns(self, angles_rad: FloatArray) -> FloatArray:
        """Return (angles, n, n) matrices that rotate a row of coefficients."""
        index = np.arange(len(self.orders))
        phase = np.outer(angles_rad, self.orders)
        matrices = np.zeros((len(angles_rad), len(index), len(index)), np.float32)
        matrices[:, index, partners(self.orders)] = np.sin(phase)
        matrices[:, index, index] = np.cos(phase)
        return matrices

    def draw(self, coefficients: FloatArray, diameter_px: float) -> FloatArray:
        return np.tensordot(coefficients.astype(np.float32), self.images(diameter_px), 1)

    def expand(self, windows: FloatArray, diameter_px: float) -> FloatArray:
        """Return the coefficients of square windows of any size, about their middle."""
        functions = self.images(diameter_px)
        size = min(functions.shape[-1], windows.shape[-1] - 1 | 1)
        return np.tensordot(_middle(windows, size), _middle(functions, size), ((-2, -1), (1, 2)))

    def rescaled(self, coefficients: FloatArray, factor: float) -> FloatArray:
        """Return the same image's coefficients for a diameter `factor` times as large."""
        return self.expand(self.draw(coefficients, 24), 24 * factor)


def partners(orders: IntArray) -> IntArray:
    """Return where each cosine's sine is, and each sine's cosine. Round terms name themselves."""
    return np.arange(len(orders)) + np.sign(orders)


def _middle(squares: FloatArray, size: int) -> FloatArray:
    start = squares.shape[-1] // 2 - size // 2
    return squares[..., start : start + size, start : start + size]


@lru_cache(maxsize=32)
def _sampled(basis: Basis, diameter_px: float) -> FloatArray:
    orders, roots = basis._terms
    radius_px = basis.radius * diameter_px
    y, x = np.mgrid[-int(radius_px) : int(radius_px) + 1, -int(radius_px) : int(radius_px) + 1]
    rings, ring = np.unique(np.hypot(x, y) / radius_px, return_inverse=True)
    cosines, inside = orders >= 0, rings <= 1
    profiles = np.zeros((len(orders), len(rings)))
    profiles[np.ix_(cosines, inside)] = jv(
        orders[cosines, None], np.outer(roots[cosines], rings[inside])
    )
    profiles[~cosines] = profiles[partners(orders)[~cosines]]
    phase = orders[:, None, None] * np.arctan2(y, x)
    functions = profiles[:, ring] * np.where(
        orders[:, None, None] < 0, -np.sin(phase), np.cos(phase)
    )
    functions[roots > 2 * np.pi * _HIGHEST_CYCLES_PER_PX * radius_px] = 0
    # Sampling spoils orthogonality slightly. This is the least change that restores it.
    flat = functions.reshape(len(orders), -1)
    flat /= np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-9)
    power, axes = np.linalg.eigh(flat @ flat.T)
    flat = (axes / np.sqrt(np.maximum(power, 0.1))) @ axes.T @ flat
    return flat.reshape(functions.shape).astype(np.float32)
