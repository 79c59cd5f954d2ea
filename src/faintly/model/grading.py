"""What is measured of a micrograph's quality, and the grade that follows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measures:
    """One micrograph on its own. None is what its data cannot show. docs/classes.md defines them.

    `level` is the mean of its clear pixels, which compares only within an `optics_group`.
    """

    junk_fraction: float = 0.0
    contamination: float | None = None
    pick_density: float = 0.0
    signal_sigmas: float | None = None
    level: float | None = None
    optics_group: int = 1
    mottling: float | None = None
    ice_ring: float | None = None
    drift: float | None = None
    ctf_resolution_a: float | None = None
    picks: int | None = None


# In micrographs.csv, with their titles in the report.
MEASURE_TITLES = {
    "contamination": "Contamination",
    "pick_density": "Picks per square diameter",
    "signal_sigmas": "Signal of a particle (σ)",
    "ice_thickness": "Relative ice thickness",
    "mottling": "Mottling",
    "ice_ring": "Ice ring at 3.7 Å",
    "drift": "Drift",
    "ctf_resolution_a": "CTF fit (Å)",
}


@dataclass(frozen=True)
class Grade:
    """A micrograph among the others of its session. `reason` is why it is rejected, or empty."""

    measures: Measures | None = None
    ice_thickness: float | None = None
    reason: str = ""

    @property
    def accepted(self) -> bool:
        return not self.reason

    def columns(self) -> dict[str, object]:
        """Return its columns of micrographs.csv."""
        values = (vars(self.measures) if self.measures else {}) | vars(self)
        measured = {name: values.get(name) for name in MEASURE_TITLES}
        return {"accepted": self.accepted, "rejected_for": self.reason, **measured}
