"""Learn a particle's appearance from picks in a sample, and pick the sample with it again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from faintly.core.peaks import Peaks, close_pairs, inset_px, spaced
from faintly.core.threads import Map
from faintly.cryo.classes.views import (
    VIEW,
    Views,
    diameter_of,
    first_views,
    recentred,
    refine_views,
    shifted_coefficients,
)
from faintly.cryo.picking.auto.crowding import with_crowding
from faintly.cryo.picking.auto.scoring import (
    LEAST_LOG_RATIO,
    best_cutoff,
    faintest_learnt,
    judge,
    typical_features,
    typical_ratio,
)
from faintly.cryo.picking.auto.search import ROUND, Search, search, whitened
from faintly.cryo.picking.auto.whitening import Whitened
from faintly.cryo.picking.junk import LOOSE, Survey, sparing, survey
from faintly.cryo.picking.marking import nearest_within
from faintly.cryo.picking.sample import Sample
from faintly.cryo.picking.shrink import WORKING_DIAMETER_PX
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.length import Length
from faintly.model.picking import MARK_REACH, Appearance, Mask

_LEARNING_AREA_PX = 1e6
_MOST_WINDOWS = 900
_FEWEST_IN_VIEW, _RARE_SHARE = 12, 0.08  # a view under both is dropped
_FIRST_ROUNDS, _LATER_ROUNDS = 8, 5
# In diameters: how close particles usually come, and how close long ones do, side by side.
_SPACING, _CLOSEST = 0.7, 0.55
_SIDE_LOBE_SHARE = 0.4
_LEARNT_LOG_ODDS = -1.0
_UNLIKE_EXAMPLES = 2.0  # times their log likelihood ratio


class Batch:
    """Micrographs at one scale, each whitened once for a mask."""

    def __init__(self, surveys: Sequence[Survey], each: Map = map) -> None:
        self.surveys, self.each, self._images = surveys, each, dict[Mask, list[Whitened]]()

    @property
    def area(self) -> float:
        """In square diameters."""
        return sum(s.prepared.blank.size / s.prepared.diameter_px**2 for s in self.surveys)

    def images(self, mask: Mask) -> list[Whitened]:
        if mask not in self._images:
            self._images = {mask: list(self.each(whitened, self.surveys, repeat(mask)))}
        return self._images[mask]

    def searches(self, appearance: Appearance) -> list[Search]:
        images = self.images(appearance.mask)
        return list(self.each(search, self.surveys, images, repeat(appearance)))


def batch_of(sample: Sample, diameter: Length, area_px: float = _LEARNING_AREA_PX) -> Batch:
    return Batch(list(sample.each(survey, sample.middles(diameter, area_px))), sample.each)


def first_appearance(
    batch: Batch, picks: Sequence[Peaks], *, foil: bool = True, fewest_views: int = 1
) -> Appearance:
    """Average some picks into views, from no earlier idea of them."""
    mask = sparing(batch.surveys, picks, 0)._replace(foil=foil)
    windows, weights = training_set(batch.images(mask), picks)
    views = recentred(
        refine_views(first_views(windows, fewest_views), windows, weights, _FIRST_ROUNDS)
    )
    none = np.zeros(len(views.shares), bool)
    return Appearance(round_average(views), views.coefficients, views.shares, none, mask)


def refined(
    batch: Batch, picks: Sequence[Peaks], earlier: Appearance, *, recentre: bool = True
) -> Appearance:
    """Improve the views by expectation-maximisation on the picks."""
    if not any(len(peaks.x) for peaks in picks):
        return earlier
    mask = sparing(batch.surveys, picks, earlier.typical_log_ratio)._replace(foil=earlier.mask.foil)
    windows, weights = training_set(batch.images(mask), picks)
    views = refine_views(views_of(earlier), windows, weights, _LATER_ROUNDS)
    views = recentred(views) if recentre else views
    return replace(
        earlier,
        profile=round_average(views),
        views=views.coefficients,
        shares=views.shares,
        mask=mask,
    )


def without_rare_views(appearance: Appearance, count: int) -> Appearance:
    """Drop the views that few of `count` picks made. They memorise those, and often are junk."""
    kept = appearance.shares >= min(_FEWEST_IN_VIEW / max(count, 1), _RARE_SHARE)
    views, shares = appearance.views[kept], appearance.shares[kept]
    return replace(
        appearance, views=views, shares=shares / shares.sum(), unwanted=appearance.unwanted[kept]
    )


def views_of(appearance: Appearance) -> Views:
    return Views(appearance.views, appearance.shares)


def size_of(appearance: Appearance) -> float:
    """Return the diameter that suits the wanted views, over the one they were learnt at."""
    return diameter_of(Views(appearance.views[~appearance.unwanted], appearance.particle_shares))


def calibrated(
    batch: Batch, appearance: Appearance, examples: Sequence[Peaks] = ()
) -> tuple[list[Peaks], Appearance]:
    """Return the sure picks, and the appearance with what is typical of them, and the cutoff.

    Whatever matches far better than the `examples` do is taken to be something else.
    """
    searches, size = batch.searches(appearance), size_of(appearance)
    best = [_best_matches(each) for each in searches]
    if examples:
        highest = _UNLIKE_EXAMPLES * _ratio_of(examples, searches)
        best = [
            rows & (s.matches.peaks.score < highest) for s, rows in zip(searches, best, strict=True)
        ]
    heights = [each.matches.peaks.score[rows] for each, rows in zip(searches, best, strict=True)]
    appearance = replace(
        appearance,
        typical_log_ratio=(typical := typical_ratio(np.concatenate(heights))),
        spacing=_SPACING * float(np.clip(size, 0.8, 1.2)),
    )
    appearance = with_crowding(appearance, searches, size, confirmed=bool(examples))
    judged = [judge(each, appearance) for each in searches]
    sure = [
        rows & (each.matches.peaks.score > faintest_learnt(typical)) & (odds.present > 0)
        for each, rows, odds in zip(searches, best, judged, strict=True)
    ]
    features = np.concatenate([j.features[rows] for j, rows in zip(judged, sure, strict=True)])
    appearance = replace(appearance, typical_features=typical_features(features))
    log_odds = [each.log_odds(appearance) for each in judged]
    picks = [
        each.matches.peaks.take(rows & (odds > _LEARNT_LOG_ODDS))
        for each, rows, odds in zip(searches, sure, log_odds, strict=True)
    ]
    clear = np.concatenate([each.clear for each in searches])
    return picks, replace(appearance, cutoff_log_odds=best_cutoff(np.concatenate(log_odds)[clear]))


def _ratio_of(examples: Sequence[Peaks], searches: Sequence[Search]) -> float:
    """Return how well the better examples match."""
    ratios = []
    for points, each in zip(examples, searches, strict=True):
        peaks, reach_px = each.matches.peaks, MARK_REACH * each.image.diameter_px
        on = nearest_within(np.c_[points.x, points.y], np.c_[peaks.x, peaks.y], reach_px)
        ratios.append(np.append(peaks.score, 0)[on])
    return max(float(np.quantile(np.concatenate(ratios), 0.75)), LEAST_LOG_RATIO)


def _best_matches(search: Search) -> BoolArray:
    """Mark the unmasked matches that have no better one close by."""
    peaks, best = search.matches.peaks, search.clear.copy()
    best[best] = spaced(peaks.x[best], peaks.y[best], _CLOSEST * search.image.diameter_px)
    return best & (peaks.score > search.matches.against)


def rescaled(appearance: Appearance, factor: float, before: Batch, after: Batch) -> Appearance:
    """Express an appearance in a diameter `factor` times the one it was learnt at."""
    profile = ROUND.rescaled(appearance.profile, factor)
    views = VIEW.rescaled(appearance.views, factor)
    # What the particles reach changes with the scale, so the mask is loosened until it is learnt.
    tallest = [
        np.median([s.measures[1:].max(axis=(1, 2)) for s in b.surveys], axis=0)
        for b in (before, after)
    ]
    dirt, *density, foil = appearance.mask
    fine, wide = 1.2 * np.maximum(tallest[1] / (tallest[0] + 1e-9), 1) * density
    mask = Mask(LOOSE.dirt_log_odds if dirt > 1 else dirt + 1, float(fine), float(wide), bool(foil))
    return replace(appearance, profile=profile / np.linalg.norm(profile), views=views, mask=mask)


def training_set(
    images: Sequence[Whitened], picks: Sequence[Peaks]
) -> tuple[FloatArray, FloatArray]:
    """Return the picks' coefficients, best first, and weights that are low in rough places."""
    picks = _usable(images, picks)
    pairs = list(zip(images, picks, strict=True))
    windows = [shifted_coefficients(i.pixels, p.row, p.column, i.diameter_px) for i, p in pairs]
    roughness = np.concatenate([image.roughness[peaks.row, peaks.column] for image, peaks in pairs])
    order = np.argsort(-np.concatenate([peaks.score for peaks in picks]), kind="stable")
    return np.concatenate(windows)[order], np.minimum(np.median(roughness) / roughness, 1)[order]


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
    return ~np.isin(
        np.arange(len(peaks.x)), worse[peaks.score[worse] < _SIDE_LOBE_SHARE * peaks.score[better]]
    )


def round_average(views: Views) -> FloatArray:
    """Return the views' rotational average, of unit length."""
    drawn = VIEW.draw(views.shares @ views.coefficients, WORKING_DIAMETER_PX)
    profile = ROUND.expand(drawn, WORKING_DIAMETER_PX)
    return profile / (np.linalg.norm(profile) + 1e-9)
