"""Where a mover's light is in each frame by itself.

The network's places lean on the frames around them, which helps linking but rounds off short
pauses. So tracks are measured on these places instead, whose errors are noise and no bias.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faintly.model.arrays import AnyArray, FloatArray

# Lengths are in the network's pixels.
_REACH_PX = 5
_MOVING_PX = 1.5  # over the longest horizon, to either side
_LONGEST_PX = 30.0
_PRIOR_PX, _PRIOR_LENGTHS = 1.0, 0.2  # the spread of a true place about the network's
_MISFIT = 0.5  # of the light of other objects, where they overlap


def nudges_px(nodes: AnyArray, light: FloatArray) -> FloatArray:
    """Return how far each mover's likeliest place in its row of a kymograph is from its node."""
    nudges = np.zeros(len(nodes), np.float32)
    moves = np.abs(nodes["steps"][:, [0, -1]]).max(axis=1) > _MOVING_PX
    movers = np.flatnonzero(moves & ~nodes["dark"] & (nodes["length"] < _LONGEST_PX))
    if not len(movers):
        return nudges
    half = int(np.quantile(nodes["length"][movers], 0.95) * 0.6 + 3)
    margin, offsets = half + _REACH_PX + 2, np.arange(-half, half + 1)
    columns = nodes["x"].round().astype(int).clip(-1, light.shape[1])[:, None] + offsets
    # A bell for a short object, and ever more of a box for a long one.
    length = nodes["length"][:, None]
    away = np.abs(2 * (columns - nodes["x"][:, None]) / length).astype(np.float32)
    shapes = np.exp2(-(away ** np.clip(length / 2.5, 2, 6)))
    own = shapes * (nodes["height"] / (1 + np.exp(-2 * nodes["odds"])))[:, None]
    rest = np.pad(light, ((0, 0), (margin, margin)), constant_values=np.nan)
    pixels = nodes["frame"][:, None] * rest.shape[1] + columns + margin
    drawn = np.bincount(pixels.ravel(), own.ravel(), rest.size).astype(np.float32)
    rest = rest.ravel() - drawn

    some, shapes, own, pixels = nodes.take(movers), shapes[movers], own[movers], pixels[movers]
    alone = rest[pixels[:, :1] + np.arange(-_REACH_PX, 2 * half + _REACH_PX + 1)]
    alone[:, _REACH_PX:-_REACH_PX] += own
    others = ((drawn[pixels] - own) * shapes).sum(axis=1) / shapes.sum(axis=1)
    template = shapes - shapes.mean(axis=1, keepdims=True)
    match = np.einsum("nsw,nw->ns", sliding_window_view(alone, len(offsets), axis=1), template)
    variance = 0.75 * some["length"] * (some["height"] / some["score"]) ** 2
    variance += some["length"] * (_MISFIT * others) ** 2
    shifts, prior_px = (
        np.arange(-_REACH_PX, _REACH_PX + 1),
        _PRIOR_PX + _PRIOR_LENGTHS * some["length"],
    )
    odds = match * (some["height"] / variance)[:, None] - (shifts / prior_px[:, None]) ** 2 / 2
    seen = np.isfinite(odds).all(axis=1)
    odds = odds[seen]
    best = odds[:, 1:-1].argmax(axis=1)
    before, top, after = np.take_along_axis(odds, best[:, None] + np.arange(3), axis=1).T
    vertex = ((after - before) / (2 * np.maximum(2 * top - before - after, 1e-9))).clip(-0.5, 0.5)
    nudges[movers[seen]] = shifts[best + 1] + vertex
    return nudges
