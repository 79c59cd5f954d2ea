"""Make each method's model from a sample of the micrographs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.core.noise import level_and_spread
from faintly.core.peaks import Peaks
from faintly.cryo.picking.cutoff import balanced_cut, otsu_cut
from faintly.cryo.picking.dog import FILTER_SCALE
from faintly.cryo.picking.picker import filter_peaks, spacing_for
from faintly.cryo.picking.resizing import picked
from faintly.cryo.picking.sample import WHOLE_PX, Sample
from faintly.cryo.picking.shrink import Prepared, negated
from faintly.model.arrays import FloatArray
from faintly.model.length import Length
from faintly.model.marks import Marks
from faintly.model.picking import Assessment, Mask, PickModel, PickSettings

if TYPE_CHECKING:
    from faintly.cryo.picking.references import References

_AREA_PX = 5e5
_MATCHED = 3  # micrographs that references are matched to
_SIGNAL_CHANGE = 1.15
_NOISE_SIGMAS = 4.6
_TEMPLATE_WINDOWS = 30
# What a reference of unknown scale may span, as shares of the given diameter.
_REFERENCE_SPANS = (0.65, 0.75, 0.87, 1.0, 1.15)
_OTHER_SIZE_COST = 0.02  # in correlation, so that a near tie goes to the diameter that was given


def learn_model(
    sample: Sample, settings: PickSettings, references: "References | None" = None
) -> PickModel:
    """Return what the method needs to pick with. References, or members' marks, guide `auto`."""
    if settings.method == "auto" or references is not None:
        from faintly.cryo.picking.auto.modelling import learn_auto

        guided = _marked_by(references, sample, settings) if references else sample
        return replace(learn_auto(guided, settings.diameter), method=settings.method)
    diameter = settings.diameter or _unstated_diameter(sample, None)
    parts, scale = list(sample.middles(diameter, _AREA_PX)), settings.filter_scale or FILTER_SCALE
    model = PickModel(settings.method, diameter, settings.bright, 0.0, filter_scale=scale)
    if settings.method == "doglfc-template":
        model = replace(model, templates=_own_templates(model, sample, parts, settings))
    return replace(model, threshold=_cutoff(model, sample, parts, settings))


def adapt_model(model: PickModel, sample: Sample, settings: PickSettings) -> PickModel:
    """Return a saved model as it is if it suits the sample, and otherwise fitted to it."""
    if model.appearance is None and model.method != "auto":
        return model
    from faintly.cryo.picking.auto.modelling import adapt_auto

    return adapt_auto(model, sample)


def is_in_doubt(model: PickModel, recent: Sequence[Assessment]) -> bool:
    """Tell whether a model is weak, or the latest micrographs are unlike what it expects."""
    if model.signal_sigmas is None or model.doubts or not recent:
        return model.signal_sigmas is None or bool(model.doubts)
    signal = np.median([each.signal_sigmas for each in recent]) / model.signal_sigmas
    missed = sum(each.expected_particles for each in recent) > sum(each.picks for each in recent)
    return missed or not 1 / _SIGNAL_CHANGE < signal < _SIGNAL_CHANGE


def relearn_model(model: PickModel, sample: Sample, settings: PickSettings) -> PickModel | None:
    """Return a new model if it explains the sample far better than `model` does."""
    from faintly.cryo.picking.auto.modelling import adapt_auto, is_far_better, learn_auto

    if model.appearance is not None and model.guided:
        fresh = adapt_auto(model, sample)
    else:
        fresh = learn_auto(sample, settings.diameter)
    return fresh if fresh is not model and is_far_better(fresh, model, sample) else None


def _marked_by(references: "References", sample: Sample, settings: PickSettings) -> Sample:
    """Return the sample with the references' best matches as examples, in a few unmarked ones."""
    from faintly.cryo.picking.junk import survey

    diameter = settings.diameter or _unstated_diameter(sample, references)
    rows = [row for row, member in enumerate(sample.members) if not member.marks][:_MATCHED]
    members = list(sample.members)
    few = replace(sample, members=[members[row] for row in rows])
    if not rows:
        return sample
    parts = list(few.middles(diameter, _AREA_PX))
    model = PickModel("template", diameter, settings.bright, threshold=0.0)
    model = _with_references(model, references, few, parts, settings)
    cutoff, parts = _cutoff(model, few, parts, settings), list(few.middles(diameter, WHOLE_PX))
    for row, part, peaks in zip(rows, parts, _peaks(model, few, parts, settings), strict=True):
        clear = ~picked(survey(part).junk(Mask()), part.blank.shape)[peaks.row, peaks.column]
        points = np.c_[peaks.x, peaks.y][clear & (peaks.score > cutoff)]
        members[row] = replace(members[row], marks=Marks(part.image.to_full(points)))
    return replace(sample, members=members)


