"""Mask what stands out far more than the particles do: ice, aggregates and dirt."""

from dataclasses import dataclass

import numpy as np

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.cryo.picking.shrink import Prepared, sparse_sample, spread_of
from faintly.model.arrays import BoolArray, FloatArray, IntArray

# Widths, in diameters, of the blurs that show small dense things and large ones.
_BLURS = (0.13, 0.4)
_CELLS_PER_DIAMETER = 6
# A mask grows from where a limit is passed to where this share of it still is.
_FADED = 0.6


@dataclass(frozen=True, eq=False)
class Prominence:
    """How far each cell stands out at each blur, in `sigmas`, and the finer blur itself."""

    sigmas: FloatArray
    smooth: FloatArray
    cell_px: int

    def cells(self, row: IntArray, column: IntArray) -> tuple[IntArray, IntArray]:
        """Return the cells that hold the given pixels."""
        height, width = self.smooth.shape
        down, across = row // self.cell_px, column // self.cell_px
        return np.minimum(down, height - 1), np.minimum(across, width - 1)

    def excess(self, limits: FloatArray) -> FloatArray:
        """Return each cell's prominence as a share of the limit that it is closest to."""
        return (self.sigmas / limits[:, None, None].astype(np.float32)).max(axis=0)

    def beyond(self, limits: FloatArray, shape: tuple[int, ...]) -> BoolArray:
        """Mask whatever passes `limits`, out to where it fades, in an image of `shape`."""
        excess = self.excess(limits)
        cells = excess > 1
        if not cells.any():
            return np.zeros(shape, bool)
        for _ in range(2):
            cells = grown(cells) & (excess > _FADED)
        return enlarged(grown(cells), self.cell_px, shape)


def prominence(prepared: Prepared) -> Prominence:
    cell_px = max(1, round(prepared.diameter_px / _CELLS_PER_DIAMETER))
    cells = sum_blocks(prepared.image.pixels, cell_px) / cell_px**2
    blank = prepared.blank[::cell_px, ::cell_px][: len(cells), : cells.shape[1]]
    blurred = [wide_blur(cells, round(blur * prepared.diameter_px / cell_px, 1)) for blur in _BLURS]
    sigmas = []
    for smooth in blurred:
        level, spread = spread_of(sparse_sample(smooth)[~sparse_sample(blank)], float(smooth.max()))
        sigmas.append((smooth - level) / spread)
    return Prominence(np.array(sigmas), blurred[0], cell_px)


def grown(cells: BoolArray) -> BoolArray:
    """Return a mask with its four neighbours added to each cell."""
    wider = cells.copy()
    wider[1:] |= cells[:-1]
    wider[:-1] |= cells[1:]
    wider[:, 1:] |= cells[:, :-1]
    wider[:, :-1] |= cells[:, 1:]
    return wider


def enlarged(cells: BoolArray, cell_px: int, shape: tuple[int, ...]) -> BoolArray:
    """Return a mask of cells as pixels. The last cells also cover what was left over."""
    rows, columns = (np.arange(size) // cell_px for size in shape)
    return cells.take(columns, axis=1, mode="clip").take(rows, axis=0, mode="clip")
