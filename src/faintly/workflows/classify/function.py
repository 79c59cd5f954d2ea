"""`faintly.classify`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io.relion.particles import read_particles
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.classes import Alignment, Classes
from faintly.model.micrograph import Ctf
from faintly.model.particles import check_pixel_size, particles_from_array
from faintly.workflows.classify.picked import Cutting, PickedParticles
from faintly.workflows.classify.pipeline import PIXEL_SIZE_SPREAD, Options, classify_particles
from faintly.workflows.pick.options import diameter_given
from faintly.workflows.starting import start_run


@dataclass(frozen=True, eq=False)
class Classification:
    """(k, size, size) `averages` of `pixel_size_a`, and tables of the `classes` and `particles`."""

    averages: FloatArray
    pixel_size_a: float | None
    classes: pd.DataFrame
    particles: pd.DataFrame


class _Silence:
    """Progress that shows nothing, and stops at the first bad input."""

    def begin(self, stage: str, total: int | None = None) -> None: ...

    def advance(self) -> None: ...

    def note(self, text: str) -> None: ...

    def failed(self, name: str, error: str) -> None:
        raise InputError(error)


def classify(
    particles: AnyArray | str | PathLike[str],
    *,
    classes: int | None = None,
    diameter_px: float | None = None,
    diameter_a: float | None = None,
    pixel_size_a: float | None = None,
    ctfs: Sequence[Ctf] | None = None,
    box_px: int | None = None,
    scale_to_px: int | None = None,
    accepted_only: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Classification:
    """Sort particles into 2D classes and judge each, as `faintly classify` does.

    Parameters
    ----------
    particles
        A RELION particles STAR file, a pick run's folder, or an (n, box, box) array.
    classes
        How many, one of which is for noise. By default 50, or one for every 50 particles if that
        is fewer, but at least 8. Those that the particles cannot support stay empty.
    diameter_px, diameter_a
        The particle's longest dimension, in the stack's pixels or in ångströms. With neither, it
        is estimated.
    pixel_size_a
        Ångströms per pixel, in place of what the files say. For a pick run, the micrographs'.
    ctfs
        For an array, each particle's CTF. They need `pixel_size_a`.
    box_px, scale_to_px, accepted_only
        For a pick run: the width of each window, by default 1.6 diameters; the width that it is
        shrunk to, by default 80; and whether to leave out the rejected micrographs.
    jobs, executor
        How many cores to use, or a `concurrent.futures` executor on which to align.

    Returns
    -------
    `.averages` (classes, size, size), best first, their `.pixel_size_a`, and two tables.

    classes
        `class_number` from 1, `count`, `resolution_a`, `resolution_px`, `verdict` (good or bad),
        its `reason`, and `kept`.
    particles
        In the order given: `class_number`, its `probability`, `kept`, and RELION's `psi_deg`,
        `origin_x_px` and `origin_y_px`. For a pick run also `micrograph` and the recentred `x`
        and `y`, so that the table can be `faintly.pick`'s `examples`.

    Examples
    --------
    >>> y, x = np.indices((32, 32)) - 16
    >>> images = np.random.default_rng(0).normal(size=(60, 32, 32))
    >>> images[:40] += 2 * ((abs(x) < 9) & (abs(y) < 4))
    >>> found = faintly.classify(images, classes=2)
    >>> found.classes[["count", "reason"]].to_numpy().tolist()
    [[40, ''], [20, 'noise']]
    """
    check_pixel_size(pixel_size_a)
    options = Options(classes, diameter_given(diameter_px, diameter_a))
    cutting = Cutting(box_px, scale_to_px, accepted_only)
    path = Path(particles) if isinstance(particles, str | PathLike) else None
    if path and ctfs is not None:
        raise UsageError("`ctfs` apply only to an array. A STAR file or a pick run gives its own.")
    with Workers(jobs, executor) as workers:
        if path and path.is_dir():
            return _of_picks(PickedParticles.open(path, cutting), options, pixel_size_a, workers)
        cutting.refuse_if_given()
        if path:
            given = read_particles(path, pixel_size_a, spread=PIXEL_SIZE_SPREAD)
        else:
            given = particles_from_array(np.asarray(particles), ctfs, pixel_size_a)
        return _tables(*classify_particles(given, options, workers=workers, progress=_Silence()))


def _of_picks(
    picked: PickedParticles, options: Options, pixel_size_a: float | None, workers: Workers
) -> Classification:
    # The stacks may not fit in memory.
    with TemporaryDirectory() as scratch, start_run(Path(scratch), "classify", {}) as run:
        particles, stacks = picked.extract(run, run.folder, pixel_size_a, workers, _Silence())
        found, alignment = classify_particles(
            particles, options, workers=workers, progress=_Silence()
        )
    x, y, *_ = picked.places(stacks, alignment).T
    names = [stack.source.name for stack in stacks for _ in stack.picks]
    return _tables(found, alignment, micrograph=names, x=x, y=y)


def _tables(found: Classes, alignment: Alignment, **first: Any) -> Classification:
    columns = {
        "class_number": alignment.member_of + 1,
        "probability": alignment.probability,
        "kept": found.kept[alignment.member_of],
        "psi_deg": alignment.psi_deg,
        "origin_x_px": alignment.origin_px[:, 0],
        "origin_y_px": alignment.origin_px[:, 1],
    }
    tables = pd.DataFrame(found.columns()), pd.DataFrame(first | columns)
    return Classification(found.averages, found.pixel_size_a, *tables)
