"""The measures that conditions are compared on, and the result of a comparison."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from faintly.model.transport import Definitions

ALPHA = 0.05
PRIMARY_SHARE = 0.8
"""The part of ALPHA that the primary measures share. The others share the rest."""

_SPEED = (("um_s", "µm/s"), ("px_frame", "px/frame"))
_LENGTH = (("um", "µm"), ("px", "px"))
_RATE = (("per_min", "per min"), ("per_frame", "per frame"))
_EITHER_WAY = {"speed": _SPEED, "net_speed": _SPEED, "run_length": _LENGTH, "flux": _RATE}
UNITS: dict[str, tuple[tuple[str, str], ...]] = {
    "motile_fraction": (("", ""),),
    "motile_track_fraction": (("", ""),),
    **{
        way + name: units
        for name, units in _EITHER_WAY.items()
        for way in ("", "anterograde_", "retrograde_")
    },
    "pauses": _RATE,
    "pause_duration": (("s", "s"), ("frames", "frames")),
    "reversals": _RATE,
    "acceleration": (("um_s2", "µm/s²"), ("px_frame2", "px/frame²")),
    "density": (("per_100um", "per 100 µm"), ("per_100px", "per 100 px")),
    "length": _LENGTH,
}
"""Each measure's column ending and printed unit: with a calibration, then without."""


class Measure(NamedTuple):
    name: str
    column: str
    unit: str
    primary: bool

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True, eq=False)
class Comparison:
    """`animals`, `movies` and `tracks` are the figure's source data, and `groups` its bars."""

    statistics: pd.DataFrame
    sensitivity: pd.DataFrame
    groups: pd.DataFrame
    animals: pd.DataFrame
    movies: pd.DataFrame
    tracks: pd.DataFrame
    measures: list[Measure]
    conditions: list[str]
    unit: str
    """What was counted as one sample: "animal" or "movie"."""
    definitions: Definitions
    notes: list[str]
