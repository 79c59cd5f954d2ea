"""Judge another picker's coordinates by our own candidates."""

from dataclasses import replace

import numpy as np

from faintly.cryo.ranking_pool import nearest_candidate
from faintly.model.arrays import FloatArray
from faintly.model.picking import Candidates, Reason


def judged(points: FloatArray, ours: Candidates) -> Candidates:
    """Give each row of x and y, unmoved, the score and the reason of the candidate it lies on."""
    nearest = nearest_candidate(ours, points)
    # An index of -1 takes the value that is appended for points on no candidate.
    score = np.r_[ours.score, ours.score.min(initial=0) - 1][nearest]
    reason = np.r_[ours.reason, Reason.LOW_SCORE][nearest].astype(np.uint8)
    cells = np.rint(ours.image.to_small(points[:, ::-1])).astype(np.intp)
    row, column = np.clip(cells, 0, np.array(ours.junk.shape) - 1).T
    reason[ours.junk[row, column] & (nearest < 0)] = Reason.JUNK
    order = np.argsort(-score, kind="stable")
    x, y = points[order].T
    return replace(ours, x=x, y=y, score=score[order], reason=reason[order])
