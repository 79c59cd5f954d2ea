"""Separable filters with mirrored borders, and the noise that they let through."""

from functools import lru_cache

import numpy as np

from faintly.core.jit import lean_kernel
from faintly.core.noise import level_and_spread, stride_for
from faintly.model.arrays import AnyArray, FloatArray, IntArray

FWHM_PER_SIGMA = 2.3548
_BATCH_POINTS = 512


def convolve(
    image: FloatArray, down: FloatArray, across: FloatArray | None = None, *, step: int = 1
) -> FloatArray:
    """Correlate a (y, x) image with an odd number of taps, `step` pixels apart, on each axis."""
    image = np.require(image, np.float32, ["C", "W"])
    taps = np.array([down, down if across is None else across], np.float32)
    reach = len(down) // 2 * step
    rows, columns = (_mirrored(size, reach) for size in image.shape)
    result = np.empty_like(image)
    _convolve(image, taps, step, rows, columns, np.empty(len(columns), np.float32), result)
    return result


@lru_cache(maxsize=64)
def _mirrored(size: int, reach: int) -> IntArray:
    return np.pad(np.arange(size), reach, mode="symmetric")


@lean_kernel
def _convolve(
    image: FloatArray,
    taps: FloatArray,
    step: int,
    rows: IntArray,
    columns: IntArray,
    padded: FloatArray,
    result: FloatArray,
) -> None:
    height, width = image.shape
    count = taps.shape[1]
    reach = count // 2 * step
    line = padded[reach : reach + width]
    for y in range(height):
        source, tap = image[rows[y]], taps[0, 0]
        for x in range(width):
            line[x] = tap * source[x]
        for k in range(1, count, 2):
            one, two = image[rows[y + k * step]], image[rows[y + (k + 1) * step]]
            first, second = taps[0, k], taps[0, k + 1]
            for x in range(width):
                line[x] += first * one[x] + second * two[x]
        for x in range(reach):
            padded[x] = line[columns[x]]
            padded[reach + width + x] = line[columns[reach + width + x]]
        out, tap = result[y], taps[1, 0]
        for x in range(width):
            out[x] = tap * padded[x]
        for k in range(1, count, 2):
            one, two = padded[k * step :], padded[(k + 1) * step :]
            first, second = taps[1, k], taps[1, k + 1]
            for x in range(width):
                out[x] += first * one[x] + second * two[x]


@lru_cache(maxsize=64)
def gaussian_taps(sigma_px: float) -> FloatArray:
    reach = max(round(2.6 * sigma_px), 1)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma_px) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def blur(image: FloatArray, sigma_px: float) -> FloatArray:
    """Blur with a Gaussian. A wide one is a narrow one, then one with holes between its taps."""
    if sigma_px <= 3:
        return convolve(image, gaussian_taps(sigma_px))
    step = round(sigma_px / 1.6)
    inner = blur(image, 0.6 * step)
    return convolve(inner, gaussian_taps(np.sqrt((sigma_px / step) ** 2 - 0.36)), step=step)


def band_pass(image: FloatArray, sigma_px: float) -> FloatArray:
    """Blur to the objects' scale, and take away a surround that is over three times as wide."""
    centre = blur(image, sigma_px)
    centre -= convolve(centre, gaussian_taps(1.7), step=round(2 * sigma_px))
    return centre


@lru_cache(maxsize=8)
def border_gain(shape: tuple[int, ...], sigma_px: float) -> FloatArray:
    """Return how much more noise a blur passes near the borders, where pixels count twice."""
    down, across = (
        np.sqrt(1 + np.exp(-(((np.minimum(index, index[::-1]) + 0.5) / sigma_px) ** 2)))
        for index in map(np.arange, shape)
    )
    return np.outer(down, across).astype(np.float32)


def shifted(image: FloatArray, x_px: float, y_px: float) -> FloatArray:
    """Move an image by up to half a pixel, through a parabola on each axis."""
    if x_px == y_px == 0:
        return image
    down, across = ([d * (d + 1) / 2, 1 - d * d, d * (d - 1) / 2] for d in (y_px, x_px))
    return convolve(image, np.array(down), np.array(across))


