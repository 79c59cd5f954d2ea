"""Cut the picked particles out of their micrographs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from faintly.batch import Workers
from faintly.cryo.maps.extraction import extract_particles
from faintly.errors import InputError, UsageError
from faintly.io.atomic import atomic_file, atomic_path
from faintly.io.coordinates.cryosparc import write_particles_cs
from faintly.io.images.micrographs import read_micrograph
from faintly.io.images.mrc import write_mrc
from faintly.io.relion.axes import relion_view, relion_y
from faintly.io.relion.particle_writing import Extracted, listed_optics, particles_star_parts
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.micrograph import MicrographSource
from faintly.model.particles import SMALLEST_BOX_PX, check_pixel_size
from faintly.store.inputs import locate
from faintly.store.pick_run import MICROGRAPHS_STAR, is_bright, summary_of
from faintly.store.record import Entry, Section
from faintly.store.run import Run
from faintly.workflows.pick.grades import accepted_entries
from faintly.workflows.pick.outputs import final_picks
from faintly.workflows.resumable import Progress, Result, Slot, process
from faintly.workflows.starting import start_run

PARTICLES = "particles.star"
NO_PIXEL_SIZE = "The pixel size is unknown, and RELION needs it: give --pixel-size and --overwrite."
_PICK_RUN = Section("picks", Path)


@dataclass(frozen=True, eq=False)
class Picked:
    """A micrograph, with rows of x, y and score as RELION sees them, or why it cannot be used."""

    name: str
    source: MicrographSource
    shape: tuple[int, ...]
    picks: FloatArray
    fault: str = ""


@dataclass(frozen=True)
class _Stack:
    particles: int
    pixel_size_a: float | None


def checked_size(box_px: int, scale_to_px: int | None) -> int:
    size_px = box_px if scale_to_px is None else scale_to_px
    for name, value in (("box_px", box_px), ("scale_to_px", size_px)):
        if not isinstance(value, int | np.integer) or value < SMALLEST_BOX_PX or value % 2:
            raise UsageError(
                f"`{name}` {value!r} must be even, as RELION needs, and {SMALLEST_BOX_PX} or more."
            )
    if size_px > box_px:
        raise UsageError(
            f"`scale_to_px` {size_px} is more than `box_px` {box_px}. It can only shrink."
        )
    return size_px


def windows_of(
    name: str, pixels: AnyArray, xy: FloatArray, box_px: int, size_px: int, bright: bool
) -> FloatArray:
    height, width = pixels.shape
    if box_px > min(height, width):
        raise InputError(f"{name}: a box of {box_px} px does not fit in {width} x {height} px.")
    for x, y in xy[~((xy > -1) & (xy < [width + 1, height + 1])).all(axis=1)][:1]:
        raise InputError(f"{name}: the pick at {x:g}, {y:g} is outside its {width} x {height} px.")
    return extract_particles(pixels, *xy.T, box_px=box_px, size_px=size_px, invert=not bright)


def extract_run(
    picked: Path,
    folder: Path,
    *,
    box_px: int,
    scale_to_px: int | None,
    pixel_size_a: float | None,
    accepted_only: bool,
    overwrite: bool,
    workers: Workers,
    progress: Progress,
) -> None:
    """Write a stack of particles for each micrograph of a pick run, and particles.star."""
    size_px = checked_size(box_px, scale_to_px)
    check_pixel_size(pixel_size_a)
    picks = Run.open(picked, "pick")
    if folder.resolve() == picked.resolve():
        raise UsageError(f"{folder} is the pick run itself. Give another folder with -o.")
    sources = checked_micrographs(picks, accepted_only=accepted_only)
    sizes: dict[str, Any] = {"box_px": box_px, "size_px": size_px, "pixel_size_a": pixel_size_a}
    settings, reads = sizes | {"bright": is_bright(picks)}, [one.source.path for one in sources]
    with start_run(folder, "extract", settings, overwrite=overwrite, reads=reads) as run:
        run.write(_PICK_RUN, picked)
        stacks = extract_into(
            run,
            folder,
            picks,
            sources,
            **sizes,
            table=PARTICLES,
            workers=workers,
            progress=progress,
        )
        if not stacks:
            run.remove(["particles.cs", "particles.csg"])
            return
        shapes = {source.name: source.shape for source in sources}
        write_particles_cs(run.output, "particles", stacks, shapes, box_px=box_px, size_px=size_px)
    count = sum(len(stack.picks) for stack in stacks)
    progress.note(f"{count:,} particles of {size_px} px: {folder / PARTICLES}")
    if not all(stack.pixel_size_a for stack in stacks):
        progress.note(NO_PIXEL_SIZE)
    elif not all(stack.source.ctf for stack in stacks):
        progress.note("They have no CTF. For one, pick from a STAR file that gives the defocus.")


def extract_into(
    run: Run,
    folder: Path,
    picks: Run,
    sources: Sequence[Picked],
    *,
    box_px: int,
    size_px: int,
    pixel_size_a: float | None,
    table: str,
    workers: Workers,
    progress: Progress,
) -> list[Extracted]:
    """Bring a run's stacks up to date, and list them in its STAR file `table`."""
    work = partial(_extract, box_px, size_px, pixel_size_a, is_bright(picks))
    process(run, sources, work, workers=workers, progress=progress, stage="Extracting")
    wanted = {source.name: source for source in sources}
    run.remove(name for e in run.journal.values() if e.name not in wanted for name in e.sizes)
    stacks = [
        Extracted(
            wanted[entry.name].source,
            (folder / f"{entry.stem}.mrcs").as_posix(),
            entry.summary_as(_Stack).pixel_size_a,
            wanted[entry.name].picks,
        )
        for entry in run.done
    ]
    if not stacks:
        run.remove([table])
        return []
    listing = picks.read(MICROGRAPHS_STAR)
    optics = listed_optics(picks.project / listing) if listing else {}
    with atomic_file(run.output(table)) as file:
        for text in particles_star_parts(stacks, optics, box_px=box_px, size_px=size_px):
            file.write(text.encode(errors="surrogateescape"))
    return stacks


