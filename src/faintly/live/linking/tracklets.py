"""What the ends of tracklets are like: where they head, and how their object looks."""

from typing import NamedTuple

import numpy as np

from faintly.live.linking.nodes import Lookup, places
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

# The joiner's weights were trained with these values, and with the scales of the features below.
_FEW_NODES, _RECENT_NODES, _EARLIER_NODES = 4, 8, 40


class Scope(NamedTuple):
    """What linking knows of the movie. Positions are drift-corrected."""

    along_px: float  # the unit of length along an axon: a pixel of the kymograph network's
    across_px: float  # and the one across it
    max_step_px: float
    shape: tuple[int, ...]
    drift_px: FloatArray
    unseen: BoolArray  # frames that are blank or left out
    stretch: IntArray  # for each frame, how many stops in the recording came before


class Ends(NamedTuple):
    """One end of each of some tracklets. Motion is outward in time, along the heading."""

    node: IntArray
    count_nodes: IntArray
    frame: IntArray
    place: AnyArray
    heading: AnyArray
    steps: FloatArray  # (n, 3), to each horizon
    step_errors: FloatArray
    paces: FloatArray  # (n, 3): a frame's step, over the last few, the recent and the earlier nodes
    looks: FloatArray  # (n, 4): the logs of height and length, of the recent and the earlier nodes
    look_errors: FloatArray
    aside: FloatArray  # the recent nodes' place across the axon, from the last one's
    others: FloatArray  # (n, k): all else that the network is told

    def take(self, index: IntArray) -> "Ends":
        return Ends._make(values[index] for values in self)


class Tracklets:
    """The nodes of a movie, with what stays true of them as they are joined."""

    def __init__(self, nodes: AnyArray, scope: Scope) -> None:
        self.nodes, self.scope, self.lookup = nodes, scope, Lookup(nodes)
        self.place = places(nodes)
        other, distance = self.lookup.nearest(self.place, nodes["frame"], rank=2)
        # The distance to the nearest other node, in their mean length.
        self.room = (2 * distance / (nodes["length"] + nodes["length"][other])).clip(0, 3)
        self._context = np.column_stack(
            [
                nodes["odds"].clip(-3, 6) / 2,
                self.room,
                np.log(nodes["height"][other] / nodes["height"]).clip(-3, 3) * (self.room < 2),
                np.log1p((self._inset_px() / scope.along_px).clip(0, 30)),
                np.log(nodes["score"].clip(1, 60) / 8),
                np.log(nodes["aside_error"] / scope.across_px + 0.005) / 2 + 1,
            ]
        ).astype(np.float32)
        looks = np.log([nodes["height"], nodes["length"] / scope.along_px])
        weights = 1 / (np.array([nodes["height_error"], nodes["length_error"]]) + 0.02) ** 2
        self._summed = np.vstack([weights, weights * looks, self._context[:, :2].T]).T

    def _inset_px(self) -> FloatArray:
        """Return each node's distance from the border. A kymograph has only its two ends."""
        raw = np.column_stack([self.place.real, self.place.imag])
        raw += self.scope.drift_px[self.nodes["frame"]]
        sides = np.array(self.scope.shape[::-1])
        return np.minimum(raw, sides - 1 - raw)[:, sides > 1].min(axis=1)

    def ends(self, order: IntArray, bounds: IntArray, chosen: IntArray) -> tuple[Ends, Ends]:
        """Return the last and the first end of the chosen tracklets."""
        totals = np.zeros((len(order) + 1, self._summed.shape[1]))
        np.cumsum(self._summed[order], axis=0, out=totals[1:])
        counts = np.diff(bounds)[chosen]
        return (
            self._end(order, totals, bounds[chosen + 1] - 1, counts, 1),
            self._end(order, totals, bounds[chosen], counts, -1),
        )

    def _end(
        self, order: IntArray, totals: FloatArray, at: IntArray, counts: IntArray, way: int
    ) -> Ends:
        node, unit = order[at], self.scope.along_px
        frames, headings = self.nodes["frame"], self.nodes["heading"]
        steps, errors = (
            self.nodes[name][node][:, ::way] / unit for name in ("steps", "step_errors")
        )
        # Each column looks further back into the tracklet.
        some = np.minimum(counts[:, None], [_FEW_NODES, _RECENT_NODES, _EARLIER_NODES])
        inner = at[:, None] - way * (some - 1)
        moved = self.place[node, None] - self.place[order[inner]]
        travel = np.abs(moved) * np.sign((moved * headings[node, None].conj()).real) / unit
        paces = (travel - steps[:, 2:3]) / (np.abs(frames[node, None] - frames[order[inner]]) + 1)
        first, last = np.minimum(at[:, None], inner), np.maximum(at[:, None], inner)
        means = ((totals[last + 1] - totals[first]) / some[..., None])[:, 1:]
        weights, weighted, context = np.split(means, [2, 4], axis=2)
        aside = along_and_across(moved[:, 1], headings[node], headings[order[inner[:, 1]]]).imag
        return Ends(
            node,
            counts,
            frames[node],
            self.place[node],
            headings[node],
            steps[:, 3:],
            errors[:, 3:],
            paces,
            (weighted / weights).reshape(-1, 4),
            (weights**-0.5).reshape(-1, 4),
            -aside / 2,
            np.column_stack(
                [np.log(counts.clip(1, 60)) / 2, self._context[node], context.reshape(-1, 4)]
            ),
        )


def agreement(heading: AnyArray, other: AnyArray) -> IntArray:
    """Return 1 where two headings point the same way along their line, and else -1."""
    return np.where((heading * other.conj()).real < 0, -1, 1)


def along_and_across(moved: AnyArray, heading: AnyArray, other: AnyArray) -> AnyArray:
    """Return the way between two points of a line as along + i across, given its heading at each.

    On an arc, the chord is parallel to the mean of the headings at its ends.
    """
    mean = heading + agreement(heading, other) * other
    return moved * mean.conj() / np.abs(mean)
