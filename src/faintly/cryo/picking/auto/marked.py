"""A sample's matches, with what the user's marks say of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faintly.core.peaks import Peaks, inset_px
from faintly.cryo.picking.auto.learning import Batch
from faintly.cryo.picking.auto.scoring import judge
from faintly.cryo.picking.marking import nearest_within
from faintly.cryo.picking.segmentation import peaks_at
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.marks import BAD, GOOD, UNLABELLED_BORDER, Marks
from faintly.model.picking import MARK_REACH, Appearance


class Marked(NamedTuple):
    """One micrograph's matches that could be picks. `mark` is GOOD, BAD or 0."""

    log_odds: FloatArray
    features: FloatArray
    view: IntArray
    mark: IntArray


def placed(batch: Batch, marks: Sequence[Marks], kind: int) -> list[Peaks]:
    """Return each micrograph's marks of one kind, as peaks in its small copy."""
    peaks = []
    for survey, each in zip(batch.surveys, marks, strict=True):
        image = survey.prepared.image
        x, y = image.to_small(each.good if kind == GOOD else each.bad).T
        peaks.append(peaks_at(x, y, np.ones(len(x)), image.pixels.shape))
    return peaks


def marked_matches(batch: Batch, appearance: Appearance, marks: Sequence[Marks]) -> list[Marked]:
    """Search the sample, and lay the marks on the matches that are unmasked and overlap none."""
    found = []
    for search, each in zip(batch.searches(appearance), marks, strict=True):
        judged, image = judge(search, appearance), search.survey.prepared.image
        log_odds, diameter_px = judged.log_odds(appearance), search.image.diameter_px
        rows = np.flatnonzero(search.clear & ~judged.overlaps(log_odds, appearance))
        peaks, mark = search.matches.peaks.take(rows), np.zeros(len(rows), np.int8)
        if each.complete:
            inside_px = inset_px(peaks.x, peaks.y, image.pixels.shape)
            mark[inside_px > UNLABELLED_BORDER * diameter_px] = BAD
        for kind, points in ((BAD, each.bad), (GOOD, each.good)):
            on = nearest_within(
                image.to_small(points), np.c_[peaks.x, peaks.y], MARK_REACH * diameter_px
            )
            mark[on[on >= 0]] = kind
        found.append(Marked(log_odds[rows], judged.features[rows], search.matches.view[rows], mark))
    return found
