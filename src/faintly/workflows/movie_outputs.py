"""Make a detect or track run's tables and kymographs from what it has stored."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.errors import InputError
from faintly.io.atomic import write_bytes, write_text
from faintly.io.movies import write_kymograph_tiff
from faintly.io.run import STORE, Entry, Run
from faintly.io.stems import assign_stems, digest
from faintly.io.tables import csv_text
from faintly.live.axon_paths import bounds_of, object_width_px, steady_points
from faintly.live.kymographs import kymographs
from faintly.model.arrays import FloatArray
from faintly.model.transport import Axon, Transport
from faintly.workflows.measuring import TrackedMovie, measure
from faintly.workflows.resumable import Progress, fingerprint
from faintly.workflows.stored_movies import (
    Measuring,
    has_pixels,
    load_measuring,
    load_movie,
    load_recording,
    load_table,
    open_pixels,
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
_KYMOGRAPHS = f"{STORE}/kymographs.json"


@dataclass(eq=False)
class MovieOutputs:
    """One movie's part of each table as CSV, its row of movies.csv, and its kymographs' names."""

    tables: dict[str, str]
    row: dict[str, Any]
    used: dict[str, Any] = field(default_factory=lambda: {"thresholds": None})
    """What run.json says of how the movie was measured."""
    kymographs: dict[str, Any] = field(default_factory=dict)
    """The "key" of what they were drawn from, and for each of the "axons", its files' stem."""
    new_files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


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
    work = partial(movie_outputs, run, load_measuring(run), drawn_kymographs(run))
    for outcome in workers.map(work, waiting):
        name = waiting[outcome.index].name
        if outcome.value is None:
            statuses[name] = f"failed: {outcome.error}"
            progress.failed(name, str(outcome.error))
        else:
            known[name] = outcome.value
            _save_kymographs(run, outcome.value, progress)
        progress.advance()
    done = {entry.name: known[entry.name] for entry in run.done if entry.name in known}
    for table in _FIRST_COLUMNS if _tracked(run) else ("spots", "frames"):
        parts = [outputs.tables[table] for outputs in done.values() if table in outputs.tables]
        write_text(run.output(f"{table}.csv"), _one_table(table, parts))
    movies = _movie_table(statuses, done)
    write_text(run.output("movies.csv"), csv_text(movies))
    _index_kymographs(run, done)
    run.describe(movies={e.name: _described(e, done[e.name]) for e in run.done if e.name in done})
    return movies


def movie_outputs(
    run: Run, measuring: Measuring, drawn: dict[str, Any], entry: Entry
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
            "thresholds": str(movie.thresholds(measuring.definitions)),
            "soma": movie.soma,
            "undirected_axons": [axon.name for axon in result.lines if not axon.directed],
        }
        if stored:
            _add_kymographs(outputs, run, entry, movie, result, drawn.get(entry.name, {}))
    outputs.row |= {"frames": recording.frames, "pixel_size_um": recording.pixel_size_um}
    outputs.row["interval_s"] = recording.interval_s
    outputs.tables = {name: _as_csv(name, entry.name, table) for name, table in tables.items()}
    return outputs


def drawn_kymographs(run: Run) -> dict[str, Any]:
    """Return each movie's `MovieOutputs.kymographs`, as last written."""
    path = run.folder / _KYMOGRAPHS
    return json.loads(path.read_bytes()) if path.exists() else {}


def movie_kymographs(
    run: Run, entry: Entry, movie: TrackedMovie, result: Transport
) -> list[FloatArray]:
    """Sample the movie along each of `result.lines`, in a band that holds the axons' tracks."""
    lines, aside_px = [axon.points for axon in result.lines], [np.zeros(1)]
    points, names = steady_points(result.positions), result.positions["axon"].to_numpy()
    nearest = np.nan_to_num(result.positions["distance_px"].to_numpy()).round().astype(int)
    for axon in result.lines:
        rows = (names == axon.name) & (nearest > 0) & (nearest < len(axon.points))
        aside_px.append(np.hypot(*(points[rows] - axon.points[nearest[rows]]).T))
    width_px = object_width_px(movie.tracks) + 2 * np.percentile(np.concatenate(aside_px), 95)
    frames, drift_px = open_pixels(run, entry).frames, movie.recording.drift_px
    return kymographs(frames, lines, width_px=width_px, drift_px=drift_px)


