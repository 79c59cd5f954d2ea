"""Whether a template matches more than noise would.

Noise, of any spectrum, matches a template and its negative equally often. Particles do not, so
the troughs of a response map say how many of its peaks are chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintly.core.peaks import Peaks, find_peaks
from faintly.model.arrays import FloatArray

_LOWEST_SIGMAS = 2.5
_CHANCE_LOG_RATIO = 4.0
_FULL_WORTH_UP_TO = 10.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """The peaks of each of some maps, and the depths of all their troughs, in deviations."""

    peaks: list[Peaks]
    depths: FloatArray

    @property
    def heights(self) -> FloatArray:
        return np.concatenate([peaks.score for peaks in self.peaks])

    @property
    def excess(self) -> float:
        return float(_worth(self.heights).sum() - _worth(self.depths).sum())

    @property
    def error(self) -> float:
        """The standard error of `excess`."""
        return float(np.linalg.norm(_worth(np.concatenate([self.heights, self.depths, [3.0]]))))

    @property
    def is_real(self) -> bool:
        """Whether there are many faint matches, or a few plain ones, beyond what noise gives."""
        plain = self.heights.max(initial=0) > max(5.5, 1.3 * self.depths.max(initial=0))
        return bool(plain or self.excess > 5 * self.error)

    def sure_peaks(self) -> list[Peaks]:
        """Return the peaks above the height where they outnumber troughs three to one."""
        sizes = np.concatenate([[np.inf], self.heights, self.depths])
        votes = np.concatenate([[0], np.ones_like(self.heights), np.full_like(self.depths, -3)])
        order = np.argsort(-sizes, kind="stable")
        lowest = sizes[order][np.argmax(np.cumsum(votes[order]))]
        return [peaks.take(peaks.score >= lowest) for peaks in self.peaks]


def weigh(responses: Sequence[FloatArray], diameters_px: Sequence[float]) -> Evidence:
    """Weigh response maps that are in deviations of their noise."""
    peaks, troughs = (
        [
            find_peaks(sign * response, threshold=_LOWEST_SIGMAS, min_distance_px=0.8 * diameter_px)
            for response, diameter_px in zip(responses, diameters_px, strict=True)
        ]
        for sign in (1, -1)
    )
    return Evidence(peaks, np.concatenate([found.score for found in troughs]))


def _worth(sigmas: FloatArray) -> FloatArray:
    """Count a match by its likelihood, but let no few blobs of ice outweigh many particles."""
    gain = np.logaddexp(0, sigmas**2 / 2 - _CHANCE_LOG_RATIO)
    return _FULL_WORTH_UP_TO * np.log1p(gain / _FULL_WORTH_UP_TO)
