"""One reader for the tables that people type or export: CSV with any separator, and xlsx."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

import pandas as pd

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.tables.headers import Header, Line, column_name, find_header
from faintly.io.tables.typed_numbers import to_numbers, unit_pattern
from faintly.io.tables.writing import unguarded

WORKBOOKS = (".xlsx", ".xlsm")
_TITLE_LINES = 100
_SPARE_COLUMNS = 2  # for separators that trail a row
_REMARK = re.compile(r"(?m)^(?:#|```)[^\n,;|\t]*$")
_TOTALS = {"total", "totals", "grand_total", "sum", "mean", "average"}
_PLAIN_NUMBER = r"|-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e[-+]?\d+)?"  # 007 is a name
_SAMPLED_LINES = 1000


def read_table(
    path: Path | str,
    *,
    required: Collection[str] = (),
    numbers: Collection[str] = (),
    aliases: Mapping[str, Collection[str]] = {},
    guess_numbers: bool = False,
    subheadings: Collection[str] = (),
) -> pd.DataFrame:
    """Read the table whose header has the `required` columns, below any title.

    Column names come back in lower_snake_case, with `aliases` resolved. Columns in `numbers` are
    floats, NaN where empty; the others are text. With `guess_numbers`, a column that is named
    nowhere and holds only plain numbers is numbers too. The index is the line's number in the file.

    Rows whose required cells are all `subheadings`, such as units, continue the header.
    `attrs["headings"]` has each column's heading as written, followed by its cells in those rows.
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx or CSV.")
    sheets = _sheets(path) if path.suffix.lower() in WORKBOOKS else [files.read_text(path)]
    starts = [_first_lines(sheet) for sheet in sheets]
    headers = (find_header(start, required, aliases, subheadings) for start in starts)
    found = [(sheet, header) for sheet, header in zip(sheets, headers, strict=True) if header]
    if not found:
        lines = (line if isinstance(line, str) else ",".join(line) for s in starts for line in s)
        first = next((line.strip() for line in lines if line.strip(", \t")), "")
        raise InputError(
            f"{path}: needs a header row with the columns {', '.join(required)}, "
            + (f"but begins {first[:60]!r}." if first else "but is empty.")
        )
    if len(found) > 1:
        raise InputError(f"{path}: has {len(found)} sheets that could be meant. Save one as CSV.")
    ((sheet, header),) = found
    for name in {*required, *numbers, *aliases}:
        if header.names.count(name) > 1:
            raise InputError(f"{path}: has two columns named {name}. Rename or remove one.")
    others = set(header.names) - {*numbers, *aliases, ""} if guess_numbers else set()
    if isinstance(sheet, str):
        cells = _text_body(sheet, header, numbers, others, path)
    else:
        cells = _sheet_body(sheet, header, numbers)
    table = _named(cells, header, numbers, path)
    decimal = to_numbers(table, [name for name in table if name in numbers], header.separator, path)
    for name in table.select_dtypes(exclude="number").columns.intersection(list(others)):
        codes, values = pd.factorize(table[name])
        values = values.str.replace(decimal, ".").str.replace("E", "e")
        if values.str.fullmatch(_PLAIN_NUMBER).all() and any(values):
            table[name] = pd.to_numeric(values).take(codes)
    table.attrs = {"headings": header.headings}
    return table


