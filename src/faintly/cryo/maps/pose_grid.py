"""The exhaustive search over views and shifts with which projection matching starts.

Half a turn in the plane conjugates a template, and the view from behind mirrors it. So a
transform is split into four parts (real or imaginary, even or odd in y), whose four products give
the scores of four views by their signs alone. Only a quarter of the views are then multiplied.
"""

from collections.abc import Callable

import numpy as np

from faintly.core.jit import kernel
from faintly.cryo.maps.projection import even_views, rotation_matrices
from faintly.cryo.maps.spectra import Spectra, phases
from faintly.model.arrays import ComplexArray, FloatArray, IntArray

ANGLE_STEP_DEG = 15
SHIFT_STEP_BOXES = 1 / 30
_SHIFT_STEPS = 3.2
# These keep the work in the processor's cache.
_IMAGES_AT_ONCE = 16
_VIEWS_AT_ONCE = 192
_HALF_TURN, _FROM_BEHIND = np.diag([-1.0, -1.0, 1.0]), np.diag([1.0, -1.0, -1.0])


class PoseGrid:
    """Finds the best view and shift on a grid, leaving out each fold of the points in turn.

    `project(rotations, points)` gives the reference's transforms. `fold` is each point's fold, and
    must be the same at (x, y) and (x, -y).
    """

    def __init__(
        self,
        project: Callable[[FloatArray, FloatArray], ComplexArray],
        points: FloatArray,
        fold: IntArray,
        folds: int,
    ) -> None:
        psi_deg = np.arange(0, 180, ANGLE_STEP_DEG)[:, None] * [0, 0, 1]
        front = rotation_matrices(even_views(ANGLE_STEP_DEG, hemisphere=True)[:, None] + psi_deg)
        self._views = np.concatenate([front, _FROM_BEHIND @ front])
        steps = np.indices((2 * int(_SHIFT_STEPS) + 1,) * 2).reshape(2, -1).T - int(_SHIFT_STEPS)
        self._shifts = steps[np.hypot(*steps.T) <= _SHIFT_STEPS] * SHIFT_STEP_BOXES
        self._moves = phases(self._shifts, points)
        self._templates = project(self._views, points)
        self._powers = np.abs(self._templates.T) ** 2
        self._used = fold != np.arange(folds + 1)[:, None]
        self._terms, self._factors = _even_and_odd(points, fold, folds)
        starts = range(_VIEWS_AT_ONCE, len(front), _VIEWS_AT_ONCE)
        self._blocks = [
            np.ascontiguousarray(self._parts(block).swapaxes(1, 2))
            for block in np.split(self._templates[: len(front)], starts)
        ]

    def search(self, spectra: Spectra) -> tuple[FloatArray, FloatArray]:
        """Return (folds + 1, n) views and shifts: without each fold, and then with them all."""
        weighted, weights = spectra.values * spectra.transfer, spectra.transfer**2
        some = [slice(at, at + _IMAGES_AT_ONCE) for at in range(0, len(weights), _IMAGES_AT_ONCE)]
        view = np.concatenate([self._best_views(weighted[rows], weights[rows]) for rows in some]).T
        chosen = self._templates[view] * self._used[:, None]
        scores = np.concatenate(
            [((weighted * turned) @ self._moves.T).real for turned in (chosen.conj(), chosen)], -1
        )
        half_turned, shift = np.divmod(scores.argmax(axis=-1), len(self._shifts))
        views = self._views[view]
        views[half_turned == 1] = _HALF_TURN @ views[half_turned == 1]
        return views, self._shifts[shift]

    def _best_views(self, weighted: ComplexArray, weights: FloatArray) -> IntArray:
        moved = [self._parts(image * self._moves) for image in weighted]
        peaks = np.empty((len(moved), len(self._used), 2, len(self._views) // 2), np.float32)
        for index, block in enumerate(self._blocks):
            for image, peak in zip(moved, peaks, strict=True):
                _keep_peaks(image @ block, peak, index * _VIEWS_AT_ONCE)
        energy = (weights[:, None] * self._used).reshape(-1, len(self._powers)) @ self._powers
        best = np.argmax(peaks.reshape(energy.shape) / np.sqrt(energy + 1e-30), axis=1)
        return best.reshape(len(moved), -1)

    def _parts(self, values: ComplexArray) -> FloatArray:
        return _combined(values.view(np.float32), self._terms, self._factors)


def _even_and_odd(points: FloatArray, fold: IntArray, folds: int) -> tuple[IntArray, FloatArray]:
    """Return an orthonormal basis of the four parts of each fold, as (4 * folds, m, 2) arrays.

    Each vector has two terms: indices among a transform's real and imaginary parts, and factors.
    """
    index = {(x, y): at for at, (x, y) in enumerate(points.T.tolist())}
    vectors: list[list[tuple[float, ...]]] = [[] for _ in range(4 * folds)]
    for (x, y), at in index.items():
        for imaginary in (0, 1) if y >= 0 else ():
            even, odd = (vectors[4 * fold[at] + 2 * imaginary + part] for part in (0, 1))
            own = 2 * at + imaginary
            if x > 0 and y > 0:
                mirrored = 2 * index[x, -y] + imaginary
                even.append((own, mirrored, 0.5**0.5, 0.5**0.5))
                odd.append((own, mirrored, 0.5**0.5, -(0.5**0.5)))
            else:  # on the y axis, the mirror image is the conjugate
                (odd if imaginary and x == 0 else even).append((own, own, 1, 0))
    longest = max(map(len, vectors))
    basis = np.array([part + [(0, 0, 0, 0)] * (longest - len(part)) for part in vectors])
    return basis[..., :2].astype(np.uintp), basis[..., 2:].astype(np.float32)


@kernel
def _combined(values: FloatArray, terms: IntArray, factors: FloatArray) -> FloatArray:
    parts = np.empty((len(terms), len(values), terms.shape[1]), np.float32)
    for part in range(len(terms)):
        for at in range(terms.shape[1]):
            first, second = terms[part, at, 0], terms[part, at, 1]
            a, b = factors[part, at, 0], factors[part, at, 1]
            for row in range(len(values)):
                parts[part, row, at] = a * values[row, first] + b * values[row, second]
    return parts


@kernel
def _keep_peaks(products: FloatArray, peaks: FloatArray, start: int) -> None:
    """Write each view's best score over the shifts and half turns, from the front and behind."""
    folds, shifts, views = len(products) // 4, products.shape[1], products.shape[2]
    best = np.full((folds + 1, 2, views), -np.inf, np.float32)
    total, nothing = np.empty((4, views), np.float32), np.zeros((4, 1, views), np.float32)
    for shift in range(shifts):
        for part in range(4):
            for view in range(views):
                total[part, view] = products[part, shift, view]
            for fold in range(1, folds):
                for view in range(views):
                    total[part, view] += products[4 * fold + part, shift, view]
        for fold in range(folds + 1):
            left_out, row = (products[4 * fold :], shift) if fold < folds else (nothing, 0)
            for view in range(views):
                real_even = total[0, view] - left_out[0, row, view]
                real_odd = total[1, view] - left_out[1, row, view]
                imaginary_even = total[2, view] - left_out[2, row, view]
                imaginary_odd = total[3, view] - left_out[3, row, view]
                front = real_even + real_odd + abs(imaginary_even + imaginary_odd)
                behind = real_even - real_odd + abs(imaginary_even - imaginary_odd)
                best[fold, 0, view] = max(best[fold, 0, view], front)
                best[fold, 1, view] = max(best[fold, 1, view], behind)
    for fold in range(folds + 1):
        for side in range(2):
            for view in range(views):
                peaks[fold, side, start + view] = best[fold, side, view]
