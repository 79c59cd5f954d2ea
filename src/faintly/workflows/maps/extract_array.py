"""`faintly.extract`: micrographs and picks in, an array of particles out."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import UsageError
from faintly.io.names import match_names
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.micrograph import MicrographSource
from faintly.workflows.evaluate.labels import Positions, positions_table
from faintly.workflows.maps.extraction import checked_size, windows_of
from faintly.workflows.pick.function import Image, image_tasks, read_task
from faintly.workflows.rank.pipeline import by_micrograph


def extract(
    images: Image | Iterable[Image],
    picks: Positions,
    *,
    box_px: int,
    scale_to_px: int | None = None,
    bright: bool = False,
) -> FloatArray:
    """Return (n, size, size) normalised windows with white particles, one for each kept pick.

    `images` is what `pick` was given, and `picks` its table, a run or a file of coordinates. For
    one image, rows of x, y will do.
    """
    size_px, tasks = checked_size(box_px, scale_to_px), image_tasks(images, None)
    owner, xy = _kept_picks(picks, [source for source, _ in tasks])
    particles = np.empty((len(xy), size_px, size_px), np.float32)
    for index, rows in pd.Series(owner).groupby(owner).indices.items():
        source, held = tasks[index]
        name, pixels = (
            f"image {source.name}" if held else source.name,
            read_task(source, held).pixels,
        )
        particles[rows] = windows_of(name, pixels, xy[rows], box_px, size_px, bright)
    return particles


def _kept_picks(
    picks: Positions, sources: Sequence[MicrographSource]
) -> tuple[IntArray, FloatArray]:
    """Return each kept pick's place among the images, and its x and y."""
    if isinstance(picks, str | Path):
        picks = pd.concat(by_micrograph(picks, sources).values()).sort_index()
    table = positions_table(picks, "the picks")
    kept = table[table["kept"]] if "kept" in table else table
    xy, names = kept[["x", "y"]].to_numpy(float), kept["micrograph"]
    if len(sources) == 1 and names.nunique() <= 1:
        return np.zeros(len(xy), np.intp), xy
    if not table.attrs["named"]:
        raise UsageError("With several images, the picks need a column micrograph.")
    places = {source.name: place for place, source in enumerate(sources)}
    matched = match_names(names.unique(), places)
    if unknown := set(names) - matched.keys():
        raise UsageError(f"The picks name {min(unknown)}, which is not among the images.")
    return names.map(matched).map(places).to_numpy(np.intp), xy
