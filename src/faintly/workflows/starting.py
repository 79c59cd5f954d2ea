"""Begin or resume a run, in a folder where that loses nothing."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from faintly.errors import FaintlyError, UsageError
from faintly.io.atomic import write_bytes
from faintly.store.corrections import tie_to_data
from faintly.store.inputs import content_id
from faintly.store.record import RECORD, Entry, Record, as_json, read_record
from faintly.store.replacing import discard, put_back, recover, set_aside
from faintly.store.run import ASIDE, LOCK, Run, locked

_LOG_SUFFIXES = (".log", ".out", ".err")


@contextmanager
def start_run(
    folder: Path,
    command: str,
    settings: Mapping[str, Any],
    *,
    overwrite: bool = False,
    shared_folder: bool = False,
    reads: Iterable[Path] = (),
) -> Iterator[Run]:
    """Lock a folder, and begin or resume a run in it. A refusal leaves the folder as it was.

    `settings` are those that change an input's stored result. `shared_folder` allows a folder that
    already holds other files, as a RELION job's does. `reads` are checked not to be its outputs.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give a folder with -o.")
    if not shared_folder:
        _refuse_foreign(folder)
    fresh = Record(command, as_json(settings))
    with _made(folder), locked(folder):
        recover(folder)
        old = Run.open(folder) if (folder / RECORD).exists() else None
        if old is not None:
            _refuse_other_run(old, folder, fresh, overwrite)
            refuse_own_outputs(old, reads)
            old.sweep()
        resuming = old is not None and _has_results(old) and not overwrite
        with _resumed(old) if old and resuming else _begun(folder, fresh, old) as run:
            yield run
        discard(folder)
        run.sweep()


@contextmanager
def single_run(
    folder: Path, command: str, settings: Mapping[str, Any], inputs: Sequence[Path], overwrite: bool
) -> Iterator[Run]:
    """A run of one step. Once finished, it is replaced only by its like or with `overwrite`."""
    data = f"{', '.join(path.name for path in inputs)} (content {content_id(inputs)[:12]})"
    with start_run(
        folder, command, {**settings, "input": data}, overwrite=overwrite, reads=inputs
    ) as run:
        yield run
        run.update(inputs=list(map(str, inputs)))
        run.add(Entry(str(inputs[0]), stem=command, key=command))


def refuse_own_outputs(run: Run, reads: Iterable[Path | None]) -> None:
    """Refuse an input that the run wrote, such as an edited RoiSet.zip, as it would be replaced."""
    for path in filter(None, reads):
        real = Path(os.path.realpath(path))
        if real.is_relative_to(run.real_folder):
            name = real.relative_to(run.real_folder).as_posix()
            holds_ours = real.is_dir() and any(made.startswith(f"{name}/") for made in run.made)
            if name in run.made or holds_ours:
                raise UsageError(
                    f"{path} is part of the run, and would be replaced. Copy it elsewhere first."
                )


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except FaintlyError:
        with suppress(OSError):
            if new and {path.name for path in folder.iterdir()} == {LOCK}:
                (folder / LOCK).unlink()
            for path in new:
                path.rmdir()
        raise


@contextmanager
def _resumed(run: Run) -> Iterator[Run]:
    record, journal = (run.folder / RECORD).read_bytes(), dict(run.journal)
    try:
        yield run
    except FaintlyError:
        if run.journal == journal and (run.folder / RECORD).read_bytes() != record:
            write_bytes(run.folder / RECORD, record)
        raise


@contextmanager
def _begun(folder: Path, record: Record, old: Run | None) -> Iterator[Run]:
    replaces_results = old is not None and _has_results(old)
    if old is not None:
        tie_to_data(old)
        set_aside(old)
    run = Run(folder, record)
    try:
        run.update()
        yield run
        if replaces_results and run.journal and not run.last_good:
            raise UsageError(f"No input could be used, so {folder} keeps its earlier results.")
    except BaseException as error:
        refused = isinstance(error, FaintlyError)
        if old is not None and (not run.last_good or (refused and replaces_results)):
            put_back(folder)
            run.sweep()
        elif refused and not run.last_good:
            run.clear()
        raise


def _has_results(run: Run) -> bool:
    # In format 1, separate kept no entry.
    return bool(run.last_good) or "foreground.tif" in run.made


def _refuse_foreign(folder: Path) -> None:
    if (folder / RECORD).exists():
        read_record(folder)
    elif folder.is_dir() and not (folder / ASIDE).exists():
        for path in folder.iterdir():
            if not path.name.startswith(".") and path.suffix not in _LOG_SUFFIXES:
                raise UsageError(
                    f"{folder} holds files that faintly did not make, such as {path.name}. "
                    "Give a new or empty folder with -o."
                )


def _refuse_other_run(run: Run, folder: Path, new: Record, overwrite: bool) -> None:
    if not _has_results(run):
        return
    if run.record.command != new.command:
        raise UsageError(
            f"{folder} holds the results of faintly {run.record.command}, which faintly "
            f"{new.command} never replaces. Give another folder with -o."
        )
    before, after = run.settings, new.settings
    changes = [
        f"{name} was {_shown(before.get(name))}, now {_shown(after.get(name))}"
        for name in before | after
        # A run that is older than an option was made without it.
        if before.get(name) != after.get(name) and (name in before or after[name] is not False)
    ]
    if changes and not overwrite:
        raise UsageError(
            f"{folder} holds a run with other settings ({'; '.join(changes)}). "
            "Give another folder with -o, or --overwrite to replace its results."
        )


def _shown(setting: Any) -> str:
    return "not given" if setting is None else str(setting)
