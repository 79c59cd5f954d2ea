"""An open image file of any format, seen as planes along position, time, channel and z."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from faintly.model.arrays import AnyArray, FloatArray


@dataclass(frozen=True, eq=False)
class Stack:
    sizes: dict[str, int]
    """The length of each of P, T, C and Z."""
    shape: tuple[int, int]
    read: Callable[[int, int, int, int], AnyArray]
    """Return the plane at (position, time, channel, z), as (y, x) or as (y, x, 3) colours."""
    pixel_size_um: float | None = None
    interval_s: float | None = None
    times: Callable[[int, int], FloatArray | None] = lambda position, channel: None
    """Return each frame's timestamp in seconds, sound or not, with NaN where one is missing."""
    channels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def planes(self) -> int:
        return math.prod(self.sizes.values())


def sizes_of(**lengths: int) -> dict[str, int]:
    return {axis: int(lengths.get(axis, 1)) for axis in "PTCZ"}
