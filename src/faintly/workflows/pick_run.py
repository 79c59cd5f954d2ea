"""A pick run: learn once, pick what is missing, rank if asked, and write the outputs."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.atomic import atomic_path
from faintly.io.inputs import expand_glob, micrograph_sources
from faintly.io.micrographs import read_pixel_size_a
from faintly.io.pick_model import read_model, write_model
from faintly.io.pick_run import MODEL, pack_candidates, unranked
from faintly.io.run import DESCRIPTION, Run
from faintly.model.length import Length
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings
from faintly.model.words import counted
from faintly.report.page import REPORT
from faintly.workflows import picking
from faintly.workflows.pick_outputs import PICKS, table_order, write_outputs
from faintly.workflows.resumable import Progress, Result, Slot, in_order, set_inputs
from faintly.workflows.starting import start_run

if TYPE_CHECKING:
    from faintly.model.marks import Marks

SELF_RANKING = "doglfc-affinity"
_MICROGRAPHS_TO_REPAY_A_WORKER = 16
_ASKED_FOR_PIXEL_SIZE = 10
# With the wrong contrast, what is learnt is the halo around the particle.
_HALO_DIAMETERS = 1.5


@dataclass(frozen=True)
class PickRequest:
    """Everything that `faintly pick` is asked for, but how to spread the work."""

    inputs: Sequence[str]
    folder: Path
    settings: PickSettings
    pixel_size_a: float | None = None
    max_ctf_resolution_a: float | None = None
    references: Path | None = None
    model: Path | None = None
    examples: Path | None = None
    examples_complete: bool = False
    overwrite: bool = False
    shared_folder: bool = False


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
        _check_present(sources)
    _check_pixel_size(sources, (given_model or request.settings).diameter)
    method = (given_model or request.settings).method
    ranks = request.examples is not None or method == SELF_RANKING
    settings, marks = _before_ranking(request, sources) if ranks else (request.settings, {})
    if method != "template":
        workers.suggest(len(sources) // _MICROGRAPHS_TO_REPAY_A_WORKER)
    with start_pick_run(request) as run:
        set_inputs(run, sources)
        run.describe(skipped=skipped)
        model = stored_model(run, progress)
        if model is None:
            workers.warm_up(_pick, count=len(sources))
            progress.begin("Learning")
            model = given_model or _learn(sources, settings, request.references)
            if given_model:
                progress.note(f"Using the model in {request.model}, and learning nothing new.")
            model = model and fix_model(run, model, progress)
            if model and (doubt := contrast_doubt(model, settings.diameter)):
                progress.note(doubt)
        work = picker(model, settings)
        arriving = in_order(run, sources, work, workers=workers, progress=progress, stage="Picking")
        if not ranks and "ranking" not in run.description:
            summarise(run, write_outputs(run, arriving), request, progress)
            return
        picked = [entry for entry in arriving if entry.error is None]
        if picked and "ranking" not in run.description:
            from faintly.workflows.pick_ranking import rank_run

            rank_run(run, marks, settings=request.settings, progress=progress)
        finish(run, request, progress)


def _check_present(sources: Sequence[MicrographSource]) -> None:
    if not any(os.path.lexists(source.path) for source in sources):
        others = f", nor any of the other {len(sources) - 1:,}" if len(sources) > 1 else ""
        raise UsageError(f"{sources[0].name}: no such file{others}.")


def _check_pixel_size(sources: Sequence[MicrographSource], diameter: Length | None) -> None:
    """Refuse a size in ångströms once, where it would fail on every micrograph in turn."""
    if diameter is None or diameter.unit == "px" or any(s.pixel_size_a for s in sources):
        return
    unknown = []
    for source in sources[:: math.ceil(len(sources) / _ASKED_FOR_PIXEL_SIZE)]:
        with suppress(InputError):  # an unreadable one fails later, for its own reason
            if read_pixel_size_a(source.path):
                return
            unknown.append(source.name)
    try:
        if unknown:
            diameter.middle_px(None)
    except InputError as error:
        raise UsageError(f"{unknown[0]}: {error}") from None


def contrast_doubt(model: PickModel, given: Length | None) -> str | None:
    """Say so if what was learnt is far larger than the particle that was asked for."""
    learnt = model.diameter
    if given is None or learnt.unit != given.unit or learnt.low <= _HALO_DIAMETERS * given.high:
        return None
    shade, remedy = ("darker", "leave out") if model.bright else ("lighter", "give")
    return (
        f"That is much larger than {given}: either the particle is, or this is its halo. "
        f"If the particles are {shade} than the background, {remedy} --bright."
    )


def _learn(
    sources: Sequence[MicrographSource], settings: PickSettings, references: Path | None
) -> PickModel | None:
    """Return None if no micrograph can be used, so that each still fails for its own reason."""
    try:
        return picking.learn(sources, settings, references)
    except InputError:
        usable = [source for source in sources if _is_usable(source, settings)]
    return picking.learn(usable, settings, references) if usable else None


def _is_usable(source: MicrographSource, settings: PickSettings) -> bool:
    try:
        picking.check_source(source, settings)
    except InputError:
        return False
    return True


def check_request(request: PickRequest) -> PickModel | None:
    """Refuse a wrong call before anything is touched, and return the model that was given."""
    references, model = request.references is not None, request.model is not None
    picking.check_settings(request.settings, references=references, model=model)
    if request.examples_complete and request.examples is None:
        raise UsageError("--examples-complete does not apply without --examples.")
    for path in filter(None, (request.references, request.examples)):
        if not any(map(os.path.exists, expand_glob(str(path)))):
            raise UsageError(f"{path}: no such file.")
    return None if request.model is None else read_model(request.model)


def split_by_ctf_fit(
    sources: Sequence[MicrographSource], limit_a: float | None
) -> tuple[list[MicrographSource], dict[str, str]]:
    """Return the micrographs to pick, and why each of the others is skipped."""
    if limit_a is None:
        return list(sources), {}
    fits_a = {s.name: s.ctf_resolution_a for s in sources if s.ctf_resolution_a is not None}
    if sources and not fits_a:
        raise UsageError(
            "--max-ctf-resolution needs the CTF fits, and these micrographs have none. "
            "Give a STAR file such as micrographs_ctf.star, or add CTFFIND's text files."
        )
    poor = sorted(name for name, fit_a in fits_a.items() if fit_a > limit_a)
    skipped = {name: _poor_fit(fits_a[name]) for name in poor}
    return [source for source in sources if source.name not in skipped], skipped


def _poor_fit(fit_a: float) -> str:
    return f"the CTF fits only to {fit_a:.1f} A" if math.isfinite(fit_a) else "the CTF fit failed"


@contextmanager
def start_pick_run(request: PickRequest) -> Iterator[Run]:
    reads = [*map(Path, request.inputs), request.references, request.examples]
    with start_run(
        request.folder,
        "pick",
        _settings(request),
        overwrite=request.overwrite,
        shared_folder=request.shared_folder,
        reads=filter(None, reads),
    ) as run:
        one_star = len(request.inputs) == 1 and files.suffix(Path(request.inputs[0])) == ".star"
        listing = request.inputs[0] if one_star else None
        run.describe(project=_project(run.folder), micrographs_star=listing)
        yield run


def _settings(request: PickRequest) -> dict[str, Any]:
    return vars(request.settings) | {
        "pixel_size_a": request.pixel_size_a,
        "max_ctf_resolution_a": request.max_ctf_resolution_a,
        "references": _identity(request.references),
        "model": _identity(request.model),
        "examples": _identity(request.examples),
        "examples_complete": request.examples_complete,
    }


def _identity(path: Path | None) -> str | None:
    """Name a file by its contents too, so that a changed file is a changed setting."""
    if path is None or not path.is_file():
        return None if path is None else path.as_posix()
    with path.open("rb") as file:
        return f"{path.name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"


def _project(folder: Path) -> str:
    """Locate the working folder from a run inside it, so that the two can move together."""
    folder, here = folder.resolve(), Path.cwd()
    inside = folder.is_relative_to(here)
    return "../" * len(folder.relative_to(here).parts) if inside else here.as_posix()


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
    run.describe(model=model.summary(), depends_on=_identity(path))
    progress.note(picking.describe(model))
    return read_model(path)


def picker(
    model: PickModel | None, settings: PickSettings
) -> Callable[[MicrographSource, Slot], Result]:
    return partial(_pick, model=model, settings=settings)


def _pick(
    source: MicrographSource, _: Slot, *, model: PickModel | None, settings: PickSettings
) -> Result:
    if model is None:
        picking.check_source(source, settings)
        raise InputError("It could not be read while learning. Run the command again.")
    return stored_candidates(source, picking.pick_one(source, model, settings))


def stored_candidates(source: MicrographSource, candidates: Candidates) -> Result:
    if not set(source.name).isdisjoint("\n\r\a"):
        raise InputError("A STAR file cannot hold a name with a line break. Rename the file.")
    return Result(*pack_candidates(source, candidates))


def finish(run: Run, request: PickRequest, progress: Progress) -> None:
    """Bring an earlier ranking up to date, write the outputs, and say what was found."""
    if "ranking" in run.description and unranked(run):
        from faintly.workflows.pick_ranking import rank_additions

        rank_additions(run, progress)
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
    from faintly.workflows.ranking import picker_settings, read_examples

    settings = picker_settings(request.settings)
    if request.examples is None:
        return settings, {}
    return settings, read_examples(request.examples, sources, complete=request.examples_complete)
