"""Axons, the definitions of transport, and the tables that hold its measures."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.model.length import Length
from faintly.model.phases import Phase, parse_phases, parse_seconds

if TYPE_CHECKING:
    import pandas as pd

    from faintly.model.arrays import BoolArray, FloatArray

SOMA_SIDES = ("left", "right", "top", "bottom", "roi-start")
_COORDINATE = r"(-?\d{1,7}(?:\.\d*)?)"
_POINT = re.compile(rf"[(\[]?\s*{_COORDINATE}\s*[,; ]\s*{_COORDINATE}\s*(?:px)?[)\]]?")
# A step is a stop if it is this many times the median of those around it. So a few dropped
# frames are no stop, and nor is a change to another frame rate.
_STOP_INTERVALS, _STEPS_EACH_SIDE = 5.0, 4
# From super-resolution to the coarsest pixels that show an axon; cameras' own begin at 6.5 µm.
_PIXEL_SIZES_UM, _LARGEST_CAMERA_PIXEL_UM = (0.002, 6.0), 26.0
_INTERVALS_S = (0.0001, 3600.0)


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
    replaces: tuple[FloatArray, ...] = ()
    """Lines that it was drawn in place of: what lies only on those is not measured."""


@dataclass(frozen=True, eq=False)
class Recording:
    """What is known of the movie behind some tracks.

    `times_s`, `drift_px` (x and y) and `left_out` have one entry for each frame. A frame that is
    left out, such as one that a flash floods, counts in no measure.
    """

    frames: int
    shape: tuple[int, int] | None = None
    pixel_size_um: float | None = None
    times_s: FloatArray | None = None
    drift_px: FloatArray | None = None
    left_out: BoolArray | None = None

    @property
    def stops(self) -> BoolArray:
        """Whether the recording stopped, for each step between frames."""
        return stops(np.arange(float(self.frames)) if self.times_s is None else self.times_s)

    @property
    def interval_s(self) -> float | None:
        """The mean time between frames, without any stop."""
        if self.times_s is None or self.frames < 2:
            return None
        return float(np.diff(self.times_s)[~self.stops].mean())


@dataclass(frozen=True)
class Definitions:
    """The thresholds of transport, and the stretches of time and distance to measure apart.

    A threshold of None stands for the default that suits a movie's calibration. `pause` is a speed:
    µm a second or pixels a frame. `reach` is how far from an axon's centre line its objects may
    lie. `min_duration`, in seconds, goes before `min_frames`.
    """

    motile: Length | None = None
    pause: Length | None = None
    reversal: Length | None = None
    reach: Length | None = None
    min_frames: int = 3
    min_duration: float | None = None
    phases: tuple[Phase, ...] = ()
    distance_bin: Length | None = None

    OPTIONS: ClassVar = (
        *("motile", "pause", "reversal", "reach"),
        *("min_frames", "min_duration", "phases", "distance_bin"),
    )

    @classmethod
    def parse(
        cls,
        *,
        motile: str | float | None = None,
        pause: str | float | None = None,
        reversal: str | float | None = None,
        reach: str | float | None = None,
        min_frames: int | None = None,
        min_duration: str | float | None = None,
        phases: str | Mapping[str, Any] | None = None,
        distance_bin: str | float | None = None,
        **unknown: Any,
    ) -> Definitions:
        """Read the options as users type them. A bare number is in µm, µm a second or seconds.

        >>> print(Definitions.parse(motile="5um", pause=0.05, reversal=1, min_duration="2s"))
        ... # doctest: +ELLIPSIS
        motile: spans 5 µm or more; pause: under 0.05 µm/s; runs and pauses: 2 s or more; ...
        """
        if unknown:
            raise UsageError(f"There is no option {min(unknown)}. Use {', '.join(cls.OPTIONS)}.")
        if min_frames is not None and not 1 <= min_frames <= 100:
            raise UsageError(f"`min_frames` is {min_frames}, but must be from 1 to 100.")
        if pause is not None:
            pause = re.sub(r"(?<=m)/s(ec)?$|(?<=px)/frame$", "", str(pause).strip().casefold())
            if "/" in pause:
                raise UsageError(f"'{pause}' is not a speed. Write it as 0.1um/s or 0.5px/frame.")
        return cls(
            _one_length(motile),
            _one_length(pause),
            _one_length(reversal),
            _one_length(reach),
            min_frames or cls.min_frames,
            None if min_duration is None else parse_seconds(min_duration),
            parse_phases(phases or "none"),
            None if str(distance_bin).casefold() == "none" else _one_length(distance_bin),
        )

    def as_typed(self) -> dict[str, Any]:
        """Return what `parse` turns back into these definitions."""
        typed = {k: str(v) if isinstance(v, Length) else v for k, v in vars(self).items()}
        return typed | {"phases": ",".join(map(str, self.phases)) or None}

    def changed(self, **typed: Any) -> Definitions:
        """Lay the options of `parse` over these definitions. None changes nothing."""
        typed = {name: value for name, value in typed.items() if value is not None}
        if {"min_frames", "min_duration"} <= typed.keys():
            raise UsageError("Give `min_frames` or `min_duration`, not both.")
        replaced = {"min_duration": None} if "min_frames" in typed else {}
        return self.parse(**self.as_typed() | replaced | typed)

    def for_recording(self, recording: Recording) -> Definitions:
        """Fill in a movie's defaults. With no calibration, a pause is any move within the noise."""
        self._check_units(recording)
        spatial, timed = recording.pixel_size_um is not None, recording.times_s is not None
        return replace(
            self,
            motile=self.motile or (Length(2, 2, "um") if spatial else Length(10, 10, "px")),
            pause=self.pause or (Length(0.1, 0.1, "um") if spatial and timed else None),
            reversal=self.reversal or (Length(1, 1, "um") if spatial else Length(5, 5, "px")),
        )

    def _check_units(self, recording: Recording) -> None:
        """Refuse a movie's calibration if it is absurd, or cannot give the thresholds' units."""
        if fault := _calibration_fault(recording.pixel_size_um, recording.interval_s):
            raise InputError(fault)
        for length in filter(None, (self.motile, self.reversal, self.reach, self.distance_bin)):
            length.to_px(recording.pixel_size_um, "um")
        calibrated = recording.pixel_size_um and recording.times_s is not None
        if self.pause and self.pause.unit != "px" and not calibrated:
            raise InputError(
                f"A pause under {spell_speed(self.pause)} needs the pixel size and the interval. "
                "Give `pixel_size_um` and `interval_s`, or a speed such as 0.5px/frame."
            )
        in_seconds = self.min_duration or any(phase.unit == "s" for phase in self.phases)
        if in_seconds and recording.times_s is None:
            raise InputError(
                "The interval is unknown, so seconds cannot be turned into frames. "
                "Give `interval_s`, or `min_frames` and `phases` in frames."
            )

    @property
    def shortest(self) -> str:
        """The shortest run or pause, as it is printed in a paper."""
        return f"{self.min_duration:g} s" if self.min_duration else f"{self.min_frames} frames"

    def __str__(self) -> str:
        pause = f"under {spell_speed(self.pause)}" if self.pause else "no move beyond the noise"
        return (
            f"motile: spans {spell(self.motile)} or more; pause: {pause}; "
            f"runs and pauses: {self.shortest} or more; "
            f"reversal: between runs of {spell(self.reversal)} or more"
        )


