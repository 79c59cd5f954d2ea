"""Learn the particle at its own scale, starting from a rough diameter or from none."""

import numpy as np

from faintly.cryo.auto.learning import improved, picks_by, rescaled, with_decoys
from faintly.cryo.auto.search import Surveyed, survey
from faintly.cryo.auto.seeding import find_seeds
from faintly.cryo.sample import Sample
from faintly.model.length import Length
from faintly.model.picking import Appearance

_LEARNING_AREA_PX = 1e6
_SCANNING_AREA_PX = 3e5
_SCANNED_MICROGRAPHS = 4
_SCAN_RATIO = 1.7
_PASSES = 3
_CLOSE_ENOUGH = 0.08
_TOO_LARGE = 1.4


def learn_particle(sample: Sample, diameter: Length | None) -> tuple[Length, Appearance | None]:
    """Return the diameter to work at, and the appearance there, or None if there is no particle."""
    if diameter is None:
        diameter = _learnt(sample, _scanned(sample), trust=0.4)[0]
    return _learnt(sample, diameter, trust=1.0)


def _learnt(sample: Sample, start: Length, *, trust: float) -> tuple[Length, Appearance | None]:
    scale, surveys = 1.0, _surveys(sample, start.scaled(1), _LEARNING_AREA_PX)
    if (first := _first_idea(surveys)) is None:
        return start.scaled(1), None
    appearance, size, sigmas = first
    # A faint particle shows only its core, so its outline falls short and the user knows better.
    faintness = float(np.interp(sigmas, (3.6, 4.3), (1, 0)))
    smallest, allowance = trust * (0.6 + 0.33 * faintness), 1 + 0.2 * faintness
    for _ in range(_PASSES - 1):
        wanted = float(np.clip(scale * np.clip(size * allowance, 0.5, 1.6), smallest, 1.75))
        if abs(wanted / scale - 1) > _CLOSE_ENOUGH and sample.fits(start.scaled(wanted)):
            before, surveys = surveys, _surveys(sample, start.scaled(wanted), _LEARNING_AREA_PX)
            scale, appearance = wanted, rescaled(appearance, wanted / scale, before, surveys)
        picks, appearance = picks_by(surveys, appearance)
        if any(len(peaks.x) for peaks in picks):
            appearance, size = improved(surveys, picks, appearance)
    return start.scaled(scale), picks_by(surveys, with_decoys(appearance))[1]


def _first_idea(surveys: list[Surveyed]) -> tuple[Appearance, float, float] | None:
    """Return an appearance, its size over the assumed one, and a typical match in deviations."""
    ideas: list[tuple[int, tuple[Appearance, float, float]]] = []
    for seed in dict.fromkeys(find_seeds(surveys)):
        picks = seed.sure_peaks()
        heights = np.concatenate([peaks.score for peaks in picks])
        if not seed.is_real or len(heights) <= (ideas[0][0] if ideas else 0):
            break
        appearance, size = improved(surveys, picks, None)
        ideas.append((len(heights), (appearance, size, float(np.median(heights)))))
        # What is far too large may be ice, if something fainter is commoner and fits.
        if size < _TOO_LARGE:
            return ideas[-1][1]
    return ideas[0][1] if ideas else None


def _surveys(sample: Sample, diameter: Length, area_px: float) -> list[Surveyed]:
    return [survey(part, bright=sample.bright) for part in sample.middles(diameter, area_px)]


def _scanned(sample: Sample) -> Length:
    """Return the diameter, of a geometric series, at which an equal area gives most evidence."""
    few, side = sample.held(_SCANNED_MICROGRAPHS), sample.shortest_side()
    series = [side.scaled(1 / (4 * _SCAN_RATIO**index)) for index in range(7)]
    diameters = [series[0], *(d for d in series[1:] if sample.fits(d.scaled(0.4)))]

    def promise(diameter: Length) -> float:
        seed = find_seeds(_surveys(few, diameter, _SCANNING_AREA_PX))[0]
        return seed.excess - 2 * seed.error

    return max(diameters, key=promise)
