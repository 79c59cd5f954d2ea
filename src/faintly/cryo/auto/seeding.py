"""A first idea of the particle: the round template that a sample matches best.

Noise, of any spectrum, matches a template and its negative equally often. Particles do not, so
templates are moved towards lopsided responses, and judged by their peaks less their troughs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.auto.search import ROUND, Surveyed, cleaned
from faintly.cryo.auto.whitening import Whitened
from faintly.cryo.correlation import kernel_gain
from faintly.cryo.windows import radii
from faintly.model.arrays import FloatArray

# Solid and hollow shapes, as (inner, outer) radius in diameters.
STARTS = ((0, 0.2), (0, 0.32), (0, 0.45), (0.2, 0.34), (0.28, 0.44), (0.38, 0.56))
# Noise does not stand out by more than this, so no junk limit is lower.
STRICTEST_LIMIT = 5.0
ROUNDS = 8
KNEE_SIGMAS = 2.0
CHANCE_LOG_RATIO = 4.0
CONCAVE = 10.0


@dataclass(frozen=True, eq=False)
class Seed:
    """A round template's sure matches in each image, and the evidence for it with its error."""

    peaks: list[Peaks]
    evidence: float
    error: float
    highest: float
    deepest: float

    @property
    def is_real(self) -> bool:
        """Whether there are many faint matches, or a few plain ones, beyond what noise gives."""
        plain = self.highest > max(6.0, 1.3 * self.deepest)
        return plain or self.evidence > 5 * self.error


def find_seed(sample: Sequence[Surveyed]) -> Seed:
    """Try with all that stands out masked, for faint particles, and with none, for plain ones."""
    seeds = [
        seed
        for limit in (STRICTEST_LIMIT, np.inf)
        for seed in _seeds([cleaned(surveyed, np.full(2, limit)) for surveyed in sample])
    ]
    return max(seeds, key=lambda seed: (seed.is_real, seed.evidence))


def _seeds(sample: Sequence[Whitened]) -> list[Seed]:
    maps = [_round_maps(image) for image in sample]
    rows = np.concatenate([m[:, ::2, ::2].reshape(len(m), -1) for m in maps], axis=1)
    rows = rows[:, np.einsum("ij,ij->j", rows, rows) > 2 * KNEE_SIGMAS**2]
    profiles = np.array([_ring(*start) for start in STARTS])
    for _ in range(ROUNDS):
        step = np.clip(np.abs(profiles @ rows) - KNEE_SIGMAS, 0, 2) @ rows.T
        step /= np.linalg.norm(step, axis=1, keepdims=True) + 1e-9
        # A template's negative would be as lopsided, but has the wrong contrast.
        profiles += step * (np.einsum("ij,ij->i", step, profiles) > 0)[:, None]
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    repeated = np.tril(profiles @ profiles.T > 0.97, -1).any(axis=1)
    return [_judged(profile, maps, sample) for profile in profiles[~repeated]]


def _round_maps(image: Whitened) -> FloatArray:
    """Return the correlation with each round function, in deviations of the local noise."""
    gains = kernel_gain(ROUND.images(image.diameter_px), image.transformed.padded).real
    scale = ~image.ignored / np.sqrt(image.roughness)
    return np.array([image.transformed.filtered(gain) * scale for gain in gains])


def _judged(profile: FloatArray, maps: Sequence[FloatArray], sample: Sequence[Whitened]) -> Seed:
    peaks, troughs = [], []
    for stack, image in zip(maps, sample, strict=True):
        response, apart_px = np.tensordot(profile, stack, 1), 0.6 * image.diameter_px
        peaks.append(find_peaks(response, threshold=2.5, min_distance_px=apart_px))
        troughs.append(find_peaks(-response, threshold=2.5, min_distance_px=apart_px))
    heights, depths = (np.concatenate([p.score for p in found]) for found in (peaks, troughs))
    up, down, sure = _worth(heights), _worth(depths), _sure_above(heights, depths)
    return Seed(
        peaks=[found.take(found.score >= sure) for found in peaks],
        evidence=float(up.sum() - down.sum()),
        error=float(np.sqrt(up @ up + down @ down + 1)),
        highest=heights.max(initial=0),
        deepest=depths.max(initial=0),
    )


def _sure_above(heights: FloatArray, depths: FloatArray) -> float:
    """Return the height above which peaks outnumber troughs more than three to one."""
    sizes = np.concatenate([[np.inf], heights, depths])
    votes = np.concatenate([[0], np.ones_like(heights), np.full_like(depths, -3)])
    order = np.argsort(-sizes, kind="stable")
    return float(sizes[order][np.argmax(np.cumsum(votes[order]))])


def _worth(sigmas: FloatArray) -> FloatArray:
    """Count a match by its likelihood, but let no few blobs of ice outweigh many particles."""
    gain = np.logaddexp(0, sigmas**2 / 2 - CHANCE_LOG_RATIO)
    return CONCAVE * np.log1p(gain / CONCAVE)


def _ring(inner: float, outer: float) -> FloatArray:
    diameter_px = 40
    radius = radii(ROUND.images(diameter_px).shape[-1]) / diameter_px
    body = (radius >= inner) & (radius <= outer)
    halo = (radius > outer) & (radius < outer + 0.15)
    profile = ROUND.expand((body - 0.4 * halo).astype(np.float32), diameter_px)
    return profile / np.linalg.norm(profile)
