"""A movie, and where to find one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from faintly.model.arrays import AnyArray, FloatArray


class Frames(Protocol):
    """A (t, y, x) stack that is read by slices of time, so that it need not fit in memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, frames: slice, /) -> AnyArray: ...


@dataclass(frozen=True)
class MovieSource:
    """One file, or the files of one movie's frames in order. `name` is as the user gave it."""

    name: str
    paths: tuple[Path, ...]


@dataclass(frozen=True, eq=False)
class Movie:
    """Frames and their calibration. `times_s` is set only where an interval would not tell them.

    Where frames are missing, `frame_numbers` has each one's place from 0 among those that were
    planned: its time is that number times any interval that is given later.
    """

    frames: Frames
    pixel_size_um: float | None = None
    interval_s: float | None = None
    times_s: FloatArray | None = None
    notes: tuple[str, ...] = ()
    frame_numbers: FloatArray | None = None
