"""Check tables of tracks from anywhere, and prepare them for measuring."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io.coordinates.tracks import CALIBRATION, only_value
from faintly.live.transport.axon_paths import steady_points
from faintly.model.arrays import FloatArray
from faintly.model.movie import Movie
from faintly.model.transport import Axon, Recording, parse_soma
from faintly.store.movie_run import frame_times_s
from faintly.workflows.track.measuring import TrackedMovie, axons_of, kymograph_axon

_MOST_FRAMES = 10_000_000
_NUMBERS = (
    *("frame", "x", "y", "x_corrected", "y_corrected"),
    *("bridged", "length_px", "width_px", "brightness"),
)


def from_table(
    name: str,
    tracks: pd.DataFrame,
    *,
    movie: Movie | None = None,
    axons: list[Axon] | None = None,
    soma: str | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
) -> TrackedMovie:
    """Prepare tracks from anywhere. With no movie, it lasts as long as they do."""
    known, tracks = tracks.attrs, _checked(tracks)
    first, last = tracks["frame"].agg(["min", "max"]) if len(tracks) else (0, 0)
    if movie is None:
        times_s = frame_times_s(last + 1, interval_s, known.get("interval_s"))
        size_um = pixel_size_um or known.get("pixel_size_um")
        recording = Recording(int(last) + 1, None, size_um, times_s)
    else:
        frames, height, width = movie.frames.shape
        if last >= frames:
            raise InputError(
                f"The tracks reach frame {last}, which the movie does not have."
                + " If it is a kymograph, give `kymograph=True`." * (frames == 1)
            )
        own = (movie.interval_s, movie.times_s, movie.frame_numbers)
        times_s, size_um = (
            frame_times_s(frames, interval_s, *own),
            pixel_size_um or movie.pixel_size_um,
        )
        recording = Recording(frames, (height, width), size_um, times_s, _drift_px(tracks, frames))
    left_out = np.isin(np.arange(recording.frames), known.get("left_out", []))
    left_out[: first * (movie is None)] = True
    axons = _found_axons(tracks, movie, recording) if axons is None else axons
    channels = tuple(dict.fromkeys(tracks.get("channel", ())))
    return TrackedMovie(
        name,
        tracks,
        axons,
        replace(recording, left_out=left_out),
        parse_soma(soma),
        doubts=dict.fromkeys(channels or [""], known.get("doubts", ())),
        channels=channels,
    )


def _found_axons(tracks: pd.DataFrame, movie: Movie | None, recording: Recording) -> list[Axon]:
    if movie is None or recording.drift_px is None:
        return axons_of(tracks, None)
    if movie.frames.shape[1] == 1:
        return [kymograph_axon(movie.frames.shape[2])]
    return axons_of(tracks, _average(movie, recording.drift_px))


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


def split_by_movie(tracks: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    if "movie" not in tracks or tracks.empty:
        yield "", tracks.drop(columns="movie", errors="ignore")
        return
    for name, part in tracks.groupby("movie", sort=False, dropna=False):
        part = part.drop(columns="movie")
        own = {key: value for key in CALIBRATION if (value := only_value(part, key))}
        part.attrs = tracks.attrs | own
        yield str(name), part


def _checked(tracks: pd.DataFrame) -> pd.DataFrame:
    """Return one movie's tracks in order, or say what is wrong with them."""
    if "track" not in tracks:
        tracks = tracks.rename(columns={"particle": "track"})  # as trackpy calls it
    if missing := [name for name in ("track", "frame", "x", "y") if name not in tracks]:
        raise InputError(f"The tracks have no column named {' or '.join(missing)}.")
    for name in (name for name in _NUMBERS if name in tracks and tracks[name].dtype.kind == "O"):
        try:
            tracks = tracks.assign(**{name: pd.to_numeric(tracks[name])})
        except (ValueError, TypeError) as error:
            raise InputError(f"The tracks' column {name} must hold numbers: {error}.") from None
    frame = tracks["frame"].to_numpy(float)
    if not np.isfinite(steady_points(tracks)).all() or tracks["track"].isna().any():
        raise InputError("The tracks have a row with no track, x or y.")
    if not ((frame >= 0) & (frame < _MOST_FRAMES) & (frame == np.floor(frame))).all():
        raise InputError(f"The tracks' frames must be whole numbers from 0 to {_MOST_FRAMES:,}.")
    tracks = tracks.reset_index(drop=True).astype({"frame": np.int64})
    if "channel" in tracks:
        tracks = _with_channels(tracks)
    tracks = tracks.sort_values(["track", "frame"], ignore_index=True)
    if (twice := tracks.duplicated(["track", "frame"])).any():
        track, at = (tracks[name][twice.idxmax()] for name in ("track", "frame"))
        raise InputError(f"Track {track} has two positions in frame {at}.")
    return tracks


def _with_channels(tracks: pd.DataFrame) -> pd.DataFrame:
    """Name the channels in text, and keep apart the tracks that two channels number alike."""
    if tracks["channel"].isna().any() or tracks["channel"].nunique() < 2:
        return tracks.drop(columns="channel")
    tracks = tracks.astype({"channel": str})
    if tracks.groupby("track")["channel"].nunique().max() == 1:
        return tracks
    return tracks.assign(track=tracks["channel"] + "-" + tracks["track"].astype(str))
