"""An open image file of any format, seen as planes along position, time, channel and z."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from faintly.model.arrays import AnyArray, FloatArray


@dataclass(frozen=True, eq=False)
class Stack:
    """One position of a file. Positions may differ in size and calibration, so each opens apart."""

    sizes: dict[str, int]
    """The length of each of P, T, C and Z."""
    shape: tuple[int, int]
    read: Callable[[int, int, int], AnyArray]
    """Return the plane at (time, channel, z), as (y, x) or as (y, x, 3) colours."""
    reads_anew: bool = field(default=False, kw_only=True)
    """Whether each plane is the caller's to keep, as no reader holds on to it."""
    pixel_um: tuple[float | None, float | None] = (None, None)
    """The width and the height of a pixel."""
    interval_s: float | None = None
    times: Callable[[int], FloatArray | None] = lambda channel: None
    """Return a channel's timestamps in seconds, sound or not, with NaN where one is missing."""
    frame_numbers: FloatArray | None = None
    """Each frame's place from 0 among those that were planned, where some are missing."""
    row_interval_s: float | None = None
    """The time from one row to the next, in a kymograph."""
    z_is_depth: bool = True
    """False where the file gives no reason to think that its z planes are not frames."""
    channels: tuple[str, ...] = ()
    positions: tuple[str, ...] = ()
    parts: frozenset[Path] = frozenset()
    """Other files that hold some of these planes."""
    notes: tuple[str, ...] = ()

    @property
    def planes(self) -> int:
        return math.prod(self.sizes.values())

    @property
    def pixel_size_um(self) -> float | None:
        """None also where pixels are not square, since no single size would then be right."""
        width, height = self.pixel_um
        return width if width and math.isclose(width, height or width, rel_tol=0.02) else None


def numbers_with_gaps(numbers: Sequence[int]) -> FloatArray | None:
    """Count rising numbers from 0 in their usual step. None unless some are missing."""
    steps = np.diff(np.array(numbers, float))
    if len(steps) < 2 or steps.max() == steps.min():
        return None
    regular = np.percentile(steps, 50, method="lower") == steps.min()
    whole = regular and not (steps % steps.min()).any()
    return np.r_[0, np.cumsum(steps)] / steps.min() if whole else None


def stopped_early(frames: int, planned: int) -> tuple[str, ...]:
    return (f"The acquisition stopped after {frames} of {planned} frames.",) * (frames < planned)


def sizes_of(**lengths: int) -> dict[str, int]:
    return {axis: int(lengths.get(axis, 1)) for axis in "PTCZ"}
