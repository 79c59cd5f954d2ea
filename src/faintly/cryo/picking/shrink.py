"""From a micrograph to the small, flat, clean copy that all later steps work on."""

from dataclasses import dataclass, replace

import numpy as np

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.noise import level_and_spread, median, stride_for
from faintly.cryo.picking.resizing import lanczos, picked, resized
from faintly.errors import InputError
from faintly.model.arrays import AnyArray, BoolArray, FloatArray
from faintly.model.length import Length
from faintly.model.micrograph import Micrograph, SmallImage

WORKING_DIAMETER_PX = 20
SMALLEST_DIAMETER_PX = 6
_SMALLEST_SIDE_PX = 32
_WORTH_REDUCING = 1.1
_LARGEST_SLICE_PX = 8e6
_SUSPECT_SIGMAS = 4.5
_DEFECT_SIGMAS = 6.0
_MOST_REPAIRED_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Prepared:
    """A small copy with bright particles on a zero background, and a spread of 1.

    `blank` marks what the detector did not record, where the copy is zero. `shade` is the
    background that was taken off, on the copy's scale and with its sign.
    """

    image: SmallImage
    diameter_px: float
    blank: BoolArray
    shade: FloatArray


def prepare(pixels: AnyArray, *, diameter_px: float, bright: bool) -> Prepared:
    """Shrink a micrograph until its particles are about `WORKING_DIAMETER_PX` across."""
    check_usable(pixels, diameter_px)
    return _prepared(pixels, diameter_px, bright)


def negated(prepared: Prepared) -> Prepared:
    """Return the copy as it would be for particles of the other contrast."""
    image = replace(prepared.image, pixels=-prepared.image.pixels)
    return replace(prepared, image=image, shade=-prepared.shade)


def reduced(prepared: Prepared, diameter_px: float) -> Prepared:
    """Return the copy with particles `diameter_px` across, unless they are smaller already."""
    image, ratio = prepared.image, prepared.diameter_px / diameter_px
    if ratio < _WORTH_REDUCING:
        return prepared
    shape = tuple(round(side / ratio) for side in image.pixels.shape)
    pixels, blank = resized(image.pixels, shape, lanczos, ratio), picked(prepared.blank, shape)
    pixels[blank] = 0
    smaller = replace(image, pixels=pixels, step_px=image.step_px * ratio)
    return Prepared(smaller, diameter_px, blank, picked(prepared.shade, shape))


def _step_px(diameter_px: float) -> int:
    return max(1, round(diameter_px / WORKING_DIAMETER_PX))


def _prepared(
    pixels: AnyArray, diameter_px: float, bright: bool, kept: tuple[slice, slice] = np.s_[:, :]
) -> Prepared:
    step_px = _step_px(diameter_px)
    small = sum_blocks(pixels, step_px)
    _repair_defects(small, pixels, step_px)
    small = np.ascontiguousarray(small[kept])
    blank = _blank_pixels(small)
    flat, shade = flatten(_dithered(small if bright else -small), blank, diameter_px / step_px)
    image = SmallImage(flat, step_px, (pixels.shape[0], pixels.shape[1]))
    return Prepared(image, diameter_px / step_px, blank, shade)


