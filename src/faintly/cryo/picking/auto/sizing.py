"""Learn the particle at its own scale, starting from a rough diameter or from none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faintly.core.peaks import Peaks
from faintly.cryo.picking.auto.evidence import Evidence
from faintly.cryo.picking.auto.learning import (
    Batch,
    batch_of,
    calibrated,
    first_appearance,
    refined,
    rescaled,
    size_of,
    training_set,
    without_rare_views,
)
from faintly.cryo.picking.auto.scanning import likeliest_diameter
from faintly.cryo.picking.auto.seeding import find_seed, merit, snapped
from faintly.cryo.picking.junk import LOOSE, STRICT, reached
from faintly.cryo.picking.marking import nearest_within
from faintly.cryo.picking.sample import Sample
from faintly.model.arrays import FloatArray
from faintly.model.length import Length
from faintly.model.picking import Appearance, Mask

_PASSES, _FAINT_PASSES = 2, 4  # faint views take longer to settle
_SMALLEST_SCALES = (0.78, 0.93)  # of a given diameter, for plain and for faint particles
CLOSE_ENOUGH = 0.08  # a change of scale under this is not worth making
# Sizes over the assumed diameter: of an idea that fits, and of masked things that may be particles.
_TOO_SMALL, _TOO_LARGE = 0.65, 1.4
_LIKE_OBJECT_SIZES = (0.52, 1.4)
_WIDER_GAIN = 2.0  # in evidence, for a wider scale to win
_STRICT_SHARE = 0.5  # of the evidence that the strict mask must leave, to be used
_PEELED_SHARE = 0.6  # of an ill-fitting thing's density, at which it is masked
_FEW_MATCHES = 10  # under this, the network's centres are added to the seed
# Few seeds are plain ones, and still get several views: a top and a side view have no average.
_FEWEST_VIEWS, _SEEDS_PER_VIEW = 3, 5
_MASKED_SHARE = 0.5  # of the plainest matches, above which the mask itself is in question
# This mask leaves under 0.3 of the matches in simulated ice alone, and over 0.6 among particles.
_SURE_DIRT, _LEFT_SHARE = Mask(2.5), 0.45
_ALIKE_SPREAD = 0.25  # between the quartiles of the log heights of things that are all one kind
_ALIKE_SHAPE = 0.65  # or their correlation with their own average


class Learnt(NamedTuple):
    """The working diameter, the sample at that scale, and the particle's appearance if any."""

    diameter: Length
    batch: Batch
    appearance: Appearance | None


class _Idea(NamedTuple):
    """A first appearance, its size over the assumed one, and the matches that it came from."""

    appearance: Appearance
    size: float
    heights: FloatArray
    excess: float


def learn_particle(sample: Sample, diameter: Length | None) -> Learnt:
    """Find the commonest plain thing of about this diameter, or of any, and learn its views."""
    if diameter is not None:
        return _learnt(sample, diameter, trust=1.0)
    rough = _learnt(sample, likeliest_diameter(sample), trust=0.33)
    best = _learnt(sample, rough.diameter, trust=1.0)
    return best if best.appearance else rough  # a seed may fail at a scale where the views hold


def _learnt(sample: Sample, start: Length, *, trust: float) -> Learnt:
    """Learn, moving the scale to the views' size. The more `trust`, the less it may shrink."""
    scale, batch = 1.0, batch_of(sample, start.scaled(1))
    if (first := _first_idea(batch)) is None:
        return Learnt(start.scaled(1), batch, None)
    # A particle much larger than was said is flattened away, which leaves only specks.
    if first.size < _TOO_SMALL and sample.fits(start.scaled(_TOO_LARGE)):
        wider = batch_of(sample, start.scaled(_TOO_LARGE))
        other = _first_idea(wider)
        if other and other.excess > _WIDER_GAIN * first.excess and _fits(other):
            scale, batch, first = _TOO_LARGE, wider, other
    appearance = first.appearance
    # A faint particle shows only its core, so its outline falls short and the user knows better.
    faintness = float(np.interp(np.median(first.heights), (3.6, 4.3), (1, 0)))
    smallest = trust * np.interp(faintness, (0, 1), _SMALLEST_SCALES)
    for _ in range(_FAINT_PASSES if faintness else _PASSES):
        size = np.clip(size_of(appearance) * (1 + 0.1 * faintness), 0.5, 1.6)
        wanted = float(np.clip(scale * size, smallest, 1.75))
        if abs(wanted / scale - 1) > CLOSE_ENOUGH and sample.fits(start.scaled(wanted)):
            before, batch = batch, batch_of(sample, start.scaled(wanted))
            scale, appearance = wanted, rescaled(appearance, wanted / scale, before, batch)
        picks, appearance = calibrated(batch, appearance)
        appearance = without_rare_views(refined(batch, picks, appearance), _count(picks))
    return Learnt(start.scaled(scale), batch, calibrated(batch, appearance)[1])


