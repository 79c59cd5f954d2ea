"""Write CSV in which names stay text when a spreadsheet opens it."""

import re
from collections.abc import Mapping

from faintly.io.tables.rows import Columns, format_rows

# A name that already begins with the guard gets a second, so that reading can always take one off.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\n\r]|^ | $')


def csv_text(columns: Columns, *, decimals: Mapping[str, int] = {}, header: bool = True) -> str:
    """Format a table. Missing values are empty, and truth values are 0 or 1."""
    names = ",".join(_cell(str(name)) for name in columns) + "\n" if header else ""
    return names + format_rows(columns, separator=",", quote=_cell, missing="", decimals=decimals)


def unguarded(text: str) -> str:
    """Take off the apostrophe that kept a name from being read as a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _cell(text: str) -> str:
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
