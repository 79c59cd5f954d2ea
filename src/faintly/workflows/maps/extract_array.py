"""`faintly.extract`: micrographs and picks in, an array of particles out."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.names import match_names
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.micrograph import MicrographSource
from faintly.store.inputs import content_or_none
from faintly.store.pick_run import is_bright
from faintly.store.record import RECORD
from faintly.store.run import Run
from faintly.workflows.evaluate.labels import Positions, positions_table
from faintly.workflows.maps.extraction import checked_size, windows_of
from faintly.workflows.pick.sources import Image, held, image_sources, read_source
from faintly.workflows.rank.pipeline import by_micrograph


def extract(
    images: Image | Iterable[Image],
    picks: Positions,
    *,
    box_px: int,
    scale_to_px: int | None = None,
    bright: bool = False,
) -> FloatArray:
    """Cut out the kept picks as normalised windows with white particles, as RELION makes them.

    Parameters
    ----------
    images
        What `pick` was given.
    picks
        The table from `pick`, a run's folder or a file of coordinates. For one image, (n, 2) rows
        of x and y in pixels will do. Picks that were made on another micrograph are refused.
    box_px
        The width of each window in the micrograph's pixels. Even.
    scale_to_px
        Shrink each window to this width.
    bright
        Whether particles are lighter than the background. A run knows this itself.

    Returns
    -------
    A float32 array of shape (picks, size, size), in the order of `picks`.

    Examples
    --------
    >>> image = np.random.default_rng(0).normal(size=(200, 300))
    >>> faintly.extract(image, [[120, 80], [60, 60]], box_px=64, scale_to_px=32).shape
    (2, 32, 32)
    """
    size_px, sources = checked_size(box_px, scale_to_px), image_sources(images)
    if isinstance(picks, str | Path) and (Path(picks) / RECORD).is_file():
        run = Run.open(Path(picks), "pick")
        bright = bright or is_bright(run)
        _check_data({entry.name: entry.content for entry in run.done}, sources)
    else:
        names = positions_table(picks, "the picks")["micrograph"].unique()
        _check_data({n: content_or_none([Path(n)]) for n in names if Path(n).is_file()}, sources)
    owner, xy = _kept_picks(picks, sources)
    particles = np.empty((len(xy), size_px, size_px), np.float32)
    for index, rows in pd.Series(owner).groupby(owner).indices.items():
        source = sources[index]
        name = "image " * bool(held(source)) + source.name
        pixels = np.asarray(read_source(source).pixels)  # or each window would read its whole rows
        particles[rows] = windows_of(name, pixels, xy[rows], box_px, size_px, bright)
    return particles


def _check_data(contents: Mapping[str, str | None], sources: Sequence[MicrographSource]) -> None:
    """Refuse a file that only shares its name with the one that was picked."""
    paths = {source.name: source.path for source in sources if not held(source)}
    for name, picked in match_names(paths, contents).items():
        now = content_or_none([paths[name]])
        if now and contents[picked] not in (None, now):
            raise InputError(f"{name}: is not the data that was picked as {picked}. Pick it again.")


def _kept_picks(
    picks: Positions, sources: Sequence[MicrographSource]
) -> tuple[IntArray, FloatArray]:
    """Return each kept pick's place among the images, and its x and y."""
    if isinstance(picks, str | Path):
        picks = pd.concat(by_micrograph(picks, sources).values()).sort_index()
    table = positions_table(picks, "the picks")
    kept = table[table["kept"]] if "kept" in table else table
    xy, names = kept[["x", "y"]].to_numpy(float), kept["micrograph"]
    # An array has no name to compare, on either side.
    unnamed = held(sources[0]) or all(not name or name.isdecimal() for name in names.unique())
    if len(sources) == 1 and names.nunique() <= 1 and unnamed:
        return np.zeros(len(xy), np.intp), xy
    if not table.attrs["named"]:
        raise UsageError("With several images, the picks need a column micrograph.")
    places = {source.name: place for place, source in enumerate(sources)}
    matched = match_names(names.unique(), places)
    if unknown := set(names) - matched.keys():
        raise UsageError(f"The picks name {min(unknown)}, which is not among the images.")
    return names.map(matched).map(places).to_numpy(np.intp), xy
