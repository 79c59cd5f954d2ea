"""The run folder: its description, its lock, each input's stored result, and its outputs.

docs/runs.md gives the format. A journal lists what is finished and every file that faintly made,
so that a run can resume, and so that nothing else in the folder is ever replaced or removed.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from faintly._version import __version__
from faintly.errors import InputError, UsageError
from faintly.io.arrays import read_arrays
from faintly.io.atomic import PARTIAL_PREFIX, write_text
from faintly.model.arrays import AnyArray

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
STORE = "stored"
_JOURNAL = f"{STORE}/journal.jsonl"


@dataclass(frozen=True)
class Entry:
    """One input's line in the journal. `key` changes whenever its result would."""

    name: str
    stem: str
    key: str
    summary: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    error: str | None = None

    @property
    def status(self) -> str:
        return "ok" if self.error is None else f"failed: {self.error}"


def stored_name(key: str) -> str:
    return f"{STORE}/{key}.arrays"


class Run:
    """A run's folder. Reading needs no lock; whoever writes holds `locked`."""

    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self.folder = folder.absolute()
        self.description = description
        self.journal: dict[str, Entry] = {}
        # An input that goes missing for a while must not cost its result.
        self.last_good: dict[str, Entry] = {}
        self.made: set[str] = set()
        self._read_journal()

    @classmethod
    def open(cls, folder: Path, *commands: str) -> Self:
        """Open a run, which one of `commands` must have made if any are named."""
        description = read_description(folder)
        if commands and description["command"] not in commands:
            raise UsageError(
                f"{folder} is a run of faintly {description['command']}, "
                f"but this needs one of faintly {' or '.join(commands)}."
            )
        return cls(folder, description)

    @classmethod
    @contextmanager
    def edit(cls, folder: Path, *commands: str) -> Iterator[Self]:
        """Open a run to change it."""
        read_description(folder)
        with locked(folder):
            yield cls.open(folder, *commands)

    @property
    def settings(self) -> dict[str, Any]:
        return self.description["settings"]

    @cached_property
    def corrections(self) -> Path:
        """The folder for the user's corrections, which no run ever clears."""
        return self.folder / "corrections"

    @property
    def entries(self) -> list[Entry]:
        """The inputs that have finished or failed, in the order given."""
        return [self.journal[name] for name in self.description["inputs"] if name in self.journal]

    @property
    def done(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.error is None]

    def without_journal(self) -> Self:
        """Return a copy that is quick to send to a worker, which is given its entries."""
        light = copy(self)
        light.description = self.description | {"inputs": []}
        light.journal, light.last_good, light.made = {}, {}, set()
        return light

    def arrays(self, entry: Entry, *names: str) -> dict[str, AnyArray]:
        """Load an input's stored arrays: those named, or all."""
        path = self.folder / stored_name(entry.key)
        try:
            return read_arrays(path, names)
        except ValueError as error:
            raise InputError(
                f"{path}, the stored result for {entry.name}, is damaged. "
                "Delete that file and run the command that made it again."
            ) from error

    def describe(self, **sections: Any) -> None:
        """Add to run.json, or replace parts of it."""
        self.description |= as_json(sections) | {"program_version": __version__}
        text = json.dumps(self.description, indent=2, ensure_ascii=False)
        write_text(self.folder / DESCRIPTION, text + "\n")

    def record(self, entry: Entry) -> None:
        """Put an input's result in the journal, in place of any earlier one."""
        self._append(vars(entry))
        stale = self.last_good.get(entry.name)
        self._remember(entry)
        if stale is not None and entry.error is None:
            self.remove(stale.sizes.keys() - entry.sizes.keys())

    def _remember(self, entry: Entry) -> None:
        self.journal[entry.name] = entry
        self.made.update(entry.sizes)
        if entry.error is None:
            self.last_good[entry.name] = entry

    def is_intact(self, entry: Entry) -> bool:
        """Tell whether a finished input's files are all still there, at their full size."""
        try:
            sizes = {name: (self.folder / name).stat().st_size for name in entry.sizes}
        except FileNotFoundError:
            return False
        return sizes == entry.sizes

    def output(self, name: str) -> Path:
        """Return the path for an output (`tracks.csv`, `kymographs/a.tif`), and note it as ours."""
        self.claim([name])
        return self.folder / name

    def claim(self, names: Iterable[str]) -> None:
        """Note files as ours before they are written. Somebody else's file is refused."""
        new = [name for name in names if name not in self.made]
        for name in new:
            if os.path.lexists(self.folder / name):
                raise UsageError(
                    f"{self.folder / name} was not made by faintly, so it is not replaced. "
                    "Move it, or give another folder with -o."
                )
        if new:
            self._append({"made": new})
            self.made.update(new)

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of the named files that faintly made, and folders left empty by that."""
        ours = sorted(self.made.intersection(names))
        for name in ours:
            (self.folder / name).unlink(missing_ok=True)
        for parent in sorted({up for name in ours for up in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.folder / parent).rmdir()
        if ours:
            self._append({"removed": ours})
            self.made.difference_update(ours)

    def clear(self) -> None:
        """Remove everything computed. Corrections and the user's own files stay."""
        self.remove(set(self.made))
        for stored in (self.folder / STORE).glob("*.arrays"):
            stored.unlink()
        (self.folder / _JOURNAL).unlink(missing_ok=True)
        self.journal.clear()
        self.last_good.clear()

    def sweep(self) -> None:
        """Remove the half-written files that a killed run left."""
        parents = {"", STORE} | {name.rpartition("/")[0] for name in self.made}
        for parent in parents:
            for partial in (self.folder / parent).glob(PARTIAL_PREFIX + "*"):
                partial.unlink(missing_ok=True)

    def _append(self, line: dict[str, Any]) -> None:
        path = self.folder / _JOURNAL
        path.parent.mkdir(exist_ok=True)
        try:
            with path.open("a", encoding="ascii") as journal:
                # The line end comes first, so that a line cut short cannot spoil the next.
                journal.write("\n" + json.dumps(line, default=_plain))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error

    def _read_journal(self) -> None:
        path = self.folder / _JOURNAL
        for text in path.read_text("ascii", "replace").split("\n") if path.exists() else ():
            try:
                line = json.loads(text)
            except ValueError:  # cut short by a kill or a full disk
                continue
            if "key" in line:
                self._remember(Entry(**line))
            self.made.update(line.get("made", ()))
            self.made.difference_update(line.get("removed", ()))
        names = [*self.made, *(entry.stem for entry in self.journal.values())]
        if any(map(_leaves_folder, names)):
            raise InputError(f"{path} is damaged: it names a file outside the run.")


