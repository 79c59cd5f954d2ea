"""What `faintly pick` is asked for: its checks, and the run that it starts."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.images.micrographs import read_pixel_size_a
from faintly.io.inputs import expand_glob
from faintly.model.length import Length
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import PickModel, PickSettings
from faintly.store.pick_model import read_model
from faintly.store.run import Run
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.starting import start_run

_ASKED_FOR_PIXEL_SIZE = 10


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
        describe_origin(run, request.inputs)
        yield run


def describe_origin(run: Run, inputs: Sequence[str]) -> None:
    """Note where the command ran, and the STAR file that lists the micrographs, if one does."""
    one_star = len(inputs) == 1 and files.suffix(Path(inputs[0])) == ".star"
    run.describe(project=_project(run.folder), micrographs_star=inputs[0] if one_star else None)


def _settings(request: PickRequest) -> dict[str, Any]:
    return vars(request.settings) | {
        "pixel_size_a": request.pixel_size_a,
        "max_ctf_resolution_a": request.max_ctf_resolution_a,
        "references": file_identity(request.references),
        "model": file_identity(request.model),
        "examples": file_identity(request.examples),
        "examples_complete": request.examples_complete,
    }


def file_identity(path: Path | None) -> str | None:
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


def check_diameter_units(sources: Sequence[MicrographSource], diameter: Length | None) -> None:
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