def _sheets(path: Path) -> list[pd.DataFrame]:
    """Return the cells of each visible sheet."""
    import openpyxl

    files.check_file(path)
    with files.reading(path, "a workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            limits.check_archive(path, archive.infolist())
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return [_cells(s, path) for s in book.worksheets if s.sheet_state == "visible"]


def _cells(sheet: Any, path: Path) -> pd.DataFrame:
    sheet.reset_dimensions()  # the stated size may be wrong, or vast
    # A cell that only has a format may lie far beyond the table.
    rows = [list(dropwhile(lambda cell: cell is None, row[::-1]))[::-1] for row in sheet.values]
    while rows and not rows[-1]:
        rows.pop()
    limits.check_count(path, len(rows) * max(map(len, rows), default=0), limits.MAX_CELLS, "cells")
    return pd.DataFrame(rows, dtype=object)


def _first_lines(sheet: str | pd.DataFrame) -> Sequence[Line]:
    if isinstance(sheet, str):
        return sheet[: 2**17 - 1].split("\n")[:_TITLE_LINES]  # csv's limit for one cell
    return [["" if pd.isna(c) else str(c) for c in row] for row in sheet[:_TITLE_LINES].to_numpy()]


def _sheet_body(sheet: pd.DataFrame, header: Header, numbers: Collection[str]) -> pd.DataFrame:
    body = sheet[header.last_line :].set_axis(sheet.index[header.last_line :] + 1)
    texts = body.map(lambda cell: str(cell).lstrip(" ") or None, na_action="ignore").astype(object)
    is_remark = texts.iloc[:, 0].astype(str).str.startswith("#") & (texts.count(axis=1) == 1)
    is_header = (texts.fillna("") == [cell.lstrip(" ") for cell in header.cells]).all(axis=1)
    body, texts = body[~is_remark & ~is_header], texts[~is_remark & ~is_header].copy()
    for place, name in enumerate(header.names):
        if name in numbers and (values := body[place].infer_objects()).dtype.kind in "if":
            texts[place] = values
    return texts


def _text_body(
    text: str, header: Header, numbers: Collection[str], others: Collection[str], path: Path
) -> pd.DataFrame:
    names, line, separator = header.names, header.last_line, header.separator
    *above, body = f"{text}\n".split("\n", line)
    for repeated in above[header.line - 1 :]:  # where tables were joined
        body = f"\n{body}".replace(f"\n{repeated}\n", "\n\n")[1:]
    body = _REMARK.sub("", body) if "#" in body or "```" in body else body
    columns = separator.join(map(str, range(len(names) + _SPARE_COLUMNS)))
    parse = partial(_parsed, f"{columns}\n\n{body}".encode(), separator, path, line)
    texts = {str(i): object for i, name in enumerate(names) if name not in numbers}
    # Measurements all differ, which makes them slow to read as text, and no name has a fraction.
    for key, values in parse(nrows=_SAMPLED_LINES).items() if others else ():
        is_guessed = key in texts and names[int(key)] in others
        if is_guessed and values.dtype == float and (values % 1 > 0).any():
            del texts[key]
    table = parse(dtype=texts)
    table.index += line
    return table


def _named(
    table: pd.DataFrame, header: Header, numbers: Collection[str], path: Path
) -> pd.DataFrame:
    """Give rows of cells their columns' names, without margins and with their text tidied."""
    names = header.names
    spare = table.iloc[:, len(names) :].notna().any(axis=1)
    if spare.any():
        raise _too_wide(path, spare.idxmax())
    table = table.iloc[:, : len(names)].set_axis(names, axis=1).dropna(how="all")
    table = (
        _without_margins(table).loc[:, ~table.columns.duplicated() & (table.columns != "")].copy()
    )
    for name in table.select_dtypes(exclude="number").columns.difference(list(numbers)):
        codes, values = pd.factorize(table[name])  # an empty cell has the code -1
        clean = [*(unguarded(value.replace("\xa0", " ").strip()) for value in values), ""]
        table[name] = pd.Series(clean).take(codes).set_axis(table.index)
    return table


def _parsed(content: bytes, separator: str, path: Path, line: int, **options: Any) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            **options,
        )
    except pd.errors.ParserError as error:
        at = re.search(r"in line (\d+)", str(error))
        if at is None:
            raise InputError(f"{path}: a quotation mark is never closed.") from error
        raise _too_wide(path, int(at[1]) + line - 2) from error


def _without_margins(table: pd.DataFrame) -> pd.DataFrame:
    """Drop a row of units under the header, and a row of totals at the foot."""
    cells = table.iloc[0].dropna().items() if len(table) else ()
    if all(
        re.fullmatch(f"|text|{unit_pattern(name)}", column_name(str(cell))) for name, cell in cells
    ):
        table = table.iloc[1:]
    if len(table) > 1 and column_name(str(table.iloc[-1, 0])) in _TOTALS:
        table = table.iloc[:-1]
    return table


def _too_wide(path: Path, line: object) -> InputError:
    return InputError(
        f"{path}: line {line} has more cells than the header. "
        "Put quotes round any value that holds the separator."
    )
