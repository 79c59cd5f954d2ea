"""Tell the glow of axons from the objects that stand on it."""

import numpy as np
from scipy import ndimage

from faintly.core.fourier import sum_blocks
from faintly.live.detection.spots import Size, pixel_of
from faintly.live.filters import bilinear, blur, spread
from faintly.model.arrays import AnyArray, BoolArray, ComplexArray, FloatArray

_STEPS = 8
_RAYS = 60
_SQUARE = np.array([[0], [1], [1j], [1 + 1j]], np.complex64)


def longest_px(size: Size) -> float:
    """Return the length beyond which a bright line is glow and not an object."""
    return max(4 * size.length_px, 13 * size.width_px)


def haze_under(smooth: FloatArray, size: Size) -> FloatArray:
    """Return the background that varies slowly: a wide blur that objects and axons do not raise."""
    step = 3 if min(smooth.shape) > 24 else 1
    under = coarse = smooth[step // 2 :: step, step // 2 :: step]
    sigma = 5 * size.filter_px / step
    for _ in range(4):
        haze = blur(under, sigma)
        # A second blur of what the first missed follows the tops of hills.
        haze += blur(under - haze, sigma)
        under = np.minimum(coarse, haze + np.float32(1.5 * spread(under - haze)))
    rows, columns = (np.arange(length) // step for length in smooth.shape)
    return blur(haze.take(rows, 0, mode="clip").take(columns, 1, mode="clip"), 0.6 * step)


def glow_under(smooth: FloatArray, wanted: BoolArray, size: Size) -> FloatArray:
    """Open an image along its own ridges, at the wanted pixels.

    An opening keeps whatever a long enough line fits under. The line here bends with the ridges,
    so it keeps axons at any angle, with their bends and their ends.
    """
    glow, (height, width) = smooth.copy(), smooth.shape
    if min(height, width) < 4:
        return glow
    # The pixels of each square of 2 × 2 share their path.
    tops, lefts = (np.minimum(np.arange(0, side, 2), side - 2) for side in smooth.shape)
    row, column = np.nonzero(wanted[tops][:, lefts])
    row, column = tops[row], lefts[column]
    directions, step_px = _ridge_directions(smooth, size), np.float32(longest_px(size) / _STEPS)
    pixels = row + _SQUARE.imag.astype(int), column + _SQUARE.real.astype(int)
    sides = []
    for way in (-1, 1):
        place = (column + 1j * row).astype(np.complex64)
        stride, lowest = way * step_px * directions[row // 2, column // 2], [smooth[pixels]]
        for _ in range(_STEPS):
            place, stride = _step_along(directions, place, stride, step_px, smooth.shape)
            lowest.append(np.minimum(lowest[-1], bilinear(smooth, place + _SQUARE)))
        sides.append(lowest)
    glow[pixels] = np.minimum(sides[0], sides[1][::-1]).max(axis=0)
    return glow


def _step_along(
    directions: ComplexArray,
    place: ComplexArray,
    stride: ComplexArray,
    step_px: np.float32,
    shape: tuple[int, ...],
) -> tuple[ComplexArray, ComplexArray]:
    """Take one step along the ridges from each x + iy. Return the new places, and the steps."""
    (height, width), midway = shape, place + stride * np.float32(0.5)
    row = (midway.imag + 1).clip(0, height - 1).astype(np.intp) >> 1
    column = (midway.real + 1).clip(0, width - 1).astype(np.intp) >> 1
    ridge = directions.take(row * directions.shape[1] + column)
    stride = ridge * np.where((ridge * stride.conj()).real > 0, step_px, -step_px)
    x, y = (place + stride).real, (place + stride).imag
    stride[(x < -2) | (x > width) | (y < -2) | (y > height)] *= -1  # it turns back at the border
    place = place + stride
    return place.real.clip(0, width - 2) + 1j * place.imag.clip(0, height - 2), stride


def _ridge_directions(smooth: FloatArray, size: Size) -> ComplexArray:
    """Return unit vectors, x + iy, along the ridges, for each square of 2 × 2 pixels."""
    even = np.pad(smooth, [(0, length % 2) for length in smooth.shape], mode="edge")
    half = blur(sum_blocks(even, 2), 0.6 * size.sigma_px)
    down, across = np.gradient(half - blur(half, 4 * size.sigma_px))
    # Gradients count by their size, not by its square, so that one bright object does not rule.
    weight = 1 / (np.hypot(down, across) + np.float32(1e-20))
    cos = blur((down * down - across * across) * weight, 1.4 * size.width_px)
    sin = blur(-2 * down * across * weight, 1.4 * size.width_px)
    angle = 0.5 * np.arctan2(sin, cos)
    return np.cos(angle) + 1j * np.sin(angle)


def is_swelling(
    spots: AnyArray, light: FloatArray, glow: FloatArray, ridge: FloatArray, size: Size
) -> BoolArray:
    """Mark the spots that are only a brighter stretch of axon.

    `ridge` is the glow under the filter that gave the spots their heights.
    """
    at = pixel_of(spots, light.shape)
    own, axon = blur(light, size.sigma_px)[at], blur(glow, size.sigma_px)[at]
    blunt = spots["height"] * axon < 1.15 * ridge[at] * own
    # The less a spot looks like the typical object, the more it has to stand out.
    longer = np.maximum(spots["length"] / size.length_px, 1)
    wider = np.maximum(spots["width"] / size.width_px, 1)
    needed = np.where(spots["score"] > 12, 0.12, 0.2) * longer * wider**4
    return own < axon * np.clip(needed, 0.5 * blunt, 0.8)


def is_axon(spots: AnyArray, smooth: FloatArray, noise: FloatArray, size: Size) -> BoolArray:
    """Mark the spots that the axons leading away from them explain: crests, ends and junctions.

    `noise` is the standard deviation of `smooth` at each spot.
    """
    rays, inside = _rays(spots, smooth, max(5 * size.width_px, 1.3 * size.length_px), size)
    levels = (rays[:, :, 1:] + rays[:, :, :-1]).min(axis=2) / 2
    floor = np.quantile(levels, 0.15, axis=1, keepdims=True)
    levels, top = (levels - floor) * inside, rays[:, 0, 0] - floor[:, 0]
    around = np.array([np.roll(levels, turn, axis=1) for turn in range(-5, 6)])
    arms = (levels > around[2:5].max(axis=0)) & (levels >= around[6:9].max(axis=0))
    arms &= levels > np.maximum(0.23 * top, 4 * noise)[:, None]
    arms &= around.min(axis=0) < 0.6 * levels
    junction = (arms.sum(axis=1) > 2) & (top < 1.2 * (levels * arms).sum(axis=1) + 5 * noise)
    # Beside a junction, where two axons have all but merged, there is no third way out.
    best = (levels * arms).max(axis=1)
    wide = (spots["width"] > 1.7 * size.width_px) & (top < 2 * best)
    # A stretch between a junction and an end is too short for the opening.
    long = (spots["length"] > 2 * size.length_px) & (top < 1.7 * best)
    sides = _best_sides(spots, smooth, size) - floor[:, 0]
    crest = (best > 0.5 * top) & (top < 1.12 * sides + 4 * noise)
    end = (arms.sum(axis=1) == 1) & (top < 1.2 * best + 6 * noise)
    return junction | wide | long | crest | (end & (best > 0.6 * top))


def _best_sides(spots: AnyArray, image: FloatArray, size: Size) -> FloatArray:
    """Return the highest level that two opposite points just beyond each spot both reach."""
    turn = np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS)
    reach = 0.6 * np.maximum(spots["length"], size.length_px) + size.width_px
    points = (spots["x"] + 1j * spots["y"])[:, None] + reach[:, None] * turn
    ring = ndimage.map_coordinates(image, [points.imag, points.real], order=1, mode="nearest")
    return np.minimum(ring[:, : _RAYS // 2], ring[:, _RAYS // 2 :]).max(axis=1)


def _rays(
    spots: AnyArray, image: FloatArray, reach_px: float, size: Size
) -> tuple[FloatArray, BoolArray]:
    """Sample (spot, direction, distance), and tell which rays stay mostly inside the image."""
    turn = np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS).astype(np.complex64)
    # A long object must not be its own way out.
    reach = np.maximum(
        reach_px, 0.6 * np.minimum(spots["length"], longest_px(size)) + size.width_px
    )
    reach = np.maximum(reach, 3.5 * spots["width"])
    radius = reach[:, None, None] * np.linspace(0, 1, 10, dtype=np.float32)
    rows = np.rint(spots["y"][:, None, None] + radius * turn.imag[:, None]).astype(int)
    columns = np.rint(spots["x"][:, None, None] + radius * turn.real[:, None]).astype(int)
    height, width = image.shape
    inside = ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[:, :, 7]
    return image[rows.clip(0, height - 1), columns.clip(0, width - 1)], inside
