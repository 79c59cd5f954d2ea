"""Learn classes from a sample of windows, with no reference.

The sample is split into folds, and each is aligned to classes made from the others (cross-validated
EM; Shinozaki and Ostendorf, 2008). No window meets its own noise, so noise cannot sustain a class.
The classes change after every fold, which converges in few passes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import ndimage

from faintly.cryo.classes.filtering import BASIS, DIAMETER_PX, Windows
from faintly.cryo.classes.matching import AT_ONCE, COARSE, FINE, WIDE, Matcher, Place, Search
from faintly.cryo.classes.views import outlines_of
from faintly.model.arrays import BoolArray, FloatArray, IntArray

FOLDS = 8
_FIRST_NUDGE = 0.3  # how much of one window a new class starts with
_FEWEST_MEMBERS = 4  # a class with fewer is started again
_LEAST_NOISE = 0.02  # the share that is always left for it
# Each round's search, and whether starved classes start again after it.
_ROUNDS = (
    *((search, True) for search in (WIDE, COARSE, COARSE, COARSE) * 3),
    *((search, False) for search in (WIDE, COARSE, FINE, FINE, FINE)),
)
_HALF_ROUNDS = 2
ROUNDS = len(_ROUNDS) + _HALF_ROUNDS


@dataclass(frozen=True, eq=False)
class References:
    """For each fold, (folds, k, n) classes to choose among and their (folds, k) shares.

    `own_half` are the same classes as only that fold's half of the particles shows them.
    """

    classes: FloatArray
    shares: FloatArray
    own_half: FloatArray


@dataclass(frozen=True, eq=False)
class _Sums:
    """Each fold's aligned `windows` and their `transfer_power`, (folds, k, n), and `counts`."""

    windows: FloatArray
    transfer_power: FloatArray
    counts: FloatArray
    sizes: FloatArray

    @property
    def by_class(self) -> tuple[FloatArray, ...]:
        return self.windows, self.transfer_power, self.counts

    def classes(self, folds: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return the Wiener-filtered classes of some folds, and their shares."""
        weight = self.transfer_power[folds].sum(axis=0) + np.float32(0.5)
        means = self.windows[folds].sum(axis=0) / weight
        signal = np.maximum((means**2 - 1 / weight) @ _neighbourhoods(), 0)
        means *= signal / (signal + 1 / weight)
        counts = self.counts[folds].sum(axis=0) + 0.01
        return means, counts / max(self.sizes[folds].sum(), counts.sum() / (1 - _LEAST_NOISE))


def others(fold: int, *, in_half: bool = False) -> BoolArray:
    """Mark the other folds. The even folds are one half, and the odd folds the other."""
    apart = np.arange(FOLDS) - fold
    return (apart != 0) & ((apart % 2 == 0) | (not in_half))


def learn_classes(
    windows: Windows,
    fold: IntArray,
    count: int,
    *,
    each: Callable[..., Iterable[Any]] = map,
    advance: Callable[[], None] = lambda: None,
) -> References:
    """Learn `count` classes. `each` maps a function over blocks, and `advance` follows a round."""
    rng = np.random.default_rng(0)
    place = Place.unknown(len(fold))
    sums = _first_sums(windows, fold, count, rng)

    def one_round(search: Search, *, in_half: bool = False) -> None:
        for index in range(FOLDS):
            rows = np.flatnonzero(fold == index)
            blocks = [rows[start : start + AT_ONCE] for start in range(0, len(rows), AT_ONCE)]
            classes, shares = sums.classes(others(index, in_half=in_half))
            matcher = Matcher(search, classes, shares)
            parts = each(partial(_summed, matcher, windows, place), blocks)
            for total in sums.by_class:
                total[index] = 0
            for block, (aligned, power, counts, found) in zip(blocks, parts, strict=True):
                sums.windows[index][:, search.terms] += aligned
                sums.transfer_power[index] += power
                sums.counts[index] += counts
                place.centre_px[block], place.log_spread[block] = found
        advance()

    for search, restart in _ROUNDS:
        if search is WIDE:
            _recentre(sums)
        one_round(search)
        if restart:
            _restart_starved(sums, rng)
    classes, shares = zip(*(sums.classes(others(index)) for index in range(FOLDS)), strict=True)
    for _ in range(_HALF_ROUNDS):
        one_round(FINE, in_half=True)
    own_half = [sums.classes(others(index, in_half=True))[0] for index in range(FOLDS)]
    return References(np.array(classes), np.array(shares), np.array(own_half))


def _summed(
    matcher: Matcher, windows: Windows, place: Place, rows: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray, Place]:
    some = windows[rows]
    match = matcher.match(some, Place(place.centre_px[rows], place.log_spread[rows]))
    rotations = matcher.search.rotations
    aligned = match.posterior.aligned_sums(match.coefficients, match.presence, rotations)
    belief = match.posterior.by_class * match.presence[:, None].astype(np.float32)
    return aligned, belief.T @ some.transfer_power, belief.sum(axis=0), match.place


def _first_sums(windows: Windows, fold: IntArray, count: int, rng: np.random.Generator) -> _Sums:
    """Start every class from the round average, nudged towards one window."""
    some = windows[rng.permutation(len(fold))[: max(count, 4 * AT_ONCE)]]
    centred = BASIS.expand(some.pixels, DIAMETER_PX)
    average = centred.mean(axis=0) * (BASIS.orders == 0)
    classes = average + _FIRST_NUDGE * (centred[np.arange(count) % len(centred)] - average)
    sizes = np.bincount(fold, minlength=FOLDS).astype(np.float32)
    counts = np.repeat(0.9 * sizes[:, None] / count, count, axis=1)
    power = counts[..., None] * np.ones_like(average)
    return _Sums(power * classes, power, counts, sizes)


def _restart_starved(sums: _Sums, rng: np.random.Generator) -> None:
    """Give each starved class half of the largest, and push the two apart."""
    counts = sums.counts.sum(axis=0)
    starved = np.flatnonzero(counts < max(_FEWEST_MEMBERS, 0.15 * counts.mean()))
    for new in starved:
        largest = sums.counts.sum(axis=0).argmax()
        for total in sums.by_class:
            total[:, [new, largest]] = total[:, largest, None] / 2
        push = 0.2 * rng.standard_normal(len(BASIS.orders), np.float32)
        sums.windows[:, [new, largest]] += np.outer([1, -1], push) * sums.transfer_power[:, [new]]


def _recentre(sums: _Sums) -> None:
    """Move each class's outline to the middle, since alignment alone leaves the origin free."""
    drawn = BASIS.draw(sums.classes(np.ones(FOLDS, bool))[0], DIAMETER_PX)
    for index, outline in enumerate(outlines_of(drawn, DIAMETER_PX)):
        move_px = len(outline) // 2 - np.array(ndimage.center_of_mass(outline))
        if np.hypot(*move_px) > 0.5:
            images = BASIS.draw(sums.windows[:, index], DIAMETER_PX)
            moved = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(images), (0, *move_px))).real
            sums.windows[:, index] = BASIS.expand(moved, DIAMETER_PX)


@cache
def _neighbourhoods() -> FloatArray:
    """Return the (n, n) weights that pool each term's power with that of its like."""
    cycles, order = BASIS.frequencies, np.abs(BASIS.orders)
    apart = (cycles[:, None] - cycles) ** 2 + ((order[:, None] - order) / 1.0) ** 2
    weights = np.exp(-apart / 2)
    weights[weights < 1e-3] = 0
    return (weights / weights.sum(axis=0)).astype(np.float32)
