"""One reader for movies in every format, and calibrated TIFFs that Fiji opens."""

import math
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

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

    def __init__(self, read: Callable[[int], AnyArray], count: int, title: str) -> None:
        first = read(0)
        self._read, self._title, self._lock = read, title, threading.Lock()
        self.shape = (count, *first.shape)
        self.dtype = np.dtype(first.dtype.char)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any, /) -> AnyArray:
        time, *within = index if isinstance(index, tuple) else (index,)
        if time is Ellipsis or time is None:
            return self[:][index]
        times = np.arange(len(self))[time]
        frames = np.empty((times.size, *self.shape[1:]), self.dtype)
        for frame, number in zip(frames, times.flat, strict=True):
            with self._lock:  # the readers share one position in the file
                plane = self._read(int(number))
            if plane.shape != frame.shape or not np.can_cast(plane.dtype, self.dtype):
                raise InputError(f"{self._title}: frame {number} differs in type from the first.")
            frame[:] = plane
        return frames[(slice(None) if times.ndim else 0, *within)]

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
    """Open TIFF, ND2, CZI, LIF, LSM, OME-Zarr, a single image or a folder of numbered frames.

    `channel` and `position` are names, or numbers from 1; one is needed where there are several.
    `z` is a plane's number, "max" (the default), "mean", or "time" for planes that are frames.
    A pixel size or an interval given here overrides the file's. `notes` says what was assumed.

    Frames are read when they are sliced; `np.asarray(movie.frames)` reads them all.
    """
    if not all(value is None or 0 < value < math.inf for value in (pixel_size_um, interval_s)):
        raise UsageError("The pixel size and the interval must be above zero.")
    source = source if isinstance(source, MovieSource) else _only_movie(Path(source))
    with ExitStack() as open_files:
        stack, counts = stack_of_files(source) if source.paths[1:] else (None, None)
        stack = _at_position(stack, source, position, open_files)
        stack = without_z(colours_as_channels(stack, channel), z, source.name)
        chosen = choose(channel, stack.sizes["C"], stack.channels, "channel", source.name)
        frames = LazyFrames(lambda time: stack.read(time, chosen, 0), stack.sizes["T"], source.name)
        interval_s, times_s, notes = timing(stack, chosen, interval_s, counts)
        weakref.finalize(frames, open_files.pop_all().close)
    if pixel_size_um is None and stack.pixel_size_um is None and all(stack.pixel_um):
        notes.append("Its pixels are not square, so their size is taken as unknown.")
    size_um = pixel_size_um or stack.pixel_size_um
    return Movie(frames, size_um, interval_s, times_s, (*stack.notes, *notes))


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


def _at_position(
    stack: Stack | None, source: MovieSource, position: Choice, open_files: ExitStack
) -> Stack:
    stack = stack or open_files.enter_context(open_stack(source.paths[0]))
    index = choose(position, stack.sizes["P"], stack.positions, "position", source.name)
    return open_files.enter_context(open_stack(source.paths[0], index)) if index else stack


def write_imagej(
    path: Path | str,
    frames: AnyArray | Iterable[AnyArray],
    *,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    shape: tuple[int, ...] | None = None,
    dtype: Any = None,
) -> None:
    """Write a (y, x) image or a (t, y, x) movie. An iterator needs `shape` and `dtype`."""
    if shape is None:
        frames = np.asarray(frames)
        shape, dtype = frames.shape, frames.dtype
    stored = np.dtype(dtype if np.dtype(dtype) in (np.uint8, np.uint16) else np.float32)
    planes = np.asarray(frames)[None] if len(shape) == 2 else frames
    tags = {"finterval": interval_s, "unit": pixel_size_um and "um"}
    per_um = 1 / (pixel_size_um or 1)
    _write(path, (np.asarray(p, stored) for p in planes), shape, stored, (per_um, per_um), tags)


def write_kymograph_tiff(
    path: Path | str | BinaryIO,
    kymograph: AnyArray,
    *,
    pixel_size_um: float | None,
    interval_s: float | None,
) -> None:
    """Write a (time, distance) image, whose two axes Fiji shows in their own units."""
    tags = {"unit": "um" if pixel_size_um else "pixel", "yunit": "sec" if interval_s else "frame"}
    resolution = (1 / (pixel_size_um or 1), 1 / (interval_s or 1))
    _write(
        path, iter([kymograph.astype(np.float32)]), kymograph.shape, np.float32, resolution, tags
    )


def _write(
    path: Path | str | BinaryIO,
    data: Any,
    shape: tuple[int, ...],
    dtype: Any,
    resolution: tuple[float, float],
    tags: dict[str, Any],
) -> None:
    import tifffile

    tifffile.imwrite(
        path,
        data,
        shape=(math.prod(shape[:-2]), 1, 1, *shape[-2:], 1),  # ImageJ's t, z, c, y, x and samples
        dtype=dtype,
        imagej=True,
        resolution=resolution,
        metadata={name: value for name, value in tags.items() if value},
        # Past 4 GB, ImageJ lists only the first page.
        truncate=math.prod(shape) * np.dtype(dtype).itemsize > 2**32 - 2**26,
    )