def _add_kymographs(
    outputs: MovieOutputs,
    run: Run,
    entry: Entry,
    movie: TrackedMovie,
    result: Transport,
    before: dict[str, Any],
) -> None:
    recording, positions = movie.recording, result.positions[["frame", "distance_px"]].to_numpy()
    starts = bounds_of(result.positions["track"].to_numpy())
    basis = [entry.key, result.lines, positions, starts, recording.pixel_size_um]
    key = digest(fingerprint([*basis, recording.interval_s]))
    if before.get("key") == key and all((run.folder / name).exists() for name in _files([before])):
        outputs.kymographs = before
        return
    try:
        images = movie_kymographs(run, entry, movie, result)
    except InputError as error:
        outputs.notes.append(f"{error} Its kymographs cannot be drawn.")
        return
    labels = {axon.name: "axon-" + "_".join(_words(axon.name)) for axon in result.lines}
    stems = assign_stems(f"{label}.{index}" for index, label in enumerate(labels.values()))
    outputs.kymographs = {"key": key, "axons": {}}
    for index, (axon, image) in enumerate(zip(result.lines, images, strict=True)):
        stem = f"kymographs/{entry.stem}/{stems[f'{labels[axon.name]}.{index}']}"
        outputs.kymographs["axons"][axon.name] = stem
        for suffix, content in _kymograph_files(image, axon, movie, result).items():
            outputs.new_files[stem + suffix] = content


def _words(name: str) -> list[str]:
    return "".join(c if c.isalnum() or c == "-" else " " for c in name).split()


def _kymograph_files(
    image: FloatArray, axon: Axon, movie: TrackedMovie, result: Transport
) -> dict[str, bytes]:
    from faintly.report.kymograph import kymograph_png

    recording, tiff = movie.recording, BytesIO()
    calibration = {"pixel_size_um": recording.pixel_size_um, "interval_s": recording.interval_s}
    write_kymograph_tiff(tiff, image, **calibration)  # type: ignore[arg-type]
    track, name, distance_px, frame = (
        result.positions[column].to_numpy() for column in ("track", "axon", "distance_px", "frame")
    )
    rows = np.flatnonzero((name == axon.name) & ~np.isnan(distance_px))
    tracks = [(distance_px[r], frame[r]) for r in np.split(rows, bounds_of(track[rows])[1:-1])]
    title = f"{movie.name}, axon {axon.name}"
    png = kymograph_png(image, tracks, recording, title=title, directed=axon.directed)
    return {".tif": tiff.getvalue(), ".png": png}


def _save_kymographs(run: Run, outputs: MovieOutputs, progress: Progress) -> None:
    if outputs.new_files:  # until the index is written again, no key vouches for these files
        run.remove([_KYMOGRAPHS])
    run.claim(outputs.new_files)
    while outputs.new_files:
        name, content = outputs.new_files.popitem()
        write_bytes(run.folder / name, content)
    for note in outputs.notes:
        progress.note(note)


def _index_kymographs(run: Run, done: dict[str, MovieOutputs]) -> None:
    index = {name: outputs.kymographs for name, outputs in done.items()}
    run.remove(
        {name for name in run.made if name.startswith("kymographs/")} - _files(index.values())
    )
    write_text(run.output(_KYMOGRAPHS), json.dumps(index))


def _files(indices: Iterable[dict[str, Any]]) -> set[str]:
    stems = [stem for index in indices for stem in index.get("axons", {}).values()]
    return {stem + suffix for stem in stems for suffix in (".tif", ".png")}


def _transport_tables(result: Transport) -> dict[str, pd.DataFrame]:
    corners = [np.vstack([axon.points[:-1:5], axon.points[-1]]) for axon in result.lines]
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
    columns = dict.fromkeys([*_FIRST_COLUMNS[name], *table.columns])
    return csv_text(
        {"movie": movie} | {c: table[c].to_numpy() for c in columns}, decimals=_DECIMALS
    )


def _one_table(name: str, parts: list[str]) -> str:
    if not parts:
        return ",".join(["movie", *_FIRST_COLUMNS[name]]) + "\n"
    return parts[0] + "".join(part.partition("\n")[2] for part in parts[1:])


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
