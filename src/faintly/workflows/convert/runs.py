"""What `convert` and `evaluate` need of a run: its images, and which files are its own."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from faintly.errors import FaintlyError, UsageError
from faintly.io import files
from faintly.store.inputs import locate
from faintly.store.record import RECORD
from faintly.store.run import STORE, Run


def run_at(path: Path) -> Run | None:
    """Open the run that `path` is, or is a file of."""
    with suppress(FaintlyError, OSError):
        return Run.open(path if path.is_dir() else path.parent)
    return None


def image_finder(path: Path) -> Callable[[str], Path | None]:
    """Return what finds the images of a run by their names, also if they have moved with it."""
    opened = cache(lambda: run_at(path))

    def find(name: str) -> Path | None:
        if (run := opened()) is not None and name in run.journal:
            with suppress(FaintlyError):
                first = locate(run, run.journal[name])[0]
                return first if files.suffix(first) in files.IMAGE else None
        return None

    return find


def check_outputs(paths: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse to replace an input or a run's own file at all, and any other unless asked to."""
    if not (existing := [path for path in paths if path.exists() or path.is_symlink()]):
        return
    read, opened = {path.resolve() for path in inputs}, cache(run_at)
    for path in existing:
        if path.is_dir():
            raise UsageError(f"{path} is a folder, so it is not replaced. Give another name.")
        whole = path.parent.resolve() / path.name
        for run in filter(None, (opened(up) for up in whole.parents if (up / RECORD).is_file())):
            inside = whole.relative_to(run.folder)
            kept = inside.parts[0] in (RECORD, STORE, run.corrections.name)
            if kept or not run.made.isdisjoint(p.as_posix() for p in (inside, *inside.parents)):
                raise UsageError(
                    f"{path} is part of a run, so it is not replaced. Give another name."
                )
        if path.resolve() in read:
            raise UsageError(f"{path} is an input, so it is not replaced. Give another name.")
        if not overwrite:
            raise UsageError(f"{path} exists. Give another name, or add --overwrite.")
