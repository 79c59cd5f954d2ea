"""Join pieces of steady motion into tracks by sparse assignment, and keep the real ones."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from faintly.live.detection.spots import places
from faintly.live.linking.joining import LONGEST_GAP, ends_of, join_odds, neighbours
from faintly.live.linking.pieces import Lookup, Scope, gaps_in, in_order, sums
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

_STRETCH_SPOTS = 120_000  # a longer movie is linked in overlapping stretches of time
_BATCH_PAIRS = 3000
_REAL = 18.0  # the evidence that a track needs
_LOOSE, _MERGED = -1, -2  # in place of a piece's number


def link(spots: AnyArray, evidence: FloatArray, scope: Scope) -> AnyArray:
    """Return the spots that lie on tracks, in order, with `piece` now numbering the tracks.

    The arguments' pieces and evidence are changed in place.
    """
    alone = (spots["piece"] == _LOOSE) & (evidence > 0)
    spots["piece"][alone] = spots["piece"].max(initial=0) + 1 + np.arange(alone.sum())
    frames = len(scope.blank)
    step = max(_STRETCH_SPOTS * frames // max(len(spots), 1), 2 * LONGEST_GAP)
    for start in range(0, frames, step):
        chosen = np.flatnonzero(
            (spots["frame"] >= start - LONGEST_GAP) & (spots["frame"] < start + step)
        )
        stretch, weights = spots[chosen], evidence[chosen]
        _link_stretch(stretch, weights, scope)
        unused = spots["piece"].max(initial=0) + 1
        spots["piece"][chosen] = _carried_on(stretch, spots["piece"][chosen], start, unused)
        evidence[chosen] = weights
    order, starts = in_order(spots)
    counts = np.diff(starts)
    real = (sums(evidence[order], starts) >= _REAL) & (counts >= min(3, frames))
    real &= ~_is_blemish(spots[order], starts, scope)
    tracks = spots[order[np.repeat(real, counts)]]
    tracks["piece"] = np.repeat(np.arange(real.sum()), counts[real])
    return tracks


def _link_stretch(spots: AnyArray, evidence: FloatArray, scope: Scope) -> None:
    _drop_glare(spots, scope)
    if not (spots["piece"] >= 0).any():
        return
    cover = Lookup(spots[spots["piece"] >= 0])
    # Long pieces go first: the scraps that a crossing leaves belong to neither object.
    for fewest, margin in ((5, 4.0), (3, 2.0), (1, 0.0), (1, 0.0)):
        _join(spots, evidence, cover, scope, fewest, margin)
        _fill_gaps(spots, evidence, scope)
    _reopen_encounters(spots)
    for fewest in (3, 1):
        _join(spots, evidence, cover, scope, fewest, 0.0)
    _fill_gaps(spots, evidence, scope)


def _carried_on(stretch: AnyArray, before: IntArray, start: int, unused: int) -> IntArray:
    """Number a stretch's tracks so that those which began before `start` keep their numbers."""
    order, starts = in_order(stretch)
    firsts = order[starts[:-1]]
    numbers = unused + np.arange(len(firsts))
    old = np.flatnonzero((stretch["frame"][firsts] < start) & (before[firsts] >= 0))
    # Where an old track was cut, its earliest part is the one that goes back.
    old = old[np.argsort(stretch["frame"][firsts[old]], kind="stable")]
    kept, earliest = np.unique(before[firsts[old]], return_index=True)
    numbers[old[earliest]] = kept
    pieces = stretch["piece"].copy()
    pieces[order] = np.repeat(numbers, np.diff(starts))
    return pieces


def _join(
    spots: AnyArray, evidence: FloatArray, cover: Lookup, scope: Scope, fewest: int, margin: float
) -> None:
    """Join the pieces that have `fewest` spots or more, where the odds are above `margin`."""
    order, starts = in_order(spots)
    counts, ordered = np.diff(starts), spots[order]
    chosen = np.flatnonzero(counts >= fewest)
    if len(chosen) < 2:
        return
    tails = ends_of(ordered, starts[chosen + 1] - 1, counts[chosen], -1, scope)
    heads = ends_of(ordered, starts[chosen], counts[chosen], 1, scope)
    before, after = neighbours(tails, heads, scope, min(4 * fewest, 12))
    tail, head = tails.take(before), heads.take(after)
    doubt = 0.35 * np.maximum(_REAL - 6 - sums(evidence[order], starts)[chosen], 0)
    # The longer the gap, the more chances a scrap has had to turn up.
    handicap = margin + (doubt[before] + doubt[after]) * (0.8 + 0.2 * (head.frame - tail.frame))
    odds = join_odds(tail, head, handicap, cover, scope)
    before, after, odds = before[odds > 0], after[odds > 0], odds[odds > 0]
    made = _assign(before, after, odds, len(chosen))
    before, after = chosen[before[made]], chosen[after[made]]
    # A join that could hardly be chance adds to the evidence; a far-fetched one takes from it.
    evidence[order[starts[after]]] += np.clip(odds[made] + margin - 6, -5, 3)
    joins = sparse.coo_array((np.ones(len(before)), (before, after)), shape=(len(counts),) * 2)
    spots["piece"][order] = np.repeat(connected_components(joins, directed=False)[1], counts)


