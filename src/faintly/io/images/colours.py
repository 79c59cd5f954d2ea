"""Colour images: one picture in tints or in false colour, or a channel in each colour."""

from collections.abc import Iterator, Sequence

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in JPEG and video
_SAME_PICTURE_CORRELATION = 0.95
# How far colours may lie from a table, as a share of their size: compression gave up to 0.4 on
# the public movies, and two merged channels 0.6 or more.
_MOST_STRAY = 0.5
_LUMA_BIN, _FEWEST_IN_BIN, _NOISE_FLOOR = 8, 10, 30.0  # of 255, pixels, of 255
_SAMPLED_PX = 200_000
# Only tables that get steadily brighter, so that a colour's luma keeps the order of the values.
_MATPLOTLIB_TABLES = ("viridis", "plasma", "inferno", "magma", "cividis", "hot", "afmhot")
_FIRE = ((0, 0, 96), (49, 0, 165), (122, 0, 227), (184, 0, 122), (229, 57, 5), (255, 234, 0))
_HOT_HUES = ((0, 170, 255), (255, 0, 255), (255, 128, 0))  # Fiji's Cyan, Magenta and Orange Hot


def without_alpha(pixels: AnyArray) -> AnyArray:
    """Return (y, x) grey values or (y, x, 3) colours."""
    if pixels.ndim == 2:
        return pixels
    return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]


def to_grey(pixels: AnyArray) -> AnyArray:
    """Return one (y, x) picture: grey as it is, false colour by its luma, and else the mean."""
    if pixels.ndim == 2:
        return pixels
    if is_grey(pixels):
        return np.ascontiguousarray(pixels[..., 0])
    colours = sample_of([pixels])
    return luma(pixels) if not is_tinted(colours) and is_false_colour(colours) else mean(pixels)


def sample_of(images: Sequence[AnyArray]) -> AnyArray:
    """Return (n, 3) colours from all over some (y, x, 3) images."""
    step = max(1, round((sum(image.size for image in images) / 3 / _SAMPLED_PX) ** 0.5))
    return np.concatenate([image[::step, ::step].reshape(-1, 3) for image in images])


def is_grey(colours: AnyArray) -> bool:
    return all(np.array_equal(colours[..., 0], colours[..., other]) for other in (1, 2))


def is_tinted(colours: AnyArray) -> bool:
    """Tell whether (n, 3) colours are all shades of one."""
    lit = colours.T[np.ptp(colours, axis=0) > 0]
    return len(lit) < 2 or bool(np.corrcoef(lit).min() > _SAME_PICTURE_CORRELATION)


def is_false_colour(colours: AnyArray) -> bool:
    """Tell whether (n, 3) colours follow one well-known table, at every brightness."""
    if colours.dtype != np.uint8:
        return False
    levels = luma(colours)
    size = np.linalg.norm(colours, axis=1) + _NOISE_FLOOR
    bins = (levels // _LUMA_BIN).astype(int)
    filled = [bins == number for number in np.flatnonzero(np.bincount(bins) >= _FEWEST_IN_BIN)]
    for table in _tables():
        expected = np.column_stack([np.interp(levels, luma(table), part) for part in table.T])
        stray = np.linalg.norm(colours - expected, axis=1) / size
        if filled and all(np.percentile(stray[rows], 90) < _MOST_STRAY for rows in filled):
            return True
    return False


def luma(colours: AnyArray) -> FloatArray:
    """Return the brightness of (..., 3) colours, which video keeps sharper than their hue."""
    return colours.astype(np.float32) @ _LUMA


def mean(colours: AnyArray) -> FloatArray:
    return colours.mean(axis=-1, dtype=np.float32)


def _tables() -> Iterator[FloatArray]:
    for anchors in (_FIRE, *([hue] for hue in _HOT_HUES)):
        yield np.array([(0, 0, 0), *anchors, (255, 255, 255)], np.float32)
    from matplotlib import colormaps

    for name in _MATPLOTLIB_TABLES:
        yield 255 * colormaps[name](np.linspace(0, 1, 33))[:, :3]
