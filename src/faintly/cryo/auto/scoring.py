"""From likelihood ratios to scores that mean the same everywhere: 0 is the cutoff, 1 typical."""

import numpy as np

from faintly.core.peaks import Peaks, close_pairs
from faintly.cryo.auto.whitening import Whitened
from faintly.model.arrays import FloatArray

# In a well-filled micrograph, a match this good is as likely a particle as not.
EVEN_ODDS = 3.2
# Where particles are plain, a match under this share of a typical one is something else.
LEAST_SHARE = 0.4
USUAL_PER_SQUARE_DIAMETER = 0.25
WIDE = 1.0
NEAR = 1.0
NEAR_COST = 1.0
OWN = 1.0


def typical_ratio(log_ratios: FloatArray) -> float:
    """Return the median log likelihood ratio of the particles among some candidates."""
    ordered = np.sort(log_ratios[log_ratios > EVEN_ODDS])
    if not len(ordered):
        return 2 * EVEN_ODDS
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    for _ in range(3):
        above = ordered[ordered > LEAST_SHARE * typical]
        typical = above[len(above) // 2]
    return float(typical)


def cutoff_for(typical: float) -> float:
    return max(EVEN_ODDS, LEAST_SHARE * typical)


def scores(image: Whitened, peaks: Peaks, typical: float) -> FloatArray:
    """Score one micrograph's candidates, given the `typical` log ratio of the whole sample."""
    clear = ~image.ignored[peaks.row, peaks.column]
    square_diameters = max(np.count_nonzero(~image.ignored) / image.diameter_px**2, 1)
    rarity = np.log(USUAL_PER_SQUARE_DIAMETER / _density(peaks.score[clear], square_diameters))
    # Defocus and ice thickness make a whole micrograph's particles plainer or fainter.
    sure = peaks.score[clear & (peaks.score > cutoff_for(typical))]
    own = float(np.median(np.concatenate([sure, np.full(10, typical)])))
    own = typical * (own / typical) ** OWN
    cutoff = max(cutoff_for(own), EVEN_ODDS + 1.25 * rarity)
    ratio = peaks.score / image.power_around(1.0)[peaks.row, peaks.column] ** WIDE
    alone = np.minimum(ratio, ratio / (1 + _crowding(peaks, cutoff, image.diameter_px)))
    score = (alone - cutoff) / ((1 - LEAST_SHARE) * own)
    # Junk stays under the cutoff, in its own order.
    return np.where(clear, score, np.minimum(score, 0) - 0.2 / (1 + np.maximum(score, 0)))


def _density(log_ratios: FloatArray, square_diameters: float) -> float:
    """Estimate particles per square diameter, so that an empty micrograph asks for more proof."""
    ratios = np.exp(np.minimum(0.8 * log_ratios, 50) - 0.8 * EVEN_ODDS) / USUAL_PER_SQUARE_DIAMETER
    density = USUAL_PER_SQUARE_DIAMETER
    for _ in range(12):
        odds = ratios * min(density, USUAL_PER_SQUARE_DIAMETER) / TEMPER
        density = (0.5 + (odds / (1 + odds)).sum()) / square_diameters
    return density


TEMPER = 3.0


def _crowding(peaks: Peaks, cutoff: float, diameter_px: float) -> FloatArray:
    """Return how much each candidate overlaps others that are likely particles."""
    reach_px = NEAR * diameter_px
    first, second = close_pairs(peaks.x, peaks.y, reach_px)
    gap_px = np.hypot(peaks.x[first] - peaks.x[second], peaks.y[first] - peaks.y[second])
    overlap = NEAR_COST * (1 - gap_px / reach_px)
    likely = np.clip(peaks.score / cutoff - 0.5, 0, 1)
    count = len(likely)
    return np.bincount(first, overlap * likely[second], count) + np.bincount(
        second, overlap * likely[first], count
    )
