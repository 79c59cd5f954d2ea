"""One reader for the tables that people type or export: CSV with any separator, and xlsx."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product, takewhile, zip_longest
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


@dataclass(frozen=True)
class _Header:
    """`cells` are the header as written, and `below` are the rows that continue it."""

    line: int
    separator: str
    cells: list[str]
    names: list[str]
    below: list[list[str]]

    @property
    def last_line(self) -> int:
        return self.line + len(self.below)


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
    `attrs["headings"]` has each column's heading as written, followed by its cells in those rows,
    and `attrs["numbered"]` tells whether an unnamed first column counts the rows from 1.
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook is not read. Save it as .xlsx or CSV.")
    find = partial(_header, required=required, aliases=aliases, subheadings=subheadings)
    is_workbook = path.suffix.lower() in WORKBOOKS
    sheets: list[Any] = _sheets(path) if is_workbook else [files.read_text(path)]
    starts: list[list[Any]] = [
        _first_rows(sheet) if is_workbook else sheet[: 2**17 - 1].split("\n")[:_TITLE_LINES]
        for sheet in sheets
    ]
    split, separators = (_as_cells, ",") if is_workbook else (_split, _SEPARATORS)
    headers = (find(start, split, separators) for start in starts)
    found = [(sheet, header) for sheet, header in zip(sheets, headers, strict=True) if header]
    if not found:
        lines = (",".join(line) if is_workbook else line for start in starts for line in start)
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
    if is_workbook:
        cells = _sheet_body(sheet, header, numbers)
    else:
        cells = _text_body(sheet, header, numbers, others, path)
    table = _named(cells, header, numbers, path)
    decimal = to_numbers(table, [name for name in table if name in numbers], header.separator, path)
    for name in table.select_dtypes(exclude="number").columns.intersection(list(others)):
        codes, values = pd.factorize(table[name])
        values = values.str.replace(decimal, ".").str.replace("E", "e")
        if values.str.fullmatch(_PLAIN_NUMBER).all() and any(values):
            table[name] = pd.to_numeric(values).take(codes)
    words = zip_longest(header.cells, *header.below, fillvalue="")
    table.attrs = {
        "headings": dict(zip(header.names, (" ".join(w).strip() for w in words), strict=False)),
        "numbered": not header.names[0] and _counts_from_1(cells.iloc[:, 0]),
    }
    return table


def column_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def column_names(cells: Iterable[str], aliases: Mapping[str, Collection[str]]) -> list[str]:
    """Return a header in lower_snake_case, with the first alias of each missing name renamed."""
    names = [column_name(cell) for cell in cells]
    for name, others in aliases.items():
        if name not in names and (other := next((o for o in others if o in names), None)):
            names[names.index(other)] = name
    return names


def _sheets(path: Path) -> list[pd.DataFrame]:
    """Return the cells of each visible sheet."""
    import openpyxl

    files.check_file(path)
    with files.reading(path, "a workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            limits.check_archive(path, archive.infolist())
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in visible:
                sheet.reset_dimensions()  # the stated size may be wrong, or vast
            return [pd.DataFrame(map(list, sheet.values), dtype=object) for sheet in visible]


def _first_rows(sheet: pd.DataFrame) -> list[list[str]]:
    return [["" if pd.isna(c) else str(c) for c in row] for row in sheet[:_TITLE_LINES].to_numpy()]


def _as_cells(row: list[str], separator: str) -> list[str]:
    return row


def _split(line: str, separator: str) -> list[str]:
    if separator == " " and re.search(r"[,;|\t]", line):  # prose
        return []
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _header(
    lines: list[Any],
    split: Callable[[Any, str], list[str]],
    separators: str,
    *,
    required: Collection[str],
    aliases: Mapping[str, Collection[str]],
    subheadings: Collection[str],
) -> _Header | None:
    for number, separator in product(range(1, len(lines) + 1), separators):
        cells = split(lines[number - 1], separator)
        names = column_names(cells, aliases)
        if {*required} <= {*names} and len({*names} - {""}) > (not required):
            break
    else:
        return None
    places = [names.index(name) for name in required]

    def continues(row: list[str]) -> bool:
        words = [column_name(row[place]) if place < len(row) else "" for place in places]
        return bool(words) and all(word in subheadings for word in words)

    below = takewhile(continues, (split(line, separator) for line in lines[number:]))
    return _Header(number, separator, cells, names, list(below))


def _sheet_body(sheet: pd.DataFrame, header: _Header, numbers: Collection[str]) -> pd.DataFrame:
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
    text: str, header: _Header, numbers: Collection[str], others: Collection[str], path: Path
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
    table: pd.DataFrame, header: _Header, numbers: Collection[str], path: Path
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


def _counts_from_1(column: "pd.Series[Any]") -> bool:
    counts = pd.to_numeric(column.dropna()[:2], errors="coerce").tolist()
    return counts in ([1], [1, 2])


def _too_wide(path: Path, line: object) -> InputError:
    return InputError(
        f"{path}: line {line} has more cells than the header. "
        "Put quotes round any value that holds the separator."
    )
