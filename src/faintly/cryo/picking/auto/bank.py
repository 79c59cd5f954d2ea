"""Score candidates against every view, angle and shift at once."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from faintly.core.peaks import Peaks
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.classes.views import ANGLES_RAD, SHIFTS_PX, VIEW, Views, relative_likelihoods
from faintly.cryo.picking.auto.whitening import Whitened
from faintly.cryo.windows import windows_at
from faintly.model.arrays import FloatArray
from faintly.model.picking import Appearance

# Views are averages of the plainer particles, so they are matched at this share of their strength.
STRENGTH = 0.8
_REACH_PX = int(np.abs(SHIFTS_PX).max())
_KEPT_POWER = 0.97
_AT_ONCE = 128  # candidates whose likelihoods stay in the cache


@dataclass(frozen=True, eq=False)
class Bank:
    """All the templates as `mixtures` of a few `axes`, since they differ little from each other.

    `nudges` (templates, 2, axes) give the least-squares move, down and right, to a better fit.
    `kinds` (templates of one shift, 2) is 1 in the first column for a particle, else in the second.
    """

    axes: FloatArray
    mixtures: FloatArray
    offsets: FloatArray
    nudges: FloatArray
    kinds: FloatArray


@lru_cache(maxsize=8)
def template_bank(appearance: Appearance, diameter_px: float) -> Bank:
    views = Views(appearance.views, appearance.shares)
    functions = np.pad(VIEW.images(diameter_px), [(0, 0), (_REACH_PX,) * 2, (_REACH_PX,) * 2])
    wide = Basis((functions.shape[-1] // 2 + 0.5) / round(diameter_px, 1), VIEW.highest_order + 3)
    shifted = [wide.expand(np.roll(functions, shift, (1, 2)), diameter_px) for shift in SHIFTS_PX]
    templates = np.concatenate(views.turned() @ shifted)
    units = templates / (np.linalg.norm(templates, axis=1, keepdims=True) + 1e-9)
    power, directions = np.linalg.eigh(units.T @ units)
    directions = directions[:, np.cumsum(power) >= (1 - _KEPT_POWER) * power.sum()]
    axes, mixtures = wide.draw(directions.T, diameter_px), templates @ directions
    priors = np.tile(np.repeat(views.log_priors(), len(ANGLES_RAD)), len(SHIFTS_PX))
    offsets = (priors - STRENGTH * (mixtures**2).sum(axis=1) / 2).astype(np.float32)
    kinds = np.eye(2, dtype=np.float32)[np.repeat(appearance.decoys, len(ANGLES_RAD)).astype(int)]
    return Bank(axes, mixtures, offsets, _nudges(axes, mixtures), kinds)


def _nudges(axes: FloatArray, mixtures: FloatArray) -> FloatArray:
    turn = 2j * np.pi * np.fft.fftfreq(axes.shape[-1])
    slopes = np.fft.ifft2(np.fft.fft2(axes) * np.array(np.meshgrid(turn, turn))[::-1, None]).real
    moves = -(mixtures @ np.tensordot(slopes, axes, ((2, 3), (1, 2)))).swapaxes(0, 1)
    return np.linalg.solve(moves @ moves.mT + 1e-3 * np.eye(2), moves).astype(np.float32)


def rescored(image: Whitened, peaks: Peaks, appearance: Appearance) -> Peaks:
    """Move each peak to where the views fit best, and score it by their log likelihood ratio."""
    bank = template_bank(appearance, image.diameter_px)
    windows = windows_at(image.pixels, peaks.row, peaks.column, bank.axes.shape[-1])
    coordinates = np.tensordot(windows, bank.axes, ((1, 2), (1, 2)))
    parts = np.split(coordinates, range(_AT_ONCE, len(coordinates), _AT_ONCE))
    down, right, log_ratio = np.concatenate([_fitted(part, bank) for part in parts]).T
    height, width = image.pixels.shape
    y, x = np.clip(peaks.row + down, 0, height - 1), np.clip(peaks.column + right, 0, width - 1)
    row, column = np.rint(y).astype(np.intp), np.rint(x).astype(np.intp)
    return Peaks(x, y, log_ratio / image.roughness[row, column], row, column)


def _fitted(coordinates: FloatArray, bank: Bank) -> FloatArray:
    """Return each window's expected shift, down and right, and its log likelihood ratio."""
    fit = coordinates @ bank.mixtures.T
    fit += bank.offsets
    belief, best, top = relative_likelihoods(fit)
    sums = (belief.reshape(-1, len(bank.kinds)) @ bank.kinds).reshape(-1, len(SHIFTS_PX), 2)
    by_shift, decoys = sums[..., 0], sums[..., 1].sum(axis=1, dtype=float)
    against = np.logaddexp(0, top + np.log(decoys + 1e-300)) if bank.kinds[:, 1].any() else 0
    total = by_shift.sum(axis=1)
    # A plain particle settles on one shift, so the rest of the way comes from the slope there.
    template = bank.mixtures[best]
    strength = np.einsum("ij,ij->i", template, coordinates) / ((template**2).sum(axis=1) + 1e-9)
    nudge = (
        np.einsum("ikj,ij->ik", bank.nudges[best], coordinates) / np.maximum(strength, 0.5)[:, None]
    )
    settled = by_shift.max(axis=1) ** 2 / total
    shift = (by_shift @ SHIFTS_PX + settled[:, None] * np.clip(nudge, -1, 1)) / total[:, None]
    return np.column_stack([shift, top + np.log(total) - against])
