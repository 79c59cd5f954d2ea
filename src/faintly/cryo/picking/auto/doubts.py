"""Say, in the user's words, why what was learnt may be wrong."""

from dataclasses import replace

import numpy as np

from faintly.cryo.picking.auto.assessment import (
    FAINT_SIGMAS,
    JUNK_NAMES,
    junk_shares,
    network_count,
)
from faintly.cryo.picking.auto.learning import Batch, size_of
from faintly.cryo.picking.auto.sizing import Learnt, learn_particle
from faintly.cryo.picking.junk import STRICT, survey
from faintly.cryo.picking.sample import Sample
from faintly.cryo.picking.segmentation import CELLS_PER_DIAMETER
from faintly.cryo.picking.shrink import negated
from faintly.errors import UsageError
from faintly.model.length import Length
from faintly.model.picking import Mask

_CONTRAST_MICROGRAPHS = 3
_MORE, _FAR_MORE, _SOME_MORE = 1.5, 3.0, 5  # two ratios and a count, of what the network sees
_LIKE_SIZES = (0.6, 1.6)  # working diameters over the given one, for a particle of that size
_FEW_PARTICLES = 3
_SPARSE = 0.08  # particles in each square diameter
_PLAINER = 1.15
_NOTABLE_SHARE = 0.01


def refuse_other_contrast(sample: Sample, learnt: Learnt, given: Length | None) -> None:
    """Refuse to pick halos, if the negated images hold more particles, and plainer ones."""
    surveys = learnt.batch.surveys[:_CONTRAST_MICROGRAPHS]
    opposite = sample.each(survey, (negated(each.prepared) for each in surveys))
    own, other = (sum(map(network_count, each)) for each in (surveys, opposite))
    if other <= _FAR_MORE * own + _SPARSE * Batch(surveys).area + _SOME_MORE:
        if given and learnt.appearance and other <= _MORE * own + _SOME_MORE:
            return
        # Halos set the wrong scale, and a crowd's gaps pass for a few particles with no shape.
        few = Sample(sample.members[:_CONTRAST_MICROGRAPHS], not sample.bright, sample.each)
        other_way = learn_particle(few, given)
        other = max(other, sum(map(network_count, other_way.batch.surveys)))
        if other <= _MORE * own + _SOME_MORE or _signal(other_way) <= _PLAINER * _signal(learnt):
            return
    shade, remedy = ("darker", "Leave out") if sample.bright else ("lighter", "Give")
    raise UsageError(f"The particles are {shade} than the background. {remedy} `bright=True`.")


def model_doubts(sample: Sample, learnt: Learnt, given: Length | None) -> tuple[str, ...]:
    """Return what speaks against a model, or why there is none."""
    doubts, appearance = [], learnt.appearance
    faint = appearance is None or appearance.signal_sigmas < FAINT_SIGMAS
    if given and not sample.is_marked and (size := _other_size(sample, learnt, given, faint)):
        doubts.append(
            f"the particles look about {size} across, not the {given} given: "
            "check the diameter and the pixel size"
        )
    if appearance is None:
        return tuple(doubts) or (_why_nothing(learnt),)
    if faint:
        remedy = (
            "clean them by 2D classification" if appearance.confirmed else "give more micrographs"
        )
        doubts.append(
            f"the particles are at the limit of visibility, so many picks are noise: {remedy}"
        )
    return tuple(doubts)


def _other_size(sample: Sample, learnt: Learnt, given: Length, faint: bool) -> Length | None:
    """Return the particles' size if it is unlike the given one. Look wider if little was found."""
    size = learnt.diameter.scaled(size_of(learnt.appearance) if learnt.appearance else 1)
    if faint or not _is_like(size, given):
        free = learn_particle(replace(sample, members=sample.members[:2]), None)
        if _signal(free) > max(FAINT_SIGMAS, _PLAINER * _signal(learnt)) and _is_clean(free):
            first = sample.members[0].pixel_size_a
            size = given.scaled(free.diameter.middle_px(first) / given.middle_px(first))
        elif faint:
            return None
    return None if _is_like(size, given) else size


def _signal(learnt: Learnt) -> float:
    return learnt.appearance.signal_sigmas if learnt.appearance else 0.0


def _is_clean(learnt: Learnt) -> bool:
    """Tell whether the network sees more particles at this scale than things to mask."""
    surveys = learnt.batch.surveys
    dirty = sum(each.dirty(Mask()).sum() for each in surveys) / CELLS_PER_DIAMETER**2
    return sum(map(network_count, surveys)) > dirty + _FEW_PARTICLES


def _is_like(size: Length, given: Length) -> bool:
    return _LIKE_SIZES[0] * given.low <= size.low <= _LIKE_SIZES[1] * given.high


def _why_nothing(learnt: Learnt) -> str:
    each = [junk_shares(survey, STRICT) for survey in learnt.batch.surveys]
    shares = {name: np.mean([one[name] for one in each]) for name in JUNK_NAMES}
    if sum(shares.values()) < _NOTABLE_SHARE:
        return "nothing of this size stands out from the noise: the ice may be empty"
    commonest = JUNK_NAMES[max(shares, key=shares.__getitem__)]
    return f"all that stands out from the noise is junk, mostly {commonest}"