def _cutoff(
    model: PickModel, sample: Sample, parts: list[Prepared], settings: PickSettings
) -> float:
    """Cut by Otsu's rule, but above the noise, which is all it splits where particles are few."""
    heights = _scores(model, sample, parts, settings)
    # Compressed, or a few blobs of ice would form the upper group.
    otsu = float(np.sinh(otsu_cut(np.arcsinh(heights))))
    if not len(model.templates):
        whiteness = np.median([_noise_share(part) for part in parts])
        return max(otsu, float(np.interp(whiteness, (0.65, 0.85), (0, _NOISE_SIGMAS))))
    return max(
        otsu, balanced_cut(heights, _scores(model, sample, list(map(negated, parts)), settings))
    )


def _noise_share(part: Prepared) -> float:
    """Return how much of the variance at a particle's scale white noise accounts for."""
    pixels, block = part.image.pixels, max(1, round(0.4 * part.diameter_px))
    fine, coarse = (
        level_and_spread(np.diff(image))[1]
        for image in (pixels[::block], sum_blocks(pixels, block))
    )
    return min(fine * block / (coarse or 1), 1) ** 2


def _unstated_diameter(sample: Sample, references: "References | None") -> Length:
    from faintly.cryo.picking.auto.sizing import learn_particle

    if references and references.pixel_size_a and sample.shortest_side().unit == "A":
        return Length(1, 1, "A").scaled(references.diameter_px() * references.pixel_size_a)
    return learn_particle(sample, None).diameter


def _peaks(
    model: PickModel, sample: Sample, parts: list[Prepared], settings: PickSettings
) -> list[Peaks]:
    return [
        filter_peaks(
            part,
            model,
            spacing_for(part, model, settings, member.pixel_size_a),
            member.pixel_size_a,
            member.ctf,
        )
        for part, member in zip(parts, sample.members[: len(parts)], strict=True)
    ]


def _scores(
    model: PickModel, sample: Sample, parts: list[Prepared], settings: PickSettings
) -> FloatArray:
    return np.concatenate([peaks.score for peaks in _peaks(model, sample, parts, settings)])


def _own_templates(
    model: PickModel, sample: Sample, parts: list[Prepared], settings: PickSettings
) -> FloatArray:
    """Return rotational averages of the best centred windows, past the top 5%, where ice is."""
    from faintly.cryo.picking.centring import rotational_averages

    found = _peaks(replace(model, method="doglfc-centred"), sample, parts, settings)
    averages = np.concatenate([
        rotational_averages(part.image.pixels, peaks, part.diameter_px)
        for part, peaks in zip(parts, found, strict=True)
    ])  # fmt: skip
    scores = np.concatenate([peaks.score for peaks in found])
    likely = int(np.count_nonzero(scores > otsu_cut(scores)))
    return averages[np.argsort(-scores)[likely // 20 : likely][:_TEMPLATE_WINDOWS]]


def _with_references(
    model: PickModel,
    references: "References",
    sample: Sample,
    parts: list[Prepared],
    settings: PickSettings,
) -> PickModel:
    """Scale the references by the pixel sizes or, without them, to whatever matches best."""
    pixel_size_a = sample.members[0].pixel_size_a
    diameter_px = model.diameter.middle_px(pixel_size_a)
    if references.pixel_size_a and pixel_size_a:
        span_px = diameter_px * pixel_size_a / references.pixel_size_a
        return replace(model, templates=references.templates(span_px))
    own_px = references.diameter_px()
    spans_px = [own_px / share for share in _REFERENCE_SPANS]
    if spans_px[-1] < diameter_px < spans_px[0]:
        spans_px.append(diameter_px)  # they may have been cut from these micrographs

    def excess(span_px: float) -> float:
        """Smaller templates match noise better, so compare with the negated images."""
        candidate, best = replace(model, templates=references.templates(span_px)), []
        for signed in (parts[:2], list(map(negated, parts[:2]))):
            scores = np.sort(_scores(candidate, sample, signed, settings))
            best.append(scores[-max(1, len(scores) // 10) :].mean() if len(scores) else 0)
        return best[0] - best[1] - _OTHER_SIZE_COST * abs(np.log(span_px / own_px))

    return replace(model, templates=references.templates(max(spans_px, key=excess)))
