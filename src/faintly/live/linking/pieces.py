"""What the stages of linking share: pieces in order, their gaps, and the spots near a place."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from faintly.live.detection.spots import Size, places
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray


class Scope(NamedTuple):
    """What linking knows of the movie. Positions are drift-corrected."""

    size: Size
    max_step_px: float
    wander_px: float
    shape: tuple[int, ...]
    drift_px: FloatArray
    blank: BoolArray  # frames in which nothing could be seen


def in_order(spots: AnyArray) -> tuple[IntArray, IntArray]:
    """Return the spots on pieces by piece and frame, and the bounds of each piece among them."""
    used = np.flatnonzero(spots["piece"] >= 0)
    order = used[np.argsort((spots["piece"].astype(np.int64) << 32 | spots["frame"])[used])]
    return order, np.flatnonzero(np.diff(spots["piece"][order], prepend=-1, append=-1))


def sums(values: AnyArray, starts: IntArray) -> FloatArray:
    return np.diff(np.concatenate([[0], np.cumsum(values)])[starts])


def between(first: IntArray, last: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    """List the frames strictly between each pair: which pair, the frame, and how far along."""
    missing = np.maximum(last - first - 1, 0)
    pair = np.repeat(np.arange(len(first)), missing)
    step = np.arange(len(pair)) - np.repeat(np.cumsum(missing) - missing, missing) + 1
    return pair, first[pair] + step, step / (missing[pair] + 1)


class Gaps(NamedTuple):
    """The frames that are missing within pieces, and where a straight line puts the object."""

    before: IntArray  # the index of the spot before the gap
    frame: IntArray
    place: AnyArray


def gaps_in(ordered: AnyArray, longest: float = np.inf) -> Gaps:
    """List the gaps among spots that are in order of piece and frame."""
    within = (np.diff(ordered["piece"]) == 0) & (np.diff(ordered["frame"]) < longest)
    before, frame, share = between(ordered["frame"][:-1], ordered["frame"][1:] * within)
    start, stop = places(ordered[before]), places(ordered[before + 1])
    return Gaps(before, frame, start + share * (stop - start))


def _space_time(place: AnyArray, frame: AnyArray) -> FloatArray:
    """Return points for a tree in which only those of one frame are near each other."""
    return np.column_stack([place.real, place.imag, frame * 1e4])


class Lookup:
    """Finds the nearest of some spots, of which there must be one or more, in a given frame."""

    def __init__(self, spots: AnyArray) -> None:
        self.spots = spots
        self._tree = KDTree(
            _space_time(places(spots), spots["frame"]), 24, compact_nodes=False, balanced_tree=False
        )

    def nearest(self, place: AnyArray, frame: IntArray) -> tuple[IntArray, FloatArray]:
        """Return indices and distances, which are infinite where no spot is near."""
        distance, index = self._tree.query(_space_time(place, frame), distance_upper_bound=50)
        return index.clip(0, len(self.spots) - 1), distance

    def hides(
        self, place: AnyArray, frame: IntArray, length: FloatArray, light: FloatArray
    ) -> BoolArray:
        """Tell where an object would be lost in a spot, or in the glare of a far brighter one."""
        index, distance = self.nearest(place, frame)
        other = self.spots[index]
        brighter = np.log(other["height"]) - light
        touches = (brighter > -0.4) & (distance < 0.65 * (length + other["length"]))
        return touches | ((brighter > 2.5) & (distance < 2 * other["length"]))
