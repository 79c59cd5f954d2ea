"""Every table and STAR file of a pick run, made from its stored candidates."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faintly.errors import as_flags
from faintly.io.atomic import atomic_file, write_text
from faintly.io.files import natural_key
from faintly.io.relion.axes import relion_y
from faintly.io.relion.star import star_text
from faintly.io.tables.writing import csv_text
from faintly.model.picking import Reason
from faintly.store.corrections import read_log
from faintly.store.pick_run import (
    MICROGRAPHS_STAR,
    SKIPPED,
    Picks,
    load_model,
    ranked_picks,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import STORE, Run
from faintly.workflows.pick.corrections import Corrections
from faintly.workflows.resumable import Named

PICKS = "picks.csv"
INDEX = "autopick.star"
SUFFIX_FILE = "coords_suffix_autopick.star"
_SUFFIX = "_autopick.star"
_WRITTEN = f"{STORE}/written.json"
_HEADER = b"micrograph,x,y,score,kept,reason,view\n"
_REASON_TEXTS = np.array([reason.text for reason in Reason], dtype=object)
_MICROGRAPH_COLUMNS = (
    *("micrograph", "picks", "status", "candidates", "junk_fraction", "width_px", "height_px"),
    *("diameter_px", "pixel_size_a", "defocus_a", "ctf_resolution_a", "doubts"),
)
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

    rows = _write_picks(run, finished())
    corrections = Corrections.of(run, read_log(run))
    _write_micrographs(run, entries, rows, corrections)
    _write_relion_index(run, [entry for entry in entries if entry.error is None])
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


def _write_picks(run: Run, done: Iterable[Entry]) -> dict[str, _Written]:
    """Write picks.csv, and those of the STAR files that have changed."""
    earlier, rows = _read_written(run), {}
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
    return rows


def _format_rows(name: str, picks: Picks) -> bytes:
    order = np.argsort(-picks.score, kind="stable")
    columns = {
        "micrograph": name,
        "x": picks.x[order],
        "y": picks.y[order],
        "score": picks.score[order],
        "kept": picks.kept[order],
        "reason": _REASON_TEXTS[picks.reason[order]],
        "view": np.where(picks.view < 0, None, picks.view + 1)[order],  # type: ignore[call-overload]
    }
    return csv_text(columns, decimals=_DECIMALS, header=False).encode(errors="surrogateescape")


def _write_micrographs(
    run: Run, entries: list[Entry], rows: dict[str, _Written], corrections: Corrections
) -> None:
    doubts = model.doubts if (model := load_model(run)) else ()
    records = [_micrograph_record(entry, rows.get(entry.name), doubts) for entry in entries]
    for entry, record in zip(entries, records, strict=True):
        if entry.error is None and corrections.dropped(entry.name):
            record["status"] = "dropped in review"
    skipped = run.read(SKIPPED) or {}
    records += [{"micrograph": name, "status": f"skipped: {skipped[name]}"} for name in skipped]
    columns = {
        name: np.array([record.get(name) for record in records], object)
        for name in _MICROGRAPH_COLUMNS
    }
    columns["picks"] = np.array([record.get("picks", 0) for record in records], int)
    write_text(run.output("micrographs.csv"), csv_text(columns))


def _micrograph_record(
    entry: Entry, rows: _Written | None, doubts: tuple[str, ...]
) -> dict[str, object]:
    record: dict[str, object] = {"micrograph": entry.name, "status": entry.status}
    if rows is None:
        return record
    summary = summary_of(entry)
    source = summary.source
    return record | {
        "picks": rows.kept,
        "candidates": rows.candidates,
        "junk_fraction": summary.junk_fraction,
        "width_px": summary.shape[1],
        "height_px": summary.shape[0],
        "diameter_px": round(summary.diameter_px, 2),
        "pixel_size_a": source.pixel_size_a,
        "defocus_a": source.ctf and round(source.ctf.defocus_a),
        "ctf_resolution_a": source.ctf_resolution_a,
        "doubts": as_flags("; ".join(doubts + summary.doubts)),
    }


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
