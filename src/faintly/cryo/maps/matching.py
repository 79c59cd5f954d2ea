"""Poses by projection matching, found so that the reference cannot show up in the map.

Noise that is aligned to a reference averages to that reference. So the frequencies that matching
uses are dealt into folds, and each fold gets the pose that the *other* folds give. No coefficient
then has a say in where it goes, and noise averages to nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from faintly.core.jit import kernel
from faintly.cryo.maps.pose_grid import ANGLE_STEP_DEG, SHIFT_STEP_BOXES, PoseGrid
from faintly.cryo.maps.projection import Projector, turn
from faintly.cryo.maps.spectra import Spectra
from faintly.cryo.resampling import resize_centred
from faintly.model.arrays import BoolArray, ComplexArray, FloatArray

FOLDS = 4
_LOWEST_SHELL = 1.5  # below it lie the neighbours and the normalisation
_SEARCH_SHELLS = 10
_REFINEMENTS = 4


class Poses(NamedTuple):
    """(n, 3, 3) views, and the (n, 2) shifts in x and y that centre each particle."""

    rotations: FloatArray
    shifts_boxes: FloatArray


class Matcher:
    """Finds the poses of particles like those in `sample`, from frequencies up to `last_shell`.

    `extent` is the width of the reference's box over that of the particles'.
    """

    def __init__(
        self, reference: FloatArray, sample: Spectra, *, extent: float, last_shell: float
    ) -> None:
        size = min(len(reference), 2 * math.ceil(last_shell * extent) + 8)
        self._projector = Projector(resize_centred(reference / np.abs(reference).max(), size))
        self._voxel_boxes = extent / size
        radius = np.hypot(*sample.points)
        matched = (radius > _LOWEST_SHELL) & (radius <= last_shell)
        matched &= self._projector.holds(sample.points * self._voxel_boxes)
        # Dealt in order of radius, so that every fold has its share of every shell, and together
        # with their mirror images, as the grid needs.
        pairs = np.column_stack([radius, np.abs(sample.points[1])])[matched]
        self._fold = np.full(len(radius), FOLDS)
        self._fold[matched] = np.unique(pairs, axis=0, return_inverse=True)[1].ravel() % FOLDS
        self._whitening = _whitening(sample, radius)
        self._searched = (self._fold < FOLDS) & (radius <= _SEARCH_SHELLS)
        self._grid = PoseGrid(
            self._project, sample.points[:, self._searched], self._fold[self._searched], FOLDS
        )

    def match(self, spectra: Spectra) -> list[tuple[BoolArray, Poses]]:
        """Return sets of points, each with its poses. The last is the set that took no part."""
        white = Spectra(
            spectra.points, spectra.values * self._whitening, spectra.transfer * self._whitening
        )
        matches = []
        for fold, poses in enumerate(map(Poses, *self._grid.search(white.at(self._searched)))):
            others = white.at((self._fold != fold) & (self._fold != FOLDS))
            for _ in range(_REFINEMENTS):
                poses = self._refined(others, poses)
            matches.append((self._fold == fold, poses))
        return matches

    def _project(self, rotations: FloatArray, points: FloatArray) -> ComplexArray:
        return self._projector.sample(rotations, points * self._voxel_boxes)

    def _refined(self, spectra: Spectra, poses: Poses) -> Poses:
        """Take one Gauss-Newton step in amplitude, three angles and two shifts."""
        spectrum = self._projector.spectrum
        axes = (poses.rotations * (self._voxel_boxes * len(spectrum))).astype(np.float32)
        design = _model_and_slopes(spectrum, axes, spectra.points, spectra.transfer)
        design = design.view(np.float32)
        observed = spectra.shifted(poses.shifts_boxes).values.view(np.float32)[..., None]
        normal = (design @ design.transpose(0, 2, 1)).astype(np.float64)
        normal += np.eye(6) * (0.01 * normal[:, :1, :1] + 1e-30)  # a ball has no best angle
        fit = np.linalg.solve(normal, design @ observed)[..., 0]
        step = np.divide(fit, fit[:, :1], out=np.zeros_like(fit), where=fit[:, :1] > 0)
        most_rad, most_boxes = math.radians(ANGLE_STEP_DEG) / 3, SHIFT_STEP_BOXES / 2
        return Poses(
            _small_turns(np.clip(step[:, 1:4], -most_rad, most_rad)) @ poses.rotations,
            poses.shifts_boxes + np.clip(step[:, 4:], -most_boxes, most_boxes),
        )


def _whitening(sample: Spectra, radius: FloatArray) -> FloatArray:
    """Return the factors that give every shell the same power."""
    shell = np.rint(radius).astype(np.intp)
    power = np.bincount(shell, np.mean(np.abs(sample.values) ** 2, axis=0)) / np.bincount(shell)
    power = np.maximum(power, 1e-4 * power[2:].max()) + 1e-30  # the images may have no noise
    return np.interp(radius, np.arange(len(power)), power**-0.5).astype(np.float32)


def _small_turns(radians: FloatArray) -> FloatArray:
    return turn(radians[:, 0], 1, 2) @ turn(radians[:, 1], 2, 0) @ turn(radians[:, 2], 0, 1)


@kernel
def _model_and_slopes(
    spectrum: ComplexArray, axes: FloatArray, points: FloatArray, transfer: FloatArray
) -> ComplexArray:
    """Return (n, 6, m) slices, with their derivatives by `_small_turns` and by two shifts.

    `axes` are the views' matrices, scaled to take `points` to the voxels of `spectrum`. The
    derivatives are those of the trilinear interpolation itself, so they need no further samples.
    """
    design = np.empty((len(axes), 6, points.shape[1]), np.complex64)
    one, centre = np.float32(1), np.float32(len(spectrum) // 2)
    for image in range(len(axes)):
        right, down, depth = axes[image, 0], axes[image, 1], axes[image, 2]
        for point in range(points.shape[1]):
            u, v = points[0, point], points[1, point]
            sign = one if u * right[0] + v * down[0] >= 0 else -one
            x = sign * (u * right[0] + v * down[0])
            y = sign * (u * right[1] + v * down[1]) + centre
            z = sign * (u * right[2] + v * down[2]) + centre
            column, row, plane = np.uintp(x), np.uintp(y), np.uintp(z)
            x, y, z = x - np.float32(column), y - np.float32(row), z - np.float32(plane)
            near, near_x, near_y = _bilinear(spectrum[plane], row, column, y, x)
            far, far_x, far_y = _bilinear(spectrum[plane + np.uintp(1)], row, column, y, x)
            by_x, by_y = near_x + z * (far_x - near_x), near_y + z * (far_y - near_y)
            by_z = far - near
            outward = sign * (by_x * depth[0] + by_y * depth[1] + by_z * depth[2])
            around = by_x * (u * down[0] - v * right[0]) + by_y * (u * down[1] - v * right[1])
            around = sign * (around + by_z * (u * down[2] - v * right[2]))
            ctf = transfer[image, point]
            for index, value in enumerate((near + z * by_z, v * outward, -u * outward, around)):
                design[image, index, point] = complex(ctf * value.real, sign * ctf * value.imag)
            moved = np.complex64(2j * np.pi) * design[image, 0, point]
            design[image, 4, point], design[image, 5, point] = u * moved, v * moved
    return design


@kernel
def _bilinear(
    plane: ComplexArray, row: np.uintp, column: np.uintp, y: float, x: float
) -> tuple[complex, complex, complex]:
    """Return the value at fractions y and x beyond a pixel, and its derivatives by x and by y."""
    next_row, next_column = row + np.uintp(1), column + np.uintp(1)
    top_x = plane[row, next_column] - plane[row, column]
    bottom_x = plane[next_row, next_column] - plane[next_row, column]
    top = plane[row, column] + x * top_x
    by_y = plane[next_row, column] + x * bottom_x - top
    return top + y * by_y, top_x + y * (bottom_x - top_x), by_y
