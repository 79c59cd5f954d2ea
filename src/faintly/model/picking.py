"""What a picker is asked to do, and what it finds in one micrograph."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.length import Length
from faintly.model.micrograph import SmallImage

METHODS = (
    "auto",
    "dog",
    "doglfc",
    "doglfc-affinity",
    "doglfc-centred",
    "doglfc-template",
    "template",
)
# In diameters: a particle whose centre is nearer an edge is badly cut, and a user's mark belongs to
# a candidate that is no further off.
CUT_BY_EDGE = MARK_REACH = 0.3


class Reason(IntEnum):
    """Why a candidate was not kept. Runs store these numbers, so they never change."""

    KEPT = 0
    LOW_SCORE = 1
    JUNK = 2
    EDGE = 3
    MAX_PICKS = 4
    NO_PARTICLES = 5
    UNLIKE_EXAMPLES = 6
    REVIEWED = 7
    OVERLAP = 8

    @property
    def text(self) -> str:
        return "" if self is Reason.KEPT else self.name.lower().replace("_", " ")


def limited(reason: IntArray, score: FloatArray, max_picks: int | None) -> IntArray:
    """Return the reasons, with all but the best `max_picks` of those kept marked as too many."""
    reason, order = reason.astype(np.uint8), np.argsort(-score, kind="stable")
    if max_picks is not None:
        reason[order[reason[order] == Reason.KEPT][max_picks:]] = Reason.MAX_PICKS
    return reason


@dataclass(frozen=True)
class PickSettings:
    """The user's choices. None leaves the choice to the picker."""

    method: str = "auto"
    diameter: Length | None = None
    bright: bool = False
    threshold: float | None = None
    max_picks: int | None = None
    overlap: float | None = None
    filter_scale: float | None = None


class Mask(NamedTuple):
    """What counts as junk: whatever passes one of three limits, and perhaps the foil.

    They are on the network's log odds of ice or debris, and on the density after a fine and a wide
    blur. By default, the network alone decides.
    """

    dirt_log_odds: float = 0.0
    fine_sigmas: float = 1e3
    wide_sigmas: float = 1e3
    foil: bool = True


@dataclass(frozen=True, eq=False)
class Appearance:
    """What `auto` knows of a particle, as it looks in a whitened micrograph.

    `profile` is its round average and `views` its (k, n) views, as Fourier-Bessel coefficients,
    and `shares` how common each view is. `unwanted` marks the views of something else. `spacing`
    is how close particles come, in diameters.

    The rest describes the sample: how well a typical particle matched, how many more peaks than
    troughs a square diameter had and how many particles each stands for, and the typical values
    of the features that tell a particle from junk. `correction` is what examples add to the log
    odds: a constant, then a weight for each feature. Where one is None, each micrograph speaks
    for itself.
    """

    profile: FloatArray
    views: FloatArray
    shares: FloatArray
    unwanted: BoolArray
    mask: Mask
    spacing: float = 0.7
    typical_log_ratio: float = 0.0
    peak_excess: float | None = None
    particles_per_excess: float = 1.0
    typical_features: FloatArray | None = None
    correction: FloatArray | None = None
    cutoff_log_odds: float = -0.4
    confirmed: bool = False
    """Whether several micrographs or the user's examples say that there are particles."""

    @property
    def particle_shares(self) -> FloatArray:
        """The share of the particles in each wanted view."""
        return self.shares[~self.unwanted] / self.shares[~self.unwanted].sum()

    @property
    def signal_sigmas(self) -> float:
        """How far a typical particle stands above the noise, in deviations."""
        return (2 * self.typical_log_ratio) ** 0.5


@dataclass(frozen=True, eq=False)
class PickModel:
    """What was learnt from a sample of the micrographs, and is then applied to each.

    `templates` are (k, size, size) with a bright particle about 20 pixels across. For `auto` they
    only picture `appearance`, which is None where no particles were found. `doubts` say why
    the model may be wrong. `guided` says that examples or references chose the particle.
    """

    method: str
    diameter: Length
    bright: bool
    threshold: float
    templates: FloatArray = field(default_factory=lambda: np.zeros((0, 1, 1), np.float32))
    appearance: Appearance | None = None
    filter_scale: float | None = None
    doubts: tuple[str, ...] = ()
    guided: bool = False

    @property
    def signal_sigmas(self) -> float | None:
        """How far a typical particle stands above the noise, in deviations. Only `auto` knows."""
        return self.appearance.signal_sigmas if self.appearance else None

    @property
    def view_shares(self) -> FloatArray | None:
        """The share of the particles in each of the `templates`. Only `auto` knows."""
        return self.appearance.particle_shares if self.appearance else None

    @property
    def found_particles(self) -> bool:
        return self.appearance is not None or not (self.method == "auto" or self.guided)

    def summary(self) -> dict[str, object]:
        """Return what a run records of the model."""
        return {
            "method": self.method,
            "diameter": str(self.diameter),
            "bright": self.bright,
            "threshold": self.threshold,
            "templates": len(self.templates),
            "filter_scale": self.filter_scale,
            "found_particles": self.found_particles,
        }


@dataclass(frozen=True)
class Assessment:
    """What `auto` saw in one micrograph.

    The shares are of its area. Debris is aggregates, beads, filaments and vesicles, and foil is the
    carbon or gold around a hole. `picks` are those that pass the picker's own cutoff, and
    `signal_sigmas` is how far a typical one stands above the noise. `expected_particles` is the
    network's count, which does not depend on the learnt views.
    """

    ice_share: float = 0.0
    debris_share: float = 0.0
    foil_share: float = 0.0
    beam_share: float = 0.0
    signal_sigmas: float = 0.0
    expected_particles: float = 0.0
    picks: int = 0
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Candidates:
    """One micrograph's candidates, best first, in its original pixels.

    `image` is the flattened working copy, with particles bright, a spread near 1 and `diameter_px`
    shrunk to about 20 pixels. `junk` has its shape. Ranking, the report and the review work from
    these two, so nothing reads the micrograph again. With `auto`, `view` is the template that
    matches each candidate best.
    """

    x: FloatArray
    y: FloatArray
    score: FloatArray
    reason: IntArray
    diameter_px: float
    image: SmallImage
    junk: BoolArray
    view: IntArray | None = None
    assessment: Assessment | None = None

    def take(self, rows: BoolArray | IntArray) -> "Candidates":
        """Return some of the candidates, or all in another order."""
        columns = {name: getattr(self, name)[rows] for name in ("x", "y", "score", "reason")}
        return replace(self, **columns, view=None if self.view is None else self.view[rows])

    @property
    def kept(self) -> BoolArray:
        return self.reason == Reason.KEPT
