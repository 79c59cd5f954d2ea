"""Take a set of particles through matching and inversion, a few batches at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from faintly.cryo.maps.matching import Matcher, Poses
from faintly.cryo.maps.projection import rotation_matrices
from faintly.cryo.maps.reconstruction import Inversion, Maps
from faintly.cryo.maps.spectra import Spectra, transform
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.particles import Particles

LARGEST_MAP_PX = 256
_PIXELS_AT_ONCE = 2**20
_NOISE_SAMPLE = 100


@dataclass(frozen=True, eq=False)
class Reference:
    """A map to match against, its box's width over the particles', and the last shell to use."""

    volume: FloatArray
    extent: float
    last_shell: float


class _Batch(NamedTuple):
    """Centred parts of some particles' spectra, each with its views, and the particles' poses."""

    half: IntArray
    parts: list[tuple[Spectra, FloatArray]]
    poses: Poses


def batches(particles: Particles) -> list[IntArray]:
    count, step = len(particles.half), min(256, max(8, _PIXELS_AT_ONCE // particles.box_px**2))
    return np.split(np.arange(count), range(step, count, step))


def make_maps(
    particles: Particles,
    symmetry: FloatArray,
    reference: Reference | None,
    *,
    threads: int = 1,
    advance: Callable[[], None] = lambda: None,
) -> tuple[Maps, Poses]:
    """Return the maps and the poses used. The number of threads does not change them."""
    inversion = Inversion(min(particles.box_px, LARGEST_MAP_PX), symmetry)
    prepare = partial(_prepare, particles, _matcher(particles, reference) if reference else None)
    waiting, poses = batches(particles), []
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(waiting), threads):
            ready = list(pool.map(prepare, waiting[start : start + threads]))
            list(pool.map(partial(_insert, inversion, ready), (0, 1)))
            for batch in ready:
                poses.append(batch.poses)
                advance()
    return inversion.finish(), Poses._make(map(np.concatenate, zip(*poses, strict=True)))


def _matcher(particles: Particles, reference: Reference) -> Matcher:
    count = len(particles.half)
    sample = _spectra(particles, np.arange(0, count, max(1, count // _NOISE_SAMPLE)))
    return Matcher(
        reference.volume, sample, extent=reference.extent, last_shell=reference.last_shell
    )


def _spectra(particles: Particles, rows: IntArray) -> Spectra:
    spectra = transform(
        particles.read(rows),
        [particles.ctfs[row] for row in rows],
        size=min(particles.box_px, LARGEST_MAP_PX),
        pixel_size_a=particles.pixel_size_a,
    )
    return replace(spectra, transfer=abs(spectra.transfer)) if particles.phase_flipped else spectra


def _prepare(particles: Particles, matcher: Matcher | None, rows: IntArray) -> _Batch:
    shifts_boxes = particles.shifts_px[rows] / particles.box_px
    spectra = _spectra(particles, rows).shifted(shifts_boxes)
    if matcher is None:
        assert particles.angles_deg is not None
        rotations = rotation_matrices(particles.angles_deg[rows])
        return _Batch(particles.half[rows], [(spectra, rotations)], Poses(rotations, shifts_boxes))
    matches = matcher.match(spectra)
    parts = [(spectra.at(points).shifted(shifts), views) for points, (views, shifts) in matches]
    rotations, further_boxes = matches[-1][1]
    return _Batch(particles.half[rows], parts, Poses(rotations, shifts_boxes + further_boxes))


def _insert(inversion: Inversion, ready: list[_Batch], half: int) -> None:
    for batch in ready:
        own = batch.half == half
        for spectra, rotations in batch.parts:
            ours = Spectra(spectra.points, spectra.values[own], spectra.transfer[own])
            inversion.add(half, ours, rotations[own])
