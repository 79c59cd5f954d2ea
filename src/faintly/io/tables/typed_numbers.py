"""Numbers as people type them: with decimal commas, thousands marks or a unit."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "na": "", "n/a": "", "nan": ""}
_UNITS = {"um": "[uμ]m|microns?", "nm": "nm", "s": "s|sec|seconds?", "ms": "ms|msec"}
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"


def unit_pattern(column: str) -> str:
    """Return a pattern for the unit that a column's name promises. No other may be dropped."""
    return _UNITS.get(column.rpartition("_")[2], "px|pixels?")


def to_numbers(table: pd.DataFrame, names: list[str], separator: str, path: Path) -> str:
    """Turn some columns into floats in place, and return the decimal mark that they use."""
    typed = {
        name: _plain(table[name])
        for name in names
        if not pd.api.types.is_numeric_dtype(table[name])
    }
    decimal, grouping = ",." if typed and _decimal_comma(typed, separator, path) else ".,"
    pointed = (n for n in names if n not in typed and _may_be_grouped(table[n]))
    if decimal == "," and (unclear := next(pointed, None)):
        raise InputError(
            f"{path}: has decimal commas, so the points in {unclear} may mark decimals or "
            "thousands. Write all numbers one way, with no thousands separator."
        )
    for name, texts in typed.items():
        grouped = texts.str.fullmatch(_GROUPED % re.escape(grouping) + rf"(?:\{decimal}\d*)?")
        plain = texts.mask(grouped, texts.str.replace(grouping, "")).str.replace(decimal, ".")
        values = pd.to_numeric(plain, errors="coerce")
        wrong = values.isna() & (plain != "")
        if wrong.any():
            line = wrong.idxmax()
            value = str(table[name][line])[:40]
            raise InputError(f"{path}: line {line}: {name} is {value!r}, which is not a number.")
        table[name] = values
    table[names] = table[names].astype(np.float64)
    return decimal


def _may_be_grouped(column: "pd.Series[float]") -> bool:
    return bool(column.astype(str).str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").any())


def _plain(column: "pd.Series[str]") -> "pd.Series[str]":
    texts = column.astype(object).fillna("").astype(str).str.normalize("NFKC").str.lower()
    texts = texts.str.replace(rf"(?<=\d) ?(?:{unit_pattern(str(column.name))})\s*$", "", regex=True)
    texts = texts.str.replace(r"^\s+|\s+$|^'|(?<=\d)[ '’](?=\d{3}(?:\D|$))", "", regex=True)
    return texts.str.replace("−", "-").map(lambda text: _WORDS.get(text, text)).astype(str)


def _decimal_comma(typed: Mapping[str, "pd.Series[str]"], separator: str, path: Path) -> bool:
    texts = pd.concat(list(typed.values()))
    texts = texts[texts.str.fullmatch(r"[-+]?[\d.]*,[\d.,]*(?:e[-+]?\d+)?")]
    if not texts.str.fullmatch(_GROUPED % "," + r"(?:\.\d*)?").all():
        return True
    if texts.empty or texts.str.contains(".", regex=False).any():
        return False
    if separator == ";":  # which spreadsheets use only where the comma is the decimal mark
        return True
    raise InputError(
        f"{path}: line {texts.index[0]}: the comma in {texts.iloc[0]} may mark decimals or "
        "thousands. Write numbers with a decimal point and no thousands separator."
    )
