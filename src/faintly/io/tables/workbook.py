"""Write an xlsx workbook in which names stay text."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_LONGEST_TITLE = 31
_NOT_IN_A_TITLE = re.compile(r"[\\/*?:\[\]']")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def workbook_bytes(sheets: Mapping[str, Sequence[Sequence[Any]]]) -> bytes:
    """Return a workbook of each sheet's rows. None and NaN are empty cells."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.writer.excel import ExcelWriter

    book = Workbook(write_only=True)

    def cell(sheet: Any, value: Any) -> Any:
        if not isinstance(value, str):
            return None if isinstance(value, float) and not math.isfinite(value) else value
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", value))
        text.data_type = "s"  # or one that begins with = would be a formula
        return text

    for title, rows in sheets.items():
        plain = _NOT_IN_A_TITLE.sub(" ", _NOT_IN_XML.sub(" ", title))
        sheet = book.create_sheet(plain[:_LONGEST_TITLE])
        sheet.column_dimensions["A"].width = 28
        for row in rows:
            sheet.append([cell(sheet, value) for value in row])
    # With no date in it, the same sheets make the same bytes, as the figures do.
    book.properties.created = book.properties.modified = datetime(2000, 1, 1)
    ExcelWriter(book, ZipFile(dated := io.BytesIO(), "w")).save()
    with ZipFile(dated) as parts, ZipFile(file := io.BytesIO(), "w") as archive:
        for name in parts.namelist():
            archive.writestr(ZipInfo(name), parts.read(name), ZIP_DEFLATED)
    return file.getvalue()
