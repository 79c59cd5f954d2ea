"""Join nodes into tracklets and tracklets into tracks, surest first, by sparse assignment."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from faintly.live.linking.joins import candidates, join_odds
from faintly.live.linking.nodes import LOOSE, Lookup, around, gaps_in, in_order
from faintly.live.linking.tracklets import Ends, Scope, Tracklets
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray


class Round(NamedTuple):
    fewest_nodes: int  # in a tracklet that takes part
    longest_gap: int  # in frames
    least_odds: float  # a log


# These numbers were chosen on simulated movies and on the traced real data, also mirrored.
# Long tracklets go first: the scraps that a crossing leaves may belong to either object.
ROUNDS = [Round(1, 1, 3), Round(4, 12, 2), Round(1, 4, 1.5), Round(3, 48, -2), Round(1, 48, -3)]
_PLAIN_ODDS, _PLAIN_ROOM = 1.0, 0.7  # for steps that need no judging; room is in lengths
_UNLIKE = 0.3  # a change in the log of the height
_DOUBTFUL = 0.35  # the probability at which a node adds nothing to a track's evidence
_REAL = 2.5  # the evidence that a track needs
_BATCH_PAIRS = 3000

Judge = Callable[[Tracklets, Ends, Ends, IntArray, IntArray], FloatArray]


def link(nodes: AnyArray, scope: Scope, judge: Judge | None = None) -> AnyArray:
    """Return the nodes that lie on tracks, in order, with `tracklet` now numbering the tracks.

    Nodes that come with a tracklet's number stay together. Training passes its own `judge`.
    """
    if not len(nodes):
        return nodes
    nodes = nodes.copy()
    alone = nodes["tracklet"] == LOOSE
    nodes["tracklet"][alone] = nodes["tracklet"].max() + 1 + np.arange(alone.sum())
    tracklets = Tracklets(nodes, scope)
    _merge(nodes, *(nodes["tracklet"][ends] for ends in _plain_steps(tracklets, alone)))
    for step in ROUNDS:
        _join(tracklets, step, judge)
        if step.longest_gap == 1:
            _reopen_encounters(tracklets)
        _fill_gaps(nodes, scope)
    return _real(nodes, len(scope.unseen))


def _join(tracklets: Tracklets, step: Round, judge: Judge | None) -> None:
    order, bounds = in_order(tracklets.nodes)
    counts = np.diff(bounds)
    chosen = np.flatnonzero(counts >= step.fewest_nodes)
    if len(chosen) < 2:
        return
    tails, heads = tracklets.ends(order, bounds, chosen)
    before, after = candidates(tails, heads, tracklets.scope, step.longest_gap)
    if not len(before):
        return
    odds = (judge or join_odds)(tracklets, tails, heads, before, after)
    gain = odds - step.least_odds
    before, after, gain = before[gain > 0], after[gain > 0], gain[gain > 0]
    made = assign(before, after, gain, len(chosen))
    _merge(
        tracklets.nodes,
        *(
            tracklets.nodes["tracklet"][n]
            for n in (tails.node[before[made]], heads.node[after[made]])
        ),
    )


def _plain_steps(tracklets: Tracklets, alone: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the pairs of sure nodes, clear of all others, that lie where each other expects."""
    nodes, place, scope = tracklets.nodes, tracklets.place, tracklets.scope
    plain = alone & (nodes["odds"] > _PLAIN_ODDS) & (tracklets.room > _PLAIN_ROOM)
    before = np.flatnonzero(plain)
    ahead = place[before] + nodes["steps"][before, 3] * nodes["heading"][before]
    after, miss = tracklets.lookup.nearest(ahead, nodes["frame"][before] + 1)
    behind = place[after] + nodes["steps"][after, 2] * nodes["heading"][after]
    miss = np.maximum(miss, np.abs(behind - place[before]))
    fits = plain[after] & (miss < 0.25 * nodes["length"][before])
    fits &= np.abs(place[after] - place[before]) <= scope.max_step_px + scope.along_px
    fits &= np.diff(scope.stretch[nodes["frame"][[before, after]]], axis=0)[0] == 0
    return before[fits], after[fits]


