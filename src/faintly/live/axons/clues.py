"""Signs that an axon passes a point: a ridge of light, a mover, or an object that stays."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from faintly.core.fourier import sum_blocks
from faintly.core.noise import level_and_spread
from faintly.model.arrays import FloatArray, IntArray

_RIDGE_DEVIATIONS = 5.0
_LEAST_JOURNEY = 5.0  # in widths of an object


class Clues(NamedTuple):
    """x, y points, and the unit vector along the axon at each, of either sign."""

    points: FloatArray
    along: FloatArray


def ridge_clues(image: FloatArray, width_px: float) -> Clues:
    """Find the crests of the bright lines in a movie's average."""
    block = max(round(width_px / 2), 1)
    if min(image.shape) < 8 * block:
        return Clues(np.empty((0, 2)), np.empty((0, 2)))
    sigma = 0.8 * width_px / block
    smooth = ndimage.gaussian_filter(sum_blocks(image, block), sigma, mode="nearest")
    (gy, gx), inner = np.gradient(smooth), np.s_[2:-2, 2:-2]
    (yy, xy), xx = np.gradient(gy), np.gradient(gx, axis=1)
    half_gap = np.hypot((xx - yy) / 2, xy)
    across, lengthwise = half_gap - (xx + yy) / 2, -half_gap - (xx + yy) / 2
    # White noise bends a smoothed image √3 times as much along an axis as diagonally.
    noise = max(np.sqrt(3) * level_and_spread(xy[inner])[1], 1e-5 * float(np.ptp(smooth)))
    crest = (across > _RIDGE_DEVIATIONS * noise) & (np.abs(lengthwise) < 0.5 * across)
    y, x = np.nonzero(crest)
    angle = np.arctan2(2 * xy[crest], (xx - yy)[crest]) / 2
    along = np.column_stack([np.cos(angle), np.sin(angle)])
    normal, slope = along[:, ::-1] * [-1, 1], np.column_stack([gx[crest], gy[crest]])
    shift = (slope * normal).sum(axis=1) / across[crest]
    # The flank of a round blob curves like a ridge too, but falls steeply along it.
    level = np.abs((slope * along).sum(axis=1)) < 0.6 * sigma * across[crest]
    points = (np.column_stack([x, y]) + shift[:, None] * normal) * block + (block - 1) / 2
    kept = level & (np.abs(shift) < 0.6)
    return Clues(points[kept], along[kept])


def mover_clues(points: FloatArray, bounds: IntArray, width_px: float) -> Clues:
    """Return where tracks were under way, and which way they went."""
    rows = np.arange(len(points))
    first, last = (np.repeat(end, np.diff(bounds)) for end in (bounds[:-1], bounds[1:] - 1))
    travel = np.zeros_like(points)
    for lag in (128, 32, 8, 2):  # the shortest span of frames that shows real travel has the say
        stops = points[np.clip(rows + np.arange(-2, 3)[:, None] * lag // 2, first, last)]
        step, way_px = stops[-1] - stops[0], np.hypot(*np.diff(stops, axis=0).T).sum(axis=1)
        # What wanders about a place, as a false track on a halo does, shows no direction.
        purposeful = np.hypot(*step.T) > np.maximum(2.5 * width_px, 0.9 * way_px)
        travel = np.where(purposeful[:, None], step, travel)
    extent = np.maximum.reduceat(points, bounds[:-1]) - np.minimum.reduceat(points, bounds[:-1])
    far = np.repeat(np.hypot(*extent.T) > _LEAST_JOURNEY * width_px, np.diff(bounds))
    moving = far & travel.any(axis=1)
    along = travel[moving] / np.hypot(*travel[moving].T)[:, None]
    # One clue to a small cell, so that a long pause does not outweigh the rest.
    cells = (points[moving] // (width_px / 2)) @ [1, 1j]
    once = np.unique(cells, return_index=True)[1]
    return Clues(points[moving][once], along[once])
