"""From a micrograph to the small, flat, clean copy that all later steps work on."""

from dataclasses import dataclass

import numpy as np

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.noise import level_and_spread, median
from faintly.errors import InputError
from faintly.model.arrays import AnyArray, BoolArray, FloatArray
from faintly.model.micrograph import SmallImage

WORKING_DIAMETER_PX = 20
SMALLEST_DIAMETER_PX = 6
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
    check_fit(pixels.shape, diameter_px)
    step_px = max(1, round(diameter_px / WORKING_DIAMETER_PX))
    small = sum_blocks(pixels, step_px)
    _repair_defects(small, pixels, step_px)
    blank = _blank_pixels(small)
    flat, shade = _flatten(small if bright else -small, blank, diameter_px / step_px)
    image = SmallImage(flat, step_px, (pixels.shape[0], pixels.shape[1]))
    return Prepared(image, diameter_px / step_px, blank, shade)


def check_fit(shape: tuple[int, ...], diameter_px: float) -> None:
    """Refuse a particle that is too large for the image or too small to have a shape."""
    if diameter_px > min(shape) / 2:
        raise InputError(
            f"A diameter of {diameter_px:g} px is too large for a {shape[1]} x {shape[0]} px image. "
            "Check the diameter and the pixel size."
        )
    if diameter_px < SMALLEST_DIAMETER_PX:
        raise InputError(
            f"A diameter of {diameter_px:.3g} px is under the {SMALLEST_DIAMETER_PX} px that "
            "picking needs. Check the diameter and the pixel size."
        )


def sparse_sample(image: AnyArray) -> AnyArray:
    """Return some 16,000 pixels on a grid, which is plenty for a median."""
    stride = max(1, round(np.sqrt(image.size) / 128))
    return image[::stride, ::stride]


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
    """Find the blocks that stand out from both neighbours along either axis."""
    with np.errstate(invalid="ignore"):
        bend = np.zeros_like(small)
        for image, result in ((small, bend), (small.T, bend.T)):
            slope = np.diff(image, axis=0)
            change = np.abs(np.concatenate([slope[:1], np.diff(slope, axis=0), slope[-1:]]))
            np.fmax(result, change, out=result)
        # The median of the larger of two bends is about one deviation of either.
        limit = _DEFECT_SIGMAS * median(sparse_sample(bend))
    bend[~np.isfinite(small)] = np.inf
    suspect = np.flatnonzero(bend > limit)
    most = int(_MOST_REPAIRED_SHARE * small.size) + 1
    if len(suspect) > most:
        suspect = suspect[np.argpartition(-bend.ravel()[suspect], most)[:most]]
    return np.divmod(suspect, small.shape[1])


def _blank_pixels(small: FloatArray) -> BoolArray:
    """Mark NaN, and borders that are flat or that repeat their last row or column."""
    blank = ~np.isfinite(small)
    if blank.all():
        raise InputError("The image holds no finite values.")
    if blank.any():
        small[blank] = median(small[~blank])
    for image, mask in ((small, blank), (small.T, blank.T)):
        sample = image[:, :: max(1, image.shape[1] // 64)]
        change = np.abs(np.diff(sample, axis=0))
        quiet = change.mean(axis=1) < 0.25 * median(change)
        for lines, ends in ((quiet, mask), (quiet[::-1], mask[::-1])):
            if lines[0]:
                ends[: np.argmin(lines) + 2] = True  # the last block may be part blank
    return blank


def _flatten(
    small: FloatArray, blank: BoolArray, diameter_px: float
) -> tuple[FloatArray, FloatArray]:
    """Take off the background, and scale to a spread of 1. Return the copy and the background."""
    recorded = sparse_sample(small)[~sparse_sample(blank)]
    small = small - np.float32(median(recorded) if recorded.size else 0)
    sigma_px = round(diameter_px)
    if blank.any():
        small[blank] = 0
        weight = wide_blur((~blank).astype(np.float32), sigma_px)
        shade = wide_blur(small, sigma_px) / np.maximum(weight, 0.05)
    else:
        shade = wide_blur(small, sigma_px)
    small -= shade
    recorded = sparse_sample(small)[~sparse_sample(blank)]
    level, spread = level_and_spread(recorded) if recorded.size else (0.0, 0.0)
    # A drawing with no noise has next to no median deviation.
    scale = np.float32(1 / (max(spread, float(np.abs(small).max()) / 100) or 1))
    small -= np.float32(level)
    small *= scale
    small[blank] = 0
    return small, shade * scale
