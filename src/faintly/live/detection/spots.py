"""From the peaks of a response map to objects, each with a centre, a size and a brightness."""

import math
from typing import NamedTuple

import numpy as np

from faintly.core.jit import helper, lean_kernel
from faintly.core.peaks import find_peaks
from faintly.live.filters import FWHM_PER_SIGMA
from faintly.model.arrays import AnyArray, FloatArray

# `score` is `height`, the response at the peak, in noise deviations. Sizes are full widths at
# half maximum, in pixels, and `angle` is in radians. `piece` names a stretch of steady motion.
_MEASURES = ("x", "y", "score", "height", "length", "width", "angle", "brightness")
SPOT = np.dtype(
    [*((name, "f4") for name in _MEASURES), ("frame", "i4"), ("piece", "i4"), ("fixed", "?")],
    align=True,
)
# Below this score, a spot's own shape is mostly noise.
_SHAPE_SCORE = 3.3
_MOST_PIXELS, _FURTHEST_PX = 4096, 200  # of one object


class Size(NamedTuple):
    """A typical object's full widths at half maximum."""

    width_px: float
    length_px: float

    @property
    def sigma_px(self) -> float:
        """The Gaussian that matches an object's width."""
        return max(self.width_px / FWHM_PER_SIGMA, 0.8)

    @property
    def filter_px(self) -> float:
        """The round Gaussian that best tells an object from noise."""
        return self.sigma_px * min((self.length_px / self.width_px) ** 0.42, 1.8)

    @property
    def dip(self) -> float:
        """How deep a dip parts two objects, as a share of their height. Long ones are beaded."""
        return min(max(0.25 * (self.length_px / self.width_px - 1.3), 0.02), 0.35)


def find_spots(
    image: FloatArray, response: FloatArray, noise: FloatArray, size: Size, threshold: float
) -> AnyArray:
    """Return the objects in an image without background, best first, as an array of `SPOT`.

    `response` is the filtered image, and `noise` maps the response's standard deviation.
    """
    peaks = find_peaks(response, threshold=noise * np.float32(threshold))
    spots = np.zeros(len(peaks.x), SPOT)
    spots["x"], spots["y"], spots["height"], spots["piece"] = peaks.x, peaks.y, peaks.score, -1
    spots["score"] = peaks.score / noise[peaks.row, peaks.column]
    spots["length"], spots["width"], spots["angle"] = size.length_px, size.width_px, np.nan
    spots["brightness"] = np.nan
    image, response = (np.require(part, np.float32, ["C", "W"]) for part in (image, response))
    seen, queue = np.zeros(response.size, np.uint8), np.empty(_MOST_PIXELS, np.int64)
    profile = np.empty(3 * _FURTHEST_PX)
    _measure(image, response, peaks.row, peaks.column, size.dip, seen, queue, profile, spots)
    # A hot pixel or a cosmic ray is sharper than anything that came through the lens.
    sharp = (spots["length"] < 1.45) & (spots["width"] < 1.45)
    # The mirrored border turns the flank of an object outside the field into a peak.
    height, width = response.shape
    inside = np.minimum(spots["x"], width - 1 - spots["x"]) > 0.3
    inside &= np.minimum(spots["y"], height - 1 - spots["y"]) > 0.3
    return spots.compress((spots["score"] > 0) & inside & ~sharp)


def rescaled(spots: AnyArray, binning: int) -> AnyArray:
    """Return the spots of a binned image in the pixels of the whole one."""
    spots = spots.copy()
    for axis in "xy":
        spots[axis] = spots[axis] * binning + (binning - 1) / 2
    for name in ("length", "width"):
        # Less what the blocks, and interpolating between them, have added.
        spots[name] = np.sqrt(np.maximum((spots[name] * binning) ** 2 - 1.25 * (binning**2 - 1), 2))
    return spots


def pixel_of(spots: AnyArray, shape: tuple[int, ...]) -> tuple[AnyArray, ...]:
    """Return the row and the column nearest to each spot."""
    return tuple(
        np.rint(spots[axis]).astype(int).clip(0, length - 1)
        for axis, length in zip("yx", shape, strict=True)
    )


@lean_kernel
def _measure(
    image: FloatArray,
    response: FloatArray,
    rows: AnyArray,
    columns: AnyArray,
    dip: float,
    seen: AnyArray,
    queue: AnyArray,
    profile: FloatArray,
    spots: AnyArray,
) -> None:
    """Fill in each spot's shape, or zero its score if it is only a bump on a higher one."""
    for index in range(len(spots)):
        spot = spots[index]
        top = np.float64(spot.height)
        fall = min(max(dip, 1.7 / spot.score), 0.5) * top
        row, column = rows[index], columns[index]
        if _flood(response, row, column, top - fall, top, seen, queue)[0] > top:
            spot.score = 0
        if spot.score < _SHAPE_SCORE:
            continue
        highest, angle, extent = _flood(response, row, column, 0.68 * top, 1.3 * top, seen, queue)
        # A plateau longer than two objects side by side is a rod, however it ripples.
        if highest <= 1.3 * top and extent > max(3.6 * spot.width, 2.2 * spot.length):
            fall = 0.4 * top
            if highest > top:
                spot.score = 0
                continue
        x, y, cos, sin = np.float64(spot.x), np.float64(spot.y), math.cos(angle), math.sin(angle)
        ahead, behind = _reaches(response, x, y, cos, sin, top, fall)
        # A rod's top is flat, so its ends place it better than its peak does.
        if highest <= top or ahead + behind > 2 * spot.length:
            x, y = x + cos * (ahead - behind) / 2, y + sin * (ahead - behind) / 2
        along = (ahead + behind) / 2
        # What the border cuts short is taken to be of the typical length.
        cut = _is_outside(response, x - (along + 1) * cos, y - (along + 1) * sin)
        cut -= _is_outside(response, x + (along + 1) * cos, y + (along + 1) * sin)
        hidden = cut * max(spot.length / 2 - along, 0.0)
        left, right = _reaches(response, x, y, -sin, cos, top, fall)
        across = max((left + right) / 2, 1.0)
        spot.length, _ = _half_width(image, x, y, cos, sin, along, across, profile)
        spot.width, height = _half_width(image, x, y, -sin, cos, across, along, profile)
        spot.x, spot.y = x - hidden * cos, y - hidden * sin
        spot.angle, spot.brightness = angle, height


