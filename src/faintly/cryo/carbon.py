"""Mask the carbon beyond a hole's edge, and anything else that makes a step in the background."""

import numpy as np
from scipy import fft, ndimage

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.noise import median
from faintly.cryo.junk import enlarged, grown
from faintly.cryo.shrink import Prepared
from faintly.model.arrays import BoolArray, FloatArray

EDGE_SIGMAS = 2.2
STEP_SIGMAS = 6.0


def beyond_edges(prepared: Prepared, *, bright: bool) -> BoolArray:
    """Mask the dense side of every long, sharp step in the background: carbon, or a ball of ice.

    Only the steep gradients are summed up again, so a ramp in ice thickness, or a film that
    covers the whole image, masks nothing.
    """
    cell_px = max(2, round(prepared.diameter_px / 2))
    nothing = np.zeros_like(prepared.blank)
    if min(nothing.shape) < 8 * cell_px:
        return nothing
    density = _carbon_likeness(prepared, cell_px)
    slopes = np.array(np.gradient(density))
    slopes -= np.array([_without_particles(slope, 9) for slope in slopes])
    edges = _long_ridges(np.hypot(*slopes))
    if not edges.any():
        return nothing
    steps = _integrated(slopes * grown(edges))
    dense = _dense_side(density, steps > (steps.min() + np.percentile(steps[edges], 90)) / 2, edges)
    # In stain the dense side is the dark one, and in an inverted image the bright one.
    if bright and dense.mean() > 0.5:
        dense = ~dense
    blank = sum_blocks(prepared.blank, cell_px) > 0
    return enlarged(dense | grown(grown(_pockets(grown(dense), blank))), cell_px, nothing.shape)


def _carbon_likeness(prepared: Prepared, cell_px: int) -> FloatArray:
    """Add up density and graininess, each in units of its usual variation. Carbon has both."""
    image = prepared.image.pixels
    level = sum_blocks(image + prepared.shade, cell_px) / cell_px**2
    grain = np.sqrt(sum_blocks(np.square(image), cell_px)) / cell_px
    grain[grain < 0.1] = median(grain)  # blank
    total = np.zeros_like(level)
    for cells in map(_without_particles, (level, grain)):
        total += cells / (_usual_variation(cells) + 0.01)
    return total / np.sqrt(2)


def _usual_variation(cells: FloatArray) -> float:
    """Return a deviation from the quietest third of the cells, as an edge disturbs many."""
    detail = np.abs(cells - wide_blur(cells, 2.5)).ravel()
    return 2.7 * float(np.partition(detail, len(detail) // 3)[len(detail) // 3])


def _pockets(dense: BoolArray, blank: BoolArray) -> BoolArray:
    """Return the corners that a band cuts off: a high-pass filter leaves only carbon's rim dense."""
    labels, _ = ndimage.label(~dense & ~blank)
    small = np.bincount(labels.ravel()) < 0.12 * labels.size
    small[0] = False
    return small[labels]


def _dense_side(density: FloatArray, dense: BoolArray, edges: BoolArray) -> BoolArray:
    """Fit a smooth surface with one step, which also closes the gaps in a faint edge."""
    y, x = (axis.ravel() for axis in np.indices(density.shape) / max(density.shape) - 0.5)
    smooth = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    values = np.clip(density.ravel(), *(median(density) + np.array([-60, 60])))
    for _ in range(4):
        *surface, step = np.linalg.lstsq(np.column_stack([smooth, dense.ravel()]), values)[0]
        above = (values - smooth @ surface).reshape(density.shape)
        labels, _ = ndimage.label(above > step / 2)
        sizes = np.bincount(labels.ravel())
        wanted = sizes >= 36
        wanted[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
        wanted &= np.bincount(labels[edges], minlength=len(sizes)) >= 0.7 * np.sqrt(sizes)
        wanted[0] = False
        dense = wanted[labels]
    return dense & (step > STEP_SIGMAS)


def _without_particles(cells: FloatArray, size: int = 5) -> FloatArray:
    """Take medians down the columns and then along the rows, which keeps steps sharp."""
    for _ in range(2):
        padded = np.pad(cells, ((size // 2, size // 2), (0, 0)), mode="edge")
        runs = np.lib.stride_tricks.sliding_window_view(padded, size, axis=0)
        cells = np.sort(runs, axis=-1)[..., size // 2].T
    return cells


def _long_ridges(steepness: FloatArray) -> BoolArray:
    labels, _ = ndimage.label(steepness > EDGE_SIGMAS, np.ones((3, 3)))
    spans = [max(side.stop - side.start for side in box) for box in ndimage.find_objects(labels)]
    return np.array([0, *spans])[labels] >= 7


def _integrated(slopes: FloatArray) -> FloatArray:
    """Return the surface whose gradient is closest to `slopes`."""
    divergence = sum(
        np.diff(
            (np.delete(slope, 0, axis) + np.delete(slope, -1, axis)) / 2,
            axis=axis,
            prepend=0,
            append=0,
        )
        for axis, slope in enumerate(slopes)
    )
    down, across = (2 * np.cos(np.pi * np.arange(size) / size) - 2 for size in slopes.shape[1:])
    curvature = down[:, None] + across
    curvature[0, 0] = np.inf
    return fft.idctn(fft.dctn(divergence) / curvature)
