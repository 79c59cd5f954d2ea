"""AffinityRank (Langlois, Pallesen and Frank, 2011): grow a positive and a negative set.

The paper computes every rank afresh after each move, at O(n³). A running maximum and a running sum
give the same moves at O(n²), and a sample of landmarks stands for a larger set.
"""

from dataclasses import dataclass

import numpy as np

from faintly.cryo.ranking.diffusion import affinities, diffusion_map
from faintly.model.arrays import BoolArray, FloatArray

# Separation always favours the first coordinate alone, which ranks poorly. So start from five.
DIMENSIONS = range(5, 9)
GRAPH_NEIGHBOURS = 20
# In the embedding, affinity reaches over this share of the windows, so that growth goes outwards
# from the seeds instead of along chains of near neighbours.
REACH = 1 / 8
_VOTERS = 5
_WINDOWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Ranked windows, from which any other window takes the value of those most like it."""

    features: FloatArray
    values: FloatArray

    def at(self, features: FloatArray) -> FloatArray:
        """Average the nearest landmark of each of a few interleaved sets, which needs no sort."""
        voters = min(_VOTERS, len(self.features))
        nearest = np.empty((voters, len(features)), np.intp)
        for first in range(voters):
            own = self.features[first::voters]
            half_squares = np.einsum("ij,ij->i", own, own) / 2
            for start in range(0, len(features), _WINDOWS_AT_ONCE):
                closeness = features[start : start + _WINDOWS_AT_ONCE] @ own.T
                closeness -= half_squares
                chosen = closeness.argmax(axis=1)
                nearest[first, start : start + len(chosen)] = first + voters * chosen
        gaps = self.features[nearest] - features
        # These weights give a landmark its own value back.
        weights = (np.einsum("vij,vij->vi", gaps, gaps) + 1e-3) ** -2
        return (self.values[nearest] * weights).sum(axis=0) / weights.sum(axis=0)


def affinity_rank(
    features: FloatArray, positive: BoolArray, negative: BoolArray, dimensions: range = DIMENSIONS
) -> FloatArray:
    """Return each window's place, from 1 for the positive seeds to 0 for the negative ones."""
    return grow(best_affinity(features, positive, negative, dimensions), positive, negative)


def best_affinity(
    features: FloatArray, positive: BoolArray, negative: BoolArray, dimensions: range
) -> FloatArray:
    """Embed the windows, and add coordinates until the two sets' separation falls."""
    coordinates = diffusion_map(features, dimensions[-1], GRAPH_NEIGHBOURS)
    best, best_separation = coordinates, -np.inf
    for count in dimensions:
        affinity = affinities(coordinates[:, :count], max(1, int(REACH * len(features))))
        if (apart := separation(affinity, positive, negative)) < best_separation:
            break
        best, best_separation = affinity, apart
    return best


def separation(affinity: FloatArray, positive: BoolArray, negative: BoolArray) -> float:
    """Return the positives' mean rank: the best affinity to another, less the mean to negatives."""
    rows = affinity[positive]
    return float(np.mean(rows[:, positive].max(axis=1) - rows[:, negative].mean(axis=1)))


def grow(affinity: FloatArray, positive: BoolArray, negative: BoolArray) -> FloatArray:
    """Move the best window to the positives and the worst to the negatives, until none is left."""
    best, total = affinity[positive].max(axis=0), affinity[negative].sum(axis=0)
    free, count = ~(positive | negative), int(negative.sum())
    place, moves = positive.astype(np.float32), int(free.sum())
    for move in range(moves):
        rank, lateness = best - total / count, (move // 2 + 1) / (moves + 1)
        if move % 2 == 0:
            chosen = np.argmax(np.where(free, rank, -np.inf))
            np.maximum(best, affinity[chosen], out=best)
            place[chosen] = 1 - lateness
        else:
            chosen = np.argmin(np.where(free, rank, np.inf))
            total, count = total + affinity[chosen], count + 1
            place[chosen] = lateness
        free[chosen] = False
    return place
