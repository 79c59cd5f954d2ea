"""Stretches of steady motion among candidate spots, of which most may be noise.

Every spot keeps its best history of standing, of running and of being about to turn, each with
a Kalman state, so a faint object is followed on the evidence of its whole path. Scores are logs
of the odds against clutter. The best paths are then cut wherever their motion changes, since
that is where two objects are confused.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from faintly.core.jit import helper, lean_kernel
from faintly.live.detection.spots import Size
from faintly.live.filters import blur
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

LEAST_SCORE = 2.4
_STAND, _RUN, _TURN = 0, 1, 2
_LONGEST_GAP = 5
_STAY, _STOP, _TURNING = math.log(0.93), math.log(0.04), math.log(0.04)
# No history is surer than this, or a bright object's would take over its faint neighbours.
_SUREST = 14.0
_LEAST_PATH = 5.0
_OTHER_OBJECTS_PER_SIGMA2 = 2e-3
Record = Any  # one element of a structured array, whose fields numba reads as attributes
# `pp`, `pv` and `vv` are the covariance of position and velocity. `light` and `level` are running
# means of log height and score. `odds` is capped, and `total` is not.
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


def _clutter(scores: FloatArray, size: Size) -> tuple[FloatArray, FloatArray]:
    """Return the logs of two densities, a pixel and a unit of log score: noise's and all peaks'."""
    z = np.minimum(scores, 8).astype(float)
    noise = 0.04 / size.filter_px**2 * z * (z * z - 1) * np.exp(-z * z / 2)
    return np.log(noise), np.log(noise + _OTHER_OBJECTS_PER_SIGMA2 / size.filter_px**2)


def find_pieces(spots: AnyArray, size: Size, motion: Motion) -> FloatArray:
    """Number the pieces in `spots`, which are sorted by frame and then y, from 0.

    Return each spot's share of the evidence that its path is no accident of the noise.
    """
    noise, crowd = _clutter(spots["score"], size)
    variance = position_variance(spots, size).astype(float)
    surprise = np.minimum(crowd - noise, 9.0)
    evidence = np.where(spots["score"] > 4.2, surprise, 0.0)
    pieces = 0
    # The second round frees the paths that lost a spot to a better one.
    for again in (False, True):
        free = np.flatnonzero(
            (spots["piece"] < 0) & (not again or _near_paths(spots, evidence, size))
        )
        some = spots.take(free)
        if len(some) < 2:
            break
        starts = np.searchsorted(some["frame"], np.arange(some["frame"][-1] + _LONGEST_GAP + 2))
        states = np.zeros(3 * len(some) + 1, _STATE)  # the last is for working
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


def _near_paths(spots: AnyArray, evidence: FloatArray, size: Size) -> BoolArray:
    """Mark the spots that a track might yet want: the rest is noise, and there is much of it."""
    used = (spots["piece"] >= 0) | (evidence > 0)
    if not used.any():
        return used
    row, column = (((spots[axis] - spots[axis].min()) / size.width_px).astype(int) for axis in "yx")
    visited = np.zeros((row.max() + 1, column.max() + 1), np.float32)
    visited[row[used], column[used]] = 1
    return blur(visited, 0.5)[row, column] > 0


@lean_kernel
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
    guess = states[len(states) - 1]
    for index in range(len(states)):
        states[index].odds, states[index].parent = -1e9, -1
    for index in range(len(spots)):
        origin = spots[index]
        _begin_turn(origin, variance[index], max_step, states, 3 * index)
        for source in range(3 * index, 3 * index + 3):
            state, mode = states[source], source % 3
            miss = math.log(0.02 + 0.9 / (1 + math.exp(1.7 * (state.level - LEAST_SCORE - 0.3))))
            for gap in range(1, (2 if mode == _TURN else _LONGEST_GAP) + 1):
                if state.odds < 0 or state.odds + (gap - 1) * miss < -2.5:
                    break
                first, last = starts[origin.frame + gap], starts[origin.frame + gap + 1]
                for after in range(1 if mode == _STAND else 2):
                    prior = _STAY if mode == after else _STOP if mode == _RUN else math.log(0.5)
                    _predict(state, mode, after, gap, sigma, wander, guess)
                    reach = min(
                        3.5 * math.sqrt(guess.pp + 0.8 * sigma**2.0), gap * max_step + 2 * sigma
                    )
                    for other in range(_first_from(spots, first, last, guess.y - reach), last):
                        spot = spots[other]
                        if spot.y > guess.y + reach:
                            break
                        step2 = ((spot.x - origin.x) ** 2.0 + (spot.y - origin.y) ** 2.0) / gap**2.0
                        if abs(spot.x - guess.x) > reach or step2 > max_step**2.0:
                            continue
                        spread = guess.pp + variance[other]
                        gain = (
                            prior
                            + (gap - 1) * miss
                            + _fit(state, guess, spot, spread)
                            - crowd[other]
                        )
                        if mode == _TURN and after == _RUN:  # short steps are the commonest
                            short = (1 + step2 / (30 * sigma**2.0)) ** -4.0 / (
                                5 * (gap * sigma) ** 2.0
                            )
                            gain += math.log(0.6 + 0.4 * spread * short)
                        target = states[3 * other + after]
                        if min(state.odds, _SUREST) + gain > target.odds:
                            _update(state, guess, spot, spread, gain, target)
                            target.parent = source


@helper
def _first_from(spots: AnyArray, first: int, last: int, y: float) -> int:
    while first < last:
        middle = (first + last) // 2
        first, last = (middle + 1, last) if spots[middle].y < y else (first, middle)
    return first


@helper
def _predict(
    state: Record, mode: int, after: int, gap: int, sigma: float, wander: float, guess: Record
) -> None:
    """Write where an object would be `gap` frames on, had it stood or run since."""
    speed2 = state.vx**2.0 + state.vy**2.0
    # A run that stops does so at some time within the step.
    time = gap if after == _RUN else 0.3 * gap if mode == _RUN else 0.0
    push = after * ((0.12 * sigma) ** 2.0 + 0.002 * speed2)
    guess.x, guess.y = state.x + time * state.vx, state.y + time * state.vy
    guess.vx, guess.vy = after * state.vx, after * state.vy
    loose = gap * ((0.1 * sigma) ** 2.0 + wander**2.0) + (1 - after) * time**2.0 * speed2
    guess.pp = state.pp + 2 * time * state.pv + time**2.0 * state.vv + push * gap**3.0 / 3 + loose
    guess.pv = after * (state.pv + time * state.vv + push * gap**2.0 / 2)
    guess.vv = after * (state.vv + push * gap)


@helper
def _fit(state: Record, guess: Record, spot: Record, spread: float) -> float:
    """Return the log density of a spot's place and log height, both with heavy tails."""
    off = ((spot.x - guess.x) ** 2.0 + (spot.y - guess.y) ** 2.0) / spread
    wobble = (1 + 1 / state.count) * (1 / state.level**2.0 + 0.015)
    unlike = (math.log(spot.height) - state.light) ** 2.0 / wobble
    scale = 2 * math.pi * spread * math.sqrt(2.3 * math.pi * wobble)
    return -math.log(scale) - 6 * math.log(1 + off / 10) - 2.5 * math.log(1 + unlike / 4)


