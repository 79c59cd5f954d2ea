"""`faintly rank`: rank a finished run again, or make one from another picker's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from faintly.batch import Workers
from faintly.cryo.picking.second_opinion import judged
from faintly.errors import UsageError
from faintly.io.inputs import micrograph_sources
from faintly.model.arrays import FloatArray
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings
from faintly.model.words import counted
from faintly.store.pick_run import load_source
from faintly.store.run import Run
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick.outputs import PICKS, write_outputs
from faintly.workflows.pick.request import describe_origin
from faintly.workflows.pick.run import fix_model, stored_candidates, stored_model
from faintly.workflows.rank.pipeline import (
    by_micrograph,
    check_inside,
    picker_settings,
    read_examples,
)
from faintly.workflows.rank.stored import forget_ranking, rank_run
from faintly.workflows.resumable import Progress, Result, Slot, process
from faintly.workflows.starting import start_run


@dataclass(frozen=True, eq=False)
class _Listed:
    """A micrograph, and another picker's rows of x and y on it."""

    name: str
    source: MicrographSource
    points: FloatArray


def rerank(
    folder: Path,
    examples: Path,
    *,
    complete: bool,
    limits: PickSettings,
    workers: Workers,
    progress: Progress,
) -> None:
    """Rank a run's candidates as they were first picked, and write its outputs again."""
    picker_settings(limits)
    with Run.edit(folder, "pick") as run:
        if not run.done:
            raise UsageError(f"{folder} has no picked micrographs to rank.")
        sources = [load_source(entry, run) for entry in run.done]
        marks = read_examples(examples, sources, complete=complete)
        rank_run(run, marks, settings=limits, workers=workers, progress=progress)
        _finish(run, folder, progress)


def undo_ranking(folder: Path, progress: Progress) -> None:
    """Give a run back the picker's own scores and picks."""
    with Run.edit(folder, "pick") as run:
        if "ranking" not in run.description:
            raise UsageError(f"{folder} has no ranking to undo.")
        forget_ranking(run)
        _finish(run, folder, progress)


def clean_coordinates(
    coordinates: Path,
    micrographs: Sequence[str],
    folder: Path,
    *,
    settings: PickSettings,
    pixel_size_a: float | None,
    examples: Path | None,
    complete: bool,
    overwrite: bool,
    workers: Workers,
    progress: Progress,
) -> None:
    """Make a pick run whose candidates are another picker's coordinates, judged by ours."""
    ours = picker_settings(settings) if examples else settings
    picking.check_settings(ours, references=False, model=False)
    found = micrograph_sources(micrographs, pixel_size_a=pixel_size_a)
    rows = by_micrograph(coordinates, found)
    sources = [source for source in found if source.name in rows]
    listed = [_Listed(s.name, s, rows[s.name][["x", "y"]].to_numpy(float)) for s in sources]
    marks = read_examples(examples, sources, complete=complete) if examples else {}
    stated = vars(ours) | {"pixel_size_a": pixel_size_a, "coordinates": coordinates.as_posix()}
    reads = filter(None, (coordinates, examples))
    with start_run(folder, "pick", stated, overwrite=overwrite, reads=reads) as run:
        describe_origin(run, micrographs)
        run.describe(skipped={})
        progress.begin("Learning")
        model = stored_model(run, progress) or fix_model(
            run, picking.learn(sources, ours), progress
        )
        work = partial(_judge, model=model, settings=ours)
        process(run, listed, work, workers=workers, progress=progress, stage="Judging")
        if marks and run.done:
            rank_run(run, marks, settings=settings, workers=workers, progress=progress)
        else:
            forget_ranking(run)
        _finish(run, folder, progress)


def second_opinion(name: str, points: FloatArray, ours: Candidates) -> Candidates:
    check_inside(name, points, ours.image.full_shape)
    return judged(points, ours)


def _judge(listed: _Listed, _: Slot, *, model: PickModel, settings: PickSettings) -> Result:
    ours = picking.pick_one(listed.source, model, settings)
    return stored_candidates(listed.source, second_opinion(listed.name, listed.points, ours))


def _finish(run: Run, folder: Path, progress: Progress) -> None:
    progress.begin("Writing")
    counts = write_outputs(run)
    where = counted(len(counts), "micrograph")
    progress.note(f"{sum(counts.values()):,} picks in {where}: {folder / PICKS}")
