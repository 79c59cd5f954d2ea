"""Stretches of steady motion among candidate spots, of which most may be noise.

Every spot keeps its best history of standing, of running and of being about to turn, each with
a Kalman state, so a faint object is followed on the evidence of its whole path. Scores are logs
of the odds against clutter. The best paths are then cut wherever their motion changes, since
that is where two objects are confused; `linking` joins the pieces.
"""

import math
from typing import NamedTuple

import numpy as np

from faintly.core.jit import kernel
from faintly.live.filters import blur
from faintly.live.spots import Size
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

LEAST_SCORE = 2.4
_STAND, _RUN, _TURN = 0, 1, 2
_LONGEST_GAP = 5
_STAY, _STOP, _TURNING = math.log(0.93), math.log(0.04), math.log(0.04)
# No history is surer than this, or a bright object's would take over its faint neighbours.
_SUREST = 14.0
_LEAST_PATH = 5.0
_OTHER_OBJECTS_PER_SIGMA2 = 2e-3
_STATE = np.dtype(
    [
        *((name, "f4") for name in ("x", "y", "vx", "vy", "pp", "pv", "vv", "light", "level")),
        *((name, "f4") for name in ("count", "odds", "total")),
        ("parent", "i8"),
    ]
)


class Motion(NamedTuple):
    """How a movie's objects move, in pixels a frame."""

    max_step_px: float
    wander_px: float  # the standard deviation of a random step along either axis


def position_variance(spots: AnyArray, size: Size) -> FloatArray:
    """Return the variance of each spot's position along either axis, in square pixels."""
    length = np.clip(spots["length"], size.width_px, None)
    return (size.filter_px**2 + (length / 2.6) ** 2) * (1.6 / spots["score"] ** 2 + 0.006)


def clutter(scores: FloatArray, size: Size) -> tuple[FloatArray, FloatArray]:
    """Return the logs of two densities, a pixel and a unit of log score: noise's and all peaks'."""
    z = np.minimum(scores, 8).astype(float)
    noise = 0.04 / size.filter_px**2 * z * (z * z - 1) * np.exp(-z * z / 2)
    return np.log(noise), np.log(noise + _OTHER_OBJECTS_PER_SIGMA2 / size.filter_px**2)


def find_pieces(spots: AnyArray, size: Size, motion: Motion) -> FloatArray:
    """Number the pieces in `spots`, which are sorted by frame and then y, from 0.

    Return each spot's share of the evidence that its path is no accident of the noise.
    """
    noise, crowd = clutter(spots["score"], size)
    variance = position_variance(spots, size).astype(float)
    surprise = np.minimum(crowd - noise, 9.0)
    evidence = np.where(spots["score"] > 4.2, surprise, 0.0)
    pieces = 0
    # The second round frees the paths that lost a spot to a better one.
    for again in (False, True):
        free = np.flatnonzero(
            (spots["piece"] < 0) & (not again or near_paths(spots, evidence, size))
        )
        some = spots[free]
        if len(some) < 2:
            break
        starts = np.searchsorted(some["frame"], np.arange(some["frame"][-1] + _LONGEST_GAP + 2))
        states = np.zeros(3 * len(some), _STATE)
        _extend(some, starts, variance[free], crowd[free], size.sigma_px, *motion, states)
        total = states["total"].astype(float)
        ends = np.flatnonzero(total > _LEAST_PATH)
        ends = ends[np.argsort(-total[ends], kind="stable")]
        gains = np.zeros(len(some))
        pieces = _trace(some, states, ends, pieces, gains)
        taken = some["piece"] >= 0
        spots["piece"][free] = some["piece"]
        evidence[free[taken]] = (gains + surprise[free])[taken]
    return evidence


def near_paths(spots: AnyArray, evidence: FloatArray, size: Size) -> BoolArray:
    """Mark the spots that a track might yet want: the rest is noise, and there is much of it."""
    used = (spots["piece"] >= 0) | (evidence > 0)
    if not used.any():
        return used
    row, column = (((spots[axis] - spots[axis].min()) / size.width_px).astype(int) for axis in "yx")
    visited = np.zeros((row.max() + 1, column.max() + 1), np.float32)
    visited[row[used], column[used]] = 1
    return blur(visited, 0.5)[row, column] > 0


