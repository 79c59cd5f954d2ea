"""What the Python functions accept as a movie."""

from pathlib import Path

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.io.images.movies import read_movie
from faintly.model.arrays import AnyArray
from faintly.model.movie import Movie

MovieLike = Movie | AnyArray | str | Path


def as_movie(movie: MovieLike, channel: str | int | None = None) -> Movie:
    """Accept a path, a (t, y, x) or (y, x) array, or what `read_movie` returns."""
    if isinstance(movie, str | Path):
        return read_movie(movie, channel=channel)
    if channel is not None:
        raise UsageError("A channel can be chosen only when a file is read.")
    if isinstance(movie, Movie):
        return movie
    # Anything that is sliced like an array, such as a memory map, is left where it is.
    lazy = hasattr(movie, "shape") and len(movie.shape) == 3
    frames = movie if lazy else np.asarray(movie)
    frames = frames[None] if len(frames.shape) == 2 else frames
    if len(frames.shape) != 3 or not all(frames.shape):
        raise InputError(f"A movie has the axes (t, y, x), but this has the shape {frames.shape}.")
    if (kind := np.asarray(frames[:1]).dtype).kind not in "biuf":
        raise InputError(f"A movie holds real numbers, but this holds {kind}.")
    return Movie(frames)
