"""Diffusion maps, with each point's own scale of distance (Zelnik-Manor and Perona, 2004)."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from faintly.model.arrays import FloatArray

SCALE_NEIGHBOUR = 7


def squared_distances(points: FloatArray, others: FloatArray) -> FloatArray:
    squares = points @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", others, others)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    return np.maximum(squares, 0, out=squares)


def affinities(points: FloatArray, neighbour: int = SCALE_NEIGHBOUR) -> FloatArray:
    """Return exp(−d²/σᵢσⱼ) for every pair, σ being the distance to a near neighbour.

    A point has no affinity to itself.
    """
    squares = squared_distances(points, points)
    nth = min(neighbour, len(points) - 1)
    scale = np.sqrt(np.partition(squares, nth, axis=1)[:, nth])
    scale = np.maximum(scale, 0.01 * scale.mean() + 1e-12)  # points may coincide
    squares /= -scale
    squares /= scale[:, None]
    np.exp(np.maximum(squares, -60, out=squares), out=squares)  # subnormal numbers are slow
    np.fill_diagonal(squares, 0)
    return squares


def diffusion_map(points: FloatArray, dimensions: int, neighbours: int) -> FloatArray:
    """Return each point's coordinates, slowest first, for a walk among its closest `neighbours`."""
    weights = affinities(points)
    weakest = len(points) - min(neighbours, len(points))
    weights[weights < np.partition(weights, weakest, axis=1)[:, weakest, None]] = 0
    graph = sparse.csr_array(weights, dtype=np.float64)
    graph = graph.maximum(graph.T)
    root = np.sqrt(graph.sum(axis=1))
    graph = graph / root / root[:, None]
    start = np.random.default_rng(0).random(len(points))
    values, vectors = eigsh(
        graph.tocsr(), min(dimensions + 1, len(points) - 1), which="LA", v0=start, tol=1e-7
    )
    coordinates = (vectors * values / root[:, None] * np.linalg.norm(root))[:, -2::-1]
    return coordinates.astype(points.dtype)
