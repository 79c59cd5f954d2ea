"""Read numbered single images as one stack."""

from pathlib import Path

import numpy as np

from faintly.errors import InputError
from faintly.io import limits
from faintly.io.images.frame_folders import places
from faintly.io.images.stack import Stack, numbers_with_gaps, sizes_of
from faintly.io.images.stacks import open_stack
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import MovieSource


def stack_of_files(source: MovieSource) -> Stack:
    by_place = dict(zip(places(source.paths), source.paths, strict=True))
    frames, channels, depths = (sorted(set(axis)) for axis in zip(*by_place, strict=True))
    limits.check_count(Path(source.name), len(frames), limits.MAX_FRAMES, "frames")
    if not len(source.paths) == len(by_place) == len(frames) * len(channels) * len(depths):
        raise InputError(
            f"{source.name}: its {len(source.paths)} files do not make {len(frames)} frames of "
            f"{len(channels)} channels and {len(depths)} z planes. One is missing or doubled."
        )

    def path_of(time: int, channel: int, z: int) -> Path:
        return by_place[frames[time], channels[channel], depths[z]]

    with open_stack(path_of(0, 0, 0)) as first:
        is_stamped = first.times(0) is not None

    def read(time: int, channel: int, z: int) -> AnyArray:
        with open_stack(path := path_of(time, channel, z)) as one:
            if one.planes > 1 or one.shape != first.shape:
                raise InputError(
                    f"{path}: is not one image of {first.shape[1]} x {first.shape[0]} px, as the "
                    f"other frames of {source.name} are. Move it, or add --separate."
                )
            return one.read(0, 0, 0)

    def times(channel: int) -> FloatArray | None:
        stamps = (_stamp_s(path_of(time, channel, 0)) for time in range(len(frames)))
        return np.fromiter(stamps, np.float64) if is_stamped else None

    return Stack(
        sizes=sizes_of(T=len(frames), C=len(channels), Z=len(depths)),
        shape=first.shape,
        read=read,
        pixel_um=first.pixel_um,
        interval_s=first.interval_s,
        times=times,
        frame_numbers=numbers_with_gaps([frame[0] for frame in frames if len(frame) == 1]),
        notes=(f"Read {len(source.paths)} numbered images as one movie of {len(frames)} frames.",),
    )


def _stamp_s(path: Path) -> float:
    with open_stack(path) as one:
        stamps = one.times(0)
    return np.nan if stamps is None else float(stamps[0])