def _leaves_folder(name: str) -> bool:
    if ".." not in name and ":" not in name and not name.startswith(("/", "\\")):
        return False
    drive, rest = os.path.splitdrive(os.path.normpath(name))
    return bool(drive) or (rest + os.sep).startswith((os.sep, ".." + os.sep))


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise UsageError(f"{folder} is not a run of faintly: it has no {DESCRIPTION}.")
    try:
        description = json.loads(path.read_text(encoding="utf-8", errors="surrogateescape"))
    except ValueError as error:
        raise UsageError(f"{path} is damaged, or was not made by faintly: {error}.") from error
    if not isinstance(description, dict) or description.get("program") != "faintly":
        raise UsageError(f"{folder} is not a run of faintly: another program made {DESCRIPTION}.")
    if (version := description.get("format_version")) != FORMAT_VERSION:
        raise other_version(folder, version, FORMAT_VERSION)
    return description


def other_version(path: Path, found: object, known: int) -> UsageError:
    return UsageError(
        f"{path} has format version {found}, and this faintly reads version {known}. "
        "Upgrade faintly."
    )


def locked(folder: Path) -> AbstractContextManager[None]:
    """Keep other writers out."""
    return holding(
        folder / ".faintly.lock",
        f"Another faintly is writing to {folder}. Wait for it, or give another folder with -o.",
    )


@contextmanager
def holding(lock: Path, refusal: str) -> Iterator[None]:
    """Take a lock, or refuse at once. The system frees it when its holder dies."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise UsageError(refusal) from None
    with held:
        yield


def as_json(value: Any) -> Any:
    """Return a value as it will read back from run.json."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