def checked_micrographs(run: Run, *, accepted_only: bool = False) -> list[Picked]:
    """Return the micrographs that have kept picks, or refuse if none of them can be used."""
    entries = accepted_entries(run) if accepted_only else run.done
    if not (sources := list(_picked(run, entries))):
        where = " on accepted micrographs" * accepted_only
        raise UsageError(f"{run.folder} has no kept picks{where} to extract.")
    if all(source.fault for source in sources):
        raise UsageError(sources[0].fault)
    return sources


def _picked(run: Run, entries: Sequence[Entry]) -> Iterator[Picked]:
    for entry, picks in final_picks(run, entries):
        order = np.argsort(-picks.score, kind="stable")
        order, summary = order[picks.kept[order]], summary_of(entry)
        source, shape = summary.source, summary.shape
        rows = np.column_stack([picks.x, relion_y(picks.y, entry.name, shape[0]), picks.score])
        # Rounded as in the run's STAR files, so that RELION truncates to the same pixel.
        rows = np.round(rows[order].astype(np.float64) * [100, 100, 1e4]) / [100, 100, 1e4]
        if not len(rows):
            continue
        try:
            yield Picked(entry.name, replace(source, path=locate(run, entry)[0]), shape, rows)
        except InputError as error:
            yield Picked(entry.name, source, shape, rows, str(error))


def _extract(
    box_px: int, size_px: int, pixel_size_a: float | None, bright: bool, picked: Picked, slot: Slot
) -> Result:
    if picked.fault:
        raise InputError(picked.fault)
    micrograph = read_micrograph(picked.source.path)
    if micrograph.pixels.shape != picked.shape:
        raise InputError(f"{picked.name}: has changed size since it was picked. Pick it again.")
    pixels = relion_view(micrograph.pixels, picked.name)
    particles = windows_of(picked.name, pixels, picked.picks[:, :2], box_px, size_px, bright)
    pixel_size_a = pixel_size_a or picked.source.pixel_size_a or micrograph.pixel_size_a
    with atomic_path(slot.folder / f"{slot.stem}.mrcs") as path:
        write_mrc(path, particles, pixel_size_a and pixel_size_a * box_px / size_px, stack=True)
    return Result(summary=_Stack(len(particles), pixel_size_a), files=[f"{slot.stem}.mrcs"])
