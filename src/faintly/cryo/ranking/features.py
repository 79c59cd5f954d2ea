"""Descriptions of windows that do not change when a window is turned or mirrored."""

from functools import lru_cache

import numpy as np

from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.cryo.windows import cut_windows
from faintly.model.arrays import FloatArray
from faintly.model.micrograph import SmallImage

_RINGS = 10
_RING_STEP = 1 / 17  # in diameters
_ORDERS = 7
_WINDOWS_AT_ONCE = 2048
# Each harmonic's order and ring, the rings' means first. Inner rings are too short for high orders.
_ORDER, _RING = np.transpose(
    [(order, ring) for order in range(_ORDERS) for ring in range((order + 1) // 2, _RINGS)]
)
# Rings next to each other overlap, so each is paired with the next but one.
_PAIR_GAP = 2
_INNER = np.flatnonzero((_ORDER > 0) & (_RING + _PAIR_GAP < _RINGS))
# Most of the contrast is divided out, as it varies between particles of one kind. The rest is what
# tells faint particles from noise.
_CONTRAST_POWER = 0.75


def window_features(
    image: SmallImage, x: FloatArray, y: FloatArray, diameter_px: float
) -> FloatArray:
    """Return the rings' means, their harmonics' sizes, and how far those line up between rings.

    Sizes alone cannot tell a particle that ends from one that runs on.
    """
    cosine, sine = parts = _harmonics(image, x, y, diameter_px)
    level = _ring_filters(round(diameter_px / image.step_px, 1))[0, :_RINGS].sum(axis=(1, 2))
    cosine[:, :_RINGS] -= np.outer(cosine[:, :_RINGS] @ level, level / (level @ level))
    contrast = np.sqrt(np.einsum("pij,pij->i", parts, parts))
    parts /= np.maximum(contrast, 1e-12)[:, None] ** _CONTRAST_POWER
    sizes = np.hypot(cosine[:, _RINGS:], sine[:, _RINGS:])
    products = (parts[..., _INNER] * parts[..., _INNER + _PAIR_GAP]).sum(axis=0)
    return np.hstack([cosine[:, :_RINGS], sizes, np.sign(products) * np.sqrt(np.abs(products))])


def _harmonics(image: SmallImage, x: FloatArray, y: FloatArray, diameter_px: float) -> FloatArray:
    """Return (cosine and sine, point, harmonic) amplitudes."""
    filters = _ring_filters(round(diameter_px / image.step_px, 1))
    x, y = image.to_small(x), image.to_small(y)
    parts = np.empty((2, len(x), filters.shape[1]), np.float32)
    for start in range(0, len(x), _WINDOWS_AT_ONCE):
        some = slice(start, start + _WINDOWS_AT_ONCE)
        windows = cut_windows(image.pixels, x[some], y[some], filters.shape[-1])
        parts[:, some] = np.tensordot(windows, filters, ((1, 2), (2, 3))).swapaxes(0, 1)
    return parts


@lru_cache(maxsize=8)
def _ring_filters(diameter_px: float) -> FloatArray:
    """Return (cosine and sine, harmonic, y, x) filters."""
    step_px = _RING_STEP * diameter_px
    reach_px = int(_RINGS * step_px)
    y, x = np.mgrid[-reach_px : reach_px + 1, -reach_px : reach_px + 1]
    radius, angle = np.hypot(x, y) / step_px, np.arctan2(y, x)
    filters = []
    for order, ring in zip(_ORDER, _RING, strict=True):
        weight = np.exp(-2 * (radius - ring) ** 2) * ((radius > 0) | (order == 0))
        filters.append(weight * np.exp(1j * order * angle) / np.linalg.norm(weight))
    parts = np.array([np.real(filters), np.imag(filters)]) * WORKING_DIAMETER_PX / diameter_px
    return np.where(np.abs(parts) > 1e-9, parts, 0).astype(np.float32)  # subnormals are slow
