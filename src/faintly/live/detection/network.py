"""Objects in a kymograph, as told by a network that was trained on simulated ones.

A U-Net gives the odds of an object's centre at each time, place and velocity, so that lines which
cross lie apart. A second, small network describes each peak from the U-Net's features.
"""

from pathlib import Path

import numpy as np

from faintly.core.network import run_network
from faintly.live.linking.nodes import HORIZONS_FRAMES, NODE
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

WEIGHTS = Path(__file__).parents[1] / "weights"
# The shipped weights were trained with these values.
VELOCITY_BINS = 13
_SLOW_PX_FRAME, _BIN_GROWTH = 0.5, 0.67
_LOWEST_PEAK_LOGIT, _FLOOR_LOGIT = -2.6, -9.0
_NEARBY_PX = np.array([-12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12])
NEARBY = 3 * len(_NEARBY_PX) + 4
_CELL_PX = 16  # of the U-Net's coarsest level

_VIEWS = [(1, 1), (-1, 1), (1, -1), (-1, -1)]  # the ways in which time and place run
_LOWEST_ODDS = -2.0


def bin_of(velocity_px_frame: AnyArray) -> AnyArray:
    """Return the place among the velocity bins, which widen with speed."""
    return np.arcsinh(velocity_px_frame / _SLOW_PX_FRAME) / _BIN_GROWTH + VELOCITY_BINS // 2


