"""Nikon's ND2, through the nd2 package."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import units
from faintly.io.images.stack import Stack, sizes_of
from faintly.model.arrays import AnyArray, FloatArray

_PLANE = b"ImageDataSeq|"


@contextmanager
def open_nd2(path: Path, position: int) -> Iterator[Stack]:
    nd2 = files.import_extra("nd2", "nd2", path)
    with files.reading(path, "ND2"):
        file = nd2.ND2File(path)
    with file:
        with files.reading(path, "ND2"):
            stack = _stack(file, path, position)
        yield stack


def _stack(file: Any, path: Path, position: int) -> Stack:
    sizes, shape = sizes_of(**file.sizes), (file.attributes.heightPx, file.attributes.widthPx)
    loops = {axis: length for axis, length in file.sizes.items() if axis not in "CYXS"}
    if loops.keys() - set("PTZ"):
        raise InputError(f"{path}: has a loop that is not time, position or z. Export it as TIFF.")
    limits.check_count(path, sizes["T"], limits.MAX_FRAMES, "frames")
    limits.check_count(path, math.prod(loops.values()), limits.MAX_PLANES, "planes")

    def number(time: int, z: int) -> int:
        place = {"P": min(position, sizes["P"] - 1), "T": time, "Z": z}
        return int(np.ravel_multi_index([0, *map(place.get, loops)], [1, *loops.values()]))  # type: ignore[list-item]

    planned, size = sizes["T"], path.stat().st_size
    stored = set(range(math.prod(loops.values()))) if file.is_legacy else _stored(file, size)
    depths = range(sizes["Z"])
    frames = [time for time in range(planned) if all(number(time, z) in stored for z in depths)]
    sizes["T"], has_gaps = len(frames), bool(frames) and frames[-1] - frames[0] >= len(frames)

    def read(time: int, channel: int, z: int) -> AnyArray:
        with files.reading(path, "ND2"):
            if path.stat().st_size < size:  # the library maps the file, so reading on would crash
                raise EOFError("it has shrunk since it was opened")
            planes = file.read_frame(number(frames[time], z)).reshape(sizes["C"], *shape, -1)
            plane = np.array(planes[channel])  # a view would outlive the file's memory map
        return plane[..., 0] if plane.shape[-1] == 1 else plane[..., 2::-1]

    def times(channel: int) -> FloatArray | None:
        if file.is_legacy:
            return None
        with files.reading(path, "ND2"):
            described = (file.frame_metadata(number(time, 0)) for time in frames)
            return np.array([frame.channels[0].time.relativeTimeMs for frame in described]) / 1e3

    channels = file.metadata.channels or []
    calibrated = file.is_legacy or any(c.volume.axesCalibrated[0] for c in channels)
    width, height = (units.pixel_size_um(size, "um") for size in file.voxel_size()[:2])
    periods = [loop.parameters.periodMs for loop in file.experiment if loop.type == "TimeLoop"]
    return Stack(
        sizes=sizes,
        shape=shape,
        read=read,
        pixel_um=(width, height) if calibrated and width != 1 else (None, None),
        interval_s=units.interval_s(periods[0], "ms") if periods and sizes["T"] > 1 else None,
        times=times,
        frame_numbers=np.array(frames, float) - frames[0] if has_gaps else None,
        channels=tuple(channel.channel.name for channel in channels),
        notes=(f"Only {len(frames)} of its {planned} frames are whole.",) * (len(frames) < planned),
    )


def _stored(file: Any, size: int) -> set[int]:
    """Return the numbers of the planes that the file holds. The library makes up black ones."""
    return {
        int(name[len(_PLANE) : -1])
        for name, (offset, length) in file._rdr.chunkmap.items()
        if name.startswith(_PLANE) and offset + length <= size
    }
