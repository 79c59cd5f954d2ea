"""`faintly classify`: the pipeline, with storing, resuming and the user's choice of classes."""

import hashlib
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from faintly.batch import Workers
from faintly.cryo.classes.classifying import Unfinished
from faintly.errors import UsageError
from faintly.io.atomic import atomic_path
from faintly.io.relion.particles import read_particles
from faintly.model.length import Length
from faintly.model.particles import Particles, check_pixel_size
from faintly.model.words import counted
from faintly.report.page import REPORT
from faintly.store import classes as store
from faintly.store.corrections import read_log
from faintly.store.inputs import content_id
from faintly.store.record import RECORD, Entry
from faintly.store.run import PROJECT, Run
from faintly.workflows.classify.outputs import SELECTED, choice, final_classes, write_outputs
from faintly.workflows.classify.picked import Cutting, PickedParticles
from faintly.workflows.classify.pipeline import PIXEL_SIZE_SPREAD, Options, classify_particles
from faintly.workflows.maps.extraction import NO_PIXEL_SIZE
from faintly.workflows.resumable import Progress
from faintly.workflows.starting import start_run

_STORE_EVERY_S = 15.0


@dataclass(frozen=True)
class Request:
    """What was asked for. `keep` names all the classes to keep, and `reject` some to leave out."""

    source: Path
    folder: Path | None
    options: Options = field(default_factory=Options)
    cutting: Cutting = field(default_factory=Cutting)
    pixel_size_a: float | None = None
    keep: Sequence[int] | None = None
    reject: Sequence[int] = ()
    overwrite: bool = False

    @property
    def chooses(self) -> bool:
        return self.keep is not None or bool(self.reject)

    def settings(self) -> dict[str, Any]:
        diameter = self.options.diameter and str(self.options.diameter)
        given = {"classes": self.options.classes, "diameter": diameter}
        return given | vars(self.cutting) | {"pixel_size_a": self.pixel_size_a}


def classify_run(request: Request, *, workers: Workers, progress: Progress) -> None:
    """Classify what is not yet classified, store any choice of classes, and write the outputs."""
    check_pixel_size(request.pixel_size_a)
    source, folder = request.source, request.folder
    if source.is_dir() and Run.open(source, "pick", "classify").record.command == "classify":
        changes = request.overwrite or any(request.settings().values())
        if changes or (folder or source).resolve() != source.resolve():
            raise UsageError(
                f"{source} holds classes, so only --keep and --reject apply. To classify its "
                f"selection again, give {source / SELECTED}."
            )
        with Run.edit(source, "classify") as run:
            _finish(run, source, request, progress)
        return
    if folder is None:
        raise UsageError("Give a folder for the results with -o.")
    request = _with_earlier_settings(request, folder)
    if source.is_dir():
        _from_picks(request, folder, workers, progress)
    else:
        _from_table(request, folder, workers, progress)


def _with_earlier_settings(request: Request, folder: Path) -> Request:
    """Let a choice of classes leave out the options that made them."""
    if not request.chooses or request.overwrite or not (folder / RECORD).exists():
        return request
    given = {name: value for name, value in request.settings().items() if value}
    settings = Run.open(folder, "classify").settings | given
    diameter = settings["diameter"] and Length.parse(settings["diameter"], bare_unit="A")
    return replace(
        request,
        options=Options(settings["classes"], diameter),
        cutting=Cutting(**{name: settings[name] for name in vars(request.cutting)}),
        pixel_size_a=settings["pixel_size_a"],
    )


