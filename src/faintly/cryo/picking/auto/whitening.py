"""A micrograph with its own power spectrum divided out, so that scores mean the same in each."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from faintly.core.fourier import frequencies, wide_blur
from faintly.core.noise import median
from faintly.cryo.picking.correlation import Transformed, transform
from faintly.model.arrays import BoolArray, FloatArray, IntArray

_RINGS = 24
# Keeps the frequencies that a low-pass filter has emptied from being raised.
_POWER_FLOOR = 0.1
_ROUGHNESS_BLUR_DIAMETERS = 0.55
_SMOOTHEST = 0.95


@dataclass(frozen=True, eq=False)
class Whitened:
    """An image with unit variance at every frequency that it holds.

    `roughness` is the power around each pixel, relative to the usual. A match counts for less
    where much else is going on: among aggregates, on carbon and beside ice.
    """

    pixels: FloatArray
    transformed: Transformed
    roughness: FloatArray
    ignored: BoolArray
    diameter_px: float


def whiten(image: FloatArray, ignored: BoolArray, diameter_px: float) -> Whitened:
    """Whiten a flattened image that holds little or nothing where it is `ignored`."""
    area_px = max(image.size - int(np.count_nonzero(ignored)), 1)
    # The least offset would add to every match, and make noise look lopsided.
    image = image - np.float32(image.sum() / image.size)
    reach_px = round(0.7 * diameter_px)
    raw = transform(image, reach_px=reach_px)
    # A few very plain particles must not pass for the spectrum of the noise.
    clipped = np.clip(image, -3, 3)
    mild = np.vdot(clipped, clipped) > 0.95 * np.vdot(image, image)
    measured = raw if mild else transform(clipped, reach_px=reach_px)
    ring, sizes, fine_ring = _rings(raw.padded)
    sums = np.bincount(ring, np.abs(measured.spectrum[:, ::2]).ravel() ** 2, _RINGS + 1)
    power = sums / (sizes * area_px)
    power[0] = power[:2].max()  # flattening emptied the first ring
    gain = np.interp(
        np.arange(256) / 8 - 0.5, np.arange(_RINGS + 1), (power + _POWER_FLOOR) ** -0.5
    )
    white = replace(
        raw, spectrum=raw.spectrum * gain.astype(np.float32).take(fine_ring, mode="clip")
    )
    pixels = white.filtered(1.0)
    roughness = _relative_power(pixels, ignored, _ROUGHNESS_BLUR_DIAMETERS * diameter_px)
    return Whitened(pixels, white, roughness, ignored, diameter_px)


@lru_cache(maxsize=8)
def _rings(padded: tuple[int, int]) -> tuple[IntArray, FloatArray, IntArray]:
    """Return the ring of every other column, the rings' sizes, and rings eight times finer."""
    fine_ring = np.rint(frequencies(padded) * 16 * _RINGS).astype(np.intp)
    ring = np.minimum(fine_ring[:, ::2] // 8, _RINGS).ravel()
    return ring, np.maximum(np.bincount(ring, minlength=_RINGS + 1), 1), fine_ring


def _relative_power(pixels: FloatArray, ignored: BoolArray, sigma_px: float) -> FloatArray:
    power = pixels**2
    if ignored.any():
        power[ignored] = power.sum() / max(power.size - np.count_nonzero(ignored), 1)
    local = wide_blur(power, round(sigma_px))
    usual = max(median(local[::4, ::4]), float(local.max()) / 30) or 1
    local *= np.float32(1 / usual)
    return np.maximum(local, _SMOOTHEST, out=local)
