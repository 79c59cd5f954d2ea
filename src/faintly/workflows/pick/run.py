"""A pick run: the pipeline, with each result stored, and only what is missing done."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from faintly.batch import Workers
from faintly.cryo.grading import measure
from faintly.errors import InputError
from faintly.io import files
from faintly.io.atomic import atomic_path
from faintly.io.inputs import check_any_present, micrograph_sources
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings
from faintly.model.words import counted
from faintly.report.page import REPORT
from faintly.store.pick_model import read_model, write_model
from faintly.store.pick_run import (
    LEARNT,
    MICROGRAPHS_STAR,
    MODEL,
    RANKING_MADE,
    SKIPPED,
    load_model,
    pack_candidates,
    summary_of,
    unranked,
)
from faintly.store.run import PROJECT, Run
from faintly.workflows.pick import pipeline
from faintly.workflows.pick.grades import accepted_entries
from faintly.workflows.pick.micrograph_tables import ACCEPTED
from faintly.workflows.pick.options import PickOptions
from faintly.workflows.pick.outputs import PICKS, table_order, write_outputs
from faintly.workflows.pick.sources import Decoded, marks_of
from faintly.workflows.resumable import Progress, Result, Slot, in_order
from faintly.workflows.starting import start_run

_MICROGRAPHS_TO_REPAY_A_WORKER = 16


@dataclass(frozen=True)
class PickRequest:
    """What `faintly pick` is asked for, but how to spread the work."""

    inputs: Sequence[str]
    folder: Path
    options: PickOptions
    overwrite: bool = False
    shared_folder: bool = False


def pick_run(request: PickRequest, *, workers: Workers, progress: Progress) -> None:
    """Pick a set of micrographs into a run folder, or finish doing so."""
    found = micrograph_sources(
        request.inputs, pixel_size_a=request.options.pixel_size_a, note=progress.note
    )
    check_any_present({source.name: source.path for source in found})
    plan, decoded = pipeline.plan(sorted(found, key=table_order), request.options), Decoded()
    workers.suggest(len(plan.sources) // _MICROGRAPHS_TO_REPAY_A_WORKER, or_threads=True)
    with start_pick_run(request, plan) as run:
        workers.warm_up(pick_stored, count=len(plan.sources) - len(run.last_good))
        model: PickModel | None
        try:
            model = stored_model(run, progress) or new_model(run, plan, decoded, workers, progress)
        except pipeline.NothingToLearnFrom:  # each then fails for its own reason
            model = plan.saved and fix_model(run, plan.saved, progress)
        work = partial(pick_stored, model, plan.settings, decoded.for_workers(workers))
        arriving = in_order(
            run, plan.sources, work, workers=workers, progress=progress, stage="Picking"
        )
        if plan.ranking is None and not run.read(RANKING_MADE):
            summarise(run, write_outputs(run, arriving), request.folder, progress)
            return
        picked = [entry for entry in arriving if entry.error is None]
        if picked and plan.ranking is not None and not run.read(RANKING_MADE):
            from faintly.workflows.rank.stored import rank_run

            limits = request.options.settings
            rank_run(run, plan.ranking, settings=limits, workers=workers, progress=progress)
        elif unranked(run):
            from faintly.workflows.rank.stored import rank_additions

            rank_additions(run, workers, progress)
        finish(run, request.folder, progress)


@contextmanager
def start_pick_run(
    request: PickRequest, plan: pipeline.Plan, reads: Sequence[Path] = (), **more_settings: object
) -> Iterator[Run]:
    """Begin or resume, and note where the command ran and any STAR file that lists the inputs."""
    options = vars(request.options) | {"model": plan.saved_path} | more_settings
    named = [*reads, *(value for value in options.values() if isinstance(value, Path))]
    settings = vars(options.pop("settings")) | {k: _identity(v) for k, v in options.items()}
    with start_run(
        request.folder,
        "pick",
        settings,
        overwrite=request.overwrite,
        shared_folder=request.shared_folder,
        reads=[*map(Path, request.inputs), *named, *(source.path for source in plan.sources)],
    ) as run:
        first, *others = request.inputs
        one_star = not others and files.suffix(Path(first)) == ".star"
        run.write(PROJECT, _project(run.folder))
        run.write(MICROGRAPHS_STAR, first if one_star else None)
        run.write(SKIPPED, plan.skipped)
        yield run


def _identity(value: Any) -> Any:
    """Name a file by its contents too, so that a changed file is a changed setting."""
    if not (isinstance(value, Path) and value.is_file()):
        return value.as_posix() if isinstance(value, Path) else value
    with value.open("rb") as file:
        return f"{value.name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"


def _project(folder: Path) -> str:
    """Locate the working folder from a run inside it, so that the two can move together."""
    folder, here = folder.resolve(), Path.cwd()
    inside = folder.is_relative_to(here)
    return ("../" * len(folder.relative_to(here).parts) or "./") if inside else here.as_posix()


def stored_model(run: Run, progress: Progress) -> PickModel | None:
    """Return the model that a run has fixed, if it has one."""
    if model := run.record.depends_on and load_model(run):
        progress.note("Keeping the model that this run began with; --overwrite learns again.")
        progress.note("\n".join(pipeline.describe(model)))
    return model or None


def new_model(
    run: Run, plan: pipeline.Plan, decoded: Decoded, workers: Workers, progress: Progress
) -> PickModel:
    if marks := [len(marked.good) for marked in map(marks_of, plan.sources) if marked]:
        where = counted(len(marks), "micrograph")
        progress.note(f"Learning from {counted(sum(marks), 'example')} on {where}.")
    progress.begin("Learning")
    model = plan.learn(plan.sources, decoded, workers.threads)
    if plan.saved is not None:
        unchanged = model.appearance is plan.saved.appearance
        how = "as it is" if unchanged else "adapted to these micrographs"
        progress.note(f"Using the model in {plan.saved_path}, {how}.")
    return fix_model(run, model, progress)


def fix_model(run: Run, model: PickModel, progress: Progress) -> PickModel:
    """Save a model as the run's, and return it as read back, as a resumed run will have it."""
    path = run.output(MODEL)
    with atomic_path(path, suffix=".tmp") as unfinished:
        write_model(unfinished, model)
    run.write(LEARNT, model.summary())
    run.update(depends_on=_identity(path))
    progress.note("\n".join(pipeline.describe(model)))
    return read_model(path)


