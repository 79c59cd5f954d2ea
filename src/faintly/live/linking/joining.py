"""The log of the odds that one object made two pieces of steady motion.

Between them it may have run on, paused, stopped, started or reversed, and it should be as bright
and as long as before. Frames in which it was missed count against it, unless it was hidden.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from faintly.live.detection.spots import places
from faintly.live.linking.paths import LEAST_SCORE, position_variance
from faintly.live.linking.pieces import Lookup, Scope, between
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

_END_SPOTS = 8
_GAP_SAMPLES = 7
LONGEST_GAP = 80
_NEW_OBJECT = -13.0  # the log of the chance that one track ends as another starts, a square sigma


class Ends(NamedTuple):
    """The state at one end of each piece. Places and velocities are complex: x + iy."""

    frame: IntArray
    place: AnyArray
    velocity: AnyArray
    place_variance: FloatArray
    velocity_variance: FloatArray
    light: FloatArray
    light_variance: FloatArray
    length: FloatArray
    score: FloatArray

    def take(self, index: IntArray) -> "Ends":
        return Ends._make(values[index] for values in self)


def ends_of(spots: AnyArray, end: IntArray, counts: IntArray, inward: int, scope: Scope) -> Ends:
    """Fit a line to the last spots at one end of each piece, as far back as they keep to one."""
    back = np.arange(2 * _END_SPOTS)
    near = spots[end[:, None] + inward * np.minimum(back, counts[:, None] - 1)]
    there = back < counts[:, None]
    time = (near["frame"] - near["frame"][:, :1])[:, :_END_SPOTS].astype(float)
    place = (places(near) - places(near[:, :1]))[:, :_END_SPOTS]
    weight = (there / (position_variance(near, scope.size) + (1 + back) * scope.wander_px**2))[
        :, :_END_SPOTS
    ]
    prior = (0.35 * scope.max_step_px) ** -2
    w, wt, wtt, wp, wtp, wpp = (
        np.cumsum(weight * term, axis=1)
        for term in (1, time, time * time, place, time * place, np.abs(place) ** 2)
    )
    determinant = w * (wtt + prior) - wt * wt
    velocity, offset = (
        (w * wtp - wt * wp) / determinant,
        ((wtt + prior) * wp - wt * wtp) / determinant,
    )
    misfit = wpp - (offset * wp.conj() + velocity * wtp.conj()).real
    pick = (
        np.arange(len(end)),
        (misfit < 8 + 3 * back[:_END_SPOTS]).cumprod(axis=1).sum(axis=1).clip(1) - 1,
    )
    seen = there.sum(axis=1)
    light, length, score = (
        np.sort(np.where(there, values, np.inf), axis=1)[np.arange(len(end)), (seen - 1) // 2]
        for values in (np.log(near["height"]), near["length"], near["score"])
    )
    return Ends(
        near["frame"][:, 0],
        places(near[:, 0]) + offset[pick],
        velocity[pick],
        ((wtt + prior) / determinant)[pick] + (0.05 * length) ** 2,
        (w / determinant)[pick],
        light,
        (1.5 / score**2 + 0.06) / seen + 0.006,
        length,
        score,
    )


def neighbours(tails: Ends, heads: Ends, scope: Scope, steps: int) -> tuple[IntArray, IntArray]:
    """Return the pairs of a tail and a later head that are close enough to be worth scoring."""
    reach = steps * scope.max_step_px + 3 * scope.size.length_px
    pace = 2 * reach / LONGEST_GAP
    one, two = (
        KDTree(np.column_stack([ends.place.real, ends.place.imag, ends.frame * pace + lead]))
        for ends, lead in ((tails, reach), (heads, 0))
    )
    pairs = one.sparse_distance_matrix(two, reach, p=np.inf, output_type="ndarray")
    before, after = pairs["i"], pairs["j"]
    gap = heads.frame[after] - tails.frame[before]
    distance = np.abs(heads.place[after] - tails.place[before])
    # Only an object that is surely there is worth a long wait.
    sure = np.minimum(tails.light_variance[before], heads.light_variance[after]) < 0.05
    keep = (
        (gap > 0) & (distance < gap * scope.max_step_px + scope.size.sigma_px) & (sure | (gap < 6))
    )
    # Far apart, they must at least be on course for each other.
    ahead = tails.place[before] + gap * tails.velocity[before]
    keep &= (distance < 4 * scope.max_step_px) | (np.abs(heads.place[after] - ahead) < distance)
    order = np.lexsort((after[keep], before[keep]))
    return before[keep][order], after[keep][order]


def join_odds(
    tail: Ends, head: Ends, handicap: FloatArray, cover: Lookup, scope: Scope
) -> FloatArray:
    """Return the log odds that each head goes on from its tail, less a handicap."""
    odds = _motion_odds(tail, head, scope) + _likeness(tail, head) - _NEW_OBJECT - handicap
    odds -= 3.0 * _at_border(tail, 1, scope) + 3.0 * _at_border(head, -1, scope)
    likely = np.flatnonzero(odds > 0)
    odds[likely] -= _missing_cost(tail.take(likely), head.take(likely), cover, scope)
    return odds


def _density(offset: AnyArray, variance: FloatArray | float) -> FloatArray:
    """A round, heavy-tailed density in the plane."""
    return (1 + np.abs(offset) ** 2 / (6 * variance)) ** -4 / (2 * np.pi * variance)


def _on_segment(
    place: AnyArray, start: AnyArray, stop: AnyArray, variance: FloatArray
) -> FloatArray:
    """The density of a place that lies anywhere between two others, give or take an error."""
    span = stop - start
    share = ((place - start) * span.conj()).real / (np.abs(span) ** 2 + 1e-9)
    off = place - start - share.clip(0, 1) * span
    return _density(off, variance) / (1 + np.abs(span) / np.sqrt(2 * np.pi * variance))


def _motion_odds(tail: Ends, head: Ends, scope: Scope) -> FloatArray:
    """Return the log density of the head's state given the tail's, over that of a new object."""
    sigma, gap = scope.size.sigma_px, head.frame - tail.frame
    moved, old, new = head.place - tail.place, tail.velocity, head.velocity
    any_speed, creep = (0.35 * scope.max_step_px) ** 2, (0.12 * sigma) ** 2
    both = tail.velocity_variance + head.velocity_variance
    mean = (old * head.velocity_variance + new * tail.velocity_variance) / both
    bend = creep + 0.002 * np.maximum(np.abs(old), np.abs(new)) ** 2
    error = tail.place_variance + head.place_variance + gap * (creep + scope.wander_px**2)

    stands = _density(new, head.velocity_variance + creep)
    runs = _density(new, head.velocity_variance + any_speed)
    fresh = 0.5 * stands + 0.5 * runs
    same = _density(new - old, both + bend * np.minimum(gap + 3, 12)) / fresh
    reverses = _density(new + old, both + creep + 0.04 * np.abs(old) ** 2)
    switches = (0.4 * stands + 0.2 * reverses + 0.4 * runs) / fresh

    steady = error + gap**2 * (tail.velocity_variance * head.velocity_variance / both + bend / 2)
    loose = error + gap**2 * (both / 4 + bend / 2)
    changed = 1 - 0.93 ** (gap + 1)
    total = (1 - changed) * same * _density(moved - gap * mean, steady)
    total += 0.3 * changed * same * _on_segment(moved, 0 * mean, gap * mean, steady)
    total += 0.6 * changed * switches * _on_segment(moved, gap * old, gap * new, loose)
    for wander in (any_speed, 3 * sigma**2):
        total += 0.05 * changed * _density(moved, error + gap * wander)
    return np.log(total * sigma**2 + 1e-300)


def _likeness(tail: Ends, head: Ends) -> FloatArray:
    """Return the log odds, from brightness and length, that two pieces are of one object."""
    variance = tail.light_variance + head.light_variance
    odds = np.zeros(len(variance))
    for change, spread, usual in (
        (head.light - tail.light, variance, 0.4),
        (np.log(head.length / tail.length), 1.5 * variance, 0.15),
    ):
        alike = np.sqrt(1 + usual / spread) * np.exp(
            change**2 * (1 / (spread + usual) - 1 / spread) / 2
        )
        odds += np.log(0.04 + 0.96 * alike)
    return odds


def _at_border(ends: Ends, onward: int, scope: Scope) -> BoolArray:
    """Mark the ends whose next steps lead out of the field, which explains them."""
    drift = scope.drift_px[ends.frame]
    ahead = ends.place + 1.5 * onward * ends.velocity + drift[:, 0] + 1j * drift[:, 1]
    height, width = scope.shape
    return (
        (ahead.real < 0) | (ahead.imag < 0) | (ahead.real > width - 1) | (ahead.imag > height - 1)
    )


def _missing_cost(tail: Ends, head: Ends, cover: Lookup, scope: Scope) -> FloatArray:
    # A few frames of a long gap show how much of it is hidden.
    missing = head.frame - tail.frame - 1
    sampled = np.minimum(missing, _GAP_SAMPLES)
    pair, _, share = between(0 * sampled, sampled + 1)
    frame = np.rint(tail.frame[pair] + share * (missing[pair] + 1)).astype(int)
    place = tail.place[pair] + share * (head.place - tail.place)[pair]
    length, light = np.maximum(tail.length, head.length), np.minimum(tail.light, head.light)
    hidden = cover.hides(place, frame, length[pair], light[pair]) | scope.blank[frame]
    missed = np.bincount(pair[~hidden], minlength=len(length)) * missing / np.maximum(sampled, 1)
    score = np.minimum(np.minimum(tail.score, head.score), 20)
    each = -np.log(0.04 + 0.9 / (1 + np.exp(1.2 * (score - LEAST_SCORE - 1))))
    # Misses come in runs when the focus wanders.
    return np.minimum(missed * each, 2 + 0.45 * missed) + 0.02 * (head.frame - tail.frame)
