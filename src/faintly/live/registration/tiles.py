"""Align a band-passed frame to a reference by the votes of its tiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from faintly.core.peaks import find_peaks
from faintly.live.filters import blur, convolve, spread
from faintly.model.arrays import BoolArray, FloatArray, IntArray

HALF_TILE = 7
_TILE = 2 * HALF_TILE + 1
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
    rows, columns = np.indices((_TILE, _TILE)).reshape(2, -1)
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
    """Return a frame with a shift of (x, y) undone, and zero where it shows nothing."""
    (left, top), (right, down) = np.floor(shift).astype(int).tolist(), np.mod(shift, 1).tolist()
    if right or down:
        frame = convolve(frame, np.array([0, 1 - down, down]), np.array([0, 1 - right, right]))
    shown = frame[max(top, 0) : -1, max(left, 0) : -1]
    result = np.zeros_like(frame)
    target = result[max(-top, 0) :, max(-left, 0) :][: len(shown), : shown.shape[1]]
    target[:] = shown[: len(target), : target.shape[1]]
    return result


def _products(reference: Reference, frame: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the products of a frame's tiles with the reference's terms, and each tile's power."""
    left, top = reference.corners.T
    tiles = (
        sliding_window_view(frame, (_TILE, _TILE))[top, left].reshape(-1, _TILE**2).astype(float)
    )
    power = np.vecdot(tiles, tiles) - tiles.sum(axis=1) ** 2 / _TILE**2
    return (reference.terms @ tiles[..., None])[..., 0], power.clip(0) + 1e-30


def align(reference: Reference, frame: FloatArray, shift: FloatArray) -> tuple[FloatArray, float]:
    """Refine a shift by Gauss-Newton steps. Also return the tiles' mean correlation."""
    energy = np.vecdot(reference.terms[:, 0], reference.terms[:, 0]) + 1e-30
    for _ in range(6):
        sums, power = _products(reference, moved(frame, shift))
        gain = sums[:, 0] / energy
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
