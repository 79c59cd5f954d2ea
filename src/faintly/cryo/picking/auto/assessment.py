"""What one micrograph holds, and why its picks may be wrong."""

import numpy as np
from scipy.special import expit

from faintly.cryo.picking.junk import STRICT, Survey
from faintly.model.arrays import FloatArray
from faintly.model.picking import Appearance, Assessment, Mask

# Selected noise stands at 2.7 deviations. Under this, about half of the picks are wrong.
FAINT_SIGMAS = 3.2
_MOSTLY_JUNK_SHARE = 0.5
_FEW_PICKS, _FAR_FAINTER, _MISSED_SHARE = 10, 0.7, 0.25
_BEAM_SHARE = 0.03
JUNK_NAMES = {
    "ice_share": "ice",
    "debris_share": "aggregates or other debris",
    "foil_share": "carbon or gold foil",
    "beam_share": "the beam's edge",
}


def assessed(survey: Survey, appearance: Appearance | None, log_ratios: FloatArray) -> Assessment:
    """Describe a micrograph, given the log likelihood ratios of its picks."""
    shares = junk_shares(survey, appearance.mask if appearance else STRICT)
    signal = (2 * max(float(np.median(log_ratios)), 0)) ** 0.5 if len(log_ratios) else 0.0
    expected = network_count(survey)
    doubts = []
    if sum(shares.values()) > _MOSTLY_JUNK_SHARE:
        commonest = JUNK_NAMES[max(shares, key=shares.__getitem__)]
        doubts.append(f"{sum(shares.values()):.0%} of it is masked, mostly as {commonest}")
    elif shares["beam_share"] > _BEAM_SHARE:
        doubts.append("the beam's edge crosses it")
    usual = appearance.signal_sigmas if appearance else 0
    if len(log_ratios) >= _FEW_PICKS and signal < min(FAINT_SIGMAS, _FAR_FAINTER * usual):
        doubts.append("its particles are far fainter than the sample's, at the limit of visibility")
    if appearance and len(log_ratios) < (expected - 2 * _FEW_PICKS) * _MISSED_SHARE:
        doubts.append("it holds many objects that are unlike the learnt particle")
    return Assessment(
        **shares,
        signal_sigmas=round(signal, 2),
        expected_particles=round(expected, 1),
        picks=len(log_ratios),
        doubts=tuple(doubts),
    )


def network_count(survey: Survey) -> float:
    """Return how many particles the network sees, counting only those that it believes in."""
    return float(expit(survey.segmentation.centres(0.0).score).sum())


def junk_shares(survey: Survey, mask: Mask) -> dict[str, float]:
    """Return the share of the area that each kind of junk covers."""
    maps = survey.segmentation.maps
    beam = maps["beam"] > 0
    outside = survey.beyond(mask)
    if beam.sum() > (outside & (maps["foil"] > 0)).sum():
        beam = outside
    dirt = survey.dirty(mask) & ~outside
    icy = maps["ice"] > maps["debris"]
    cells = (dirt & icy, dirt & ~icy, outside & ~beam, beam)
    return {
        name: round(np.count_nonzero(c) / c.size, 4)
        for name, c in zip(JUNK_NAMES, cells, strict=True)
    }
