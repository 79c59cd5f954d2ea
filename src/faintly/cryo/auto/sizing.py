"""Learn the particle at its own scale, starting from a rough diameter or from none."""

import numpy as np

from faintly.cryo.auto.learning import improved, picks_by, rescaled
from faintly.cryo.auto.search import Surveyed, survey
from faintly.cryo.auto.seeding import find_seed
from faintly.cryo.sample import Sample
from faintly.model.length import Length
from faintly.model.picking import Appearance

LEARNING_AREA_PX = 1e6
SCANNING_AREA_PX = 3e5
SCANNED_MICROGRAPHS = 4
SCAN_RATIO = 1.7
CLOSE_ENOUGH = 0.08
PASSES = 3


def learn_particle(sample: Sample, diameter: Length | None) -> tuple[Length, Appearance | None]:
    """Return the diameter to work at, and the appearance there, or None if there is no particle."""
    if diameter is None:
        diameter = learn_particle(sample, _scanned(sample))[0]
    diameter = diameter.scaled(1)  # the middle of a range
    surveys = _surveys(sample, diameter, LEARNING_AREA_PX)
    seed = find_seed(surveys)
    if not seed.is_real:
        return diameter, None
    appearance, size = improved(surveys, seed.sure_peaks(), None)
    for _ in range(PASSES - 1):
        factor = float(np.clip(size, 0.5, 1.6))
        if abs(factor - 1) > CLOSE_ENOUGH and sample.fits(diameter.scaled(factor)):
            diameter, appearance = diameter.scaled(factor), rescaled(appearance, factor)
            surveys = _surveys(sample, diameter, LEARNING_AREA_PX)
        picks, appearance = picks_by(surveys, appearance)
        if any(len(peaks.x) for peaks in picks):
            appearance, size = improved(surveys, picks, appearance)
    return diameter, picks_by(surveys, appearance)[1]


def _surveys(sample: Sample, diameter: Length, area_px: float) -> list[Surveyed]:
    return [survey(part, bright=sample.bright) for part in sample.middles(diameter, area_px)]


def _scanned(sample: Sample) -> Length:
    """Return the diameter, of a geometric series, at which an equal area gives most evidence."""
    few, side = sample.held(SCANNED_MICROGRAPHS), sample.shortest_side()
    series = [side.scaled(1 / (4 * SCAN_RATIO**index)) for index in range(7)]
    diameters = [series[0], *(d for d in series[1:] if sample.fits(d.scaled(0.4)))]

    def promise(diameter: Length) -> float:
        seed = find_seed(_surveys(few, diameter, SCANNING_AREA_PX))
        return seed.excess - 2 * seed.error

    return max(diameters, key=promise)
