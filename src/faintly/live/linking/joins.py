"""The odds that one object made two tracklets, from a small network trained on simulations.

It weighs the motion on both sides of the gap, brightness, length, the place across the axon, and
what lies in the gap. Time has no direction in it: each pair is judged forwards and backwards.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from faintly.core.jit import kernel
from faintly.core.network import run_network
from faintly.core.peaks import inset_px
from faintly.live.linking.nodes import HORIZONS_FRAMES, Lookup, between, places
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

WEIGHTS = Path(__file__).parents[1] / "weights" / "joiner.onnx"
# The shipped weights were trained with these values. Lengths are in units of the scope's.
_RECENT_NODES, _EARLIER_NODES = 8, 40
_GAP_SAMPLES = 5
_GAP_PER_NODE = 3  # frames that may be bridged, for each node of the shorter tracklet
_SLACK, _STANDING = 5.0, 0.5
_LONGEST_UNSEEN = 15  # frames in plain view, whatever the odds
_BATCH_PAIRS = 10_000
_AHEAD = HORIZONS_FRAMES[3:]


class Scope(NamedTuple):
    """What linking knows of the movie. Positions are drift-corrected."""

    along_px: float  # the unit of length along an axon: a pixel of the kymograph network's
    across_px: float  # and the one across it
    max_step_px: float
    shape: tuple[int, ...]
    drift_px: FloatArray
    unseen: BoolArray  # frames that are blank or left out
    stretch: IntArray  # for each frame, how many stops in the recording came before


class Ends(NamedTuple):
    """One end of each of some tracklets. Motion is outward in time, along the heading."""

    node: IntArray
    count_nodes: IntArray
    frame: IntArray
    place: AnyArray
    heading: AnyArray
    steps: FloatArray  # (n, 3), to each horizon
    step_errors: FloatArray
    paces: FloatArray  # (n, 3): a frame's step, over the last few, the recent and the earlier nodes
    looks: FloatArray  # (n, 4): the logs of height and length, of the recent and the earlier nodes
    look_errors: FloatArray
    aside: FloatArray  # the recent nodes' place across the axon, from the last one's
    others: FloatArray  # (n, k): all else that the network is told

    def take(self, index: IntArray) -> "Ends":
        return Ends._make(values[index] for values in self)


class Tracklets:
    """The nodes of a movie, with what stays true of them as they are joined."""

    def __init__(self, nodes: AnyArray, scope: Scope) -> None:
        self.nodes, self.scope, self.lookup = nodes, scope, Lookup(nodes)
        self.place = places(nodes)
        other, distance = self.lookup.nearest(self.place, nodes["frame"], rank=2)
        self.room = room = (2 * distance / (nodes["length"] + nodes["length"][other])).clip(0, 3)
        brighter = np.log(nodes["height"][other] / nodes["height"]).clip(-3, 3) * (room < 2)
        x, y = (nodes[axis] + scope.drift_px[nodes["frame"], n] for n, axis in enumerate("xy"))
        wide = y if scope.shape[0] > 1 else y + 1e4
        inset = inset_px(x, wide, (scope.shape[0] if scope.shape[0] > 1 else 10**5, scope.shape[1]))
        self.fixed = np.column_stack(
            [
                nodes["odds"].clip(-3, 6) / 2,
                room,
                brighter,
                np.log1p(inset.clip(0, 30 * scope.along_px) / scope.along_px),
                np.log(nodes["score"].clip(1, 60) / 8),
                np.log(nodes["aside_error"] / scope.across_px + 0.005) / 2 + 1,
            ]
        ).astype(np.float32)
        looks = np.log([nodes["height"], nodes["length"] / scope.along_px])
        weights = 1 / (np.array([nodes["height_error"], nodes["length_error"]]) + 0.02) ** 2
        self._summed = np.vstack([weights, weights * looks, self.fixed[:, :2].T]).T

    def ends(self, order: IntArray, bounds: IntArray, chosen: IntArray) -> tuple[Ends, Ends]:
        """Return the last and the first end of the chosen tracklets."""
        totals = np.zeros((len(order) + 1, self._summed.shape[1]))
        np.cumsum(self._summed[order], axis=0, out=totals[1:])
        counts = np.diff(bounds)[chosen]
        return (
            self._end(order, totals, bounds[chosen + 1] - 1, counts, 1),
            self._end(order, totals, bounds[chosen], counts, -1),
        )

    def _end(
        self, order: IntArray, totals: FloatArray, at: IntArray, counts: IntArray, way: int
    ) -> Ends:
        node, unit = order[at], self.scope.along_px
        frames, place = self.nodes["frame"], self.place[node]
        heading = self.nodes["heading"][node]
        steps, errors = (
            self.nodes[name][node][:, ::way] / unit for name in ("steps", "step_errors")
        )
        paces, looks, look_errors, means = [], [], [], []
        for most in (4, _RECENT_NODES, _EARLIER_NODES):
            some = np.minimum(counts, most)
            inner = at - way * (some - 1)
            lapse = np.abs(frames[node] - frames[order[inner]])
            moved = (place - self.place[order[inner]]) * heading.conj()
            paces.append((np.abs(moved) * np.sign(moved.real) / unit - steps[:, 2]) / (lapse + 1))
            if most > 4:
                mean = (totals[np.maximum(at, inner) + 1] - totals[np.minimum(at, inner)]) / some[
                    :, None
                ]
                looks.append(mean[:, 2:4] / mean[:, :2])
                look_errors.append(mean[:, :2] ** -0.5)
                means.append(mean[:, 4:])
            if most == _RECENT_NODES:
                mean_heading = heading + self.nodes["heading"][order[inner]] * np.sign(
                    (heading * self.nodes["heading"][order[inner]].conj()).real
                )
                aside = -((place - self.place[order[inner]]) * mean_heading.conj()).imag / 4
        others = np.column_stack([np.log(counts.clip(1, 60)) / 2, self.fixed[node], *means])
        return Ends(
            node,
            counts,
            frames[node],
            place,
            heading,
            steps[:, 3:],
            errors[:, 3:],
            np.column_stack(paces),
            np.hstack(looks),
            np.hstack(look_errors),
            aside,
            others,
        )


def candidates(
    tails: Ends, heads: Ends, scope: Scope, longest_gap: int
) -> tuple[IntArray, IntArray]:
    """Return the pairs of a tail and a later head that are close enough to be worth judging."""
    unit = scope.along_px
    fastest = [np.abs(ends.steps / _AHEAD).max(axis=1) for ends in (tails, heads)]
    length = [np.exp(ends.looks[:, 1]) for ends in (tails, heads)]
    tail, head = (
        np.column_stack(
            [
                ends.frame,
                ends.place.real / unit,
                ends.place.imag / unit,
                1.3 * speed + 0.3,
                _SLACK / 2 + 0.25 * size,
                np.minimum(_GAP_PER_NODE * ends.count_nodes, longest_gap),
            ]
        )
        for ends, speed, size in zip((tails, heads), fastest, length, strict=True)
    )
    order = np.argsort(heads.frame, kind="stable")
    first = np.searchsorted(heads.frame[order], tails.frame + 1)
    before, after = _within_reach(tail, head[order], first, 2.5 * scope.across_px / unit)
    after = order[after]
    gap = heads.frame[after] - tails.frame[before]
    _, moved = _displacement(tails, heads, before, after)
    speed, size = (
        np.maximum(fastest[0][before], fastest[1][after]),
        length[0][before] + length[1][after],
    )
    keep = np.abs(moved.real) < unit * (_SLACK + 0.25 * size + (1.3 * speed + 0.3) * gap)
    keep &= np.abs(moved.imag) < 2.5 * scope.across_px + 0.15 * np.abs(moved.real)
    keep &= np.abs(moved) <= gap * scope.max_step_px + unit
    # Only what stands in the same place is known again after a stop in the recording.
    stands = (speed < _STANDING) & (np.abs(moved) < 0.2 * unit * size)
    keep &= stands | (scope.stretch[tails.frame[before]] == scope.stretch[heads.frame[after]])
    return before[keep], after[keep]


@kernel
def _within_reach(
    tail: FloatArray, head: FloatArray, first: IntArray, aside: float
) -> tuple[IntArray, IntArray]:
    """List the near pairs. Rows are frame, x, y, speed, slack and longest gap; heads by frame."""
    found = []
    for one in range(len(tail)):
        for two in range(first[one], len(head)):
            gap = head[two, 0] - tail[one, 0]
            if gap > tail[one, 5]:
                break
            reach = tail[one, 4] + head[two, 4] + gap * max(tail[one, 3], head[two, 3])
            apart = (head[two, 1] - tail[one, 1]) ** 2 + (head[two, 2] - tail[one, 2]) ** 2
            if gap <= head[two, 5] and apart < reach**2 + aside**2:
                found.append(one * len(head) + two)
    pairs = np.array(found, np.int64)
    return pairs // len(head), pairs % len(head)


def _displacement(
    tails: Ends, heads: Ends, before: IntArray, after: IntArray
) -> tuple[FloatArray, AnyArray]:
    """Return whether two ends' headings agree, and the way between them as along + i across.

    On an arc, the chord is parallel to the mean of the headings at its ends.
    """
    one, two = tails.heading[before], heads.heading[after]
    agree = np.where((one * two.conj()).real < 0, -1, 1)
    mean = one + agree * two
    return agree, (heads.place[after] - tails.place[before]) * mean.conj() / np.abs(mean)


def features(
    tracklets: Tracklets, tails: Ends, heads: Ends, before: IntArray, after: IntArray
) -> FloatArray:
    """Return what the network is told of each pair, forwards and backwards, as (2, pairs, n)."""
    scope = tracklets.scope
    agree, moved = _displacement(tails, heads, before, after)
    tail, head = tails.take(before), heads.take(after)
    gap, distance = head.frame - tail.frame, np.abs(moved.real) / scope.along_px
    onward = np.where(moved.real < 0, -1, 1)
    aside = np.array([moved.imag, moved.imag + agree * head.aside - tail.aside]).T / scope.across_px
    unlike = head.looks - tail.looks
    shared = [
        _in_gap(tracklets, tail, head),
        np.log(gap),
        np.arcsinh(distance),
        np.arcsinh(2 * distance / gap),
        np.arcsinh(4 * np.abs(aside)),
        np.arcsinh(np.abs(unlike) / np.hypot(tail.look_errors, head.look_errors)),
        np.arcsinh(5 * np.abs(unlike)),
    ]
    # How much of each horizon's step counts at this gap.
    blend = (
        np.column_stack([np.interp(gap, _AHEAD, share) for share in np.eye(3)])
        * gap[:, None]
        / _AHEAD
    )
    sides = []
    for end, sign, change in ((tail, onward, unlike), (head, -onward * agree, -unlike)):
        steps, paces = end.steps * sign[:, None], end.paces * sign[:, None]
        miss, error = distance - (steps * blend).sum(axis=1), (end.step_errors * blend).sum(axis=1)
        side = [
            np.arcsinh(miss / (error + 0.2)),
            np.arcsinh(distance[:, None] - paces[:, :2] * gap[:, None]),
            np.arcsinh(2 * steps / _AHEAD),
            np.log(end.step_errors / _AHEAD + 0.02) + 1,
            np.arcsinh(2 * paces),
            np.log(end.look_errors) + 2,
            end.looks[:, 3] - 2,
            np.arcsinh(2 * change[:, 0]),
            end.others,
        ]
        sides.append(np.column_stack(side))
    both = np.column_stack(shared)
    return np.array([np.hstack([both, *sides[::way]]) for way in (1, -1)], np.float32)


def _in_gap(tracklets: Tracklets, tail: Ends, head: Ends) -> FloatArray:
    """Return the shares of each gap in which the object would be hidden, met, or seen."""
    missing = head.frame - tail.frame - 1
    sampled = np.minimum(missing, _GAP_SAMPLES)
    pair, _, share = between(0 * sampled, sampled + 1)
    frame = np.rint(tail.frame[pair] + share * (missing[pair] + 1)).astype(int)
    place = tail.place[pair] + share * (head.place - tail.place)[pair]
    index, distance = tracklets.lookup.nearest(place, frame)
    usual = (tail.looks + head.looks)[pair] / 2
    length = np.exp(usual[:, 1]) * tracklets.scope.along_px
    touches = distance < 0.5 * (length + tracklets.nodes["length"][index])
    brighter = np.log(tracklets.nodes["height"][index]) - usual[:, 0]
    hidden = (touches & (brighter > 0.5)) | tracklets.scope.unseen[frame]
    kinds = hidden, touches, (distance < 0.3 * length) & (np.abs(brighter) < 0.4)
    return np.column_stack(
        [2 * np.bincount(pair, kind, len(missing)) / sampled.clip(1) for kind in kinds]
    )


def join_odds(
    tracklets: Tracklets, tails: Ends, heads: Ends, before: IntArray, after: IntArray
) -> FloatArray:
    """Return the log of the odds that each head goes on from its tail."""
    odds = np.empty(len(before))
    for start in range(0, len(odds), _BATCH_PAIRS):
        some = slice(start, start + _BATCH_PAIRS)
        told = features(tracklets, tails, heads, before[some], after[some])
        odds[some] = run_network(WEIGHTS, np.concatenate(told))[0].reshape(2, -1).mean(axis=0)
        covered = told[0, :, :2].max(axis=1) / 2  # the shares that `_in_gap` gave
        unseen = (heads.frame[after[some]] - tails.frame[before[some]] - 1) * (1 - covered)
        odds[some][unseen > _LONGEST_UNSEEN] = -np.inf
    return odds
