"""The run folder: its record, its lock, each input's stored result, and its outputs.

docs/storage.md gives the format. A journal lists what is finished and every file that faintly made,
so that a run can resume, and so that nothing else in the folder is ever replaced or removed.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from faintly.errors import InputError, UsageError
from faintly.io.arrays import read_arrays
from faintly.io.atomic import PARTIAL_PREFIX
from faintly.model.arrays import AnyArray
from faintly.store.record import (
    FORMAT_VERSION,
    RECORD,
    Entry,
    Record,
    Section,
    Value,
    from_json,
    read_entry,
    read_record,
    to_json,
    write_record,
)

STORE = "stored"
JOURNAL = f"{STORE}/journal.jsonl"
ASIDE = ".faintly-replaced"
LOCK = ".faintly.lock"
PROJECT = Section("project", str)
# Where a file system has no locks, the holder keeps renewing a lease, and a dead one's runs out.
_NO_LOCKS, _LEASE_S = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP), 10.0


def stored_name(key: str) -> str:
    return f"{STORE}/{key}.arrays"


class Run:
    """A run's folder. Reading needs no lock; whoever writes holds `locked`."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.folder = folder.absolute()
        self.real_folder = os.path.realpath(folder)
        self.record = record
        self.journal: dict[str, Entry] = {}
        # An input that goes missing for a while must not cost its result.
        self.last_good: dict[str, Entry] = {}
        self.made: set[str] = set()
        self._read_journal()

    @classmethod
    def open(cls, folder: Path, *commands: str) -> Self:
        """Open a run, which one of `commands` must have made if any are named."""
        record = read_record(folder)
        if commands and record.command not in commands:
            raise UsageError(
                f"{folder} is a run of faintly {record.command}, "
                f"but this needs one of faintly {' or '.join(commands)}."
            )
        return cls(folder, record)

    @classmethod
    @contextmanager
    def edit(cls, folder: Path, *commands: str) -> Iterator[Self]:
        """Open a run to change it."""
        from faintly.store.replacing import recover

        if not (folder / ASIDE).exists():
            read_record(folder)
        with locked(folder):
            recover(folder)
            yield (run := cls.open(folder, *commands))
            run.sweep()

    @property
    def settings(self) -> dict[str, Any]:
        return self.record.settings

    def settings_as(self, kind: type[Value]) -> Value:
        return from_json(self.record.settings, kind, self.folder / RECORD)

    def read(self, section: Section[Value]) -> Value | None:
        stored = self.record.sections.get(section.name)
        return None if stored is None else from_json(stored, section.kind, self.folder / RECORD)

    def write(self, section: Section[Value], value: Value | None) -> None:
        """Replace a part of run.json, or with None remove it."""
        sections = self.record.sections | {section.name: to_json(value)}
        self.update(sections={name: part for name, part in sections.items() if part is not None})

    def update(self, **fields: Any) -> None:
        """Change fields of the record, and store it."""
        self.record = replace(self.record, **fields, format_version=FORMAT_VERSION)
        write_record(self.folder, self.record)

    @property
    def project(self) -> Path:
        """The folder where the command ran, from which the inputs' names start."""
        return (self.folder / (self.read(PROJECT) or Path.cwd())).resolve()

    @cached_property
    def corrections(self) -> Path:
        """The folder for the user's corrections, which no run ever clears."""
        return self.folder / "corrections"

    @property
    def entries(self) -> list[Entry]:
        """The inputs that have finished or failed, in the order given."""
        return [self.journal[name] for name in self.record.inputs if name in self.journal]

    @property
    def done(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.error is None]

    def without_journal(self) -> Self:
        """Return a copy that is quick to send to a worker, which is given its entries."""
        light = copy(self)
        light.record = replace(self.record, inputs=[])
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

    def add(self, entry: Entry) -> None:
        """Put an input's result in the journal, in place of any earlier one."""
        if self.record.format_version != FORMAT_VERSION:
            self.update()
        self._append(to_json(entry))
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
        prune(self.folder, ours)
        if ours:
            self._append({"removed": ours})
            self.made.difference_update(ours)

    def clear(self) -> None:
        """Remove everything computed. Corrections and the user's own files stay."""
        self.remove(set(self.made))
        for stored in (self.folder / STORE).glob("*.arrays"):
            stored.unlink()
        for name in (JOURNAL, RECORD):
            (self.folder / name).unlink(missing_ok=True)
        prune(self.folder, [JOURNAL])

    def sweep(self) -> None:
        """Remove the half-written files that a killed run left, but not another run's."""
        for parent, folders, files in os.walk(self.folder):
            for name in files:
                if name.startswith(PARTIAL_PREFIX):
                    Path(parent, name).unlink(missing_ok=True)
            for name in folders:
                if name.startswith(PARTIAL_PREFIX):
                    shutil.rmtree(Path(parent, name))
            folders[:] = [name for name in folders if not Path(parent, name, RECORD).exists()]

    def _append(self, line: dict[str, Any]) -> None:
        path = self.folder / JOURNAL
        path.parent.mkdir(exist_ok=True)
        try:
            with path.open("a", encoding="ascii") as journal:
                # The line end comes first, so that a line cut short cannot spoil the next.
                journal.write("\n" + json.dumps(line))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error

    def _read_journal(self) -> None:
        path = self.folder / JOURNAL
        for text in path.read_text("ascii", "replace").split("\n") if path.exists() else ():
            try:
                line = json.loads(text)
            except ValueError:  # cut short by a kill or a full disk
                continue
            if "key" in line:
                self._remember(read_entry(line, path))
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


def prune(folder: Path, names: Iterable[str]) -> None:
    """Remove the folders that were left empty when the named files went."""
    for parent in sorted({up for name in names for up in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def locked(folder: Path) -> AbstractContextManager[None]:
    """Keep other writers out."""
    return holding(
        folder / LOCK,
        f"Another faintly is writing to {folder}. Wait for it, or give another folder with -o.",
    )


@contextmanager
def holding(lock: Path, refusal: str) -> Iterator[None]:
    """Take a lock, or refuse. The system frees it when its holder dies."""
    from filelock import FileLock, SoftFileLease, Timeout

    held: AbstractContextManager[object]
    try:
        try:
            held = FileLock(lock, fallback_to_soft=False).acquire(blocking=False)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            lease = SoftFileLease(lock.with_suffix(".lease"), lease_duration=_LEASE_S)
            held = lease.acquire(timeout=1.5 * _LEASE_S)
    except Timeout:
        raise UsageError(refusal) from None
    with held:
        yield
