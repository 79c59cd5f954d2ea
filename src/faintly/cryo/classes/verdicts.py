"""Say what is wrong with a class, mostly by how it differs from the typical one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from faintly.cryo.classes.filtering import BASIS, Survey
from faintly.cryo.windows import radii
from faintly.model.arrays import FloatArray, IntArray

NOISE, ICE, EDGE, OFF_CENTRE, EMPTY = "noise", "ice", "edge", "off centre", "empty"

# Set between the particles and the junk of simulated stacks, and checked on real specimens.
_LEAST_POWER = 4.0  # whitened; a window matches a weaker class by under two deviations
# Where the mean image is empty. Noise that is rougher in some windows makes classes up to this.
_LEAST_POWER_ALONE = 30.0
_FAINTEST = 0.25  # of the typical class's power
_WEAK_AND_BLURRED = 0.5  # of both its power and its resolution, in cycles
# An average of fewer members is blurred whatever they are, by this power of their number.
_SMALL_CLASS, _BLURRING = 25, 0.3
_ROUND = 0.45  # the share of a blob's power that no rotation changes
_FILLED = 0.4  # of its peak, in a blob's middle
_SMOOTH = 0.85  # of the typical class's mean frequency
_GLARING = 1.5  # times the typical class's density
_OTHER_MASS = 2.2  # times the typical class's mass, more or less
_UNBROKEN = 0.25  # of its peak: a class's density on its way out, beyond the typical class's
_FURTHEST_DIAMETERS = 0.25  # how far a class's members, or its density, may lie from the middle


@dataclass(frozen=True, eq=False)
class _Shape:
    """Each average's `peak`, `mass`, density in its `middle` and on its way out, and offset."""

    peak: FloatArray
    mass: FloatArray
    middle: FloatArray
    unbroken: FloatArray
    offset_diameters: FloatArray


def reasons(
    coefficients: FloatArray,
    averages: FloatArray,
    count: IntArray,
    resolution_px: FloatArray,
    shift_px: FloatArray,
    found: Survey,
) -> list[str]:
    """Return what is wrong with each class, or "".

    `coefficients` are the whitened classes in `BASIS`. `shift_px` is
    how far a class's members were typically moved.
    """
    squares = coefficients**2 + 1e-12
    power, cycles = squares.sum(axis=1), np.nan_to_num(1 / resolution_px)
    real = (
        (count > 0)
        & (power > (_LEAST_POWER if found.has_density else _LEAST_POWER_ALONE))
        & (cycles > 0)
    )
    if not real.any():
        return [NOISE if members else EMPTY for members in count]

    def typical(values: FloatArray) -> float:
        return float(np.quantile(values, 0.5, weights=count * real, method="inverted_cdf")) + 1e-12

    diameter_px = found.diameter_boxes * averages.shape[-1]
    shape = _shape(found.sign * averages, diameter_px)
    frequency = squares @ BASIS.frequencies / power
    detail, density, mass = (v / typical(v) for v in (frequency, shape.peak, shape.mass))
    is_round = squares[:, BASIS.orders == 0].sum(axis=1) > _ROUND * power
    # A view end on is dense too, but it weighs the same as the others, and is no smoother.
    unlike = (density > _GLARING * detail) | (mass > _OTHER_MASS) | (mass < 1 / _OTHER_MASS)
    smooth_blob = is_round & (shape.middle > _FILLED) & (detail < _SMOOTH) & unlike
    furthest = np.maximum(shape.offset_diameters, shift_px / diameter_px)
    sharpness = cycles / typical(cycles) / np.clip(count / _SMALL_CLASS, 0.01, 1) ** _BLURRING
    faults = [
        (EMPTY, count == 0),
        (NOISE, ~real | (power < _FAINTEST * typical(power))),
        (ICE, smooth_blob),
        (EDGE, shape.unbroken > max(typical(shape.unbroken), 0) + _UNBROKEN),
        (ICE, np.minimum(density, mass) > _GLARING),
        (OFF_CENTRE, furthest > _FURTHEST_DIAMETERS),
        (NOISE, np.maximum(sharpness, power / typical(power)) < _WEAK_AND_BLURRED),
    ]
    return [next((why for why, has in faults if has[k]), "") for k in range(len(count))]


def _shape(averages: FloatArray, diameter_px: float) -> _Shape:
    size = averages.shape[-1]
    smooth = ndimage.gaussian_filter(averages, diameter_px / 16, axes=(1, 2))
    # The rim is where the particle has ended, or failing that where the average does.
    rim_px, radius = min(0.66 * diameter_px, 0.43 * size), radii(size)
    around = np.abs(radius - 0.9 * rim_px) < max(0.08 * rim_px, 1)
    smooth -= np.median(smooth[:, around], axis=1)[:, None, None]
    inside = smooth * (radius < 0.85 * rim_px)
    peak = inside.max(axis=(1, 2)) + 1e-12
    turn = np.linspace(0, 2 * np.pi, 72, endpoint=False)[:, None]
    out_px = np.linspace(0.4, 1, 12) * rim_px
    row, column = np.rint(size // 2 + np.array([np.sin(turn), np.cos(turn)]) * out_px).astype(int)
    unbroken = smooth[:, row, column].min(axis=2).max(axis=1) / peak
    dense = np.maximum(inside / peak[:, None, None] - 0.3, 0) + 1e-12
    offset_px = np.array([ndimage.center_of_mass(each) for each in dense]) - size // 2
    mass, middle = inside.sum(axis=(1, 2)), smooth[:, size // 2, size // 2] / peak
    return _Shape(peak, mass, middle, unbroken, np.hypot(*offset_px.T) / diameter_px)
