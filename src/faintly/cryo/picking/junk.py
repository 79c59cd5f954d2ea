"""Mask what the network takes for junk, or what is far denser than the particle, and cut it out.

The network knows what junk looks like, but not what this specimen's particles do. So the limits of
both tests are learnt, as what the particles stay under.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from faintly.core.fourier import wide_blur
from faintly.core.peaks import Peaks
from faintly.cryo.picking.segmentation import CELLS_PER_DIAMETER, Segmentation, segment
from faintly.cryo.picking.shrink import Prepared, flatten, reduced, sparse_sample, spread_of
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.picking import Mask

# Noise seldom passes these limits, and nothing passes the next.
STRICT, LOOSE = Mask(0.0, 4.5, 3.2), Mask(1e3, 1e3, 1e3)
_BLURS_DIAMETERS = (0.13, 0.4)  # that show small dense things, and large ones
# A mask grows from where a limit is passed to where the log odds are so much lower, or the density
# this share of it.
_FADED_LOG_ODDS, _FADED_SHARE = 1.0, 0.6
_LEAST_EDGE_CELLS = 60  # an edge is drawn four cells thick, so this is 2.5 diameters long
_BANK_CELLS = 4  # how far from an edge its two sides are judged
_SURE_SHARE = 0.8  # of a region's bank that must be foil, for the whole region to be
_POCKET_SHARE = 0.06  # of the open area, under which a patch that junk cuts off is junk too
_KEPT_DETAIL_SIGMAS = 2.0
SEARCH_DIAMETER_PX = 14  # the least that holds the views' six cycles to a diameter


@dataclass(frozen=True, eq=False)
class Survey:
    """A micrograph's small copy, and what the network sees in it, as maps of its cells."""

    prepared: Prepared
    segmentation: Segmentation

    @cached_property
    def outside(self) -> BoolArray:
        """What lies beyond the edge of the hole or of the beam.

        Far from an edge, foil cannot be told from a film under the whole specimen. So foil counts
        only where it reaches an edge, and then fills whatever that edge cuts off.
        """
        maps = self.segmentation.maps
        edges, beam = maps["edge"] > 0, maps["beam"] > 0
        if np.count_nonzero(edges) < _LEAST_EDGE_CELLS:
            return beam
        beyond, walls = beam | (maps["foil"] > 0), ndimage.maximum_filter(edges, 3)
        banks = ndimage.maximum_filter(walls, 2 * _BANK_CELLS + 1)
        regions, count = ndimage.label(~walls)
        # The beam's fringes lie on both banks, so they do not say which is outside.
        foil, whole = (
            np.bincount(regions[b], minlength=count + 1) for b in (banks & beyond & ~beam, banks)
        )
        patches, _ = ndimage.label(beyond)
        reaching = np.isin(patches, np.unique(patches[edges & beyond]))
        cells = (foil > _SURE_SHARE * whole)[regions] | reaching | beam
        # Close small gaps, and leave a margin for the bright fringe along the edge.
        return ndimage.minimum_filter(ndimage.maximum_filter(cells | walls, 11), 9)

    @cached_property
    def blurred(self) -> list[FloatArray]:
        """The density at a fine blur and at a wide one."""
        density = self.segmentation.density
        return [
            wide_blur(density, round(blur * CELLS_PER_DIAMETER, 1)) for blur in _BLURS_DIAMETERS
        ]

    @cached_property
    def measures(self) -> FloatArray:
        """The (3, y, x) log odds of dirt, and the density at each blur in its own deviations."""
        seen = self.segmentation
        counted, maps = ~sparse_sample(self.outside | seen.blank), [seen.dirt]
        for smooth in self.blurred:
            level, spread = spread_of(sparse_sample(smooth)[counted], float(smooth.max()))
            maps.append((smooth - level) / spread)
        return np.array(maps)

    def dirty(self, mask: Mask) -> BoolArray:
        """Mark the cells that pass one of a mask's limits, out to where they fade."""
        limits = np.array(mask[:3], np.float32)[:, None, None]
        cells = np.logical_or.reduce(self.measures > limits)
        if cells.any():
            limits = np.concatenate([limits[:1] - _FADED_LOG_ODDS, limits[1:] * _FADED_SHARE])
            faded = np.logical_or.reduce(self.measures > limits)
            cells = _grown(_grown(_grown(cells) & faded) & faded)
        return cells

    def beyond(self, mask: Mask) -> BoolArray:
        """Mark the cells that are outside the beam and, if the mask says so, the hole."""
        return self.outside if mask.foil else self.segmentation.maps["beam"] > 0

    def junk(self, mask: Mask) -> BoolArray:
        """Mark the pixels that are blank, or that `mask` counts as junk."""
        beyond = self.beyond(mask)
        cells = self.dirty(mask) | beyond
        if beyond.any():  # the middle of a huge ball of ice is flat, and so passes no limit
            patches, _ = ndimage.label(~cells)
            cells |= (np.bincount(patches.ravel()) < _POCKET_SHARE * np.sum(~cells))[patches]
        return self.segmentation.enlarged(cells) | self.prepared.blank


