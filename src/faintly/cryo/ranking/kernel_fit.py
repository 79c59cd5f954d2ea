"""Smooth corrections to log odds, as sums of bumps on marked windows."""

from dataclasses import dataclass

import numpy as np

from faintly.cryo.ranking.diffusion import squared_distances
from faintly.model.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Bumps:
    centres: FloatArray
    heights: FloatArray
    level: float = 0.0

    def at(self, features: FloatArray) -> FloatArray:
        return similarity(features, self.centres) @ self.heights.astype(np.float32) + self.level

    def times(self, factor: float) -> "Bumps":
        return Bumps(self.centres, factor * self.heights, factor * self.level)


def similarity(features: FloatArray, others: FloatArray) -> FloatArray:
    """Return a wide Gaussian kernel, for features that each have a spread of 1."""
    squares = squared_distances(features, others)
    squares *= -1 / (2 * features.shape[1])
    return np.exp(np.maximum(squares, -60, out=squares), out=squares)


def probability(log_odds: FloatArray) -> FloatArray:
    return (1 + np.tanh(log_odds / 2)) / 2


def preference(examples: FloatArray, peers: FloatArray) -> tuple[Bumps, float]:
    """Return how much more like the examples a window is than like their peers, zero on average.

    Also return the share of that difference that chance does not explain: near 0 where the
    examples might as well have been drawn from the peers at random.
    """
    centres, count = np.concatenate([examples, peers]), len(examples)
    heights = np.repeat([1 / count, -1 / len(peers)], [count, len(peers)])
    kernel = similarity(centres, centres)
    values = kernel @ heights
    by_chance = (1 - kernel[count:, count:].mean()) * (1 / count + 1 / len(peers))
    real = max(0.0, 1 - by_chance / max(float(heights @ values), 1e-12))
    return Bumps(centres, heights, -float(values[count:].mean())), real


def logistic_weights(
    kernel: FloatArray, target: FloatArray, prior: FloatArray
) -> tuple[FloatArray, float]:
    """Return the w that makes `prior + kernel @ w` the likeliest log odds of a Gaussian process.

    Also return the log of the evidence for this prior and kernel, by Laplace's approximation.
    """
    weights = np.zeros(len(target))

    def loss(weights: FloatArray) -> float:
        change = kernel @ weights
        log_odds = prior + change
        return float(np.sum(np.logaddexp(0, log_odds) - target * log_odds) + weights @ change / 2)

    for _ in range(50):
        chance, before = probability(prior + kernel @ weights), loss(weights)
        curvature = np.eye(len(target)) + (chance * (1 - chance))[:, None] * kernel
        step = np.linalg.solve(curvature, target - chance - weights)
        while loss(weights + step) > before:  # Newton's full step overshoots far from the answer
            step /= 2
        weights = weights + step
        if before - loss(weights) < 1e-3:
            break
    return weights, -loss(weights) - float(np.linalg.slogdet(curvature)[1]) / 2
