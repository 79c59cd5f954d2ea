"""Estimate how large a movie's objects are, and how far they move in a frame."""

import numpy as np
from scipy.spatial import KDTree

from faintly.core.fourier import sum_blocks
from faintly.live.detection.average import average
from faintly.live.detection.paths import Motion, position_variance
from faintly.live.detection.single import find_in_image
from faintly.live.detection.spots import Size, find_spots
from faintly.live.detection.still import find_still
from faintly.live.filters import band_pass, local_spread
from faintly.live.linking.nodes import places
from faintly.live.screening import FEWEST_FRAMES
from faintly.live.window import Window
from faintly.model.arrays import AnyArray, IntArray

_FIRST_GUESS = Size(3.2, 4.6)
_CROP_PX, _MOST_SPOTS = 448, 4000
_NARROWEST_PX = 2.6
_WIDEST_PX = 5.5  # wider objects are looked for in binned frames


def binning_for(size: Size) -> int:
    return 1 if size.width_px <= _WIDEST_PX else round(size.width_px / 3.3)


def estimate_size(window: Window, length_px: float | None = None) -> Size:
    """Measure the clearest objects of a few frames, at the finest binning that shows them well."""
    surveys: list[tuple[float, Size]] = []
    for binning in (1, 2, 4, 8):
        if binning > 1 and min(window.frames.shape[1:]) < 24 * binning:
            break
        evidence, size = _survey(_cropped(window, binning))
        if surveys and size.width_px < _NARROWEST_PX:  # the binning itself sets this width
            break
        surveys.append((evidence, Size(size.width_px * binning, size.length_px * binning)))
        fits = length_px is None or length_px < 12 * surveys[-1][1].width_px
        if evidence > 30 and size.width_px < _WIDEST_PX and fits:
            break
    best = max(evidence for evidence, _ in surveys)
    size = [size for evidence, size in surveys if evidence >= 0.5 * best][-1 if best > 8 else 0]
    if length_px is None:
        return size
    return Size(float(np.clip(size.width_px, length_px / 12, length_px)), length_px)


def _cropped(window: Window, binning: int) -> Window:
    """Return the frames' busiest part, binned."""
    frames = window.frames
    busy = np.abs(band_pass(sum_blocks(frames[len(frames) // 2], 2 * binning), 1.0)) ** 2
    corner = []
    for axis in (1, 0):
        running = np.concatenate([[0], np.cumsum(busy.sum(axis=axis, dtype=float))])
        span = min(_CROP_PX // 2, len(running) - 1)
        corner.append(2 * binning * int((running[span:] - running[: len(running) - span]).argmax()))
    frames = frames[:, corner[0] :, corner[1] :][:, : _CROP_PX * binning, : _CROP_PX * binning]
    if binning > 1:
        frames = np.array([sum_blocks(frame, binning) for frame in frames])
    return Window(np.ascontiguousarray(frames), window.drift_px / binning)


def _survey(window: Window) -> tuple[float, Size]:
    """Return how much there is to see, and its size, measured twice to shed the first guess."""
    size, frames = _FIRST_GUESS, window.frames
    steady = average(window)
    split = len(frames) >= FEWEST_FRAMES
    for _ in range(3):
        if not split:
            spots = find_in_image(frames[len(frames) // 2], size)
        else:
            found = [find_still(steady.steady, steady.noise / np.sqrt(steady.cover), size)]
            found[0]["score"] /= np.sqrt(len(frames)) / 2
            for index in (1, len(frames) - 2):
                moving = frames[index] - steady.steady[window.place(index)]
                moving -= np.median(moving[::4, ::4])
                response = band_pass(moving, size.filter_px)
                found.append(
                    find_spots(moving, response, local_spread(response, size.filter_px), size, 5)
                )
            spots = np.concatenate(found)
        spots = spots[np.isfinite(spots["angle"])]
        weight = np.minimum(spots["score"] - 3, 12).clip(0)
        if weight.sum() < 4:
            return 0.0, size
        # Neighbours and blur widen objects, and gaps between beads shorten them.
        weights = np.minimum(spots["score"] - 3, 50).clip(0)
        width, length = (
            float(np.quantile(spots[name], share, weights=weights, method="inverted_cdf"))
            for name, share in (("width", 0.35), ("length", 0.5))
        )
        guess, size = size, Size(max(min(width, length), 1.9), max(width, length, 1.9))
        if (np.abs(np.log(np.divide(size, guess))) < (0.25, 0.5)).all():
            break
    return float(weight.sum()), size


def estimate_motion(spots: AnyArray, size: Size, max_step_px: float | None) -> Motion:
    """Measure the clear spots' steps. The search range lies well beyond the fastest steady ones."""
    least = 2.8 * size.width_px
    clear = spots.compress(spots["score"] > 4.5)[:_MOST_SPOTS]
    if len(clear) < 4:
        return Motion(max_step_px or least, 0.0)
    points = np.column_stack([clear["x"], clear["y"], clear["frame"] * 1e4])
    tree, later = KDTree(points), np.array([0, 0, 1e4])
    distance, index = tree.query(points + later, k=3, distance_upper_bound=8 * least)
    first, rank = np.nonzero(np.isfinite(distance))
    step, length = points[index[first, rank]] - points[first], distance[first, rank]
    # The same test against the wrong frames shows how many steps look steady by chance.
    steady, chance = np.ones((2, len(first)), bool)
    for passed, wrong in ((steady, 0), (chance, 1)):
        for ahead, other in ((2, -2), (3, 5), (-1, 3)):
            where = points[first[passed]] + ahead * step[passed] + wrong * (other - ahead) * later
            error = tree.query(where, distance_upper_bound=least)[0]
            passed[passed] = error < size.sigma_px + 0.1 * length[passed]
    order = np.argsort(-length)
    excess = np.cumsum(steady[order] - 2.0 * chance[order])
    enough = excess - np.minimum.accumulate(np.minimum(excess, 0)) >= max(4, 0.02 * steady.sum())
    fastest = length[order][enough.argmax()] if enough.any() else 0
    nearest = np.full(len(clear), -1)
    nearest[first[rank == 0]] = index[first[rank == 0], 0]
    wander = _wander(clear, nearest, size)
    return Motion(max_step_px or float(max(least, 1.5 * fastest, 4.5 * wander)), wander)


def _wander(spots: AnyArray, nearest: IntArray, size: Size) -> float:
    """Return the spread of the steps that neither running nor the error of a position explains."""
    place = places(spots)
    first = np.flatnonzero((nearest >= 0) & (nearest[nearest] >= 0))
    second = nearest[first]
    one, two = place[second] - place[first], place[nearest[second]] - place[second]
    near = np.maximum(np.abs(one), np.abs(two)) < 3 * size.width_px
    if near.sum() < max(10, 0.4 * len(spots)):
        return 0.0
    # The median of a squared step in the plane is 1.39 variances; a change of step has two steps.
    change = np.median(np.abs(two - one)[near] ** 2) / 1.39
    error = np.median(position_variance(spots[second[near]], size))
    return float(np.sqrt(max(change - 4 * error, 0) / 2))
