"""Align a band-passed frame to a reference by the votes of its tiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faintly.core.jit import kernel
from faintly.core.peaks import find_peaks
from faintly.live.filters import blur, spread
from faintly.model.arrays import BoolArray, FloatArray, IntArray

HALF_TILE = 7
FEWEST_VOTES = 4
_MOST_TILES = 120


class Reference(NamedTuple):
    image: FloatArray
    corners: IntArray  # (tiles, 2), as x and y
    terms: FloatArray  # (tiles, 3, pixels): a tile, and its slopes in x and y
    stiffness: FloatArray  # (tiles, 2, 2)
    chance: float  # the stiffness that noise alone gives a tile


def common_reference(means: Sequence[FloatArray]) -> Reference:
    """Keep what three aligned images from different times have in common, and choose its tiles."""
    a, b, c = means
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    leeway = np.float32(0.7 * spread(a - c))
    limits = np.minimum(high - leeway, 0), np.maximum(low + leeway, 0)
    image: FloatArray = (a + b + c - low - high).clip(*limits)
    smooth = blur(image, 0.8)
    down, across = np.gradient(smooth, axis=0), np.gradient(smooth, axis=1)
    chance = spread(np.gradient(blur(a - c, 0.8), axis=0)) ** 2 * 0.25 + 1e-30
    energy = blur(np.square(down) + np.square(across), 2.5)
    inner = energy[HALF_TILE + 1 : -HALF_TILE - 1, HALF_TILE + 1 : -HALF_TILE - 1]
    level = max(8 * chance, 1e-4 * float(inner.max()))
    peaks = find_peaks(inner, threshold=level, min_distance_px=1.5 * HALF_TILE)
    corners = np.column_stack([peaks.column, peaks.row])[:_MOST_TILES] + 1
    rows, columns = np.indices((2 * HALF_TILE + 1,) * 2).reshape(2, -1)
    pixels = rows + corners[:, 1:], columns + corners[:, :1]
    terms = np.stack([part[pixels] for part in (image, across, down)], axis=1).astype(float)
    terms -= terms.mean(axis=2, keepdims=True)
    # With the tile taken out of its slopes, bleaching does not look like a shift.
    tile = terms[:, :1] / (np.linalg.norm(terms[:, :1], axis=2, keepdims=True) + 1e-30)
    terms[:, 1:] -= (terms[:, 1:] @ tile.swapaxes(1, 2)) * tile
    stiffness = terms[:, 1:] @ terms[:, 1:].swapaxes(1, 2)
    return Reference(image, corners, terms, stiffness, chance * len(rows))


def voted_axes(reference: Reference) -> FloatArray:
    """Return the projection on the directions in which enough tiles can tell a shift."""
    axes = np.linalg.eigh(reference.stiffness.sum(axis=0))[1]
    known = _votes(reference, axes)[1].sum(axis=0) >= FEWEST_VOTES
    return axes[:, known] @ axes[:, known].T


def _votes(reference: Reference, axes: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return each tile's stiffness along two axes, and whether that is enough for a vote.

    A straight axon says nothing of a shift along it, and one or two objects may be movers.
    """
    along = ((reference.stiffness @ axes) * axes).sum(axis=1) + 1e-30
    return along, along > np.maximum(
        2.5 * reference.chance, 0.02 * along.max(axis=1, keepdims=True)
    )


def moved(frame: FloatArray, shift: FloatArray) -> FloatArray:
    """Return a frame with a shift of (x, y) undone."""
    result = np.empty_like(frame)
    _resample(frame, float(shift[0]), float(shift[1]), result)
    return result


def align(reference: Reference, frame: FloatArray, shift: FloatArray) -> tuple[FloatArray, float]:
    """Refine a shift by Gauss-Newton steps. Also return the tiles' mean correlation."""
    energy = np.square(reference.terms[:, 0]).sum(axis=1) + 1e-30
    sums = np.empty((len(energy), 4))
    for _ in range(6):
        _compare(frame, reference.corners, shift[0], shift[1], reference.terms, sums)
        gain, power = sums[:, 0] / energy, sums[:, 3] + 1e-30
        match = sums[:, 0] / np.sqrt(energy * power)
        weight = (match > 0.2) * gain / (power * (1.08 - match**2))
        axes = np.linalg.eigh(np.tensordot(weight * gain, reference.stiffness, 1))[1]
        along, votes = _votes(reference, axes)
        known = (votes & (match > 0.2)[:, None]).sum(axis=0) >= FEWEST_VOTES
        scale = np.maximum(gain, 1e-6)[:, None]
        proposed = -(sums[:, 1:3] @ axes) / (along * scale)
        error = (power * (1 - match**2))[:, None] / (40 * along * scale**2)
        step = axes @ (known * _consensus(proposed, (weight * gain)[:, None] * along, error))
        shift = shift + step.clip(-1, 1) * 0.8
        if np.abs(step).max() < 0.03:
            break
    return shift, float(match.mean())


def _consensus(values: FloatArray, weight: FloatArray, variance: FloatArray) -> FloatArray:
    """Return the mode of each column: the tiles that agree outweigh those that creep."""
    middle = np.zeros(2)
    for tolerance in (1.0, 0.1, 0.03, 0.03):
        trust = weight / (1 + (values - middle) ** 2 / (4 * np.abs(variance) + tolerance)) ** 2
        middle = (trust * values).sum(axis=0) / (trust.sum(axis=0) + 1e-30)
    return middle


@kernel
def _resample(frame: FloatArray, x: float, y: float, out: FloatArray) -> None:
    """Write the frame at (column + x, row + y), or zero outside it."""
    height, width = frame.shape
    left, top = int(np.floor(x)), int(np.floor(y))
    right, down = np.float32(x - left), np.float32(y - top)
    first, last = max(-left, 0), min(width - 1 - left, out.shape[1])
    for j in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[j, i] = 0
        if 0 <= j + top < height - 1 and first < last:
            upper, lower = frame[j + top, first + left :], frame[j + top + 1, first + left :]
            line = out[j, first:]
            for i in range(last - first):
                one = upper[i] + right * (upper[i + 1] - upper[i])
                two = lower[i] + right * (lower[i + 1] - lower[i])
                line[i] = one + down * (two - one)


@kernel
def _compare(
    frame: FloatArray, corners: IntArray, x: float, y: float, terms: FloatArray, sums: FloatArray
) -> None:
    """Write each shifted tile's products with the reference's three terms, and its own power."""
    side = 2 * HALF_TILE + 1
    tile = np.empty((side, side), np.float32)
    for k in range(len(corners)):
        _resample(frame, corners[k, 0] + x, corners[k, 1] + y, tile)
        product = across = down = total = power = 0.0
        for j in range(side):
            for i in range(side):
                value, n = tile[j, i], j * side + i
                product += value * terms[k, 0, n]
                across += value * terms[k, 1, n]
                down += value * terms[k, 2, n]
                total, power = total + value, power + value * value
        sums[k, 0], sums[k, 1], sums[k, 2] = product, across, down
        sums[k, 3] = max(power - total * total / side**2, 0.0)
