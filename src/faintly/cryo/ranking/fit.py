"""Learn a ranker from a pool of windows. The work is bounded, however large the pool."""

from dataclasses import replace

import numpy as np

from faintly.cryo.ranking.affinity import Landmarks, affinity_rank
from faintly.cryo.ranking.kernel_fit import (
    Bumps,
    logistic_weights,
    preference,
    probability,
    similarity,
)
from faintly.cryo.ranking.pool import Pool, some
from faintly.cryo.ranking.ranker import Group, Ranker, RankOdds
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.marks import BAD, GOOD

LANDMARKS = 2000
_FEWEST_LANDMARKS = 20
_FEWEST_EXAMPLES = 3
_MOST_FITTED, _MOST_STEADIED = 800, 10_000
_FEWEST_NEAR_PEERS, _MOST_PEERS = 30, 400
_CLEAR_LOG_ODDS = 1.5
# AffinityRank's weight beside the picker: self-seeded, from typical examples, and from examples
# that are plainly of one kind among several.
_SELF_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.6, 0.15, 0.75
_PREFERENCE_GAIN = 40.0
# Prior variances of the correction's log odds, and the number of bad marks that earns half of them.
_LOCAL_VARIANCE, _LEVEL_VARIANCE, _HALF_TRUST = 50.0, 1.0, 5
_GENTLE_VARIANCE = 2.0
# Marks show two kinds if there are so many of each, and so large a share can be told by the rest.
_FEWEST_OF_A_KIND, _KIND_ACCURACY, _KIND_VARIANCE = 5, 0.85, 200.0
# AffinityRank's weight then, and what takes back the picks that it adds. From KLH's labels.
_KIND_SHARE, _KIND_OFFSET = 0.3, -0.45
_JUNK_ANCHORS_PER_MARK = 40
_CUTOFF_ANCHORS_PER_MARK, _MOST_CUTOFF_ANCHORS = 10, 200
# The median pick's log odds on the scale of RankOdds, and how unsure one example leaves the cutoff.
_MEDIAN_LOG_ODDS, _DOUBT_LOG_ODDS = 2.35, 5.0


def fit_ranker(pool: Pool, *, complete: bool = False) -> Ranker:
    """Learn from a pool that has candidates. With no marks, it seeds itself from their scores.

    `complete` says that the marks cover whole micrographs, and so are a fair sample.
    """
    scored, wanted, marked = ~np.isnan(pool.score), _wanted(pool), bool(pool.mark.any())
    odds = RankOdds.fit(pool.score[scored], int(wanted.sum()))
    picker = np.where(scored, odds.at(pool.score), 0)
    groups, pool = _standardised(pool)
    seeds, affinity = _seeds(pool, picker), picker.copy()
    for index, group in groups.items():
        own = pool.group == index
        if landmarks := _landmarks(pool, seeds, own):
            places = landmarks.at(pool.features[own])
            group_odds = RankOdds.fit(places, int(wanted[own].sum()))
            groups[index] = replace(group, landmarks=landmarks, odds=group_odds)
            affinity[own] = group_odds.at(places)
    ranker = Ranker(odds, groups, _LEAST_SHARE if marked else _SELF_SHARE, marked)
    ranker = _with_preference(ranker, pool, picker, _PREFERENCE_GAIN)

    def corrected(ranker: Ranker, variance: float) -> tuple[Ranker, float]:
        ranker = replace(
            ranker, offset=_offset(ranker, pool, picker, affinity, float(wanted.mean()))
        )
        if not (pool.mark == BAD).any():
            return ranker, 0.0
        prior = ranker.combined(pool.features, picker, affinity)
        correction, evidence = _correction(pool, prior, variance, complete)
        return replace(ranker, correction=correction), evidence

    if not complete and (kind := _kind(pool, picker)):
        # The kind's odds take the place of the rest, which would also hold the number of picks.
        return Ranker(odds, groups, _KIND_SHARE, marked, _KIND_OFFSET, kind=kind)
    if not complete:
        return corrected(
            _with_preference(ranker, pool, picker, -_PREFERENCE_GAIN), _LOCAL_VARIANCE
        )[0]
    # The correction does the preferences' work, and better. Where the labels mostly agree with
    # the picker, a free one would only learn their gaps.
    free = replace(ranker, preferences=())
    gentle = replace(free, affinity_share=_LEAST_SHARE)
    fits = corrected(free, _LOCAL_VARIANCE), corrected(gentle, _GENTLE_VARIANCE)
    ranker = max(fits, key=lambda fit: fit[1])[0]
    return _steadied(ranker, pool, picker, affinity) if ranker.correction else ranker


