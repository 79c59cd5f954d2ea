"""One model of what a match may be: noise, a particle, or junk.

The odds that something is there are the views' likelihood ratio, times the prior odds from how
crowded the micrograph is, less what its neighbours rule out. The odds that it is then a particle
and not junk are a logistic function of how it differs from a typical one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from faintly.core.fourier import wide_blur
from faintly.core.noise import median
from faintly.core.peaks import spaced
from faintly.cryo.picking.auto.crowding import prior_log_odds
from faintly.cryo.picking.auto.exclusion import marginal_log_odds, softplus
from faintly.cryo.picking.auto.search import Search
from faintly.cryo.picking.segmentation import Segmentation
from faintly.cryo.picking.shrink import sparse_sample
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.picking import Appearance

Column = FloatArray | float


class Features(NamedTuple):
    """What tells a particle from junk."""

    weakness: Column  # log of the match over this micrograph's typical one, where it is lower
    strength: Column  # and where it is higher
    centre: Column  # the network's log odds of a particle's centre
    size: Column  # the network's log size
    density: Column  # log of the finely blurred image: ice is denser
    roughness: Column  # log of the power within the particle's reach
    clutter: Column  # log of the power within a few diameters


# Log odds for each unit. One set, tuned on seven public specimens, with and without added noise.
JUNK_WEIGHTS = np.array(Features(4.2, 3.3, 0.6, 3.2, -0.45, -2.3, -2.3))
# A typical particle's log odds against junk, by the log of the peak excess: the more particles
# there are, the smaller a share of the objects junk is.
_TYPICAL_LOG_ODDS = np.log([0.2, 0.35, 1.0]), (2.8, 3.0, 5.5)
# Matches above this are learnt from. Pure noise has a median of `_NOISE_TYPICAL` among them.
LEAST_LOG_RATIO, _NOISE_TYPICAL = 2.8, 3.6
_PLAIN_LOG_RATIO = 8.0  # from here on, that selection no longer biases the median
_LOG_RATIO_NOISE = 3.0  # added before two matches are compared, as faint ones differ by chance
_SAMPLE_WEIGHT = 10  # matches that the sample counts for, beside a micrograph's own
_CLUTTER_CELLS = 7
_HIGHEST_LOG_RATIO = 12.0  # plainer particles are scaled to this, so that overlap still costs more
_WEAK = -0.3  # as a `weakness`
CLOSEST_SHARE = 0.75  # of the spacing: no two picks are closer
_SCORE_UNIT_LOG_ODDS = 3.0


@dataclass(frozen=True, eq=False)
class Judged:
    """A search's matches, with the log odds that something is `present` and its `features`."""

    search: Search
    present: FloatArray
    features: FloatArray

    def log_odds(self, appearance: Appearance) -> FloatArray:
        """Return the log odds that each match is a wanted particle."""
        peaks, _, against = self.search.matches
        usual = appearance.typical_features
        if usual is None:
            usual = typical_features(self.features[self.search.clear & (self.present > 0)])
        unusual = self.features - usual
        no_junk = unusual @ JUNK_WEIGHTS + _typical_log_odds(appearance)
        log_odds = _all_of(self.present, no_junk, peaks.score - against)
        if appearance.correction is None:
            return log_odds
        return log_odds + appearance.correction[0] + unusual @ appearance.correction[1:]

    def overlaps(self, log_odds: FloatArray, appearance: Appearance) -> BoolArray:
        """Mark the matches that a likelier one leaves no room for."""
        search, peaks = self.search, self.search.matches.peaks
        order, marked = np.lexsort((-log_odds, ~search.clear)), np.empty(len(log_odds), bool)
        closest_px = CLOSEST_SHARE * appearance.spacing * search.image.diameter_px
        marked[order] = ~spaced(peaks.x[order], peaks.y[order], closest_px)
        return marked


def judge(search: Search, appearance: Appearance) -> Judged:
    """Weigh each match against noise and its neighbours, and measure its features."""
    peaks, _, against = search.matches
    typical, clear = _typical_here(search, appearance), search.clear
    present = np.logaddexp(peaks.score, against) + prior_log_odds(search, appearance)
    present *= min(1, _HIGHEST_LOG_RATIO / typical)
    spacing_px = appearance.spacing * search.image.diameter_px
    present[clear] = marginal_log_odds(peaks._replace(score=present).take(clear), spacing_px)
    return Judged(search, present, _features(search, typical))


