"""Stage drift, measured on what stands still.

Frames are aligned to what three stretches of the movie, far enough apart for every mover to have
moved, have in common.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from faintly.live.filters import band_pass, spread
from faintly.live.registration.tiles import (
    FEWEST_VOTES,
    HALF_TILE,
    Reference,
    align,
    common_reference,
    moved,
    voted_axes,
)
from faintly.live.threads import Map
from faintly.live.window import read_frames
from faintly.model.arrays import FloatArray
from faintly.model.movie import Frames

_SEGMENT_FRAMES = 16
_SMALLEST_DRIFT_PX = 0.6
# A few objects that all move faster than this, on an empty field, are moving.
SLOW_PX_FRAME = 0.75
_FASTEST_PX_FRAME = 3.0
_MANY_TILES = 20
_MANY_OBJECTS = 10


def measure_drift(frames: Frames, run: Map = map) -> FloatArray:
    """Return how far the sample has moved since the first frame, as (t, 2) of x and y."""
    count, height, width = frames.shape
    binning = min(max(round(np.sqrt(height * width) / 350), 2), 4, max(min(height, width) // 48, 1))
    drift: FloatArray = np.zeros((count, 2))
    if count < 9 or min(height, width) // binning < 2 * HALF_TILE + 6:
        return drift

    def read(start: int, stop: int) -> list[FloatArray]:
        return list(
            run(partial(band_pass, sigma_px=0.9), read_frames(frames, start, stop, binning, run))
        )

    early = read(0, min(count, 3 * _SEGMENT_FRAMES))
    knocks = _knocks(early)
    early = [
        moved(frame, knock) if knock.any() else frame
        for frame, knock in zip(early, knocks, strict=True)
    ]
    means, first = _first_means(early, binning)
    drift[: len(early)] = _follow(common_reference(means), early, first[0], np.diff(first, axis=0))
    speed = np.hypot(*(drift[len(early) - 1] - drift[0])) * binning / (len(early) - 1)
    if speed > SLOW_PX_FRAME and _only_a_few_objects(means[0]):
        return np.zeros((count, 2))
    means = _means_of_thirds(early, drift[: len(early)]) if count > len(early) else means
    drift[: len(early)] += knocks
    anchor, shifts = np.zeros(2), drift[: len(early)]
    for start in range(len(early), count, _SEGMENT_FRAMES):
        whole = np.rint(shifts[-1])
        means, anchor = [moved(mean, -whole) for mean in means], anchor + whole
        recent = read(start, min(start + _SEGMENT_FRAMES, count))
        pace = np.median(np.diff(drift[start - _SEGMENT_FRAMES : start], axis=0), axis=0)
        expected = np.tile(pace, (len(recent), 1))
        shifts = _follow(common_reference(means), recent, shifts[-1] - whole + pace, expected)
        drift[start : start + len(recent)] = anchor + shifts
        if any(frame.any() for frame in recent):
            means = [*means[1:], np.mean(list(map(moved, recent, shifts)), axis=0)]
    return steadied(drift * binning)


def _only_a_few_objects(image: FloatArray) -> bool:
    """Tell whether a band-passed image shows some small objects, and no axon or texture."""
    from scipy import ndimage

    labels, count = ndimage.label(image > 0.25 * image.max())
    longest = max((max(labels[box].shape) for box in ndimage.find_objects(labels)), default=0)
    return bool(count < _MANY_OBJECTS and longest <= 2 * HALF_TILE)


def _knocks(small: list[FloatArray]) -> FloatArray:
    """Return the sum so far of the sudden shifts, after which a frame is unlike the one before."""

    def likeness(one: FloatArray, two: FloatArray) -> float:
        return float(np.vdot(one, two) / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-30))

    alike = np.array([likeness(*pair) for pair in pairwise(small)])
    usual, steps = np.median(alike), np.zeros((len(small), 2))
    for t in np.flatnonzero((alike < 0.6 * usual) & (usual > 0.15)):
        step = _jump(small[t], small[t + 1], 1e9, 1e9)
        steps[t + 1] = step * (likeness(small[t], moved(small[t + 1], step)) > 0.75 * usual)
    return steps.cumsum(axis=0)


def _means_of_thirds(small: list[FloatArray], shifts: FloatArray) -> list[FloatArray]:
    thirds = np.array_split(np.arange(len(small)), 3)
    return [np.mean([moved(small[t], shifts[t]) for t in third], axis=0) for third in thirds]


def _first_means(small: list[FloatArray], binning: int) -> tuple[list[FloatArray], FloatArray]:
    """Guess the first frames' shifts from their start, middle and end, and align them by that."""
    lit = np.flatnonzero([frame.any() for frame in small])
    lit = lit if len(lit) >= 3 else np.arange(len(small))
    group = min(len(lit) // 3, 5)
    groups = [
        lit[start : start + group] for start in (0, (len(lit) - group) // 2, len(lit) - group)
    ]
    first, *later = (np.mean([small[t] for t in frames], axis=0) for frames in groups)
    times = np.mean(groups, axis=1)
    lags = (times[1:] - times[0]) / binning
    for fastest in (_FASTEST_PX_FRAME, SLOW_PX_FRAME):
        end = _jump(first, later[1], lags[1] * SLOW_PX_FRAME, lags[1] * fastest)
        # Over half the time slow movers could win, so the middle keeps near a steady drift.
        half = np.rint(end * lags[0] / lags[1])
        reach = 1.5 + 0.6 * np.hypot(*end)
        half += _jump(first, moved(later[0], half), reach, reach)
        since = np.arange(len(small))[:, None] - times[1]
        pace = np.where(
            since < 0, half / (times[1] - times[0]), (end - half) / (times[2] - times[1])
        )
        shifts = half + since * pace
        means = _means_of_thirds(small, shifts)
        slow = np.hypot(*end) <= lags[1] * SLOW_PX_FRAME
        if slow or len(common_reference(means).corners) >= _MANY_TILES:
            break
    return means, shifts


def _jump(image: FloatArray, frame: FloatArray, near_px: float, far_px: float) -> FloatArray:
    """Return the whole shift of the best correlation, in which no one object counts for much."""
    from scipy import fft

    shape = [fft.next_fast_len(length, real=True) for length in image.shape]
    one, two = (
        fft.rfft2(np.tanh(part / (8 * spread(part) + 1e-20)), shape) for part in (image, frame)
    )
    down, right = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    distance = np.hypot(down, right)
    favour = np.where(distance <= near_px, 1 - 0.05 * distance / near_px, 0.5) * (
        distance <= far_px
    )
    # Axons hold their power in a few frequencies, and would drown the objects that stand on them.
    product = one.conj() * two
    size = np.abs(product)
    product /= size + np.float32(2 * size.mean() + 1e-30)
    best = (fft.irfft2(product, shape) * favour).argmax()
    return np.rint([right.flat[best], down.flat[best]])


def _follow(
    reference: Reference, small: list[FloatArray], start: FloatArray, paces: FloatArray
) -> FloatArray:
    """Align each frame in turn, starting from the shift of the one before plus the usual step."""
    shifts, usual = np.tile(start, (len(small), 1)), 0.0
    if len(reference.corners) < FEWEST_VOTES:
        return shifts
    pace = paces @ voted_axes(reference)
    for t, frame in enumerate(small):
        guess = shifts[t - 1] + pace[t - 1] if t else start
        shift, match = align(reference, frame, guess)
        if match < max(0.75 * usual, 0.3) and frame.any():  # the stage may have been knocked
            other, better = align(reference, frame, _jump(reference.image, frame, 1e9, 1e9))
            if better > max(1.3 * match, 0.7 * usual, 0.3):
                shift, match = other, better
        usual = max(usual, match)
        shifts[t] = shift if match > 0.15 else guess
    return shifts


def steadied(drift: FloatArray) -> FloatArray:
    """Smooth away the error of each frame's measurement, but keep jumps; drop a trifling drift."""
    padded = np.pad(drift, ((3, 3), (0, 0)), mode="reflect", reflect_type="odd")
    near = np.lib.stride_tricks.sliding_window_view(padded, 7, axis=0)
    smooth = np.where(np.ptp(np.diff(near), axis=2) < 1.5, near.mean(axis=2), drift)
    smooth[:, np.ptp(smooth, axis=0) < _SMALLEST_DRIFT_PX] = 0
    return smooth - smooth[0]
