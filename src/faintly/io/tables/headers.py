"""Find a table's header below any title, and give its columns their usual names."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, takewhile, zip_longest

Line = str | list[str]
"""A line of text, or a workbook's row of cells."""
_SEPARATORS = ",\t;| "


@dataclass(frozen=True)
class Header:
    """`cells` are the header as written, and `below` are the rows that continue it."""

    line: int
    separator: str
    cells: list[str]
    names: list[str]
    below: list[list[str]]

    @property
    def last_line(self) -> int:
        return self.line + len(self.below)

    @property
    def headings(self) -> dict[str, str]:
        """Each column's heading as written, followed by its cells in the rows below."""
        columns = zip_longest(self.cells, *self.below, fillvalue="")
        return dict(zip(self.names, (" ".join(filter(None, c)) for c in columns), strict=False))


def find_header(
    lines: Sequence[Line],
    required: Collection[str],
    aliases: Mapping[str, Collection[str]],
    subheadings: Collection[str],
) -> Header | None:
    """Return the first line that has the `required` columns, under any separator."""
    for number, separator in product(range(1, len(lines) + 1), _SEPARATORS):
        cells = _cells(lines[number - 1], separator)
        names = column_names(cells, aliases)
        if {*required} <= {*names} and len({*names} - {""}) > (not required):
            break
    else:
        return None
    places = [names.index(name) for name in required]

    def continues(row: list[str]) -> bool:
        words = [column_name(row[place]) if place < len(row) else "" for place in places]
        return bool(words) and all(word in subheadings for word in words)

    below = takewhile(continues, (_cells(line, separator) for line in lines[number:]))
    return Header(number, separator, cells, names, list(below))


def column_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def column_names(cells: Iterable[str], aliases: Mapping[str, Collection[str]]) -> list[str]:
    """Return a header in lower_snake_case, with the first alias of each missing name renamed."""
    names = [column_name(cell) for cell in cells]
    for name, others in aliases.items():
        if name not in names and (other := next((o for o in others if o in names), None)):
            names[names.index(other)] = name
    return names


def _cells(line: Line, separator: str) -> list[str]:
    if isinstance(line, list):
        return line
    if separator == " " and re.search(r"[,;|\t]", line):  # prose
        return []
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    # ImageJ names its first column with a space, by which its tables are known.
    return [" ", *cells[1:]] if separator != " " and line.startswith(f" {separator}") else cells
