"""Pick one micrograph with a learnt appearance, and say what else it holds."""

from dataclasses import replace

import numpy as np

from faintly.core.peaks import Peaks
from faintly.cryo.picking.auto.assessment import assessed
from faintly.cryo.picking.auto.scoring import CLOSEST_SHARE, judge, scores
from faintly.cryo.picking.auto.search import search, whitened
from faintly.cryo.picking.junk import STRICT, survey
from faintly.cryo.picking.picker import Found
from faintly.cryo.picking.resizing import picked
from faintly.cryo.picking.segmentation import peaks_at
from faintly.cryo.picking.shrink import Prepared
from faintly.model.arrays import BoolArray
from faintly.model.picking import Appearance

_HOPELESS_SCORE = -1.5  # a match that overlaps another and scores under this is not listed


def learnt_peaks(prepared: Prepared, appearance: Appearance, closest_px: float | None) -> Found:
    """Return the candidates. `closest_px` overrides how close two picks may come."""
    if closest_px is not None:
        appearance = replace(appearance, spacing=closest_px / CLOSEST_SHARE / prepared.diameter_px)
    seen = survey(prepared)
    found = search(seen, whitened(seen, appearance.mask), appearance)
    score, overlaps = scores(judge(found, appearance), appearance)
    peaks, view, _ = found.matches
    rows = np.argsort(-score, kind="stable")
    rows = rows[(~overlaps | (found.clear & (score > _HOPELESS_SCORE)))[rows]]
    assessment = assessed(seen, appearance, peaks.score[score >= 0])
    x, y = prepared.image.to_small(seen.prepared.image.to_full(np.array([peaks.x, peaks.y])))
    peaks = peaks_at(x, y, score, prepared.blank.shape).take(rows)
    return Found(
        peaks, _junk(found.image.ignored, prepared), overlaps[rows], view[rows], assessment
    )


def masked(peaks: Peaks, prepared: Prepared) -> Found:
    """Return peaks where no particle was learnt, with all that stands out masked."""
    seen = survey(prepared)
    return Found(
        peaks, _junk(seen.junk(STRICT), prepared), assessment=assessed(seen, None, np.empty(0))
    )


def _junk(searched: BoolArray, prepared: Prepared) -> BoolArray:
    return picked(searched, prepared.blank.shape) | prepared.blank
