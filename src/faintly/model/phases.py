"""Times as users type them: 2s, and before=0:60s,drug=1.5:5min."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from faintly.errors import UsageError

_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    "ms": 0.001,
    "h": 3600.0,
}
_FRAMES = ("frame", "frames")
_TIME = r"\s*(\d+\.?\d*|\.\d+)?\s*([a-z]*)\s*"
_PHASE = re.compile(rf"([^=,]+)={_TIME}[:–-]{_TIME}", re.IGNORECASE)


class Phase(NamedTuple):
    """A named stretch of a movie, from `start` up to but not including `end`.

    `unit` is "s", counted from the first frame, or "frames", counted from 0.
    """

    name: str
    start: float
    end: float
    unit: str

    def __str__(self) -> str:
        end = f"{self.end:.10g}" if self.end < math.inf else ""
        return f"{self.name}={self.start:.10g}:{end}{self.unit}"


def parse_seconds(typed: str | float) -> float:
    """Read a duration. A bare number is in seconds.

    >>> parse_seconds("500 ms")
    0.5
    """
    match = re.fullmatch(_TIME, str(typed).casefold())
    if not match or match[2] not in _SECONDS or not float(match[1] or 0):
        raise UsageError(f"'{typed}' is not a time above zero. Write it as 2s or 500ms.")
    return float(match[1]) * _SECONDS[match[2]]


def parse_phases(typed: str | Mapping[str, Any]) -> tuple[Phase, ...]:
    """Read phases from text, or from each name's (start, end) in seconds, in order of time.

    >>> [str(phase) for phase in parse_phases("before=0:60s, drug=1.5min:")]
    ['before=0:60s', 'drug=90:s']
    """
    if isinstance(typed, Mapping):
        typed = ",".join(f"{name}={_span(span)}" for name, span in typed.items())
    if not isinstance(typed, str):
        raise UsageError("Give the phases as text, or as a dictionary of (start, end) in seconds.")
    if typed.strip().casefold() == "none":
        return ()
    phases = sorted(map(_phase, typed.strip(", ").split(",")), key=lambda phase: phase.start)
    if len({phase.name.casefold() for phase in phases}) < len(phases):
        raise UsageError(f"Two of the phases '{typed}' have one name.")
    for earlier, later in pairwise(phases):
        if earlier.unit != later.unit:
            raise UsageError("Give all the phases in frames, or none of them.")
        if later.start < earlier.end:
            raise UsageError(f"The phases {earlier.name} and {later.name} overlap.")
    return tuple(phases)


def _span(span: Any) -> str:
    if isinstance(span, tuple | list):
        return ":".join("" if time in (None, math.inf) else str(time) for time in span)
    return str(span)


def _phase(text: str) -> Phase:
    match = _PHASE.fullmatch(text)
    wrong = UsageError(f"'{text}' is not a phase. Write them as before=0:60s,drug=90:300s.")
    if not match or not match[1].strip():
        raise wrong
    # One unit serves both ends.
    units = (match[3] or match[5]).casefold(), (match[5] or match[3]).casefold()
    in_frames = all(unit in _FRAMES for unit in units)
    if not in_frames and not all(unit in _SECONDS for unit in units):
        raise wrong
    start, end = float(match[2] or 0), float(match[4] or math.inf)
    start, end = start * _SECONDS.get(units[0], 1), end * _SECONDS.get(units[1], 1)
    if end <= start:
        raise UsageError(f"The phase '{text}' must end after it starts.")
    return Phase(match[1].strip(), start, end, "frames" if in_frames else "s")