class Transport(NamedTuple):
    """One movie's measures: `positions` is its tracks with their axons and distances.

    `phases`, `time_course` and `distances` hold the measures of `movie` for each named phase, each
    bin of time, and each bin of distance from the cell body.
    """

    positions: pd.DataFrame
    segments: pd.DataFrame
    tracks: pd.DataFrame
    axons: pd.DataFrame
    movie: pd.DataFrame
    lines: list[Axon]
    phases: pd.DataFrame
    time_course: pd.DataFrame
    distances: pd.DataFrame


def stops(times_s: FloatArray) -> BoolArray:
    """Tell, for each step between frames, whether the recording stopped there.

    `times_s` has a time for each frame, and the result is one shorter.

    >>> stops(np.array([0.0, 1, 2, 3, 60, 61, 62])).nonzero()[0].tolist()
    [3]
    """
    steps_s = np.diff(times_s)
    if not len(steps_s):
        return np.zeros(0, bool)
    padded = np.pad(steps_s, _STEPS_EACH_SIDE, "reflect")
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, 2 * _STEPS_EACH_SIDE + 1)
    return steps_s > _STOP_INTERVALS * np.median(neighbours, axis=1)


def parse_soma(typed: str | Sequence[float] | None) -> str | None:
    """Return the cell body's place as it is stored: a side, roi-start, or "x,y" in pixels.

    >>> parse_soma(" Left"), parse_soma("(120, 45.5)"), parse_soma((120, 45.5))
    ('left', '120,45.5', '120,45.5')
    """
    if typed is None:
        return None
    text = ",".join(map(str, typed)) if np.ndim(typed) == 1 else str(typed)
    text = re.sub(r"^roi.", "roi-", text.strip().casefold())
    if point := soma_point(text):
        return "{:g},{:g}".format(*point)
    if text not in SOMA_SIDES:
        raise UsageError(
            f"The soma is '{typed}'. Use {', '.join(SOMA_SIDES)}, or x,y in pixels such as 120,45."
        )
    return text


