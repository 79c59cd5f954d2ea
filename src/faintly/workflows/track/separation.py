"""Robust PCA alone: a movie as a background and a foreground."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from faintly.core.threads import Map, threads
from faintly.errors import InputError, UsageError
from faintly.io.atomic import atomic_path
from faintly.io.images.movies import read_movie
from faintly.io.images.tiff_writing import write_imagej
from faintly.io.inputs import check_any_present
from faintly.live.detection.rpca import robust_pca
from faintly.live.window import even_spans, read_frames
from faintly.model.arrays import AnyArray
from faintly.model.movie import Frames, Movie
from faintly.model.tracking import Parts
from faintly.workflows.starting import single_run
from faintly.workflows.track.movie_argument import MovieLike, as_movie

# The work for each pixel grows with a window's length, so a long movie gets short windows.
_WINDOW_FRAMES = 300
_LONG_MOVIE_FRAMES = 600
_SHORT_WINDOW_FRAMES = 64
_WINDOW_PIXELS = 2**27
_ONE_FRAME = "One frame cannot be split into what stays and what changes."


def separate(
    movie: MovieLike,
    *,
    sparsity: float | None = None,
    channel: str | int | None = None,
    workers: int = 1,
) -> Parts:
    """Split a movie by robust PCA into what stays and what changes.

    Parameters
    ----------
    movie, channel, workers
        As in `track`, with one channel. A long movie is split a window of frames at a time.
    sparsity
        λ, by default one over the root of a frame's number of pixels. A higher one leaves less in
        the foreground.

    Returns
    -------
    The low-rank `.background` and the sparse `.foreground`, (t, y, x) float32, which add up to it.

    Examples
    --------
    >>> movie = np.full((20, 16, 32), 100.0)
    >>> movie[np.arange(20), 8, np.arange(20)] += 50
    >>> parts = faintly.separate(movie)
    >>> round(float(parts.background[3, 8, 3])), round(float(parts.foreground[3, 8, 3]))
    (100, 50)
    """
    frames = as_movie(movie, channel).frames
    with threads(workers) as run:
        windows = split_windows(frames, sparsity, run)
        # Untouched memory costs nothing, so a movie of one window pays nothing for this.
        whole, start = Parts(*np.empty((2, *frames.shape), np.float32)), 0
        for parts in windows:
            if parts.background.shape == whole.background.shape:
                return parts
            rows = slice(start, start := start + len(parts.background))
            whole.background[rows], whole.foreground[rows] = parts
    return whole


def separate_to_folder(
    source: Path,
    folder: Path,
    *,
    sparsity: float | None,
    choices: dict[str, Any],
    overwrite: bool,
    workers: int,
) -> Movie:
    """Write background.tif and foreground.tif, holding one window of frames at a time."""
    check_any_present({str(source): source})
    movie = read_movie(source, **choices)
    shape = movie.frames.shape
    write = partial(
        write_imagej,
        pixel_size_um=movie.pixel_size_um,
        interval_s=movie.interval_s,
        shape=shape,
        dtype=np.float32,
    )
    if shape[0] < 2:
        raise InputError(f"{source}: {_ONE_FRAME}")
    with threads(workers) as spread:
        windows = split_windows(movie.frames, sparsity, spread)
        with (
            single_run(
                folder, "separate", {"lambda": sparsity, **choices}, [source], overwrite
            ) as run,
            atomic_path(run.output("background.tif")) as background,
            atomic_path(run.output("foreground.tif")) as foreground,
            TemporaryFile(dir=folder) as waiting,
        ):
            write(background, _backgrounds(windows, waiting))
            waiting.seek(0)
            planes = (waiting.read(4 * shape[1] * shape[2]) for _ in range(shape[0]))
            write(foreground, (np.frombuffer(p, np.float32).reshape(shape[1:]) for p in planes))
    return movie


def _backgrounds(windows: Iterator[Parts], foregrounds: IO[bytes]) -> Iterator[AnyArray]:
    """Yield the background's frames, and put the foreground's aside for the second file."""
    for parts in windows:
        foregrounds.write(parts.foreground.data)
        yield from parts.background


def split_windows(frames: Frames, sparsity: float | None, run: Map) -> Iterator[Parts]:
    """Check the request at once, and return an iterator over the windows' parts."""
    count, height, width = frames.shape
    if sparsity is not None and not 0 < sparsity < math.inf:
        raise UsageError(f"`sparsity` must be a number above zero, not {sparsity:g}.")
    if count < 2:
        raise InputError(_ONE_FRAME)
    longest = _WINDOW_FRAMES if count <= _LONG_MOVIE_FRAMES else _SHORT_WINDOW_FRAMES
    longest = min(longest, max(_WINDOW_PIXELS // (height * width), 20))
    return (
        robust_pca(read_frames(frames, start, stop, run=run), sparsity=sparsity, run=run)
        for start, stop in even_spans(count, longest)
    )
