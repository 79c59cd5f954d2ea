"""From likelihood ratios to scores that mean the same everywhere: 0 is the cutoff, 1 typical."""

import numpy as np

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.peaks import Peaks, close_pairs
from faintly.cryo.picking.auto.bank import STRENGTH
from faintly.cryo.picking.auto.evidence import weigh
from faintly.cryo.picking.auto.rims import on_rims
from faintly.cryo.picking.auto.search import Search
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.picking import Appearance

# In a well-filled micrograph, a match this good is as likely a particle as not.
_EVEN_ODDS = 3.2
_USUAL_PER_SQUARE_DIAMETER = 0.25
# Where particles are plain, a match under this share of a typical one is something else.
_LEAST_SHARE = 0.38
# What comes off every match in a micrograph that seems empty, and in one that seems full.
_MOST_DOUBT, _LEAST_DOUBT = 4.0, -1.0
_BEYOND_DOUBT = 0.7  # a score that no rim reaches


def typical_ratio(log_ratios: FloatArray) -> float:
    """Return the median log likelihood ratio of the particles among some candidates."""
    ordered = np.sort(log_ratios[log_ratios > _EVEN_ODDS])
    if not len(ordered):
        return 2 * _EVEN_ODDS
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    for _ in range(3):
        above = ordered[ordered > faintest_learnt(typical)]
        typical = above[len(above) // 2]
    return float(typical)


def faintest_learnt(typical: float) -> float:
    """Return the log ratio down to which matches are learnt from: a rare view may be faint."""
    return float(np.clip(typical / 4, _EVEN_ODDS, 7))


def scores(search: Search, appearance: Appearance) -> tuple[FloatArray, BoolArray]:
    """Score one micrograph's candidates by what was typical of the sample, and mark its rims."""
    typical = appearance.typical_log_ratio
    peaks, clear = search.peaks, search.clear
    # Defocus and ice thickness make a whole micrograph's particles plainer or fainter.
    sure = peaks.score[clear & (peaks.score > max(_EVEN_ODDS, _LEAST_SHARE * typical))]
    own = float(np.median(np.append(sure, [typical] * 10)))
    cutoff = above_chance(_LEAST_SHARE * own, search, appearance)
    likely = np.clip(peaks.score / cutoff - 0.5, 0, 1) * clear
    ratio = peaks.score / (1 + _aggregation(search, likely))
    score = (ratio - cutoff) / ((1 - _LEAST_SHARE) * own)
    # Touching a neighbour, or being nearly as dense as ice, lowers a pick but never drops it.
    touching = _neighbours(peaks, likely, 1.2 * search.image.diameter_px)
    score = np.minimum(score, score / (1 + 2 * touching + 6 * np.maximum(search.iciness - 0.6, 0)))
    rim = clear & (score > 0) & (score < _BEYOND_DOUBT)
    rim[rim] = on_rims(search.sigmas, peaks.take(rim), search.image.diameter_px)
    # Junk stays under the cutoff, in its own order.
    as_junk = np.minimum(score, 0) - 0.2 / (1 + np.maximum(score, 0))
    return np.where(clear & ~rim, score, as_junk), rim


def above_chance(cutoff: float, search: Search, appearance: Appearance) -> float:
    """Raise a cutoff, if need be, to where a match in this micrograph is likelier real than not."""
    if _chance_cutoff(search, _MOST_DOUBT) <= cutoff:
        return cutoff
    return max(cutoff, _chance_cutoff(search, _doubt(search, appearance)))


def lopsidedness(search: Search) -> float:
    """Return by how many deviations peaks outweigh troughs, for each diameter of image side."""
    evidence = weigh([search.sigmas * ~search.image.ignored], [search.image.diameter_px])
    return evidence.excess / evidence.error / search.area**0.5


def _doubt(search: Search, appearance: Appearance) -> float:
    """Return what to take off every match, by whether the micrograph seems empty or full."""
    expected = np.clip(appearance.typical_lopsidedness * search.area**0.5, 2, 4.5)
    log_odds_full = 1 + expected * (lopsidedness(search) * search.area**0.5 - expected / 2)
    return float(np.interp(log_odds_full, (-2, 2), (_MOST_DOUBT, _LEAST_DOUBT)))


def _chance_cutoff(search: Search, doubt: float) -> float:
    """Return the log ratio at even odds, which is higher the emptier the micrograph is."""
    log_odds = STRENGTH * (search.peaks.score[search.clear] - _EVEN_ODDS - doubt)
    usual_odds, fullness = np.exp(np.minimum(log_odds, 50)), 1.0
    for _ in range(12):
        odds = usual_odds * min(fullness, 1)
        fullness = (0.5 + (odds / (1 + odds)).sum()) / search.area / _USUAL_PER_SQUARE_DIAMETER
    return _EVEN_ODDS - float(np.log(min(fullness, 2.2))) / STRENGTH


def _aggregation(search: Search, likely: FloatArray) -> FloatArray:
    """Return how far the power around each candidate exceeds what its neighbours explain."""
    image, peaks, sure = search.image, search.peaks, likely == 1
    if np.count_nonzero(sure) < 10:
        return np.zeros(len(likely))
    cell_px = max(1, round(image.diameter_px / 4))
    sigma = round(1.2 * image.diameter_px / cell_px, 1)
    power = wide_blur(sum_blocks(image.flat**2, cell_px), sigma)
    cells = np.ravel_multi_index(
        (peaks.row // cell_px, peaks.column // cell_px), power.shape, "clip"
    )
    counts = np.bincount(cells, likely, power.size).reshape(power.shape).astype(np.float32)
    around, count = power.ravel()[cells], wide_blur(counts, sigma).ravel()[cells]
    noise = float(np.quantile(power, 0.1))
    each = max(np.median((around[sure] - noise) / count[sure]), 0)
    explained = np.maximum(noise + each * count, np.median(around[sure]))
    return 5 * np.maximum(around / explained - 1.15, 0)


def _neighbours(peaks: Peaks, likely: FloatArray, reach_px: float) -> FloatArray:
    """Count each candidate's likely neighbours, the nearer for more."""
    first, second = close_pairs(peaks.x, peaks.y, reach_px)
    gap_px = np.hypot(peaks.x[first] - peaks.x[second], peaks.y[first] - peaks.y[second])
    weights = np.tile(1 - gap_px / reach_px, 2) * likely[np.append(second, first)]
    return np.bincount(np.append(first, second), weights, len(likely)).astype(float)
