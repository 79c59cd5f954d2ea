"""Search one micrograph for a particle whose appearance is known."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from faintly.core.peaks import Peaks, find_peaks, spaced
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.classes.views import VIEW
from faintly.cryo.picking.auto.bank import Matches, matched, template_bank
from faintly.cryo.picking.auto.whitening import Whitened, whiten
from faintly.cryo.picking.correlation import kernel_gain
from faintly.cryo.picking.junk import Survey, cleaned
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.picking import Appearance, Mask

ROUND = Basis(0.7, 0)
# The round average speaks for the views that were too rare to learn, with this weight.
_ROUND_WEIGHT = 0.18
# The least response that is proposed, in deviations: this share of a typical particle's, in bounds.
_PROPOSED_SHARE, _PROPOSED_SIGMAS = 0.35, (0.8, 2.0)
_NETWORK_LOG_ODDS = -1.5
_NEXT_DIAMETERS, _SAME_PLACE_DIAMETERS = 0.075, 0.25


@dataclass(frozen=True, eq=False)
class Search:
    """The matches in one micrograph, best first. `sigmas` is the round average's response.

    `heights` are those of its unmasked peaks.
    """

    survey: Survey
    image: Whitened
    sigmas: FloatArray
    heights: FloatArray
    matches: Matches

    @cached_property
    def area(self) -> float:
        """The area that is not masked, in square diameters."""
        return max(np.count_nonzero(~self.image.ignored) / self.image.diameter_px**2, 1)

    @cached_property
    def clear(self) -> BoolArray:
        """Whether each match lies outside the mask."""
        return ~self.image.ignored[self.matches.peaks.row, self.matches.peaks.column]


def whitened(survey: Survey, mask: Mask) -> Whitened:
    """Return a micrograph with its junk cut out and its spectrum divided out."""
    return whiten(*cleaned(survey, mask), survey.prepared.diameter_px)


def round_response(image: Whitened, profile: FloatArray) -> FloatArray:
    """Return the correlation with a round profile, in deviations of the local noise."""
    key = profile.astype(np.float32).tobytes()
    gain = _round_gain(key, image.diameter_px, image.transformed.padded)
    return image.transformed.filtered(gain) / np.sqrt(image.roughness)


@lru_cache(maxsize=4)
def _round_gain(profile: bytes, diameter_px: float, padded: tuple[int, int]) -> FloatArray:
    return kernel_gain(
        ROUND.draw(np.frombuffer(profile, np.float32), diameter_px), padded
    ).real.copy()


def search(survey: Survey, image: Whitened, appearance: Appearance) -> Search:
    """Propose by the round average and the network, which are cheap, and judge by the views."""
    sigmas = round_response(image, appearance.profile)
    lowest = np.clip(_PROPOSED_SHARE * appearance.signal_sigmas, *_PROPOSED_SIGMAS)
    rounds = find_peaks(sigmas, threshold=lowest)
    centres = survey.segmentation.centres(_NETWORK_LOG_ODDS)
    proposals = Peaks._make(map(np.concatenate, zip(rounds, centres, strict=True)))
    proposals = proposals.take(
        spaced(proposals.x, proposals.y, _NEXT_DIAMETERS * image.diameter_px)
    )
    matches = matched(image, proposals, template_bank(appearance, image.diameter_px))
    peaks = _polished(matches.peaks, proposals, appearance, image.diameter_px)
    round_ratio = np.maximum(sigmas[peaks.row, peaks.column], 0) ** 2 / 2 - 0.5
    pull = _ROUND_WEIGHT * (round_ratio - peaks.score)
    matches = Matches(
        peaks._replace(score=peaks.score + pull), matches.view, matches.against + pull
    )
    matches = matches.take(np.argsort(-matches.peaks.score, kind="stable"))
    apart = spaced(matches.peaks.x, matches.peaks.y, _SAME_PLACE_DIAMETERS * image.diameter_px)
    heights = rounds.score[~image.ignored[rounds.row, rounds.column]]
    return Search(survey, image, sigmas, heights, matches.take(apart))


def _polished(peaks: Peaks, proposals: Peaks, appearance: Appearance, diameter_px: float) -> Peaks:
    """Centre a round particle by its round average, which has no noise in it to pull aside."""
    power = appearance.shares @ appearance.views**2
    roundness = np.interp(power[VIEW.orders == 0].sum() / (power.sum() + 1e-9), (0.5, 0.8), (0, 1))
    right, down = proposals.x - peaks.x, proposals.y - peaks.y
    pull = roundness * (np.hypot(right, down) < _NEXT_DIAMETERS * diameter_px)
    return peaks._replace(x=peaks.x + pull * right, y=peaks.y + pull * down)
