"""Read numbered single images as one stack."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from faintly.errors import InputError
from faintly.io import limits
from faintly.io.images.frame_folders import places
from faintly.io.images.stack import Stack, sizes_of
from faintly.io.images.stacks import open_stack
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import MovieSource


def stack_of_files(source: MovieSource) -> tuple[Stack, FloatArray | None]:
    """Also return each frame's place in the numbering, where some numbers are missing."""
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

    counts = _counts(frames)
    notes = [f"Read {len(source.paths)} numbered images as one movie of {len(frames)} frames."]
    if counts is not None:
        notes.append(f"{counts[-1] + 1 - len(counts):.0f} numbers are missing among the frames.")
    sizes = sizes_of(T=len(frames), C=len(channels), Z=len(depths))
    changes = {"channels": (), "positions": (), "z_is_depth": True}
    return replace(first, sizes=sizes, read=read, times=times, notes=(*notes,), **changes), counts  # type: ignore[arg-type]


def _stamp_s(path: Path) -> float:
    with open_stack(path) as one:
        stamps = one.times(0)
    return np.nan if stamps is None else float(stamps[0])


def _counts(frames: list[tuple[int, ...]]) -> FloatArray | None:
    if len(frames) < 3 or len(frames[0]) != 1:
        return None
    numbers = np.array([float(number - frames[0][0]) for (number,) in frames])
    steps = np.diff(numbers)
    regular = np.median(steps) == steps.min() and not (steps % steps.min()).any()
    return numbers / steps.min() if regular and steps.max() > steps.min() else None
