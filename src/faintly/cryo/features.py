"""Descriptions of windows that do not change when a window is turned or mirrored."""

from functools import lru_cache

import numpy as np

from faintly.cryo.shrink import WORKING_DIAMETER_PX
from faintly.cryo.windows import cut_windows
from faintly.model.arrays import FloatArray
from faintly.model.micrograph import SmallImage

_RINGS = 9
_RING_STEP = 1 / 17  # in diameters
_ORDERS = 7
_WINDOWS_AT_ONCE = 2048


def window_features(
    image: SmallImage, x: FloatArray, y: FloatArray, diameter_px: float
) -> FloatArray:
    """Return, around each point, the mean of every ring and the size of its angular harmonics."""
    filters = _ring_filters(round(diameter_px / image.step_px, 1))
    x, y = image.to_small(x), image.to_small(y)
    cosine, sine = parts = np.empty((2, len(x), filters.shape[1]), np.float32)
    for start in range(0, len(x), _WINDOWS_AT_ONCE):
        some = slice(start, start + _WINDOWS_AT_ONCE)
        windows = cut_windows(image.pixels, x[some], y[some], filters.shape[-1])
        parts[:, some] = np.tensordot(windows, filters, ((1, 2), (2, 3))).swapaxes(0, 1)
    return np.hstack([cosine[:, :_RINGS], np.hypot(cosine[:, _RINGS:], sine[:, _RINGS:])])


@lru_cache(maxsize=8)
def _ring_filters(diameter_px: float) -> FloatArray:
    """Return (cosine and sine, harmonic, y, x) filters, the rings' means first."""
    step_px = _RING_STEP * diameter_px
    reach_px = int(_RINGS * step_px)
    y, x = np.mgrid[-reach_px : reach_px + 1, -reach_px : reach_px + 1]
    radius, angle = np.hypot(x, y) / step_px, np.arctan2(y, x)
    filters = []
    for order in range(_ORDERS):
        # Inner rings are too short to hold the higher orders.
        for ring in range((order + 1) // 2, _RINGS):
            weight = np.exp(-2 * (radius - ring) ** 2) * ((radius > 0) | (order == 0))
            filters.append(weight * np.exp(1j * order * angle) / np.linalg.norm(weight))
    parts = np.array([np.real(filters), np.imag(filters)]) * WORKING_DIAMETER_PX / diameter_px
    return np.where(np.abs(parts) > 1e-9, parts, 0).astype(np.float32)  # subnormals are slow
