"""Where a network that was trained on simulations sees junk, and the centres of particles."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.core.network import run_network
from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.picking.network_input import NETWORK_DIAMETER_PX, OUTPUTS, network_input
from faintly.cryo.picking.shrink import Prepared
from faintly.cryo.windows import values_at
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

WEIGHTS = Path(__file__).with_name("segmentation.onnx")
CELLS_PER_DIAMETER = NETWORK_DIAMETER_PX / 2
_BAND_ROWS = 24
_LEAST_LOG_ODDS = -1.5
_COARSEST_CELLS = 8  # the network's input must be a whole number of these


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Maps with about six cells to a diameter, over a small copy of `shape`.

    `log_size` is a particle's length over the assumed diameter. The other `maps` are log odds.
    `density` and `blank` are the copy's own.
    """

    maps: dict[str, FloatArray]
    density: FloatArray
    blank: BoolArray
    shape: tuple[int, ...]

    @cached_property
    def dirt(self) -> FloatArray:
        """The log odds of either ice or debris."""
        ice, debris = (np.exp(np.clip(self.maps[kind], -20, 20)) for kind in ("ice", "debris"))
        return np.log(ice + debris + ice * debris)

    @cached_property
    def _cell_px(self) -> FloatArray:
        return np.divide(self.shape, self.dirt.shape)

    def at(self, cells: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return a map's values at positions in the small copy."""
        height_px, width_px = self._cell_px
        return values_at(cells, (x + 0.5) / width_px - 0.5, (y + 0.5) / height_px - 0.5)

    @cached_property
    def _centres(self) -> Peaks:
        peaks = find_peaks(self.maps["centre"], threshold=_LEAST_LOG_ODDS)
        y, x = (np.array([peaks.y, peaks.x]) + 0.5) * self._cell_px[:, None] - 0.5
        return peaks_at(x, y, peaks.score, self.shape)

    def centres(self, least_log_odds: float) -> Peaks:
        """Return the particles that the network sees, in the small copy, scored by log odds."""
        return self._centres.take(self._centres.score > least_log_odds)

    def cells(self, row: IntArray, column: IntArray) -> tuple[IntArray, IntArray]:
        """Return the row and the column of the cell that each pixel is in."""
        rows, columns = map(_nearest, self.dirt.shape, self.shape)
        return rows[row], columns[column]

    def sampled(self, pixels: AnyArray) -> AnyArray:
        """Return a map of the small copy's pixels as one of cells."""
        return _picked(pixels, self.dirt.shape)

    def enlarged(self, cells: AnyArray) -> AnyArray:
        """Return a map of cells as one of the small copy's pixels."""
        return _picked(cells, self.shape)


def peaks_at(x: FloatArray, y: FloatArray, score: FloatArray, shape: tuple[int, ...]) -> Peaks:
    """Return positions as peaks, moved inside an image of `shape` if need be."""
    y, x = np.clip(y, 0, shape[0] - 1), np.clip(x, 0, shape[1] - 1)
    return Peaks(x, y, score, np.rint(y).astype(np.intp), np.rint(x).astype(np.intp))


def segment(prepared: Prepared) -> Segmentation:
    """Run the network on a small copy."""
    shape = prepared.blank.shape
    cells = [max(round(side * CELLS_PER_DIAMETER / prepared.diameter_px), 2) for side in shape]
    flat = _resampled(_resampled(prepared.image.pixels, 2 * cells[0]).T, 2 * cells[1]).T
    shade, blank = (_picked(each, flat.shape) for each in (prepared.shade, prepared.blank))
    margins = [(0, 0), *((0, -count % _COARSEST_CELLS * 2) for count in cells)]
    inputs = np.pad(network_input(flat, shade, blank), margins, "symmetric")
    maps = run_network(WEIGHTS, inputs[None])[0][0, :, : cells[0], : cells[1]]
    return Segmentation(
        dict(zip(OUTPUTS, maps, strict=True)), sum_blocks(flat, 2) / 4, blank[::2, ::2], shape
    )


def _picked(image: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    """Resize an image by taking its nearest pixels."""
    rows, columns = map(_nearest, image.shape, shape)
    if shape[0] < len(image):
        return image.take(rows, axis=0).take(columns, axis=1)
    return image.take(columns, axis=1).take(rows, axis=0)


def _nearest(before: int, after: int) -> IntArray:
    """Return the old pixel under the middle of each new one, along an axis that is resized."""
    return ((np.arange(after) + 0.5) * before / after).astype(np.intp)


def _resampled(image: FloatArray, rows: int) -> FloatArray:
    """Resize the first axis, each new row the mean of what it covers."""
    resized = np.empty((rows, image.shape[1]), np.float32)
    for new, old, weights in _bands(len(image), rows):
        np.matmul(weights, image[old], out=resized[new])
    return resized


@lru_cache(maxsize=8)
def _bands(before: int, after: int) -> list[tuple[slice, slice, FloatArray]]:
    """Cut the matrix of overlaps into blocks along its diagonal, as the rest is zero."""
    edges, bands = np.linspace(0, before, after + 1), []
    for start in range(0, after, _BAND_ROWS):
        own = edges[start : start + _BAND_ROWS + 1]
        old = np.arange(int(own[0]), min(int(own[-1]) + 1, before))
        weights = np.diff(np.clip(own[:, None] - old, 0, 1), axis=0) * after / before
        rows = slice(start, start + _BAND_ROWS)
        bands.append((rows, slice(old[0], old[-1] + 1), weights.astype(np.float32)))
    return bands
