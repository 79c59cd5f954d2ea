"""Axons, the definitions of transport, and the tables that hold its measures."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from faintly.errors import InputError, UsageError
from faintly.model.length import Length

if TYPE_CHECKING:
    import pandas as pd

    from faintly.model.arrays import FloatArray

SOMA_SIDES = ("left", "right", "top", "bottom", "roi-start")


@dataclass(frozen=True, eq=False)
class Axon:
    """A centre line as (n, 2) x, y points in the first frame's pixels.

    Where `directed`, the points run from the cell body outward. A `drawn` axon is the user's:
    what lies beyond its ends is not measured.
    """

    name: str
    points: FloatArray
    directed: bool = False
    drawn: bool = True


@dataclass(frozen=True, eq=False)
class Recording:
    """What is known of the movie behind some tracks. `times_s` has one value for each frame."""

    frames: int
    shape: tuple[int, int] | None = None
    pixel_size_um: float | None = None
    times_s: FloatArray | None = None
    drift_px: FloatArray | None = None

    @property
    def interval_s(self) -> float | None:
        if self.times_s is None or self.frames < 2:
            return None
        return float(self.times_s[-1] - self.times_s[0]) / (self.frames - 1)


@dataclass(frozen=True)
class Definitions:
    """The thresholds of transport. None stands for the default that suits a movie's calibration.

    `pause` is a speed: µm a second or pixels a frame. `reach` is how far from an axon's centre
    line its objects may lie.
    """

    motile: Length | None = None
    pause: Length | None = None
    reversal: Length | None = None
    reach: Length | None = None
    min_frames: int = 3

    @classmethod
    def parse(
        cls,
        *,
        motile: str | float | None = None,
        pause: str | float | None = None,
        reversal: str | float | None = None,
        reach: str | float | None = None,
        min_frames: int | None = None,
    ) -> Definitions:
        """Read thresholds as users type them. A bare number is in µm, or in µm a second."""
        if min_frames is not None and not 1 <= min_frames <= 100:
            raise UsageError(f"--min-frames is {min_frames}, but must be from 1 to 100.")
        if pause is not None:
            pause = re.sub(r"(?<=m)/s(ec)?$|(?<=px)/frame$", "", str(pause).strip().casefold())
            if "/" in pause:
                raise UsageError(f"'{pause}' is not a speed. Write it as 0.1um/s or 0.5px/frame.")
        lengths = [_one_length(typed) for typed in (motile, pause, reversal, reach)]
        return cls(lengths[0], lengths[1], lengths[2], lengths[3], min_frames or cls.min_frames)

    def as_typed(self) -> dict[str, Any]:
        """Return what `parse` turns back into these definitions."""
        return {k: str(v) if isinstance(v, Length) else v for k, v in vars(self).items()}

    def for_calibration(self, *, spatial: bool, timed: bool) -> Definitions:
        """Fill in the defaults. With no calibration, a pause is any move within the noise."""
        return Definitions(
            self.motile or (Length(2, 2, "um") if spatial else Length(10, 10, "px")),
            self.pause or (Length(0.1, 0.1, "um") if spatial and timed else None),
            self.reversal or (Length(1, 1, "um") if spatial else Length(5, 5, "px")),
            self.reach,
            self.min_frames,
        )

    def check_calibration(self, recording: Recording) -> None:
        """Refuse thresholds in units that a movie's calibration cannot give."""
        for length in filter(None, (self.motile, self.reversal, self.reach)):
            length.to_px(recording.pixel_size_um, "um")
        calibrated = recording.pixel_size_um and recording.times_s is not None
        if self.pause and self.pause.unit != "px" and not calibrated:
            raise InputError(
                f"A pause under {spell_speed(self.pause)} needs the pixel size and the interval. "
                "Give --pixel-size and --interval, or a speed such as 0.5px/frame."
            )

    def __str__(self) -> str:
        pause = f"under {spell_speed(self.pause)}" if self.pause else "no move beyond the noise"
        return (
            f"motile: spans {spell(self.motile)} or more; pause: {pause}; "
            f"runs and pauses: {self.min_frames} frames or more; "
            f"reversal: between runs of {spell(self.reversal)} or more"
        )


class Transport(NamedTuple):
    """One movie's measures: `positions` is its tracks with their axons and distances."""

    positions: pd.DataFrame
    segments: pd.DataFrame
    tracks: pd.DataFrame
    axons: pd.DataFrame
    movie: pd.DataFrame
    lines: list[Axon]


def spell(length: Length | None) -> str:
    """Write a length as it is printed in a paper."""
    return f"{length.low:g} {'px' if length.unit == 'px' else 'µm'}" if length else "the default"


def spell_speed(pause: Length | None) -> str:
    return f"{spell(pause)}/{'frame' if pause.unit == 'px' else 's'}" if pause else "noise"


def check_calibration(pixel_size_um: float | None, interval_s: float | None) -> None:
    """Refuse a pixel size or an interval that no movie can have."""
    for name, value in (("pixel size", pixel_size_um), ("interval", interval_s)):
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"The {name} is {value:g}, but must be above zero.")


def _one_length(typed: str | float | None) -> Length | None:
    if typed is None:
        return None
    length = Length.parse(str(typed), bare_unit="um")
    if length.low != length.high:
        raise UsageError(f"'{typed}' is a range, but a threshold is one value.")
    return Length(length.low / 1e4, length.low / 1e4, "um") if length.unit == "A" else length
