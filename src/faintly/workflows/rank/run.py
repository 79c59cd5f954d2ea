"""`faintly rank`: rank or cut a finished run again, or make one from another picker's picks."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from faintly.batch import Workers
from faintly.errors import UsageError
from faintly.io.inputs import check_any_present, micrograph_sources
from faintly.model.picking import PickModel, PickSettings
from faintly.store.corrections import read_log
from faintly.store.pick_run import RANKING_MADE, load_source
from faintly.store.run import Run
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick.corrections import Corrections, computed_cutoff, score_scale
from faintly.workflows.pick.options import PickOptions, before_ranking
from faintly.workflows.pick.run import (
    PickRequest,
    finish,
    new_model,
    start_pick_run,
    stored_candidates,
    stored_model,
)
from faintly.workflows.pick.sources import Decoded, read_source
from faintly.workflows.rank.pipeline import Listed, judge, listed_on, read_examples
from faintly.workflows.rank.stored import forget_ranking, rank_run
from faintly.workflows.resumable import Progress, Result, Slot, process
from faintly.workflows.starting import refuse_own_outputs


def rerank(folder: Path, options: PickOptions, *, workers: Workers, progress: Progress) -> None:
    """Rank a run's candidates from the examples or, with none, cut its present scores anew."""
    with Run.edit(folder, "pick") as run:
        if not run.done:
            raise UsageError(f"{folder} has no picked micrographs to rank.")
        if options.examples is not None or run.read(RANKING_MADE) is not None:
            before_ranking(options.settings)
        if options.examples is None:
            _cut(run, options.settings)
        else:
            refuse_own_outputs(run, [Path(str(options.examples))])
            sources = [load_source(entry, run) for entry in run.done]
            marks = read_examples(options.examples, sources, complete=options.examples_complete)
            rank_run(run, marks, settings=options.settings, workers=workers, progress=progress)
        finish(run, folder, progress)


def _cut(run: Run, limits: PickSettings) -> None:
    """Move the cutoff as the review does, so that it shows there and can be undone."""
    log = read_log(run)
    cutoffs = (limits.threshold, Corrections.of(run, log).cutoff, computed_cutoff(run))
    move = {"value": next(value for value in cutoffs if value is not None)}
    move |= {"max_picks": limits.max_picks} if limits.max_picks else {}
    log.add({"action": "cutoff", "scale": score_scale(run), **move})


def undo_ranking(folder: Path, progress: Progress) -> None:
    """Give a run back the picker's own scores and cutoff."""
    with Run.edit(folder, "pick") as run:
        log = read_log(run)
        if not run.read(RANKING_MADE) and Corrections.of(run, log).cutoff is None:
            raise UsageError(f"{folder} has no ranking to undo.")
        forget_ranking(run)
        if Corrections.of(run, log).cutoff is not None:
            log.add({"action": "cutoff", "scale": score_scale(run), "value": None})
        finish(run, folder, progress)


def clean_coordinates(
    coordinates: Path, request: PickRequest, *, workers: Workers, progress: Progress
) -> None:
    """Make a pick run whose candidates are another picker's coordinates, judged by ours."""
    given = request.options
    found = micrograph_sources(request.inputs, pixel_size_a=given.pixel_size_a)
    check_any_present({source.name: source.path for source in found})
    listed, marks = listed_on(coordinates, found), {}
    sources = [one.source for one in listed]
    ours = PickOptions(given.settings, given.pixel_size_a)
    if given.examples is not None:
        ours = replace(ours, settings=before_ranking(given.settings))
        marks = read_examples(given.examples, sources, complete=given.examples_complete)
    plan, request = picking.plan(sources, ours), replace(request, options=ours)
    reads = [coordinates, *[Path(str(given.examples))] * bool(marks)]
    with start_pick_run(request, plan, reads, coordinates=coordinates.as_posix()) as run:
        model = stored_model(run, progress) or new_model(run, plan, Decoded(), workers, progress)
        work = partial(_judge, model, plan.settings)
        process(run, listed, work, workers=workers, progress=progress, stage="Judging")
        if marks and run.done:
            rank_run(run, marks, settings=given.settings, workers=workers, progress=progress)
        else:
            forget_ranking(run)
        finish(run, request.folder, progress)


def _judge(model: PickModel, settings: PickSettings, listed: Listed, _: Slot) -> Result:
    micrograph = read_source(listed.source)
    return stored_candidates(listed.source, micrograph, judge(listed, model, settings, micrograph))
