"""Judge another picker's coordinates by our own candidates."""

from dataclasses import replace

import numpy as np

from faintly.cryo.picking.marking import nearest_candidate
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.picking import Candidates, Reason


def judged(points: FloatArray, ours: Candidates) -> Candidates:
    """Give each row of x and y, unmoved, the score and the reason of the candidate it lies on."""
    ours = ours.take(ours.reason != Reason.OVERLAP)
    nearest = nearest_candidate(ours, points)
    _drop_repeats(nearest, points, ours)
    # An index of -1 takes the value that is appended for points on no candidate.
    score = np.r_[ours.score, ours.score.min(initial=0) - 1][nearest]
    reason = np.r_[ours.reason, Reason.LOW_SCORE][nearest].astype(np.uint8)
    cells = np.rint(ours.image.to_small(points[:, ::-1])).astype(np.intp)
    row, column = np.clip(cells, 0, np.array(ours.junk.shape) - 1).T
    reason[ours.junk[row, column] & (nearest < 0)] = Reason.JUNK
    view = None if ours.view is None else np.append(ours.view, 0)[nearest]
    theirs = replace(ours, x=points[:, 0], y=points[:, 1], score=score, reason=reason, view=view)
    return theirs.take(np.argsort(-score, kind="stable"))


def _drop_repeats(nearest: IntArray, points: FloatArray, ours: Candidates) -> None:
    """Leave each candidate only the closest of the points that lie on it."""
    rows = np.flatnonzero(nearest >= 0)
    gaps_px = np.hypot(*(points[rows] - np.c_[ours.x, ours.y][nearest[rows]]).T)
    rows = rows[np.argsort(gaps_px, kind="stable")]
    nearest[np.delete(rows, np.unique(nearest[rows], return_index=True)[1])] = -1
