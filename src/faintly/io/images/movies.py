"""One reader for movies and kymographs in every format."""

import math
import threading
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.io.images.frame_files import stack_of_files
from faintly.io.images.frame_folders import movies_in
from faintly.io.images.movie_choices import Choice, choose, colours_as_channels, without_z
from faintly.io.images.movie_times import timing
from faintly.io.images.ome_zarr import is_zarr
from faintly.io.images.stack import Stack
from faintly.io.images.stacks import open_stack
from faintly.model.arrays import AnyArray
from faintly.model.movie import Movie, MovieSource


class LazyFrames:
    """A (t, y, x) stack in its stored type that reads only the frames that are asked for."""

    ndim = 3

    def __init__(self, stack: Stack, channel: int, title: str) -> None:
        first = stack.read(0, channel, 0)
        self._stack, self._channel, self.title, self._lock = stack, channel, title, threading.Lock()
        self.shape = (stack.sizes["T"], *first.shape)
        self.dtype = np.dtype(first.dtype.char)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any, /) -> AnyArray:
        time, *within = index if isinstance(index, tuple) else (index,)
        if time is Ellipsis or time is None:
            return self[:][index]
        times = np.arange(len(self))[time]
        if times.size == 1 and self._stack.reads_anew:
            frames = np.require(self._plane(times.item()), self.dtype, ["C", "W"])[None]
        else:
            frames = np.empty((times.size, *self.shape[1:]), self.dtype)
            for frame, number in zip(frames, times.flat, strict=True):
                frame[:] = self._plane(int(number))
        return frames[(slice(None) if times.ndim else 0, *within)]

    def _plane(self, number: int) -> AnyArray:
        with self._lock:  # the readers share one position in the file
            plane = self._stack.read(number, self._channel, 0)
        if plane.shape != self.shape[1:] or not np.can_cast(plane.dtype, self.dtype):
            raise InputError(f"{self.title}: frame {number} differs in type from the first.")
        return plane

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.asarray(self[:], dtype)


def read_movie(
    source: Path | str | MovieSource,
    *,
    channel: Choice = None,
    position: Choice = None,
    z: Choice = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
) -> Movie:
    """Open TIFF, ND2, CZI, LIF, LSM, OME-Zarr, AVI, MP4, one image or a folder of numbered frames.

    Parameters
    ----------
    source
        The file or the folder.
    channel, position
        A name, or a number from 1. One is needed where the file has several.
    z
        A plane's number from 1, "max" (the default), "mean", or "time" for planes that are frames.
    pixel_size_um, interval_s
        The width of a pixel in µm and the seconds between frames, in place of the file's.

    Returns
    -------
    Movie
        `frames` is (t, y, x) in the stored type, and is read as it is sliced; `np.asarray` reads
        it all. `pixel_size_um` and `interval_s` are None where unknown. `times_s` has each frame's
        time from 0, where there are timestamps or missing frames. `notes` says what was assumed.

    Examples
    --------
    >>> import tifffile
    >>> tifffile.imwrite("m.ome.tif", np.zeros((6, 2, 20, 30), "u2"), metadata={"axes": "TCYX"})
    >>> movie = faintly.read_movie("m.ome.tif", channel=2, interval_s=0.5)
    >>> movie.frames.shape, movie.pixel_size_um, movie.interval_s
    ((6, 20, 30), None, 0.5)
    """
    for name, value in (("pixel_size_um", pixel_size_um), ("interval_s", interval_s)):
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"`{name}` must be above zero, not {value}.")
    stack, chosen, frames = _opened(source, channel, position, z)
    interval_s, times_s, notes = timing(stack, chosen, interval_s)
    if (numbers := stack.frame_numbers) is not None:
        notes.insert(
            0, f"{numbers[-1] + 1 - len(numbers):.0f} frames are missing among the others."
        )
    if pixel_size_um is None and stack.pixel_size_um is None and all(stack.pixel_um):
        notes.append("Its pixels are not square, so their size is taken as unknown.")
    size_um = pixel_size_um or stack.pixel_size_um
    return Movie(frames, size_um, interval_s, times_s, (*stack.notes, *notes), numbers)


def read_kymograph(
    source: Path | str | MovieSource,
    *,
    channel: Choice = None,
    position: Choice = None,
    z: Choice = None,
) -> Movie:
    """Read one image with time down as a movie of (time, 1, distance) frames.

    The interval is known only where ImageJ's unit for y is one of time.
    """
    stack, _, frames = _opened(source, channel, position, z)
    if len(frames) > 1:
        raise InputError(f"{frames.title}: has {len(frames)} frames, but a kymograph is one image.")
    return Movie(frames[0][:, None], stack.pixel_um[0], stack.row_interval_s, notes=stack.notes)


def _opened(
    source: Path | str | MovieSource, channel: Choice, position: Choice, z: Choice
) -> tuple[Stack, int, LazyFrames]:
    """Return the stack, the channel's index and its frames, which keep the files open."""
    source = source if isinstance(source, MovieSource) else _only_movie(Path(source))
    with ExitStack() as open_files:
        stack = _at_position(source, position, open_files)
        stack = without_z(colours_as_channels(stack, channel), z, source.name)
        chosen = choose(channel, stack.sizes["C"], stack.channels, "channel", source.name)
        frames = LazyFrames(stack, chosen, source.name)
        weakref.finalize(frames, open_files.pop_all().close)
    return stack, chosen, frames


def _only_movie(path: Path) -> MovieSource:
    if not path.is_dir() or is_zarr(path):
        return MovieSource(str(path), (path,))
    first, *others = movies_in(str(path), path)
    if others:
        raise InputError(
            f"{path}: holds {len(others) + 1} movies, such as {first.name} and {others[0].name}. "
            "Name one, or give each a folder."
        )
    return first


def _at_position(source: MovieSource, position: Choice, open_files: ExitStack) -> Stack:
    one_file = len(source.paths) == 1
    stack = (
        open_files.enter_context(open_stack(source.paths[0]))
        if one_file
        else stack_of_files(source)
    )
    index = choose(position, stack.sizes["P"], stack.positions, "position", source.name)
    return open_files.enter_context(open_stack(source.paths[0], index)) if index else stack
