"""Turn a file or an array into a movie for each channel. A kymograph's frames are 1 px high."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.io.images.movies import read_kymograph, read_movie
from faintly.model.arrays import AnyArray
from faintly.model.movie import Movie, MovieSource
from faintly.store.movie_run import Reading

MovieLike = Movie | AnyArray | str | Path
ChannelsLike = str | int | Sequence[str | int] | None


def channel_names(channel: ChannelsLike) -> list[str]:
    """Read a choice of channels.

    >>> channel_names("GFP, 2"), channel_names([1, 2]), channel_names(None)
    (['GFP', '2'], ['1', '2'], [])
    """
    if channel is None:
        return []
    typed = str(channel).split(",") if np.ndim(channel) == 0 else np.ravel(channel)
    names = [str(name).strip() for name in typed]
    if len(names) > 2 or not all(names) or len({name.casefold() for name in names}) < len(names):
        raise UsageError(f"`channel` takes one channel, or two such as 1,2, but is {channel}.")
    return names


def read_channels(source: MovieSource | str | Path, reading: Reading) -> dict[str, Movie]:
    """Open each chosen channel under its name, which is empty where there is one."""
    read, names = (
        read_kymograph if reading.kymograph else read_movie,
        channel_names(reading.channel),
    )
    chosen = {name: name for name in names} if names[1:] else {"": reading.channel}
    return {
        name: read(source, channel=channel, position=reading.position, z=reading.z)
        for name, channel in chosen.items()
    }


def as_channels(
    movie: MovieLike | Mapping[str, MovieLike], channel: ChannelsLike, *, kymograph: bool = False
) -> dict[str, Movie]:
    """Accept what `as_movie` does, with up to two channels of a file, or two movies by name."""
    names = channel_names(channel)
    if isinstance(movie, str | Path):
        return read_channels(movie, Reading(",".join(names) or None, kymograph=kymograph))
    if names:
        raise UsageError("`channel` applies only to a file. Give two arrays in a dictionary.")
    if isinstance(movie, list | tuple) and len({np.shape(part) for part in movie}) > 1:
        raise InputError("A list of frames must hold images of one shape.")
    if not isinstance(movie, Mapping):
        return {"": _from_pixels(movie, kymograph)}
    if len(movie) != 2 or not all(map(str, movie)):
        raise UsageError(f"A dictionary holds two named channels, but this has {list(movie)}.")
    return {str(name): as_movie(one, kymograph=kymograph) for name, one in movie.items()}


def as_movie(movie: MovieLike, channel: ChannelsLike = None, *, kymograph: bool = False) -> Movie:
    """Accept a path, a (t, y, x) or (y, x) array, or what `read_movie` returns."""
    one, *others = as_channels(movie, channel, kymograph=kymograph).values()
    if others:
        raise UsageError("This takes one channel at a time, but is given two.")
    return one


def _from_pixels(movie: Movie | AnyArray, kymograph: bool) -> Movie:
    if isinstance(movie, Movie) and (not kymograph or movie.frames.shape[1] == 1):
        return movie
    pixels = movie.frames if isinstance(movie, Movie) else movie
    # Anything that is sliced like an array, such as a memory map, is left where it is.
    frames = pixels if len(getattr(pixels, "shape", ())) == 3 else np.asarray(pixels)
    frames = np.asarray(frames)[None] if len(frames.shape) == 2 else frames
    if len(frames.shape) != 3 or not all(frames.shape):
        raise InputError(
            f"A movie has the axes (t, y, x), but this has the shape {frames.shape}."
            + " Give two channels in a dictionary." * (len(frames.shape) == 4)
        )
    if (first := np.asarray(frames[:1])).dtype.kind not in "biuf":
        raise InputError(f"A movie holds real numbers, but this holds {first.dtype}.")
    if kymograph and frames.shape[0] > 1:
        raise InputError(f"A kymograph has the axes (t, x), but this has the shape {frames.shape}.")
    return Movie(first[0][:, None] if kymograph else frames)
