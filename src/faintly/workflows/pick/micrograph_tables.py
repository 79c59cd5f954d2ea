"""A pick run's tables with a row for each micrograph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from faintly.errors import InputError, as_flags
from faintly.io.atomic import write_text
from faintly.io.relion.micrograph_lists import CTF_COLUMNS, listed_files
from faintly.io.relion.star import read_star, star_text
from faintly.io.tables.writing import csv_text
from faintly.model.grading import Grade
from faintly.store.pick_run import MICROGRAPHS_STAR, SKIPPED, load_model, summary_of
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections

ACCEPTED = "accepted_micrographs.star"
_NAME = "rlnMicrographName"
_COLUMNS = (
    *("micrograph", "picks", "status", "candidates", "junk_fraction", "width_px", "height_px"),
    *("diameter_px", "pixel_size_a", "defocus_a", "ctf_resolution_a", *Grade().columns(), "doubts"),
)


def write_micrographs(
    run: Run,
    entries: Sequence[Entry],
    counts: Mapping[str, tuple[int, int]],
    grades: Mapping[str, Grade],
    corrections: Corrections,
) -> None:
    """Write micrographs.csv, given each finished one's numbers of picks and of candidates."""
    doubts = model.doubts if (model := load_model(run)) else ()
    rows: list[dict[str, object]] = []
    for entry in entries:
        rows.append({"micrograph": entry.name, "status": entry.status})
        if entry.error is None:
            rows[-1] |= grades[entry.name].columns() | _described(entry, doubts)
            rows[-1] |= dict(zip(("picks", "candidates"), counts[entry.name], strict=True))
            rows[-1] |= {"status": "dropped in review"} if corrections.dropped(entry.name) else {}
    for name, why in (run.read(SKIPPED) or {}).items():
        rows.append({"micrograph": name, "status": f"skipped: {why}"})
    columns = {name: np.array([row.get(name) for row in rows], object) for name in _COLUMNS}
    for name in ("picks", "accepted"):
        columns[name] = np.array([row.get(name, 0) for row in rows], int)
    write_text(run.output("micrographs.csv"), csv_text(columns))


def _described(entry: Entry, doubts: tuple[str, ...]) -> dict[str, object]:
    summary = summary_of(entry)
    source = summary.source
    return {
        "junk_fraction": summary.junk_fraction,
        "width_px": summary.shape[1],
        "height_px": summary.shape[0],
        "diameter_px": round(summary.diameter_px, 2),
        "pixel_size_a": source.pixel_size_a,
        "defocus_a": source.ctf and round(source.ctf.defocus_a),
        "ctf_resolution_a": source.ctf_resolution_a,
        "doubts": as_flags("; ".join(doubts + summary.doubts)),
    }


def write_accepted(run: Run, accepted: Sequence[Entry]) -> None:
    """Write the accepted rows of the STAR file that was picked from, or else what is known."""
    text = None
    if listing := run.read(MICROGRAPHS_STAR):
        with suppress(InputError):  # it has gone, or is being written
            text = _rows_of(run.project / listing, {entry.name for entry in accepted})
    write_text(run.output(ACCEPTED), text or _known_of(accepted))


def _rows_of(listing: Path, wanted: set[str]) -> str | None:
    blocks = read_star(listing)
    for title, block in blocks.items():
        if _NAME in block:
            names = [name for name, _ in listed_files(listing, block[_NAME])]
            rows = [row for row, name in enumerate(names) if name in wanted]
            kept = {column: [values[row] for row in rows] for column, values in block.items()}
            return star_text(blocks | {title: kept}) if wanted <= set(names) else None
    return None


def _known_of(accepted: Sequence[Entry]) -> str:
    sources = [summary_of(entry).source for entry in accepted]
    columns: dict[str, list[object]] = {_NAME: [source.name for source in sources]}
    if sources and all(source.ctf for source in sources):
        columns |= {c: [getattr(s.ctf, name) for s in sources] for name, c in CTF_COLUMNS.items()}
    return star_text({"micrographs": columns})
