"""What a pick run stores: each micrograph's candidates and small image, and their ranking."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from faintly.errors import InputError
from faintly.io.atomic import atomic_path
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.grading import Measures
from faintly.model.marks import Marks
from faintly.model.micrograph import MicrographSource, SmallImage
from faintly.model.picking import Assessment, Candidates, PickModel, Reason
from faintly.store.inputs import places
from faintly.store.npz import Archive, open_npz
from faintly.store.pick_model import read_model
from faintly.store.record import Entry, Section
from faintly.store.run import STORE, Run

MODEL = "model.json"
RANKING = f"{STORE}/ranking.npz"
NO_VIEW = -1
_ROW = np.dtype([("x", "<f4"), ("y", "<f4"), ("score", "<f4"), ("reason", "u1"), ("view", "<i2")])
# The small image has a spread near 1, so 8 bits reach 8 deviations and add 0.03% to its variance.
_LEVELS_PER_UNIT = 16


@dataclass(frozen=True)
class Limits:
    """The user's limits on the picks. None leaves them to the picker or the ranking."""

    threshold: float | None = None
    max_picks: int | None = None


@dataclass(frozen=True)
class StoredMarks:
    good: list[list[float]]
    bad: list[list[float]]
    complete: bool

    @classmethod
    def of(cls, marks: Marks) -> "StoredMarks":
        return cls(marks.good.tolist(), marks.bad.tolist(), marks.complete)

    def marks(self) -> Marks:
        return Marks(np.reshape(self.good, (-1, 2)), np.reshape(self.bad, (-1, 2)), self.complete)


@dataclass(frozen=True)
class StoredRanking:
    """What a ranking found, and the `limits` and `marks` from which it can be made again."""

    good: int
    bad: int
    complete: bool
    defocus_edges_a: list[float]
    affinity_share: float | None
    threshold: float
    limits: Limits
    marks: dict[str, StoredMarks]


MICROGRAPHS_STAR = Section("micrographs_star", str)  # the STAR file that lists the inputs
SKIPPED = Section("skipped", dict[str, str])  # why, by name
LEARNT = Section("model", dict[str, Any])  # for people: faintly reads the model's own file
RELEARNT = Section("relearnt_at", int)  # how many micrographs a live session had by then
RANKING_MADE = Section("ranking", StoredRanking)


@dataclass(frozen=True)
class PickSummary:
    """What the journal holds of a micrograph. `shape` is its height and width."""

    source: MicrographSource
    shape: tuple[int, int]
    step_px: int | float
    diameter_px: float
    junk_fraction: float
    assessment: Assessment | None = None
    measures: Measures | None = None

    @property
    def doubts(self) -> tuple[str, ...]:
        return self.assessment.doubts if self.assessment else ()


@dataclass(frozen=True, eq=False)
class Picks:
    """One micrograph's candidates without their image."""

    x: FloatArray
    y: FloatArray
    score: FloatArray
    reason: IntArray
    view: IntArray

    @classmethod
    def of(cls, found: Candidates) -> "Picks":
        view = np.full(len(found.x), NO_VIEW) if found.view is None else found.view
        return cls(found.x, found.y, found.score, found.reason, view)

    @property
    def kept(self) -> BoolArray:
        return self.reason == int(Reason.KEPT)


def summary_of(entry: Entry) -> PickSummary:
    return entry.summary_as(PickSummary)


def pack_candidates(
    source: MicrographSource, candidates: Candidates, measures: Measures
) -> tuple[dict[str, AnyArray], PickSummary]:
    """Return the arrays to store for a micrograph, and its summary for the journal."""
    summary = PickSummary(
        MicrographSource(**{f.name: getattr(source, f.name) for f in fields(MicrographSource)}),
        candidates.image.full_shape,
        candidates.image.step_px,
        candidates.diameter_px,
        round(np.count_nonzero(candidates.junk) / candidates.junk.size, 4),
        candidates.assessment,
        measures,
    )
    table, junk = _as_table(Picks.of(candidates)), np.packbits(candidates.junk)
    return {"table": table, "image": _levels(candidates.image), "junk": junk}, summary


