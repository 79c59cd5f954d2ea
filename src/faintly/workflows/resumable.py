"""A run over many inputs that does only what is missing, for pick, extract, detect and track."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from faintly.batch import Workers
from faintly.errors import UsageError
from faintly.io.arrays import write_arrays
from faintly.model.arrays import AnyArray
from faintly.model.words import counted
from faintly.store.corrections import tie_to_data
from faintly.store.inputs import (
    content_or_none,
    data_at,
    earlier_content,
    fingerprint,
    identified,
    lies_in_place,
)
from faintly.store.record import Data, Entry, to_json
from faintly.store.run import Run, stored_name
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
    """What to store for one input.

    `summary` is a dataclass, and `files` are those that the work wrote, relative to the run.
    """

    arrays: Mapping[str, AnyArray] = field(default_factory=dict)
    summary: object = field(default_factory=dict)
    files: Sequence[str] = ()


@dataclass(frozen=True)
class Task(Generic[Source]):
    """An input that has no sound result, and the fields that its `Entry` will have."""

    source: Source
    key: str
    recipe: str
    data: Data | None


def set_inputs(run: Run, sources: Sequence[Named], *, add: bool = False) -> None:
    """Make these the inputs that the tables cover. Other inputs' stored results are kept."""
    kept = run.record.inputs if add else []
    names = list(dict.fromkeys([*kept, *(source.name for source in sources)]))
    if not add and run.last_good and run.last_good.keys().isdisjoint(names):
        raise UsageError(
            f"{run.folder} holds a run of other inputs, such as {min(run.last_good)}. To add to "
            "it, name those as well. Otherwise give another folder with -o, or --overwrite."
        )
    if names != run.record.inputs:
        run.update(inputs=names)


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
    waiting = outdated(run, sources)
    set_inputs(run, sources)
    if finished := len(run.record.inputs) - len(waiting):
        progress.note(f"Resuming: {finished} already done, {len(waiting)} to do.")
    if again := sum(task.source.name in run.last_good for task in waiting):
        progress.note(f"Doing {counted(again, 'input')} again, whose results are out of date.")
    progress.begin(stage, len(waiting))
    unfinished = {task.source.name for task in waiting}
    arriving = work_on(run, waiting, work, workers=workers, progress=progress)
    for name in run.record.inputs:
        while name in unfinished:
            unfinished.remove(next(arriving).name)
        yield run.journal[name]


def outdated(run: Run, sources: Sequence[Source]) -> list[Task[Source]]:
    """Return the inputs that have no sound stored result. Other data in their name is refused."""
    settings = json.dumps([run.settings, run.record.depends_on], sort_keys=True)
    waiting, found, changed = [], [], dict[str, list[str]]()
    for source in {source.name: source for source in sources}.values():
        paths = files_of(source)
        key, recipe = (digest(settings + fingerprint(source, files=f)) for f in (True, False))
        task = Task(source, key, recipe, data_at(run, paths) if paths else None)
        entry = run.last_good.get(source.name)
        data = identified(entry, task.data) if entry and task.data else None
        content = data.content if data else None
        if entry and data and content and earlier_content(run, entry) not in (None, content):
            changed[source.name] = data.paths
        elif entry and _is_sound(entry, task, data) and run.is_intact(entry):
            found.append(replace(entry, recipe=recipe, data=data))
            continue
        waiting.append(task)
    _refuse_other_data(run, changed)
    found = [entry for entry in found if entry != run.journal[entry.name]]
    if waiting or found:
        tie_to_data(run)
    for entry in found:
        run.add(entry)
    return waiting


def _is_sound(entry: Entry, task: Task[Any], data: Data | None) -> bool:
    if task.key == entry.key:
        return True
    # A file that was written again where it lay is done again, as blocks may have missed a change.
    was = entry.data
    if not (was and data and data.content) or (was.paths == data.paths and was.stamp != data.stamp):
        return False
    return task.recipe == entry.recipe


def _refuse_other_data(run: Run, changed: Mapping[str, list[str]]) -> None:
    """Some files may be written again where they lay. Files elsewhere, or all, are another set."""
    for name, paths in changed.items():
        if not lies_in_place(run, run.last_good[name], Path(paths[0])):
            raise UsageError(
                f"{run.folder} holds results for another {name}: {paths[0]} is different data. "
                "Give another folder with -o, or --overwrite."
            )
    if changed.keys() == run.last_good.keys() and len(set(map(tuple, changed.values()))) > 1:
        raise UsageError(
            f"{run.folder} holds results for different data under the same names: every input "
            "has changed. Give another folder with -o, or --overwrite."
        )


def work_on(
    run: Run,
    waiting: Sequence[Task[Source]],
    work: Callable[[Source, Slot], Result],
    *,
    workers: Workers,
    progress: Progress,
) -> Iterator[Entry]:
    """Store a result for each of `waiting`, and yield its entry once that is safe on disk."""
    stems = {name: entry.stem for name, entry in run.journal.items()}
    new_names = [task.source.name for task in waiting if task.source.name not in stems]
    stems |= assign_stems(new_names, taken=stems.values())
    threads = workers.threads_each(len(waiting))
    jobs = [(_absolute(t), Slot(run.folder, stems[t.source.name], threads)) for t in waiting]
    for outcome in workers.map(partial(_work_and_store, work), jobs):
        task, slot = jobs[outcome.index]
        entry = outcome.value or Entry(task.source.name, slot.stem, task.key, error=outcome.error)
        if entry.error is not None:
            progress.failed(entry.name, entry.error)
        run.add(entry)
        progress.advance()
        yield entry


def _work_and_store(
    work: Callable[[Source, Slot], Result], job: tuple[Task[Source], Slot]
) -> Entry:
    task, slot = job
    data = task.data and replace(task.data, content=content_or_none(files_of(task.source)))
    result = work(task.source, slot)
    files = list(result.files)
    if result.arrays:
        files.append(stored_name(task.key))
        write_arrays(slot.folder / files[-1], result.arrays)
    sizes = {name: (slot.folder / name).stat().st_size for name in files}
    summary = to_json(result.summary)
    return Entry(task.source.name, slot.stem, task.key, summary, sizes, None, task.recipe, data)


def files_of(value: Any) -> list[Path]:
    """Return the files that a source reads."""
    if isinstance(value, Path):
        return [value]
    parts = vars(value).values() if is_dataclass(value) else value if type(value) is tuple else ()
    return [path for part in parts for path in files_of(part)]


def _absolute(value: Any) -> Any:
    """Remote workers start in a folder of their own."""
    if isinstance(value, Path):
        return value.absolute()
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _absolute(part) for name, part in vars(value).items()})
    return tuple(map(_absolute, value)) if type(value) is tuple else value
