"""A study's design, the measures that it is compared on, and the result of a comparison."""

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
_SHARES = ("motile_fraction", "motile_track_fraction", "moving_fraction", "cotransport_fraction")
_EITHER_WAY = {"speed": _SPEED, "net_speed": _SPEED, "run_length": _LENGTH, "flux": _RATE}
UNITS: dict[str, tuple[tuple[str, str], ...]] = {
    **dict.fromkeys(_SHARES, (("", ""),)),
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
    """One column of the tables, in one channel. `channel` is empty where there is only one."""

    name: str
    column: str
    unit: str
    primary: bool
    channel: str = ""

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").replace("cotransport", "co-transport").capitalize()

    @property
    def axis_label(self) -> str:
        return self.label + f" ({self.unit})" * bool(self.unit)

    @property
    def of_channel(self) -> str:
        """What follows a label to name its channel."""
        return f" in channel {self.channel}" * bool(self.channel)

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of one of a comparison's tables that hold this measure."""
        table = table[table["channel"] == self.channel] if self.channel else table
        return table[table["measure"] == self.column] if "measure" in table else table


@dataclass(frozen=True)
class Design:
    """The factors of a study, and the conditions that their levels make."""

    levels: dict[str, list[str]]
    """Each factor's levels, with any control first."""
    conditions: dict[str, tuple[str, ...]]
    """Each condition's name, and its level of each factor."""
    pairs: list[tuple[str, str]]
    """The planned tests, each of a reference and a condition that differ in one factor."""
    repeated: list[str]
    """The factors that vary within an animal."""
    unit: str
    """What counts as one sample: "animal" or "movie"."""

    @property
    def key(self) -> str:
        """The column that names a condition. Of several factors, one may be called condition."""
        return "condition" if len(self.levels) == 1 else "combination"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`animals`, `movies` and `tracks` are the figure's source data, and `groups` its bars.

    `statistics` tests pairs of conditions, `effects` the factors if there are several, and
    `cotransport` each condition against chance if there are two channels. `distances` holds the
    animals' means by distance from the cell body. A table that does not apply is empty.
    """

    statistics: pd.DataFrame
    effects: pd.DataFrame
    cotransport: pd.DataFrame
    sensitivity: pd.DataFrame
    groups: pd.DataFrame
    animals: pd.DataFrame
    movies: pd.DataFrame
    tracks: pd.DataFrame
    distances: pd.DataFrame
    measures: list[Measure]
    design: Design
    definitions: Definitions
    evened: list[str]
    """Sentences on how movies of different intervals or durations were made alike."""
    notes: list[str]

    @property
    def conditions(self) -> list[str]:
        return list(self.design.conditions)

    @property
    def unit(self) -> str:
        return self.design.unit
