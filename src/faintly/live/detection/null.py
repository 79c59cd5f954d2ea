"""How many peaks of one image its noise explains, whatever the kind of noise.

Each halving of the number of noise peaks takes a step in height that does not grow: it shrinks if
the noise is Gaussian, and stays the same if its tail is exponential. Objects make the steps grow.
"""

import numpy as np

from faintly.model.arrays import FloatArray

PEAKS_PER_SIGMA2 = 0.0635  # Rice's formula, for Gaussian noise that is band-passed
_FEWEST_PEAKS = 12  # for a step to be measured
_GROWTH = 1.3  # of a step, beyond which objects have a share in it
_SHRINKING = 0.92  # of the steps beyond those measured
_ALIKE = 1.25  # peaks whose top sixteenth is within this of their top quarter are all objects


def expected_by_chance(peaks: FloatArray, heights: FloatArray) -> FloatArray:
    """Return how many noise peaks pass each of some heights, given all the peaks, highest first."""
    counts = len(peaks) / 2 ** np.arange(1.0, 25)
    levels = peaks[counts[counts >= _FEWEST_PEAKS].astype(int)]
    if len(levels) < 3 or peaks[len(peaks) // 16] < _ALIKE * peaks[len(peaks) // 4]:
        return np.zeros(len(heights))
    steps = np.diff(levels)
    grown = steps > _GROWTH * np.minimum.accumulate(np.maximum(steps, 0.6 * steps[0]))
    known = int(np.append(grown, True).argmax())
    onward = steps[max(known - 2, 0) : known].min() * _SHRINKING ** np.arange(
        1, len(counts) - known
    )
    levels = np.concatenate([levels[: known + 1], levels[known] + onward.cumsum()])
    return np.exp(np.interp(heights, levels, np.log(counts)))


def best_cutoff(scores: FloatArray, by_chance: FloatArray) -> float:
    """Return the score with the best F1, given falling scores and how many noise has above each."""
    found = np.arange(1, len(scores) + 1)
    real = found - by_chance
    # In pure noise, no excess is beyond doubt.
    sound = (by_chance < 0.005) | ((by_chance < 0.25 * found) & (real > 3 + 4 * np.sqrt(by_chance)))
    if not sound.any():
        return np.inf
    best = np.where(sound, real / (found + real[sound].max()), 0).argmax()
    return float(scores[best]) * (1 - 1e-6)
