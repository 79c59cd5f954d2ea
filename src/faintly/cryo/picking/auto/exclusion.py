"""Particles cannot overlap, so nearby matches compete. Belief propagation says which win.

Dropping the lower of two close peaks would lose a faint particle to the noise beside it. Here each
keeps its share of the belief, and a match that fits among its neighbours gains by it.
"""

import numpy as np

from faintly.core.peaks import Peaks, close_pairs
from faintly.model.arrays import FloatArray

# The cost of a pair rises by one nat for each such share of the spacing that it lacks.
_SOFTNESS = 0.05
_ROUNDS, _DAMPING = 10, 0.4


def marginal_log_odds(peaks: Peaks, spacing_px: float) -> FloatArray:
    """Return each peak's log odds among the others, given as its score those that it has alone."""
    first, second = close_pairs(peaks.x, peaks.y, (1 + 3 * _SOFTNESS) * spacing_px)
    gap_px = np.hypot(peaks.x[first] - peaks.x[second], peaks.y[first] - peaks.y[second])
    cost = np.tile(softplus((1 - gap_px / spacing_px) / _SOFTNESS), 2)
    sender, receiver = np.append(first, second), np.append(second, first)
    reply = np.roll(np.arange(len(sender)), len(first))
    messages, log_odds = np.zeros(len(sender)), peaks.score
    for _ in range(_ROUNDS if len(first) else 0):
        without_receiver = log_odds[sender] - messages[reply]
        fresh = softplus(without_receiver - cost) - softplus(without_receiver)
        messages = fresh + _DAMPING * (messages - fresh)
        log_odds = peaks.score + np.bincount(receiver, messages, len(peaks.x))
    return log_odds


def softplus(values: FloatArray) -> FloatArray:
    """Return log(1 + eˣ), faster than `np.logaddexp`."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
