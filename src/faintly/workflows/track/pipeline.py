"""Detect and track the objects of one movie."""

import pandas as pd

from faintly.live.pipeline import analyse_movie
from faintly.model.length import Length
from faintly.model.tracking import TrackSettings
from faintly.workflows.track.movie_argument import MovieLike, as_movie


def detect(
    movie: MovieLike,
    *,
    method: str = "auto",
    size_px: float | None = None,
    threshold: float | None = None,
    correct_drift: bool = True,
    channel: str | int | None = None,
    workers: int = 1,
) -> pd.DataFrame:
    """Return the spots of a movie or an image: a path, or a (t, y, x) or (y, x) array.

    The columns are frame, x, y, score, length_px, width_px, orientation_deg, brightness,
    x_corrected, y_corrected and bridged. `size_px` is a typical object's length and `threshold`
    the lowest score, in noise deviations; both come from the movie unless they are given.
    """
    settings = TrackSettings(method, _pixels(size_px), threshold, None, correct_drift)
    return analyse_movie(as_movie(movie, channel), settings, link=False, workers=workers).spots


def track(
    movie: MovieLike,
    *,
    method: str = "auto",
    size_px: float | None = None,
    threshold: float | None = None,
    max_step_px: float | None = None,
    correct_drift: bool = True,
    channel: str | int | None = None,
    workers: int = 1,
) -> pd.DataFrame:
    """Return the tracks of a movie: `track`, then the columns of `detect`.

    A track has a row for each of its frames; `bridged` is 1 where the position is interpolated.
    `max_step_px` is the furthest that an object moves between two frames.
    """
    size, max_step = _pixels(size_px), _pixels(max_step_px)
    settings = TrackSettings(method, size, threshold, max_step, correct_drift)
    return analyse_movie(as_movie(movie, channel), settings, workers=workers).tracks


def _pixels(length_px: float | None) -> Length | None:
    return None if length_px is None else Length(length_px, length_px, "px")
