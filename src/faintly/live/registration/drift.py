"""Stage drift, measured on what stands still.

Frames are aligned to what three stretches of the movie, far enough apart for every mover to have
moved, have in common.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage

from faintly.core.threads import Map, pipelined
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
from faintly.live.window import even_spans, read_frames
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.movie import Frames

_SEGMENT_FRAMES = 16
_SMALLEST_DRIFT_PX = 0.6
# A few objects that all move faster than this, on an empty field, are moving.
SLOW_PX_FRAME = 0.75
_FASTEST_PX_FRAME = 4.0
_LAGS_FRAMES = (3, 7, 11, 15, 19)
_PACE_PX = 240  # the side of the middle part in which the pace is sought
_SLOWER_SHARE = 0.3  # of the best correlation, at which a slower pace is preferred
_PACES_TRIED = 4
_GAIN_PER_PX = 0.06  # of agreement, which a drift must bring to be worth its size
_CHECKED_FRAMES = 48
_LEAST_AGREEMENT = 0.27, 0.5  # for a slow drift, and for one as fast as traffic
_MANY_OBJECTS = 10


def measure_drift(frames: Frames, run: Map = map) -> FloatArray:
    """Return how far the sample has moved since the first frame, as (t, 2) of x and y."""
    count, height, width = frames.shape
    binning = min(max(round(np.sqrt(height * width) / 350), 2), 4, max(min(height, width) // 48, 1))
    drift: FloatArray = np.zeros((count, 2))
    if count < 9 or min(height, width) // binning < 2 * HALF_TILE + 6:
        return drift

    def read(start: int, stop: int) -> list[FloatArray]:
        binned = read_frames(frames, start, min(stop, count), binning, run)
        return list(run(partial(band_pass, sigma_px=0.9), binned))

    early = read(0, 3 * _SEGMENT_FRAMES)
    jumps = _sudden_shifts(early)
    early = [
        moved(frame, jump) if jump.any() else frame
        for frame, jump in zip(early, jumps, strict=True)
    ]
    first = np.outer(np.arange(len(early)) - len(early) // 2, _steady_pace(early, binning))
    means = _means_of_thirds(early, first)
    drift[: len(early)] = _follow(common_reference(means), early, first[0], np.diff(first, axis=0))
    speed = np.hypot(*(drift[len(early) - 1] - drift[0])) * binning / (len(early) - 1)
    if speed > SLOW_PX_FRAME and _only_a_few_objects(means[0]):
        return np.zeros((count, 2))
    means = _means_of_thirds(early, drift[: len(early)]) if count > len(early) else means
    drift[: len(early)] += jumps
    anchor, shifts = np.zeros(2), drift[: len(early)]

    def follow_on(start: int, recent: list[FloatArray]) -> None:
        nonlocal means, anchor, shifts
        whole = np.rint(shifts[-1])
        means, anchor = [moved(mean, -whole) for mean in means], anchor + whole
        pace = np.median(np.diff(drift[start - _SEGMENT_FRAMES : start], axis=0), axis=0)
        expected = np.tile(pace, (len(recent), 1))
        shifts = _follow(common_reference(means), recent, shifts[-1] - whole + pace, expected)
        drift[start : start + len(recent)] = anchor + shifts
        if any(frame.any() for frame in recent):
            means = [*means[1:], np.mean(list(map(moved, recent, shifts)), axis=0)]

    starts = range(len(early), count, _SEGMENT_FRAMES)
    list(pipelined(run, lambda start: read(start, start + _SEGMENT_FRAMES), follow_on, starts))
    return steadied(_where_it_holds(drift, read, SLOW_PX_FRAME / binning) * binning)


def _where_it_holds(
    drift: FloatArray, read: Callable[[int, int], list[FloatArray]], slow_px: float
) -> FloatArray:
    """Keep a drift only over the stretches in which it lays the end closely on the beginning.

    Traffic that mostly runs one way can pass for drift between near frames, but not far ones.
    """
    steps = np.diff(drift, axis=0, prepend=drift[:1])
    for start, last in even_spans(len(drift) - 1, _CHECKED_FRAMES):
        if (extent := np.ptp(drift[start : last + 1], axis=0).max()) < 0.5:
            continue
        ends = _ends_of(start, last)
        some = len(ends) // 2
        frames = [_tempered(frame) for t in ends[::some] for frame in read(t, t + some)]
        fast = np.hypot(*(drift[last] - drift[start])) > slow_px * (last - start)
        unaligned = _agreement(frames, 0 * drift[ends]) + _GAIN_PER_PX * np.clip(extent - 1.4, 0, 2)
        if _agreement(frames, drift[ends]) < max(unaligned, _LEAST_AGREEMENT[int(fast)]):
            steps[start + 1 : last + 1] = 0
    return steps.cumsum(axis=0)


def _ends_of(start: int, last: int) -> IntArray:
    """Return the first few frames of a stretch, and as many of its last."""
    some = min(max((last - start) // 3, 2), 8)
    return np.r_[start : start + some, last + 1 - some : last + 1]


def _agreement(frames: list[FloatArray], shifts: FloatArray) -> float:
    """Return how much of what the first half of some frames shows, the second shows too."""
    aligned = np.array(list(map(moved, frames, shifts - shifts.mean(axis=0))))
    # Only what every frame covers can agree.
    halves = (aligned * aligned.all(axis=0)).reshape(2, -1, *frames[0].shape)
    early, late = fft.rfft2(halves.mean(axis=1))
    scatter = fft.rfft2(halves[:, ::2].mean(axis=1) - halves[:, 1::2].mean(axis=1))
    noise, power = (
        np.square(np.abs(scatter)).mean(axis=0) / 4,
        np.square(np.abs([early, late])).mean(axis=0),
    )
    weight = 1 / (power + 8 * power.mean() + 1e-30)
    signal = ((power - 0.8 * noise) * weight).sum()
    return float(((early.conj() * late).real * weight).sum() / max(signal, 1e-30))


def _tempered(frame: FloatArray) -> FloatArray:
    """Limit the contrast, so that no one object counts for much."""
    return np.tanh(frame / np.float32(8 * spread(frame) + 1e-3 * frame.max() + 1e-20))


def _only_a_few_objects(image: FloatArray) -> bool:
    """Tell whether a band-passed image shows some small objects, and no axon or texture."""
    labels, count = ndimage.label(image > 0.25 * image.max())
    longest = max((max(labels[box].shape) for box in ndimage.find_objects(labels)), default=0)
    return bool(count < _MANY_OBJECTS and longest <= 2 * HALF_TILE)


def _sudden_shifts(small: list[FloatArray]) -> FloatArray:
    """Return the sum so far of the sudden shifts, after which a frame is unlike the one before."""

    def likeness(one: FloatArray, two: FloatArray) -> float:
        return float(np.vdot(one, two) / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-30))

    alike = np.array([likeness(*pair) for pair in pairwise(small)])
    usual, steps = np.median(alike), np.zeros((len(small), 2))
    for t in np.flatnonzero((alike < 0.6 * usual) & (usual > 0.15)):
        step = _jump(small[t], small[t + 1])
        steps[t + 1] = step * (likeness(small[t], moved(small[t + 1], step)) > 0.75 * usual)
    return steps.cumsum(axis=0)


def _means_of_thirds(small: list[FloatArray], shifts: FloatArray) -> list[FloatArray]:
    thirds = np.array_split(np.arange(len(small)), 3)
    return [np.mean([moved(small[t], shifts[t]) for t in third], axis=0) for third in thirds]


def _steady_pace(small: list[FloatArray], binning: int) -> FloatArray:
    """Return the slowest step a frame that much of the image shares: what stands still takes it.

    Frames a few apart are correlated, and the correlations of all such pairs added up.
    """
    middle = tuple(
        slice(max((side - _PACE_PX) // 2, 0), (side + _PACE_PX) // 2) for side in small[0].shape
    )
    sides = small[0][middle].shape
    shape = [fft.next_fast_len(side + 24, real=True) for side in sides]
    # The frame's own border never moves.
    taper = np.outer(*(np.minimum(np.hanning(side) * side / 12, 1) for side in sides)).astype(
        np.float32
    )
    spectra = fft.rfft2([_tempered(frame[middle]) * taper for frame in small], shape)
    # Axons hold their power in a few frequencies, and would drown the objects that stand on them.
    power = np.square(np.abs(spectra)).mean(axis=0)
    weight = 1 / (power + power.mean() + np.float32(1e-30))
    lags = [lag for lag in _LAGS_FRAMES if lag <= max(0.65 * len(small), 3)]
    reach = round(2 * _FASTEST_PX_FRAME / binning * lags[-1])
    paces = np.mgrid[-reach : reach + 1, -reach : reach + 1] / (2 * lags[-1])
    shared = np.zeros(paces.shape[1:])
    for lag in lags:
        product = (spectra[:-lag].conj() * spectra[lag:]).mean(axis=0) * weight
        shared += np.sqrt(len(small) - lag) * ndimage.map_coordinates(
            fft.irfft2(product, shape), paces * lag, order=1, mode="grid-wrap"
        )
    # An axon makes a ridge of paces, with bumps on it for its movers.
    rim = [
        (round(7 * np.sin(turn)), round(7 * np.cos(turn))) for turn in np.arange(12) * np.pi / 12
    ]
    flanks = [
        np.roll(shared, way, (0, 1)) + np.roll(shared, np.negative(way), (0, 1)) for way in rim
    ]
    prominence = shared - np.max(flanks, axis=0) / 2
    tops = shared == ndimage.maximum_filter(shared, 9)
    best = np.argsort(-prominence[tops])[:_PACES_TRIED]
    best = best[prominence[tops][best] >= _SLOWER_SHARE * prominence[tops].max()]
    tried = sorted([np.zeros(2), *paces[::-1, tops].T[best]], key=np.linalg.norm)
    if not np.any(tried):
        return tried[0]
    ends = _ends_of(0, len(small) - 1)
    frames = [_tempered(small[t][middle]) for t in ends]
    scores = [_agreement(frames, np.outer(ends, pace)) for pace in tried]
    fittest = tried[int(np.argmax(scores))]
    for pace, score in zip(tried, scores, strict=True):
        if np.hypot(*pace) * binning > SLOW_PX_FRAME:
            break
        # A straight axon agrees with itself at any pace along it, so also half-way to the best.
        midway = _agreement(frames, np.outer(ends, (pace + fittest) / 2))
        if score - midway > _SLOWER_SHARE * max(max(scores) - midway, 0.2):
            return pace
    return fittest


def _jump(image: FloatArray, frame: FloatArray) -> FloatArray:
    """Return the whole shift of the best correlation."""
    shape = [fft.next_fast_len(length, real=True) for length in image.shape]
    one, two = (fft.rfft2(_tempered(part), shape) for part in (image, frame))
    down, right = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in shape), indexing="ij")
    # Axons hold their power in a few frequencies, and would drown the objects that stand on them.
    product = one.conj() * two
    size = np.abs(product)
    product /= size + np.float32(2 * size.mean() + 1e-30)
    best = (fft.irfft2(product, shape)).argmax()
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
            other, better = align(reference, frame, _jump(reference.image, frame))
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
