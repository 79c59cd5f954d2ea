"""Every table and STAR file of a pick run, made from its stored candidates."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faintly.io.atomic import atomic_file, write_text
from faintly.io.coordinates.cryosparc import Located, write_picks_cs
from faintly.io.files import natural_key
from faintly.io.relion.axes import relion_y
from faintly.io.relion.star import star_text
from faintly.io.tables.writing import csv_text
from faintly.model.arrays import IntArray
from faintly.model.picking import Reason
from faintly.store.corrections import read_log
from faintly.store.pick_run import (
    MICROGRAPHS_STAR,
    Picks,
    load_source,
    ranked_picks,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import STORE, Run
from faintly.workflows.pick.corrections import Corrections
from faintly.workflows.pick.grades import grades_of
from faintly.workflows.pick.micrograph_tables import write_accepted, write_micrographs
from faintly.workflows.resumable import Named

PICKS = "picks.csv"
INDEX = "autopick.star"
SUFFIX_FILE = "coords_suffix_autopick.star"
_SUFFIX = "_autopick.star"
_WRITTEN = f"{STORE}/written.json"
_HEADER = b"micrograph,x,y,score,kept,reason,view\n"
_REASON_TEXTS = np.array([reason.text for reason in Reason], dtype=object)
_DECIMALS = {
    **dict.fromkeys(("x", "y", "rlnCoordinateX", "rlnCoordinateY"), 2),
    **dict.fromkeys(("score", "rlnAutopickFigureOfMerit"), 4),
}


class _Written(NamedTuple):
    """A hash of the picks that a micrograph's STAR file holds, and their numbers."""

    state: str
    kept: int
    candidates: int


def final_picks(run: Run, entries: Iterable[Entry] | None = None) -> Iterator[tuple[Entry, Picks]]:
    """Yield each finished micrograph's picks as the outputs give them, one at a time."""
    corrections = Corrections.of(run, read_log(run))
    for entry, picks in ranked_picks(run, run.done if entries is None else entries):
        yield entry, corrections.apply(entry, picks)


def table_order(item: Named) -> tuple[list[int | str], str]:
    """Tables go by name, so that the order in which the inputs were given leaves no trace."""
    return natural_key(item.name), item.name


def write_outputs(run: Run, arriving: Iterable[Entry] | None = None) -> dict[str, int]:
    """Bring the outputs up to date, and return each finished micrograph's number of picks.

    `arriving` gives every entry in `table_order` as it is finished, so that writing overlaps work.
    """
    from faintly.workflows.pick.report import write_pick_report

    entries = []
    if arriving is not None and read_log(run).actions:  # they find their micrographs by content
        arriving = list(arriving)

    def finished() -> Iterator[Entry]:
        for entry in sorted(run.entries, key=table_order) if arriving is None else arriving:
            entries.append(entry)
            if entry.error is None:
                yield entry

    rows, located = _write_picks(run, finished())
    corrections = Corrections.of(run, read_log(run))
    done = [entry for entry in entries if entry.error is None]
    grades = grades_of(run, corrections, done)
    write_micrographs(run, entries, {k: row[1:] for k, row in rows.items()}, grades, corrections)
    write_accepted(run, [entry for entry in done if grades[entry.name].accepted])
    _write_relion_index(run, done)
    tables = write_picks_cs(run.output, "picks", located)
    run.remove({name for name in run.made if name.endswith((".cs", ".csg"))} - set(tables))
    listed = set(run.record.inputs)
    gone = (e for e in list(run.journal.values()) if e.error is not None or e.name not in listed)
    run.remove(entry.stem + _SUFFIX for entry in gone)
    write_text(run.output(_WRITTEN), json.dumps({"rows": rows}))
    counts = {name: row.kept for name, row in rows.items()}
    write_pick_report(run, entries, counts, corrections)
    return counts


def written_counts(run: Run) -> dict[str, int]:
    """Return each micrograph's number of picks, as the outputs last gave it."""
    return {name: row.kept for name, row in _read_written(run).items()}