def load_candidates(run: Run, entry: Entry) -> Candidates:
    """Return a micrograph's candidates as they were picked, before any ranking or correction."""
    stored, summary = run.arrays(entry), summary_of(entry)
    pixels = stored["image"] * np.float32(1 / _LEVELS_PER_UNIT)
    return Candidates(
        **vars(_as_picks(stored["table"])),
        diameter_px=summary.diameter_px,
        image=SmallImage(pixels, summary.step_px, summary.shape),
        junk=np.unpackbits(stored["junk"], count=pixels.size).reshape(pixels.shape).view(bool),
        assessment=summary.assessment,
    )


def as_stored(found: Candidates) -> Candidates:
    """Round candidates as a run does, so that a ranking is the same with or without one."""
    image = replace(found.image, pixels=_levels(found.image) * np.float32(1 / _LEVELS_PER_UNIT))
    return replace(found, **vars(_as_picks(_as_table(Picks.of(found)))), image=image)


def _levels(image: SmallImage) -> AnyArray:
    levels = image.pixels * np.float32(_LEVELS_PER_UNIT)
    return np.rint(levels.clip(-127, 127, out=levels), out=levels).astype(np.int8)


def load_source(entry: Entry, run: Run | None = None) -> MicrographSource:
    """Say where a micrograph is. Given its `run`, it is found in a project that has moved too."""
    source = summary_of(entry).source
    if run is None or (entry.data and entry.data.run == run.real_folder and source.path.exists()):
        return source
    found = (path for (path,) in places(run, entry) if path.exists())
    return replace(source, path=next(found, source.path))


def load_model(run: Run) -> PickModel | None:
    return read_model(run.folder / MODEL) if (run.folder / MODEL).exists() else None


def is_bright(run: Run) -> bool:
    model = load_model(run)
    return model.bright if model else run.settings["bright"]


def ranked_picks(run: Run, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Picks]]:
    """Yield each micrograph's candidates, with the ranking's scores and reasons if it has any."""
    with _open_ranking(run) as ranking:
        for entry in entries:
            key = entry.key
            table = ranking[key] if key in ranking else run.arrays(entry, "table")["table"]
            yield entry, _as_picks(table)


def unranked(run: Run) -> list[Entry]:
    with _open_ranking(run) as ranking:
        return [entry for entry in run.done if entry.key not in ranking]


def store_ranking(
    run: Run, ranked: Iterable[tuple[Entry, Picks]], *, keep_earlier: bool = False
) -> None:
    """Replace the ranking, or add to it. The candidates as first picked are kept apart from it."""
    path = run.output(RANKING)
    with atomic_path(path, suffix=".tmp") as partial:
        if keep_earlier and path.exists():
            shutil.copyfile(path, partial)
        with ZipFile(partial, "a") as archive:
            for entry, picks in ranked:
                with archive.open(f"{entry.key}.npy", "w") as member:
                    np.save(member, _as_table(picks))


@contextmanager
def _open_ranking(run: Run) -> Iterator[Archive | dict[str, AnyArray]]:
    path = run.folder / RANKING
    if not path.exists():
        yield {}
        return
    try:
        with open_npz(path) as ranking:
            yield ranking
    except BadZipFile:
        raise InputError(f"{path} is damaged. Delete that file and rank again.") from None


def _as_picks(table: AnyArray) -> Picks:
    columns = {name: np.ascontiguousarray(table[name]) for name in table.dtype.names or ()}
    return Picks(**{"view": np.full(len(table), NO_VIEW)} | columns)  # format 1 has no views


def _as_table(picks: Picks) -> AnyArray:
    table = np.empty(len(picks.x), _ROW)
    for name, column in vars(picks).items():
        table[name] = column
    return table
