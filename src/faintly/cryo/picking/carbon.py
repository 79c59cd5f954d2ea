"""Mask the carbon beyond a hole's edge, and anything else that makes a step in the background."""

from typing import Literal

import numpy as np
from scipy import fft, ndimage

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.noise import median
from faintly.cryo.picking.junk import enlarged, grown
from faintly.cryo.picking.shrink import Prepared
from faintly.model.arrays import BoolArray, FloatArray

# Cells are half a diameter wide. Heights are in deviations of the background's own unevenness.
_EDGE_SIGMAS = 1.5
_STEP_SIGMAS = 4.0
_TALLEST_BLOB_SIGMAS = 7.0
_SHORTEST_EDGE_CELLS = 8
_SMALLEST_ISLAND_CELLS = 90
_LARGEST_POCKET_SHARE = 0.12


def beyond_edges(prepared: Prepared, *, bright: bool) -> BoolArray:
    """Mask the dense side of every long, sharp step in the background: carbon, or a ball of ice.

    Only the steep gradients are summed up again, so a ramp in ice thickness, or a film that
    covers the whole image, masks nothing.
    """
    cell_px = 2 * max(1, round(prepared.diameter_px / 4))
    nothing = np.zeros_like(prepared.blank)
    if min(nothing.shape) < 10 * cell_px:
        return nothing
    blank = sum_blocks(prepared.blank, cell_px) > 0
    density = _carbon_likeness(prepared, blank, cell_px)
    slopes = np.array(np.gradient(density))
    slopes -= _median_filtered(slopes, spacing=2, mode="wrap")
    edges = _long(np.hypot(*slopes) > _EDGE_SIGMAS)
    if not edges.any():
        return nothing
    steps = _integrated(slopes * grown(edges))
    upper = steps > (steps.min() + np.quantile(steps[edges], 0.9)) / 2
    dense = _dense_side(density, upper, edges)
    # A thin place is the odd one out, too. And with bright particles, either side may be carbon.
    if dense.mean() > (0.5 if bright else 0.8):
        dense = ~dense
    dense = _long(dense)
    pockets = _pockets(grown(dense) | blank, density)
    return enlarged(grown(dense | grown(pockets)), cell_px, nothing.shape)


