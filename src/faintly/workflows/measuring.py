"""From one movie's tracks to its kymographs and its measures of transport."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.rois import read_lines
from faintly.io.tracks import CALIBRATION, only_value, read_tracks
from faintly.live import transport as measures
from faintly.live.axon_finding import find_axons
from faintly.live.axon_paths import (
    Paths,
    bounds_of,
    fit_paths,
    object_width_px,
    steady_points,
    trusted_tracks,
)
from faintly.live.axons import arc_lengths, evenly
from faintly.live.kymographs import kymographs
from faintly.live.segments import cut_segments
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import Movie
from faintly.model.transport import (
    SOMA_SIDES,
    Axon,
    Definitions,
    Recording,
    Transport,
    check_calibration,
)

AxonsLike = str | Path | Mapping[str, Any] | Sequence[Any] | AnyArray
_LONGEST_AXON_PX = 1e6
_MOST_FRAMES = 10_000_000
_NUMBERS = (
    "frame",
    "x",
    "y",
    "x_corrected",
    "y_corrected",
    "bridged",
    "length_px",
    "width_px",
    "brightness",
)


@dataclass(frozen=True, eq=False)
class TrackedMovie:
    """All that one movie's measures depend on. `tracks` is sorted by track and frame."""

    name: str
    tracks: pd.DataFrame
    axons: list[Axon]
    recording: Recording
    soma: str | None = None
    unmatched: int = 0
    """How many of a review's corrections fit no track or axon."""

    def thresholds(self, definitions: Definitions) -> Definitions:
        """Return the definitions with this movie's defaults filled in."""
        return definitions.for_calibration(
            spatial=self.recording.pixel_size_um is not None,
            timed=self.recording.times_s is not None,
        )

    def fit(self, definitions: Definitions) -> Paths:
        definitions.check_calibration(self.recording)
        return fit_paths(
            self.tracks, self.axons, self.recording, soma=self.soma, definitions=definitions
        )


def measure(movie: TrackedMovie, definitions: Definitions) -> Transport:
    """Return all of one movie's tables."""
    paths = movie.fit(definitions)
    segments = cut_segments(paths, movie.thresholds(definitions))
    tallies = measures.tally(paths, segments)
    distance_um = paths.positions["distance_px"] * (movie.recording.pixel_size_um or np.nan)
    return Transport(
        movie.tracks.assign(**paths.positions, distance_um=distance_um),
        pd.DataFrame(measures.segment_table(paths, segments)),
        pd.DataFrame(measures.track_table(paths, segments, tallies)),
        pd.DataFrame(measures.axon_table(paths, tallies)),
        pd.DataFrame(measures.movie_table(paths, tallies)),
        paths.axons,
    )


def transport(
    tracks: pd.DataFrame | str | Path,
    *,
    movie: AnyArray | str | Path | Movie | None = None,
    axons: AxonsLike | None = None,
    soma: str | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    **thresholds: Any,
) -> Transport:
    """Measure transport from a table or file of tracks, with the columns track, frame, x and y.

    `axons` is an ImageJ ROI file, or lines of x, y points. Left out, axons are found from the
    tracks and, where it is given, from `movie`, which also brings its size and calibration.
    `soma` is left, right, top, bottom or roi-start; without it nothing has a direction.
    `thresholds` are `motile`, `pause`, `reversal`, `reach` and `min_frames`, as in the command.
    A table with a `movie` column is measured movie by movie.
    """
    check_calibration(pixel_size_um, interval_s)
    check_soma(soma, drawn=axons is not None)
    table = tracks if isinstance(tracks, pd.DataFrame) else read_tracks(Path(tracks))
    given: dict[str, Any] = {"soma": soma, "pixel_size_um": pixel_size_um, "interval_s": interval_s}
    parts = list(split_by_movie(table))
    if movie is not None and len(parts) > 1:
        raise UsageError(f"The tracks come from {len(parts)} movies, but one movie is given.")
    lines = None if axons is None else as_axons(axons)
    definitions = Definitions.parse(**thresholds)
    results = {
        name: measure(from_table(name, part, movie=movie, axons=lines, **given), definitions)
        for name, part in parts
    }
    return _joined(results) if "movie" in table else results[""]


