"""Make the default picker's model from a sample, or fit a saved one to it."""

from dataclasses import replace

import numpy as np

from faintly.cryo.classes.views import VIEW
from faintly.cryo.picking.auto.doubts import model_doubts, refuse_other_contrast
from faintly.cryo.picking.auto.evidence import weigh
from faintly.cryo.picking.auto.learning import Batch, batch_of, calibrated, refined
from faintly.cryo.picking.auto.search import round_response
from faintly.cryo.picking.auto.sizing import Learnt, learn_particle
from faintly.cryo.picking.marking import nearest_candidate
from faintly.cryo.picking.picker import pick_micrograph
from faintly.cryo.picking.sample import Sample
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.model.length import Length
from faintly.model.picking import Appearance, PickModel, PickSettings

_SAME_SIGNAL, _SAME_CROWDING = 1.15, 1.5  # ratios within which a saved model suits a sample
_AS_GOOD = 0.8
_COMPARED_MICROGRAPHS = 4
_AGREEMENT = 0.8  # as the F1 of one model's picks against the other's


def learn_auto(sample: Sample, given: Length | None) -> PickModel:
    """Learn from the sample alone, then from any marks that its members carry."""
    learnt = learn_particle(sample.unmarked(), given)
    if sample.is_marked:
        learnt = learnt._replace(batch=batch_of(sample, learnt.diameter))
    else:
        refuse_other_contrast(sample, learnt, given)
    return _model(sample, learnt, given)


def adapt_auto(model: PickModel, sample: Sample) -> PickModel:
    """Keep the kind of particle, and measure again how plain and how crowded it is."""
    saved = model.appearance
    if saved is None:
        return replace(learn_auto(sample, model.diameter), method=model.method)
    batch = batch_of(sample, model.diameter)
    learnt = Learnt(model.diameter, batch, calibrated(batch, saved)[1])
    assert learnt.appearance is not None
    if not sample.is_marked and _suits(saved, learnt.appearance):
        return model
    if (appearance := _adapted(batch, saved)) is None and not sample.is_marked:
        doubt = "the saved model matches too little in these micrographs to be adapted to them"
        return replace(model, doubts=(doubt,))
    adapted = _model(sample, learnt._replace(appearance=appearance), model.diameter)
    return replace(adapted, method=model.method, guided=model.guided or adapted.guided)


def is_far_better(fresh: PickModel, old: PickModel, sample: Sample) -> bool:
    """Tell whether a model that was learnt from the sample should replace an older one.

    Their picks must disagree, and the new one must have found about as much as the old one did in
    its own sample, or a poor stretch of the grid would oust a good model.
    """
    if fresh.appearance is None or old.appearance is None:
        return fresh.appearance is not None
    pixel_size_a = sample.members[0].pixel_size_a

    def worth(model: PickModel, appearance: Appearance) -> float:
        """Return the excess of matches in each square pixel, times their signal."""
        area_px = model.diameter.middle_px(pixel_size_a) ** 2
        return (appearance.peak_excess or 0) * appearance.signal_sigmas / area_px

    if worth(fresh, fresh.appearance) < _AS_GOOD * worth(old, old.appearance):
        return False
    counts = np.zeros(3)
    for member in sample.members[:_COMPARED_MICROGRAPHS]:
        micrograph = member.read()
        new, earlier = (pick_micrograph(micrograph, m, PickSettings()) for m in (fresh, old))
        new, earlier = new.take(new.kept), earlier.take(earlier.kept)
        shared = np.count_nonzero(nearest_candidate(new, np.c_[earlier.x, earlier.y]) >= 0)
        counts += np.array([2 * shared, len(new.x), len(earlier.x)])
    return bool(counts[0] < _AGREEMENT * (counts[1] + counts[2]))


def _suits(saved: Appearance, measured: Appearance) -> bool:
    if saved.peak_excess is None or measured.peak_excess is None:
        return False
    signal = measured.signal_sigmas / saved.signal_sigmas
    crowding = (measured.peak_excess + 0.005) / (saved.peak_excess + 0.005)
    return max(signal, 1 / signal) < _SAME_SIGNAL and max(crowding, 1 / crowding) < _SAME_CROWDING


def _adapted(batch: Batch, saved: Appearance) -> Appearance | None:
    """Start from what the round average finds, as that does not depend on the views' strength."""
    images = batch.images(saved.mask)
    responses = [round_response(image, saved.profile) * ~image.ignored for image in images]
    evidence = weigh(responses, [image.diameter_px for image in images])
    picks, appearance = evidence.sure_peaks(), replace(saved, correction=None)
    if not evidence.is_common:
        return None
    for _ in range(3):
        fresh = refined(batch, picks, appearance, recentre=False)
        gain = np.sum(fresh.shares @ (fresh.views * appearance.views)) / np.sum(
            fresh.shares @ appearance.views**2
        )
        # Views that were learnt from plainer particles are better than these could give.
        picks, appearance = calibrated(
            batch, replace(appearance, views=float(gain) * appearance.views, mask=fresh.mask)
        )
    return replace(appearance, correction=saved.correction)


def _model(sample: Sample, learnt: Learnt, given: Length | None) -> PickModel:
    if sample.is_marked:
        from faintly.cryo.picking.auto.teaching import taught

        learnt = taught(sample, learnt, given)
    doubts = model_doubts(sample, learnt, given)
    model = PickModel(
        "auto", learnt.diameter, sample.bright, 0.0, doubts=doubts, guided=sample.is_marked
    )
    if (appearance := learnt.appearance) is None:
        return model
    templates = VIEW.draw(appearance.views[~appearance.unwanted], WORKING_DIAMETER_PX)
    return replace(model, templates=templates, appearance=appearance)