@helper
def _update(
    state: Record, guess: Record, spot: Record, spread: float, gain: float, target: Record
) -> None:
    dx, dy = (spot.x - guess.x) / spread, (spot.y - guess.y) / spread
    target.x, target.y = guess.x + guess.pp * dx, guess.y + guess.pp * dy
    target.vx, target.vy = guess.vx + guess.pv * dx, guess.vy + guess.pv * dy
    kept = 1 - guess.pp / spread
    target.pp, target.pv, target.vv = (
        kept * guess.pp,
        kept * guess.pv,
        guess.vv - guess.pv**2.0 / spread,
    )
    target.count = min(state.count + 1, 8.0)
    target.light = state.light + (math.log(spot.height) - state.light) / target.count
    target.level = state.level + (spot.score - state.level) / target.count
    target.odds, target.total = min(state.odds, _SUREST) + gain, state.total + gain


@helper
def _begin_turn(spot: Record, variance: float, max_step: float, states: AnyArray, at: int) -> None:
    """Give a spot a history with an unknown velocity: its best one, or else none at all."""
    turn = states[at + _TURN]
    turn.x, turn.y, turn.pp, turn.vv = spot.x, spot.y, variance, (0.35 * max_step) ** 2.0
    turn.light, turn.level, turn.count = math.log(spot.height), spot.score, 1
    # A clear spot is surely an object, so it can afford an unlikely first step.
    turn.odds = min(max(2.0 * (spot.score - 4), 0.0), 6.0)
    for source in range(at, at + 2):
        state = states[source]
        if min(state.odds, _SUREST) + _TURNING > turn.odds:
            turn.light, turn.level, turn.count = state.light, state.level, state.count
            turn.odds, turn.total = min(state.odds, _SUREST) + _TURNING, state.total + _TURNING
            turn.parent = source


@lean_kernel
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
