"""Learn the particle at its own scale, starting from a rough diameter or from none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faintly.cryo.picking.auto.evidence import Evidence
from faintly.cryo.picking.auto.learning import improved, picks_by, rescaled, with_decoys
from faintly.cryo.picking.auto.search import ROUND, Surveyed, survey
from faintly.cryo.picking.auto.seeding import find_seeds
from faintly.cryo.picking.sample import Sample
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.model.length import Length
from faintly.model.picking import HALO_DIAMETERS, Appearance

_LEARNING_AREA_PX = 1e6
_SCANNING_AREA_PX = 3e5
_SCANNED_MICROGRAPHS = 4
_SCAN_RATIO = 1.7
_PASSES = 3
_CLOSE_ENOUGH = 0.08
_TOO_SMALL, _TOO_LARGE = 0.65, 1.4


class _Idea(NamedTuple):
    """A first appearance, its size over the assumed one, and how many matched it and how well."""

    appearance: Appearance
    size: float
    matches: int
    sigmas: float
    excess: float


def learn_particle(sample: Sample, diameter: Length | None) -> tuple[Length, Appearance | None]:
    """Return the diameter to work at, and the appearance there, or None if there is no particle."""
    if diameter is None:
        diameter = _learnt(sample, _scanned(sample), trust=0.4)[0]
    return _learnt(sample, diameter, trust=1.0)


def is_halo(sample: Sample, given: Length | None, learnt: Length, appearance: Appearance) -> bool:
    """Tell whether what was learnt only surrounds a plainer particle of the other contrast."""
    if given is None and not _is_mostly_hole(appearance):
        return False
    given = given or learnt.scaled(0.5)
    largest = HALO_DIAMETERS * given.high
    if learnt.low <= largest or not sample.fits(given):
        return False
    diameter, other = learn_particle(replace(sample, bright=not sample.bright), given)
    return (
        other is not None
        and diameter.low <= largest
        and other.typical_log_ratio > appearance.typical_log_ratio
    )


def _is_mostly_hole(appearance: Appearance) -> bool:
    """Tell whether the round average falls further in its inner half than it rises beyond."""
    drawn = ROUND.draw(appearance.profile[None], WORKING_DIAMETER_PX)[0]
    middle = len(drawn) // 2
    inner, outer = np.split(drawn[middle, middle:], [round(WORKING_DIAMETER_PX / 4)])
    return bool(-inner.min() > outer.max())


def _learnt(sample: Sample, start: Length, *, trust: float) -> tuple[Length, Appearance | None]:
    scale, surveys = 1.0, _surveys(sample, start.scaled(1), _LEARNING_AREA_PX)
    if (first := _first_idea(surveys)) is None:
        return start.scaled(1), None
    # A particle much larger than was said is flattened away, which leaves only specks.
    if first.size < _TOO_SMALL and sample.fits(start.scaled(_TOO_LARGE)):
        wider = _surveys(sample, start.scaled(_TOO_LARGE), _LEARNING_AREA_PX)
        if (
            (other := _first_idea(wider))
            and other.excess > 2 * first.excess
            and _TOO_SMALL < other.size < _TOO_LARGE
        ):
            scale, surveys, first = _TOO_LARGE, wider, other
    appearance, size = first.appearance, first.size
    # A faint particle shows only its core, so its outline falls short and the user knows better.
    faintness = float(np.interp(first.sigmas, (3.6, 4.3), (1, 0)))
    smallest, allowance = trust * (0.6 + 0.33 * faintness), 1 + 0.2 * faintness
    for _ in range(_PASSES - 1):
        wanted = float(np.clip(scale * np.clip(size * allowance, 0.5, 1.6), smallest, 1.75))
        if abs(wanted / scale - 1) > _CLOSE_ENOUGH and sample.fits(start.scaled(wanted)):
            before, surveys = surveys, _surveys(sample, start.scaled(wanted), _LEARNING_AREA_PX)
            scale, appearance = wanted, rescaled(appearance, wanted / scale, before, surveys)
        picks, appearance = picks_by(surveys, appearance)
        if any(len(peaks.x) for peaks in picks):
            appearance, size = improved(surveys, picks, appearance)
    return start.scaled(scale), picks_by(surveys, with_decoys(appearance))[1]


def _first_idea(surveys: list[Surveyed]) -> _Idea | None:
    best, faint = find_seeds(surveys)
    idea = _idea(surveys, best)
    # What is far too large may be ice, if something fainter is commoner and fits.
    if idea and idea.size > _TOO_LARGE and faint is not best:
        other = _idea(surveys, faint)
        if other and other.matches > idea.matches and other.size < _TOO_LARGE:
            return other
    return idea


def _idea(surveys: list[Surveyed], seed: Evidence) -> _Idea | None:
    picks = seed.sure_peaks()
    heights = np.concatenate([peaks.score for peaks in picks])
    if not seed.is_real or not len(heights):
        return None
    return _Idea(
        *improved(surveys, picks, None), len(heights), float(np.median(heights)), seed.excess
    )


def _surveys(sample: Sample, diameter: Length, area_px: float) -> list[Surveyed]:
    return [survey(part, bright=sample.bright) for part in sample.middles(diameter, area_px)]


def _scanned(sample: Sample) -> Length:
    """Return the diameter, of a geometric series, at which an equal area gives most evidence."""
    few, side = sample.held(_SCANNED_MICROGRAPHS), sample.shortest_side()
    series = [side.scaled(1 / (4 * _SCAN_RATIO**index)) for index in range(7)]
    diameters = [series[0], *(d for d in series[1:] if sample.fits(d.scaled(0.4)))]

    def promise(diameter: Length) -> float:
        seed = find_seeds(_surveys(few, diameter, _SCANNING_AREA_PX))[0]
        return seed.excess - 2 * seed.error

    return max(diameters, key=promise)
