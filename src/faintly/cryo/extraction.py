"""Particle images from a micrograph, cut, rescaled and normalised as RELION does."""

from functools import lru_cache

import numpy as np

from faintly.cryo.resampling import resize
from faintly.model.arrays import AnyArray, FloatArray, IntArray

BACKGROUND_RADIUS = 0.375  # in boxes
_PIXELS_AT_ONCE = 2**19


def extract_particles(
    pixels: AnyArray, x: FloatArray, y: FloatArray, *, box_px: int, size_px: int, invert: bool
) -> FloatArray:
    """Return (n, size, size) windows whose background has no slope, mean 0 and deviation 1.

    Coordinates are truncated to whole pixels, and the edge's pixels are repeated beyond it.
    """
    pixels = np.asarray(pixels)
    corners = np.column_stack([y, x]).astype(np.intp) - box_px // 2
    particles = np.empty((len(corners), size_px, size_px), np.float32)
    step = max(1, _PIXELS_AT_ONCE // box_px**2)
    for start in range(0, len(corners), step):
        windows = _cut(pixels, corners[start : start + step], box_px)
        small = resize(windows, size_px, 2)
        if not np.isfinite(small).all():
            small = resize(_mended(windows), size_px, 2)
        particles[start : start + step] = _normalised(small, invert)
    return particles


def _cut(pixels: AnyArray, corners: IntArray, box_px: int) -> FloatArray:
    windows = np.empty((len(corners), box_px, box_px), np.float32)
    for window, (top, left) in zip(windows, corners.tolist(), strict=True):
        inside = pixels[max(top, 0) : top + box_px, max(left, 0) : left + box_px]
        if inside.shape != window.shape:
            rows = np.clip(np.arange(box_px) + min(top, 0), 0, inside.shape[0] - 1)
            columns = np.clip(np.arange(box_px) + min(left, 0), 0, inside.shape[1] - 1)
            inside = inside[rows][:, columns]
        window[:] = inside
    return windows


def _mended(windows: FloatArray) -> FloatArray:
    """Put each window's mean in place of its NaN and infinite pixels."""
    for window in windows:
        sound = np.isfinite(window)
        window[~sound] = window[sound].mean() if sound.any() else 0
    return windows


def _normalised(windows: FloatArray, invert: bool) -> FloatArray:
    background, fit, planes = _background(windows.shape[-1])
    # The first pixel comes off first, so that a large offset costs the fit no precision.
    flat = windows.reshape(len(windows), -1) - windows[:, 0, :1]
    flat -= flat @ fit @ planes
    spread = np.sqrt(flat**2 @ background)
    flat *= ((-1 if invert else 1) / np.where(spread > 0, spread, 1))[:, None]
    return flat.reshape(windows.shape)


@lru_cache(maxsize=4)
def _background(size_px: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weights that average the background, those that fit planes to it, and those."""
    y, x = np.indices((size_px, size_px)).reshape(2, -1) - size_px // 2
    outside = np.hypot(x, y) > int(BACKGROUND_RADIUS * size_px)
    planes = np.array([np.ones_like(x), x, y], np.float32)
    fit = np.linalg.pinv(planes * outside.astype(np.float64))
    return (outside / outside.sum()).astype(np.float32), fit.astype(np.float32), planes
