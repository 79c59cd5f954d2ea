"""Compare windows with classes over a set of angles and shifts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faintly.cryo.classes.expectation import Posterior, Rotations, expectation
from faintly.cryo.classes.filtering import BASIS, DIAMETER_PX, REACH_PX, Windows
from faintly.cryo.classes.harmonics import Basis
from faintly.model.arrays import FloatArray, IntArray

_AT_ONCE = 128
_SHIFT_SPREAD_PX = 0.1 * DIAMETER_PX  # how far pickers miss a centre


@dataclass(frozen=True, eq=False)
class Search:
    """The detail, angles and (shifts, 2) of one pass.

    Each shift stands for `cell_px2` of area. Classes are matched at `strength`, which makes up for
    what is lost between the steps.
    """

    cycles_per_diameter: float
    angles: int
    shifts_px: IntArray
    cell_px2: int = 1
    strength: float = 1.0

    @cached_property
    def terms(self) -> IntArray:
        return np.flatnonzero(BASIS.frequencies <= self.cycles_per_diameter)

    @cached_property
    def rotations(self) -> Rotations:
        return Rotations(BASIS.orders[self.terms], self.angles)

    @cached_property
    def _reach_px(self) -> int:
        return int(np.abs(self.shifts_px).max())

    @cached_property
    def _expansion(self) -> tuple[FloatArray, FloatArray]:
        """One expansion in a wider basis, and the matrix that gives every shift's from it."""
        margin = (self._reach_px,) * 2
        functions = np.pad(BASIS.images(DIAMETER_PX)[self.terms], [(0, 0), margin, margin])
        radius = (functions.shape[-1] // 2 + 0.5) / DIAMETER_PX
        wide = Basis(radius, 2 * BASIS.highest_order, self.cycles_per_diameter + 0.5)
        moved = [wide.expand(np.roll(functions, s, (1, 2)), DIAMETER_PX) for s in self.shifts_px]
        return wide.images(DIAMETER_PX), np.concatenate(moved)

    def expand(self, windows: Windows, centre_px: IntArray) -> tuple[FloatArray, IntArray]:
        """Return (n, shifts, terms) coefficients near (n, 2) centres, and their (n, shifts, 2)."""
        centre_px = np.clip(centre_px, self._reach_px - REACH_PX, REACH_PX - self._reach_px)
        functions, shifting = self._expansion
        cut = windows.about(centre_px, functions.shape[-1]).reshape(len(centre_px), -1)
        coefficients = (cut @ functions.reshape(len(functions), -1).T) @ shifting.T
        places_px = centre_px[:, None] + self.shifts_px
        return coefficients.reshape(len(cut), len(self.shifts_px), -1), places_px

    def log_priors(self, places_px: IntArray) -> FloatArray:
        """Return the log prior that a particle's centre is at each of (..., 2) places."""
        variance = _SHIFT_SPREAD_PX**2
        density = -(places_px**2).sum(axis=-1) / (2 * variance) - np.log(2 * np.pi * variance)
        return density + np.log(self.cell_px2)


_NEIGHBOURS = np.mgrid[-1:2, -1:2].reshape(2, -1).T
_GRID = np.mgrid[-6:7, -6:7].reshape(2, -1).T
WIDE = Search(6.0, 28, _GRID[(np.hypot(*_GRID.T) <= 6) & (_GRID.sum(axis=1) % 2 == 0)], 2, 0.85)
COARSE = Search(7.0, 36, _NEIGHBOURS)
FINE = Search(BASIS.cycles_per_diameter, 54, _NEIGHBOURS)


class Fit(NamedTuple):
    """The class and (n, 2) place that fit windows best, and their log odds of a particle.

    `log_spread` is what a search of the nearest shifts misses of those: little, unless the particle
    is faint.
    """

    member_of: IntArray
    centre_px: IntArray
    log_odds: FloatArray
    log_spread: FloatArray

    @classmethod
    def unknown(cls, count: int) -> "Fit":
        return cls(np.zeros(count, np.intp), np.zeros((count, 2), np.intp), *np.zeros((2, count)))


class Matcher:
    """(k, n) classes made ready for one search. What their `shares` leave of 1 is noise.

    If they are `settled`, each window stays in its class, and only its pose is sought.
    """

    def __init__(
        self, search: Search, classes: FloatArray, shares: FloatArray, *, settled: bool = False
    ) -> None:
        self.search, self._settled = search, settled
        classes = classes[:, search.terms] * np.float32(search.strength)
        self._turned, self._power = search.rotations.of(classes), classes.T**2
        self._log_odds = np.log(shares / (1 - shares.sum()) / search.angles)

    def match(self, windows: Windows, last: Fit) -> tuple[Fit, Posterior, FloatArray]:
        """Return the new fit, the posterior if each holds a particle, and its coefficients."""
        search, local = self.search, self.search is not WIDE
        coefficients, places_px = search.expand(windows, last.centre_px * local)
        offsets = self._log_odds - windows.transfer_power[:, search.terms] @ self._power / 2
        if self._settled:
            offsets = np.where(np.arange(offsets.shape[1]) == last.member_of[:, None], 0, -np.inf)
        posterior = expectation(coefficients, self._turned, offsets, search.log_priors(places_px))
        best_px = places_px[np.arange(len(places_px)), posterior.best_shift]
        best = posterior.by_class.argmax(axis=1)
        if self._settled:
            fit = last._replace(centre_px=best_px)
        elif local:
            fit = Fit(best, best_px, posterior.log_ratio + last.log_spread, last.log_spread)
        else:
            window = posterior.window
            near = np.abs(places_px[window, posterior.shift] - best_px[window]).max(axis=1) <= 1
            held = np.bincount(window, near * posterior.belief.sum(axis=1))
            fit = Fit(best, best_px, posterior.log_ratio, -np.log(held))
        return fit, posterior, coefficients


def in_blocks(rows: IntArray) -> list[IntArray]:
    """Split rows into blocks whose likelihoods stay in the cache."""
    return [rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE)]