def _kind(pool: Pool, picker: FloatArray) -> Bumps | None:
    """Return the log odds of the good marks' kind, if the bad ones are picks of a common other."""
    good, bad = (some((pool.mark == kind) & (picker > 0), _MOST_PEERS) for kind in (GOOD, BAD))
    if min(len(good), len(bad)) < _FEWEST_OF_A_KIND:
        return None
    features, is_good = pool.features[np.r_[good, bad]], np.arange(len(good) + len(bad)) < len(good)
    kernel = _KIND_VARIANCE * similarity(features, features)
    # Each mark is judged by the others, to see whether they are two kinds at all.
    others = kernel - np.diag(kernel.diagonal())
    nearer_good = others[:, is_good].sum(axis=1) / (len(good) - is_good) > others[:, ~is_good].sum(
        axis=1
    ) / (len(bad) - ~is_good)
    if np.mean(nearer_good == is_good) < _KIND_ACCURACY:
        return None
    weights = logistic_weights(kernel, is_good.astype(float), np.zeros(len(is_good)))[0]
    return Bumps(features, _KIND_VARIANCE * weights)


def _wanted(pool: Pool) -> BoolArray:
    """Mark what the picker kept, and more if it rejected most of the examples."""
    scores = pool.score[(pool.mark == GOOD) & ~np.isnan(pool.score)]
    if len(scores) < _FEWEST_EXAMPLES:
        return pool.passed
    return pool.passed | (pool.score >= np.median(scores))


def _offset(
    ranker: Ranker, pool: Pool, picker: FloatArray, affinity: FloatArray, wanted_share: float
) -> float:
    """Hold the number of picks: averaging two rankings loses some, and preferring may add some."""
    blend = replace(ranker, preferences=()).combined(pool.features, picker, affinity)
    preferred = ranker.combined(pool.features, picker, affinity)
    cutoffs = np.quantile([blend, preferred], 1 - wanted_share, axis=1)
    return float(np.clip(-cutoffs.max(), -1, 1))


def _steadied(ranker: Ranker, pool: Pool, picker: FloatArray, affinity: FloatArray) -> Ranker:
    """Move the cutoff to its usual distance below the median pick, if few examples placed it.

    Where one micrograph's labels put it depends on how clear that micrograph's particles are.
    """
    rows = some(~pool.beside_marks, _MOST_STEADIED)
    log_odds = ranker.combined(pool.features[rows], picker[rows], affinity[rows])
    examples = int(np.count_nonzero(pool.mark == GOOD))
    cutoff, doubt = 0.0, _DOUBT_LOG_ODDS / np.sqrt(max(examples, 1))
    for _ in range(3):
        picks = log_odds[log_odds > cutoff]
        if len(picks) <= max(examples, _FEWEST_EXAMPLES):
            break
        cutoff = float(np.clip(np.median(picks) - _MEDIAN_LOG_ODDS, -doubt, doubt))
    return replace(ranker, offset=ranker.offset - cutoff)


def _standardised(pool: Pool) -> tuple[dict[int, Group], Pool]:
    groups, standard = {}, np.empty_like(pool.features)
    for index in np.unique(pool.group).tolist():
        own = pool.features[pool.group == index]
        groups[index] = Group(own.mean(axis=0), own.std(axis=0) + 1e-3 * (own.std() or 1))
        standard[pool.group == index] = groups[index].standard(own)
    return groups, pool._replace(features=standard)


def _seeds(pool: Pool, picker: FloatArray) -> IntArray:
    """Start from the marks. The picker's best stand in only if no example is a clear particle."""
    clear = (picker[pool.mark == GOOD] > _CLEAR_LOG_ODDS).any()
    return np.where(pool.mark != 0, pool.mark, np.minimum(pool.seed, 0 if clear else GOOD))


