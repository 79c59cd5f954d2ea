"""Tell the frames of a movie from unrelated images of one size, by what neighbours share."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.model.arrays import AnyArray, FloatArray

_WORKING_PX, _SMALLEST_PX = 256, 64
_DETAIL_SIGMAS_PX, _REACH_PX = (1.5, 6.0), 8  # in the halved working copy
_CLEAR = 0.5  # an image's correlation with itself on other pixels, below which it is mostly noise
# Of that correlation, neighbours in the public movies kept 0.2 or more nearby, and unrelated
# images under 0.1. A stage that jumps keeps most of it, further away.
_LEAST_NEARBY, _LEAST_ANYWHERE = 0.13, 0.5
_MOST_CUTS = 1 / 6  # of all pairs of neighbours


def are_unrelated(images: Iterable[AnyArray]) -> bool:
    """Tell whether consecutive (y, x) images of one shape keep changing to another scene."""
    halves = [_detail(image) for image in images if min(image.shape) >= _SMALLEST_PX]
    cuts = [_is_cut(*pair) for pair in pairwise(halves)]
    return bool(cuts) and sum(cuts) >= _MOST_CUTS * len(cuts)


def _detail(image: AnyArray) -> list[FloatArray]:
    """Return an image's detail twice, from different pixels, each with a length of 1."""
    height, width = (size // 2 * 2 for size in image.shape)
    block, halves = max(1, min(image.shape) // _WORKING_PX), []
    for start in (0, 1):
        small = sum_blocks(image[start:height:2, start:width:2], block)
        small = np.nan_to_num(small, posinf=0, neginf=0).astype(np.float64)
        fine, coarse = (wide_blur(small - small.mean(), sigma) for sigma in _DETAIL_SIGMAS_PX)
        halves.append((fine - coarse) / (np.linalg.norm(fine - coarse) or 1))
    return halves


def _is_cut(before: list[FloatArray], after: list[FloatArray]) -> bool:
    clear = min(np.vdot(*before), np.vdot(*after))
    shared = np.fft.irfft2(np.fft.rfft2(before[0]) * np.fft.rfft2(after[1]).conj(), after[1].shape)
    shifts = np.arange(-_REACH_PX, _REACH_PX + 1)
    return bool(
        clear > _CLEAR
        and shared[np.ix_(shifts, shifts)].max() < _LEAST_NEARBY * clear
        and shared.max() < _LEAST_ANYWHERE * clear
    )
