"""The detect and track runs, and measuring a finished run again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io.coordinates.tracks import read_tracks
from faintly.io.images.movies import read_movie
from faintly.io.inputs import check_any_present, expand_glob, movie_sources
from faintly.live.transport.axon_paths import steady_points
from faintly.model.movie import MovieSource
from faintly.model.tracking import TrackSettings
from faintly.model.words import first_of
from faintly.store.run import DESCRIPTION, Run
from faintly.workflows.resumable import Progress, Result, Slot, fingerprint, process
from faintly.workflows.starting import start_run
from faintly.workflows.track.measuring import axons_of
from faintly.workflows.track.measuring_options import MeasuringOptions, resolve
from faintly.workflows.track.outputs import write_outputs
from faintly.workflows.track.stored_movies import (
    Measuring,
    load_measuring,
    load_recording,
    pack_axons,
    pack_findings,
    records,
    store_measuring,
)
from faintly.workflows.track.track_tables import checked_tracks, from_table, split_by_movie

_TRACK_FILES = (".xml", ".csv", ".tsv", ".xlsx")
_KEPT_COLUMNS = ["track", "frame", "x", "y", "bridged", "length_px", "width_px", "brightness"]


@dataclass(frozen=True)
class _Input:
    """`pixel_size_um` is set only where detection needs it, so that it can otherwise change."""

    name: str
    paths: tuple[Path, ...]
    pixel_size_um: float | None = None
    movie_in_file: str = ""


def movie_run(
    inputs: Sequence[str | Path],
    folder: Path,
    *,
    link: bool = True,
    settings: TrackSettings | None = None,
    reading: Mapping[str, Any] | None = None,
    options: MeasuringOptions | None = None,
    separate: bool = False,
    overwrite: bool = False,
    workers: Workers,
    progress: Progress,
) -> pd.DataFrame:
    """Detect in each movie, and with `link` track and measure. Return movies.csv.

    `reading` holds `read_movie`'s channel, position and z. Inputs may instead be files of tracks.
    """
    settings, options = settings or TrackSettings(), options or MeasuringOptions()
    reading = {"channel": None, "position": None, "z": None, **(reading or {})}
    sources = _track_files(inputs)
    imported = bool(sources)
    if imported and (not link or separate or settings != TrackSettings() or any(reading.values())):
        raise UsageError(
            f"{sources[0].paths[0]} holds tracks, which are only measured: give it to "
            "faintly track, without the options for reading movies and for detection."
        )
    if not imported:
        from faintly.live.pipeline import check_settings

        check_settings(settings, link=link)
    sources = sources or [_Input(s.name, s.paths) for s in movie_sources(inputs, separate=separate)]
    if not (folder / DESCRIPTION).exists():
        check_any_present({source.name: source.paths[0] for source in sources})
    _refuse_own_files(folder, [options.axons, options.samples, *(s.paths[0] for s in sources)])
    measuring = resolve(options, Measuring(), [source.name for source in sources], progress)
    if any(length and length.unit != "px" for length in (settings.size, settings.max_step)):
        sources = [replace(s, pixel_size_um=measuring.given(s.name).pixel_size_um) for s in sources]
    work = _take_tracks if imported else partial(_analyse, settings, reading, link)
    command, stage = ("track", "Tracking") if link else ("detect", "Detecting")
    with start_run(folder, command, vars(settings) | reading, overwrite=overwrite) as run:
        process(run, sources, work, workers=workers, progress=progress, stage=stage)
        if run.done and len(faults := _faults(run, measuring)) == len(run.done):
            raise UsageError(f"{faults[0]} The tracks are kept.")
        store_measuring(run, measuring)
        return _finish(run, workers, progress)


def measure_run(
    folder: Path, options: MeasuringOptions, *, workers: Workers, progress: Progress
) -> pd.DataFrame:
    """Measure a run's stored tracks again. What `options` leaves out stays as it was."""
    _refuse_own_files(folder, [options.axons, options.samples])
    with Run.edit(folder, "track") as run:
        measuring = resolve(options, load_measuring(run), run.description["inputs"], progress)
        if faults := _faults(run, measuring):
            raise UsageError(faults[0])
        store_measuring(run, measuring)
        return _finish(run, workers, progress)


def _refuse_own_files(folder: Path, inputs: list[Path | None]) -> None:
    """An input that the run wrote, such as an edited RoiSet.zip, would be written over."""
    if not (folder / DESCRIPTION).is_file():
        return
    made = [Path(name) for name in Run.open(folder).made]
    ours = {folder.resolve() / path for name in made for path in (name, *name.parents)}
    for path in inputs:
        if path is not None and path.resolve() in ours:
            raise UsageError(
                f"{path} is part of the run, which replaces it. Copy it elsewhere first."
            )


