"""Score candidates by the picker, AffinityRank and the user's marks together.

Neither a picker's scores nor AffinityRank's places are odds. Both become log odds through their
rank, with even odds at the rank of the picker's cutoff, and are then averaged. Marks add smooth
corrections, which are what moves the cutoff.
"""

from dataclasses import dataclass, replace

import numpy as np

from faintly.cryo.ranking.affinity import Landmarks
from faintly.cryo.ranking.features import window_features
from faintly.cryo.ranking.kernel_fit import Bumps, probability
from faintly.cryo.ranking.pool import masked, matched_marks, near_edge, passed
from faintly.model.arrays import FloatArray
from faintly.model.marks import BAD, GOOD, Marks
from faintly.model.picking import CUT_BY_EDGE, Candidates, Reason, limited

CUTOFF = 0.5
_FADE_LOG_ODDS = 2.0


@dataclass(frozen=True, eq=False)
class RankOdds:
    """Turns values into log odds: 7 for the best, 0 at the last one wanted, −3.5 twice as far."""

    values: FloatArray
    log_odds: FloatArray

    @classmethod
    def fit(cls, values: FloatArray, wanted: int) -> "RankOdds":
        levels, counts = np.unique(values, return_counts=True)
        above = (len(values) - np.cumsum(counts) + counts / 2) / max(wanted, 0.25)
        return cls(levels, -5 * np.log(np.maximum(above, 0.25 + 0.75 * above)))

    def at(self, values: FloatArray) -> FloatArray:
        return np.interp(values, self.values, self.log_odds)


@dataclass(frozen=True, eq=False)
class Group:
    """One defocus group's features' mean and spread, and AffinityRank's result in it."""

    mean: FloatArray
    spread: FloatArray
    landmarks: Landmarks | None = None
    odds: RankOdds | None = None

    def standard(self, features: FloatArray) -> FloatArray:
        return (features - self.mean) / self.spread

    def log_odds(self, standard: FloatArray, otherwise: FloatArray) -> FloatArray:
        if self.landmarks is None or self.odds is None:
            return otherwise
        return self.odds.at(self.landmarks.at(standard))


@dataclass(frozen=True, eq=False)
class Ranker:
    """What was learnt. Each preference fades out below the picker's log odds that go with it.

    `kind` gives the log odds of the kind that was marked good, against one that was marked bad.
    """

    picker: RankOdds
    groups: dict[int, Group]
    affinity_share: float
    from_marks: bool
    offset: float = 0.0
    preferences: tuple[tuple[Bumps, float], ...] = ()
    correction: Bumps | None = None
    kind: Bumps | None = None

    def log_odds(self, features: FloatArray, score: FloatArray, group: int) -> FloatArray:
        own = self.groups[min(self.groups, key=lambda known: abs(known - group))]
        standard, picker = own.standard(features), self.picker.at(score)
        return self.combined(standard, picker, own.log_odds(standard, picker))

    def combined(
        self, standard: FloatArray, picker: FloatArray, affinity: FloatArray
    ) -> FloatArray:
        total = picker + self.affinity_share * (affinity - picker) + self.offset
        for bumps, lowest in self.preferences:
            total += np.clip(1 + (picker - lowest) / _FADE_LOG_ODDS, 0, 1) * bumps.at(standard)
        if self.correction is not None:
            total += self.correction.at(standard)
        return total if self.kind is None else -np.logaddexp(-total, -self.kind.at(standard))


def rank_candidates(
    ranker: Ranker,
    candidates: Candidates,
    *,
    group: int = 0,
    marks: Marks | None = None,
    threshold: float = CUTOFF,
    max_picks: int | None = None,
) -> Candidates:
    """Return the candidates, in their old order, with new reasons and scores from 0 to 1."""
    features = window_features(candidates.image, candidates.x, candidates.y, candidates.diameter_px)
    log_odds = ranker.log_odds(features, candidates.score, group)
    barred = masked(candidates) | (near_edge(candidates, CUT_BY_EDGE) & ~passed(candidates))
    log_odds[barred] = -np.logaddexp(0, -log_odds[barred]) - 0.5
    # Halving spreads the scores out, so that four decimals keep their order.
    score, mark = probability(log_odds / 2), matched_marks(candidates, marks)[0]
    score = np.select([mark == GOOD, mark == BAD], [(3 + score) / 4, score / 4], score)
    kept = (mark == GOOD) | ((score >= threshold) & ~barred & (mark != BAD))
    unlike = Reason.UNLIKE_EXAMPLES if ranker.from_marks else Reason.LOW_SCORE
    reason = np.select([kept, passed(candidates)], [Reason.KEPT, unlike], candidates.reason)
    return replace(candidates, score=score, reason=limited(reason, score, max_picks))