def kymograph(
    movie: AnyArray | str | Path | Movie,
    axon: AxonsLike,
    *,
    width_px: float = 7,
    drift_px: FloatArray | None = None,
    channel: str | int | None = None,
) -> FloatArray:
    """Return a (time, distance) image along one line, with one column for each pixel of length.

    `axon` is an (n, 2) array of x, y points, an ImageJ ROI file or one of `Transport.lines`.
    `drift_px` holds each frame's x and y drift, which the line then follows.
    """
    from faintly.workflows.tracking import as_movie

    lines, frames = as_axons(axon), as_movie(movie, channel).frames
    if len(lines) != 1:
        raise UsageError(f"A kymograph follows one line, but {len(lines)} are given.")
    if not 1 <= width_px <= 1000:
        raise UsageError(f"width_px is {width_px:g}, but must be from 1 to 1000.")
    if drift_px is not None and np.shape(drift_px) != (frames.shape[0], 2):
        raise UsageError(f"drift_px must hold an x and a y for each of {frames.shape[0]} frames.")
    drift_px = None if drift_px is None else np.asarray(drift_px, float)
    return kymographs(frames, [evenly(lines[0].points)], width_px=width_px, drift_px=drift_px)[0]


def from_table(
    name: str,
    tracks: pd.DataFrame,
    *,
    movie: AnyArray | str | Path | Movie | None = None,
    axons: list[Axon] | None = None,
    soma: str | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
) -> TrackedMovie:
    """Prepare tracks from anywhere. With no movie, it lasts from frame 0 to their last frame."""
    known = tracks.attrs
    tracks = checked_tracks(tracks)
    frames = int(tracks["frame"].max()) + 1 if len(tracks) else 1
    shape = image = times_s = drift_px = None
    if movie is not None:
        from faintly.workflows.tracking import as_movie

        opened = as_movie(movie)
        if frames > opened.frames.shape[0]:
            raise InputError(f"The tracks reach frame {frames - 1}, which the movie does not have.")
        frames, shape = opened.frames.shape[0], (opened.frames.shape[1], opened.frames.shape[2])
        known, times_s = vars(opened), opened.times_s
        drift_px = _drift_px(tracks, frames)
        image = _average(opened, drift_px) if axons is None else None
    times_s = frame_times_s(frames, interval_s, times_s, known.get("interval_s"))
    recording = Recording(
        frames, shape, pixel_size_um or known.get("pixel_size_um"), times_s, drift_px
    )
    axons = axons_of(tracks, image) if axons is None else axons
    return TrackedMovie(name, tracks, axons, recording, soma)


def _drift_px(tracks: pd.DataFrame, frames: int) -> FloatArray:
    """Recover each frame's drift from the tracks' raw and corrected positions."""
    if tracks.empty:
        return np.zeros((frames, 2))
    seen, rows = np.unique(tracks["frame"], return_index=True)
    drift_px = (tracks[["x", "y"]].to_numpy(float) - steady_points(tracks))[rows]
    return np.column_stack([np.interp(np.arange(frames), seen, axis) for axis in drift_px.T])