def velocity_of(bins: AnyArray) -> AnyArray:
    return _SLOW_PX_FRAME * np.sinh((bins - VELOCITY_BINS // 2) * _BIN_GROWTH)


def step_scale_px(velocity_px_frame: FloatArray) -> FloatArray:
    """Return the unit in which the steps to each horizon are predicted, as (peaks, horizons)."""
    return np.outer(0.6 + 0.3 * np.abs(velocity_px_frame), np.abs(HORIZONS_FRAMES) ** 0.8)


def inputs(light: FloatArray, tilt: FloatArray, valid: BoolArray) -> tuple[FloatArray, float]:
    """Return the network's six (time, place) channels, and the noise that is their unit.

    `light` is the kymograph, and `tilt` its first moment across the axon, or zeros.
    """
    channels = np.zeros((6, *light.shape), np.float32)
    pairs = valid[2:] & valid[:-2]
    changes = np.abs(light[2:] - light[:-2])[pairs][::3]
    if not len(changes):
        return channels, 1.0
    values = np.sort(light[valid][::3])
    low, high = values[len(values) // 10], values[-1 - len(values) // 200]
    # A clipped mean, as a median would be zero where most pixels are.
    changes.sort()
    noise = np.minimum(changes, changes[-1 - len(changes) // 10]).mean() + 0.002 * (high - low)
    noise = float(noise or values[-1] - low or 1)
    above, changing = light - low, light - _column_medians(light, valid)
    np.arcsinh(above / (2 * noise), out=channels[0])
    np.arcsinh(changing / (2 * noise), out=channels[1])
    np.minimum(3 * above / (high - low + 4 * noise), 6, out=channels[2])
    np.clip(2 * tilt / (np.abs(above) + 4 * noise), -5, 5, out=channels[3])
    np.clip(
        2 * (tilt - _column_medians(tilt, valid)) / (np.abs(changing) + 4 * noise),
        -5,
        5,
        out=channels[4],
    )
    channels[5] = 1
    channels *= valid
    return channels, noise


def _column_medians(values: FloatArray, valid: BoolArray) -> FloatArray:
    ordered = np.sort(np.where(valid, values, np.finfo(np.float32).max / 4).T, axis=1)
    count, columns = valid.sum(axis=0), np.arange(len(ordered))
    return (ordered[columns, count // 2] + ordered[columns, (count - 1) // 2]) / 2 * (count > 0)


def peaks(logits: FloatArray, valid: BoolArray) -> tuple[IntArray, FloatArray]:
    """Return each row's local maxima as (row, column, bin), and what the odds are like there.

    `logits` is (4 x bins, rows / 2, columns / 2), as the U-Net gives it: each cell holds 2 x 2 px.
    """
    flat, (_, height, width) = logits.ravel(), logits.shape
    plane = height * width
    index = np.flatnonzero(flat >= _LOWEST_PEAK_LOGIT)

    def at(index: IntArray) -> FloatArray:
        inside = (index >= 0) & (index < len(flat))
        return np.where(inside, flat.take(index, mode="clip"), _FLOOR_LOGIT)

    # Ties go to the lower bin, and then to the left.
    value = flat[index]
    index = index[(at(index - 4 * plane) < value) & (at(index + 4 * plane) <= value)]
    channel, cell = np.divmod(index, plane)
    odd = channel & 1
    row, column = 2 * (cell // width) + (channel >> 1 & 1), 2 * (cell % width) + odd
    partner = index + plane * (1 - 2 * odd)  # the other column of the same cell
    beside = np.array([partner - 1 + odd, index, partner + odd])
    around = at(beside + 4 * plane * np.arange(-1, 2)[:, None, None])
    around[:, 0, column == 0] = around[:, 2, column == 2 * width - 1] = _FLOOR_LOGIT
    around = around.reshape(9, -1)
    top = (around[:4].max(axis=0) < around[4]) & (around[5:].max(axis=0) <= around[4])
    top = np.flatnonzero(top & valid[row, column])
    top = top[np.lexsort((column[top], channel[top] >> 2, row[top]))]
    found, each = np.column_stack([row, column, channel >> 2])[top], np.arange(len(top))
    shapes = np.zeros((len(top), 13 + VELOCITY_BINS), np.float32)
    shapes[:, :9] = np.maximum(around[:, top].T, _FLOOR_LOGIT) / 2
    shapes[each, 9 + (channel[top] & 3)] = shapes[each, 13 + found[:, 2]] = 2
    return found, shapes


def nearby(channels: FloatArray, found: IntArray) -> FloatArray:
    """Return the input along each peak's own row, and its place within the coarser cells."""
    row, column = found[:, :1], found[:, 1:2]
    along = row * channels.shape[2] + (column + _NEARBY_PX).clip(0, channels.shape[2] - 1)
    places = [index // size % 2 * 2.0 - 1 for index in (row, column) for size in (2, 4)]
    return np.hstack([*(channels[n].take(along) for n in (0, 1, 3)), *places], dtype=np.float32)


def read(light: FloatArray, tilt: FloatArray, views: int) -> tuple[AnyArray, FloatArray]:
    """Return the `NODE`s of a (time, place) image, and the likely error of each one's place.

    NaN is what was not seen. With 2 `views` the networks also read the image backwards, and with 4
    mirrored too, and their answers are averaged. A node's `y` is the ratio of tilt to light.
    """
    valid = np.isfinite(light)
    channels, noise = inputs(np.where(valid, light, 0), np.where(valid, tilt, 0), valid)
    spare = np.negative(light.shape) % _CELL_PX
    channels = np.pad(channels, [(0, 0), *((n // 2, n - n // 2) for n in spare)])
    turned = {view: channels[:, :: view[0], :: view[1]] for view in _VIEWS[:views]}
    seen = {
        view: run_network(WEIGHTS / "finder.onnx", image[None]) for view, image in turned.items()
    }
    logits, *others = (_turned_logits(outputs[0][0], *view) for view, outputs in seen.items())
    found, shapes = peaks(sum(others, logits) / views if others else logits, channels[5] > 0)
    nodes = np.zeros(len(found), NODE)
    if not len(found):
        return nodes, np.zeros(0)
    answers = (_describe(found, shapes, turned[view], seen[view][1:], *view) for view in seen)
    odds, value, error = (np.mean(part, axis=0) for part in zip(*answers, strict=True))
    velocity = velocity_of(found[:, 2])
    error, scale = np.exp(error.clip(-3.5, 4)), step_scale_px(velocity)
    nodes["frame"], nodes["x"] = (
        found[:, 0] - spare[0] // 2,
        found[:, 1] - spare[1] // 2 + value[:, 0],
    )
    nodes["length"], nodes["length_error"] = 6 * np.exp(value[:, 1] / 2), error[:, 1] / 2
    nodes["height"], nodes["height_error"] = 6 * noise * np.exp(value[:, 2]), error[:, 2]
    nodes["y"], nodes["aside_error"] = value[:, 3] / 2, error[:, 3] / 2
    nodes["steps"] = np.outer(velocity, HORIZONS_FRAMES) + value[:, 4:] * scale
    nodes["step_errors"] = error[:, 4:] * scale
    nodes["odds"], nodes["score"] = odds, nodes["height"] / noise * np.sqrt(0.75 * nodes["length"])
    # The networks also tell where an object is while it blinks.
    shown = 2 * noise * np.sinh(channels[0, found[:, 0], found[:, 1]])
    nodes["dark"] = (shown < 0.25 * nodes["height"] + 1.3 * noise) & (nodes["height"] > 5 * noise)
    likely = odds > _LOWEST_ODDS
    return nodes.compress(likely), error[likely, 0]


def _turned_logits(logits: FloatArray, time: int, place: int) -> FloatArray:
    cells = logits.reshape(VELOCITY_BINS, 2, 2, *logits.shape[1:])
    return cells[:: time * place, ::time, ::place, ::time, ::place].reshape(logits.shape)


def _describe(
    found: IntArray,
    shapes: FloatArray,
    channels: FloatArray,
    levels: list[FloatArray],
    time: int,
    place: int,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Describe peaks from one view: their odds, values and log errors, turned back upright."""
    ways = np.array([time, place, time * place])
    found = np.where(ways > 0, found, np.array([*channels.shape[1:], VELOCITY_BINS]) - 1 - found)
    around, cell, bins = np.split(shapes, [9, 13], axis=1)
    row, column = found[:, 0], found[:, 1]
    features = [
        *(
            level.reshape(level.shape[1], -1)
            .take((row >> n) * level.shape[3] + (column >> n), axis=1)
            .T
            for n, level in enumerate(levels, start=1)
        ),
        around.reshape(-1, 3, 3)[:, :: time * place, ::place].reshape(-1, 9),
        cell.reshape(-1, 2, 2)[:, ::time, ::place].reshape(-1, 4),
        bins[:, :: time * place],
        nearby(channels, found),
    ]
    told = np.empty((len(found), sum(part.shape[1] for part in features)), np.float32)
    (said,) = run_network(WEIGHTS / "describer.onnx", np.concatenate(features, axis=1, out=told))
    value, error = np.split(said[:, 1:], 2, axis=1)
    value[:, 0] *= place
    value[:, 4:], error[:, 4:] = place * value[:, 4:][:, ::time], error[:, 4:][:, ::time].copy()
    return said[:, 0], value, error