def pick_stored(
    model: PickModel | None,
    settings: PickSettings,
    decoded: Decoded,
    source: MicrographSource,
    _: Slot,
) -> Result:
    if model is None:
        pipeline.member(source, settings, Decoded())
        raise InputError("It could not be read while learning. Run the command again.")
    micrograph = decoded.take(source)
    candidates = pipeline.pick_one(source, model, settings, micrograph)
    return stored_candidates(source, micrograph, candidates)


def stored_candidates(
    source: MicrographSource, micrograph: Micrograph, found: Candidates
) -> Result:
    if not set(source.name).isdisjoint("\n\r\a"):
        raise InputError("A STAR file cannot hold a name with a line break. Rename the file.")
    return Result(*pack_candidates(source, found, measure(micrograph, found, source)))


def finish(run: Run, folder: Path, progress: Progress) -> None:
    progress.begin("Writing")
    summarise(run, write_outputs(run), folder, progress)


def summarise(run: Run, counts: dict[str, int], folder: Path, progress: Progress) -> None:
    if not counts:
        return
    total, failed = sum(counts.values()), len(run.entries) - len(counts)
    others = {"failed": failed, "skipped for a poor CTF fit": len(run.read(SKIPPED) or ())}
    rest = "".join(f", {count} {what}" for what, count in others.items() if count)
    found = f"{total:,} picks" if total else "No particles found"
    progress.note(f"{found} in {counted(len(counts), 'micrograph')}{rest}: {folder / PICKS}")
    if rejected := len(counts) - len(accepted_entries(run)):
        progress.note(f"{rejected:,} of them not accepted. The rest are in {folder / ACCEPTED}")
    if doubted := sum(bool(summary_of(entry).doubts) for entry in run.done):
        progress.note(f"Doubts about {counted(doubted, 'micrograph')}: see micrographs.csv.")
    progress.note(f"To see whether it worked, open {folder / REPORT}")