def _landmarks(pool: Pool, seeds: IntArray, own: BoolArray) -> Landmarks | None:
    """Run AffinityRank on a sample of one group's unmarked windows, and every group's marks."""
    unmarked = some(own & (pool.mark == 0), LANDMARKS)
    rows = np.concatenate([unmarked, *(some(pool.mark == k, LANDMARKS // 8) for k in (GOOD, BAD))])
    features, positive, negative = pool.features[rows], seeds[rows] == GOOD, seeds[rows] == BAD
    if len(unmarked) < _FEWEST_LANDMARKS or not (positive.any() and negative.any()):
        return None
    # Most features of a faint particle are noise, so those that part the seeds count for more.
    gap = (features[positive].mean(axis=0) - features[negative].mean(axis=0)) ** 2
    weights = np.sqrt(0.5 + np.minimum(gap / (gap.mean() or 1), 4))
    place = affinity_rank(features * weights, positive, negative)
    # Marked windows are left out, so that they are judged as any other is, and can be learnt from.
    return Landmarks(features[: len(unmarked)], place[: len(unmarked)])


def _with_preference(ranker: Ranker, pool: Pool, picker: FloatArray, gain: float) -> Ranker:
    """Favour, or shun, what sets one kind of mark apart from other picks that score as they do.

    Comparing like scores matters because people click the clearest particles: that must not count
    against the faint ones.
    """
    kind = GOOD if gain > 0 else BAD
    examples = some((pool.mark == kind) & ((kind == GOOD) | (picker > 0)), _MOST_PEERS)
    if len(examples) < _FEWEST_EXAMPLES:
        return ranker
    low, high = np.quantile(picker[examples], [0.1, 1]).tolist()
    alike = (picker >= max(low, 0) - 0.5) & (picker <= high + _CLEAR_LOG_ODDS)
    alike &= pool.mark != kind
    # Micrographs differ too, so peers come from the marked ones wherever those hold enough.
    if np.count_nonzero(alike & pool.beside_marks) >= _FEWEST_NEAR_PEERS:
        alike &= pool.beside_marks
    peers = some(alike, _MOST_PEERS)
    if len(peers) < _FEWEST_EXAMPLES:
        return ranker
    bumps, real = preference(pool.features[examples], pool.features[peers])
    # Marks that all lie at the cutoff were chosen for that, and say little about clear picks.
    real *= float(np.clip(high / _CLEAR_LOG_ODDS, 0, 1))
    share = _LEAST_SHARE + (_MOST_SHARE - _LEAST_SHARE) * real
    return replace(
        ranker,
        affinity_share=max(ranker.affinity_share, share if kind == GOOD else 0),
        preferences=(*ranker.preferences, (bumps.times(gain * real), low)),
    )


def _correction(
    pool: Pool, prior: FloatArray, variance: float, complete: bool
) -> tuple[Bumps, float]:
    """Correct the log odds where the marks contradict them, the more freely the more there are."""
    rows = some((pool.mark != 0) & ~(complete & np.isnan(pool.score)), 3 * _MOST_FITTED)
    rows = rows[np.argsort(-prior[rows], kind="stable")[:_MOST_FITTED]]
    anchors = rows[:0] if complete else _anchors(pool, prior)
    target = np.r_[pool.mark[rows] == GOOD, probability(prior[anchors])]
    rows, bad = np.r_[rows, anchors], int(np.count_nonzero(pool.mark == BAD))
    features, trust = pool.features[rows], bad / (bad + _HALF_TRUST)
    kernel = variance * similarity(features, features) + _LEVEL_VARIANCE
    weights, evidence = logistic_weights(trust * kernel, target, prior[rows])
    bumps = Bumps(features, variance * weights, _LEVEL_VARIANCE * float(weights.sum())).times(trust)
    sunk = min(0.0, float(bumps.at(pool.features[anchors]).mean())) if len(anchors) else 0.0
    return replace(bumps, level=bumps.level - sunk * len(anchors) / len(rows)), evidence


def _anchors(pool: Pool, prior: FloatArray) -> IntArray:
    """Choose windows that are to keep their odds, or a few bad marks would lower them all."""
    count = min(_CUTOFF_ANCHORS_PER_MARK * int(np.count_nonzero(pool.mark)), _MOST_CUTOFF_ANCHORS)
    at_cutoff = some((pool.mark == 0) & (np.abs(prior) < 2), count)
    return np.union1d(at_cutoff, _unlike_junk(pool, prior))


def _unlike_junk(pool: Pool, prior: FloatArray) -> IntArray:
    """Choose picks, but not those most like the clear picks that were marked bad."""
    rejected = pool.features[some((pool.mark == BAD) & (prior > _CLEAR_LOG_ODDS), _MOST_PEERS)]
    count = min(_JUNK_ANCHORS_PER_MARK * len(rejected), _MOST_FITTED)
    rows = some((pool.mark == 0) & (prior > -_CLEAR_LOG_ODDS), count)
    if len(rows) == 0:
        return rows
    features = pool.features[rows]
    likeness = similarity(features, rejected).mean(axis=1)
    likeness /= similarity(features, features).mean(axis=1)
    return rows[likeness <= np.quantile(likeness, 0.8)]
