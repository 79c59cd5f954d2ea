"""Which micrographs are accepted: by fixed limits, and by how each compares with its session."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from faintly.model.grading import Grade, Measures

_MOST_JUNK = 0.7  # of the area, foil included
_PLAIN_SIGMAS = 6.0  # particles this plain make patches themselves, as stain does
# From what the measures mean, and checked on simulations only.
_MOST_ICE_RING = 1.4  # vitreous ice gives 1 to 1.1
_MOST_DRIFT = 2.0
_THICKEST = 0.35  # in mean free paths, so that 30% fewer electrons come through
_SESSION = 5  # micrographs, to have a median worth comparing with


@dataclass(frozen=True)
class _Limit:
    """A measure is bad once it is past both `fixed` and so many `medians` of its session.

    A specimen that is sparse or dirty throughout thus sets its own standard. `alone` takes the
    place of `fixed` where there is no session.
    """

    fault: str
    measure: str
    fixed: float
    medians: float
    alone: float | None = None

    def passed_by(self, each: Measures, median: float | None) -> bool:
        if (value := getattr(each, self.measure)) is None:
            return False
        limits = [self.fixed, self.medians * median] if median else [self.alone or self.fixed]
        return value > max(limits) if self.medians > 1 else value < min(limits)


# Between the good micrographs of public specimens and those that a lab graded as bad.
_LIMITS = (
    _Limit("contaminated", "contamination", 0.12, 3, alone=0.07),
    _Limit("mottled ice", "mottling", 2.4, 2),
    _Limit("few particles", "pick_density", 0.05, 0.3),  # a full field has about 0.8
    _Limit("few particles", "picks", 5, 0.3),
    _Limit("faint particles", "signal_sigmas", 4, 0.6, alone=2.2),  # picked noise reaches 2
    _Limit("poor CTF fit", "ctf_resolution_a", 8, 1.8, alone=25),
)


def grade(session: Sequence[Measures | None]) -> list[Grade]:
    """Grade each micrograph. One that was never measured is accepted."""
    measured = [each for each in session if each]
    medians = {
        limit.measure: _usual(getattr(each, limit.measure) for each in measured)
        for limit in _LIMITS
    }
    levels = defaultdict[int, list[float | None]](list)
    for one in measured:
        levels[one.optics_group].append(one.level)
    usual_level = {group: _usual(values) for group, values in levels.items()}
    grades = []
    for each in session:
        if each is None:
            grades.append(Grade())
            continue
        usual = usual_level[each.optics_group]
        thickness = round(math.log(usual / each.level), 3) if usual and each.level else None
        grades.append(Grade(each, thickness, ", ".join(_faults(each, thickness, medians))))
    return grades


def _usual(values: Iterable[float | None]) -> float | None:
    """Return the median of the values above 0, if there are enough."""
    known = [value for value in values if value]
    return float(np.median(known)) if len(known) >= _SESSION else None


def _faults(
    each: Measures, thickness: float | None, medians: Mapping[str, float | None]
) -> list[str]:
    faults = {
        "mostly junk": each.junk_fraction > _MOST_JUNK,
        "crystalline ice": (each.ice_ring or 0) > _MOST_ICE_RING,
        "thick ice": (thickness or 0) > _THICKEST,
        "drift": (each.drift or 0) > _MOST_DRIFT,
    }
    faults |= {
        limit.fault: True for limit in _LIMITS if limit.passed_by(each, medians[limit.measure])
    }
    if each.signal_sigmas is None or each.signal_sigmas >= _PLAIN_SIGMAS:
        faults["mottled ice"] = False
    if each.pick_density == 0:
        faults["faint particles"] = False
    return [fault for fault, found in faults.items() if found]
