"""Learn the particle that a user's marks show: its size, its views, the mask and the cutoff."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from faintly.core.peaks import Peaks
from faintly.core.scores import precision_recall, ratio
from faintly.cryo.classes.views import VIEW
from faintly.cryo.picking.auto.assessment import FAINT_SIGMAS
from faintly.cryo.picking.auto.exclusion import softplus
from faintly.cryo.picking.auto.kinds import with_kinds
from faintly.cryo.picking.auto.learning import (
    Batch,
    batch_of,
    calibrated,
    first_appearance,
    refined,
    size_of,
    training_set,
)
from faintly.cryo.picking.auto.marked import marked_matches, placed
from faintly.cryo.picking.auto.scanning import examples_diameter
from faintly.cryo.picking.auto.scoring import best_cutoff
from faintly.cryo.picking.auto.sizing import CLOSE_ENOUGH, Learnt
from faintly.cryo.picking.junk import STRICT, sparing
from faintly.cryo.picking.sample import Sample
from faintly.errors import UsageError
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.length import Length
from faintly.model.marks import BAD, GOOD, Marks
from faintly.model.picking import Appearance, Mask

_FEWEST_EXAMPLES = 3
_SEEDED_MARGIN, _LEAST_MARGIN = 4.0, 0.15
_ENOUGH_EXAMPLES = 100  # for views of their own, with no picks added to them
_FEWEST_CHECKED, _CHANCE_CHI_SQUARE = 8, 25.0  # for about eight round coefficients
_SIZING_STEPS = 4
_SCALES = (0.55, 1.75)  # how far from a given diameter the examples may move it
_MASKED_SHARE = 0.08  # of the examples, above which the mask is wrong
# Prior deviations of what labels may add to the log odds: as a constant, and for each deviation of
# a feature.
_LEVEL_DEVIATION, _FEATURE_DEVIATION = 1.0, 0.25
_WORTH_FREEING = 4.0  # nats that the features' weights must gain over the constant alone
# What complete labels' correction must gain in F1, as it suits their own micrographs best: a
# constant, and a term over the root of their number.
_LEAST_GAIN, _CHANCE_GAIN = 0.03, 0.25
_ONE_KIND_LOG_ODDS = 1.2
_ANCHOR_WEIGHT = 60.0  # all unmarked matches together count as this many marks


def taught(sample: Sample, own: Learnt, given: Length | None) -> Learnt:
    """Improve on what was learnt without the marks, which the sample's members carry."""
    best, marks = own, sample.marks
    if (count := sum(len(each.good) for each in marks)) >= _FEWEST_EXAMPLES:
        best, seeded = _sparing_examples(_confirmed(own), marks), _from_examples(sample, given)
        _check_alike(seeded, marks)
        # Views that were made from the examples match them a little too well.
        margin = 1 + max(_SEEDED_MARGIN / count**0.5, _LEAST_MARGIN)
        if best.appearance is None or _agreement(seeded, marks) > margin * _agreement(best, marks):
            best = seeded
    if best.appearance is None:
        return best
    appearance = with_kinds(best.batch, best.appearance, marks)
    return best._replace(appearance=_with_cutoff(best.batch, appearance, marks))


def _confirmed(learnt: Learnt) -> Learnt:
    """Count faint particles in full, now that the user has said that there are some."""
    appearance = learnt.appearance
    if not appearance or appearance.confirmed or appearance.signal_sigmas > FAINT_SIGMAS:
        return learnt
    believed = replace(appearance, confirmed=True)
    return learnt._replace(appearance=calibrated(learnt.batch, believed)[1])


def _check_alike(learnt: Learnt, marks: Sequence[Marks]) -> None:
    """Refuse examples whose round average is what random places would give."""
    assert learnt.appearance is not None
    images = learnt.batch.images(learnt.appearance.mask)
    rounds = training_set(images, placed(learnt.batch, marks, GOOD))[0][:, 0, VIEW.orders == 0]
    chi_square = len(rounds) * np.sum(rounds.mean(axis=0) ** 2 / (rounds.var(axis=0) + 1e-9))
    if len(rounds) >= _FEWEST_CHECKED and chi_square < _CHANCE_CHI_SQUARE:
        raise UsageError(
            "The examples show nothing in common. Check the diameter, and whether they need "
            "faintly convert --scale or --flip-y."
        )


def _sparing_examples(learnt: Learnt, marks: Sequence[Marks]) -> Learnt:
    """Loosen the mask if it covers what the user picked."""
    batch, appearance = learnt.batch, learnt.appearance
    if appearance is None:
        return learnt
    examples = placed(batch, marks, GOOD)
    pairs = zip(batch.images(appearance.mask), examples, strict=True)
    if (
        np.concatenate([image.ignored[p.row, p.column] for image, p in pairs]).mean()
        < _MASKED_SHARE
    ):
        return learnt
    loosened = replace(appearance, mask=_mask_for(batch, examples, appearance.mask))
    return learnt._replace(appearance=calibrated(batch, loosened)[1])


def _mask_for(batch: Batch, examples: Sequence[Peaks], earlier: Mask) -> Mask:
    """Loosen a mask until it spares what the user picked."""
    pairs = list(zip(batch.surveys, examples, strict=True))
    outside = np.concatenate(
        [s.segmentation.enlarged(s.outside)[p.row, p.column] for s, p in pairs]
    )
    limits = np.maximum(sparing(batch.surveys, examples, 0)[:3], earlier[:3]).tolist()
    return Mask(*limits)._replace(foil=earlier.foil and bool(outside.mean() < _MASKED_SHARE))


