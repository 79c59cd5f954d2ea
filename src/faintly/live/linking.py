"""Join pieces of steady motion into tracks, by sparse assignment.

A join is scored by the log of the odds that one object made both pieces. Between them it may have
run on, paused, stopped, started or reversed, and it should be as bright and as long as before.
Frames in which it was missed count against the join, unless something else hid it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from faintly.live.paths import LEAST_SCORE, position_variance
from faintly.live.spots import Size, places
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

_END_SPOTS = 8
_LONGEST_GAP = 80
_REAL = 18.0  # the evidence that a track needs
_NEW_OBJECT = -13.0  # the log of the chance that one track ends as another starts, a square sigma


class Scope(NamedTuple):
    """What linking knows of the movie. Positions are drift-corrected."""

    size: Size
    max_step_px: float
    wander_px: float
    shape: tuple[int, ...]
    drift_px: FloatArray
    blank: BoolArray  # frames in which nothing could be seen


class _Ends(NamedTuple):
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

    def take(self, index: IntArray) -> "_Ends":
        return _Ends._make(values[index] for values in self)


def link(spots: AnyArray, evidence: FloatArray, scope: Scope) -> AnyArray:
    """Return the spots that lie on tracks, in order, with `piece` now numbering the tracks."""
    spots = spots.copy()
    alone = (spots["piece"] < 0) & (evidence > 0)
    spots["piece"][alone] = spots["piece"].max(initial=0) + 1 + np.arange(alone.sum())
    evidence = evidence.astype(float)
    if (spots["piece"] >= 0).any():
        cover = Cover(spots[spots["piece"] >= 0], scope)
        # Long pieces go first: the scraps that a crossing leaves belong to neither object.
        for fewest, margin in ((5, 4.0), (3, 2.0), (1, 0.0), (1, 0.0)):
            _join(spots, evidence, cover, scope, fewest, margin)
            _fill_gaps(spots, evidence, scope)
        _reopen_encounters(spots, scope)
        for fewest in (3, 1):
            _join(spots, evidence, cover, scope, fewest, 0.0)
        _fill_gaps(spots, evidence, scope)
    order, starts = _in_order(spots)
    counts = np.diff(starts)
    real = _sums(evidence[order], starts) >= _REAL
    real &= (counts >= min(3, len(scope.blank))) & ~_is_blemish(spots[order], starts, scope)
    tracks = spots[order[np.repeat(real, counts)]]
    tracks["piece"] = np.repeat(np.arange(real.sum()), counts[real])
    return tracks


def _is_blemish(spots: AnyArray, starts: IntArray, scope: Scope) -> BoolArray:
    """Mark misfits of the background: faint and briefly standing, or always on a fixed object."""
    counts, place = np.diff(starts), places(spots)
    middle = np.repeat(_sums(place, starts) / counts, counts)
    stands = _sums(np.abs(place - middle), starts) / counts < 0.7 * scope.size.width_px
    faint = _sums(np.minimum(spots["score"], 8) + 8 * spots["fixed"], starts) / counts < 4.5
    ghost = np.zeros(len(spots), bool)
    if len(fixed := spots[spots["fixed"]]):
        index, ghost = Cover(fixed, scope).nearest(place, spots["frame"], 0.3 * spots["length"])
        ghost &= ~spots["fixed"] & (spots["height"] < 0.6 * fixed["height"][index])
    brief = counts < 0.4 * min(len(scope.blank), 100)
    return (stands & faint & brief) | (_sums(ghost, starts) > 0.8 * counts)


def _reopen_encounters(spots: AnyArray, scope: Scope) -> None:
    """Cut both tracks where one hid another, to join them again by how they came and went."""
    order, _ = _in_order(spots)
    ordered = spots[order]
    gap = np.diff(ordered["frame"]) * (np.diff(ordered["piece"]) == 0)
    pair, frame, share = between(
        ordered["frame"][:-1], ordered["frame"][1:] * ((gap > 1) & (gap < 30))
    )
    one, two = ordered[pair], ordered[pair + 1]
    place = places(one) + share * (places(two) - places(one))
    index, near = Cover(ordered, scope).nearest(place, frame, one["length"] * 0.6)
    other = ordered[index]
    near &= ~other["fixed"] & (other["height"] < 1.7 * (one["height"] + two["height"]))
    if not near.any():
        return
    cut = np.diff(ordered["piece"], prepend=-1) != 0
    cut[pair[near] + 1] = cut[index[near]] = True
    spots["piece"][order] = np.cumsum(cut)
    spots["piece"][order[index[near]]] = -1


def _in_order(spots: AnyArray) -> tuple[IntArray, IntArray]:
    """Return the spots on pieces by piece and frame, and the bounds of each piece among them."""
    used = np.flatnonzero(spots["piece"] >= 0)
    order = used[np.lexsort((spots["frame"][used], spots["piece"][used]))]
    return order, np.flatnonzero(np.diff(spots["piece"][order], prepend=-1, append=-1))


def _sums(values: FloatArray, starts: IntArray) -> FloatArray:
    return np.diff(np.concatenate([[0], np.cumsum(values)])[starts])


def _space_time(place: AnyArray, frame: AnyArray) -> FloatArray:
    """Return points for a tree in which only those of one frame are near each other."""
    return np.column_stack([place.real, place.imag, frame * 1e4])


class Cover:
    """Tells where an object could have been without being seen."""

    def __init__(self, spots: AnyArray, scope: Scope) -> None:
        self._spots, self._blank = spots, scope.blank
        self._tree = KDTree(_space_time(places(spots), spots["frame"]), balanced_tree=False)

    def nearest(
        self, place: AnyArray, frame: IntArray, length: FloatArray
    ) -> tuple[IntArray, BoolArray]:
        """Return the nearest spot in each frame, and whether an object there would touch it."""
        distance, index = self._tree.query(_space_time(place, frame), distance_upper_bound=99)
        index = index.clip(0, len(self._spots) - 1)
        return index, distance < 0.65 * (length + self._spots["length"][index])

    def hides(
        self, place: AnyArray, frame: IntArray, length: FloatArray, light: FloatArray
    ) -> BoolArray:
        index, near = self.nearest(place, frame, length)
        return self._blank[frame] | (near & (np.log(self._spots["height"][index]) > light - 0.4))


def _join(
    spots: AnyArray, evidence: FloatArray, cover: Cover, scope: Scope, fewest: int, margin: float
) -> None:
    order, starts = _in_order(spots)
    counts, ordered = np.diff(starts), spots[order]
    chosen = np.flatnonzero(counts >= fewest)
    if len(chosen) < 2:
        return
    tails = _ends(ordered, starts[chosen + 1] - 1, counts[chosen], -1, scope)
    heads = _ends(ordered, starts[chosen], counts[chosen], 1, scope)
    before, after = _neighbours(tails, heads, scope)
    tail, head = tails.take(before), heads.take(after)
    doubt = 0.35 * np.maximum(_REAL - 6 - _sums(evidence[order], starts)[chosen], 0)
    odds = _motion_odds(tail, head, scope) + _likeness(tail, head)
    # The longer the gap, the more chances a scrap has had to turn up.
    odds -= _NEW_OBJECT + margin
    odds -= (doubt[before] + doubt[after]) * (0.8 + 0.2 * (head.frame - tail.frame))
    odds -= 3 * (_at_border(tails, 1, scope)[before] * 1.0 + _at_border(heads, -1, scope)[after])
    likely = np.flatnonzero(odds > 0)
    odds = odds[likely] - _missing_cost(tail.take(likely), head.take(likely), cover)
    before, after, odds = before[likely][odds > 0], after[likely][odds > 0], odds[odds > 0]
    made = _assign(before, after, odds, len(chosen))
    before, after = chosen[before[made]], chosen[after[made]]
    # A join that could hardly be chance adds to the evidence; a far-fetched one takes from it.
    evidence[order[starts[after]]] += np.clip(odds[made] + margin - 6, -5, 3)
    joins = sparse.coo_array((np.ones(len(before)), (before, after)), shape=(len(counts),) * 2)
    spots["piece"][order] = np.repeat(connected_components(joins, directed=False)[1], counts)


def _assign(rows: IntArray, columns: IntArray, gain: FloatArray, count: int) -> BoolArray:
    """Mark the pairs with the greatest total gain that use no row and no column twice."""
    spare, top = np.arange(count), gain.max(initial=0) + 1
    costs = np.concatenate([top - gain, np.full(count, top)])
    where = np.concatenate([rows, spare]), np.concatenate([columns, count + spare])
    matrix = sparse.csr_array((costs, tuple(part.astype(np.int32) for part in where)))
    return min_weight_full_bipartite_matching(matrix)[1][rows] == columns


def _ends(spots: AnyArray, end: IntArray, counts: IntArray, inward: int, scope: Scope) -> _Ends:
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
    return _Ends(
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


def _neighbours(tails: _Ends, heads: _Ends, scope: Scope) -> tuple[IntArray, IntArray]:
    """Return the pairs of a tail and a later head that are close enough to be worth scoring."""
    reach = 5 * scope.max_step_px + 3 * scope.size.length_px
    pace = 2 * reach / _LONGEST_GAP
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
    order = np.lexsort((after[keep], before[keep]))
    return before[keep][order], after[keep][order]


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


def _motion_odds(tail: _Ends, head: _Ends, scope: Scope) -> FloatArray:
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


def _likeness(tail: _Ends, head: _Ends) -> FloatArray:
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


def _at_border(ends: _Ends, onward: int, scope: Scope) -> BoolArray:
    """Mark the ends whose next steps lead out of the field, which explains them."""
    drift = scope.drift_px[ends.frame]
    ahead = ends.place + 1.5 * onward * ends.velocity + drift[:, 0] + 1j * drift[:, 1]
    height, width = scope.shape
    return (
        (ahead.real < 0) | (ahead.imag < 0) | (ahead.real > width - 1) | (ahead.imag > height - 1)
    )


def between(first: IntArray, last: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    """List the frames strictly between each pair: which pair, the frame, and how far along."""
    missing = np.maximum(last - first - 1, 0)
    pair = np.repeat(np.arange(len(first)), missing)
    step = np.arange(len(pair)) - np.repeat(np.cumsum(missing) - missing, missing) + 1
    return pair, first[pair] + step, step / (missing[pair] + 1)


def _missing_cost(tail: _Ends, head: _Ends, cover: Cover) -> FloatArray:
    pair, frame, share = between(tail.frame, head.frame)
    place = tail.place[pair] + share * (head.place - tail.place)[pair]
    length, light = np.maximum(tail.length, head.length), np.minimum(tail.light, head.light)
    hidden = cover.hides(place, frame, length[pair], light[pair])
    missed = np.bincount(pair[~hidden], minlength=len(length))
    score = np.minimum(np.minimum(tail.score, head.score), 20)
    each = -np.log(0.04 + 0.9 / (1 + np.exp(1.2 * (score - LEAST_SCORE - 1))))
    # Misses come in runs when the focus wanders.
    return np.minimum(missed * each, 2 + 0.45 * missed) + 0.02 * (head.frame - tail.frame)


def _fill_gaps(spots: AnyArray, evidence: FloatArray, scope: Scope) -> None:
    """Give each gap the loose spots and scraps that lie along it, and drop the merged ones."""
    order, starts = _in_order(spots)
    ordered, counts = spots[order], np.diff(starts)
    long = np.repeat(counts >= 5, counts)
    last = np.where((np.diff(ordered["piece"]) == 0) & long[1:], ordered["frame"][1:], 0)
    pair, frame, share = between(ordered["frame"][:-1], last)
    loose = np.concatenate([np.flatnonzero(spots["piece"] == -1), order[~long]])
    if not len(pair) or not len(loose):
        return
    one, two = ordered[pair], ordered[pair + 1]
    place = places(one) + share * (places(two) - places(one))
    tree = KDTree(_space_time(places(spots[loose]), spots["frame"][loose]), balanced_tree=False)
    distance, index = tree.query(_space_time(place, frame), distance_upper_bound=99)
    near = np.flatnonzero(distance < 0.25 * (one["length"] + two["length"]) + scope.size.sigma_px)
    near = near[
        spots["height"][loose[index[near]]] > 0.3 * np.minimum(one["height"], two["height"])[near]
    ]
    near = near[np.argsort(distance[near], kind="stable")]
    found, first, claims = np.unique(loose[index[near]], return_index=True, return_counts=True)
    near = near[first]
    merged = spots["height"][found] > 1.6 * np.maximum(one["height"], two["height"])[near]
    spots["piece"][found] = np.where(merged | (claims > 1), -2, one["piece"][near])
    evidence[found] = np.maximum(evidence[found], 0)
