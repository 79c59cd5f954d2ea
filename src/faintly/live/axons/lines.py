"""Centre lines: which way they run, and where along them each track lies."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.transport import Axon, Recording

NO_AXON = -1
_OUTWARD = {"left": (1, 0), "right": (-1, 0), "top": (0, 1), "bottom": (0, -1)}
# A side says nothing of a line that runs within about 15 degrees of parallel to it.
_LEAST_COSINE = 0.25


class Places(NamedTuple):
    """Each track's axon and whether its direction is known; each position's distance along it.

    The distance is NaN where a position is not measured.
    """

    axon: IntArray
    directed: BoolArray
    distance_px: FloatArray


def quick_tree(points: FloatArray) -> KDTree:
    """Return a tree that is asked too little to repay balancing."""
    return KDTree(points, 24, compact_nodes=False, balanced_tree=False)


def arc_lengths(points: FloatArray) -> FloatArray:
    """Return the distance along a line to each of its points."""
    return np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])


def evenly(points: FloatArray, *, smooth_px: float = 0) -> FloatArray:
    """Return a line's points 1 px apart, from its start."""
    arc = arc_lengths(points)
    steps = np.arange(max(round(arc[-1]), 1) + 1)
    even = np.column_stack([np.interp(steps, arc, values) for values in points.T])
    if arc[-1] and steps[-1] > arc[-1]:
        even[-1] = even[-2] + (even[-1] - even[-2]) / (arc[-1] - steps[-2])
    if not smooth_px:
        return even
    pad = int(4 * smooth_px)
    padded = np.pad(even, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return evenly(ndimage.gaussian_filter1d(padded, smooth_px, axis=0)[pad:-pad])


def thinned(points: FloatArray) -> FloatArray:
    """Return every fifth point of an even line and its end, which are enough to draw it."""
    return np.vstack([points[:-1:5], points[-1]])


def tangents(points: FloatArray) -> FloatArray:
    """Return unit vectors along an even line, rounded off at the corners of a drawn one."""
    along = ndimage.gaussian_filter1d(np.gradient(points, axis=0), 2, axis=0, mode="nearest")
    return along / np.hypot(*along.T).clip(1e-9)[:, None]


def orient(axon: Axon, soma: str | None) -> Axon:
    """Make an axon run from the cell body outward, where `soma` tells which end that is."""
    if axon.directed or soma is None:
        return axon
    if soma == "roi-start":
        return replace(axon, directed=axon.drawn)
    sign = _outward_sign(axon.points[-1] - axon.points[0], soma)
    return replace(axon, points=axon.points[:: sign or 1], directed=bool(sign))


def visible_length_px(line: FloatArray, recording: Recording) -> float:
    """Return how much of an even line is in the field, on average as the sample drifts."""
    if recording.shape is None:
        return len(line) - 1.0
    drift = np.zeros((1, 2)) if recording.drift_px is None else recording.drift_px
    middles = (line[1:] + line[:-1]) / 2 + drift[:: max(len(drift) // 16, 1), None]
    inside = (middles >= -0.5) & (middles <= np.array(recording.shape[::-1]) - 0.5)
    return float(inside.all(axis=2).sum(axis=1).mean())


def place_tracks(
    points: FloatArray,
    bounds: IntArray,
    axons: list[Axon],
    trusted: BoolArray,
    *,
    reach_px: float,
    soma: str | None,
) -> Places:
    """Put tracks on even axons. Track k's x, y points are `points[bounds[k] : bounds[k + 1]]`.

    A track on no axon is left out where all axons were drawn, or where it lies on a line that a
    drawn one replaces. Otherwise a `trusted` one is measured along its own main direction: movers
    mark out their axons, so leaving it out would favour them.
    """
    owner, distance = nearest_axons(points, bounds, axons, reach_px)
    directed = np.array([*(axon.directed for axon in axons), False])[owner]
    if not axons or not all(axon.drawn for axon in axons):
        replaced = [Axon("", line, drawn=False) for axon in axons for line in axon.replaces]
        on_replaced = nearest_axons(points, bounds, replaced, reach_px)[0] != NO_AXON
        for track in np.flatnonzero((owner == NO_AXON) & ~on_replaced & (trusted | (not axons))):
            rows = slice(bounds[track], bounds[track + 1])
            distance[rows], directed[track] = _along_itself(points[rows], soma)
    return Places(owner, directed, distance)


def nearest_axons(
    points: FloatArray, bounds: IntArray, axons: list[Axon], reach_px: float
) -> tuple[IntArray, FloatArray]:
    """Return each track's axon, and each position's distance along that axon."""
    count = len(bounds) - 1
    track = np.repeat(np.arange(count), np.diff(bounds))
    owner, distance = np.full(count, NO_AXON), np.full(len(points), np.nan)
    best = np.zeros(count)
    low, high = (extreme.reduceat(points, bounds[:-1]) for extreme in (np.minimum, np.maximum))
    for index, axon in enumerate(axons):
        apart = np.maximum(low - axon.points.max(axis=0), axon.points.min(axis=0) - high)
        rows = np.flatnonzero((apart <= reach_px).all(axis=1)[track])
        along, aside = _project(points[rows], axon.points, reach_px)
        beside = (along >= -0.5) & (along <= len(axon.points) - 0.5) | (not axon.drawn)
        near, whose = beside & (aside <= reach_px), track[rows]
        # A track that only crosses the line has most of its positions far to either side.
        share = np.bincount(whose, near, count) / np.bincount(whose, beside, count).clip(1)
        closeness = np.bincount(whose[near], 1.01 - aside[near] / reach_px, count)
        wins = (share >= (0.5 if axon.drawn else 0.8)) & (closeness > best)
        owner[wins], best[wins] = index, closeness[wins]
        distance[rows[wins[whose]]] = np.where(beside & np.isfinite(aside), along, np.nan)[
            wins[whose]
        ]
    return owner, distance


def _project(points: FloatArray, line: FloatArray, reach_px: float) -> tuple[FloatArray, ...]:
    """Return the distances along a line and from it. Beyond its ends, the line runs straight on."""
    coarse = np.unique(np.r_[0 : len(line) : 4, len(line) - 1])
    gap, found = KDTree(line[coarse]).query(points, distance_upper_bound=4 * reach_px + 4)
    # Far points matter only as lying beside the line or beyond it, which its ends can tell.
    far = np.isinf(gap)
    nearest = coarse[np.where(far, 0, found)]
    nearest[far] = np.where(
        (points[far] - (line[0] + line[-1]) / 2) @ (line[-1] - line[0]) > 0, len(line) - 1, 0
    )
    offset, tangent = points - line[nearest], tangents(line)[nearest]
    along = nearest + (offset * tangent).sum(axis=1)
    aside = np.abs(offset[:, 0] * tangent[:, 1] - offset[:, 1] * tangent[:, 0])
    return along, np.where(far, np.inf, aside)


def _along_itself(points: FloatArray, soma: str | None) -> tuple[FloatArray, bool]:
    centred = points - points.mean(axis=0)
    direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    sign = _outward_sign(direction, soma) if soma in _OUTWARD else 0
    along = centred @ direction * (sign or np.sign(direction[np.abs(direction).argmax()]))
    return along - along.min(), bool(sign)


def _outward_sign(chord: FloatArray, soma: str | None) -> int:
    outward = chord @ _OUTWARD[str(soma)]
    return int(np.sign(outward)) if abs(outward) >= _LEAST_COSINE * np.hypot(*chord) else 0
