"""Random particles, and where they lie. Every object is a set of balls: rows of x, y, z, radius
and density, in units of its longest extent."""

import numba
import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float, size: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def balls(centres: np.ndarray, radius: object, density: object = 1.0) -> np.ndarray:
    return np.column_stack([centres, *np.broadcast_arrays(radius, density, centres[:, 0])[:2]])


def _on_sphere(rng: Rng, count: int) -> np.ndarray:
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _globule(rng: Rng) -> np.ndarray:
    count = rng.integers(5, 50)
    centres = _on_sphere(rng, count) * rng.random((count, 1)) ** 0.4 * [1, *rng.uniform(0.4, 1, 2)]
    return balls(centres, rng.uniform(0.7, 1.3, count) * rng.uniform(0.6, 1) * count ** (-1 / 3))


def _chain(rng: Rng) -> np.ndarray:
    count = rng.integers(3, 12)
    steps = _on_sphere(rng, count) + np.array([rng.uniform(0, 0.7), 0, 0])
    return balls(np.cumsum(steps, axis=0), rng.uniform(0.6, 1.2, count) * max(1, count / 7))


def _oligomer(rng: Rng) -> np.ndarray:
    """A few domains, repeated about an axis and perhaps across it."""
    unit, fold = _globule(rng)[: rng.integers(2, 7)], rng.choice([2, 2, 3, 4, 5, 6, 7])
    unit[:, :3] += [rng.uniform(0.3, 1.2), 0, rng.uniform(0, 0.8)]
    if rng.random() < 0.5:
        unit = np.r_[unit, unit * [1, -1, -1, 1, 1]]
    turns = Rotation.from_rotvec(np.outer(np.arange(fold), [0, 0, 2 * np.pi / fold]))
    return np.concatenate([np.c_[turn.apply(unit[:, :3]), unit[:, 3:]] for turn in turns])


def _barrel(rng: Rng) -> np.ndarray:
    fold, rings = rng.integers(6, 15), rng.integers(1, 7)
    radius = rng.uniform(0.8, 1.3) * np.pi / fold
    angle, ring = (grid.ravel() for grid in np.mgrid[:fold, :rings])
    angle = 2 * np.pi * (angle + rng.random() * ring) / fold
    height = ring * min(rng.uniform(1.5, 2.4) * radius, 3.5 / rings)
    return balls(np.c_[np.cos(angle), np.sin(angle), height], radius)


def _capsid(rng: Rng) -> np.ndarray:
    """A shell, empty or filled, with bumps or spikes."""
    core = balls(np.zeros((2, 3)), [1, rng.uniform(0.55, 0.88)], [1, -min(rng.uniform(0.2, 2), 1)])
    bumps = _on_sphere(rng, rng.integers(12, 50)) * rng.uniform(0.8, 1.1)
    return np.r_[core, balls(bumps, rng.uniform(0.05, 0.25))]


def _sphere(_: Rng) -> np.ndarray:
    return balls(np.zeros((2, 3)), 1, 0.5)


def _membrane_protein(rng: Rng) -> np.ndarray:
    """A protein in a belt of detergent, whose tails are less dense than water."""
    protein = _globule(rng)
    protein[:, :3] = protein[:, [2, 1, 0]] + [0, 0, rng.uniform(0, 0.7)]
    angle = np.arange(10) * np.pi / 5
    belt = np.c_[np.cos(angle), np.sin(angle), 0 * angle] * rng.uniform(0.45, 0.8)
    return np.r_[protein, balls(belt, 0.4, rng.uniform(0.2, 0.6)), balls(belt, 0.25, -0.6)]


_KINDS = {
    _globule: 0.26,
    _chain: 0.07,
    _oligomer: 0.22,
    _barrel: 0.15,
    _capsid: 0.12,
    _sphere: 0.07,
    _membrane_protein: 0.11,
}


def random_particle(rng: Rng) -> np.ndarray:
    """Return a particle with its centre of mass at 0, and a longest extent of 1."""
    parts = list(_KINDS)[rng.choice(len(_KINDS), p=list(_KINDS.values()))](rng)
    parts[:, :3] -= np.average(parts[:, :3], axis=0, weights=np.abs(parts[:, 4]) * parts[:, 3] ** 3)
    radius = parts[:, 3]
    parts[:, :4] /= max(pdist(parts[:, :3]).max() + 1.6 * np.median(radius), 2 * radius.max())
    return parts


def random_poses(rng: Rng, count: int) -> np.ndarray:
    """Return (count, 2, 3) projections. Half of all specimens prefer their top and side views."""
    angles = rng.uniform(0, 2 * np.pi, (count, 3))
    angles[:, 1] = np.arccos(rng.uniform(-1, 1, count))
    if rng.random() < 0.5:
        angles[:, 1] = np.pi / 2 * (rng.random(count) < rng.random()) + rng.normal(0, 0.12, count)
    return Rotation.from_euler("zyz", angles).as_matrix()[:, :2]


def placed(parts: np.ndarray, poses: np.ndarray, xy: np.ndarray, size: object) -> np.ndarray:
    """Return the projected balls of copies of a particle, as (copies, balls, 4) discs."""
    size = np.broadcast_to(size, len(xy))[:, None, None]
    centres = parts[:, :3] @ poses.mT * size + xy[:, None]
    return np.concatenate([centres, parts[:, 3:4] * size, parts[:, 4:] + 0 * size], axis=2)


@numba.njit(fastmath=True)
def thickness(discs: np.ndarray, side: int, scale: float) -> np.ndarray:
    """Project balls, given as rows of x, y, radius and density, at `scale` pixels to their unit."""
    canvas = np.zeros((side, side), np.float32)
    for x, y, radius, density in discs:
        x, y, radius = x * scale, y * scale, radius * scale
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, side)):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, side)):
                square = radius**2 - (row - y) ** 2 - (column - x) ** 2
                canvas[row, column] += 2 * density * np.sqrt(max(square, 0)) / scale
    return canvas


@numba.njit
def scattered(tries: np.ndarray, gap: float, clumping: float, side: float, most: int) -> np.ndarray:
    """Drop points at least `gap` apart, some against an earlier one. `tries` is (n, 3) uniform."""
    points, count = np.empty((most, 2)), 0
    for first, second, chance in tries:
        x, y = first * side, second * side
        if count and chance < clumping:
            x, y = points[int(first * count)]
            x, y = x + 1.05 * gap * np.cos(6.283 * second), y + 1.05 * gap * np.sin(6.283 * second)
        free = count < most and 0 <= x < side - 0.1 and 0 <= y < side - 0.1
        for other in range(count):
            free &= (points[other, 0] - x) ** 2 + (points[other, 1] - y) ** 2 >= gap**2
        if free:
            points[count] = x, y
            count += 1
    return points[:count]
