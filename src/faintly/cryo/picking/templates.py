"""Roseman's locally normalised correlation, with templates searched over rotations."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from faintly.core.noise import median
from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.ctf import ctf_filter
from faintly.cryo.picking.correlation import Transformed, transform
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX, sparse_sample
from faintly.cryo.windows import every_window, radii
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.micrograph import Ctf

_DISK = Basis(0.62, 12)
_ANGLES_RAD = np.arange(24) * 2 * np.pi / 24
_KEPT_POWER = 0.99
# The first look is through fewer components and fewer templates, none of them further than this
# correlation from one that is left out.
_ROUGH_POWER, _ALIKE = 0.7, 0.75
_PIXELS_AT_ONCE, _WINDOWS_AT_ONCE = 512, 2048
_MOST_STEPS = 3
_AROUND = (np.argwhere(radii(5) < 2.5) - 2).T[:, None]


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Standardised templates as (templates, axes) `weights` of a few images, strongest first."""

    axes: FloatArray
    weights: FloatArray

    def best(self, coordinates: FloatArray) -> FloatArray:
        """Return the best template's product with each column of coordinates along the axes."""
        starts = range(0, coordinates.shape[1] or 1, _PIXELS_AT_ONCE)
        parts = (self.weights @ coordinates[:, start : start + _PIXELS_AT_ONCE] for start in starts)
        return np.concatenate([part.max(axis=0) for part in parts])

    def rough(self) -> "Mixtures":
        power = np.cumsum((self.weights**2).sum(axis=0))
        weights = self.weights[:, : np.searchsorted(power, _ROUGH_POWER * power[-1]) + 1]
        units = weights / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-20)
        chosen, left = [], np.arange(len(units))
        while len(left):
            chosen.append(left[0])
            left = left[1:][units[left[1:]] @ units[left[0]] < _ALIKE]
        return Mixtures(self.axes[: weights.shape[1]], weights[chosen])


def match_templates(image: FloatArray, templates: FloatArray, diameter_px: float) -> FloatArray:
    """Map the best Pearson correlation with templates at the working diameter, at any rotation.

    A rough search covers the image. The whole one covers its peaks, and lower values stand between.
    """
    mask = np.abs(_DISK.images(diameter_px)[0]) > 1e-4
    transformed = transform(image, reach_px=len(mask) // 2)
    spread, whole = _local_spread(image, transformed, mask), _turned(templates, mask, diameter_px)
    rough = whole.rough()
    maps = np.array([transformed.correlated(axis) for axis in rough.axes])
    response = rough.best(maps.reshape(len(maps), -1)).reshape(image.shape) / spread
    windows = every_window(image, len(mask))

    def correlation(row: IntArray, column: IntArray) -> FloatArray:
        coordinates = np.tensordot(whole.axes, windows[row, column], ((1, 2), (1, 2)))
        return whole.best(coordinates) / spread[row, column]

    _climb(
        response, find_peaks(response, threshold=0, min_distance_px=0.5 * diameter_px), correlation
    )
    return response


def _climb(response: FloatArray, peaks: Peaks, exact: Callable[..., FloatArray]) -> None:
    """Go uphill from each peak, and write exact values at and beside every step."""
    at, known = np.array([peaks.row, peaks.column]), np.zeros(response.shape, bool)
    for _ in range(_MOST_STEPS):
        near = np.ravel_multi_index(tuple(at[..., None] + _AROUND), response.shape, "clip")
        new = np.unique(near[~known.flat[near]])
        for some in np.split(new, range(_WINDOWS_AT_ONCE, len(new), _WINDOWS_AT_ONCE)):
            response.flat[some] = exact(*np.unravel_index(some, response.shape))
        known.flat[new] = True
        best = near[np.arange(len(near)), response.flat[near].argmax(axis=1)]
        at = np.array(np.unravel_index(best, response.shape))


def _local_spread(image: FloatArray, transformed: Transformed, mask: BoolArray) -> FloatArray:
    """Return the root of the sum of squared deviations under the mask, at each pixel."""
    disk = mask.astype(np.float32)
    scatter = transform(np.square(image), reach_px=len(mask) // 2).correlated(disk)
    scatter -= np.square(transformed.correlated(disk)) / disk.sum()
    # Without a floor, a flat region would match anything.
    floor = max(median(sparse_sample(scatter)) / 2, float(scatter.max()) / 1e3, 1e-12)
    return np.sqrt(np.maximum(scatter, floor))


def _turned(templates: FloatArray, mask: BoolArray, diameter_px: float) -> Mixtures:
    """Return every template at every angle. They are mixtures of far fewer images."""
    coefficients = _DISK.expand(templates, WORKING_DIAMETER_PX)
    functions = _DISK.images(diameter_px)
    turned = (coefficients @ _DISK.turns(_ANGLES_RAD)).reshape(-1, len(functions))
    # Take off each one's mean, and the detail that this pixel size cannot hold.
    flat = functions.reshape(len(functions), -1)
    inside = mask.ravel()
    turned *= np.linalg.norm(flat, axis=1) > 0.5
    level = flat[:, inside].sum(axis=1) / np.sqrt(inside.sum(), dtype=np.float32)
    turned -= np.outer(turned @ level, level)
    turned /= np.linalg.norm(turned, axis=1, keepdims=True) + 1e-20
    power, directions = np.linalg.eigh(turned.T @ turned)
    directions = directions[:, np.cumsum(power) >= (1 - _KEPT_POWER) * power.sum()][:, ::-1]
    axes = _DISK.draw(directions.T, diameter_px)
    axes -= axes.sum(axis=(1, 2), keepdims=True) / inside.sum() * mask
    return Mixtures(axes, turned @ directions)


def seen_through(templates: FloatArray, ctf: Ctf, diameter_a: float) -> FloatArray:
    """Apply a CTF to templates, without its astigmatism, as they are yet to be rotated."""
    size = templates.shape[-1]
    shape = (2 * size, 2 * size)
    round_ctf = replace(ctf, defocus_u_a=ctf.defocus_a, defocus_v_a=ctf.defocus_a)
    gain = ctf_filter(round_ctf, shape, diameter_a / WORKING_DIAMETER_PX)
    return fft.irfft2(fft.rfft2(templates, shape) * gain, shape)[:, :size, :size]