def _carbon_likeness(prepared: Prepared, blank: BoolArray, cell_px: int) -> FloatArray:
    """Add up density and graininess, each in units of its usual variation. Carbon has both."""
    image = prepared.image.pixels
    part_px = cell_px // 2
    level = sum_blocks(image + prepared.shade, part_px) / part_px**2
    power, mean = (sum_blocks(each, part_px) / part_px**2 for each in (np.square(image), image))
    grain = np.sqrt(np.maximum(power - mean**2, 0))
    # Carbon has no gaps, and a cluster of particles does, so a cell is as dense as its least part.
    parts = np.array([level, grain])[:, : len(level) // 2 * 2, : level.shape[1] // 2 * 2]
    parts = np.minimum(parts[:, ::2], parts[:, 1::2])
    least = np.minimum(parts[..., ::2], parts[..., 1::2])
    if blank.any() and not blank.all():
        nearest = ndimage.distance_transform_edt(blank, return_distances=False, return_indices=True)
        least = least[:, *nearest]
    floor = 0.01 * max(1, float(mean.max()) / 4)  # for the skirts of very plain particles
    level, grain = (cells / (_usual_variation(cells) + floor) for cells in _median_filtered(least))
    density = (level + grain) / 2**0.5
    # A blob of ice is far denser than carbon, and would set the height of the step.
    ground = ndimage.grey_opening(np.pad(density, 4, mode="edge"), 9)[4:-4, 4:-4]
    return np.minimum(density, ground + _TALLEST_BLOB_SIGMAS)


def _usual_variation(cells: FloatArray) -> float:
    """Return a deviation from the quietest third of the cells, as an edge disturbs many."""
    detail = np.abs(cells - wide_blur(cells, 2.5)).ravel()
    return 2.7 * float(np.partition(detail, len(detail) // 3)[len(detail) // 3])


def _median_filtered(
    maps: FloatArray, spacing: int = 1, mode: Literal["clip", "wrap"] = "clip"
) -> FloatArray:
    """Take medians of five down and then across (n, y, x) maps: particles go, steps stay sharp."""
    for _ in range(2):
        rows = np.arange(maps.shape[1]) + spacing * np.arange(-2, 3)[:, None]
        a, b, c, d, e = maps.take(rows, axis=1, mode=mode).swapaxes(0, 1)
        low = np.maximum(np.minimum(a, b), np.minimum(c, d))
        high = np.minimum(np.maximum(a, b), np.maximum(c, d))
        maps = np.clip(e, np.minimum(low, high), np.maximum(low, high)).swapaxes(1, 2)
    return maps


def _long(cells: BoolArray) -> BoolArray:
    """Keep the connected parts that are far longer than a particle."""
    labels, _ = ndimage.label(cells, np.ones((3, 3)))
    spans = [max(side.stop - side.start for side in box) for box in ndimage.find_objects(labels)]
    return np.array([0, *spans])[labels] >= _SHORTEST_EDGE_CELLS


def _integrated(slopes: FloatArray) -> FloatArray:
    """Return the surface whose gradient is closest to `slopes`."""
    down, across = (slopes[0, 1:] + slopes[0, :-1]) / 2, (slopes[1, :, 1:] + slopes[1, :, :-1]) / 2
    divergence = np.diff(down, axis=0, prepend=0, append=0) + np.diff(across, prepend=0, append=0)
    rows, columns = (2 * np.cos(np.pi * np.arange(size) / size) - 2 for size in divergence.shape)
    curvature = rows[:, None] + columns
    curvature[0, 0] = np.inf
    return fft.idctn(fft.dctn(divergence) / curvature)


def _dense_side(density: FloatArray, dense: BoolArray, edges: BoolArray) -> BoolArray:
    """Fit a smooth surface with one step, which also closes the gaps in a faint edge."""
    y, x = (axis.ravel() for axis in np.indices(density.shape) / max(density.shape) - 0.5)
    terms = np.array([np.ones_like(x), x, y, x * x, x * y, y * y, dense.ravel()])
    values = np.clip(density.ravel() - median(density), -60, 60)
    for _ in range(4):
        *surface, step = np.linalg.solve(terms @ terms.T + 1e-6 * np.eye(7), terms @ values)
        above = (values - np.dot(surface, terms[:-1])).reshape(density.shape)
        dense = _bounded_regions(above > step / 2, edges)
        if np.array_equal(terms[-1], dense.ravel()):
            break
        terms[-1] = dense.ravel()
    return dense & (step > _STEP_SIGMAS)


def _bounded_regions(cells: BoolArray, edges: BoolArray) -> BoolArray:
    """Keep the regions that are large or reach the border, and that an edge runs along."""
    labels, _ = ndimage.label(cells)
    sizes = np.bincount(labels.ravel())
    wanted = sizes >= _SMALLEST_ISLAND_CELLS
    wanted[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
    wanted &= np.bincount(labels[edges], minlength=len(sizes)) >= np.maximum(
        0.7 * np.sqrt(sizes), 4
    )
    return wanted[labels] & cells


def _pockets(walls: BoolArray, density: FloatArray) -> BoolArray:
    """Return what a band cuts off, if small or dense: sometimes only carbon's rim stands out."""
    labels, _ = ndimage.label(~walls)
    sizes = np.bincount(labels.ravel())
    small = sizes < _LARGEST_POCKET_SHARE * labels.size
    levels = np.bincount(labels.ravel(), density.ravel()) / np.maximum(sizes, 1)
    dense = levels > levels[1:][~small[1:]].min(initial=np.inf) + _STEP_SIGMAS
    return (small | dense)[labels] & ~walls
