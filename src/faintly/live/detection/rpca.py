"""Robust PCA by inexact augmented Lagrange multipliers (Lin, Chen and Ma, 2010).

It minimises ‖A‖* + λ‖E‖₁ with A + E = D, each frame a row of D. Pixels affect each other only
through the shrinking of singular values, which is a product with a frames × frames matrix. So
each iteration's matrix is learnt from a weighted sample of the pixels, and then every block of
pixels goes through all the iterations while it is in the cache.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from faintly.core.jit import lean_kernel
from faintly.core.threads import Map
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.tracking import Parts

_GROWTH = 1.5
_MOST_ITERATIONS = 40
_BLOCK_VALUES = 2**14
_SAMPLED_PIXELS_PER_FRAME = 1000


class _Iteration(NamedTuple):
    factors: tuple[FloatArray, ...]  # multiply in turn to shrink the singular values
    bound: np.float32  # λ/μ


class _Block:
    """Some pixels' D, Y/μ and target, D − E + Y/μ, whose singular values are shrunk next."""

    def __init__(self, data: FloatArray, first_dual: float) -> None:
        self.data = np.ascontiguousarray(data)
        self.dual = self.data * np.float32(first_dual)
        self.target = self.data + self.dual

    def iterate(self, iteration: _Iteration) -> FloatArray:
        """Take one step, and return A."""
        low_rank = self.target
        for factor in iteration.factors:
            low_rank = factor @ low_rank
        _advance(self.data, low_rank, iteration.bound, self.dual, self.target)
        return low_rank

    @property
    def sparse(self) -> FloatArray:
        return (self.data + self.dual) - self.target


def robust_pca(
    frames: FloatArray, *, sparsity: float | None = None, tolerance: float = 1e-3, run: Map = map
) -> Parts:
    """Split a float32 (t, y, x) array, which is overwritten by the background.

    `sparsity` is λ. The two parts add up to the frames within `tolerance` of their norm.
    """
    data = frames.reshape(len(frames), -1)
    sparse = np.zeros(data.shape, np.float32)
    if data.any():
        schedule = _learn(data, sparsity or max(data.shape) ** -0.5, tolerance)
        list(run(partial(_split, data, sparse, *schedule), _blocks(*data.shape)))
    return Parts(data.reshape(frames.shape), sparse.reshape(frames.shape))


def _blocks(frames: int, pixels: int) -> list[slice]:
    width = max(_BLOCK_VALUES // frames // 16 * 16, 256)
    return [slice(start, start + width) for start in range(0, pixels, width)]


def _split(
    data: FloatArray, sparse: FloatArray, dual: float, iterations: list[_Iteration], pixels: slice
) -> None:
    block = _Block(data[:, pixels], dual)
    for iteration in iterations:
        low_rank = block.iterate(iteration)
    sparse[:, pixels] = block.sparse
    data[:, pixels] = low_rank


def _learn(data: FloatArray, sparsity: float, tolerance: float) -> tuple[float, list[_Iteration]]:
    """Solve on a sample. Return the first Y/μ as a multiple of D, and the iterations taken."""
    groups = [
        (data.take(pixels[part], axis=1), weight)
        for pixels, weight in _sample(data)
        for part in _blocks(len(data), len(pixels))
    ]
    gram = sum(weight * (values @ values.T).astype(float) for values, weight in groups)
    energy, spectral = np.trace(gram), np.sqrt(np.linalg.eigvalsh(gram)[-1])
    shrinkage = spectral / 1.25
    dual = shrinkage / max(spectral, max(np.abs(values).max() for values, _ in groups) / sparsity)
    blocks = [(_Block(values, dual), weight) for values, weight in groups]
    gram, iterations, error = gram * (1 + dual) ** 2, list[_Iteration](), np.inf
    while error > tolerance**2 * energy and len(iterations) < _MOST_ITERATIONS:
        iterations.append(_Iteration(_shrinking(gram, shrinkage), np.float32(sparsity * shrinkage)))
        gram, error, shrinkage = np.zeros_like(gram), 0.0, shrinkage / _GROWTH
        for block, weight in blocks:
            residual = block.iterate(iterations[-1]) - block.target + block.dual
            error += weight * float(np.vdot(residual, residual))
            gram += weight * (block.target @ block.target.T)
    return dual, iterations


def _sample(data: FloatArray) -> list[tuple[IntArray, float]]:
    """Return groups of pixels, each with the number of pixels that one of them stands for.

    The pixels that vary most are all taken, since a few of them can make a whole component.
    """
    pixels, wanted = data.shape[1], _SAMPLED_PIXELS_PER_FRAME * max(len(data), 60)
    if pixels <= wanted:
        return [(np.arange(pixels), 1.0)]
    order = np.argsort(data.min(axis=0) - data.max(axis=0), kind="stable")
    liveliest, rest = np.split(order, [wanted // 3])
    some = rest[np.linspace(0, len(rest) - 1, wanted - len(liveliest)).astype(int)]
    return [(np.sort(liveliest), 1.0), (np.sort(some), len(rest) / len(some))]


def _shrinking(gram: FloatArray, shrinkage: float) -> tuple[FloatArray, ...]:
    """Return the matrices that shrink singular values: two thin ones while the rank is low."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > shrinkage**2
    vectors = vectors[:, kept]
    scaled = vectors * (1 - shrinkage / np.sqrt(values[kept]))
    factors = (vectors.T, scaled) if 2 * kept.sum() < len(gram) else (scaled @ vectors.T,)
    return tuple(np.ascontiguousarray(factor, np.float32) for factor in factors)


@lean_kernel
def _advance(
    data: FloatArray, low_rank: FloatArray, bound: np.float32, dual: FloatArray, target: FloatArray
) -> None:
    """Of D − A + Y/μ, the part within ±λ/μ is the next Y over this μ, and the rest is E."""
    for t in range(data.shape[0]):
        for i in range(data.shape[1]):
            value = data[t, i] - low_rank[t, i] + dual[t, i]
            within = min(max(value, -bound), bound)
            dual[t, i] = within * np.float32(1 / _GROWTH)
            target[t, i] = data[t, i] - (value - within) + dual[t, i]
