"""Which micrographs are accepted: by fixed limits, and by how each compares with its session."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from faintly.model.grading import Grade, Measures

# Each lies between the good micrographs of public specimens and those that a lab graded as bad.
_MOST_JUNK = 0.7  # of the area, foil included
_MOST_CONTAMINATION = 0.25  # of the area
_FEWEST_PICKS = 0.08  # per square diameter; a full field has about 0.8
_MOST_MOTTLING = 2.4
_PLAIN_SIGMAS = 6.0  # particles this plain make patches themselves, as stain does
# From what the measures mean, and checked on simulations only.
_MOST_ICE_RING = 1.4  # vitreous ice gives 1 to 1.1
_MOST_DRIFT = 2.0
_POOR_CTF_A, _WORST_CTF_A = 8.0, 25.0
# Against the session's median.
_SESSION = 5  # micrographs, to have a median worth comparing with
_SPARSEST = 0.3
_FAINTEST = 0.6
_THICKEST = 0.35  # in mean free paths, so that 30% fewer electrons come through
_POOREST_CTF = 1.8
_MOST_MOTTLED = 2.0


@dataclass(frozen=True)
class _Limits:
    fewest_picks: float
    faintest_sigmas: float
    poorest_ctf_a: float
    most_mottling: float


def grade(session: Sequence[Measures | None]) -> list[Grade]:
    """Grade each micrograph. One that was never measured is accepted."""
    measured = [each for each in session if each]
    limits, levels = _limits(measured), defaultdict[int, list[float | None]](list)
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
        grades.append(Grade(each, thickness, ", ".join(_faults(each, thickness, limits))))
    return grades


def _usual(values: Iterable[float | None]) -> float | None:
    """Return the median of the values above 0, if there are enough."""
    known = [value for value in values if value]
    return float(np.median(known)) if len(known) >= _SESSION else None


def _limits(measured: Sequence[Measures]) -> _Limits:
    density = _usual(each.pick_density for each in measured)
    sigmas = _usual(each.signal_sigmas for each in measured)
    ctf_a = _usual(each.ctf_resolution_a for each in measured)
    mottling = _usual(each.mottling for each in measured) or 0
    # A specimen that is sparse or patchy throughout sets its own standard.
    fewest = min(_FEWEST_PICKS, _SPARSEST * density) if density else _FEWEST_PICKS
    poorest_a = max(_POOR_CTF_A, _POOREST_CTF * ctf_a) if ctf_a else _WORST_CTF_A
    return _Limits(
        fewest, _FAINTEST * (sigmas or 0), poorest_a, max(_MOST_MOTTLING, _MOST_MOTTLED * mottling)
    )


def _faults(each: Measures, thickness: float | None, limits: _Limits) -> list[str]:
    sigmas = each.signal_sigmas
    mottled = (
        sigmas is not None
        and sigmas < _PLAIN_SIGMAS
        and (each.mottling or 0) > limits.most_mottling
    )
    faults = {
        "mostly junk": each.junk_fraction > _MOST_JUNK,
        "contaminated": (each.contamination or 0) > _MOST_CONTAMINATION,
        "crystalline ice": (each.ice_ring or 0) > _MOST_ICE_RING,
        "mottled ice": mottled,
        "thick ice": (thickness or 0) > _THICKEST,
        "drift": (each.drift or 0) > _MOST_DRIFT,
        "poor CTF fit": (each.ctf_resolution_a or 0) > limits.poorest_ctf_a,
        "few particles": each.pick_density < limits.fewest_picks,
        "faint particles": 0 < (sigmas or 0) < limits.faintest_sigmas,
    }
    return [fault for fault, found in faults.items() if found]