def _from_examples(sample: Sample, given: Length | None) -> Learnt:
    """Average the examples at the scale that suits them, then add the picks that are like them."""
    start, scale, bounds = (
        given or examples_diameter(sample),
        1.0,
        _SCALES if given else (0, np.inf),
    )
    for step in range(_SIZING_STEPS):
        batch = batch_of(sample, start.scaled(scale))
        examples = placed(batch, sample.marks, GOOD)
        appearance = first_appearance(batch, examples, foil=_mask_for(batch, examples, STRICT).foil)
        wanted = float(np.clip(scale * np.clip(size_of(appearance), 0.6, 1.6), *bounds))
        settled = abs(wanted / scale - 1) < 2 * CLOSE_ENOUGH or step == _SIZING_STEPS - 1
        if settled or not sample.fits(start.scaled(wanted)):
            break
        scale = wanted
    for _ in range(2 if sum(len(each.x) for each in examples) < _ENOUGH_EXAMPLES else 0):
        appearance = refined(batch, *calibrated(batch, appearance, examples))
    return Learnt(start.scaled(scale), batch, calibrated(batch, appearance, examples)[1])


def _agreement(learnt: Learnt, marks: Sequence[Marks]) -> float:
    """Return the average precision with which the examples come first in their micrographs."""
    if learnt.appearance is None:
        return 0.0
    found = marked_matches(learnt.batch, learnt.appearance, marks)
    found = [each for each, own in zip(found, marks, strict=True) if len(own.good)]
    log_odds, mark = (
        np.concatenate([getattr(f, name) for f in found]) for name in ("log_odds", "mark")
    )
    return precision_recall(
        log_odds, mark == GOOD, sum(len(m.good) for m in marks)
    ).average_precision


def _with_cutoff(batch: Batch, appearance: Appearance, marks: Sequence[Marks]) -> Appearance:
    """Correct the log odds where the marks contradict them, and place the cutoff again."""
    found = marked_matches(batch, appearance, marks)
    log_odds, features, mark = (
        np.concatenate([getattr(each, name) for each in found])
        for name in ("log_odds", "features", "mark")
    )
    complete = any(each.complete for each in marks)
    cutoff = appearance.cutoff_log_odds
    if (mark == BAD).any():
        assert appearance.typical_features is not None
        terms = np.c_[np.ones(len(mark)), features - appearance.typical_features]
        correction = _correction(terms, log_odds, mark, complete)
        corrected = log_odds + terms @ correction
        # Much of the level belongs to the marked micrographs, and not to the rest.
        count = sum(each.complete or len(each.bad) > 0 for each in marks)
        surplus, gain = correction[0] / (count + 1), _gain(log_odds - cutoff, corrected, mark)
        if not complete or gain > _LEAST_GAIN + _CHANCE_GAIN / max(np.sum(mark == GOOD), 1) ** 0.5:
            correction[0] -= surplus
            appearance, log_odds = replace(appearance, correction=correction), corrected - surplus
            cutoff = best_cutoff(log_odds)
    good = log_odds[mark == GOOD]
    if not complete and len(good) >= _FEWEST_EXAMPLES:
        cutoff = min(cutoff, float(np.median(good)))
        if appearance.unwanted.any():  # what is left between the kinds is mostly neither
            cutoff = max(cutoff, min(float(np.median(good)), _ONE_KIND_LOG_ODDS))
    return replace(appearance, cutoff_log_odds=cutoff)


def _correction(
    terms: FloatArray, log_odds: FloatArray, mark: IntArray, complete: bool
) -> FloatArray:
    """Return what to add to the log odds for each term: a constant, then the features."""
    likely = terms[log_odds > min(0, float(np.quantile(log_odds, 0.9))), 1:]
    deviations = np.r_[_LEVEL_DEVIATION, _FEATURE_DEVIATION / (likely.std(axis=0) + 0.02)]
    # Marks are no fair sample unless they are complete, so the rest hold on to their odds.
    anchor = 0 if complete else _ANCHOR_WEIGHT / max(expit(log_odds).sum(), _ANCHOR_WEIGHT)
    weight = np.where(mark == 0, anchor, log_odds > -6)
    target = np.where(mark == 0, expit(log_odds), mark == GOOD)
    (free, free_loss), (level, level_loss) = (
        _logistic_fit(terms * deviations * used, log_odds, target, weight)
        for used in (1, np.eye(len(deviations))[0])
    )
    return deviations * (free if free_loss < level_loss - _WORTH_FREEING else level)


def _gain(above_cutoff: FloatArray, corrected: FloatArray, mark: IntArray) -> float:
    """Return how much higher F1 is among the marked matches, once their odds are corrected."""

    def f1(kept: BoolArray) -> float:
        picks, good = kept & (mark != 0), mark == GOOD
        return ratio(2 * np.sum(picks & good), picks.sum() + good.sum())

    return f1(corrected > best_cutoff(corrected)) - f1(above_cutoff > 0)


def _logistic_fit(
    terms: FloatArray, offset: FloatArray, target: FloatArray, weight: FloatArray
) -> tuple[FloatArray, float]:
    """Return the likeliest coefficients under a unit normal prior, and their loss."""
    coefficients = np.zeros(terms.shape[1])
    for _ in range(30):
        chance = expit(offset + terms @ coefficients)
        slope = terms.T @ (weight * (target - chance)) - coefficients
        curvature = terms.T * (weight * (chance * (1 - chance) + 0.02)) @ terms
        coefficients += np.linalg.solve(curvature + np.eye(len(slope)), slope)
    log_odds = offset + terms @ coefficients
    loss = weight @ (softplus(log_odds) - target * log_odds) + coefficients @ coefficients / 2
    return coefficients, float(loss)
