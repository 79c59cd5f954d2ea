"""Whether a template matches more than noise would.

Noise, of any spectrum, matches a template and its negative equally often. Particles do not, so
the troughs of a response map say how many of its peaks are chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.picking.cutoff import outnumbering_cut
from faintly.model.arrays import FloatArray

_LOWEST_SIGMAS = 2.5
_CHANCE_LOG_RATIO = 4.0
_FULL_WORTH_UP_TO = 10.0
_FAINT_SIGMAS = 4.0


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
    def is_common(self) -> bool:
        """Whether matches, however faint, are commoner than a template fitted to noise finds."""
        return self.excess > 4.5 * self.error

    @property
    def is_real(self) -> bool:
        """Whether there are many faint matches, a few clear ones, or one that is plain."""
        clear = self._chance_sigmas
        few = np.count_nonzero(self.heights > clear) >= 4 + 2 * np.count_nonzero(
            self.depths > clear
        )
        plain = max(6, clear + 1.3, 1.3 * self.depths.max(initial=0))
        return self.is_common or bool(few or self.heights.max(initial=0) > plain)

    @property
    def _chance_sigmas(self) -> float:
        """The height that noise with this many troughs passes in one sample of seven."""
        return float(np.sqrt(_LOWEST_SIGMAS**2 + 2 * np.log(12 * (len(self.depths) + 10))))

    def sure_peaks(self) -> list[Peaks]:
        lowest = outnumbering_cut(self.heights, self.depths)
        if not self.is_common:
            lowest = max(lowest, self._chance_sigmas)
        elif np.median(np.append(self.heights[self.heights >= lowest], lowest)) < _FAINT_SIGMAS:
            lowest = _LOWEST_SIGMAS  # the clearest of faint matches are mostly dirt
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
