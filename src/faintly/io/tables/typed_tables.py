"""One reader for the tables that people type or export: CSV with any separator, and xlsx."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.tables.typed_numbers import to_numbers, unit_pattern
from faintly.io.tables.writing import unguarded

WORKBOOKS = (".xlsx", ".xlsm")
_SEPARATORS = ",\t;| "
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
) -> pd.DataFrame:
    """Read the table whose header has the `required` columns, below any title.

    Column names come back in lower_snake_case, with `aliases` resolved. Columns in `numbers` are
    floats, NaN where empty; the others are text. With `guess_numbers`, a column that is named
    nowhere and holds only plain numbers is numbers too. The index is the line's number in the file.
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx or CSV.")
    sheets = _sheets(path) if path.suffix.lower() in WORKBOOKS else [files.read_text(path)]
    headers = [(text, _header(text, required, aliases)) for text in sheets]
    found = [(text, header) for text, header in headers if header]
    if not found:
        first = next((line for text in sheets for line in io.StringIO(text) if line.strip()), "")
        raise InputError(
            f"{path}: needs a header row with the columns {', '.join(required)}, "
            + (f"but begins {first.strip()[:60]!r}." if first else "but is empty.")
        )
    if len(found) > 1:
        raise InputError(f"{path}: has {len(found)} sheets that could be meant. Save one as CSV.")
    text, (line, separator, names) = found[0]
    for name in {*required, *numbers, *aliases}:
        if names.count(name) > 1:
            raise InputError(f"{path}: has two columns named {name}. Rename or remove one.")
    others = set(names) - {*numbers, *aliases, ""} if guess_numbers else set()
    table = _rows(text, line, separator, names, numbers, others, path)
    decimal = to_numbers(table, [name for name in table if name in numbers], separator, path)
    for name in table.select_dtypes(exclude="number").columns.intersection(list(others)):
        codes, values = pd.factorize(table[name])
        values = values.str.replace(decimal, ".").str.replace("E", "e")
        if values.str.fullmatch(_PLAIN_NUMBER).all() and any(values):
            table[name] = pd.to_numeric(values).take(codes)
    return table


def column_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def _sheets(path: Path) -> list[str]:
    """Return each visible sheet as CSV, so that one parser serves both."""
    import openpyxl

    files.check_file(path)
    with files.reading(path, "a workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            limits.check_archive(path, archive.infolist())
        with path.open("rb") as file:
            texts = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # the stated size may be wrong, or vast
                csv.writer(text := io.StringIO(), lineterminator="\n").writerows(sheet.values)
                texts += [text.getvalue()] if sheet.sheet_state == "visible" else []
    return texts


def _header(
    text: str, required: Collection[str], aliases: Mapping[str, Collection[str]]
) -> tuple[int, str, list[str]] | None:
    """Return the header's line number, its separator and its column names."""
    for number, line in enumerate(text[: 2**17 - 1].split("\n")[:_TITLE_LINES], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [column_name(cell) for cell in cells]
            for name, others in aliases.items():
                if name not in names and (other := next((o for o in others if o in names), None)):
                    names[names.index(other)] = name
            is_prose = separator == " " and re.search(r"[,;|\t]", line)
            if {*required} <= {*names} and len({*names} - {""}) > (not required) and not is_prose:
                return number, separator, names
    return None


def _rows(
    text: str,
    line: int,
    separator: str,
    names: list[str],
    numbers: Collection[str],
    others: Collection[str],
    path: Path,
) -> pd.DataFrame:
    header, _, body = text.split("\n", line - 1)[-1].partition("\n")
    body = f"\n{body}\n".replace(f"\n{header}\n", "\n\n")[1:]  # where tables were joined
    body = _REMARK.sub("", body) if "#" in body or "```" in body else body
    columns = separator.join(map(str, range(len(names) + _SPARE_COLUMNS)))
    parse = partial(_parsed, f"{columns}\n\n{body}".encode(), separator, path, line)
    texts = {str(i): object for i, name in enumerate(names) if name not in numbers}
    # Measurements all differ, which makes them slow to read as text, and no name has a fraction.
    for key, values in parse(nrows=_SAMPLED_LINES).items() if others else ():
        if (
            key in texts
            and names[int(key)] in others
            and values.dtype == float
            and (values % 1 > 0).any()
        ):
            del texts[key]
    table = parse(dtype=texts)
    table.index += line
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
