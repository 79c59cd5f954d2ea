"""Pick one micrograph with a model, by any method.

Only the method in hand is imported, as start-up is a good part of a short run.
"""

import numpy as np

from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.picking.dog import FILTER_SCALE, doglfc_map
from faintly.cryo.picking.shrink import Prepared, prepare
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.marks import Marks
from faintly.model.micrograph import Ctf, Micrograph
from faintly.model.picking import (
    CUT_BY_EDGE,
    Appearance,
    Candidates,
    PickModel,
    PickSettings,
    Reason,
    limited,
)

_OVERLAP = 0.2


def pick_micrograph(
    micrograph: Micrograph,
    model: PickModel,
    settings: PickSettings,
    ctf: Ctf | None = None,
    marks: Marks | None = None,
) -> Candidates:
    diameter_px = model.diameter.middle_px(micrograph.pixel_size_a)
    prepared = prepare(micrograph.pixels, diameter_px=diameter_px, bright=model.bright)
    peaks, junk = find_candidates(prepared, model, settings, micrograph.pixel_size_a, ctf)
    image = prepared.image
    reason = _reasons(peaks, junk, prepared, model, settings)
    x, y = image.to_full(peaks.x), image.to_full(peaks.y)
    return Candidates(x, y, peaks.score, reason, diameter_px, image, junk)


def find_candidates(
    prepared: Prepared,
    model: PickModel,
    settings: PickSettings,
    pixel_size_a: float | None,
    ctf: Ctf | None = None,
) -> tuple[Peaks, BoolArray]:
    """Return peaks in the small copy, and what is masked there."""
    smallest_px = (settings.diameter or model.diameter).to_px(pixel_size_a, "A")[0]
    overlap = _OVERLAP if settings.overlap is None else settings.overlap
    spacing_px = (1 - overlap) * smallest_px / prepared.image.step_px
    if model.appearance is not None:
        given_px = None if settings.overlap is None else spacing_px
        return _learnt_peaks(prepared, model.appearance, model.bright, given_px)
    response = _response(prepared, model, pixel_size_a, ctf)
    if model.method == "doglfc-centred":
        from faintly.cryo.picking.centring import centred

        peaks = find_peaks(response, threshold=0)
        peaks = centred(prepared.image.pixels, peaks, prepared.diameter_px, spacing_px)
    else:
        peaks = find_peaks(response, threshold=0, min_distance_px=spacing_px)
    return peaks, prepared.blank if model.found_particles else _all_junk(prepared, model.bright)


def _response(
    prepared: Prepared, model: PickModel, pixel_size_a: float | None, ctf: Ctf | None
) -> FloatArray:
    image, step_px = prepared.image.pixels, prepared.image.step_px
    if not len(model.templates):
        scale = (model.filter_scale or FILTER_SCALE) / 2 / step_px
        low_px, high_px = model.diameter.to_px(pixel_size_a, "A")
        radii_px = low_px * scale, high_px * scale
        return doglfc_map(image, radii_px=radii_px, disk=model.method != "dog")
    from faintly.cryo.picking.templates import match_templates, seen_through

    templates = model.templates
    if model.method == "template" and ctf and pixel_size_a:
        templates = seen_through(templates, ctf, prepared.diameter_px * step_px * pixel_size_a)
    return match_templates(image, templates, prepared.diameter_px)


def _all_junk(prepared: Prepared, bright: bool) -> BoolArray:
    """Where there are no particles, whatever stands out is junk."""
    from faintly.cryo.picking.auto.search import survey
    from faintly.cryo.picking.auto.seeding import STRICTEST_LIMITS

    return survey(prepared, bright=bright).junk(STRICTEST_LIMITS)


def _learnt_peaks(
    prepared: Prepared, appearance: Appearance, bright: bool, spacing_px: float | None
) -> tuple[Peaks, BoolArray]:
    from faintly.cryo.picking.auto.scoring import scores
    from faintly.cryo.picking.auto.search import search, survey

    found = search(survey(prepared, bright=bright), appearance, spacing_px)
    score, rim = scores(found, appearance)
    junk, reach_px = found.image.ignored.copy(), int(0.25 * prepared.diameter_px)
    for row, column in zip(found.peaks.row[rim], found.peaks.column[rim], strict=True):
        top, left = max(row - reach_px, 0), max(column - reach_px, 0)
        junk[top : row + reach_px + 1, left : column + reach_px + 1] = True
    return found.peaks._replace(score=score).take(np.argsort(-score, kind="stable")), junk


def _reasons(
    peaks: Peaks, junk: BoolArray, prepared: Prepared, model: PickModel, settings: PickSettings
) -> IntArray:
    threshold = model.threshold if settings.threshold is None else settings.threshold
    reason = np.full(len(peaks.x), Reason.KEPT, np.uint8)
    reason[_at_edge(peaks, prepared)] = Reason.EDGE
    reason[peaks.score < threshold] = Reason.LOW_SCORE
    reason[(junk & ~prepared.blank)[peaks.row, peaks.column]] = Reason.JUNK
    if not model.found_particles:
        reason[:] = Reason.NO_PARTICLES
    return limited(reason, peaks.score, settings.max_picks)


def _at_edge(peaks: Peaks, prepared: Prepared) -> BoolArray:
    reach_px = round(CUT_BY_EDGE * prepared.diameter_px)
    outside = np.pad(prepared.blank, reach_px, constant_values=True)
    steps = reach_px * np.array([(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)])
    return outside[peaks.row + steps[:, :1], peaks.column + steps[:, 1:]].any(axis=0)
