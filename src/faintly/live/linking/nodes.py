"""A node is an object in one frame, as linking knows it. A tracklet is a chain of nodes."""

from typing import NamedTuple

import numpy as np

from faintly.live.axons.lines import quick_tree
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

HORIZONS_FRAMES = np.array([-9, -3, -1, 1, 3, 9])
UNKNOWN_ASIDE = 0.01  # stands for the error of a place across a line that has no width
LOOSE = -1  # in place of a tracklet's number
# `odds` is the log of the odds that there is an object. `steps` lead to its place at each horizon,
# along `heading`, a unit x + iy. Errors are mean absolute ones: of the logs of height and length,
# and of the place across the heading. `line` is the line that the node was found on.
# `nudge` leads along the heading to the place that is reported, and `dark` marks one not seen.
NODE = np.dtype(
    [
        *((name, "f4") for name in ("x", "y", "odds", "score", "height", "length", "width")),
        *((name, "f4") for name in ("brightness", "height_error", "length_error", "aside_error")),
        *((name, "f4", len(HORIZONS_FRAMES)) for name in ("steps", "step_errors")),
        ("heading", "c8"),
        *((name, "i4") for name in ("frame", "tracklet", "line")),
        *((name, "f4") for name in ("angle", "nudge")),
        ("dark", "?"),
    ],
    align=True,
)


def places(nodes: AnyArray) -> AnyArray:
    """Return positions as complex numbers, x + iy."""
    return nodes["x"] + 1j * nodes["y"].astype(float)


def in_order(nodes: AnyArray) -> tuple[IntArray, IntArray]:
    """Return the nodes on tracklets by tracklet and frame, and each tracklet's bounds."""
    used = np.flatnonzero(nodes["tracklet"] >= 0)
    order = used[np.argsort((nodes["tracklet"].astype(np.int64) << 32 | nodes["frame"])[used])]
    return order, np.flatnonzero(np.diff(nodes["tracklet"][order], prepend=-1, append=-1))


def around(order: IntArray, bounds: IntArray, lag: int) -> tuple[IntArray, IntArray]:
    """For the nodes `in_order`, return those `lag` before and after, within their tracklets."""
    first, last = (np.repeat(end, np.diff(bounds)) for end in (bounds[:-1], bounds[1:] - 1))
    rank = np.arange(len(order))
    return order[np.maximum(rank - lag, first)], order[np.minimum(rank + lag, last)]


def sums(values: AnyArray, bounds: IntArray) -> FloatArray:
    return np.diff(np.concatenate([[0], np.cumsum(values)])[bounds])


def frames_between(first: IntArray, last: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    """List the frames strictly between each pair: which pair, the frame, and how far along."""
    missing = np.maximum(last - first - 1, 0)
    pair = np.repeat(np.arange(len(first)), missing)
    step = np.arange(len(pair)) - np.repeat(np.cumsum(missing) - missing, missing) + 1
    return pair, first[pair] + step, step / (missing[pair] + 1)


class Gaps(NamedTuple):
    """The frames that are missing within tracklets, and where a straight line puts the object."""

    before: IntArray  # the index of the node before the gap
    frame: IntArray
    place: AnyArray


def gaps_in(ordered: AnyArray) -> Gaps:
    """List the gaps among nodes that are in order of tracklet and frame."""
    within = np.diff(ordered["tracklet"]) == 0
    before, frame, share = frames_between(ordered["frame"][:-1], ordered["frame"][1:] * within)
    place = places(ordered)
    return Gaps(before, frame, place[before] + share * (place[before + 1] - place[before]))


def space_time(place: AnyArray, frame: AnyArray) -> FloatArray:
    """Return points for a tree in which only those of one frame are near each other."""
    return np.column_stack([place.real, place.imag, frame * 1e4])


class Lookup:
    """Finds the nearest of some nodes, of which there must be one or more, in a given frame."""

    def __init__(self, nodes: AnyArray) -> None:
        self.nodes = nodes
        self.tree = quick_tree(space_time(places(nodes), nodes["frame"]))

    def nearest(
        self, place: AnyArray, frame: IntArray, rank: int = 1
    ) -> tuple[IntArray, FloatArray]:
        """Return indices and distances, which are infinite where no node is near."""
        distance, index = self.tree.query(space_time(place, frame), [rank], distance_upper_bound=99)
        return index[:, 0].clip(0, len(self.nodes) - 1), distance[:, 0]

    def hides(
        self, place: AnyArray, frame: IntArray, length: FloatArray, height: FloatArray
    ) -> BoolArray:
        """Tell where an object would be lost in another that is not much fainter."""
        index, distance = self.nearest(place, frame)
        touches = distance < 0.65 * (length + self.nodes["length"][index])
        return touches & (self.nodes["height"][index] > 0.6 * height)