@kernel
def _extend(
    spots: AnyArray,
    starts: AnyArray,
    variance: FloatArray,
    crowd: FloatArray,
    sigma: float,
    max_step: float,
    wander: float,
    states: AnyArray,
) -> None:
    """Offer each spot's histories to the spots of the next frames, which keep the best."""
    for index in range(len(states)):
        states[index].odds, states[index].parent = -1e9, -1
    for index in range(len(spots)):
        _begin_turn(spots[index], variance[index], max_step, states, 3 * index)
        for source in range(3 * index, 3 * index + 3):
            state, mode = states[source], source % 3
            if state.odds < 0:
                continue
            miss = math.log(0.02 + 0.9 / (1 + math.exp(1.7 * (state.level - LEAST_SCORE - 0.3))))
            speed2 = state.vx**2 + state.vy**2
            for gap in range(1, (2 if mode == _TURN else _LONGEST_GAP) + 1):
                cost = (gap - 1) * miss
                if state.odds + cost < -2.5:
                    break
                for after in range(2):
                    if mode == _STAND and after == _RUN:
                        continue
                    prior = _STAY if mode == after else _STOP if mode == _RUN else -0.7
                    # A run that stops does so at some time within the step.
                    share = gap if after == _RUN else 0.3 * gap if mode == _RUN else 0.0
                    push = (0.12 * sigma) ** 2 + 0.002 * speed2 if after == _RUN else 0.0
                    pp = state.pp + 2 * share * state.pv + share**2 * state.vv + push * gap**3 / 3
                    pp += gap * ((0.1 * sigma) ** 2 + wander**2) + (
                        0.0 if after == _RUN else share**2 * speed2
                    )
                    x, y = state.x + share * state.vx, state.y + share * state.vy
                    reach = min(3.5 * math.sqrt(pp + 0.8 * sigma**2), gap * max_step + 2 * sigma)
                    frame = spots[index].frame + gap
                    first, last = starts[frame], starts[frame + 1]
                    while first < last:
                        middle = (first + last) // 2
                        first, last = (
                            (middle + 1, last) if spots[middle].y < y - reach else (first, middle)
                        )
                    for other in range(first, starts[frame + 1]):
                        spot = spots[other]
                        if spot.y > y + reach:
                            break
                        if abs(spot.x - x) > reach:
                            continue
                        step2 = (spot.x - spots[index].x) ** 2 + (spot.y - spots[index].y) ** 2
                        if step2 > (gap * max_step) ** 2:
                            continue
                        spread = pp + variance[other]
                        off = ((spot.x - x) ** 2 + (spot.y - y) ** 2) / spread
                        wobble = (1 + 1 / state.count) * (1 / state.level**2 + 0.015)
                        unlike = math.log(spot.height) - state.light
                        gain = prior + cost - crowd[other] - 6 * math.log(1 + off / 10)
                        gain -= math.log(2 * math.pi * spread * math.sqrt(2.3 * math.pi * wobble))
                        gain -= 2.5 * math.log(1 + unlike**2 / (4 * wobble))
                        if mode == _TURN and after == _RUN:  # short steps are the commonest
                            short = 5 * (gap * sigma) ** 2
                            usual = spread / short * (1 + step2 / (6 * short)) ** -4
                            gain += math.log(0.6 + 0.4 * usual)
                        target = states[3 * other + after]
                        odds = min(state.odds, _SUREST) + gain
                        if odds <= target.odds:
                            continue
                        pv = (
                            state.pv + share * state.vv + push * gap**2 / 2
                            if after == _RUN
                            else 0.0
                        )
                        target.x = x + pp / spread * (spot.x - x)
                        target.y = y + pp / spread * (spot.y - y)
                        target.vx = after * state.vx + pv / spread * (spot.x - x)
                        target.vy = after * state.vy + pv / spread * (spot.y - y)
                        target.pp, target.pv = pp * (1 - pp / spread), pv * (1 - pp / spread)
                        target.vv = after * (state.vv + push * gap) - pv * pv / spread
                        target.count = min(state.count + 1, 8)
                        target.light = state.light + unlike / target.count
                        target.level = state.level + (spot.score - state.level) / target.count
                        target.odds, target.total, target.parent = odds, state.total + gain, source


@kernel
def _begin_turn(
    spot: AnyArray, variance: float, max_step: float, states: AnyArray, at: int
) -> None:
    """Give a spot a history with an unknown velocity: its best one, or else none at all."""
    turn = states[at + _TURN]
    turn.x, turn.y, turn.pp, turn.vv = spot.x, spot.y, variance, (0.35 * max_step) ** 2
    turn.light, turn.level, turn.count = math.log(spot.height), spot.score, 1
    # A clear spot is surely an object, so it can afford an unlikely first step.
    turn.odds = min(max(2.0 * (spot.score - 4), 0.0), 6.0)
    for source in range(at, at + 2):
        state = states[source]
        if min(state.odds, _SUREST) + _TURNING > turn.odds:
            turn.light, turn.level, turn.count = state.light, state.level, state.count
            turn.odds, turn.total = min(state.odds, _SUREST) + _TURNING, state.total + _TURNING
            turn.parent = source


@kernel
def _trace(
    spots: AnyArray, states: AnyArray, ends: AnyArray, pieces: int, gains: FloatArray
) -> int:
    """Follow the histories back, best first, each as far as it is free and adds to the odds."""
    for end in ends:
        at, first, lowest = end, end, states[end].total
        while at >= 0 and spots[at // 3].piece < 0:
            if states[at].total <= lowest:
                first, lowest = at, states[at].total
            at = states[at].parent
        if states[end].total - lowest < _LEAST_PATH:
            continue
        at = end
        while at != first:
            before = states[at].parent
            gains[at // 3] += states[at].total - states[before].total
            if spots[at // 3].piece < 0:
                spots[at // 3].piece = pieces
            steady = before % 3 == at % 3 or (before % 3 == _TURN and states[before].parent < 0)
            if before // 3 != at // 3:
                pieces += not steady or spots[at // 3].frame - spots[before // 3].frame > 3
            at = before
        if spots[first // 3].piece < 0:
            spots[first // 3].piece = pieces
        pieces += 1
    return pieces
