"""Turn columns into lines of text with one formatting call, for CSV, STAR and XML."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Columns = Any
"""A pandas frame, or a mapping from names to arrays, lists, or single values that are repeated."""
# Marks the fields in which "nan" stands for a missing value. No name can hold it.
_GAPPY = "\0"


def format_rows(
    columns: Columns,
    *,
    separator: str,
    quote: Callable[[str], str],
    missing: str,
    decimals: Mapping[str, int],
    is_plain: Callable[[list[str]], bool] = lambda texts: False,
) -> str:
    """`is_plain` may tell at once that no text in a column needs `quote`."""
    fields, varying = [], []
    for name, column in columns.items():
        if isinstance(column, list) and {*map(type, column)} == {str} and is_plain(column):
            field, values = "%s", column
        else:
            field, values = _prepare(column, quote, missing, decimals.get(name))
        if isinstance(column, list | tuple) or np.ndim(column):
            varying.append(values)
        else:
            field = (field % values[0]).replace("%", "%%")
        fields.append(field)
    line = separator.join(fields) + "\n"
    text = filled(line, *varying) if varying else line % () * bool(fields)
    return text.replace(f"{_GAPPY}nan", missing).replace(_GAPPY, "") if _GAPPY in line else text


def filled(line: str, *columns: list[Any]) -> str:
    """Repeat a line, with its % fields taken from each row of the columns in turn."""
    cells: list[Any] = [None] * (len(columns[0]) * len(columns))
    for index, values in enumerate(columns):
        cells[index :: len(columns)] = values
    return line * len(columns[0]) % tuple(cells)


def _prepare(
    column: Any, quote: Callable[[str], str], missing: str, decimals: int | None
) -> tuple[str, list[Any]]:
    """Return a % field and the values that fill it."""
    listed = isinstance(column, list | tuple) and len(column) > 0
    array = np.atleast_1d(
        np.asarray(column, object if listed and isinstance(column[0], str) else None)
    )
    values = array.tolist()
    if array.dtype.kind in "biu":
        return "%d", values
    digits = 7 if array.dtype == np.float32 else 10
    number = f"%.{digits}g" if decimals is None else f"%.{decimals}f"
    if array.dtype.kind == "f":
        return _GAPPY + number if np.isnan(array).any() else number, values

    def text(value: Any) -> str:
        if isinstance(value, bool | int | np.integer | np.bool_):
            return str(int(value))
        if isinstance(value, float | np.floating):
            return missing if value != value else number % value
        return missing if value is None or type(value).__name__ == "NAType" else quote(str(value))

    texts = {value: text(value) for value in set(values)}
    return "%s", list(map(texts.__getitem__, values))