def scores(judged: Judged, appearance: Appearance) -> tuple[FloatArray, BoolArray]:
    """Return scores, 0 at the cutoff and about 1 for a plain particle, and which matches overlap
    a likelier one. Those, and the masked, stay under the cutoff in their own order.
    """
    log_odds = judged.log_odds(appearance)
    score = (log_odds - appearance.cutoff_log_odds) / _SCORE_UNIT_LOG_ODDS
    overlaps = judged.overlaps(log_odds, appearance)
    lowered = np.minimum(score, 0) - 0.2 / (1 + np.maximum(score, 0))
    return np.where(overlaps | ~judged.search.clear, lowered, score), overlaps


def typical_features(features: FloatArray) -> FloatArray:
    """Return the median features of those matches that are not much weaker than is typical."""
    features = features[features[:, 0] > _WEAK]
    return np.median(features, axis=0) if len(features) else np.zeros(len(JUNK_WEIGHTS))


def best_cutoff(log_odds: FloatArray) -> float:
    """Return the log odds that give the highest expected F1, which is twice their probability."""
    chances = -np.sort(-expit(log_odds))
    f1 = 2 * np.cumsum(chances) / (np.arange(1, len(chances) + 1) + chances.sum())
    chance = max(f1.max(initial=0), 0.5) / 2
    return float(np.log(chance / (1 - chance)))


def typical_ratio(log_ratios: FloatArray) -> float:
    """Return the median log likelihood ratio of the particles among some matches."""
    ordered = np.sort(log_ratios[log_ratios > LEAST_LOG_RATIO])
    if not len(ordered):
        return _NOISE_TYPICAL
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    for _ in range(3):
        above = ordered[ordered > faintest_learnt(typical)]
        typical = above[len(above) // 2]
    return float(typical)


def faintest_learnt(typical: float) -> float:
    """Return the log ratio down to which matches are learnt from: a rare view may be faint."""
    return float(np.clip(typical / 4, LEAST_LOG_RATIO, 7))


def _plainness(typical: float) -> float:
    """Return 0 for particles that match no better than selected noise, up to 1 for plain ones."""
    return float(np.interp(typical, (_NOISE_TYPICAL + 0.8, _PLAIN_LOG_RATIO), (0, 1)))


def _typical_log_odds(appearance: Appearance) -> float:
    """Return a typical particle's log odds against junk. Only plain ones are counted for it."""
    crowding, log_odds = _TYPICAL_LOG_ODDS
    if appearance.peak_excess is None:
        return log_odds[1]
    counted = float(np.interp(np.log(appearance.peak_excess + 1e-3), crowding, log_odds))
    return log_odds[1] + (counted - log_odds[1]) * _plainness(appearance.typical_log_ratio)


def _typical_here(search: Search, appearance: Appearance) -> float:
    """Defocus and ice thickness make a whole micrograph's particles plainer or fainter."""
    peaks, typical = search.matches.peaks, appearance.typical_log_ratio
    sure = peaks.take(search.clear & (peaks.score > max(LEAST_LOG_RATIO, 0.38 * typical)))
    sure = sure.take(spaced(sure.x, sure.y, search.image.diameter_px / 2))
    return float(np.median(np.append(sure.score, [typical] * _SAMPLE_WEIGHT)))


def _features(search: Search, typical: float) -> FloatArray:
    image, peaks, seen = search.image, search.matches.peaks, search.survey.segmentation
    strength = np.log(
        (np.maximum(peaks.score, -2) + _LOG_RATIO_NOISE) / (typical + _LOG_RATIO_NOISE)
    )
    cells = seen.cells(peaks.row, peaks.column)
    sound = ~seen.sampled(image.ignored)
    power = seen.density**2 * sound * _rescaling(seen, sound)
    clutter = wide_blur(np.where(sound, power, power.sum() / max(sound.sum(), 1)), _CLUTTER_CELLS)
    columns = Features(
        weakness=np.minimum(strength, 0) * _plainness(typical),
        strength=np.maximum(strength, 0),
        centre=seen.at(seen.maps["centre"], peaks.x, peaks.y) * _plainness(typical + 2),
        size=seen.maps["log_size"][cells],
        density=np.arcsinh(search.survey.blurred[0][cells]),
        roughness=np.log(image.roughness[peaks.row, peaks.column]),
        clutter=np.log(np.maximum(clutter[cells], 0.01)),
    )
    return np.column_stack(columns)


def _rescaling(seen: Segmentation, sound: BoolArray) -> float:
    """Return the power of all that was recorded over that of the sound part. Dark foil is quiet."""
    power, parts = sparse_sample(seen.density) ** 2, map(sparse_sample, (~seen.blank, sound))
    whole, own = (median(np.append(power[part], 0)) for part in parts)
    return min(whole / own, 1) if own else 1


def _all_of(*log_odds: FloatArray) -> FloatArray:
    """Return the log odds that several independent things all hold."""
    log_chance = -sum(softplus(-each) for each in log_odds) - 1e-12
    return log_chance - np.log(-np.expm1(log_chance))
