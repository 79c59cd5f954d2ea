"""Make a detect or track run's tables, kymographs and report from what it has stored."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.core.threads import threads, together
from faintly.errors import as_flags
from faintly.io.atomic import atomic_path, write_text
from faintly.io.tables.writing import csv_text
from faintly.live.axons.lines import thinned
from faintly.model.transport import Transport
from faintly.store.movie_run import (
    MEASURED,
    Measured,
    Measuring,
    load_measuring,
    load_recording,
    load_table,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.resumable import Progress
from faintly.workflows.track.kymographs import (
    Kymographs,
    draw_kymographs,
    drawn_kymographs,
    index_kymographs,
    save_kymographs,
)
from faintly.workflows.track.measuring import measure
from faintly.workflows.track.report import PICTURED_MOVIES, PLOTTED, write_movie_report
from faintly.workflows.track.stored_movies import load_doubts, load_movie

# Each table, with the columns that follow `movie` and any `channel`.
_DETECTED = {"spots": ["frame", "x", "y", "score"], "frames": ["frame"]}
_TRACKED = _DETECTED | {
    "tracks": ["track", "frame", "x", "y", "bridged"],
    "segments": ["track"],
    "track_measures": ["track"],
    "axons": ["axon"],
    "axon_lines": ["axon", "x", "y"],
    "time_course": [],
}
_ON_REQUEST = ("phases", "distances")
_HEADLINE = ["tracks", "motile_fraction", "anterograde_speed_um_s", "retrograde_speed_um_s"]
_DECIMALS = {
    **dict.fromkeys(("x", "y", "x_corrected", "y_corrected", "distance_px", "fitted_px"), 3),
    **dict.fromkeys(("score", "length_px", "width_px", "distance_um"), 3),
    **dict.fromkeys(("soma_distance_px", "soma_distance_um", "together_by_chance"), 3),
    "orientation_deg": 1,
}
_ROWS_AT_ONCE = 50_000
_OLDER = "An earlier release tracked it, unlike other movies here. Use --overwrite to do all alike."


@dataclass(eq=False)
class MovieOutputs:
    """One movie's part of each table as CSV, and its `rows` of movies.csv, one for each channel."""

    csv: dict[str, str]
    plotted: dict[str, pd.DataFrame]
    """The small tables that the report draws."""
    rows: list[dict[str, Any]]
    how: Measured
    kymographs: Kymographs = field(default_factory=Kymographs)
    result: Transport | None = None
    """Kept only for the report of a run so small that it pictures every movie."""


def write_outputs(
    run: Run, *, workers: Workers, progress: Progress, known: dict[str, MovieOutputs] | None = None
) -> pd.DataFrame:
    """Write every table and kymograph of a locked run, and its report. Return movies.csv.

    A caller that writes again and again may keep `known`, and delete the movies that changed.
    """
    known = {} if known is None else known
    waiting = [entry for entry in run.done if entry.name not in known]
    statuses = {entry.name: entry.status for entry in run.entries}
    progress.begin("Measuring", len(waiting))
    each = workers.threads_each(len(waiting))
    work = partial(_movie_outputs, run, load_measuring(run), drawn_kymographs(run), each)
    for outcome in workers.map(work, waiting):
        name = waiting[outcome.index].name
        if outcome.value is None:
            statuses[name] = f"failed: {as_flags(str(outcome.error))}"
            progress.failed(name, str(outcome.error))
        else:
            known[name] = outcome.value
            save_kymographs(run, outcome.value.kymographs, progress)
        progress.advance()
    done = {entry.name: known[entry.name] for entry in run.done if entry.name in known}
    always = _TRACKED if run.record.command == "track" else _DETECTED
    for table in [*always, *_ON_REQUEST]:
        parts = [outputs.csv[table] for outputs in done.values() if table in outputs.csv]
        if parts or table in always:
            _write_table(run, table, parts or [",".join(["movie", *always[table]]) + "\n"])
        else:
            run.remove([f"{table}.csv"])
    movies = _movie_table(statuses, done)
    older = [e.name for e in run.done if (made := summary_of(e)).first_release and made.shape]
    if len(older) < len(run.done):
        mixed = movies["movie"].isin(older)
        movies.loc[mixed, "doubts"] = (movies["doubts"][mixed] + f" {_OLDER}").str.strip()
    write_text(run.output("movies.csv"), csv_text(movies))
    index_kymographs(run, {name: outputs.kymographs for name, outputs in done.items()})
    run.write(MEASURED, {name: outputs.how for name, outputs in done.items()})
    plotted = {name: outputs.plotted for name, outputs in done.items()}
    write_movie_report(run, movies, plotted, {name: done[name].result for name in done})
    return movies


