"""Sample sheets: each movie's condition and animal, and perhaps its cell body and calibration."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.names import match_names
from faintly.io.tables.headers import column_name, column_names
from faintly.io.tables.typed_tables import read_table
from faintly.model.transport import check_calibration, parse_soma

FACTORS = ("condition", "genotype", "group", "treatment", "drug")
"""The columns that are compared without being asked for."""

_ANIMALS = ("animal", "mouse", "rat", "fly", "larva", "fish", "worm", "embryo", "subject")
_PIXELS = ("pixel_size", "pixelsize", "pixel")
_INTERVALS = ("interval", "frame_interval", "time_interval", "dt")
_ALIASES = {
    "movie": ("file", "filename", "file_name", "movie_name", "movie_file", "video", "path"),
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
_NUMBERS = [*_THOUSANDTHS, *_THOUSANDTHS.values()]
_NOT_GIVEN = ("na", "n/a", "nan", "-", "?", "unknown")


def read_samples(
    sheet: Path | str | pd.DataFrame, *, required: tuple[str, ...] = ("movie",)
) -> pd.DataFrame:
    """Return the columns movie, animal, soma, pixel_size_um and interval_s, and any others as text.

    What is not given is empty text or NaN. A table given in place of a file is read likewise.
    `attrs["name"]` is what to call the sheet in a message.
    """
    name = "The sample sheet" if isinstance(sheet, pd.DataFrame) else str(sheet)
    table = _renamed(sheet) if isinstance(sheet, pd.DataFrame) else _read(Path(sheet), required)
    _check_columns(list(table), name, required)
    table = table.reindex(columns=list(dict.fromkeys([*table, "animal", "soma", *_NUMBERS])))
    for column in table.columns.difference(_NUMBERS):
        texts = ("" if pd.isna(cell) else str(cell).strip() for cell in table[column])
        table[column] = [unicodedata.normalize("NFC", text) for text in texts]
    if {"soma_x", "soma_y"} <= set(table):
        x, y = (table.pop(column).str.replace(",", ".") for column in ("soma_x", "soma_y"))
        table["soma"] = table["soma"].mask(~(x + y).isin(["", *_NOT_GIVEN]), x + "," + y)
    for column in ("animal", "soma"):
        table[column] = table[column].mask(table[column].map(_plain).isin(_NOT_GIVEN), "")
    for column, small in _THOUSANDTHS.items():
        table[column] = table[column].astype(float).fillna(table.pop(small).astype(float) / 1000)
    table = table.drop_duplicates()
    table.attrs["name"] = name
    if table.empty:
        raise InputError(f"{name}: has a header but no rows.")
    _check_names(table, required)
    _check_spelling(table, "animal")
    return table.assign(soma=[_checked_soma(name, row) for row in table.itertuples()])


def factors_of(samples: pd.DataFrame, by: Sequence[str] | None) -> list[str]:
    """Return the columns that make a sheet's conditions: those named in `by`, or the only one."""
    name, own = samples.attrs["name"], [c for c in samples if c not in (*_ALIASES, *_NUMBERS)]
    if by is None:
        factors = [column for column in own if column in FACTORS]
        factors = [column for column in factors if samples[column].nunique() > 1] or factors[:1]
        # A condition such as "mutant, treated" pools nothing that the other columns tell apart.
        if "condition" in factors and (
            len(samples[factors].drop_duplicates()) == samples["condition"].nunique()
        ):
            factors = ["condition"]
        if len(factors) > 1:
            raise UsageError(
                f"{name} has the columns {' and '.join(factors)}. Say which to compare with `by`: "
                f"one of them, or {','.join(factors)} for their effects and interaction."
            )
    else:
        factors = list(dict.fromkeys(map(column_name, by)))
        if unknown := [column for column in factors if column not in own]:
            raise UsageError(
                f"{name} has no column {unknown[0]} to compare by. "
                f"It has {', '.join(own) or 'none'}."
            )
    _check_names(samples, factors)
    for column in factors:
        _check_spelling(samples, column)
    return factors


def match_samples(samples: pd.DataFrame, movies: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have a movie, indexed by that movie's name, and lines on the rest."""
    matched = samples["movie"].map(match_names(list(samples["movie"]), movies, strict=True))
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
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise InputError(f"{name} has two columns named {twice[0]}. Rename or remove one.")
    for wanted, word in _LOOKALIKES.items():
        alike = [column for column in columns if word in column]
        understood = {wanted, _THOUSANDTHS.get(wanted)} & set(alike)
        if alike and not understood and not {"soma_x", "soma_y"} <= set(alike):
            raise InputError(
                f"{name}: the column {alike[0]} is not understood. "
                f"Name it {wanted} if it holds that, or else remove it."
            )


def _read(path: Path, required: tuple[str, ...]) -> pd.DataFrame:
    read = partial(read_table, path, numbers=_NUMBERS, aliases={**_ALIASES, "condition": FACTORS})
    try:  # a second column tells the header from a title such as "Movie list"
        table = read(required=(*required, "condition"))
    except InputError:
        return read(required=required)
    return table.rename(columns={"condition": column_name(table.attrs["headings"]["condition"])})


def _renamed(sheet: pd.DataFrame) -> pd.DataFrame:
    """Give a table's columns the names and the types that they would have if read from a file."""
    names = column_names(list(map(str, sheet)), _ALIASES)
    table = sheet.set_axis(names, axis=1).reset_index(drop=True).dropna(how="all")
    for name in table.columns.intersection(_NUMBERS):
        try:
            table[name] = pd.to_numeric(table[name])
        except (ValueError, TypeError) as error:
            raise InputError(f"The sample sheet's {name} must be numbers: {error}.") from None
    return table


def _checked_soma(name: str, row: Any) -> str:
    """Check a row's calibration, and return its soma as it is stored."""
    given = (None if np.isnan(value) else value for value in (row.pixel_size_um, row.interval_s))
    try:
        check_calibration(*given)
        return parse_soma(_plain(row.soma) or None) or ""
    except UsageError as error:
        # Here the words in backticks are columns, and not options.
        cause = f"{str(error)[0].lower()}{str(error)[1:]}".replace("`", "")
        raise InputError(f"{name}, line {row.Index}: {cause}") from None


def _check_names(table: pd.DataFrame, columns: Sequence[str]) -> None:
    for column in columns:
        if (empty := table[column] == "").any():
            raise InputError(
                f"{table.attrs['name']}, line {empty.idxmax()}: the {column} is empty."
            )


def _check_spelling(table: pd.DataFrame, column: str) -> None:
    """WT and wt are one group, but Aa and aa are two, and a sheet cannot say which it means."""
    first = table[column].groupby(table[column].map(_plain)).transform("first")
    if (differs := table[column] != first).any():
        line = differs.idxmax()
        raise InputError(
            f"{table.attrs['name']}, line {line}: the {column} {table[column][line]!r} differs "
            "from an earlier one only in letter case, spacing or a full stop. "
            "Spell them alike, or rename one."
        )
