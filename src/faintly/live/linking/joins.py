"""The odds that one object made two tracklets, from a small network trained on simulations.

It weighs the motion on both sides of the gap, brightness, length, the place across the axon, and
what lies in the gap. Time has no direction in it: each pair is judged forwards and backwards.
"""

from pathlib import Path

import numpy as np

from faintly.core.jit import lean_kernel
from faintly.core.network import run_network
from faintly.live.linking.nodes import HORIZONS_FRAMES, frames_between
from faintly.live.linking.tracklets import Ends, Scope, Tracklets, agreement, along_and_across
from faintly.model.arrays import FloatArray, IntArray

WEIGHTS = Path(__file__).parents[1] / "weights" / "joiner.onnx"
# The shipped weights were trained with these values. Lengths are in units of the scope's.
_GAP_SAMPLES = 5
_GAP_PER_NODE = 5  # frames that may be bridged, for each node of the shorter tracklet
_SLACK, _STANDING = 5.0, 0.5
_LONGEST_UNSEEN = 15  # frames in plain view, whatever the odds
# Real objects keep their brightness better than the simulated ones. Chosen on the traced data.
_ALIKE, _UNLIKE_COST = 0.15, 2.0  # a difference of log heights; the log odds for each unit more
_BATCH_PAIRS = 10_000
_USUAL_PAIRS = 32  # for each tail
_AHEAD = HORIZONS_FRAMES[3:]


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
    search = tail, head[order], first, float(2.5 * scope.across_px / unit)
    pairs = np.empty((_USUAL_PAIRS * len(tail), 2), np.int64)
    while (count := _within_reach(*search, pairs)) > len(pairs):
        pairs = np.empty((count, 2), np.int64)
    before, after = pairs[:count, 0], order[pairs[:count, 1]]
    gap = heads.frame[after] - tails.frame[before]
    moved = heads.place[after] - tails.place[before]
    moved = along_and_across(moved, tails.heading[before], heads.heading[after])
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


@lean_kernel
def _within_reach(
    tail: FloatArray, head: FloatArray, first: IntArray, aside: float, pairs: IntArray
) -> int:
    """Count the near pairs, and list those that fit.

    Rows are frame, x, y, speed, slack and longest gap, and the heads are in order of frame.
    """
    count = 0
    for one in range(len(tail)):
        for two in range(first[one], len(head)):
            gap = head[two, 0] - tail[one, 0]
            if gap > tail[one, 5]:
                break
            reach = tail[one, 4] + head[two, 4] + gap * max(tail[one, 3], head[two, 3])
            apart = (head[two, 1] - tail[one, 1]) ** 2.0 + (head[two, 2] - tail[one, 2]) ** 2.0
            if gap <= head[two, 5] and apart < reach**2.0 + aside**2.0:
                if count < len(pairs):
                    pairs[count, 0], pairs[count, 1] = one, two
                count += 1
    return count


def features(
    tracklets: Tracklets, tails: Ends, heads: Ends, before: IntArray, after: IntArray
) -> FloatArray:
    """Return what the network is told of each pair, forwards and backwards, as (2, pairs, n)."""
    scope = tracklets.scope
    tail, head = tails.take(before), heads.take(after)
    agree = agreement(tail.heading, head.heading)
    moved = along_and_across(head.place - tail.place, tail.heading, head.heading)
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
    told = np.empty((2, len(gap), both.shape[1] + 2 * sides[0].shape[1]), np.float32)
    for out, way in zip(told, (1, -1), strict=True):
        np.concatenate([both, *sides[::way]], axis=1, out=out)
    return told


def _in_gap(tracklets: Tracklets, tail: Ends, head: Ends) -> FloatArray:
    """Return the shares of each gap in which the object would be hidden, met, or seen."""
    missing = head.frame - tail.frame - 1
    sampled = np.minimum(missing, _GAP_SAMPLES)
    pair, _, share = frames_between(0 * sampled, sampled + 1)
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
        odds[some] = (
            run_network(WEIGHTS, told.reshape(-1, told.shape[2]))[0].reshape(2, -1).mean(axis=0)
        )
        covered = told[0, :, :2].max(axis=1) / 2  # the shares that `_in_gap` gave
        unseen = (heads.frame[after[some]] - tails.frame[before[some]] - 1) * (1 - covered)
        odds[some][unseen > _LONGEST_UNSEEN] = -np.inf
    unlike = np.abs(heads.looks[after, 2] - tails.looks[before, 2])
    known = np.minimum(heads.count_nodes[after], tails.count_nodes[before]) > 2
    return odds - known * _UNLIKE_COST * (unlike - _ALIKE).clip(0)
