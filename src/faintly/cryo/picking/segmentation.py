"""Where a network that was trained on simulations sees junk, and the centres of particles."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import expit

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.network import run_network
from faintly.core.peaks import Peaks, find_peaks
from faintly.cryo.picking.network_input import NETWORK_DIAMETER_PX, OUTPUTS, network_input
from faintly.cryo.picking.resizing import nearest, overlap, picked, resized
from faintly.cryo.picking.shrink import Prepared
from faintly.cryo.windows import values_at
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

WEIGHTS = Path(__file__).with_name("segmentation.onnx")
CELLS_PER_DIAMETER = NETWORK_DIAMETER_PX / 2
_LEAST_LOG_ODDS = -1.5
_RIDGE_BLUR_CELLS = 1.2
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
        return self._in_pixels(find_peaks(self.maps["centre"], threshold=_LEAST_LOG_ODDS))

    def _in_pixels(self, peaks: Peaks) -> Peaks:
        y, x = (np.array([peaks.y, peaks.x]) + 0.5) * self._cell_px[:, None] - 0.5
        return peaks_at(x, y, peaks.score, self.shape)

    def centres(self, least_log_odds: float) -> Peaks:
        """Return the particles that the network sees, in the small copy, scored by log odds."""
        return self._centres.take(self._centres.score > least_log_odds)

    def middles(self, least_log_odds: float) -> Peaks:
        """As `centres`, but in the middle of the ridge that a long particle gives."""
        log_odds = self.maps["centre"]
        peaks = find_peaks(wide_blur(expit(log_odds), _RIDGE_BLUR_CELLS), threshold=0)
        score = ndimage.maximum_filter(log_odds, 3)[peaks.row, peaks.column]
        return self._in_pixels(peaks._replace(score=score).take(score > least_log_odds))

    def cells(self, row: IntArray, column: IntArray) -> tuple[IntArray, IntArray]:
        """Return the row and the column of the cell that each pixel is in."""
        rows, columns = map(nearest, self.dirt.shape, self.shape)
        return rows[row], columns[column]

    def sampled(self, pixels: AnyArray) -> AnyArray:
        """Return a map of the small copy's pixels as one of cells."""
        return picked(pixels, self.dirt.shape)

    def enlarged(self, cells: AnyArray) -> AnyArray:
        """Return a map of cells as one of the small copy's pixels."""
        return picked(cells, self.shape)


def peaks_at(x: FloatArray, y: FloatArray, score: FloatArray, shape: tuple[int, ...]) -> Peaks:
    """Return positions as peaks, moved inside an image of `shape` if need be."""
    y, x = np.clip(y, 0, shape[0] - 1), np.clip(x, 0, shape[1] - 1)
    return Peaks(x, y, score, np.rint(y).astype(np.intp), np.rint(x).astype(np.intp))


def segment(prepared: Prepared, shape: tuple[int, ...]) -> Segmentation:
    """Run the network on a small copy, and lay its maps over one of `shape`."""
    per_px = CELLS_PER_DIAMETER / prepared.diameter_px
    cells = [max(round(side * per_px), 2) for side in prepared.blank.shape]
    flat = resized(prepared.image.pixels, (2 * cells[0], 2 * cells[1]), overlap)
    shade, blank = (picked(each, flat.shape) for each in (prepared.shade, prepared.blank))
    margins = [(0, 0), *((0, -count % _COARSEST_CELLS * 2) for count in cells)]
    inputs = np.pad(network_input(flat, shade, blank), margins, "symmetric")
    maps = run_network(WEIGHTS, inputs[None])[0][0, :, : cells[0], : cells[1]]
    return Segmentation(
        dict(zip(OUTPUTS, maps, strict=True)), sum_blocks(flat, 2) / 4, blank[::2, ::2], shape
    )