def survey(prepared: Prepared) -> Survey:
    """Run the network on a small copy."""
    searched = reduced(prepared, SEARCH_DIAMETER_PX)
    return Survey(searched, segment(prepared, searched.blank.shape))


def reached(surveys: Sequence[Survey], picks: Sequence[Peaks]) -> FloatArray:
    """Return the (3, picks) highest measures within a third of a diameter of each pick."""
    highest = [
        ndimage.maximum_filter(each.measures, 5, axes=(1, 2))[
            :, *each.segmentation.cells(peaks.row, peaks.column)
        ]
        for each, peaks in zip(surveys, picks, strict=True)
    ]
    return np.concatenate(highest, axis=1)


def sparing(surveys: Sequence[Survey], picks: Sequence[Peaks], log_ratio: float) -> Mask:
    """Return limits well above what the picks reach. `log_ratio` is how well they match."""
    dirt, fine, wide = reached(surveys, picks)
    # Thin ice is not mistaken for plain particles, and can be left unmasked among them.
    floors = np.maximum(np.add(STRICT[1:3], 0.4), min(0.38 * log_ratio, 7.5) * np.array([0.8, 1]))
    # Every view has the same mass, but one seen end on is denser.
    wide_limit = max(1.5 * np.median(wide) + 1.5, floors[1])
    usual = wide <= wide_limit
    # Chance alone takes a faint particle to 3.5 deviations, and only the rest varies by view.
    fine_limit = max(1.6 * (np.quantile(fine[usual], 0.9) - 3.5) + 3.5, floors[0])
    margin = min(max(log_ratio / 4, 1.0), 2.5)
    dirt_limit = max(np.quantile(dirt[usual], 0.75) + margin, min(0.1 * log_ratio, 2.5))
    return Mask(*np.round(np.array([dirt_limit, fine_limit, wide_limit], float), 1).tolist())


def cleaned(survey: Survey, mask: Mask) -> tuple[FloatArray, BoolArray]:
    """Return the copy flattened again without its junk, which then casts no halo, and the junk.

    Fine detail stays under dirt, so that a particle under thin ice is still listed.
    """
    prepared, junk = survey.prepared, survey.junk(mask)
    original = prepared.image.pixels
    if np.array_equal(junk, prepared.blank):
        return original, junk
    flat, seen = (
        flatten(original + prepared.shade, junk, prepared.diameter_px)[0],
        survey.segmentation,
    )
    row, column = np.divmod(np.flatnonzero(junk & ~prepared.blank), junk.shape[1])
    cells = seen.cells(row, column)
    detail = (original[row, column] - survey.blurred[0][cells]) * ~survey.beyond(mask)[cells]
    flat[row, column] = np.clip(detail, -_KEPT_DETAIL_SIGMAS, _KEPT_DETAIL_SIGMAS)
    return flat, junk


def _grown(cells: BoolArray) -> BoolArray:
    """Return a mask with its four neighbours added to each cell, far faster than SciPy does."""
    wider = cells.copy()
    wider[1:] |= cells[:-1]
    wider[:-1] |= cells[1:]
    wider[:, 1:] |= cells[:, :-1]
    wider[:, :-1] |= cells[:, 1:]
    return wider
