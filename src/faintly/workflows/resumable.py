"""A run over many inputs that does only what is missing, for pick, extract, detect and track."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from faintly.batch import Workers
from faintly.errors import UsageError
from faintly.io.arrays import write_arrays
from faintly.model.arrays import AnyArray
from faintly.store.run import (
    Entry,
    Run,
    as_json,
    stored_name,
)
from faintly.store.stems import assign_stems, digest


class Named(Protocol):
    """A frozen dataclass. Its Path fields, at any depth, are the files that it reads."""

    @property
    def name(self) -> str: ...


Source = TypeVar("Source", bound=Named)


class Progress(Protocol):
    def begin(self, stage: str, total: int | None = None) -> None: ...

    def advance(self) -> None: ...

    def note(self, text: str) -> None: ...

    def failed(self, name: str, error: str) -> None: ...


@dataclass(frozen=True)
class Slot:
    """Where one input's own files go (`folder / (stem + suffix)`), and the threads it may use."""

    folder: Path
    stem: str
    threads: int = 1


@dataclass(frozen=True, eq=False)
class Result:
    """What to store for one input. `files` are those that the work wrote, relative to the run."""

    arrays: Mapping[str, AnyArray] = field(default_factory=dict)
    summary: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[str] = ()


def set_inputs(run: Run, sources: Sequence[Named], *, add: bool = False) -> None:
    """Make these the inputs that the tables cover. Other inputs' stored results are kept."""
    kept = run.description["inputs"] if add else []
    names = list(dict.fromkeys([*kept, *(source.name for source in sources)]))
    if run.last_good and run.last_good.keys().isdisjoint(names):
        raise UsageError(
            f"{run.folder} holds a run of other inputs, such as {min(run.last_good)}. To add to "
            "it, name those as well. Otherwise give another folder with -o, or --overwrite."
        )
    if names != run.description["inputs"]:
        run.describe(inputs=names)


def process(
    run: Run,
    sources: Sequence[Source],
    work: Callable[[Source, Slot], Result],
    *,
    workers: Workers,
    progress: Progress,
    stage: str = "Working",
) -> list[Entry]:
    """Make `sources` the run's inputs, store what is missing or changed, and return that."""
    before = dict(run.journal)
    entries = in_order(run, sources, work, workers=workers, progress=progress, stage=stage)
    return [entry for entry in entries if entry is not before.get(entry.name)]


def in_order(
    run: Run,
    sources: Sequence[Source],
    work: Callable[[Source, Slot], Result],
    *,
    workers: Workers,
    progress: Progress,
    stage: str,
) -> Iterator[Entry]:
    """Do as `process` does, but yield every input's entry in turn, while later ones are at work."""
    set_inputs(run, sources)
    waiting = outdated(run, sources)
    if finished := len(run.description["inputs"]) - len(waiting):
        progress.note(f"Resuming: {finished} already done, {len(waiting)} to do.")
    progress.begin(stage, len(waiting))
    unfinished = {source.name for source, _ in waiting}
    arriving = work_on(run, waiting, work, workers=workers, progress=progress)
    for name in run.description["inputs"]:
        while name in unfinished:
            unfinished.remove(next(arriving).name)
        yield run.journal[name]


def outdated(run: Run, sources: Sequence[Source]) -> list[tuple[Source, str]]:
    """Return the inputs that have no sound stored result, each with its key."""
    settings = json.dumps([run.settings, run.description.get("depends_on")], sort_keys=True)
    waiting = []
    for source in {source.name: source for source in sources}.values():
        key = digest(settings + fingerprint(source))
        entry = run.last_good.get(source.name)
        if entry is None or entry.key != key or not run.is_intact(entry):
            waiting.append((source, key))
        elif run.journal[source.name].error is not None:  # it is back, unchanged
            run.record(entry)
    return waiting


def work_on(
    run: Run,
    waiting: Sequence[tuple[Source, str]],
    work: Callable[[Source, Slot], Result],
    *,
    workers: Workers,
    progress: Progress,
) -> Iterator[Entry]:
    """Store a result for each of `waiting`, and yield its entry once that is safe on disk."""
    stems = {name: entry.stem for name, entry in run.journal.items()}
    new_names = [source.name for source, _ in waiting if source.name not in stems]
    stems |= assign_stems(new_names, taken=stems.values())
    threads = workers.threads_each(len(waiting))
    tasks = [
        (_absolute(source), Slot(run.folder, stems[source.name], threads), key)
        for source, key in waiting
    ]
    for outcome in workers.map(partial(_work_and_store, work), tasks):
        source, slot, key = tasks[outcome.index]
        entry = outcome.value or Entry(source.name, slot.stem, key, error=outcome.error)
        if entry.error is not None:
            progress.failed(entry.name, entry.error)
        run.record(entry)
        progress.advance()
        yield entry


def _work_and_store(
    work: Callable[[Source, Slot], Result], task: tuple[Source, Slot, str]
) -> Entry:
    source, slot, key = task
    result = work(source, slot)
    files = list(result.files)
    if result.arrays:
        files.append(stored_name(key))
        write_arrays(slot.folder / files[-1], result.arrays)
    sizes = {name: (slot.folder / name).stat().st_size for name in files}
    return Entry(source.name, slot.stem, key, as_json(dict(result.summary)), sizes)


def fingerprint(value: Any) -> str:
    """Describe a value so that a change shows. A file counts by its size and time, not its path."""
    if isinstance(value, Path):
        try:
            status = value.stat()
        except OSError:
            return "missing"
        return f"{status.st_size}@{int(status.st_mtime_ns)}"
    if isinstance(value, np.ndarray):
        return value.tobytes().hex()
    if is_dataclass(value):
        return fingerprint(list(vars(value).values()))
    if isinstance(value, tuple | list):
        return f"({','.join(map(fingerprint, value))})"
    return str(value)


def _absolute(value: Any) -> Any:
    """Remote workers start in a folder of their own."""
    if isinstance(value, Path):
        return value.absolute()
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _absolute(part) for name, part in vars(value).items()})
    return tuple(map(_absolute, value)) if type(value) is tuple else value
