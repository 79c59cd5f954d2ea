"""Take files of tracks made elsewhere into a run, in place of movies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.coordinates.tracks import read_tracks
from faintly.io.inputs import expand_glob
from faintly.live.transport.axon_paths import steady_points
from faintly.store.inputs import fingerprint
from faintly.store.movie_run import ChannelSummary, Given, MovieSummary, pack_axons, pack_tables
from faintly.workflows.resumable import Result, Slot
from faintly.workflows.track.track_tables import from_table, split_by_movie

_TRACK_FILES = (".xml", ".csv", ".tsv", ".xlsx")
_KEPT_COLUMNS = ["track", "frame", "x", "y", "bridged", "length_px", "width_px", "brightness"]


@dataclass(frozen=True)
class TrackFile:
    """One movie's tracks. The calibration turns a table in µm or seconds into pixels and frames."""

    name: str
    paths: tuple[Path, ...]
    movie_in_file: str = ""
    pixel_size_um: float | None = None
    interval_s: float | None = None


def track_files(inputs: Sequence[str | Path], given: Given) -> list[TrackFile]:
    """List the movies in files of tracks. A file that holds one movie's goes by its own name."""
    typed = [str(name) for name in inputs if Path(name).suffix.lower() in _TRACK_FILES]
    if typed and len(typed) < len(inputs):
        raise UsageError(f"{typed[0]} is not a movie. Give either movies or files of tracks.")
    names, sources = [name for pattern in typed for name in expand_glob(pattern)], []
    for name in names:
        path, movies = Path(name), [""]
        if path.suffix.lower() != ".xml" and path.is_file():
            try:
                movies = list(_read(path, fingerprint(path), given.pixel_size_um, given.interval_s))
            except InputError:  # it fails again in its turn, while the other files finish
                movies = [""]
        prefix = f"{name}/" if len(names) > 1 else ""
        sources += [TrackFile(prefix + m if movies[1:] else name, (path,), m) for m in movies]
    return sources


@lru_cache(maxsize=1)
def _read(
    path: Path, stamp: str, pixel_size_um: float | None, interval_s: float | None
) -> dict[str, pd.DataFrame]:
    table = read_tracks(path, pixel_size_um=pixel_size_um, interval_s=interval_s)
    return dict(split_by_movie(table))


def take_tracks(source: TrackFile, slot: Slot) -> Result:
    path = source.paths[0]
    movies = _read(path, fingerprint(path), source.pixel_size_um, source.interval_s)
    table = movies.get(source.movie_in_file, next(iter(movies.values())))
    movie = from_table(source.name, table)
    tracks = movie.tracks.reindex(columns=["channel"] * bool(movie.channels) + _KEPT_COLUMNS)
    tracks[["x_corrected", "y_corrected"]] = steady_points(movie.tracks)
    tracks["bridged"] = (tracks["bridged"] == 1).astype(int)
    summary = MovieSummary(
        movie.recording.frames,
        None,
        table.attrs.get("pixel_size_um"),
        table.attrs.get("interval_s"),
        tuple(ChannelSummary(name) for name in movie.channels or [""]),
        converted=bool(table.attrs.get("converted")),
    )
    return Result(pack_tables(tracks=tracks) | pack_axons(movie.axons), summary)