def soma_point(soma: str | None) -> tuple[float, float] | None:
    """Return the x and y in pixels of a cell body that is given as a point, or else None."""
    match = _POINT.fullmatch(soma or "")
    return (float(match[1]), float(match[2])) if match else None


def spell(length: Length | None) -> str:
    """Write a length as it is printed in a paper."""
    return f"{length.low:g} {'px' if length.unit == 'px' else 'µm'}" if length else "the default"


def spell_speed(pause: Length | None) -> str:
    return f"{spell(pause)}/{'frame' if pause.unit == 'px' else 's'}" if pause else "noise"


def check_calibration(pixel_size_um: float | None, interval_s: float | None) -> None:
    """Refuse a pixel size or an interval that no movie of an axon can have."""
    if fault := _calibration_fault(pixel_size_um, interval_s):
        raise UsageError(fault)


def _calibration_fault(pixel_size_um: float | None, interval_s: float | None) -> str:
    """Say what is wrong with a calibration and what was likely meant, or return empty text."""
    for name, value in (("pixel size", pixel_size_um), ("interval", interval_s)):
        if value is not None and not 0 < value < math.inf:
            return f"The {name} is {value:g}, but must be above zero."
    if pixel_size_um and not _PIXEL_SIZES_UM[0] <= pixel_size_um <= _PIXEL_SIZES_UM[1]:
        likely = "Is it the camera's own, before the magnification?"
        if pixel_size_um < _PIXEL_SIZES_UM[0]:
            likely = "Is it in mm or m?"
        elif pixel_size_um > _LARGEST_CAMERA_PIXEL_UM:
            likely = f"If it is in nm, that is {pixel_size_um / 1000:g} µm."
        return (
            f"A pixel size of {pixel_size_um:g} µm is outside {_PIXEL_SIZES_UM[0]:g} to "
            f"{_PIXEL_SIZES_UM[1]:g} µm. {likely} Give `pixel_size_um` in µm."
        )
    if interval_s and not _INTERVALS_S[0] <= interval_s <= _INTERVALS_S[1]:
        return (
            f"An interval of {interval_s:g} s is outside {_INTERVALS_S[0]:g} to "
            f"{_INTERVALS_S[1]:g} s. Is it in another unit? Give `interval_s` in seconds."
        )
    return ""


def _one_length(typed: str | float | None) -> Length | None:
    if typed is None:
        return None
    length = Length.parse(str(typed), bare_unit="um")
    if length.low != length.high:
        raise UsageError(f"'{typed}' is a range, but a threshold is one value.")
    return Length(length.low / 1e4, length.low / 1e4, "um") if length.unit == "A" else length