@helper
def _flood(
    response: FloatArray,
    row: int,
    column: int,
    level: float,
    ceiling: float,
    seen: AnyArray,
    queue: AnyArray,
) -> tuple[float, float, float]:
    """Flood a peak's pixels above `level`, until one passes the ceiling.

    Return the highest value met, and the angle and the length of the pixels' long axis.
    """
    height, width = response.shape
    count = done = 0
    total = sx = sy = xx = yy = xy = highest = 0.0
    y, x = row, column
    while count < len(queue) - 8 and highest <= ceiling:
        for j in range(y - (y > 0), y + 1 + (y + 1 < height)):
            for i in range(x - (x > 0), x + 1 + (x + 1 < width)):
                value = np.float64(response[j, i])
                if value > level and not seen[j * width + i]:
                    seen[j * width + i], queue[count] = 1, j * width + i
                    count, weight, highest = count + 1, value - level, max(highest, value)
                    total, sx, sy = total + weight, sx + weight * i, sy + weight * j
                    xx, yy, xy = xx + weight * i * i, yy + weight * j * j, xy + weight * i * j
        if done == count:
            break
        y, x = divmod(queue[done], width)
        done += 1
    for k in range(count):
        seen[queue[k]] = 0
    xx, yy, xy = xx - sx * sx / total, yy - sy * sy / total, xy - sx * sy / total
    major = (xx + yy + math.sqrt((xx - yy) ** 2.0 + 4 * xy * xy)) / (2 * total)
    return highest, 0.5 * math.atan2(2 * xy, xx - yy), math.sqrt(12 * max(major, 0.0))


@helper
def _is_outside(image: FloatArray, x: float, y: float) -> int:
    return 0 if -0.5 < x < image.shape[1] - 0.5 and -0.5 < y < image.shape[0] - 0.5 else 1


@helper
def _at(image: FloatArray, x: float, y: float) -> float:
    height, width = image.shape
    x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    # Unsigned indices need no check for counting from the end.
    i, j = np.uint32(x), np.uint32(y)
    right, below = np.uint32(min(x + 1, width - 1.0)), np.uint32(min(y + 1, height - 1.0))
    upper = image[j, i] + (x - i) * (image[j, right] - image[j, i])
    lower = image[below, i] + (x - i) * (image[below, right] - image[below, i])
    return upper + (y - j) * (lower - upper)


@helper
def _reaches(
    response: FloatArray, x: float, y: float, dx: float, dy: float, top: float, fall: float
) -> tuple[float, float]:
    """Walk both ways from a peak: to half its height, the dip before another, or the border."""
    ahead = reach = 0.0
    for way in range(1, -2, -2):
        ahead, lowest, reach, before = reach, top, 0.5, top
        for step in range(1, _FURTHEST_PX):
            column, row = x + way * step * dx, y + way * step * dy
            if _is_outside(response, column, row):
                reach = step - 0.5
                break
            value = _at(response, column, row)
            if value < 0.45 * top:
                reach = step - (0.45 * top - value) / (before - value)
                break
            if value < lowest:
                lowest, reach = value, step
            elif value > lowest + (fall if lowest > 0.6 * top else 0.25 * fall):
                break
            before = value
    return ahead, reach


@helper
def _half_width(
    image: FloatArray,
    x: float,
    y: float,
    dx: float,
    dy: float,
    reach: float,
    breadth: float,
    profile: FloatArray,
) -> tuple[float, float]:
    """Return the full width at half maximum of the unfiltered profile, and its height.

    The width is the length of the profile that lies above half, which noise does not shorten as
    it does the distance to the first crossing.
    """
    lanes, middle = math.floor(0.45 * breadth), math.floor(0.2 * reach)
    steps = math.floor(1.4 * reach + 1.5)
    top = above = 0.0
    for step in range(-steps, steps + 1):
        value = 0.0
        for lane in range(-lanes, lanes + 1):
            value += _at(image, x + step * dx - lane * dy, y + step * dy + lane * dx)
        profile[steps + step] = value
        top += value * (abs(step) <= middle) / (2 * middle + 1)
    for step in range(2 * steps):
        before, value = profile[step] - 0.5 * top, profile[step + 1] - 0.5 * top
        if max(value, before) > 0:
            above += (max(value, 0.0) + max(before, 0.0)) / (abs(value) + abs(before))
    # A profile that never falls is wider than can be told from here.
    return max(above, 1.0) * (2 if above > 2 * steps - 0.01 else 1), top / (2 * lanes + 1)