def prepare_middle(
    micrograph: Micrograph, diameter: Length, *, bright: bool, area_px: float
) -> Prepared:
    """Prepare only the middle of a micrograph, about `area_px` of the small copy."""
    diameter_px = diameter.middle_px(micrograph.pixel_size_a)
    step_px = _step_px(diameter_px)
    height, width = (size // step_px for size in micrograph.pixels.shape)
    # Whole blocks come off both ends, so the copy is part of the one that picking will see.
    rows = max(0, int(height - max(area_px**0.5, area_px / width)) // 2)
    columns = max(0, int(width - area_px / (height - 2 * rows)) // 2)
    kept = np.s_[rows : height - rows, columns : width - columns]
    # A slice is read into memory at once, where the whole is summed as it is read.
    if (height - 2 * rows) * (width - 2 * columns) * step_px**2 > _LARGEST_SLICE_PX:
        return _prepared(micrograph.pixels, diameter_px, bright, kept)
    part = micrograph.pixels[
        rows * step_px : (height - rows) * step_px, columns * step_px : (width - columns) * step_px
    ]
    return _prepared(part, diameter_px, bright)


def check_usable(pixels: AnyArray, diameter_px: float | None) -> None:
    """Refuse an image with nothing in it, or a particle too large for it or too small to see."""
    shape = pixels.shape
    if min(shape) < _SMALLEST_SIDE_PX:
        raise InputError(f"A {shape[1]} x {shape[0]} px image is too small to pick.")
    if (
        not np.isfinite(pixels[len(pixels) // 2]).any()
        and not np.isfinite(sparse_sample(pixels)).any()
    ):
        raise InputError("The image holds nothing but NaN.")
    if diameter_px is None:
        return
    if diameter_px > min(shape) / 2:
        raise InputError(
            f"A diameter of {diameter_px:g} px is too large for a {shape[1]} x {shape[0]} px "
            "image. Check the diameter and the pixel size."
        )
    if diameter_px < SMALLEST_DIAMETER_PX:
        raise InputError(
            f"A diameter of {diameter_px:.3g} px is under the {SMALLEST_DIAMETER_PX} px that "
            "picking needs. Check the diameter and the pixel size."
        )


def sparse_sample(image: AnyArray) -> AnyArray:
    """Return some 8,000 pixels on a grid, which is plenty for a median."""
    stride = stride_for(image, 90**2)
    return image[::stride, ::stride]


def spread_of(values: FloatArray, largest: float) -> tuple[float, float]:
    """Return the median and a spread that is above zero even for a drawing with no noise."""
    level, spread = level_and_spread(values) if values.size else (0.0, 0.0)
    return level, max(spread, float(largest) / 100) or 1.0


def _repair_defects(small: FloatArray, pixels: AnyArray, step_px: int) -> None:
    """Sum again, without their outliers, the blocks that hold hot pixels, dead lines or NaN.

    Looking for them in the small copy spares a second pass over the micrograph.
    """
    row, column = _suspect_blocks(small)
    if len(row) == 0:
        return
    margin = 2
    span = np.arange(-margin, step_px + margin)
    rows = np.clip(row[:, None] * step_px + span, 0, pixels.shape[0] - 1)
    columns = np.clip(column[:, None] * step_px + span, 0, pixels.shape[1] - 1)
    around = pixels[rows[:, :, None], columns[:, None, :]].astype(np.float32)
    around[~np.isfinite(around)] = np.inf  # sorts last, and counts as an outlier
    with np.errstate(invalid="ignore"):
        level = _middle_of_each(around)
        deviation = np.abs(around - level)
        sound = deviation <= 1.5 * _DEFECT_SIGMAS * _middle_of_each(deviation)
        blocks = np.where(sound, around, level)[:, margin:-margin, margin:-margin]
        small[row, column] = blocks.sum(axis=(1, 2))


def _middle_of_each(squares: FloatArray) -> FloatArray:
    values = squares.reshape(len(squares), -1)
    middle = values.shape[1] // 2
    return np.partition(values, middle, axis=1)[:, middle, None, None]


def _suspect_blocks(small: FloatArray) -> tuple[AnyArray, ...]:
    """Find the blocks that stand out from the mean of their four neighbours."""
    padded = np.pad(small, 1, mode="reflect")
    with np.errstate(invalid="ignore", over="ignore"):
        bend = small * np.float32(-4)
        for neighbour in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
            bend += neighbour
    np.abs(bend, out=bend)
    # NaN compares false, so it is a suspect too.
    suspect = np.flatnonzero(~(bend <= 1.48 * _SUSPECT_SIGMAS * median(sparse_sample(bend))))
    most = int(_MOST_REPAIRED_SHARE * small.size) + 1
    if len(suspect) > most:
        suspect = suspect[np.argpartition(bend.ravel()[suspect], -most)[-most:]]
    return np.divmod(suspect, small.shape[1])


def _blank_pixels(small: FloatArray) -> BoolArray:
    """Mark NaN, and borders that are flat or that repeat their last row or column."""
    blank = ~np.isfinite(small)
    if blank.all():
        small[:] = 0
    elif blank.any():
        small[blank] = median(small[~blank])
    for image, mask in ((small, blank), (small.T, blank.T)):
        sample = image[:, :: max(1, image.shape[1] // 64)]
        change = np.abs(np.diff(sample, axis=0))
        quiet = change.mean(axis=1) < 0.25 * median(change)
        for lines, ends in ((quiet, mask), (quiet[::-1], mask[::-1])):
            lead = np.cumsum(lines - 0.6)  # compression can leave a few lines that are not quiet
            if lead.max() > 0:
                ends[: np.argmax(lead) + 3] = True  # the last block may be part blank
    return blank


def _dithered(small: FloatArray) -> FloatArray:
    """Add a trace of fixed noise to a drawing that has none, as every score is relative to it."""
    rows = small[:: max(1, len(small) // 16)]
    if median(np.abs(np.diff(rows))) > (span := float(np.ptp(small))) / 1e4:
        return small
    return small + span / 50 * np.random.default_rng(0).standard_normal(small.shape, np.float32)


def flatten(
    small: FloatArray, ignored: BoolArray, diameter_px: float
) -> tuple[FloatArray, FloatArray]:
    """Take off the background, and scale to a spread of 1. Return the copy and the background."""
    counted = ~sparse_sample(ignored)
    if not counted.any():
        return np.zeros_like(small), np.zeros_like(small)
    small = small - np.float32(median(sparse_sample(small)[counted]))
    sigma_px = round(diameter_px)
    small[ignored] = 0
    shade = wide_blur(small, sigma_px)
    if ignored.any():
        shade /= np.maximum(wide_blur((~ignored).astype(np.float32), sigma_px), 0.05)
    small -= shade
    small[ignored] = 0
    level, spread = spread_of(sparse_sample(small)[counted], max(small.max(), -small.min()))
    # Sparse electron counts have no median deviation either.
    scale = np.float32(1 / max(spread, 0.7 * float(np.abs(np.diff(small[::8])).mean())))
    small -= np.float32(level)
    small *= scale
    small[ignored] = 0
    return small, shade * scale
