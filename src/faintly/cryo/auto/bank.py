"""Score candidates against every view, angle and shift at once."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from faintly.core.peaks import Peaks
from faintly.cryo.harmonics import Basis
from faintly.cryo.auto.views import ANGLES_RAD, SHIFTS_PX, VIEW, Views, relative_likelihoods
from faintly.cryo.auto.whitening import Whitened
from faintly.cryo.windows import windows_at
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.picking import Appearance

_REACH_PX = int(np.abs(SHIFTS_PX).max())
KEPT_POWER = 0.97
FAINTEST = 0.8
CLIMBS = 1


@dataclass(frozen=True, eq=False)
class Bank:
    """All the templates as mixtures of a few `axes`, since they differ little from each other."""

    axes: FloatArray
    mixtures: FloatArray
    offsets: FloatArray


@lru_cache(maxsize=8)
def template_bank(appearance: Appearance, diameter_px: float) -> Bank:
    views = Views(appearance.views, appearance.shares)
    drawn = np.pad(
        VIEW.draw(views.turned(), diameter_px), [(0, 0), (_REACH_PX,) * 2, (_REACH_PX,) * 2]
    )
    templates = np.concatenate([np.roll(drawn, shift, (1, 2)) for shift in SHIFTS_PX])
    wide = Basis((drawn.shape[-1] // 2 + 0.5) / round(diameter_px, 1), VIEW.highest_order + 3)
    coefficients = wide.expand(templates, diameter_px)
    units = coefficients / (np.linalg.norm(coefficients, axis=1, keepdims=True) + 1e-9)
    power, axes = np.linalg.eigh(units.T @ units)
    axes = axes[:, np.cumsum(power) > (1 - KEPT_POWER) * power.sum()]
    mixtures = coefficients @ axes
    priors = np.tile(np.repeat(views.log_priors(), len(ANGLES_RAD)), len(SHIFTS_PX))
    offsets = priors - FAINTEST * (mixtures**2).sum(axis=1) / 2
    return Bank(wide.draw(axes.T, diameter_px), mixtures.T.copy(), offsets.astype(np.float32))


def rescored(image: Whitened, peaks: Peaks, appearance: Appearance) -> Peaks:
    """Move each peak to where the views fit best, and score it by their log likelihood ratio."""
    bank = template_bank(appearance, image.diameter_px)
    found = _fitted(image, peaks.row, peaks.column, bank)
    for _ in range(CLIMBS):
        moved = np.hypot(found.x - peaks.column, found.y - peaks.row) > 1.2
        again = np.flatnonzero(moved & (found.score > 0))
        for values, update in zip(
            found, _fitted(image, found.row[again], found.column[again], bank), strict=True
        ):
            values[again] = update
    return found.take(np.argsort(-found.score, kind="stable"))


def _fitted(image: Whitened, row: IntArray, column: IntArray, bank: Bank) -> Peaks:
    windows = windows_at(image.pixels, row, column, bank.axes.shape[-1])
    fit = np.tensordot(windows, bank.axes, ((1, 2), (1, 2))) @ bank.mixtures
    fit += bank.offsets
    belief, best = relative_likelihoods(fit)
    per_shift = belief.shape[1] // len(SHIFTS_PX)
    by_shift = (belief.reshape(-1, per_shift) @ np.ones(per_shift, np.float32)).reshape(
        -1, len(SHIFTS_PX)
    )
    total = by_shift.sum(axis=1)
    down, right = (by_shift @ SHIFTS_PX / total[:, None]).T
    height, width = image.pixels.shape
    y, x = np.clip(row + down, 0, height - 1), np.clip(column + right, 0, width - 1)
    row, column = np.rint(y).astype(np.intp), np.rint(x).astype(np.intp)
    return Peaks(
        x, y, (best + np.log(total)) / image.roughness[row, column].astype(float), row, column
    )
