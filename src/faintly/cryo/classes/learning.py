"""Learn classes from a sample of windows, with no reference.

The sample is split into folds, and each is aligned to classes made from the others. No window
meets its own noise, so noise cannot sustain a class. The classes change after every fold, which
converges in few passes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from faintly.cryo.classes.filtering import BASIS, DIAMETER_PX, Windows
from faintly.cryo.classes.matching import COARSE, FINE, WIDE, Fit, Matcher, Search, in_blocks
from faintly.cryo.classes.views import outlines_of
from faintly.model.arrays import BoolArray, FloatArray, IntArray

FOLDS = 8
_FIRST_AVERAGED = 512
_FIRST_NUDGE = 0.3  # how much of one window a new class starts with
_FEWEST_MEMBERS = 4  # a class with fewer is started again
_LEAST_NOISE = 0.02  # the share that is always left for it
# Picks that are not particles are seldom plain noise. So in the end a window is judged as if noise
# were this common at least, and must have a share of what a typical one has beyond plain log odds.
_USUAL_NOISE, _POOREST_FIT, _PLAIN_LOG_ODDS = 0.2, 0.25, 14.0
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

    `own_half` are the same classes as only that fold's half of the particles shows them. A window
    with under `least_log_odds` of holding a particle goes with the noise.
    """

    classes: FloatArray
    shares: FloatArray
    own_half: FloatArray
    least_log_odds: float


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


def _others(fold: int, *, in_half: bool = False) -> BoolArray:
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
    sums, fits = _first_sums(windows, fold, count, rng), Fit.unknown(len(fold))
    one_round = partial(_one_round, windows, fold, sums, fits, each)
    for search, restart in _ROUNDS:
        if search is WIDE:
            _recentre(sums)
        one_round(search, in_half=False)
        if restart:
            _restart_starved(sums, rng)
        advance()
    classes, shares = zip(*(sums.classes(_others(index)) for index in range(FOLDS)), strict=True)
    least_log_odds = _least_log_odds(fits.log_odds, float(np.mean(shares, axis=0).sum()))
    for _ in range(_HALF_ROUNDS):
        one_round(FINE, in_half=True)
        advance()
    own_half = [sums.classes(_others(index, in_half=True))[0] for index in range(FOLDS)]
    return References(np.array(classes), np.array(shares), np.array(own_half), least_log_odds)


def _least_log_odds(log_odds: FloatArray, share: float) -> float:
    """Return the log odds that a window needs, given the `share` that the classes took."""
    typical = np.median(np.append(log_odds[log_odds > 0], 0))
    inflated = logit(share) - logit(1 - _USUAL_NOISE)
    return float(max(inflated, 0) + _POOREST_FIT * max(typical - _PLAIN_LOG_ODDS, 0))


def _one_round(
    windows: Windows,
    fold: IntArray,
    sums: _Sums,
    fits: Fit,
    each: Callable[..., Iterable[Any]],
    search: Search,
    *,
    in_half: bool,
) -> None:
    """Renew each fold's sums in turn, and its windows' fits."""
    for index in range(FOLDS):
        matcher = Matcher(search, *sums.classes(_others(index, in_half=in_half)), settled=in_half)
        for total in sums.by_class:
            total[index] = 0
        blocks = in_blocks(np.flatnonzero(fold == index))
        parts = each(partial(_summed, matcher, windows, fits), blocks)
        for rows, (aligned, power, counts, fit) in zip(blocks, parts, strict=True):
            sums.windows[index][:, search.terms] += aligned
            sums.transfer_power[index] += power
            sums.counts[index] += counts
            for all_values, values in zip(fits, fit, strict=True):
                all_values[rows] = values


def _summed(
    matcher: Matcher, windows: Windows, fits: Fit, rows: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray, Fit]:
    some = windows[rows]
    fit, posterior, coefficients = matcher.match(some, Fit._make(values[rows] for values in fits))
    presence = expit(fit.log_odds).astype(np.float32)
    aligned = posterior.aligned_sums(coefficients, presence, matcher.search.rotations)
    belief = posterior.by_class * presence[:, None]
    return aligned, belief.T @ some.transfer_power, belief.sum(axis=0), fit


def _first_sums(windows: Windows, fold: IntArray, count: int, rng: np.random.Generator) -> _Sums:
    """Start every class from the round average, nudged towards one window."""
    some = windows[rng.permutation(len(fold))[: max(count, _FIRST_AVERAGED)]]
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
