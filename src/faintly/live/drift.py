"""Stage drift, measured on what stands still.

Frames are aligned to the median of the frames before them, which holds no movers. Each tile of
that reference votes, and a tile whose contents went their own way loses its vote.
"""

from typing import NamedTuple

import numpy as np

from faintly.core.jit import kernel
from faintly.core.peaks import find_peaks
from faintly.live.filters import band_pass, blur, spread
from faintly.live.threads import Map
from faintly.live.window import read_frames
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.movie import Frames

_SEGMENT_FRAMES = 16
_HALF_TILE = 7
_MOST_TILES = 120
_FEWEST_VOTES = 4
_SMALLEST_DRIFT_PX = 0.6


class _Reference(NamedTuple):
    image: FloatArray
    corners: IntArray  # (tiles, 2), as x and y
    terms: (
        FloatArray  # (tiles, 3, pixels): the tile, and its slopes in x and y less their part of it
    )
    stiffness: FloatArray  # (tiles, 2, 2)
    chance: float  # the stiffness that noise alone gives a tile


def measure_drift(frames: Frames, run: Map = map) -> FloatArray:
    """Return how far the sample has moved since the first frame, as (t, 2) of x and y."""
    count, height, width = frames.shape
    binning = max(round(np.sqrt(height * width) / 350), 2 if min(height, width) >= 96 else 1)
    binning = min(binning, 4, max(min(height, width) // 40, 1))
    drift = np.zeros((count, 2))
    if count < 8 or min(height, width) // binning < 2 * _HALF_TILE + 6:
        return drift
    edges = np.linspace(0, count, max(round(count / _SEGMENT_FRAMES), 1) + 1).astype(int)
    reference, anchor, last = None, np.zeros(2), np.zeros(2)
    for start, stop in zip(edges, edges[1:], strict=False):
        small = list(run(lambda f: band_pass(f, 0.9), read_frames(frames, start, stop, binning)))
        if reference is None:
            reference = _reference(small, np.zeros((len(small), 2)))
            reference = _reference(small, _follow(reference, small, np.zeros(2)))
        shifts = _follow(reference, small, last - anchor)
        drift[start:stop] = anchor + shifts
        last, whole = drift[stop - 1], np.rint(shifts[len(shifts) // 2])
        fresh = _reference(small, shifts - whole) if stop < count else reference
        # Blank frames make no reference.
        if 3 * len(fresh.corners) >= len(reference.corners):
            reference, anchor = fresh, anchor + whole
    return _steadied(drift * binning)


def _steadied(drift: FloatArray) -> FloatArray:
    """Smooth away the error of each frame's measurement, but keep jumps; drop a trifling drift."""
    padded = np.pad(drift, ((3, 3), (0, 0)), mode="reflect", reflect_type="odd")
    near = np.lib.stride_tricks.sliding_window_view(padded, 7, axis=0)
    smooth = np.where(np.ptp(np.diff(near), axis=2) < 1.5, near.mean(axis=2), drift)
    smooth[:, np.ptp(smooth, axis=0) < _SMALLEST_DRIFT_PX] = 0
    return smooth - smooth[0]


def _reference(small: list[FloatArray], shifts: FloatArray) -> _Reference:
    aligned = np.empty((len(small), *small[0].shape), np.float32)
    for frame, (x, y), out in zip(small, shifts, aligned, strict=True):
        _resample(frame, x, y, out)
    # Means of thirds, then their median: quicker than a median, and as free of movers.
    a, b, c = (part.mean(axis=0) for part in np.array_split(aligned, 3))
    image = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    down, across = np.gradient(blur(image, 0.8))
    chance = spread(np.gradient(blur(a - c, 0.8), axis=0)) ** 2 * 0.25 + 1e-30
    energy = blur(down * down + across * across, 2.5)
    inner = energy[_HALF_TILE + 1 : -_HALF_TILE - 1, _HALF_TILE + 1 : -_HALF_TILE - 1]
    level = max(8 * chance, 1e-4 * float(inner.max()))
    peaks = find_peaks(inner, threshold=level, min_distance_px=1.5 * _HALF_TILE)
    corners = np.column_stack([peaks.column, peaks.row])[:_MOST_TILES] + 1
    rows, columns = _tile_pixels(corners)
    terms = np.stack([part[rows, columns] for part in (image, across, down)], axis=1).astype(float)
    terms -= terms.mean(axis=2, keepdims=True)
    tile = terms[:, :1] / (np.linalg.norm(terms[:, :1], axis=2, keepdims=True) + 1e-30)
    terms[:, 1:] -= (terms[:, 1:] @ tile.swapaxes(1, 2)) * tile
    stiffness = terms[:, 1:] @ terms[:, 1:].swapaxes(1, 2)
    return _Reference(image, corners, terms, stiffness, chance * rows.shape[1])


def _tile_pixels(corners: IntArray) -> tuple[IntArray, IntArray]:
    rows, columns = np.indices((2 * _HALF_TILE + 1,) * 2).reshape(2, -1)
    return rows + corners[:, 1:], columns + corners[:, :1]


def _follow(reference: _Reference, small: list[FloatArray], start: FloatArray) -> FloatArray:
    """Align each frame in turn, starting from the shift of the one before."""
    shifts, usual = [start], 0.0
    if len(reference.corners) < _FEWEST_VOTES:
        return np.tile(start, (len(small), 1))
    for frame in small:
        shift, match = _align(reference, frame, shifts[-1])
        if match < max(0.6 * usual, 0.25):  # the stage may have been knocked
            other, better = _align(reference, frame, _jump(reference.image, frame))
            shift = other if better > max(1.5 * match, 0.7 * usual, 0.3) else shift
            match = better if shift is other else match
        usual = max(usual, match)
        shifts.append(shift if match > 0.15 else shifts[-1])
    return np.array(shifts[1:])


def _jump(image: FloatArray, frame: FloatArray) -> FloatArray:
    """Return the whole shift of the best correlation, in which no one object counts for much."""
    one, two = (np.fft.rfft2(np.tanh(part / (5 * spread(part) + 1e-20))) for part in (image, frame))
    correlation = np.fft.irfft2(one.conj() * two, image.shape)
    shape = np.array(image.shape)
    return ((np.unravel_index(correlation.argmax(), shape) + shape // 2) % shape - shape // 2)[
        ::-1
    ] * 1.0


def _align(reference: _Reference, frame: FloatArray, shift: FloatArray) -> tuple[FloatArray, float]:
    """Refine a shift by Gauss-Newton steps. Also return the tiles' mean correlation."""
    energy = np.square(reference.terms[:, 0]).sum(axis=1) + 1e-30
    sums = np.empty((len(energy), 4))
    for _ in range(6):
        _compare(frame, reference.corners, shift[0], shift[1], reference.terms, sums)
        gain, power = sums[:, 0] / energy, sums[:, 3] + 1e-30
        match = sums[:, 0] / np.sqrt(energy * power)
        weight = (match > 0.2) * gain / (power * (1.08 - match**2))
        stiffness = np.tensordot(weight * gain, reference.stiffness, 1)
        values, axes = np.linalg.eigh(stiffness)
        # A straight axon says nothing of a shift along it, and one or two objects may be movers.
        along = np.einsum("ik,tij,jk->tk", axes, reference.stiffness, axes)
        votes = (along > 2.5 * reference.chance) & (along > 0.02 * along.max(axis=1, keepdims=True))
        known = (votes & (match > 0.2)[:, None]).sum(axis=0) >= _FEWEST_VOTES
        step = -axes[:, known] @ ((weight @ sums[:, 1:3]) @ axes[:, known] / values[known])
        shift = shift + step.clip(-1, 1) * 0.8
        if np.abs(step).max() < 0.03:
            break
    return shift, float(match.mean())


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
    side = 2 * _HALF_TILE + 1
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
