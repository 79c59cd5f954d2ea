"""Which candidates a user's marks lie on, and the last word that those have."""

from dataclasses import replace

import numpy as np

from faintly.core.peaks import close_pairs
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.marks import Marks
from faintly.model.picking import MARK_REACH, Candidates, Reason

_SAME_PARTICLE_DIAMETERS = 0.45


def nearest_within(points: FloatArray, centres: FloatArray, reach_px: float) -> IntArray:
    """Return the nearest of `centres` to each point, or -1. Both are rows of x and y."""
    both = np.concatenate([points, centres]).astype(np.float64)
    point, centre = close_pairs(both[:, 0], both[:, 1], reach_px)
    across = (point < len(points)) & (centre >= len(points))
    point, centre = point[across], centre[across]
    order = np.argsort(np.hypot(*(both[point] - both[centre]).T), kind="stable")
    found, first = np.unique(point[order], return_index=True)
    nearest = np.full(len(points), -1)
    nearest[found] = centre[order][first] - len(points)
    return nearest


def nearest_candidate(candidates: Candidates, points: FloatArray) -> IntArray:
    """Return the candidate that each row of x and y lies on, or -1."""
    centres = np.column_stack([candidates.x, candidates.y])
    return nearest_within(points, centres, MARK_REACH * candidates.diameter_px)


def overruled(candidates: Candidates, marks: Marks) -> Candidates:
    """Keep a pick at each good mark, whatever the mask and the score, and none at a bad one.

    A good mark that lies on no pick becomes one itself.
    """
    picks, others = candidates.take(candidates.kept), candidates.take(~candidates.kept)
    centres, diameter_px = np.c_[picks.x, picks.y], candidates.diameter_px
    on = nearest_candidate(picks, marks.good)
    shared = np.delete(np.arange(len(on)), np.unique(on, return_index=True)[1])
    added = np.unique(marks.good[(on < 0) | np.isin(np.arange(len(on)), shared)], axis=0)
    unwanted = nearest_within(centres, marks.bad, MARK_REACH * diameter_px) >= 0
    displaced = nearest_within(centres, added, _SAME_PARTICLE_DIAMETERS * diameter_px) >= 0
    reason = np.select([displaced, unwanted], [Reason.OVERLAP, Reason.UNLIKE_EXAMPLES], Reason.KEPT)
    reason[on[on >= 0]] = Reason.KEPT
    score = np.where(reason == Reason.KEPT, picks.score, -0.01)
    # An added pick takes the place, and the view, of the candidate under it.
    under = nearest_candidate(others, added)
    assert picks.view is not None
    assert others.view is not None
    added_view = np.append(others.view, 0)[under]
    others = others.take(~np.isin(np.arange(len(others.x)), under))
    merged = replace(
        candidates,
        x=np.r_[picks.x, added[:, 0], others.x],
        y=np.r_[picks.y, added[:, 1], others.y],
        score=np.r_[
            score, np.full(len(added), np.median(picks.score) if len(score) else 1), others.score
        ],
        reason=np.r_[reason, np.full(len(added), Reason.KEPT), others.reason].astype(np.uint8),
        view=np.r_[picks.view, added_view, others.view],
    )
    return merged.take(np.argsort(-merged.score, kind="stable"))
