"""Particle images from a micrograph, cut, rescaled and normalised as RELION does."""

from functools import lru_cache

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray

BACKGROUND_RADIUS = 0.375  # in boxes
_WINDOWS_AT_ONCE = 16
# Up to this size, two matrix products shrink a window faster than transforms do.
_LARGEST_BY_MATRIX_PX = 128


def extract_particles(
    pixels: AnyArray, x: FloatArray, y: FloatArray, *, box_px: int, size_px: int, invert: bool
) -> FloatArray:
    """Return (n, size, size) windows whose background has no slope, mean 0 and deviation 1.

    Coordinates are truncated to whole pixels, and the edge's pixels are repeated beyond it.
    """
    corners = (np.column_stack([y, x]).astype(np.intp) - box_px // 2).tolist()
    particles = np.empty((len(corners), size_px, size_px), np.float32)
    for start in range(0, len(corners), _WINDOWS_AT_ONCE):
        some = slice(start, start + _WINDOWS_AT_ONCE)
        windows = [_cut(pixels, top, left, box_px) for top, left in corners[some]]
        with np.errstate(invalid="ignore", over="ignore"):
            small = _shrunk(windows, size_px)
        if not np.isfinite(small).all():
            small = _shrunk([_mended(window) for window in windows], size_px)
        particles[some] = _normalised(small, invert)
    return particles


def _cut(pixels: AnyArray, top: int, left: int, box_px: int) -> FloatArray:
    """Return a window, which is no copy if it lies inside a float32 image."""
    window = pixels[max(top, 0) : top + box_px, max(left, 0) : left + box_px]
    if window.shape != (box_px, box_px):
        before = np.maximum([-top, -left], 0)
        window = np.pad(window, np.c_[before, box_px - before - window.shape], mode="edge")
    return np.asarray(window, np.float32)


def _mended(window: FloatArray) -> FloatArray:
    """Put the mean in place of NaN and infinite pixels."""
    sound = np.isfinite(window)
    return np.where(sound, window, window[sound].mean() if sound.any() else np.float32(0))


def _shrunk(windows: list[FloatArray], size_px: int) -> FloatArray:
    """Crop each window's transform."""
    box_px = len(windows[0])
    if size_px == box_px:
        return np.array(windows)
    if size_px > _LARGEST_BY_MATRIX_PX:
        from faintly.cryo.resampling import resize

        return resize(np.array(windows), size_px, 2)
    down, across, nyquist = _shrinking_matrices(box_px, size_px)
    rows = np.empty((len(windows), size_px + 1, box_px), np.float32)
    for window, result in zip(windows, rows, strict=True):
        np.matmul(down, window, out=result)
    small, sine = rows[:, :-1] @ across, rows[:, -1:] @ nyquist
    small[:, ::2] -= sine
    small[:, 1::2] += sine
    return small


@lru_cache(maxsize=4)
def _shrinking_matrices(box_px: int, size_px: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return `resize` as real matrices, for an even size.

    Only one sign of the vertical Nyquist frequency is kept, which makes the vertical matrix
    complex. Its imaginary part is a single row with alternating signs, so that row is appended.
    """
    half, transform = size_px // 2, np.fft.fft(np.eye(box_px), axis=0, norm="forward")
    down = np.fft.ifft(transform[np.r_[: half + 1, 1 - half : 0]], axis=0, norm="forward")
    one_sided = transform[: half + 1] * np.r_[1, [2] * (half - 1), 1][:, None]
    across = np.fft.ifft(one_sided, size_px, axis=0, norm="forward").T
    parts = np.vstack([down.real, down[0].imag]), across.real, across.imag
    vertical, horizontal, nyquist = (np.ascontiguousarray(part, np.float32) for part in parts)
    return vertical, horizontal, nyquist


def _normalised(windows: FloatArray, invert: bool) -> FloatArray:
    background, fit, planes = _background(windows.shape[-1])
    # The first pixel comes off first, so that a large offset costs the fit no precision.
    flat = windows.reshape(len(windows), -1) - windows[:, 0, :1]
    flat -= flat @ fit @ planes
    spread = np.sqrt(flat**2 @ background)
    # What is left of a flat window is rounding error, which must not be scaled up into a picture.
    spread[spread <= 2e-6 * np.abs(windows[:, 0, 0])] = np.inf
    flat *= ((-1 if invert else 1) / spread)[:, None]
    return flat.reshape(windows.shape)


@lru_cache(maxsize=4)
def _background(size_px: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weights that average the background, those that fit planes to it, and those."""
    y, x = np.indices((size_px, size_px)).reshape(2, -1) - size_px // 2
    outside = np.hypot(x, y) > int(BACKGROUND_RADIUS * size_px)
    planes = np.array([np.ones_like(x), x, y], np.float32)
    fit = np.linalg.pinv(planes * outside.astype(np.float64))
    return (outside / outside.sum()).astype(np.float32), fit.astype(np.float32), planes
