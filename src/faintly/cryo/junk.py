"""Mask what stands out far more than the particles do: ice, aggregates and dirt."""

import numpy as np

from faintly.core.fourier import sum_blocks, wide_blur
from faintly.core.peaks import Peaks
from faintly.cryo.shrink import Prepared, sparse_sample, spread_of
from faintly.model.arrays import BoolArray, FloatArray, IntArray

CELL_PX = 2
# Widths, in diameters, of the blurs that show small dense things and large ones.
BLURS = (0.14, 0.4)
GROW = 0.6


def prominence(prepared: Prepared) -> FloatArray:
    """Return how far each cell stands out at each of `BLURS`, in deviations of that blur."""
    cells = sum_blocks(prepared.image.pixels, CELL_PX)
    recorded = sparse_sample(~prepared.blank[::CELL_PX, ::CELL_PX][: len(cells), : cells.shape[1]])
    maps = []
    for blur in BLURS:
        smooth = wide_blur(cells, round(blur * prepared.diameter_px / CELL_PX, 1))
        level, spread = spread_of(sparse_sample(smooth)[recorded], float(smooth.max()))
        maps.append((smooth - level) / spread)
    return np.array(maps)


def contaminants(prepared: Prepared, prominent: FloatArray, limits: FloatArray) -> BoolArray:
    """Mask whatever is more prominent than `limits`, out to where it fades."""
    excess = (prominent / limits[:, None, None].astype(np.float32)).max(axis=0)
    if excess.max() <= 1:
        return np.zeros_like(prepared.blank)
    reach = max(1, round(0.3 * prepared.diameter_px / CELL_PX))
    cells = excess > 1
    for _ in range(reach):
        cells = grown(cells) & (excess > GROW)
    return enlarged(grown(cells), CELL_PX, prepared.blank.shape)


def cells_of(peaks: Peaks, prominent: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the row and column of each peak in the maps that `prominence` gives."""
    height, width = prominent.shape[1:]
    return np.minimum(peaks.row // CELL_PX, height - 1), np.minimum(
        peaks.column // CELL_PX, width - 1
    )


def grown(cells: BoolArray) -> BoolArray:
    grown = cells.copy()
    grown[1:] |= cells[:-1]
    grown[:-1] |= cells[1:]
    grown[:, 1:] |= cells[:, :-1]
    grown[:, :-1] |= cells[:, 1:]
    return grown


def enlarged(cells: BoolArray, cell_px: int, shape: tuple[int, ...]) -> BoolArray:
    rows, columns = (
        np.minimum(np.arange(size) // cell_px, count - 1)
        for size, count in zip(shape, cells.shape, strict=True)
    )
    return cells.take(rows, axis=0).take(columns, axis=1)
