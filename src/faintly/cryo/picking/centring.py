"""Move picks from a hollow particle's rim to its centre, and average windows into templates."""

import numpy as np

from faintly.core.peaks import Peaks, find_peaks, spaced
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.picking.correlation import transform
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.cryo.windows import cut_windows, radii, windows_at
from faintly.model.arrays import FloatArray

_ROUND = Basis(0.6, 0)
_MOST_STEPS = 4


def centred(image: FloatArray, peaks: Peaks, diameter_px: float, spacing_px: float) -> Peaks:
    """Move each peak, step by step, to where its window's rotational average is strongest.

    Peaks keep their scores. Of those that end up together, the best stays.
    """
    rings = _ROUND.images(diameter_px)[1:]  # the first is flat
    transformed = transform(image, reach_px=rings.shape[-1] // 2)
    roundness = np.square([transformed.correlated(ring) for ring in rings]).sum(axis=0)
    summits = find_peaks(roundness, threshold=0)
    rank = np.zeros(image.shape)
    rank[summits.row, summits.column] = np.arange(len(summits.x), 0, -1)
    size = 2 * round(0.55 * diameter_px) + 1
    near = radii(size) <= size / 2
    for _ in range(_MOST_STEPS):
        best = (windows_at(rank, peaks.row, peaks.column, size) * near).max(axis=(1, 2)).astype(int)
        peaks = summits.take(-best[best > 0])._replace(score=peaks.score[best > 0])
    return peaks.take(spaced(peaks.x, peaks.y, spacing_px))


def rotational_averages(image: FloatArray, peaks: Peaks, diameter_px: float) -> FloatArray:
    """Return each peak's window averaged over all rotations, at the working diameter."""
    windows = cut_windows(image, peaks.x, peaks.y, _ROUND.images(diameter_px).shape[-1])
    return _ROUND.draw(_ROUND.expand(windows, diameter_px), WORKING_DIAMETER_PX)
