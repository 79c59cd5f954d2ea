"""Sample sheets: each movie's condition and animal, and perhaps its soma side and calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io.names import match_names
from faintly.io.typed_tables import read_table
from faintly.model.transport import SOMA_SIDES

_ALIASES = {
    "movie": ("file", "filename", "file_name", "movie_name", "movie_file", "video", "path"),
    "condition": ("genotype", "group", "treatment"),
    "animal": ("animal_id", "mouse", "mouse_id", "rat", "fly", "larva", "fish", "worm", "subject"),
    "soma": ("soma_side", "soma_end", "cell_body"),
    "pixel_size_um": ("pixel_size", "pixel_um", "um_per_pixel", "um_per_px", "pixel_size_um_px"),
    "interval_s": ("interval", "frame_interval", "frame_interval_s", "interval_sec", "dt"),
}
_THOUSANDTHS = {"pixel_size_um": "pixel_size_nm", "interval_s": "interval_ms"}
_TEXT = ("movie", "condition", "animal", "soma")


def read_samples(sheet: Path | str | pd.DataFrame, *, required: tuple[str, ...]) -> pd.DataFrame:
    """Return the columns movie, condition, animal, soma, pixel_size_um and interval_s.

    What is not given is empty text or NaN. A table given in place of a file is checked likewise.
    """
    numbers = (*_THOUSANDTHS, *_THOUSANDTHS.values())
    if isinstance(sheet, pd.DataFrame):
        table, name = sheet.reset_index(drop=True), "The sample sheet"
        if missing := [column for column in required if column not in table]:
            raise InputError(f"{name} has no column named {' or '.join(missing)}.")
    else:
        table = read_table(Path(sheet), required=required, numbers=numbers, aliases=_ALIASES)
        name = str(sheet)
    table = table.reindex(columns=[*_TEXT, *numbers])
    for column in _TEXT:
        table[column] = ["" if pd.isna(cell) else str(cell).strip() for cell in table[column]]
    table["soma"] = [_side(side) for side in table["soma"]]
    for column, small in _THOUSANDTHS.items():
        table[column] = table[column].astype(float).fillna(table.pop(small).astype(float) / 1000)
    table = table.drop_duplicates()
    _check(table, name, required)
    return table


def match_samples(samples: pd.DataFrame, movies: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have a movie, indexed by that movie's name, and lines on the rest."""
    matched = samples["movie"].map(match_names(list(samples["movie"]), movies))
    if (twice := matched.dropna().duplicated()).any():
        raise InputError(f"The sample sheet has two rows for {matched[twice.idxmax()]}.")
    notes = []
    if rows := list(samples["movie"][matched.isna()]):
        notes.append(f"Rows of the sheet with no movie: {', '.join(rows)}.")
    if unlisted := [movie for movie in movies if movie not in set(matched)]:
        notes.append(f"Movies with no row in the sheet: {', '.join(unlisted)}.")
    return samples.assign(movie=matched).dropna(subset="movie").set_index("movie"), notes


def _side(side: str) -> str:
    return "-".join(side.casefold().replace("_", " ").split())


def _check(table: pd.DataFrame, name: str, required: tuple[str, ...]) -> None:
    def refuse(wrong: pd.Series, column: str, cause: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            raise InputError(f"{name}, line {line}: {cause.format(table[column][line])}")

    if table.empty:
        raise InputError(f"{name}: has a header but no rows.")
    for column in required:
        refuse(table[column] == "", column, f"the {column} is empty.")
    sides = ", ".join(SOMA_SIDES)
    refuse(~table["soma"].isin(["", *SOMA_SIDES]), "soma", f"the soma is '{{}}'. Use {sides}.")
    for column in _THOUSANDTHS:
        wrong = (table[column] <= 0) | np.isinf(table[column])
        refuse(wrong, column, f"{column} is {{:g}}, but must be above zero.")
    # WT and wt are one group, but Aa and aa are two, and a sheet cannot say which it means.
    for column in ("condition", "animal"):
        first = table[column].groupby(table[column].str.casefold()).transform("first")
        cause = f"the {column} '{{}}' differs from an earlier one in letter case alone. "
        refuse(table[column] != first, column, cause + "Spell them alike, or rename one.")