def _reopen_encounters(tracklets: Tracklets) -> None:
    """Take a chain apart where its brightness leaps, as it does from one object to another."""
    nodes = tracklets.nodes
    order, bounds = in_order(nodes)
    earlier, later = around(order, bounds, 3)
    leaps = np.abs(np.log(nodes["height"][later] / nodes["height"][earlier])) > _UNLIKE
    cuts = leaps | np.roll(leaps, 1)
    cuts[bounds[:-1]] = True
    nodes["tracklet"][order] = np.cumsum(cuts) - 1


def _merge(nodes: AnyArray, before: IntArray, after: IntArray) -> None:
    joins = sparse.coo_array(
        (np.ones(len(before)), (before, after)), shape=(nodes["tracklet"].max() + 1,) * 2
    )
    nodes["tracklet"] = connected_components(joins, directed=False)[1][nodes["tracklet"]]


def assign(rows: IntArray, columns: IntArray, gain: FloatArray, count: int) -> BoolArray:
    """Mark the pairs with the greatest total gain that use no row and no column twice."""
    made = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    contested = np.flatnonzero(~made)
    # The solver's time grows with the square of the size, so unrelated pairs go in batches.
    graph = sparse.coo_array((gain, (rows, count + columns)), shape=(2 * count, 2 * count))
    group = connected_components(graph, directed=False)[1][rows[contested]]
    batch = (np.cumsum(np.bincount(group)) // _BATCH_PAIRS)[group]
    for pairs in (contested[batch == number] for number in np.unique(batch)):
        row, column = (np.unique(part[pairs], return_inverse=True)[1] for part in (rows, columns))
        spare, top = np.arange(row.max() + 1), gain[pairs].max() + 1
        costs = np.concatenate([top - gain[pairs], np.full(len(spare), top)])
        where = np.concatenate([row, spare]), np.concatenate([column, column.max() + 1 + spare])
        matrix = sparse.csr_array((costs, tuple(part.astype(np.int32) for part in where)))
        made[pairs] = min_weight_full_bipartite_matching(matrix)[1][row] == column
    return made


def _fill_gaps(nodes: AnyArray, scope: Scope) -> None:
    """Give each gap the nodes of the scraps that lie along it."""
    order, bounds = in_order(nodes)
    counts = np.diff(bounds)
    long = np.repeat(counts >= 6, counts)
    tracks, scraps = nodes.take(order[long]), order[~long]
    before, frame, place = gaps_in(tracks)
    if not len(before) or not len(scraps):
        return
    index, distance = Lookup(nodes.take(scraps)).nearest(place, frame)
    fits = np.flatnonzero(distance < 0.2 * tracks["length"][before] + 1.5 * scope.along_px)
    fits = fits[np.argsort(-distance[fits])]  # the nearest is written last
    nodes["tracklet"][scraps[index[fits]]] = tracks["tracklet"][before[fits]]


def _real(nodes: AnyArray, frames: int) -> AnyArray:
    """Keep of each track the stretch with the most evidence, if that is enough."""
    order, bounds = in_order(nodes)
    nodes, counts = nodes.take(order), np.diff(bounds)
    evidence = 1 / (1 + np.exp(-nodes["odds"].astype(float))) - _DOUBTFUL
    track = np.repeat(np.arange(len(counts)), counts)
    total = np.cumsum(evidence)
    lowest, highest = (
        np.repeat(extreme.reduceat(values, bounds[:-1]), counts) == values
        for extreme, values in ((np.minimum, total - evidence), (np.maximum, total))
    )
    first, last = np.zeros((2, len(counts)), int)
    first[track[lowest]], last[track[highest]] = np.flatnonzero(lowest), np.flatnonzero(highest)
    real = (total[last] - (total - evidence)[first] >= min(_REAL, 0.3 * frames)) & (last >= first)
    index = np.arange(len(nodes))
    nodes["tracklet"] = np.cumsum(real)[track] - 1
    return nodes.compress(real[track] & (index >= first[track]) & (index <= last[track]))
