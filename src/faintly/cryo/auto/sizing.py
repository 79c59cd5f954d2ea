"""Find the scale at which to learn the particle, from a rough diameter or from none."""

import math

import numpy as np

from faintly.cryo.auto.learning import appearances
from faintly.cryo.auto.search import Surveyed, survey
from faintly.cryo.auto.seeding import find_seed
from faintly.cryo.sample import Sample
from faintly.model.length import Length
from faintly.model.picking import Appearance

LEARNING_AREA_PX = 1e6
SCANNING_AREA_PX = 3e5
SCANNED_MICROGRAPHS = 4
SCAN_RATIO = 1.6
GOOD_ENOUGH = (0.7, 1.35)
RESCALES = 2


def learn_particle(sample: Sample, diameter: Length | None) -> tuple[Length, Appearance | None]:
    """Return the diameter to work at, and the appearance there, or None if there is no particle."""
    diameter = diameter or _scanned(sample)
    best: tuple[Length, Appearance | None] = diameter, None
    for rescales_left in range(RESCALES, -1, -1):
        surveys = _surveys(sample, diameter, LEARNING_AREA_PX)
        seed = find_seed(surveys)
        if not seed.is_real:
            break
        for appearance, size in appearances(surveys, seed.peaks):
            best = diameter, appearance
            better = diameter.scaled(float(np.clip(size, 0.6, 1.5)))
            if rescales_left and not GOOD_ENOUGH[0] < size < GOOD_ENOUGH[1] and sample.fits(better):
                diameter = better
                break
        else:
            break
    return best


def _surveys(sample: Sample, diameter: Length, area_px: float) -> list[Surveyed]:
    return [survey(part, bright=sample.bright) for part in sample.middles(diameter, area_px)]


def _scanned(sample: Sample) -> Length:
    """Return the diameter, of a geometric series, with the most evidence for its area."""
    few, side = sample.held(SCANNED_MICROGRAPHS), sample.shortest_side()
    series = [side.scaled(1 / (4 * SCAN_RATIO**index)) for index in range(8)]
    diameters = [series[0], *(d for d in series[1:] if sample.fits(d.scaled(0.5)))]
    worth = []
    for diameter in diameters:
        surveys = _surveys(few, diameter, SCANNING_AREA_PX)
        seed = find_seed(surveys)
        area_px = sum(math.prod(surveyed.prepared.image.full_shape) for surveyed in surveys)
        worth.append((seed.is_real, (seed.evidence - 3 * seed.error) / area_px))
        if DEBUG:
            print(
                "   ",
                diameter,
                seed.is_real,
                round(seed.evidence),
                round(seed.error),
                round(worth[-1][1] * 1e6),
            )
    return diameters[worth.index(max(worth))]


DEBUG = False
