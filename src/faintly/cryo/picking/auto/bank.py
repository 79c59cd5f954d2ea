"""Score candidates against every view, angle and shift at once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faintly.core.peaks import Peaks
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.classes.views import (
    ANGLES_RAD,
    SHIFTS,
    VIEW,
    Views,
    relative_likelihoods,
    shifted_functions,
)
from faintly.cryo.picking.auto.whitening import Whitened
from faintly.cryo.picking.segmentation import peaks_at
from faintly.cryo.windows import windows_at
from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.picking import Appearance

# Views are averages of the plainer particles, so they are matched at this share of their strength.
STRENGTH = 0.8
_KEPT_POWER = 0.97
_FAR = 1e4  # a log ratio that nothing reaches
_AT_ONCE = 128  # candidates whose likelihoods stay in the cache


@dataclass(frozen=True, eq=False)
class Bank:
    """All the templates as `mixtures` of a few `axes`, since they differ little from each other.

    `nudges` (templates, 2, axes) give the least-squares move, down and right, to a better fit.
    `unwanted` marks the views that show something other than the particle.
    """

    axes: FloatArray
    mixtures: FloatArray
    offsets: FloatArray
    nudges: FloatArray
    shifts_px: FloatArray
    unwanted: BoolArray


def template_bank(appearance: Appearance, diameter_px: float) -> Bank:
    """Return the templates of a particle that is `diameter_px` across in the small copy."""
    arrays = (appearance.views, appearance.shares, appearance.unwanted)
    return _bank(*(np.asarray(a, np.float32).tobytes() for a in arrays), diameter_px)


@lru_cache(maxsize=8)  # by value, as a worker is sent the same model again and again
def _bank(coefficients: bytes, shares: bytes, marks: bytes, diameter_px: float) -> Bank:
    flat, weights, flags = (np.frombuffer(b, np.float32) for b in (coefficients, shares, marks))
    views, unwanted = Views(flat.reshape(len(weights), -1), weights), flags > 0
    functions = shifted_functions(diameter_px)
    wide = Basis((functions.shape[-1] // 2 + 0.5) / round(diameter_px, 1), VIEW.highest_order + 3)
    templates = np.concatenate(views.turned() @ wide.expand(functions, diameter_px))
    units = templates / (np.linalg.norm(templates, axis=1, keepdims=True) + 1e-9)
    power, directions = np.linalg.eigh(units.T @ units)
    directions = directions[:, np.cumsum(power) >= (1 - _KEPT_POWER) * power.sum()]
    axes, mixtures = wide.draw(directions.T, diameter_px), templates @ directions
    priors = np.tile(np.repeat(views.log_priors(), len(ANGLES_RAD)), len(SHIFTS))
    offsets = (priors - STRENGTH * (mixtures**2).sum(axis=1) / 2).astype(np.float32)
    return Bank(axes, mixtures, offsets, _nudges(axes, mixtures), SHIFTS * diameter_px, unwanted)


def _nudges(axes: FloatArray, mixtures: FloatArray) -> FloatArray:
    turn = 2j * np.pi * np.fft.fftfreq(axes.shape[-1])
    slopes = np.fft.ifft2(np.fft.fft2(axes) * np.array(np.meshgrid(turn, turn))[::-1, None]).real
    moves = -(mixtures @ np.tensordot(slopes, axes, ((2, 3), (1, 2)))).swapaxes(0, 1)
    return np.linalg.solve(moves @ moves.mT + 1e-3 * np.eye(2), moves).astype(np.float32)


class Matches(NamedTuple):
    """Peaks scored by their log likelihood ratio against noise, over all the wanted views.

    `view` is the likeliest of those, and `against` the same ratio for the unwanted views.
    """

    peaks: Peaks
    view: IntArray
    against: FloatArray

    def take(self, chosen: BoolArray | IntArray) -> "Matches":
        return Matches(self.peaks.take(chosen), self.view[chosen], self.against[chosen])


def matched(image: Whitened, proposals: Peaks, bank: Bank) -> Matches:
    """Move each proposal to where the views fit best, and score it there."""
    windows = windows_at(image.pixels, proposals.row, proposals.column, bank.axes.shape[-1])
    coordinates = np.tensordot(windows, bank.axes, ((1, 2), (1, 2)))
    parts = np.split(coordinates, range(_AT_ONCE, len(coordinates), _AT_ONCE))
    fits = np.concatenate([_fitted(part, bank) for part in parts])
    x, y = proposals.column + fits[:, 1], proposals.row + fits[:, 0]
    peaks = peaks_at(x, y, fits[:, 0], image.pixels.shape)
    wanted, unwanted = fits[:, 2:][:, ~bank.unwanted], fits[:, 2:][:, bank.unwanted]
    score, against = (
        np.logaddexp.reduce(ratios, axis=1, initial=-_FAR)
        / image.roughness[peaks.row, peaks.column]
        for ratios in (wanted, unwanted)
    )
    return Matches(peaks._replace(score=score), wanted.argmax(axis=1), against)


def _fitted(coordinates: FloatArray, bank: Bank) -> FloatArray:
    """Return each window's expected shift, down and right, and each view's log likelihood ratio."""
    fit = coordinates @ bank.mixtures.T
    fit += bank.offsets
    belief, best, top = relative_likelihoods(fit)
    sums = belief.reshape(-1, len(ANGLES_RAD)) @ np.ones(len(ANGLES_RAD), np.float32)
    sums = sums.reshape(-1, len(SHIFTS), len(bank.unwanted))
    by_shift, by_view = sums.sum(axis=2), sums.sum(axis=1)
    total = by_shift.sum(axis=1)
    # A plain particle settles on one shift, so the rest of the way comes from the slope there.
    template = bank.mixtures[best]
    strength = np.einsum("ij,ij->i", template, coordinates) / ((template**2).sum(axis=1) + 1e-9)
    nudge = (
        np.einsum("ikj,ij->ik", bank.nudges[best], coordinates) / np.maximum(strength, 0.5)[:, None]
    )
    settled = by_shift.max(axis=1) ** 2 / total
    shift = (by_shift @ bank.shifts_px + settled[:, None] * np.clip(nudge, -1, 1)) / total[:, None]
    return np.column_stack([shift, top[:, None] + np.log(by_view)])
