"""Turn columns into lines of text with one formatting call, for the CSV and STAR writers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Columns = Any
"""A pandas frame, or a mapping from names to arrays, lists, or single values that are repeated."""


def format_rows(
    columns: Columns,
    *,
    separator: str,
    quote: Callable[[str], str],
    missing: str,
    decimals: Mapping[str, int],
) -> str:
    fields, varying = [], []
    for name, column in columns.items():
        field, values = _prepare(column, quote, missing, decimals.get(name))
        if isinstance(column, list | tuple) or np.ndim(column):
            varying.append(values)
        else:
            field = (field % values[0]).replace("%", "%%")
        fields.append(field)
    count = len(varying[0]) if varying else int(bool(fields))
    cells: list[Any] = [None] * (count * len(varying))
    for index, values in enumerate(varying):
        cells[index :: len(varying)] = values
    return (separator.join(fields) + "\n") * count % tuple(cells)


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
        if not np.isnan(array).any():
            return number, values
        return "%s", [missing if value != value else number % value for value in values]

    def text(value: Any) -> str:
        if isinstance(value, bool | int | np.integer | np.bool_):
            return str(int(value))
        if isinstance(value, float | np.floating):
            return missing if value != value else number % value
        return missing if value is None or type(value).__name__ == "NAType" else quote(str(value))

    texts = {value: text(value) for value in set(values)}
    return "%s", list(map(texts.__getitem__, values))