def _faults(run: Run, measuring: Measuring) -> list[str]:
    """Name the movies that the thresholds do not suit, before good tables are replaced."""
    faults = []
    for entry in run.done:
        recording = load_recording(run, entry, measuring.given(entry.name))
        try:
            measuring.definitions.check_calibration(recording)
        except InputError as error:
            faults.append(f"{entry.name}: {error}")
    return faults


def _analyse(
    settings: TrackSettings, reading: Mapping[str, Any], link: bool, source: _Input, slot: Slot
) -> Result:
    from faintly.live.pipeline import analyse_movie

    stamp = fingerprint(source.paths)
    movie = read_movie(MovieSource(source.name, source.paths), **reading)
    calibrated = replace(movie, pixel_size_um=source.pixel_size_um or movie.pixel_size_um)
    findings = analyse_movie(calibrated, settings, link=link, workers=slot.threads)
    arrays = pack_findings(findings)
    if link:
        arrays |= pack_axons(axons_of(findings.tracks, findings.mean_image))
    if movie.times_s is not None:
        arrays["times_s"] = movie.times_s
    summary = {
        "paths": source.paths,
        "stamp": stamp,
        "frames": movie.frames.shape[0],
        "shape": movie.frames.shape[1:],
        "sample_frame": findings.sample.frames[len(findings.sample.frames) // 2],
        "pixel_size_um": movie.pixel_size_um,
        "interval_s": movie.interval_s,
        "timestamps": movie.times_s is not None,
        "estimates": findings.estimates,
        "notes": movie.notes,
    }
    return Result(arrays, summary)


def _track_files(inputs: Sequence[str | Path]) -> list[_Input]:
    """List the movies in files of tracks. A file that holds one movie's goes by its own name."""
    names = [name for given in inputs for name in expand_glob(str(given))]
    typed = [str(given) for given in inputs if Path(given).suffix.lower() in _TRACK_FILES]
    if typed and len(typed) < len(inputs):
        raise UsageError(f"{typed[0]} is not a movie. Give either movies or files of tracks.")
    sources = []
    for name in names if typed else ():
        movies = [""]
        if Path(name).suffix.lower() != ".xml" and Path(name).is_file():
            try:
                movies = list(_read_movies(Path(name), fingerprint(Path(name))))
            except InputError:  # it fails again in its turn, while the other files finish
                movies = [""]
        prefix = f"{name}/" if len(names) > 1 else ""
        for movie in movies:
            label = prefix + movie if len(movies) > 1 else name
            sources.append(_Input(label, (Path(name),), movie_in_file=movie))
    return sources


@lru_cache(maxsize=1)
def _read_movies(path: Path, stamp: str) -> dict[str, pd.DataFrame]:
    return dict(split_by_movie(read_tracks(path)))


def _take_tracks(source: _Input, slot: Slot) -> Result:
    movies = _read_movies(source.paths[0], fingerprint(source.paths[0]))
    table = movies.get(source.movie_in_file, next(iter(movies.values())))
    checked = checked_tracks(table)
    tracks = checked.reindex(columns=_KEPT_COLUMNS)
    tracks[["x_corrected", "y_corrected"]] = steady_points(checked)
    tracks["bridged"] = (tracks["bridged"] == 1).astype(int)
    movie = from_table(source.name, tracks)
    summary: dict[str, Any] = {
        "frames": movie.recording.frames,
        "shape": None,
        "timestamps": False,
        "notes": [],
    }
    summary |= {name: table.attrs.get(name) for name in ("pixel_size_um", "interval_s")}
    return Result(
        {"tracks": records(tracks), **pack_axons(movie.axons)}, summary | {"estimates": {}}
    )


def _finish(run: Run, workers: Workers, progress: Progress) -> pd.DataFrame:
    movies = write_outputs(run, workers=workers, progress=progress)
    by_note = defaultdict(list)
    for name, described in run.description["movies"].items():
        for note in [*described["notes"], *_remarks(described)]:
            by_note[note].append(name)
    for note, names in by_note.items():
        everywhere = len(names) == len(run.description["movies"]) or names[0] in note
        progress.note(note if everywhere else f"{first_of(names)}: {note}")
    return movies


def _remarks(described: Mapping[str, Any]) -> list[str]:
    if described["thresholds"] is None:
        return []
    remarks = [f"Thresholds: {described['thresholds']}."]
    if described["pixel_size_um"] is None:
        remarks.append("The pixel size is unknown, so lengths are in pixels. Give --pixel-size.")
    if described["interval_s"] is None:
        remarks.append("The interval is unknown, so times are in frames. Give --interval.")
    if described["soma"] is None and described["undirected_axons"]:
        remarks.append("The cell body's side is unknown, so speeds have no direction. Give --soma.")
    elif described["undirected_axons"]:
        remarks.append(
            f"Axons that run along the {described['soma']} side have no direction: see axons.csv."
        )
    return remarks
