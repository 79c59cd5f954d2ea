"""Learn a particle's appearance from a sample of micrographs, with no labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faintly.core.peaks import Peaks, close_pairs, inset_px
from faintly.cryo.classes.views import (
    VIEW,
    Views,
    diameter_of,
    first_views,
    overreaching,
    recentred,
    refine_views,
    shifted_coefficients,
)
from faintly.cryo.picking.auto.rims import on_rims
from faintly.cryo.picking.auto.scoring import (
    above_chance,
    faintest_learnt,
    lopsidedness,
    typical_ratio,
)
from faintly.cryo.picking.auto.search import ROUND, Surveyed, cleaned, search
from faintly.cryo.picking.auto.seeding import STRICTEST_LIMITS
from faintly.cryo.picking.auto.whitening import Whitened
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.cryo.windows import windows_at
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.picking import Appearance

_MOST_WINDOWS = 900
# The closest that two picks come, in diameters: long particles lie side by side.
_SPACING = 0.55
_FIRST_ROUNDS, _LATER_ROUNDS = 8, 5


def improved(
    sample: Sequence[Surveyed], picks: Sequence[Peaks], earlier: Appearance | None
) -> tuple[Appearance, float]:
    """Average picks into views. Also return the particle's diameter, over the one assumed."""
    limits = _junk_limits(sample, picks, earlier.typical_log_ratio if earlier else 0)
    images = [cleaned(surveyed, limits) for surveyed in sample]
    windows, weights = _training_set(images, _usable(images, picks))
    if earlier is None:
        views = refine_views(first_views(windows), windows, weights, _FIRST_ROUNDS)
    else:
        views = refine_views(Views(earlier.views, earlier.shares), windows, weights, _LATER_ROUNDS)
    views = recentred(views)
    size, profile = diameter_of(views), _round_average(views)
    no_decoys = np.zeros(len(views.shares), bool)
    spacing = _SPACING * float(np.clip(size, 0.8, 1.5))
    return Appearance(profile, views.coefficients, views.shares, no_decoys, limits, spacing), size


def picks_by(sample: Sequence[Surveyed], appearance: Appearance) -> tuple[list[Peaks], Appearance]:
    """Return the sure picks, and the appearance with how well a typical one matches."""
    searches = [search(surveyed, appearance) for surveyed in sample]
    lopsided = float(np.median([lopsidedness(each) for each in searches]))
    appearance = replace(appearance, typical_lopsidedness=lopsided)
    found = [
        each.peaks.take(each.clear & (each.peaks.score > above_chance(0, each, appearance)))
        for each in searches
    ]
    typical = typical_ratio(np.concatenate([peaks.score for peaks in found]))
    picks = [peaks.take(peaks.score > faintest_learnt(typical)) for peaks in found]
    picks = [
        peaks.take(~on_rims(each.sigmas, peaks, each.image.diameter_px))
        for each, peaks in zip(searches, picks, strict=True)
    ]
    return picks, replace(appearance, typical_log_ratio=typical)


def with_decoys(appearance: Appearance) -> Appearance:
    """Turn views of junk against what they match. Done last, as they would then be forgotten."""
    return replace(appearance, decoys=overreaching(Views(appearance.views, appearance.shares)))


def rescaled(
    appearance: Appearance, factor: float, before: Sequence[Surveyed], after: Sequence[Surveyed]
) -> Appearance:
    """Express an appearance in a diameter `factor` times the one it was learnt at."""
    profile = ROUND.rescaled(appearance.profile, factor)
    slack = 1.2 * np.maximum(_tallest(after) / _tallest(before), 1)
    return replace(
        appearance,
        profile=profile / np.linalg.norm(profile),
        views=VIEW.rescaled(appearance.views, factor),
        junk_limits=appearance.junk_limits * slack,
        spacing=appearance.spacing / factor,
    )


def _tallest(sample: Sequence[Surveyed]) -> FloatArray:
    """Return how far things stand out at each blur, which changes with the scale."""
    return np.median([np.max(s.prominence.sigmas, axis=(1, 2)) for s in sample], axis=0) + 1e-9


def _usable(images: Sequence[Whitened], picks: Sequence[Peaks]) -> list[Peaks]:
    """Drop picks in junk or cut by the edge, unless that leaves none, and thin out the rest."""
    whole = []
    for image, peaks in zip(images, picks, strict=True):
        inside_px = inset_px(peaks.x, peaks.y, image.pixels.shape)
        sound = (inside_px > 0.4 * image.diameter_px) & _unshadowed(peaks, image.diameter_px)
        whole.append(peaks.take(sound & ~image.ignored[peaks.row, peaks.column]))
    count = sum(len(peaks.x) for peaks in whole)
    every = -(-count // _MOST_WINDOWS)
    return [peaks.take(slice(None, None, every)) for peaks in whole] if count else list(picks)


def _unshadowed(peaks: Peaks, diameter_px: float) -> BoolArray:
    """Mark the peaks that are not side lobes of a much better one."""
    better, worse = close_pairs(peaks.x, peaks.y, 1.3 * diameter_px)
    return ~np.isin(np.arange(len(peaks.x)), worse[peaks.score[worse] < 0.4 * peaks.score[better]])


def _junk_limits(sample: Sequence[Surveyed], picks: Sequence[Peaks], typical: float) -> FloatArray:
    """Return prominences well above what the particles reach."""
    reached = []
    for surveyed, peaks in zip(sample, picks, strict=True):
        cells = surveyed.prominence.cells(peaks.row, peaks.column)
        reached.append(
            [windows_at(m, *cells, 5).max(axis=(1, 2)) for m in surveyed.prominence.sigmas]
        )
    fine, wide = np.concatenate(reached, axis=1)
    # Thin ice is not mistaken for plain particles, and can be left unmasked among them.
    floors = np.maximum(STRICTEST_LIMITS + 0.4, min(0.38 * typical, 7.5) * np.array([0.8, 1]))
    # Every view has the same mass, but one seen end on is denser.
    wide_limit = max(1.5 * np.median(wide) + 1.5, floors[1])
    fine_limit = max(1.4 * np.quantile(fine[wide <= wide_limit], 0.9), floors[0])
    return np.array([fine_limit, wide_limit])


def _training_set(
    images: Sequence[Whitened], picks: Sequence[Peaks]
) -> tuple[FloatArray, FloatArray]:
    """Return the picks' coefficients, best first, and weights that are low in rough places."""
    pairs = list(zip(images, picks, strict=True))
    windows = [shifted_coefficients(i.pixels, p.row, p.column, i.diameter_px) for i, p in pairs]
    roughness = np.concatenate([image.roughness[peaks.row, peaks.column] for image, peaks in pairs])
    order = np.argsort(-np.concatenate([peaks.score for peaks in picks]), kind="stable")
    return np.concatenate(windows)[order], np.minimum(np.median(roughness) / roughness, 1)[order]


def _round_average(views: Views) -> FloatArray:
    """Return the views' rotational average, of unit length."""
    drawn = VIEW.draw(views.shares @ views.coefficients, WORKING_DIAMETER_PX)
    profile = ROUND.expand(drawn, WORKING_DIAMETER_PX)
    return profile / (np.linalg.norm(profile) + 1e-9)
