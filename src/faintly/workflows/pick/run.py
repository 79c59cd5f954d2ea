"""A pick run: learn once, pick what is missing, rank if asked, and write the outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io.atomic import atomic_path
from faintly.io.inputs import check_any_present, micrograph_sources
from faintly.model.length import Length
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import HALO_DIAMETERS, Candidates, PickModel, PickSettings
from faintly.model.words import counted
from faintly.report.page import REPORT
from faintly.store.pick_model import read_model, write_model
from faintly.store.pick_run import MODEL, pack_candidates, unranked
from faintly.store.run import DESCRIPTION, Run
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick.outputs import PICKS, table_order, write_outputs
from faintly.workflows.pick.request import (
    PickRequest,
    check_diameter_units,
    check_request,
    file_identity,
    split_by_ctf_fit,
    start_pick_run,
)
from faintly.workflows.resumable import Progress, Result, Slot, in_order, set_inputs

if TYPE_CHECKING:
    from faintly.model.marks import Marks

SELF_RANKING = "doglfc-affinity"
_MICROGRAPHS_TO_REPAY_A_WORKER = 16


def pick_run(request: PickRequest, *, workers: Workers, progress: Progress) -> None:
    """Pick a set of micrographs into a run folder, or finish doing so."""
    given_model = check_request(request)
    found = micrograph_sources(request.inputs, pixel_size_a=request.pixel_size_a)
    sources, skipped = split_by_ctf_fit(
        sorted(found, key=table_order), request.max_ctf_resolution_a
    )
    if not sources:
        raise UsageError("Every micrograph's CTF fit is worse than --max-ctf-resolution.")
    if not (request.folder / DESCRIPTION).exists():
        check_any_present({source.name: source.path for source in sources})
    check_diameter_units(sources, (given_model or request.settings).diameter)
    method = (given_model or request.settings).method
    ranks = request.examples is not None or method == SELF_RANKING
    settings, marks = _before_ranking(request, sources) if ranks else (request.settings, {})
    if method != "template":
        workers.suggest(len(sources) // _MICROGRAPHS_TO_REPAY_A_WORKER)
    with start_pick_run(request) as run:
        set_inputs(run, sources)
        run.describe(skipped=skipped)
        model, decoded = stored_model(run, progress), picking.Decoded()
        if model is None:
            workers.warm_up(_pick, count=len(sources))
            progress.begin("Learning")
            model = given_model or _learn(sources, settings, request.references, decoded)
            if given_model:
                progress.note(f"Using the model in {request.model}, and learning nothing new.")
            model = model and fix_model(run, model, progress)
            if model and (doubt := contrast_doubt(model, settings.diameter)):
                progress.note(doubt)
        # Other processes are sent paths, not pixels.
        decoded = decoded if workers.are_this_process else picking.Decoded()
        work = picker(model, settings, decoded.take)
        arriving = in_order(run, sources, work, workers=workers, progress=progress, stage="Picking")
        if not ranks and "ranking" not in run.description:
            summarise(run, write_outputs(run, arriving), request, progress)
            return
        picked = [entry for entry in arriving if entry.error is None]
        if picked and "ranking" not in run.description:
            from faintly.workflows.rank.stored import rank_run

            rank_run(run, marks, settings=request.settings, workers=workers, progress=progress)
        finish(run, request, workers, progress)


def contrast_doubt(model: PickModel, given: Length | None) -> str | None:
    """Say so if what was learnt is far larger than the particle that was asked for."""
    learnt = model.diameter
    if given is None or learnt.unit != given.unit or learnt.low <= HALO_DIAMETERS * given.high:
        return None
    shade, remedy = ("darker", "leave out") if model.bright else ("lighter", "give")
    return (
        f"That is much larger than {given}: either the particle is, or this is its halo. "
        f"If the particles are {shade} than the background, {remedy} --bright."
    )


def _learn(
    sources: Sequence[MicrographSource],
    settings: PickSettings,
    references: Path | None,
    decoded: picking.Decoded,
) -> PickModel | None:
    """Return None if no micrograph can be used, so that each still fails for its own reason."""
    try:
        return picking.learn(sources, settings, references, decoded)
    except InputError:
        usable = [source for source in sources if _is_usable(source, settings)]
    return picking.learn(usable, settings, references, decoded) if usable else None


def _is_usable(source: MicrographSource, settings: PickSettings) -> bool:
    try:
        picking.check_source(source, settings)
    except InputError:
        return False
    return True


def stored_model(run: Run, progress: Progress) -> PickModel | None:
    """Return the model that a run has fixed, if it has one."""
    if "depends_on" not in run.description or not (run.folder / MODEL).exists():
        return None
    model = read_model(run.folder / MODEL)
    progress.note("Keeping the model that this run began with; --overwrite learns again.")
    progress.note(picking.describe(model))
    return model


def fix_model(run: Run, model: PickModel, progress: Progress) -> PickModel:
    """Save a model as the run's, and return it as read back, as a resumed run will have it."""
    path = run.output(MODEL)
    with atomic_path(path, suffix=".tmp") as unfinished:
        write_model(unfinished, model)
    run.describe(model=model.summary(), depends_on=file_identity(path))
    progress.note(picking.describe(model))
    return read_model(path)


def picker(
    model: PickModel | None, settings: PickSettings, read: picking.Reader = picking.read_source
) -> Callable[[MicrographSource, Slot], Result]:
    return partial(_pick, model, settings, read)


def _pick(
    model: PickModel | None,
    settings: PickSettings,
    read: picking.Reader,
    source: MicrographSource,
    _: Slot,
) -> Result:
    if model is None:
        picking.check_source(source, settings)
        raise InputError("It could not be read while learning. Run the command again.")
    return stored_candidates(source, picking.pick_one(source, model, settings, read))


def stored_candidates(source: MicrographSource, candidates: Candidates) -> Result:
    if not set(source.name).isdisjoint("\n\r\a"):
        raise InputError("A STAR file cannot hold a name with a line break. Rename the file.")
    return Result(*pack_candidates(source, candidates))


def finish(run: Run, request: PickRequest, workers: Workers, progress: Progress) -> None:
    """Bring an earlier ranking up to date, write the outputs, and say what was found."""
    if "ranking" in run.description and unranked(run):
        from faintly.workflows.rank.stored import rank_additions

        rank_additions(run, workers, progress)
    progress.begin("Writing")
    summarise(run, write_outputs(run), request, progress)


def summarise(run: Run, counts: dict[str, int], request: PickRequest, progress: Progress) -> None:
    total, failed = sum(counts.values()), len(run.entries) - len(counts)
    others = {"failed": failed, "skipped for a poor CTF fit": len(run.description["skipped"])}
    rest = "".join(f", {count} {what}" for what, count in others.items() if count)
    found = f"{total:,} picks" if total else "No particles found"
    micrographs = counted(len(counts), "micrograph")
    if counts:
        progress.note(f"{found} in {micrographs}{rest}: {request.folder / PICKS}")
        progress.note(f"To see whether it worked, open {request.folder / REPORT}")


def _before_ranking(
    request: PickRequest, sources: Sequence[MicrographSource]
) -> "tuple[PickSettings, dict[str, Marks]]":
    """Return the settings to pick with, and the examples, read now so that a fault shows early."""
    from faintly.workflows.rank.pipeline import picker_settings, read_examples

    settings = picker_settings(request.settings)
    if request.examples is None:
        return settings, {}
    return settings, read_examples(request.examples, sources, complete=request.examples_complete)
