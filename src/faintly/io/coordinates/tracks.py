"""Tracks made by any program, as the table that faintly measures."""

from pathlib import Path

import pandas as pd

from faintly.errors import InputError
from faintly.io.coordinates.conventions import in_our_terms
from faintly.io.coordinates.named_images import NamedImages
from faintly.io.coordinates.reader import read_as_written
from faintly.io.coordinates.typed_positions import Calibration

CALIBRATION = ("pixel_size_um", "interval_s")


def read_tracks(
    path: Path | str, *, pixel_size_um: float | None = None, interval_s: float | None = None
) -> pd.DataFrame:
    """Return movie, track, frame, x and y in pixels, from CSV, XML, ImageJ ROIs or a run.

    The calibration is for tables in µm or seconds. `attrs` holds `pixel_size_um` and `interval_s`,
    which are None unless there is one value, and whether the pixel size `converted` the positions.
    """
    table = read_as_written(path, Calibration(pixel_size_um, interval_s))
    if "track" not in table:
        raise InputError(f"{path}: holds no tracks. It needs the columns track, frame, x and y.")
    converted = table.attrs["converted"]
    table = in_our_terms(table, NamedImages(table["micrograph"].unique(), near=[Path(path)]))
    table = table.rename(columns={"micrograph": "movie"})
    table = table.sort_values(["movie", "track", "frame"], ignore_index=True)
    table.attrs = {name: only_value(table, name) for name in CALIBRATION} | {"converted": converted}
    return table


def only_value(table: pd.DataFrame, column: str) -> float | None:
    """Return a column's value if all rows agree on one that is above zero."""
    values = pd.to_numeric(pd.Series(table[column].unique() if column in table else []), "coerce")
    return float(values[0]) if len(values) == 1 and values[0] > 0 else None