def _average(movie: Movie, drift_px: FloatArray) -> FloatArray:
    """Average up to some 60 frames, each moved back by its drift to the nearest pixel."""
    total = np.zeros(movie.frames.shape[1:], np.float32)
    chosen = range(0, len(drift_px), max(len(drift_px) // 60, 1))
    for frame in chosen:
        image = movie.frames[frame : frame + 1][0]
        for axis, shift in enumerate(np.rint(drift_px[frame, ::-1]).astype(int)):
            if shift:
                image = image.take(np.arange(total.shape[axis]) + shift, axis, mode="clip")
        total += image
    return np.nan_to_num(total, nan=0, posinf=0, neginf=0) / len(chosen)


def frame_times_s(
    frames: int, given_s: float | None, own_times_s: FloatArray | None, own_s: float | None
) -> FloatArray | None:
    """Prefer an interval that the user gave, then the file's timestamps, then its interval."""
    if given_s is None and own_times_s is not None:
        return own_times_s
    interval_s = given_s or own_s
    return np.arange(frames) * float(interval_s) if interval_s else None


def axons_of(tracks: pd.DataFrame, mean_image: FloatArray | None) -> list[Axon]:
    """Find the axons that sorted tracks lie on."""
    bounds = bounds_of(tracks["track"].to_numpy())
    points, width_px = steady_points(tracks), object_width_px(tracks)
    trusted = trusted_tracks(tracks, bounds)
    return find_axons(points, bounds, mean_image, width_px=width_px, trusted=trusted)


def split_by_movie(tracks: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    if "movie" not in tracks or tracks.empty:
        yield "", tracks.drop(columns="movie", errors="ignore")
        return
    for name, part in tracks.groupby("movie", sort=False, dropna=False):
        part = part.drop(columns="movie")
        part.attrs = {key: only_value(part, key) or tracks.attrs.get(key) for key in CALIBRATION}
        yield str(name), part


def checked_tracks(tracks: pd.DataFrame) -> pd.DataFrame:
    """Return one movie's tracks in order, or say what is wrong with them."""
    if "track" not in tracks:
        tracks = tracks.rename(columns={"particle": "track"})  # as trackpy calls it
    if missing := [name for name in ("track", "frame", "x", "y") if name not in tracks]:
        raise InputError(f"The tracks have no column named {' or '.join(missing)}.")
    texts = [name for name in _NUMBERS if name in tracks and tracks[name].dtype.kind == "O"]
    tracks = tracks.assign(**{name: pd.to_numeric(tracks[name], "coerce") for name in texts})
    frame = tracks["frame"].to_numpy(float)
    if not np.isfinite(steady_points(tracks)).all() or tracks["track"].isna().any():
        raise InputError("The tracks have a row with no track, x or y.")
    if not ((frame >= 0) & (frame < _MOST_FRAMES) & (frame == np.floor(frame))).all():
        raise InputError(f"The tracks' frames must be whole numbers from 0 to {_MOST_FRAMES:,}.")
    tracks = tracks.reset_index(drop=True).astype({"frame": np.int64})
    tracks = tracks.sort_values(["track", "frame"], ignore_index=True)
    if (twice := tracks.duplicated(["track", "frame"])).any():
        track, at = (tracks[name][twice.idxmax()] for name in ("track", "frame"))
        raise InputError(f"Track {track} has two positions in frame {at}.")
    return tracks


def as_axons(axons: AxonsLike | Axon) -> list[Axon]:
    """Turn an ROI file, one line of x, y points or several such lines into axons."""
    if isinstance(axons, str | Path):
        axons = read_lines(Path(axons))
    if not isinstance(axons, Mapping):
        one = isinstance(axons, Axon) or (len(axons) and np.ndim(axons[0]) == 1)
        lines: Any = [axons] if one else axons
        axons = {str(number): line for number, line in enumerate(lines, start=1)}
    return [line if isinstance(line, Axon) else _drawn(name, line) for name, line in axons.items()]


def check_soma(soma: str | None, *, drawn: bool) -> None:
    if soma is not None and soma not in SOMA_SIDES:
        raise UsageError(f"The soma is given as '{soma}'. Use one of: {', '.join(SOMA_SIDES)}.")
    if soma == "roi-start" and not drawn:
        raise UsageError("roi-start needs lines drawn from the cell body: give them with --axons.")


def _drawn(name: str, line: Any) -> Axon:
    points = np.asarray(line, float)
    if points.shape[1:] != (2,) or not 1 <= arc_lengths(points)[-1] <= _LONGEST_AXON_PX:
        raise InputError(f"Axon {name} must be a line of x, y points, 1 to a million pixels long.")
    return Axon(str(name), points)


def _joined(results: dict[str, Transport]) -> Transport:
    tables = (
        pd.concat({name: result[index] for name, result in results.items()}, names=["movie"])
        .reset_index("movie")
        .reset_index(drop=True)
        for index in range(5)
    )
    lines = [line for result in results.values() for line in result.lines]
    return Transport._make([*tables, lines])
