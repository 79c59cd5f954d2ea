"""One reader for movies in every format, and calibrated TIFFs that Fiji opens."""

import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from faintly.io import frame_folders
from faintly.io.stacks import open_stack
from faintly.model.arrays import AnyArray
from faintly.model.movie import Movie, MovieSource


class LazyFrames:
    """A (t, y, x) stack that reads only the frames that are asked for."""

    ndim = 3

    def __init__(self, read: Callable[[int], AnyArray], count: int) -> None:
        first = read(0)
        self._read = read
        self.shape = (count, *first.shape)
        self.dtype = first.dtype.newbyteorder("=")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any, /) -> AnyArray:
        time, *within = index if isinstance(index, tuple) else (index,)
        times = np.arange(len(self))[time]
        frames = np.empty((times.size, *self.shape[1:]), self.dtype)
        for frame, number in zip(frames, times.flat, strict=True):
            frame[:] = self._read(int(number))
        return frames[(slice(None) if times.ndim else 0, *within)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.asarray(self[:], dtype)


def read_movie(source, *, channel=None, position=None, z=None, pixel_size_um=None, interval_s=None):
    from faintly.io.pictures import to_grey

    if not isinstance(source, MovieSource):
        path = Path(source)
        source = (
            frame_folders.movies_in(str(path), path)[0]
            if path.is_dir()
            else MovieSource(str(path), (path,))
        )
    files = ExitStack()
    stack = files.enter_context(open_stack(source.paths[0]))

    def read(time):
        if len(source.paths) == 1:
            return to_grey(stack.read(0, time, 0, 0))
        with open_stack(source.paths[time]) as one:
            return to_grey(one.read(0, 0, 0, 0))

    frames = LazyFrames(read, max(len(source.paths), stack.sizes["T"]))
    weakref.finalize(frames, files.close)
    return Movie(frames, pixel_size_um or stack.pixel_size_um, interval_s or stack.interval_s)


def write_imagej(
    path: Path | str,
    frames: AnyArray | Iterable[AnyArray],
    *,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    shape: tuple[int, ...] | None = None,
    dtype: Any = None,
) -> None:
    """Write a (y, x) image or a (t, y, x) movie. Frames from an iterator need `shape` and `dtype`."""
    if shape is None:
        frames = np.asarray(frames)
        shape, dtype = frames.shape, frames.dtype
    stored = np.dtype(dtype if np.dtype(dtype) in (np.uint8, np.uint16) else np.float32)
    planes = np.asarray(frames)[None] if len(shape) == 2 else frames
    tags = {"axes": "TYX"[-len(shape) :], "finterval": interval_s, "unit": pixel_size_um and "um"}
    per_um = 1 / (pixel_size_um or 1)
    _write(path, (np.asarray(p, stored) for p in planes), shape, stored, (per_um, per_um), tags)


def write_kymograph_tiff(
    path: Path | str, kymograph: AnyArray, *, pixel_size_um: float | None, interval_s: float | None
) -> None:
    """Write a (time, distance) image, whose two axes Fiji shows in their own units."""
    tags = {"unit": "um" if pixel_size_um else "pixel", "yunit": "sec" if interval_s else "frame"}
    resolution = (1 / (pixel_size_um or 1), 1 / (interval_s or 1))
    _write(path, kymograph.astype(np.float32), kymograph.shape, np.float32, resolution, tags)


def _write(
    path: Path | str,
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
        shape=shape,
        dtype=dtype,
        imagej=True,
        resolution=resolution,
        metadata={name: value for name, value in tags.items() if value},
        # Past 4 GB, ImageJ lists only the first page.
        truncate=np.prod(shape, dtype=np.int64) * np.dtype(dtype).itemsize > 2**32 - 2**26,
    )
