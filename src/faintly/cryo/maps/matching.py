"""Poses by projection matching, found so that the reference cannot show up in the map.

Noise that is aligned to a reference averages to that reference. So the frequencies that matching
uses are dealt into folds, and each fold gets the pose that the *other* folds give. No coefficient
then has a say in where it goes, and noise averages to nothing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faintly.cryo.maps.projection import Projector, even_views, rotation_matrices, turn
from faintly.cryo.maps.spectra import Spectra, phases
from faintly.cryo.resampling import resize_centred
from faintly.model.arrays import BoolArray, ComplexArray, FloatArray

FOLDS = 4
_LOWEST_SHELL = 1.5  # below it lie the neighbours and the normalisation
_SEARCH_SHELLS = 10
_SEARCH_STEP_DEG = 15
_SHIFT_STEP_BOXES = 1 / 30
_SHIFT_STEPS = 3.2
_REFINEMENTS = 4
_PROBE_RAD = 0.02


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
        # Dealt in order of radius, so that every fold has its share of every shell.
        self._fold = np.full(len(radius), FOLDS)
        ranked = np.flatnonzero(matched)[np.argsort(radius[matched], kind="stable")]
        self._fold[ranked] = np.arange(len(ranked)) % FOLDS
        self._whitening = _whitening(sample, radius)
        self._searched = [(self._fold == f) & (radius <= _SEARCH_SHELLS) for f in range(FOLDS)]
        self._views, self._shifts = _search_views(), _search_shifts()
        self._templates = [self._project(self._views, sample.points[:, s]) for s in self._searched]

    def match(self, spectra: Spectra) -> list[tuple[BoolArray, Poses]]:
        """Return sets of points, each with its poses. The last is the set that took no part."""
        white = Spectra(
            spectra.points, spectra.values * self._whitening, spectra.transfer * self._whitening
        )
        matches = []
        for fold, poses in enumerate(self._search(white)):
            others = white.at((self._fold != fold) & (self._fold != FOLDS))
            for _ in range(_REFINEMENTS):
                poses = self._refined(others, poses)
            matches.append((self._fold == fold, poses))
        return matches

    def _project(self, rotations: FloatArray, points: FloatArray) -> ComplexArray:
        return self._projector.sample(rotations, points * self._voxel_boxes)

    def _search(self, spectra: Spectra) -> Iterator[Poses]:
        """Yield the best poses on a grid without each fold in turn, and then with them all."""
        folds = [spectra.at(searched) for searched in self._searched]
        moves = [phases(self._shifts, fold.points) for fold in folds]
        templates = [np.ascontiguousarray(t.view(np.float32).T) for t in self._templates]
        powers = [np.abs(t.T) ** 2 for t in self._templates]
        energy = np.array([f.transfer**2 @ p for f, p in zip(folds, powers, strict=True)])
        total = energy.sum(axis=0)
        norms = np.sqrt(np.concatenate([total - energy, total[None]]) + 1e-30)
        view, shift = np.empty((2, FOLDS + 1, len(spectra.values)), np.intp)
        scores = np.zeros((FOLDS + 1, len(self._shifts), len(self._views)), np.float32)
        for image in range(len(spectra.values)):
            for index, fold in enumerate(folds):
                moved = moves[index] * (fold.values[image] * fold.transfer[image])
                np.matmul(moved.view(np.float32), templates[index], out=scores[index])
            np.sum(scores[:FOLDS], axis=0, out=scores[FOLDS])
            np.subtract(scores[FOLDS], scores[:FOLDS], out=scores[:FOLDS])
            view[:, image] = np.argmax(scores.max(axis=1) / norms[:, image], axis=1)
            shift[:, image] = scores[np.arange(FOLDS + 1), :, view[:, image]].argmax(axis=1)
        return map(Poses, self._views[view], self._shifts[shift])

    def _refined(self, spectra: Spectra, poses: Poses) -> Poses:
        """Take one Gauss-Newton step in amplitude, three angles and two shifts."""
        probes = _small_turns(_PROBE_RAD * np.eye(4, 3, -1))
        model, *turned = (
            self._project(probe @ poses.rotations, spectra.points) * spectra.transfer
            for probe in probes
        )
        slopes = [(view - model) / _PROBE_RAD for view in turned]
        slopes += [2j * np.pi * axis * model for axis in spectra.points]
        design = np.stack([model, *slopes], axis=1).view(np.float32).astype(np.float64)
        observed = spectra.shifted(poses.shifts_boxes).values.view(np.float32)[..., None]
        normal = design @ design.transpose(0, 2, 1)
        normal += np.eye(6) * (0.01 * normal[:, :1, :1] + 1e-30)  # a ball has no best angle
        fit = np.linalg.solve(normal, design @ observed)[..., 0]
        step = np.divide(fit, fit[:, :1], out=np.zeros_like(fit), where=fit[:, :1] > 0)
        most_rad, most_boxes = math.radians(_SEARCH_STEP_DEG) / 3, _SHIFT_STEP_BOXES / 2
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


def _search_views() -> FloatArray:
    directions, psi_deg = even_views(_SEARCH_STEP_DEG), np.arange(0, 360, _SEARCH_STEP_DEG)
    return rotation_matrices(directions[:, None] + psi_deg[:, None] * [0, 0, 1])


def _search_shifts() -> FloatArray:
    steps = np.indices((2 * int(_SHIFT_STEPS) + 1,) * 2).reshape(2, -1).T - int(_SHIFT_STEPS)
    return steps[np.hypot(*steps.T) <= _SHIFT_STEPS] * _SHIFT_STEP_BOXES


def _small_turns(radians: FloatArray) -> FloatArray:
    return turn(radians[:, 0], 1, 2) @ turn(radians[:, 1], 2, 0) @ turn(radians[:, 2], 0, 1)