def _read_written(run: Run) -> dict[str, _Written]:
    try:
        rows = json.loads((run.folder / _WRITTEN).read_bytes())["rows"]
    except (FileNotFoundError, ValueError):
        return {}
    return {name: _Written(row[0], *row[-2:]) for name, row in rows.items()}  # longer in format 1


def outputs_are_whole(run: Run) -> bool:
    """Tell whether the last writing of the outputs reached its end."""
    return (run.folder / _WRITTEN).exists()


def write_coordinates(run: Run, entry: Entry, picks: Picks) -> None:
    """Write one micrograph's kept picks, best first, where RELION looks for them."""
    order = np.argsort(-picks.score, kind="stable")
    order = order[picks.kept[order]]
    columns = {
        "rlnCoordinateX": picks.x[order],
        "rlnCoordinateY": relion_y(picks.y[order], entry.name, summary_of(entry).shape[0]),
        "rlnAutopickFigureOfMerit": picks.score[order],
        # RELION's own placeholders, without which its files and ours cannot be joined.
        "rlnClassNumber": 0,
        "rlnAnglePsi": 0.0,
    }
    write_text(run.output(entry.stem + _SUFFIX), star_text({"": columns}, decimals=_DECIMALS))


def _write_picks(run: Run, done: Iterable[Entry]) -> tuple[dict[str, _Written], list[Located]]:
    """Write picks.csv, and those of the STAR files that have changed. Return the kept picks too."""
    earlier, rows, located = _read_written(run), {}, []
    with atomic_file(run.output(PICKS)) as table:
        table.write(_HEADER)
        for entry, picks in final_picks(run, done):
            columns = b"".join(column.tobytes() for column in vars(picks).values())
            state = hashlib.sha256(entry.key.encode() + columns).hexdigest()[:20]
            rows[entry.name] = row = _Written(state, int(picks.kept.sum()), len(picks.x))
            if earlier.get(entry.name) != row or not (run.folder / (entry.stem + _SUFFIX)).exists():
                (run.folder / _WRITTEN).unlink(missing_ok=True)  # it is untrue from here on
                write_coordinates(run, entry, picks)
            table.write(_format_rows(entry.name, picks))
            kept = (column[picks.kept] for column in (picks.x, picks.y, picks.score))
            path = load_source(entry, run).path
            located.append(Located(entry.name, path, summary_of(entry).shape, *kept))
    return rows, located


def _format_rows(name: str, picks: Picks) -> bytes:
    order = np.argsort(-picks.score, kind="stable")
    columns = {
        "micrograph": name,
        "x": picks.x[order],
        "y": picks.y[order],
        "score": picks.score[order],
        "kept": picks.kept[order],
        "reason": _REASON_TEXTS[picks.reason[order]],
        "view": _view_numbers(picks.view[order]),
    }
    return csv_text(columns, decimals=_DECIMALS, header=False).encode(errors="surrogateescape")


def _view_numbers(view: IntArray) -> object:
    """Count from 1, and leave a cell empty where there is no view."""
    if (known := view >= 0).all():
        return view + 1
    return np.where(known, view + 1, np.array(None)) if known.any() else None


def _write_relion_index(run: Run, done: list[Entry]) -> None:
    """RELION 4 and 5 read an index of the STAR files, and 3.1 the name of a micrographs file."""
    folder, names = _from_project(run), [entry.name for entry in done]
    files = [f"{folder}/{entry.stem}{_SUFFIX}" for entry in done]
    index = {"rlnMicrographName": names, "rlnMicrographCoordinates": files}
    write_text(run.output(INDEX), star_text({"coordinate_files": index}))
    listing = run.read(MICROGRAPHS_STAR)
    if listing is None:
        listing = f"{folder}/micrographs.star"
        blocks = {"micrographs": {"rlnMicrographName": names}}
        write_text(run.output("micrographs.star"), star_text(blocks))
    write_text(run.output(SUFFIX_FILE), listing + "\n")


def _from_project(run: Run) -> str:
    folder, project = run.folder.resolve(), run.project
    inside = folder.is_relative_to(project)
    return Path(folder.relative_to(project) if inside else folder).as_posix()
