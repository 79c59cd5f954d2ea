"""Leica's LIF, through liffile. Each image in the file counts as a position."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import units
from faintly.io.images.stack import Stack, sizes_of
from faintly.model.arrays import AnyArray, FloatArray

logging.getLogger("liffile").addHandler(logging.NullHandler())

_LIKE_CHANNELS = ("C", "λ", "Λ")


@contextmanager
def open_lif(path: Path, position: int) -> Iterator[Stack]:
    liffile = files.import_extra("liffile", "lif", path)
    with files.reading(path, "LIF"):
        file = liffile.LifFile(path)
    with file:
        with files.reading(path, "LIF"):
            images = [image for image in file.images if {"X", "Y"} <= image.sizes.keys()]
            for image in images:
                limits.check_count(path, image.sizes.get("M", 1), limits.MAX_FRAMES, "tiles")
            places = [(image, tile) for image in images for tile in range(image.sizes.get("M", 1))]
            if not places:
                raise InputError(f"{path}: holds no images with both an x and a y axis.")
            names = tuple(image.name for image, _ in places)
            stack = _stack(*places[min(position, len(places) - 1)], names, path)
        yield stack


def _stack(image: Any, tile: int, names: tuple[str, ...], path: Path) -> Stack:
    sizes = dict(image.sizes)
    spectral = [axis for axis in _LIKE_CHANNELS if axis in sizes]
    inner = "".join(axis for axis in sizes if axis != "S")[-2:]
    if len(spectral) > 1 or inner not in ("YX", "ZX") or sizes.keys() - {*"MTZYXS", *spectral}:
        raise InputError(f"{path}: {image.name} has the axes {', '.join(sizes)}. Export a movie.")
    channel_axis = spectral[0] if spectral else "C"
    frames = sizes.get("T", 1)
    limits.check_count(path, max(sizes.values()), limits.MAX_FRAMES, "steps along one axis")

    def frame(**place: int) -> AnyArray:
        with files.reading(path, "LIF"):
            return image.frame(**{axis: index for axis, index in place.items() if axis in sizes})

    @lru_cache(maxsize=1)
    def sections(**place: int) -> AnyArray:
        """An xzy scan stores an x-z section for each y."""
        return np.stack([frame(Y=y, **place) for y in range(sizes["Y"])], axis=1)

    def read(time: int, channel: int, z: int) -> AnyArray:
        place = {"M": tile, "T": time, channel_axis: channel}
        return frame(Z=z, **place) if inner == "YX" else sections(**place)[z]

    def times(channel: int) -> FloatArray | None:
        outer = [axis for axis in sizes if axis not in f"{inner}S"]
        with files.reading(path, "LIF"):
            stamps = image.timestamps
        if frames == 1 or stamps is None or len(stamps) != np.prod([sizes[axis] for axis in outer]):
            return None
        place = {"T": slice(None), "M": tile, channel_axis: channel}
        stamps = stamps.reshape([sizes[axis] for axis in outer])
        own = stamps[tuple(place.get(axis, 0) for axis in outer)]
        return (own - own[0]) / np.timedelta64(1, "s")

    steps = {axis: abs(at[1] - at[0]) for axis, at in image.coords.items() if axis in "XYT"}
    width, height = (units.pixel_size_um(steps.get(axis), "m") for axis in "XY")
    colours = (entry.get("LUTName", "") for entry in image.xml_element.iter("ChannelDescription"))
    return Stack(
        sizes=sizes_of(P=len(names), T=frames, C=sizes.get(channel_axis, 1), Z=sizes.get("Z", 1)),
        shape=(sizes["Y"], sizes["X"]),
        read=read,
        pixel_um=(width, height),
        interval_s=units.interval_s(steps.get("T"), "s"),
        times=times,
        channels=tuple(colours) if channel_axis == "C" else (),
        positions=names,
    )
