"""Learn a particle's appearance from a sample of micrographs, with no labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from faintly.core.peaks import Peaks
from faintly.cryo import junk
from faintly.cryo.auto import views as averaging
from faintly.cryo.auto.scoring import cutoff_for, typical_ratio
from faintly.cryo.auto.search import ROUND, Surveyed, cleaned, find_particles
from faintly.cryo.auto.seeding import STRICTEST_LIMIT
from faintly.cryo.auto.whitening import Whitened
from faintly.cryo.windows import cut_windows, windows_at
from faintly.model.arrays import FloatArray
from faintly.model.picking import Appearance

MARGIN = 1.4
PERCENTILE = 90
MASS = 1.5
MOST_WINDOWS = 1200
SPACING = 0.55
ROUNDS = (8, 5, 5)


def appearances(
    sample: Sequence[Surveyed], picks: Sequence[Peaks]
) -> Iterator[tuple[Appearance, float]]:
    """Average the picks into views, pick again with those, and so on.

    Yields each appearance with the particle's diameter, in units of the one assumed.
    """
    views = None
    for rounds in ROUNDS:
        if not any(len(peaks.x) for peaks in picks):
            return
        limits = _junk_limits(sample, picks)
        images = [cleaned(surveyed, limits) for surveyed in sample]
        windows, weights, profile = _training_set(images, _usable(images, picks))
        views = averaging.refine_views(
            views or averaging.first_views(windows), windows, weights, rounds
        )
        views = averaging.recentred(views)
        size = averaging.diameter_of(views)
        appearance = Appearance(
            profile, views.coefficients, views.shares, limits, SPACING * size, 0
        )
        found = [
            _clear(image, find_particles(image, appearance, appearance.spacing * image.diameter_px))
            for image in images
        ]
        typical = typical_ratio(np.concatenate([peaks.score for peaks in found]))
        picks = [peaks.take(peaks.score > cutoff_for(typical)) for peaks in found]
        yield replace(appearance, typical_log_ratio=typical), size


def _clear(image: Whitened, peaks: Peaks) -> Peaks:
    return peaks.take(~image.ignored[peaks.row, peaks.column])


def _usable(images: Sequence[Whitened], picks: Sequence[Peaks]) -> list[Peaks]:
    """Drop picks in junk or cut by the edge, unless that leaves none, and thin out the rest."""
    whole = []
    for image, peaks in zip(images, picks, strict=True):
        height, width = image.pixels.shape
        inside_px = np.min([peaks.x, peaks.y, width - 1 - peaks.x, height - 1 - peaks.y], axis=0)
        whole.append(_clear(image, peaks.take(inside_px > 0.4 * image.diameter_px)))
    count = sum(len(peaks.x) for peaks in whole)
    every = -(-count // MOST_WINDOWS)
    return [peaks.take(slice(None, None, every)) for peaks in whole] if count else list(picks)


def _junk_limits(sample: Sequence[Surveyed], picks: Sequence[Peaks]) -> FloatArray:
    """Return prominences well above what the particles reach."""
    reached = []
    for surveyed, peaks in zip(sample, picks, strict=True):
        size = 2 * round(0.3 * surveyed.prepared.diameter_px / junk.CELL_PX) + 1
        last_row, last_column = np.array(surveyed.prominence.shape[1:]) - 1
        row = np.minimum(peaks.row // junk.CELL_PX, last_row)
        column = np.minimum(peaks.column // junk.CELL_PX, last_column)
        reached.append(
            [windows_at(p, row, column, size).max(axis=(1, 2)) for p in surveyed.prominence]
        )
    fine, wide = np.concatenate(reached, axis=1)
    # Every view has the same mass, but one seen end on is denser.
    wide_limit = max(MASS * np.median(wide) + 2, STRICTEST_LIMIT)
    fine_limit = max(MARGIN * np.percentile(fine[wide <= wide_limit], PERCENTILE), STRICTEST_LIMIT)
    return np.array([fine_limit, wide_limit])


def _training_set(
    images: Sequence[Whitened], picks: Sequence[Peaks]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the picks' coefficients, best first, their weights, and their round average."""
    windows, rounds, roughness = [], [], []
    for image, peaks in zip(images, picks, strict=True):
        pixels, diameter_px = image.pixels, image.diameter_px
        windows.append(averaging.shifted_coefficients(pixels, peaks.row, peaks.column, diameter_px))
        centred = cut_windows(pixels, peaks.x, peaks.y, ROUND.images(diameter_px).shape[-1])
        rounds.append(ROUND.expand(centred, diameter_px))
        roughness.append(image.roughness[peaks.row, peaks.column])
    order = np.argsort(-np.concatenate([peaks.score for peaks in picks]), kind="stable")
    rough = np.concatenate(roughness)
    weights = np.minimum(np.median(rough) / rough, 1)
    profile = weights @ np.concatenate(rounds)
    return np.concatenate(windows)[order], weights[order], profile / np.linalg.norm(profile)