def _from_table(request: Request, folder: Path, workers: Workers, progress: Progress) -> None:
    request.cutting.refuse_if_given()
    source = request.source
    particles = read_particles(source, request.pixel_size_a, spread=PIXEL_SIZE_SPREAD)
    content = _content(source, particles)
    settings = request.settings() | {"input": f"particles {content}"}
    reads = [source, *particles.files]
    with start_run(folder, "classify", settings, overwrite=request.overwrite, reads=reads) as run:
        with atomic_path(run.output(store.TABLE)) as copy:
            shutil.copyfile(source, copy)
        if not store.is_finished(run, content):
            store.store_classes(
                run, _classified(run, particles, content, request, workers, progress)
            )
        del particles  # writing reads the table again
        _finish(run, folder, request, progress)


def _from_picks(request: Request, folder: Path, workers: Workers, progress: Progress) -> None:
    picked = PickedParticles.open(request.source, request.cutting)
    settings = request.settings() | {"input": f"picks {picked.content()}"}
    reads = [each.source.path for each in picked.sources]
    with start_run(folder, "classify", settings, overwrite=request.overwrite, reads=reads) as run:
        particles, stacks = picked.extract(run, folder, request.pixel_size_a, workers, progress)
        run.write(PROJECT, os.path.relpath(picked.run.project, run.real_folder))
        # The table names the run's folder, which may be spelt otherwise the next time.
        content = f"{content_id(particles.files)} {len(particles.half)}"
        if not store.is_finished(run, content):
            stored = _classified(run, particles, content, request, workers, progress)
            store.store_classes(
                run, replace(stored, places=picked.places(stacks, stored.alignment))
            )
        _finish(run, folder, request, progress)


def _content(table: Path, particles: Particles) -> str:
    with table.open("rb") as file:
        hashed = hashlib.file_digest(file, "sha256")
    hashed.update(content_id(particles.files).encode())
    return hashed.hexdigest()[:12]


def _classified(
    run: Run,
    particles: Particles,
    content: str,
    request: Request,
    workers: Workers,
    progress: Progress,
) -> store.Stored:
    earlier, due_s = store.load_unfinished(run, content), 0.0
    ctf = "with their CTF" if particles.ctfs[0] else "with no CTF"
    progress.note(f"{counted(len(particles.half), 'particle')} of {particles.box_px} px, {ctf}.")
    if particles.pixel_size_a is None:
        progress.note(NO_PIXEL_SIZE)
    if earlier:
        progress.note(f"Resuming: the classes are learnt, and {earlier.done.sum():,} are aligned.")

    def reached(state: Unfinished) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            store.store_unfinished(run, content, state)
            if "classes" not in run.journal:  # from here on, the run has results to lose
                run.add(Entry("classes", stem="classes", key="classes"))
            due_s = time.monotonic() + _STORE_EVERY_S

    classes, alignment = classify_particles(
        particles,
        request.options,
        workers=workers,
        progress=progress,
        earlier=earlier,
        reached=reached,
    )
    summary = store.Summary(
        content,
        store.result_key(alignment),
        (request.folder or run.folder).as_posix(),
        particles.box_px,
        particles.pixel_size_a,
        classes.reason,
        classes.dark,
    )
    return store.Stored(summary, classes, alignment, None)


def _finish(run: Run, folder: Path, request: Request, progress: Progress) -> None:
    if request.folder and (summary := run.read(store.SUMMARY)):  # it may have been moved
        run.write(store.SUMMARY, replace(summary, folder=request.folder.as_posix()))
    if request.chooses:
        every = range(1, len(final_classes(run).count) + 1)
        others = [] if request.keep is None else [n for n in every if n not in request.keep]
        read_log(run).add(choice(run, keep=request.keep or (), reject=[*request.reject, *others]))
    progress.begin("Writing", 0)
    write_outputs(run)
    classes = final_classes(run)
    held = classes.count > 0
    progress.note(
        f"Kept {(classes.kept & held).sum()} of {held.sum()} classes, with "
        f"{classes.count[classes.kept].sum():,} of {counted(classes.count.sum(), 'particle')}: "
        f"{folder / SELECTED}\n"
        f"To see them, open {folder / REPORT}. To choose others: faintly review {folder}"
    )
