"""Pick one micrograph with a model, by any method.

Only the method in hand is imported, as start-up is a good part of a short run.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.picking.dog import FILTER_SCALE, doglfc_map
from faintly.cryo.picking.marking import overruled
from faintly.cryo.picking.shrink import Prepared, prepare
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.marks import Marks
from faintly.model.micrograph import Ctf, Micrograph
from faintly.model.picking import (
    CUT_BY_EDGE,
    Assessment,
    Candidates,
    PickModel,
    PickSettings,
    Reason,
    limited,
)

_OVERLAP = 0.2


class Found(NamedTuple):
    """Peaks in the small copy, best first, and what is masked there."""

    peaks: Peaks
    junk: BoolArray
    overlaps: BoolArray | None = None
    view: IntArray | None = None
    assessment: Assessment | None = None


def pick_micrograph(
    micrograph: Micrograph,
    model: PickModel,
    settings: PickSettings,
    ctf: Ctf | None = None,
    marks: Marks | None = None,
) -> Candidates:
    """Return one micrograph's candidates. With `auto`, the user's `marks` outrank all else."""
    diameter_px = model.diameter.middle_px(micrograph.pixel_size_a)
    prepared = prepare(micrograph.pixels, diameter_px=diameter_px, bright=model.bright)
    spacing_px = spacing_for(prepared, model, settings, micrograph.pixel_size_a)
    if model.appearance is not None:
        from faintly.cryo.picking.auto.picking import learnt_peaks

        given_px = None if settings.overlap is None else spacing_px
        found = learnt_peaks(prepared, model.appearance, given_px)
    else:
        found = Found(
            filter_peaks(prepared, model, spacing_px, micrograph.pixel_size_a, ctf), prepared.blank
        )
        if not model.found_particles:
            from faintly.cryo.picking.auto.picking import masked

            found = masked(found.peaks, prepared)
    peaks, image = found.peaks, prepared.image
    x, y, reason = (
        image.to_full(peaks.x),
        image.to_full(peaks.y),
        _reasons(found, prepared, model, settings),
    )
    candidates = Candidates(
        x, y, peaks.score, reason, diameter_px, image, found.junk, found.view, found.assessment
    )
    if marks is not None and model.appearance is not None:
        candidates = overruled(candidates, marks)
    reason = limited(candidates.reason, candidates.score, settings.max_picks)
    return replace(candidates, reason=reason)


def spacing_for(
    prepared: Prepared, model: PickModel, settings: PickSettings, pixel_size_a: float | None
) -> float:
    """Return how close two picks may come in the small copy, by the diameter and the overlap."""
    smallest_px = (settings.diameter or model.diameter).to_px(pixel_size_a, "A")[0]
    overlap = _OVERLAP if settings.overlap is None else settings.overlap
    return (1 - overlap) * smallest_px / prepared.image.step_px


def filter_peaks(
    prepared: Prepared,
    model: PickModel,
    spacing_px: float,
    pixel_size_a: float | None,
    ctf: Ctf | None = None,
) -> Peaks:
    """Return the peaks of a difference of Gaussians, or of the correlation with templates."""
    response = _response(prepared, model, pixel_size_a, ctf)
    if model.method != "doglfc-centred":
        return find_peaks(response, threshold=0, min_distance_px=spacing_px)
    from faintly.cryo.picking.centring import centred

    peaks = find_peaks(response, threshold=0)
    return centred(prepared.image.pixels, peaks, prepared.diameter_px, spacing_px)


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


def _reasons(
    found: Found, prepared: Prepared, model: PickModel, settings: PickSettings
) -> IntArray:
    peaks = found.peaks
    threshold = model.threshold if settings.threshold is None else settings.threshold
    reason = np.full(len(peaks.x), Reason.KEPT, np.uint8)
    reason[_at_edge(peaks, prepared)] = Reason.EDGE
    reason[peaks.score < threshold] = Reason.LOW_SCORE
    if found.overlaps is not None:
        reason[found.overlaps] = Reason.OVERLAP
    reason[(found.junk & ~prepared.blank)[peaks.row, peaks.column]] = Reason.JUNK
    if not model.found_particles:
        reason[:] = Reason.NO_PARTICLES
    return reason


def _at_edge(peaks: Peaks, prepared: Prepared) -> BoolArray:
    reach_px = round(CUT_BY_EDGE * prepared.diameter_px)
    outside = np.pad(prepared.blank, reach_px, constant_values=True)
    steps = reach_px * np.array([(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)])
    return outside[peaks.row + steps[:, :1], peaks.column + steps[:, 1:]].any(axis=0)