def _assign(rows: IntArray, columns: IntArray, gain: FloatArray, count: int) -> BoolArray:
    """Mark the pairs with the greatest total gain that use no row and no column twice."""
    # The solver's time grows with the square of the size, so unrelated pairs go in batches.
    graph = sparse.coo_array((gain, (rows, count + columns)), shape=(2 * count, 2 * count))
    group = connected_components(graph, directed=False)[1][rows]
    batch = (np.cumsum(np.bincount(group)) // _BATCH_PAIRS)[group]
    made = np.zeros(len(gain), bool)
    for pairs in (np.flatnonzero(batch == number) for number in np.unique(batch)):
        row, column = (np.unique(part[pairs], return_inverse=True)[1] for part in (rows, columns))
        spare, top = np.arange(row.max() + 1), gain[pairs].max() + 1
        costs = np.concatenate([top - gain[pairs], np.full(len(spare), top)])
        where = np.concatenate([row, spare]), np.concatenate([column, column.max() + 1 + spare])
        matrix = sparse.csr_array((costs, tuple(part.astype(np.int32) for part in where)))
        made[pairs] = min_weight_full_bipartite_matching(matrix)[1][row] == column
    return made


def _fill_gaps(spots: AnyArray, evidence: FloatArray, scope: Scope) -> None:
    """Give each gap the loose spots and scraps that lie along it, and drop the merged ones."""
    order, starts = in_order(spots)
    long = np.repeat(np.diff(starts) >= 5, np.diff(starts))
    ordered = spots[order[long]]
    before, frame, place = gaps_in(ordered)
    loose = np.concatenate([np.flatnonzero(spots["piece"] == _LOOSE), order[~long]])
    if not len(before) or not len(loose):
        return
    index, distance = Lookup(spots[loose]).nearest(place, frame)
    one, two, height = ordered[before], ordered[before + 1], spots["height"][loose[index]]
    fits = distance < 0.25 * (one["length"] + two["length"]) + scope.size.sigma_px
    fits &= height > 0.3 * np.minimum(one["height"], two["height"])
    merged = height > 1.6 * np.maximum(one["height"], two["height"])
    merged |= np.bincount(index, fits)[index] > 1
    found = loose[index[fits]]
    spots["piece"][found] = np.where(merged, _MERGED, one["piece"])[fits]
    evidence[found] = np.maximum(evidence[found], 0)


def _reopen_encounters(spots: AnyArray) -> None:
    """Cut both tracks where one hid another, to join them again by how they came and went."""
    order, _ = in_order(spots)
    ordered = spots[order]
    before, frame, place = gaps_in(ordered, longest=30)
    if not len(before):
        return
    index, distance = Lookup(ordered).nearest(place, frame)
    one, two, other = ordered[before], ordered[before + 1], ordered[index]
    met = (distance < 0.4 * one["length"] + 0.65 * other["length"]) & ~other["fixed"]
    met &= other["height"] < 1.7 * (one["height"] + two["height"])
    cut = np.diff(ordered["piece"], prepend=-1) != 0
    cut[before[met] + 1] = cut[index[met]] = True
    spots["piece"][order] = np.cumsum(cut)
    spots["piece"][order[index[met]]] = _LOOSE


def _drop_glare(spots: AnyArray, scope: Scope) -> None:
    """Drop the faint pieces that stand in the halo of a fixed object."""
    order, starts = in_order(spots)
    ordered, counts = spots[order], np.diff(starts)
    glare = sums(_near_fixed(ordered, lengths=2.5, share=0.03), starts) > 0.5 * counts
    glare &= _faintly_standing(ordered, starts, scope)
    spots["piece"][order[np.repeat(glare, counts)]] = _LOOSE


def _is_blemish(spots: AnyArray, starts: IntArray, scope: Scope) -> BoolArray:
    """Mark misfits of the background: faint and briefly standing, or always on a fixed object."""
    counts = np.diff(starts)
    brief = counts < 0.4 * min(len(scope.blank), 100)
    ghost = sums(_near_fixed(spots, lengths=0.85, share=0.6), starts) > 0.8 * counts
    return (
        ghost | (brief & _faintly_standing(spots, starts, scope)) | _in_wake(spots, starts, scope)
    )


def _in_wake(spots: AnyArray, starts: IntArray, scope: Scope) -> BoolArray:
    """Mark what lingers faintly by the path of a far brighter mover, which dents the background."""
    counts, width = np.diff(starts), scope.size.width_px
    points = np.column_stack([spots["x"], spots["y"]])
    first, last = points[starts[:-1]], points[starts[1:] - 1]
    travels = np.hypot(*(last - first).T) > 2 * width
    score, height = (sums(spots[name], starts) / counts for name in ("score", "height"))
    wake = ~travels & (score < 7) & (sums(spots["fixed"], starts) == 0)
    bright = np.repeat(travels & (score > 50), counts)
    if not wake.any() or not bright.any():
        return np.zeros(len(counts), bool)
    distance, index = KDTree(points[bright]).query((first + last)[wake] / 2)
    wake[wake] = (distance < 3 * width) & (height[wake] < 0.1 * spots["height"][bright][index])
    return wake


def _faintly_standing(spots: AnyArray, starts: IntArray, scope: Scope) -> BoolArray:
    counts, place = np.diff(starts), places(spots)
    middle = np.repeat(sums(place, starts) / counts, counts)
    stands = sums(np.abs(place - middle), starts) / counts < 0.7 * scope.size.width_px
    return stands & (
        sums(np.minimum(spots["score"], 8) + 8 * spots["fixed"], starts) < 4.5 * counts
    )


def _near_fixed(spots: AnyArray, *, lengths: float, share: float) -> BoolArray:
    """Mark the spots within some lengths of a fixed object, and below a share of its height."""
    near, fixed, free = np.zeros(len(spots), bool), spots[spots["fixed"]], spots[~spots["fixed"]]
    if len(fixed):
        index, distance = Lookup(fixed).nearest(places(free), free["frame"])
        close = distance < lengths * fixed["length"][index]
        near[~spots["fixed"]] = close & (free["height"] < share * fixed["height"][index])
    return near
