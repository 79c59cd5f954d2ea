"""What a pick run stores: each micrograph's candidates and small image, and their ranking."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from faintly.errors import InputError
from faintly.io.atomic import atomic_path
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.micrograph import Ctf, MicrographSource, SmallImage
from faintly.model.picking import Candidates, Reason
from faintly.store.npz import Archive, open_npz
from faintly.store.run import STORE, Entry, Run

MODEL = "model.json"
RANKING = f"{STORE}/ranking.npz"
_ROW = np.dtype([("x", "<f4"), ("y", "<f4"), ("score", "<f4"), ("reason", "u1")])
# The small image has a spread near 1, so 8 bits reach 8 deviations and add 0.03% to its variance.
_LEVELS_PER_UNIT = 16


@dataclass(frozen=True, eq=False)
class Picks:
    """One micrograph's candidates without their image."""

    x: FloatArray
    y: FloatArray
    score: FloatArray
    reason: IntArray

    @property
    def kept(self) -> BoolArray:
        return self.reason == int(Reason.KEPT)


def pack_candidates(
    source: MicrographSource, candidates: Candidates
) -> tuple[dict[str, AnyArray], dict[str, Any]]:
    """Return the arrays to store for a micrograph, and its summary for the journal."""
    table = _as_table(candidates)
    levels = candidates.image.pixels * np.float32(_LEVELS_PER_UNIT)
    np.rint(levels.clip(-127, 127, out=levels), out=levels)
    arrays = {"table": table, "image": levels.astype(np.int8), "junk": np.packbits(candidates.junk)}
    summary = {
        "source": vars(source) | {"ctf": source.ctf and vars(source.ctf)},
        "shape": candidates.image.full_shape,
        "step_px": candidates.image.step_px,
        "diameter_px": candidates.diameter_px,
        "junk_fraction": round(np.count_nonzero(candidates.junk) / candidates.junk.size, 4),
    }
    return arrays, summary


def load_candidates(run: Run, entry: Entry) -> Candidates:
    """Return a micrograph's candidates as they were picked, before any ranking or correction."""
    stored, summary = run.arrays(entry), entry.summary
    pixels = stored["image"] * np.float32(1 / _LEVELS_PER_UNIT)
    junk = np.unpackbits(stored["junk"], count=pixels.size).reshape(pixels.shape).view(bool)
    image = SmallImage(pixels, summary["step_px"], tuple(summary["shape"]))
    picks = vars(_as_picks(stored["table"]))
    return Candidates(**picks, diameter_px=summary["diameter_px"], image=image, junk=junk)


def load_source(entry: Entry, run: Run | None = None) -> MicrographSource:
    """Say where a micrograph is. Given its `run`, it is found in a project that has moved too."""
    stored = entry.summary["source"]
    path = Path(stored["path"])
    if run is not None and not path.exists() and (moved := project_of(run) / entry.name).exists():
        path = moved
    return MicrographSource(
        **stored | {"path": path, "ctf": stored["ctf"] and Ctf(**stored["ctf"])}
    )


def project_of(run: Run) -> Path:
    """Return the folder where the command ran, from which the paths in STAR files start."""
    return (run.folder / run.description.get("project", Path.cwd())).resolve()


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
    return Picks(*(np.ascontiguousarray(table[column]) for column in _ROW.names or ()))


def _as_table(candidates: Candidates | Picks) -> AnyArray:
    table = np.empty(len(candidates.x), _ROW)
    for column in _ROW.names or ():
        table[column] = getattr(candidates, column)
    return table
