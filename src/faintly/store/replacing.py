"""Keep a run's old results aside until new ones can take their place.

Every step is a rename, in an order that `put_back` can undo after a kill at any moment.
"""

import os
from pathlib import Path

from faintly.io.atomic import PARTIAL_PREFIX
from faintly.store.record import RECORD
from faintly.store.run import ASIDE, JOURNAL, STORE, Run, prune


def set_aside(run: Run) -> None:
    """Leave the folder with only the corrections and the user's own files."""
    stored = (f"{STORE}/{path.name}" for path in (run.folder / STORE).glob("*.arrays"))
    names = sorted(run.made.union(stored))
    # What an unfinished replacement had set aside goes inside, and so comes back with the rest.
    if (run.folder / ASIDE).exists():
        (run.folder / ASIDE).rename(run.folder / f"{ASIDE}-earlier")
    for name in [f"{ASIDE}-earlier", *names, JOURNAL, RECORD]:
        _move(run.folder / name, run.folder / ASIDE / name)
    prune(run.folder, names)


def put_back(folder: Path) -> None:
    """Remove what has been made since `set_aside`, and bring the old results back."""
    aside = folder / ASIDE
    if (aside / RECORD).exists() and (folder / RECORD).exists():
        Run.open(folder).clear()
    _move(aside / RECORD, folder / RECORD)
    for path in [path for path in aside.rglob("*") if not path.is_dir()]:
        _move(path, folder / path.relative_to(aside))
    discard(folder)
    _move(folder / f"{ASIDE}-earlier", aside)


def recover(folder: Path) -> None:
    """Undo a replacement that was killed before it had a result."""
    if (folder / ASIDE).exists():
        begun = (folder / ASIDE / RECORD).exists() and (folder / RECORD).exists()
        if not (begun and Run.open(folder).last_good):
            put_back(folder)


def discard(folder: Path) -> None:
    """Give the old results up to `Run.sweep`."""
    _move(folder / ASIDE, folder / (PARTIAL_PREFIX + os.urandom(6).hex()))


def _move(path: Path, to: Path) -> None:
    if os.path.lexists(path):
        to.parent.mkdir(parents=True, exist_ok=True)
        path.replace(to)