def _first_idea(batch: Batch) -> _Idea | None:
    """Seed with all that stands out masked, for faint particles, or only the network's junk."""
    faint, plain = (find_seed(batch, mask) for mask in (STRICT, Mask()))
    enough = faint.is_common and faint.excess > _STRICT_SHARE * plain.excess
    idea = _idea(batch, seed := faint if enough else max(plain, faint, key=merit))
    if idea and not _fits(idea) and seed is plain and (other := _beneath(batch, seed)):
        return other
    if not any(each.dirty(Mask()).any() for each in batch.surveys):
        return idea
    loose = find_seed(batch, LOOSE)
    if not _is_masked_away(batch, loose, seed if idea else None):
        return idea
    return _like_objects(batch, loose) or (idea if seed.is_common else _half_masked(batch, loose))


def _half_masked(batch: Batch, loose: Evidence) -> _Idea | None:
    """The network takes lone particles for dirt too, but is far less sure of it than of ice."""
    seed = find_seed(batch, _SURE_DIRT)
    left = _count(seed.sure_peaks()) / max(_count(loose.sure_peaks()), 1)
    idea = _idea(batch, seed) if seed.is_common and left > _LEFT_SHARE else None
    return idea if idea and _fits(idea) else None


def _beneath(batch: Batch, seed: Evidence) -> _Idea | None:
    """Beads or ice may be what is plainest. Mask them, and see if something common fits better."""
    picks = seed.sure_peaks()
    limits = np.quantile(reached(batch.surveys, picks)[1:], 0.8, axis=1) * _PEELED_SHARE
    under = find_seed(batch, Mask(0.0, *np.maximum(limits, STRICT[1:3]).tolist()))
    idea = _idea(batch, under) if under.is_common else None
    return idea if idea and _fits(idea) and 2 * len(idea.heights) > _count(picks) else None


def _is_masked_away(batch: Batch, loose: Evidence, seed: Evidence | None) -> bool:
    """Tell whether the network masks most of the plainest things, and leaves little else."""
    picks = loose.sure_peaks()
    if np.count_nonzero(reached(batch.surveys, picks)[0] > 0) <= _MASKED_SHARE * _count(picks):
        return False
    if seed is None:
        return True
    # The rims of masked things match too, and so does the little ice that the network misses.
    apart = np.intp(0)
    for own, masked, survey in zip(seed.sure_peaks(), picks, batch.surveys, strict=True):
        reach_px = 0.8 * survey.prepared.diameter_px
        apart += np.sum(
            nearest_within(np.c_[own.x, own.y], np.c_[masked.x, masked.y], reach_px) < 0
        )
    return bool(apart <= _count(picks) * (0.5 if seed.is_common else 1))


def _like_objects(batch: Batch, loose: Evidence) -> _Idea | None:
    """Smooth particles pass for ice, but they are alike and of the given size, and ice is not."""
    pairs = zip(batch.images(LOOSE), loose.sure_peaks(), strict=True)
    heights = np.concatenate(
        [p.score * image.roughness[p.row, p.column] ** 0.5 for image, p in pairs]
    )
    windows = training_set(batch.images(LOOSE), loose.sure_peaks())[0][:, 0]
    likeness = np.linalg.norm(np.mean(windows / np.linalg.norm(windows, axis=1)[:, None], axis=0))
    if (
        np.ptp(np.quantile(np.log(heights), (0.25, 0.75))) > _ALIKE_SPREAD
        and likeness < _ALIKE_SHAPE
    ):
        return None
    idea = _idea(batch, loose, add=False)
    return idea if idea and _LIKE_OBJECT_SIZES[0] < idea.size < _LIKE_OBJECT_SIZES[1] else None


def _count(picks: Sequence[Peaks]) -> int:
    return sum(len(peaks.x) for peaks in picks)


def _fits(idea: _Idea) -> bool:
    return _TOO_SMALL < idea.size < _TOO_LARGE


def _idea(batch: Batch, seed: Evidence, *, add: bool = True) -> _Idea | None:
    picks = seed.sure_peaks()
    heights = np.concatenate([peaks.score for peaks in picks])
    if not seed.is_real or not len(heights):
        return None
    picks = [
        snapped(*pair, add=len(heights) < _FEW_MATCHES and add)
        for pair in zip(picks, batch.surveys, strict=True)
    ]
    fewest = int(np.clip(_count(picks) // _SEEDS_PER_VIEW, 1, _FEWEST_VIEWS))
    # What only the network saw stands out little.
    heights = np.pad(heights, (0, max(_count(picks) - len(heights), 0)))
    appearance = first_appearance(batch, picks, fewest_views=fewest)
    # The plainest views will take over as learning goes on, so it is their size that counts.
    power = appearance.shares * (appearance.views**2).sum(axis=1) + 1e-9
    return _Idea(appearance, size_of(replace(appearance, shares=power)), heights, seed.excess)
