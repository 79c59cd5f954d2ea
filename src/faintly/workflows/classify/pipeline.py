"""From particles to judged classes, for the command and the function alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np

from faintly.batch import Workers
from faintly.cryo.classes.averaging import HalfSums, align
from faintly.cryo.classes.classifying import Learnt, Unfinished, conclude, folds_of, learn
from faintly.cryo.classes.learning import ROUNDS
from faintly.errors import InputError, UsageError
from faintly.model.arrays import IntArray
from faintly.model.classes import Alignment, Classes
from faintly.model.length import Length
from faintly.model.particles import Particles
from faintly.workflows.resumable import Progress

MOST_CLASSES = 400
_USUAL_CLASSES, _FEWEST_CLASSES, _PARTICLES_PER_CLASS = 50, 8, 50
SMALLEST_BOX_PX = 16
PIXEL_SIZE_SPREAD = 0.02  # merged sets differ so, which is far below the detail that is aligned
_DIAMETER_BOXES = (0.15, 1.0)
_PART = 2048  # particles that a worker takes at once
_PARTS_PER_WORKER = 3  # fewer do not repay starting it


@dataclass(frozen=True)
class Options:
    """The user's choices. None leaves the choice to the particles."""

    classes: int | None = None
    diameter: Length | None = None

    def __post_init__(self) -> None:
        count = self.classes
        if count is not None and not (isinstance(count, Integral) and 2 <= count <= MOST_CLASSES):
            raise UsageError(f"`classes` must be from 2 to {MOST_CLASSES}, not {count!r}.")


def classify_particles(
    particles: Particles,
    options: Options,
    *,
    workers: Workers,
    progress: Progress,
    earlier: Unfinished | None = None,
    reached: Callable[[Unfinished], None] = lambda _: None,
) -> tuple[Classes, Alignment]:
    """Classify, going on from `earlier`. `reached` is told of each state worth going on from."""
    total = len(particles.half)
    state = earlier or _begun(particles, options, workers, progress)
    reached(state)
    parts = [slice(start, start + _PART) for start in range(0, total, _PART)]
    waiting = [rows for rows in parts if not state.done[rows].all()]
    workers.suggest(len(waiting) // _PARTS_PER_WORKER)
    progress.begin("Aligning", len(waiting))
    fold = folds_of(particles)
    tasks = [(particles.part(rows), fold[rows]) for rows in waiting]
    for outcome in workers.map(partial(_align, state.learnt), tasks):
        if outcome.value is None:
            raise InputError(outcome.error)
        state.add(waiting[outcome.index], *outcome.value)
        reached(state)
        progress.advance()
    return conclude(particles, state)


def _begun(
    particles: Particles, options: Options, workers: Workers, progress: Progress
) -> Unfinished:
    total, box_px = len(particles.half), particles.box_px
    if box_px < SMALLEST_BOX_PX:
        raise InputError(
            f"{particles.name}: classes need a box of {SMALLEST_BOX_PX} px, not {box_px}."
        )
    diameter_px = (
        options.diameter.to_px(particles.pixel_size_a, "A")[1] if options.diameter else None
    )
    if diameter_px and not _DIAMETER_BOXES[0] <= diameter_px / box_px <= _DIAMETER_BOXES[1]:
        raise UsageError(
            f"A diameter of {diameter_px:.3g} px does not suit a box of {box_px} px. "
            "Check the diameter and the pixel size."
        )
    usual = int(np.clip(total // _PARTICLES_PER_CLASS, _FEWEST_CLASSES, _USUAL_CLASSES))
    count = options.classes or usual
    progress.begin("Learning classes", ROUNDS)
    learnt = learn(particles, count, diameter_px, threads=workers.jobs, advance=progress.advance)
    return Unfinished(
        learnt, np.zeros(total, bool), Alignment.empty(total), HalfSums.empty(count, box_px)
    )


def _align(learnt: Learnt, task: tuple[Particles, IntArray]) -> tuple[Alignment, HalfSums]:
    return align(*task, learnt.survey, learnt.references)
