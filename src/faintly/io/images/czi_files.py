"""Zeiss's CZI, through czifile.

Python 3.11 gets czifile's release of 2019, and later Pythons one with another interface. Both list
the file's planes, so this works from that list.
"""

import warnings
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images import units
from faintly.io.images.colours import without_alpha
from faintly.io.images.stack import Stack, numbers_with_gaps, sizes_of
from faintly.model.arrays import AnyArray, FloatArray


@contextmanager
def open_czi(path: Path, position: int) -> Iterator[Stack]:
    with warnings.catch_warnings(action="ignore"):  # the old release's, about its optional codecs
        czifile = files.import_extra("czifile", "czi", path)
    with path.open("rb") as stream:
        with files.reading(path, "CZI"):
            stack = _stack(czifile.CziFile(stream), path, position)
        yield stack


def _stack(file: Any, path: Path, position: int) -> Stack:
    full_size = [entry for entry in file.subblock_directory if entry.shape == entry.stored_shape]
    scenes = sorted({_place(entry)[0] for entry in full_size})
    scene = scenes[min(position, len(scenes) - 1)]
    entries = [entry for entry in full_size if _place(entry)[0] == scene]
    planes = {_place(entry)[1:]: entry for entry in entries}
    if len(planes) < len(entries):
        raise InputError(
            f"{path}: has several tiles, phases or views of each plane. "
            "Stitch or process it in ZEN, and give the result."
        )
    frames, channels, depths = (sorted(set(axis)) for axis in zip(*planes, strict=True))
    if sum(place[0] == frames[-1] for place in planes) < len(channels) * len(depths):
        frames.pop()  # the acquisition was stopped within its last time point
    shape = tuple(entries[0].shape[_axes(entries[0]).index(axis)] for axis in "YX")

    def read(time: int, channel: int, z: int) -> AnyArray:
        with files.reading(path, "CZI"):
            entry = planes[frames[time], channels[channel], depths[z]]
            segment = entry.read_segment_data(file) if _is_new(entry) else entry.data_segment()
            plane = segment.data().reshape(*shape, -1)
        return plane[..., 0] if plane.shape[-1] == 1 else without_alpha(plane)

    def times(channel: int) -> FloatArray | None:
        with files.reading(path, "CZI"):
            stamps = _timestamps(file)
        if stamps is None or len(stamps) < len(frames):
            return None
        places = np.subtract(frames, frames[0])
        return stamps[places] if len(stamps) > places[-1] else stamps[: len(frames)]

    root = ET.fromstring(file.metadata())
    sizes = (root.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    width, height = (units.pixel_size_um(size, "m") for size in sizes)
    step = root.findtext(".//Image/Dimensions/T/Positions/Interval/Increment")
    names = root.findall(".//Image/Dimensions/Channels/Channel")
    return Stack(
        sizes=sizes_of(P=len(scenes), T=len(frames), C=len(channels), Z=len(depths)),
        shape=(shape[0], shape[1]),
        read=read,
        pixel_um=(width, height),
        interval_s=units.interval_s(step, "s") if len(frames) > 1 else None,
        times=times,
        frame_numbers=numbers_with_gaps(frames),
        channels=tuple(channel.get("Name", "") for channel in names),
    )


def _is_new(entry: Any) -> bool:
    return hasattr(entry, "dims")


def _axes(entry: Any) -> tuple[str, ...]:
    return tuple(entry.dims if _is_new(entry) else entry.axes)


def _place(entry: Any) -> tuple[int, ...]:
    """Return a plane's scene, time, channel and z."""
    start = dict(zip(_axes(entry), entry.start, strict=True))
    scene = entry.scene_index if _is_new(entry) else start.get("S", 0)
    return (scene, *(start.get(axis, 0) for axis in "TCZ"))


def _timestamps(file: Any) -> FloatArray | None:
    if _is_new(file.subblock_directory[0]):
        return file.timestamps
    attached = (entry for entry in file.attachment_directory if entry.name == "TimeStamps")
    return next((np.asarray(entry.data_segment().data()) for entry in attached), None)
