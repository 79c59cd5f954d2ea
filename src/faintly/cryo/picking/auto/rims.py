"""Matches that are only part of a line: the rim of carbon or of ice, or a filament.

A particle's response falls away on every side, even in a crowd. A line's runs on along it.
"""

from functools import lru_cache

import numpy as np

from faintly.core.peaks import Peaks
from faintly.model.arrays import BoolArray, FloatArray, IntArray

# Curvatures and steps to either side, in diameters, and the share of its height that a match must
# keep over the lower half of the steps.
_ARCS = (
    ((0.0,), (0.4, 0.7, 1.0, 1.3, 1.6, 1.9), 0.12),
    ((0.0, 0.5, -0.5, 1.0, -1.0), (0.3, 0.5, 0.7, 0.9, 1.1), 0.22),
)
_DIRECTIONS = (24, 12)
_LEAST_SIGMAS = 3.0


def on_rims(sigmas: FloatArray, peaks: Peaks, diameter_px: float) -> BoolArray:
    """Mark the peaks of a response map that lie on a straight or a curved ridge."""
    margin = round(2 * diameter_px)
    padded = np.pad(sigmas, margin, "symmetric")
    centres = (peaks.row + margin) * padded.shape[1] + peaks.column + margin
    height = np.maximum(padded.take(centres), _LEAST_SIGMAS)
    marked = np.zeros(len(centres), bool)
    for offsets, share in _offsets(round(diameter_px, 1), padded.shape[1]):
        along = np.sort(padded.take(centres[:, None, None] + offsets), axis=2)
        marked |= along[..., : offsets.shape[1] // 2].mean(axis=2).max(axis=1) > share * height
    return marked


@lru_cache(maxsize=8)
def _offsets(diameter_px: float, width: int) -> list[tuple[IntArray, float]]:
    """Return each family's (arcs, steps) offsets in a flattened image, with its share."""
    families = []
    for (curvatures, steps, share), count in zip(_ARCS, _DIRECTIONS, strict=True):
        along = np.r_[np.negative(steps), steps]
        half_turn = np.outer(curvatures, along) / 2
        chords = diameter_px * along * np.sinc(half_turn / np.pi) * np.exp(1j * half_turn)
        points = np.round(np.multiply.outer(np.exp(1j * np.pi * np.arange(count) / count), chords))
        families.append(
            ((points.imag * width + points.real).astype(int).reshape(-1, len(along)), share)
        )
    return families
