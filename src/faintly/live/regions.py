"""Parts of a field that hold no axonal transport, from a few (t, y, x) frames of its movie."""

import numpy as np
from scipy import ndimage

from faintly.core.fourier import sum_blocks
from faintly.core.noise import level_and_spread
from faintly.live.filters import blur
from faintly.model.arrays import BoolArray, FloatArray

_MARGIN_PX = 3
_NARROWEST_BODY_PX, _WIDEST_BODY_PX = 22, 200
_BLOCK_PX = 3
_RESTLESS_BRIGHTNESS, _GLARING_BRIGHTNESS = 0.8, 3.0  # over that of the objects elsewhere
_BODY_UNREST = 2.5  # over that of the background
_BODY_SLOPE = 0.1  # of its brightness, a block
_BODY_EDGE = 0.1  # of its brightness
_LARGEST_BODY = 0.4  # of the field. A cell that fills it is what the user came for.


def padding(frames: FloatArray) -> BoolArray:
    """Mark the bands of zeros that registration leaves at the borders."""
    inside = np.ones(frames.shape[1:], bool)
    for frame in frames:
        if frame[[0, 0, -1, -1], [0, -1, 0, -1]].all() or not frame.any():
            continue
        rows, columns = (frame.any(axis=axis) for axis in (1, 0))
        # A dark background is no padding.
        if np.count_nonzero(frame) > 0.98 * rows.sum() * columns.sum() > frame.size / 5:
            inside &= np.outer(rows, columns)
    return _grown(~inside, _MARGIN_PX)


def masked(frames: FloatArray) -> BoolArray:
    """Mark the areas that were painted over: they never change, though the background does."""
    frozen = (frames == frames[0]).all(axis=0)
    if not 25 <= frozen.sum() < 0.9 * frozen.size:
        return np.zeros_like(frozen)
    flat = ndimage.minimum_filter(frozen, 5)
    if not flat.any():
        return flat
    paint = np.median(frames[0][flat])
    # A background that is clipped shows its value in the live pixels too.
    clipped = (frames[:, ~frozen][:, ::7] == paint).mean() > 0.05
    level, noise = level_and_spread(frames[0][~frozen])
    saturated = paint > level + 5 * noise
    return np.zeros_like(flat) if clipped or saturated else _grown(flat, 2 + _MARGIN_PX)


def lettering(frames: FloatArray) -> BoolArray:
    """Mark burnt-in text and scale bars: bright, free of noise, and sharper than a lens draws."""
    low, high = frames.min(axis=0), frames.max(axis=0)
    level, unrest = np.median(frames[0, ::3, ::3]), np.median((high - low)[::3, ::3])
    ink = (low > level + 0.6 * (high.max() - level)) & (high - low <= 0.1 * unrest)
    if ink.sum() < 8:
        return np.zeros_like(ink)
    mean = frames.mean(axis=0)
    beside = ndimage.minimum_filter(mean, footprint=ndimage.generate_binary_structure(2, 1))
    around = np.minimum(ndimage.minimum_filter(mean, 9), level + 0.3 * (high.max() - level))
    edges = ink & (beside < around + 0.08 * (high.max() - level))
    words, count = ndimage.label(ndimage.maximum_filter(ink, (5, 15)))
    sharp, inked = (np.bincount(words[pixels], minlength=count + 1) for pixels in (edges, ink))
    marked = np.zeros_like(ink)
    for word, (rows, columns) in enumerate(ndimage.find_objects(words), start=1):
        if sharp[word] >= max(8, 0.1 * inked[word]):
            # A clock's last digits change, so they lie beside the ink that stays.
            reach = 2 * (rows.stop - rows.start)
            marked[rows, max(columns.start - reach, 0) : columns.stop + reach] = True
    return _grown(marked, _MARGIN_PX)


def cell_bodies(frames: FloatArray) -> BoolArray:
    """Mark what is far wider than any object, and either glaring or bright and restless."""
    nothing = np.zeros(frames.shape[1:], bool)
    if min(nothing.shape) < 2 * _NARROWEST_BODY_PX:
        return nothing
    blocks = np.array([sum_blocks(frame, _BLOCK_PX) for frame in frames])
    mean = blocks.mean(axis=0)
    plateau = ndimage.grey_opening(mean, _NARROWEST_BODY_PX // _BLOCK_PX)
    floor = ndimage.grey_opening(plateau, _WIDEST_BODY_PX // _BLOCK_PX)
    height = (plateau - floor).max()
    cores = plateau - floor > 0.5 * height
    outside = ~_grown(cores, _NARROWEST_BODY_PX // _BLOCK_PX)
    if not cores.any() or outside.mean() < 1 - _LARGEST_BODY:
        return nothing
    low, usual, top = np.quantile((blocks[len(blocks) // 2] - plateau)[outside], [0.16, 0.5, 0.998])
    objects, unrest = top - usual, np.abs(np.diff(blocks, axis=0)).mean(axis=0)
    restless = np.median(unrest[cores]) > _BODY_UNREST * np.median(unrest[outside])
    bright = height > (_RESTLESS_BRIGHTNESS if restless else _GLARING_BRIGHTNESS) * objects
    # One wide object falls away on all sides, where a body is level. And a glow is not steep.
    level = height > 0.35 * np.median(np.sort((mean - floor)[cores])[-9:])
    steep = np.hypot(*np.gradient(blur(plateau, 1.0))).max() > _BODY_SLOPE * height
    if not (bright and level and steep and objects > 4 * (usual - low)):
        return nothing
    whole = (plateau - floor > _BODY_EDGE * height) & ~outside
    rows, columns = (np.arange(size) // _BLOCK_PX for size in frames.shape[1:])
    return _grown(whole.take(rows, 0, mode="clip").take(columns, 1, mode="clip"), _MARGIN_PX + 1)


def _grown(region: BoolArray, by_px: int) -> BoolArray:
    return ndimage.maximum_filter(region, 2 * by_px + 1) if region.any() else region
