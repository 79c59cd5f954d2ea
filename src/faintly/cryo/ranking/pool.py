"""The windows that a ranking learns from, and what the user's marks say of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faintly.core.peaks import inset_px
from faintly.cryo.picking.marking import nearest_candidate
from faintly.cryo.ranking.features import window_features
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.marks import BAD, GOOD, UNLABELLED_BORDER, Marks
from faintly.model.picking import Candidates, Reason

_SEED_SHARE = 0.1


class Pool(NamedTuple):
    """`mark` is GOOD or BAD by the user, `seed` by the picker's score, and 0 is neither.

    A mark that lies on no candidate has a `score` of NaN. `beside_marks` is true throughout
    a marked micrograph.
    """

    features: FloatArray
    score: FloatArray
    passed: BoolArray
    seed: IntArray
    mark: IntArray
    group: IntArray
    beside_marks: BoolArray


def some(chosen: BoolArray, most: int) -> IntArray:
    """Return the rows that are chosen, or a seeded sample of them."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:most])


def joined(pools: Sequence[Pool]) -> Pool:
    return Pool._make(map(np.concatenate, zip(*pools, strict=True)))


def masked(candidates: Candidates) -> BoolArray:
    """Mark the candidates that were rejected for where they lie, which no ranking changes."""
    return np.isin(candidates.reason, (Reason.JUNK, Reason.EDGE, Reason.OVERLAP))


def passed(candidates: Candidates) -> BoolArray:
    """Mark the candidates that reached the picker's cutoff."""
    return np.isin(candidates.reason, (Reason.KEPT, Reason.MAX_PICKS))


def near_edge(candidates: Candidates, diameters: float) -> BoolArray:
    edge_px = inset_px(candidates.x, candidates.y, candidates.image.full_shape)
    return edge_px < diameters * candidates.diameter_px


def pool_of(candidates: Candidates, marks: Marks | None, group: int) -> Pool:
    """Return one micrograph's unmasked candidates, and any marks that lie on none."""
    mark, strays, stray_mark = matched_marks(candidates, marks)
    used, count = ~masked(candidates), len(strays)
    x, y = np.r_[candidates.x[used], strays[:, 0]], np.r_[candidates.y[used], strays[:, 1]]
    score, over = candidates.score[used], passed(candidates)[used]
    share = (np.argsort(np.argsort(-score, kind="stable")) + 0.5) / max(len(score), 1)
    # An empty micrograph's best are no particles, and a full one's worst may be.
    seed = GOOD * (over & (share < _SEED_SHARE)) + BAD * (~over & (share > 1 - _SEED_SHARE))
    return Pool(
        window_features(candidates.image, x, y, candidates.diameter_px),
        np.r_[score, np.full(count, np.nan)],
        np.pad(over, (0, count)),
        np.pad(seed, (0, count)),
        np.r_[mark[used], stray_mark],
        np.full(len(x), group),
        np.full(len(x), marks is not None),
    )


def matched_marks(
    candidates: Candidates, marks: Marks | None
) -> tuple[IntArray, FloatArray, IntArray]:
    """Return each candidate's mark, and the positions and kinds of the marks that are left over."""
    mark = np.zeros(len(candidates.x), np.int8)
    if marks is None:
        return mark, np.empty((0, 2)), mark[:0]
    if marks.complete:
        mark[~near_edge(candidates, UNLABELLED_BORDER)] = BAD
    points = np.concatenate([marks.good, marks.bad])
    kinds = np.repeat(np.array([GOOD, BAD], np.int8), [len(marks.good), len(marks.bad)])
    nearest = nearest_candidate(candidates, points)
    mark[nearest[nearest >= 0]] = kinds[nearest >= 0]
    return mark, points[nearest < 0], kinds[nearest < 0]