def bilinear(image: AnyArray, points: AnyArray, shift: complex = 0) -> FloatArray:
    """Return an image's values at points x + iy plus a shift. Beyond it, its edges go on."""
    values = np.empty(points.shape, np.float32)
    flat = np.require(points, np.complex64, ["C", "W"]).reshape(-1).view(np.float32)
    if min(image.shape) == 1:
        image = np.pad(image, (0, 1), mode="edge")
    pixels, offset = np.require(image, np.float32, ["C", "W"]), np.complex64(shift)
    corners, shares = np.empty(_BATCH_POINTS, np.uint32), np.empty((2, _BATCH_POINTS), np.float32)
    (height, width), right, down = pixels.shape, offset.real, offset.imag
    _bilinear(pixels.ravel(), height, width, flat, right, down, corners, shares, values.ravel())
    return values


@lean_kernel
def _bilinear(
    pixels: FloatArray,
    height: int,
    width: int,
    xy: FloatArray,
    right: np.float32,
    down: np.float32,
    corners: IntArray,
    shares: FloatArray,
    values: FloatArray,
) -> None:
    """Work out a batch of places in vector registers, and only then fetch their pixels."""
    zero, last, bottom = np.float32(0), np.float32(width - 1), np.float32(height - 1)
    one, row = np.uint32(1), np.uint32(width)
    for start in range(0, len(values), _BATCH_POINTS):
        batch, places = values[start : start + _BATCH_POINTS], xy[2 * start :]
        for k in range(len(batch)):
            x = min(max(places[2 * k] + right, zero), last)
            y = min(max(places[2 * k + 1] + down, zero), bottom)
            i = min(np.uint32(np.int32(x)), np.uint32(width - 2))
            j = min(np.uint32(np.int32(y)), np.uint32(height - 2))
            corners[k] = j * row + i
            shares[0, k], shares[1, k] = x - np.float32(i), y - np.float32(j)
        for k in range(len(batch)):
            at, below = corners[k], corners[k] + row
            upper = pixels[at] + shares[0, k] * (pixels[at + one] - pixels[at])
            lower = pixels[below] + shares[0, k] * (pixels[below + one] - pixels[below])
            batch[k] = upper + shares[1, k] * (lower - upper)


def spread(image: FloatArray) -> float:
    """Return an image's robust standard deviation, leaving out padding and saturated areas."""
    step = stride_for(image)
    some = image[::step, ::step].ravel()
    size = np.abs(some)
    some = some[size > 1e-6 * size.max()]
    return level_and_spread(some)[1] if some.size else 0.0


def crowded_noise(image: FloatArray) -> float | None:
    """Return a pixel's noise if objects fill the image, so that its usual spread is theirs."""
    part = image[len(image) // 2 - min(len(image) // 2, 100) :][:200]
    low, middle, high = np.quantile((part - blur(part, 8))[::2, ::2], [0.1, 0.5, 0.9])
    second = np.array([1, -2, 1]) / np.sqrt(6)
    white = spread(convolve(part, second))
    return white if high - middle > max(1.6 * (middle - low), 5 * white) else None


def local_spread(response: FloatArray, sigma_px: float) -> FloatArray:
    """Map the robust standard deviation of a response that was filtered at `sigma_px`.

    It includes the background's texture, so nothing needs to be known about the camera.
    """
    step = max(round(sigma_px), 1)
    size = np.abs(response[::step, ::step])
    floor = max(1e-3 * float(size.max()), 1e-30)
    # A clipped mean, iterated: objects count for no more than two deviations.
    level = np.full_like(size, max(spread(response), floor))
    for _ in range(4):
        level = np.maximum(blur(np.minimum(size, 2 * level), 12) / np.float32(0.781), floor)
    height, width = response.shape
    return level.repeat(step, axis=0).repeat(step, axis=1)[:height, :width]
