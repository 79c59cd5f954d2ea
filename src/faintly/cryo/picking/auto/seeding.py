"""A first idea of the particle: the round template that a sample matches best.

Several shapes are tried, and each is moved towards a response with more peaks than troughs.
"""

from collections.abc import Sequence

import numpy as np

from faintly.core.peaks import Peaks, spaced
from faintly.core.threads import Map
from faintly.cryo.picking.auto.evidence import Evidence, weigh
from faintly.cryo.picking.auto.learning import Batch
from faintly.cryo.picking.auto.search import ROUND
from faintly.cryo.picking.auto.whitening import Whitened
from faintly.cryo.picking.correlation import kernel_gain
from faintly.cryo.picking.junk import Survey
from faintly.cryo.picking.marking import nearest_within
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.cryo.windows import radii
from faintly.model.arrays import FloatArray
from faintly.model.picking import Mask

# Solid and hollow shapes, as (inner, outer) radius in diameters.
_STARTS = ((0, 0.2), (0, 0.32), (0, 0.45), (0.2, 0.34), (0.28, 0.44), (0.38, 0.54))
_ROUNDS = 8
_KNEE_SIGMAS = 2.0
_INVERTED_SHARE = 0.3
_SURE_LOG_ODDS, _SNAP_DIAMETERS = -0.5, 0.45


def find_seed(batch: Batch, mask: Mask) -> Evidence:
    """Return the matches of the round template that has most evidence."""
    images = batch.images(mask)
    seeds = _seeds(images, batch.each) or [
        weigh([np.zeros((1, 1))] * len(images), [1] * len(images))
    ]
    return max(seeds, key=merit)


def merit(seed: Evidence) -> tuple[bool, bool, float]:
    """Rank seeds. Of two with equal evidence, the surer has more and fainter matches."""
    worth = seed.excess**2 / seed.error if seed.is_common else seed.heights.max(initial=0)
    return seed.is_common, seed.is_real, float(worth)


def snapped(peaks: Peaks, survey: Survey, *, add: bool) -> Peaks:
    """Move peaks to the centres that the network is sure of nearby, and perhaps `add` the others.

    A round template finds a long particle several times and off its middle, or not at all.
    """
    centres, diameter_px = survey.segmentation.middles(_SURE_LOG_ODDS), survey.prepared.diameter_px
    on = nearest_within(
        np.c_[peaks.x, peaks.y], np.c_[centres.x, centres.y], _SNAP_DIAMETERS * diameter_px
    )
    both = Peaks._make(map(np.concatenate, zip(peaks, centres, strict=True)))
    rows = np.where(on < 0, np.arange(len(on)), len(on) + on)
    extra = np.arange(len(on), len(both.x)) if add else rows[:0]
    score = np.append(peaks.score, np.full(len(extra), peaks.score.min(initial=9)))
    moved = both.take(np.append(rows, extra))._replace(score=score)
    return moved.take(spaced(moved.x, moved.y, diameter_px / 2))


def _seeds(sample: Sequence[Whitened], each: Map) -> list[Evidence]:
    maps = list(each(_round_maps, sample))
    rows = np.concatenate([m[:, ::2, ::2].reshape(len(m), -1) for m in maps], axis=1)
    rows = rows[:, np.einsum("ij,ij->j", rows, rows) > 2 * _KNEE_SIGMAS**2]
    profiles = np.array([_ring(*start) for start in _STARTS])
    for _ in range(_ROUNDS):
        step = np.clip(np.abs(profiles @ rows) - _KNEE_SIGMAS, 0, 2) @ rows.T
        step /= np.linalg.norm(step, axis=1, keepdims=True) + 1e-9
        profiles += step * (np.einsum("ij,ij->i", step, profiles) > 0)[:, None]
        profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    repeated = np.tril(profiles @ profiles.T > 0.97, -1).any(axis=1)
    # A ring that settles on the fringe of a particle of the other contrast has a stronger core.
    drawn = ROUND.draw(profiles, WORKING_DIAMETER_PX)
    inverted = (drawn**3).sum(axis=(1, 2)) < -_INVERTED_SHARE * np.abs(drawn**3).sum(axis=(1, 2))
    diameters_px = [image.diameter_px for image in sample]
    return [
        weigh([np.tensordot(p, m, 1) for m in maps], diameters_px)
        for p in profiles[~repeated & ~inverted]
    ]


def _round_maps(image: Whitened) -> FloatArray:
    """Return the correlation with each round function, in deviations of the local noise."""
    gains = kernel_gain(ROUND.images(image.diameter_px), image.transformed.padded).real
    rim_px = round(0.3 * image.diameter_px)  # where the image's own edge would be matched
    inside = np.pad(~image.ignored[rim_px:-rim_px, rim_px:-rim_px], rim_px)
    scale = inside / np.sqrt(image.roughness)
    return np.array([image.transformed.filtered(gain) * scale for gain in gains])


def _ring(inner: float, outer: float) -> FloatArray:
    diameter_px = 40
    radius = radii(ROUND.images(diameter_px).shape[-1]) / diameter_px
    body = (radius >= inner) & (radius <= outer)
    halo = (radius > outer) & (radius < outer + 0.15)
    profile = ROUND.expand((body - 0.4 * halo).astype(np.float32), diameter_px)
    return profile / np.linalg.norm(profile)
