"""How many particles there are, from the excess of a response's peaks over its troughs.

Plain particles each add a peak. Faint ones mostly stay under the level at which peaks are counted,
so the count is scaled up by what the sample says of their faintness.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from faintly.core.peaks import find_peaks
from faintly.cryo.picking.auto.assessment import network_count
from faintly.cryo.picking.auto.search import Search
from faintly.model.picking import Appearance

_LOW_SIGMAS, _COUNTED_SIGMAS = 2.0, (2.5, 3.5)
# Three estimates of how many particles there are for each that is counted. The first is from
# simulations, and the others from the public specimens, with and without added noise.
_COUNTED_SHARES = (3.8, 6.5), (0.3, 1.0)  # by the typical log likelihood ratio
_PER_LOW_EXCESS = 7.5  # times the square of the excess at the low level over the counted one
_PER_CORE = 1.5  # over the square of the views' size, as a faint particle shows only its core
_FAINT_LOG_RATIOS = (4.5, 5.5)  # between which those two fade out
_MOST_PER_EXCESS = 7.0
# The specks in one empty hole give as large an excess as faint particles do. So either several
# micrographs must agree, or the network must see so many particles in a square diameter. In public
# empty holes it sees up to 0.03, and in faint specimens 0.05 or more.
_CONFIRMING_MICROGRAPHS, _CONFIRMING_DENSITY = 3, 0.07
_CROWDING_LOG_ODDS = 2.7  # gained as the ice fills, up to one particle for each square diameter
_FULL_LOG_ODDS = 2.0  # that a micrograph holds particles, before it is looked at


def with_crowding(
    appearance: Appearance, searches: Sequence[Search], size: float, *, confirmed: bool
) -> Appearance:
    """Measure the sample's excess, and how many particles it stands for.

    `size` is the views' over the working diameter. Examples have `confirmed` that there are some.
    """
    typical, level = appearance.typical_log_ratio, _level(appearance)
    excess, variance = np.transpose([_excess(each, level) for each in searches])
    # Some of the sample may be empty. And a template fitted to it finds an excess by chance.
    usual = max(np.quantile(excess, 0.6) - np.sqrt(variance.mean() / len(excess)), 0)
    agreeing = np.count_nonzero(excess > usual / 2)
    confirmed |= appearance.confirmed or bool(agreeing >= _CONFIRMING_MICROGRAPHS)
    each = 1 / np.interp(typical, *_COUNTED_SHARES)
    faint = np.interp(typical, _FAINT_LOG_RATIOS, (1, 0))
    if faint and confirmed:
        low, spread = np.mean([_excess(one, _LOW_SIGMAS) for one in searches], axis=0)
        ratio = max(low, 0) / (max(excess.mean(), 0) + np.sqrt(spread / len(excess)))
        hidden = min(max(_PER_LOW_EXCESS * ratio**2, _PER_CORE / size**2), _MOST_PER_EXCESS)
        each = max(each, faint * hidden)
    elif faint:
        seen = np.mean([network_count(one.survey) / one.area for one in searches])
        each *= min(seen / _CONFIRMING_DENSITY, 1) ** (2 * faint)
    return replace(
        appearance,
        peak_excess=float(usual),
        particles_per_excess=float(each),
        confirmed=confirmed,
    )


def prior_log_odds(search: Search, appearance: Appearance) -> float:
    """Return the log odds of a particle at a peak, from how many the micrograph seems to hold."""
    excess, variance = _excess(search, _level(appearance))
    usual = max(excess, 0) if appearance.peak_excess is None else appearance.peak_excess
    spread = variance + (usual / 2) ** 2
    empty, full = (
        -((excess - mean) ** 2 / each + np.log(each)) / 2
        for mean, each in ((0, variance), (usual, spread))
    )
    excess += (usual - excess) * variance / spread
    density = excess * appearance.particles_per_excess * expit(_FULL_LOG_ODDS + full - empty)
    density = np.clip(density, 1 / search.area, 1)
    return float(np.log(density) - _CROWDING_LOG_ODDS * (1 - density))


def _level(appearance: Appearance) -> float:
    return float(np.clip(0.6 * appearance.signal_sigmas, *_COUNTED_SIGMAS))


def _excess(search: Search, level: float) -> tuple[float, float]:
    """Return how many more peaks than troughs a square diameter has, and the variance of that."""
    lows = find_peaks(-search.sigmas, threshold=level)
    peaks = np.count_nonzero(search.heights > level)
    troughs = np.count_nonzero(~search.image.ignored[lows.row, lows.column])
    return (peaks - troughs) / search.area, (2 * troughs + 1) / search.area**2
