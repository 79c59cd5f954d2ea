"""Sample sheets: each movie's condition and animal, and perhaps its soma side and calibration."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io.names import match_names
from faintly.io.tables.typed_tables import read_table
from faintly.model.transport import SOMA_SIDES

_ANIMALS = ("animal", "mouse", "rat", "fly", "larva", "fish", "worm", "embryo", "subject")
_PIXELS = ("pixel_size", "pixelsize", "pixel")
_INTERVALS = ("interval", "frame_interval", "time_interval", "dt")
_ALIASES = {
    "movie": ("file", "filename", "file_name", "movie_name", "movie_file", "video", "path"),
    "condition": ("genotype", "group", "treatment"),
    "animal": [name + end for name in _ANIMALS for end in ("", "_id", "id", "_no", "_number")],
    "soma": ("soma_side", "soma_end", "cell_body"),
    "pixel_size_um": [name + end for name in _PIXELS for end in ("_um", "_μm", "_microns", "")],
    "interval_s": [name + end for name in _INTERVALS for end in ("_s", "_sec", "_seconds", "")],
    "pixel_size_nm": [f"{name}_nm" for name in _PIXELS],
    "interval_ms": [f"{name}_ms" for name in _INTERVALS],
}
# A column like one of these, under a name that is not known, must not be passed over in silence.
_LOOKALIKES = {
    "animal": "animal",
    "soma": "soma",
    "pixel_size_um": "pixel",
    "interval_s": "interval",
}
_THOUSANDTHS = {"pixel_size_um": "pixel_size_nm", "interval_s": "interval_ms"}
_NOT_GIVEN = ("na", "n/a", "nan", "-", "?", "unknown")


def read_samples(sheet: Path | str | pd.DataFrame, *, required: tuple[str, ...]) -> pd.DataFrame:
    """Return the columns movie, condition, animal, soma, pixel_size_um and interval_s.

    What is not given is empty text or NaN. A table given in place of a file is checked likewise.
    """
    numbers = (*_THOUSANDTHS, *_THOUSANDTHS.values())
    if isinstance(sheet, pd.DataFrame):
        table, name = sheet.reset_index(drop=True), "The sample sheet"
    else:
        table = read_table(Path(sheet), required=required, numbers=numbers, aliases=_ALIASES)
        name = str(sheet)
    _check_columns(list(map(str, table)), name, required)
    table = table.reindex(columns=["movie", "condition", "animal", "soma", *numbers])
    for column in ("movie", "condition", "animal", "soma"):
        table[column] = ["" if pd.isna(cell) else str(cell).strip() for cell in table[column]]
    for column in ("animal", "soma"):
        table[column] = table[column].mask(table[column].map(_plain).isin(_NOT_GIVEN), "")
    table["soma"] = table["soma"].map(lambda side: re.sub(r"^roi.", "roi-", _plain(side)))
    for column, small in _THOUSANDTHS.items():
        table[column] = table[column].astype(float).fillna(table.pop(small).astype(float) / 1000)
    table = table.drop_duplicates()
    _check_rows(table, name, required)
    return table


def match_samples(samples: pd.DataFrame, movies: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have a movie, indexed by that movie's name, and lines on the rest."""
    matched = samples["movie"].map(match_names(list(samples["movie"]), movies))
    if (twice := matched.dropna().duplicated()).any():
        raise InputError(f"The sample sheet has two rows for {matched[twice.idxmax()]}.")
    notes, listed = [], set(matched)
    if rows := list(samples["movie"][matched.isna()]):
        notes.append(f"Rows of the sheet with no movie: {', '.join(rows)}.")
    if unlisted := [movie for movie in movies if movie not in listed]:
        notes.append(f"Movies with no row in the sheet: {', '.join(unlisted)}.")
    return samples.assign(movie=matched).dropna(subset="movie").set_index("movie"), notes


def _plain(text: str) -> str:
    """Drop what typing or a spreadsheet adds: case, spare spaces, a last full stop or .0."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"\.0*$", "", text)


def _check_columns(columns: list[str], name: str, required: tuple[str, ...]) -> None:
    if missing := [column for column in required if column not in columns]:
        raise InputError(f"{name} has no column named {' or '.join(missing)}.")
    for wanted, word in _LOOKALIKES.items():
        alike = [column for column in columns if word in column.casefold()]
        if alike and not {wanted, _THOUSANDTHS.get(wanted)} & set(alike):
            raise InputError(
                f"{name}: the column {alike[0]} is not understood. "
                f"Name it {wanted} if it holds that, or else remove it."
            )


def _check_rows(table: pd.DataFrame, name: str, required: tuple[str, ...]) -> None:
    def refuse(wrong: pd.Series, column: str, cause: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            raise InputError(f"{name}, line {line}: {cause.format(table[column][line])}")

    if table.empty:
        raise InputError(f"{name}: has a header but no rows.")
    for column in required:
        refuse(table[column] == "", column, f"the {column} is empty.")
    sides = ", ".join(SOMA_SIDES)
    refuse(~table["soma"].isin(["", *SOMA_SIDES]), "soma", f"the soma is {{!r}}. Use {sides}.")
    for column in _THOUSANDTHS:
        wrong = (table[column] <= 0) | np.isinf(table[column])
        refuse(wrong, column, f"{column} is {{:g}}, but must be a number above zero.")
    # WT and wt are one group, but Aa and aa are two, and a sheet cannot say which it means.
    for column in ("condition", "animal"):
        first = table[column].groupby(table[column].map(_plain)).transform("first")
        cause = f"the {column} {{!r}} differs from an earlier one only in letter case, "
        cause += "spacing or a full stop. Spell them alike, or rename one."
        refuse(table[column] != first, column, cause)