def _movie_outputs(
    run: Run, measuring: Measuring, drawn: dict[str, Any], thread_count: int, entry: Entry
) -> MovieOutputs:
    """Measure one stored movie. Its kymographs are drawn again only if they would change."""
    pictured = len(run.record.inputs) <= PICTURED_MOVIES
    summary, recording = summary_of(entry), load_recording(run, entry, measuring.given(entry.name))
    calibration = {
        "frames": recording.frames,
        "pixel_size_um": recording.pixel_size_um,
        "interval_s": recording.interval_s,
    }
    found = (summary.shape, summary.channels[0].estimates, summary.notes)
    how = Measured(recording.frames, recording.pixel_size_um, recording.interval_s, *found)
    rows: list[dict[str, Any]] = [{"spots": None} for _ in summary.channels]
    tables, draw, result = {}, None, None
    if summary.shape:
        tables = {name: load_table(run, entry, name) for name in _DETECTED}
        times_s, spots, doubts = recording.times_s, tables["spots"], load_doubts(run, entry)
        tables["frames"]["time_s"] = (
            np.nan if times_s is None else times_s[tables["frames"]["frame"]]
        )
        for row, channel in zip(rows, summary.channels, strict=True):
            row["spots"] = (spots["channel"] == channel.name).sum() if channel.name else len(spots)
            row["doubts"] = " ".join(doubts[channel.name])
            row |= {"channel": channel.name} if channel.name else {}
    if run.record.command == "track":
        movie = load_movie(run, entry, measuring)
        result = measure(movie, measuring.definitions)
        tables |= _transport_tables(result)
        rows = [a | b for a, b in zip(rows, result.movie.to_dict("records"), strict=True)]
        how = replace(
            how,
            thresholds=str(measuring.definitions.for_recording(recording)),
            soma=movie.soma,
            undirected_axons=tuple(axon.name for axon in result.lines if not axon.directed),
            unmatched_corrections=movie.unmatched,
        )
        if summary.shape:
            draw = partial(draw_kymographs, run, entry, movie, result, drawn.get(entry.name))

    def as_text() -> dict[str, str]:
        return {name: _as_csv(name, entry.name, table) for name, table in tables.items()}

    with threads(thread_count) as spread:
        kymographs, csv = together(spread, partial(draw, spread) if draw else Kymographs, as_text)
    plotted = {name: table for name, table in tables.items() if name in PLOTTED}
    rows = [row | calibration | {"doubts": as_flags(row["doubts"])} for row in rows]
    return MovieOutputs(csv, plotted, rows, how, kymographs, result if pictured else None)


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
        "time_course": result.time_course,
        **{name: getattr(result, name) for name in _ON_REQUEST if len(getattr(result, name))},
    }


def _as_csv(name: str, movie: str, table: pd.DataFrame) -> str:
    order = [*{"channel"}.intersection(table), *_TRACKED.get(name, ()), *table]
    columns = {column: table[column].to_numpy() for column in dict.fromkeys(order)}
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
    with atomic_path(run.output(f"{name}.csv")) as path, path.open("wb") as file:
        for index, part in enumerate(parts):
            start = part.index("\n") + 1 if index else 0
            file.write(memoryview(part.encode(errors="surrogateescape"))[start:])


def _movie_table(statuses: dict[str, str], done: dict[str, MovieOutputs]) -> pd.DataFrame:
    table = pd.DataFrame(
        {"movie": name, "status": status, "doubts": "", **row}
        for name, status in statuses.items()
        for row in (done[name].rows if name in done else [{}])
    )
    first = ["movie", *{"channel"}.intersection(table), "status", *_HEADLINE, "doubts"]
    return table.reindex(columns=list(dict.fromkeys([*first, *table])))
