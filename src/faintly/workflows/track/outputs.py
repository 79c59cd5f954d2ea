"""Make a detect or track run's tables and kymographs from what it has stored."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.io.atomic import atomic_path, write_text
from faintly.io.tables.writing import csv_text
from faintly.live.axons.lines import thinned
from faintly.live.threads import threads
from faintly.model.transport import Transport
from faintly.store.run import Entry, Run
from faintly.workflows.resumable import Progress
from faintly.workflows.track.kymographs import (
    Kymographs,
    draw_kymographs,
    drawn_kymographs,
    index_kymographs,
    save_kymographs,
)
from faintly.workflows.track.measuring import measure
from faintly.workflows.track.report import write_movie_report
from faintly.workflows.track.stored_movies import (
    Measuring,
    has_pixels,
    load_measuring,
    load_movie,
    load_recording,
    load_table,
)

_FIRST_COLUMNS = {
    "spots": ["frame", "x", "y", "score"],
    "frames": ["frame"],
    "tracks": ["track", "frame", "x", "y", "bridged"],
    "segments": ["track"],
    "track_measures": ["track"],
    "axons": ["axon"],
    "axon_lines": ["axon", "x", "y"],
}
_HEADLINE = ["tracks", "motile_fraction", "anterograde_speed_um_s", "retrograde_speed_um_s"]
_DECIMALS = dict.fromkeys(("x", "y", "x_corrected", "y_corrected", "distance_px", "fitted_px"), 3)
_DECIMALS |= dict.fromkeys(("score", "length_px", "width_px", "distance_um"), 3) | {
    "orientation_deg": 1
}
_ROWS_AT_ONCE = 50_000


@dataclass(eq=False)
class MovieOutputs:
    """One movie's part of each table as CSV, its row of movies.csv, and its kymographs' names."""

    tables: dict[str, str]
    row: dict[str, Any]
    used: dict[str, Any] = field(default_factory=lambda: {"thresholds": None})
    """What run.json says of how the movie was measured."""
    kymographs: Kymographs = field(default_factory=Kymographs)


def write_outputs(
    run: Run, *, workers: Workers, progress: Progress, known: dict[str, MovieOutputs] | None = None
) -> pd.DataFrame:
    """Write every table and kymograph of a locked run, and return movies.csv.

    A caller that writes again and again may keep `known`, and delete the movies that changed.
    """
    known = {} if known is None else known
    waiting = [entry for entry in run.done if entry.name not in known]
    statuses = {entry.name: entry.status for entry in run.entries}
    progress.begin("Measuring", len(waiting))
    each = workers.threads_each(len(waiting))
    work = partial(movie_outputs, run, load_measuring(run), drawn_kymographs(run), each)
    for outcome in workers.map(work, waiting):
        name = waiting[outcome.index].name
        if outcome.value is None:
            statuses[name] = f"failed: {outcome.error}"
            progress.failed(name, str(outcome.error))
        else:
            known[name] = outcome.value
            save_kymographs(run, outcome.value.kymographs, progress)
        progress.advance()
    done = {entry.name: known[entry.name] for entry in run.done if entry.name in known}
    for table in _FIRST_COLUMNS if _tracked(run) else ("spots", "frames"):
        parts = [outputs.tables[table] for outputs in done.values() if table in outputs.tables]
        _write_table(run, table, parts)
    movies = _movie_table(statuses, done)
    write_text(run.output("movies.csv"), csv_text(movies))
    index_kymographs(run, {name: outputs.kymographs for name, outputs in done.items()})
    run.describe(movies={e.name: _described(e, done[e.name]) for e in run.done if e.name in done})
    write_movie_report(run)
    return movies


def movie_outputs(
    run: Run, measuring: Measuring, drawn: dict[str, Any], thread_count: int, entry: Entry
) -> MovieOutputs:
    """Measure one stored movie. Its kymographs are drawn again only if they would change."""
    stored = ("spots", "frames") if has_pixels(entry) else ()
    tables = {name: load_table(run, entry, name) for name in stored}
    recording = load_recording(run, entry, measuring.given(entry.name))
    if stored:
        tables["frames"]["time_s"] = np.nan if recording.times_s is None else recording.times_s
    outputs = MovieOutputs({}, {"spots": len(tables["spots"]) if stored else None})
    if _tracked(run):
        movie = load_movie(run, entry, measuring)
        result = measure(movie, measuring.definitions)
        tables |= _transport_tables(result)
        outputs.row |= result.movie.iloc[0].to_dict()
        outputs.used = {
            "thresholds": str(measuring.definitions.for_recording(recording)),
            "soma": movie.soma,
            "undirected_axons": [axon.name for axon in result.lines if not axon.directed],
            "unmatched_corrections": movie.unmatched,
        }
        if stored:
            with threads(thread_count) as spread:
                before = drawn.get(entry.name)
                outputs.kymographs = draw_kymographs(run, entry, movie, result, before, spread)
    outputs.row |= {"frames": recording.frames, "pixel_size_um": recording.pixel_size_um}
    outputs.row["interval_s"] = recording.interval_s
    outputs.tables = {name: _as_csv(name, entry.name, table) for name, table in tables.items()}
    return outputs


def _transport_tables(result: Transport) -> dict[str, pd.DataFrame]:
    corners = [thinned(axon.points) for axon in result.lines]
    lines = pd.DataFrame(np.concatenate([np.empty((0, 2)), *corners]), columns=["x", "y"])
    lines["axon"] = [a.name for a, part in zip(result.lines, corners, strict=True) for _ in part]
    return {
        "tracks": result.positions,
        "segments": result.segments,
        "track_measures": result.tracks,
        "axons": result.axons,
        "axon_lines": lines,
    }


def _as_csv(name: str, movie: str, table: pd.DataFrame) -> str:
    columns = {c: table[c].to_numpy() for c in dict.fromkeys([*_FIRST_COLUMNS[name], *table])}
    return "".join(
        csv_text(
            {"movie": movie} | {c: v[start : start + _ROWS_AT_ONCE] for c, v in columns.items()},
            decimals=_DECIMALS,
            header=start == 0,
        )
        for start in range(0, max(len(table), 1), _ROWS_AT_ONCE)
    )


def _write_table(run: Run, name: str, parts: list[str]) -> None:
    """Join the movies' parts under one header."""
    parts = parts or [",".join(["movie", *_FIRST_COLUMNS[name]]) + "\n"]
    with atomic_path(run.output(f"{name}.csv")) as path, path.open("wb") as file:
        for index, part in enumerate(parts):
            start = part.index("\n") + 1 if index else 0
            file.write(memoryview(part.encode(errors="surrogateescape"))[start:])


def _movie_table(statuses: dict[str, str], done: dict[str, MovieOutputs]) -> pd.DataFrame:
    rows = [
        {"movie": name, "status": status, **(done[name].row if name in done else {})}
        for name, status in statuses.items()
    ]
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys(["movie", "status", *_HEADLINE, *table])))


def _described(entry: Entry, outputs: MovieOutputs) -> dict[str, Any]:
    calibration = {name: outputs.row[name] for name in ("frames", "pixel_size_um", "interval_s")}
    found = {name: entry.summary[name] for name in ("shape", "estimates", "notes")}
    return calibration | found | outputs.used


def _tracked(run: Run) -> bool:
    return run.description["command"] == "track"
