"""Begin or resume a run, in a folder where that loses nothing."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from faintly._version import __version__
from faintly.errors import UsageError
from faintly.store.run import (
    DESCRIPTION,
    FORMAT_VERSION,
    Run,
    as_json,
    locked,
    read_description,
)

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
    """Lock a folder, and begin or resume a run in it.

    `settings` are those that change an input's stored result. `shared_folder` allows a folder that
    already holds other files, as a RELION job's does. `reads` are checked not to be its outputs.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give a folder with -o.")
    if not shared_folder:
        _refuse_foreign(folder)
    folder.mkdir(parents=True, exist_ok=True)
    fresh = {
        "program": "faintly",
        "program_version": __version__,
        "format_version": FORMAT_VERSION,
        "command": command,
        "settings": as_json(settings),
        "inputs": [],
    }
    with locked(folder):
        resumed = (folder / DESCRIPTION).exists()
        run = Run.open(folder) if resumed else Run(folder, fresh)
        _refuse_own_outputs(run, reads)
        run.sweep()
        changes = _changes(run.description, fresh)
        if changes and run.last_good and not overwrite:
            raise UsageError(
                f"{folder} holds a run with other settings ({'; '.join(changes)}). "
                "Give another folder with -o, or --overwrite to replace its results."
            )
        if resumed and (overwrite or not run.last_good):
            run.clear()
            run.description = fresh
        run.describe()
        yield run
        run.sweep()


def _refuse_foreign(folder: Path) -> None:
    if (folder / DESCRIPTION).exists():
        read_description(folder)
    elif folder.is_dir():
        for path in folder.iterdir():
            if not path.name.startswith(".") and path.suffix not in _LOG_SUFFIXES:
                raise UsageError(
                    f"{folder} holds files that faintly did not make, such as {path.name}. "
                    "Give a new or empty folder with -o."
                )


def _refuse_own_outputs(run: Run, reads: Iterable[Path]) -> None:
    folder = run.folder.resolve()
    for path in reads if run.made else ():
        real = path.resolve()
        if real.is_relative_to(folder) and real.relative_to(folder).as_posix() in run.made:
            raise UsageError(f"{path} would be replaced by this run. Use a copy, or another -o.")


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    before, after = ({"command": run["command"], **run["settings"]} for run in (old, new))
    names = ["command"] if old["command"] != new["command"] else list(before | after)
    return [
        f"{name} was {_shown(before.get(name))}, now {_shown(after.get(name))}"
        for name in names
        if before.get(name) != after.get(name)
    ]


def _shown(setting: Any) -> str:
    return "not given" if setting is None else str(setting)
