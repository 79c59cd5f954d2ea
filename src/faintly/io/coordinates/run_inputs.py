"""What a run's own table says of its inputs, for reading the run's results as coordinates."""

from pathlib import Path

import pandas as pd

from faintly.io.coordinates.named_images import Shape
from faintly.io.tables.typed_tables import read_table

_NUMBERS = ("height_px", "width_px", "diameter_px", "pixel_size_a", "pixel_size_um", "interval_s")


def read_run_inputs(path: Path) -> pd.DataFrame | None:
    """Return the finished inputs by name, if `path` is a run or one of its files."""
    folder = path if path.is_dir() else path.parent
    is_ours = path.is_dir() or path.name in (
        "picks.csv",
        "spots.csv",
        "tracks.csv",
        "autopick.star",
    )
    for column in ("micrograph", "movie"):
        listing = folder / f"{column}s.csv"
        if is_ours and (folder / "run.json").is_file() and listing.is_file():
            table = read_table(listing, required=(column, "status"), numbers=_NUMBERS)
            finished = table[~table["status"].str.startswith(("failed", "skipped"))]
            return (
                finished.drop_duplicates(column).set_index(column).reindex(columns=list(_NUMBERS))
            )
    return None


def shapes_of(inputs: pd.DataFrame | None) -> dict[str, Shape]:
    if inputs is None:
        return {}
    sizes = inputs[["height_px", "width_px"]].dropna()
    return {name: (int(height), int(width)) for name, height, width in sizes.itertuples()}
