"""Lay lines over a movie so that every object of its survey lies on one.

An axon gets one lane, and a thick bundle several side by side. What lies on no axon gets its own.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from faintly.live.axons.finding import find_axons
from faintly.live.axons.lines import evenly, quick_tree, tangents
from faintly.live.detection.spots import Size
from faintly.live.records import sorted_by
from faintly.model.arrays import AnyArray, FloatArray

# Distances are in widths of an object.
_REACH = 0.8  # to either side of a lane
_SPACING = 1.2
_THICKEST = 4.5  # half of a bundle
_RUN_OUT = 8.0  # beyond the last that was seen
_LONGEST_GAP = 30.0
_DEBRIS = 0.04  # of the bright objects: what is fainter lies out of focus, and gets no lane
_FEWEST_SHARE = 0.005  # of a lane's spots: in a long movie, chance puts some beside every lane
_MANY_SPOTS = 8000
_FEWEST_SPOTS = 9  # for a lane beside another. A still object counts for as many.


def lay_lanes(spots: AnyArray, mean: FloatArray, size: Size) -> tuple[list[FloatArray], float]:
    """Return lines of x, y points 1 px apart, and the share of the spots that are on axons."""
    if not len(spots):
        return [], 0.0
    spots = sorted_by(spots, "piece", "frame")
    weight = np.where(spots["fixed"], _FEWEST_SPOTS, 1.0)
    bright = np.quantile(spots["height"], 0.9, weights=weight, method="inverted_cdf")
    piece = np.unique(spots["piece"], return_inverse=True)[1]
    focused = (np.bincount(piece, spots["height"]) > _DEBRIS * bright * np.bincount(piece))[piece]
    # Every other frame shows a path as well.
    wanted = focused & (spots["fixed"] | (spots["frame"] % 2 == 0) | (len(spots) < _MANY_SPOTS))
    spots, weight = spots.compress(wanted), weight[wanted]
    points, width = np.column_stack([spots["x"], spots["y"]]).astype(float), size.width_px
    bounds = np.flatnonzero(np.diff(spots["piece"], prepend=-1, append=-1))
    axons = find_axons(points, bounds, mean, width_px=width, trusted=np.ones(len(bounds) - 1, bool))
    tree, free, lanes = quick_tree(points), np.ones(len(points), bool), []

    def add(line: FloatArray) -> None:
        lanes.append(line)
        near = quick_tree(line[::2]).sparse_distance_matrix(
            tree, _REACH * width, output_type="ndarray"
        )
        free[near["j"]] = False

    for axon in axons:
        add(_centred(_run_out(axon.points, 0.5 * _RUN_OUT * width), tree, weight, width))
    fewest = max(_FEWEST_SPOTS, _FEWEST_SHARE * weight.sum() / max(len(lanes), 1))
    for line in lanes[:]:
        normals = _normals(line)
        while (side := _beside(line, points[free], weight[free], width, fewest)) is not None:
            stretch, offset = side
            add(evenly(line[stretch] + offset * normals[stretch]))
    on_axons = 1 - float(free.mean())
    taken = quick_tree(np.concatenate([np.zeros((0, 2)), *lanes]))
    for own_piece in np.argsort(-np.add.reduceat(weight, bounds[:-1]), kind="stable"):
        own = slice(bounds[own_piece], bounds[own_piece + 1])
        if free[own].mean() > 0.5 and weight[own][free[own]].sum() >= _FEWEST_SPOTS / 2:
            line = _own_line(spots[own], points[own], size)
            # Where it crossed an axon, the traffic there would look like one flickering object.
            parts = ndimage.label(taken.query(line)[0] > _SPACING * width)[0]
            line = line[(parts == parts[len(line) // 2]) & (parts > 0)]
            if len(line) > _RUN_OUT * width:
                add(line)
    return lanes, on_axons


def _normals(line: FloatArray) -> FloatArray:
    return tangents(line)[:, ::-1] * [-1, 1]


def _offsets(line: FloatArray, points: FloatArray, reach_px: float) -> tuple[AnyArray, ...]:
    """Return the points that lie beside a line, their places along it and their offsets from it."""
    (left, top), (right, bottom) = line.min(axis=0) - reach_px, line.max(axis=0) + reach_px
    x, y = points.T
    box = (x > left) & (x < right) & (y > top) & (y < bottom)
    if not box.any():
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    distance, along = quick_tree(line).query(points[box], distance_upper_bound=reach_px)
    beside = np.isfinite(distance) & (along > 0) & (along < len(line) - 1)
    near, along = np.flatnonzero(box)[beside], along[beside]
    return near, along, ((points[near] - line[along]) * _normals(line)[along]).sum(axis=1)


def _centred(line: FloatArray, tree: KDTree, weight: FloatArray, width_px: float) -> FloatArray:
    """Bend a line towards the objects along it, as axons wiggle more than their found lines do."""
    near, along, offset = _offsets(line, tree.data, 1.5 * width_px)
    total, count = (
        ndimage.gaussian_filter1d(
            np.bincount(along, weight[near] * values, len(line)).astype(float), 3 * width_px
        )
        for values in (offset, 1)
    )
    return evenly(line + (total / (count + 0.2 / width_px))[:, None] * _normals(line))


def _beside(
    line: FloatArray, points: FloatArray, weight: FloatArray, width_px: float, fewest: float
) -> tuple[slice, float] | None:
    """Return the stretch and the offset at which a parallel line takes in the most points."""
    near, along, offset = _offsets(line, points, _THICKEST * width_px)
    best, most = None, fewest - 0.5
    for rank in np.unique(ranks := np.rint(offset / (_SPACING * width_px))):
        own = np.flatnonzero(ranks == rank)
        own = own[np.argsort(along[own])]
        for group in np.split(
            own, 1 + np.flatnonzero(np.diff(along[own]) > _LONGEST_GAP * width_px)
        ):
            middle = float(np.median(offset[group]))
            taken = weight[near[group]][
                np.abs(offset[group] - middle) < 0.7 * _REACH * width_px
            ].sum()
            if taken > most:
                margin = round(_RUN_OUT * width_px)
                stretch = slice(max(along[group[0]] - margin, 0), along[group[-1]] + margin)
                best, most = (stretch, middle), taken
    return best


def _own_line(spots: AnyArray, points: FloatArray, size: Size) -> FloatArray:
    """Return a line along an object's path or, if it goes nowhere, along its long axis."""
    middle = points.mean(axis=0)
    way = np.linalg.eigh((points - middle).T @ (points - middle))[1][:, -1]
    if np.ptp((points - middle) @ way) < size.width_px:
        angle = np.angle(np.nansum(np.exp(2j * spots["angle"]))) / 2
        way = np.array([np.cos(angle), np.sin(angle)])
    normal = way[::-1] * [-1, 1]
    along, aside = (points - middle) @ way, (points - middle) @ normal
    steps = np.linspace(along.min() - 1, along.max() + 1, 20)
    curved = np.ptp(along) > 6 * size.width_px and len(points) > 7
    bend = np.polyval(np.polyfit(along, aside, 2), steps) if curved else 0 * steps
    line = evenly(middle + np.outer(steps, way) + np.outer(bend, normal))
    return _run_out(line, _RUN_OUT * size.width_px + max(size.length_px, spots["length"].max()))


def _run_out(line: FloatArray, by_px: float) -> FloatArray:
    along = tangents(line)
    return evenly(np.vstack([line[0] - by_px * along[0], line, line[-1] + by_px * along[-1]]))
