"""2D classification in three steps: learn from a sample, align every particle, and judge."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from faintly.cryo.classes.averaging import HalfSums, averages_of
from faintly.cryo.classes.filtering import Survey, Windows, spectra_of, survey, whitened
from faintly.cryo.classes.learning import FOLDS, References, learn_classes
from faintly.cryo.classes.matching import in_blocks
from faintly.cryo.classes.verdicts import reasons
from faintly.model.arrays import BoolArray, IntArray
from faintly.model.classes import Alignment, Classes
from faintly.model.particles import Particles

_SURVEYED = 512
# Beyond this, a class's noise no longer limits the alignment to it.
_SAMPLE_PER_CLASS, _LARGEST_SAMPLE = 250, 40_000


@dataclass(frozen=True, eq=False)
class Learnt:
    """All that a worker needs to align particles."""

    survey: Survey
    references: References


@dataclass(frozen=True, eq=False)
class Unfinished:
    """What is known once the particles marked as `done` are aligned."""

    learnt: Learnt
    done: BoolArray
    alignment: Alignment
    sums: HalfSums

    def add(self, rows: slice, alignment: Alignment, sums: HalfSums) -> None:
        """Take in some more. Sums are in double precision, so their order hardly shows."""
        for name, values in vars(alignment).items():
            getattr(self.alignment, name)[rows] = values
        for name, values in vars(sums).items():
            getattr(self.sums, name)[...] += values
        self.done[rows] = True


def folds_of(particles: Particles) -> IntArray:
    """Deal each half's particles in turn into its own folds."""
    turn = np.where(particles.half, np.cumsum(particles.half), np.cumsum(1 - particles.half))
    return particles.half + 2 * (turn % (FOLDS // 2))


def learn(
    particles: Particles,
    count: int,
    diameter_px: float | None,
    *,
    threads: int,
    advance: Callable[[], None],
) -> Learnt:
    """Learn `count` classes, the last of them noise. The result does not depend on `threads`."""
    size = min(count * _SAMPLE_PER_CLASS, _LARGEST_SAMPLE)
    drawn = np.random.default_rng(0).permutation(len(particles.half))[:size]
    surveyed = np.sort(drawn[:_SURVEYED])
    found = survey(particles, surveyed, diameter_px and diameter_px / particles.box_px)
    rows = np.sort(drawn)
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 else map
        blocks = in_blocks(rows)
        windows = Windows.joined(
            each(lambda b: whitened(spectra_of(particles, b), found)[0], blocks)
        )
        fold = folds_of(particles)[rows]
        return Learnt(found, learn_classes(windows, fold, count - 1, each=each, advance=advance))


def conclude(particles: Particles, state: Unfinished) -> tuple[Classes, Alignment]:
    """Judge the classes and number them, the good ones first, by how much signal they hold."""
    learnt, alignment = state.learnt, state.alignment
    found, member_of = learnt.survey, alignment.member_of
    coefficients = np.pad(learnt.references.classes.mean(axis=0), [(0, 1), (0, 0)])
    count = np.bincount(member_of, minlength=len(coefficients))
    averages, resolution_px = averages_of(state.sums, count, found)
    size = averages.shape[-1]
    moved_px = np.hypot(*(alignment.origin_px - particles.shifts_px).T) * size / particles.box_px
    shift_px = np.array(
        [np.median(moved_px[member_of == k]) if n else 0 for k, n in enumerate(count)]
    )
    why = reasons(coefficients, averages, count, resolution_px, shift_px, found)
    good = np.array([not reason for reason in why])
    order = np.lexsort((-count, -count * (coefficients**2).sum(axis=1), ~good))
    classes = Classes(
        averages[order],
        particles.pixel_size_a and particles.pixel_size_a * particles.box_px / size,
        count[order],
        resolution_px[order],
        tuple(why[k] for k in order),
        good[order],
        found.sign < 0,
    )
    return classes, replace(alignment, member_of=np.argsort(order)[member_of])
