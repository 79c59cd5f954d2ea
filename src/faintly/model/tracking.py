"""What is asked of detection and tracking, and what they find in one movie."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from faintly.model.length import Length

if TYPE_CHECKING:
    import pandas as pd

    from faintly.model.arrays import FloatArray

METHODS = ("auto", "rpca-iuwt", "iuwt", "sef")


@dataclass(frozen=True)
class TrackSettings:
    """Overrides. What is left at None is estimated from each movie."""

    method: str = "auto"
    size: Length | None = None
    threshold: float | None = None
    max_step: Length | None = None
    correct_drift: bool = True


class Parts(NamedTuple):
    """A (t, y, x) movie as the sum of what stays and what changes."""

    background: FloatArray
    foreground: FloatArray


@dataclass(frozen=True, eq=False)
class SplitSample:
    """A few frames and their two parts, each (len(frames), y, x), to look at."""

    frames: tuple[int, ...]
    raw: FloatArray
    background: FloatArray
    foreground: FloatArray


@dataclass(frozen=True, eq=False)
class Findings:
    """One movie's tables. `mean_image` is its average with the drift taken out."""

    spots: pd.DataFrame
    tracks: pd.DataFrame
    frames: pd.DataFrame
    estimates: dict[str, float]
    mean_image: FloatArray
    sample: SplitSample
    doubts: tuple[str, ...] = ()
    """In words, why the result may be wrong."""
