"""Search one micrograph for a particle whose appearance is known."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from faintly.core.peaks import Peaks, find_peaks, spaced
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.classes.views import VIEW
from faintly.cryo.picking.auto.bank import rescored
from faintly.cryo.picking.auto.whitening import Whitened, whiten
from faintly.cryo.picking.carbon import beyond_edges
from faintly.cryo.picking.correlation import kernel_gain
from faintly.cryo.picking.junk import Prominence, prominence
from faintly.cryo.picking.shrink import Prepared, flatten
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.picking import Appearance

ROUND = Basis(0.7, 0)
_ROUND_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Surveyed:
    """A micrograph with its carbon blanked out, and how far the rest stands out."""

    prepared: Prepared
    prominence: Prominence

    def junk(self, limits: FloatArray) -> BoolArray:
        """Mask what is blank, and what stands out beyond `limits`."""
        return self.prominence.beyond(limits, self.prepared.blank.shape) | self.prepared.blank


@dataclass(frozen=True, eq=False)
class Search:
    """Candidates, scored by their log likelihood ratio against noise, and where they came from.

    `sigmas` is the round average's response. `iciness` is each candidate's prominence as a share
    of that at which masking begins.
    """

    image: Whitened
    sigmas: FloatArray
    peaks: Peaks
    iciness: FloatArray

    @cached_property
    def area(self) -> float:
        """The area that is not masked, in square diameters."""
        return max(np.count_nonzero(~self.image.ignored) / self.image.diameter_px**2, 1)

    @cached_property
    def clear(self) -> BoolArray:
        return ~self.image.ignored[self.peaks.row, self.peaks.column]


def survey(prepared: Prepared, *, bright: bool) -> Surveyed:
    unusable = beyond_edges(prepared, bright=bright)
    if unusable.any():
        flat, shade = _flattened(prepared, unusable | prepared.blank)
        image = replace(prepared.image, pixels=flat)
        prepared = replace(prepared, image=image, shade=shade, blank=unusable | prepared.blank)
    return Surveyed(prepared, prominence(prepared))


def _flattened(prepared: Prepared, ignored: BoolArray) -> tuple[FloatArray, FloatArray]:
    return flatten(prepared.image.pixels + prepared.shade, ignored, prepared.diameter_px)


def cleaned(surveyed: Surveyed, junk_limits: FloatArray) -> Whitened:
    """Cut the junk out before whitening, so that it casts no halo over the particles beside it."""
    prepared = surveyed.prepared
    image, ignored = prepared.image.pixels, surveyed.junk(junk_limits)
    dirt = ignored & ~prepared.blank
    if dirt.any():
        original, image = image, _flattened(prepared, ignored)[0]
        # Fine detail stays, so a particle under thin ice is still listed, as junk.
        pixels = np.divmod(np.flatnonzero(dirt), dirt.shape[1])
        smooth = surveyed.prominence.smooth[surveyed.prominence.cells(*pixels)]
        image[pixels] = np.clip(original[pixels] - smooth, -2.5, 2.5)
    return whiten(image, ignored, prepared.diameter_px)


def search(surveyed: Surveyed, appearance: Appearance, spacing_px: float | None = None) -> Search:
    """Propose with the round average, which is cheap everywhere, then judge by the views."""
    image = cleaned(surveyed, appearance.junk_limits)
    gain = _round_gain(appearance, image.diameter_px, image.transformed.padded)
    sigmas = image.transformed.filtered(gain) / np.sqrt(image.roughness)
    proposals = find_peaks(sigmas, threshold=_lowest_proposal(appearance))
    peaks = _polished(rescored(image, proposals, appearance), proposals, appearance)
    # The round average speaks for the views that were too rare to learn.
    round_ratio = np.maximum(sigmas[peaks.row, peaks.column], 0) ** 2 / 2 - 0.5
    peaks = peaks._replace(score=peaks.score + _ROUND_WEIGHT * (round_ratio - peaks.score))
    peaks = peaks.take(np.lexsort((-peaks.score, image.ignored[peaks.row, peaks.column])))
    if spacing_px is None:
        spacing_px = appearance.spacing * image.diameter_px
    peaks = peaks.take(spaced(peaks.x, peaks.y, spacing_px))
    excess = surveyed.prominence.excess(appearance.junk_limits)
    return Search(image, sigmas, peaks, excess[surveyed.prominence.cells(peaks.row, peaks.column)])


def _polished(peaks: Peaks, proposals: Peaks, appearance: Appearance) -> Peaks:
    """Centre a round particle by its round average, which has no noise in it to pull aside."""
    power = appearance.shares @ appearance.views**2
    roundness = np.interp(power[VIEW.orders == 0].sum() / (power.sum() + 1e-9), (0.5, 0.8), (0, 1))
    right, down = proposals.x - peaks.x, proposals.y - peaks.y
    pull = roundness * (np.hypot(right, down) < 1.5)
    return peaks._replace(x=peaks.x + pull * right, y=peaks.y + pull * down)


def _lowest_proposal(appearance: Appearance) -> float:
    """Weak proposals are many, and worth judging only where the particles are faint."""
    return float(np.clip(0.4 * np.sqrt(2 * appearance.typical_log_ratio), 1.5, 2))


@lru_cache(maxsize=4)
def _round_gain(appearance: Appearance, diameter_px: float, padded: tuple[int, int]) -> FloatArray:
    return kernel_gain(ROUND.draw(appearance.profile, diameter_px), padded).real.copy()
