"""Tell the glow of axons from the objects that stand on it."""

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.core.jit import kernel
from faintly.live.filters import blur
from faintly.live.spots import Size
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

_STEPS = 8
_RAYS = 36


def longest_px(size: Size) -> float:
    """Return the length beyond which a bright line is glow and not an object."""
    return max(4 * size.length_px, 13 * size.width_px)


def glow_under(smooth: FloatArray, wanted: BoolArray, size: Size) -> FloatArray:
    """Open an image along its own ridges, at the wanted pixels.

    An opening keeps whatever a long enough line fits under. The line here bends with the ridges,
    so it keeps axons at any angle, with their bends and their ends.
    """
    glow = smooth.copy()
    if min(smooth.shape) >= 4:
        step = np.float32(longest_px(size) / _STEPS)
        work = np.empty((2, _STEPS + 1), np.float32)
        _open(smooth, _ridge_directions(smooth, size), wanted, step, work, glow)
    return glow


def _ridge_directions(smooth: FloatArray, size: Size) -> FloatArray:
    """Return unit (x, y) vectors along the ridges, for each square of 2 × 2 pixels."""
    even = np.pad(smooth, [(0, length % 2) for length in smooth.shape], mode="edge")
    half = blur(sum_blocks(even, 2), 0.6 * size.sigma_px)
    down, across = np.gradient(half - blur(half, 4 * size.sigma_px))
    # Gradients count by their size, not by its square, so that one bright object does not rule.
    weight = 1 / (np.hypot(down, across) + np.float32(1e-20))
    cos = blur((down * down - across * across) * weight, 1.4 * size.width_px)
    sin = blur(-2 * down * across * weight, 1.4 * size.width_px)
    angle = 0.5 * np.arctan2(sin, cos)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


@kernel
def _open(
    smooth: FloatArray,
    directions: FloatArray,
    wanted: BoolArray,
    step: np.float32,
    lowest: FloatArray,
    glow: FloatArray,
) -> None:
    height, width = smooth.shape
    for row in range(height):
        for column in range(width):
            if not wanted[row, column]:
                continue
            for side in range(2):
                dx = directions[row // 2, column // 2, 0] * (step if side else -step)
                dy = directions[row // 2, column // 2, 1] * (step if side else -step)
                x, y, low = column + 0.0, row + 0.0, smooth[row, column]
                lowest[side, 0] = low
                for k in range(1, _STEPS + 1):
                    j = int(min(max(y + dy / 2 + 0.5, 0), height - 1)) // 2
                    i = int(min(max(x + dx / 2 + 0.5, 0), width - 1)) // 2
                    ux, uy = directions[j, i, 0], directions[j, i, 1]
                    onward = step if ux * dx + uy * dy > 0 else -step
                    dx, dy = ux * onward, uy * onward
                    x, y = x + dx, y + dy
                    if 0 <= x <= width - 1 and 0 <= y <= height - 1:
                        i, j = min(int(x), width - 2), min(int(y), height - 2)
                        upper = smooth[j, i] + (x - i) * (smooth[j, i + 1] - smooth[j, i])
                        lower = smooth[j + 1, i]
                        lower += (x - i) * (smooth[j + 1, i + 1] - lower)
                        low = min(low, np.float32(upper + (y - j) * (lower - upper)))
                    elif k > _STEPS // 2:  # half of a line may lie outside the field
                        pass
                    else:
                        low = np.float32(-np.inf)
                    lowest[side, k] = low
            best = np.float32(-np.inf)
            for k in range(_STEPS + 1):
                best = max(best, min(lowest[0, k], lowest[1, _STEPS - k]))
            if best == -np.inf:  # a corner, across which no line fits
                best = min(smooth[max(row - 6, 0), column], smooth[row, max(column - 6, 0)])
                best = min(best, smooth[min(row + 6, height - 1), column], smooth[row, column])
            glow[row, column] = best


def is_glow(spots: AnyArray, smooth: FloatArray, size: Size) -> BoolArray:
    """Mark the spots that the axons leading away from them explain: branch points and swellings."""
    angle = np.arange(_RAYS)[:, None] * 2 * np.pi / _RAYS
    radius = np.linspace(0, 0.55 * longest_px(size), 12)
    rows, columns = (
        np.rint(spots[axis][:, None, None] + radius * part(angle)).astype(int).clip(0, length - 1)
        for axis, part, length in zip("yx", (np.sin, np.cos), smooth.shape, strict=True)
    )
    rays = smooth[rows, columns]
    levels = rays[:, :, 1:].min(axis=2)
    floor = np.quantile(levels, 0.15, axis=1, keepdims=True)
    levels, top = levels - floor, rays[:, 0, 0] - floor[:, 0]
    around = np.array([np.roll(levels, turn, axis=1) for turn in (1, 2, -1, -2)])
    arms = (levels > around[:2].max(axis=0)) & (levels >= around[2:].max(axis=0))
    arms &= levels > 0.2 * top[:, None]
    explained = np.maximum((levels * arms).sum(axis=1) / 2, levels.max(axis=1))
    suspect = (arms.sum(axis=1) > 2) | (spots["width"] > 1.6 * size.width_px)
    return suspect & (top < 1.6 * explained)
