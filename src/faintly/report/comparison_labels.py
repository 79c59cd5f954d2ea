"""Fit conditions' names under a panel, so that none is cut, touches another or reads like it."""

import os
import re
import textwrap
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from faintly.report import style

SIZE_PT = 7.0
LINE_IN = 1.2 * SIZE_PT / 72
_MOST_LINES = 3
_LONGEST_SLANTED_IN = 0.95
_FILL = 0.88  # of the room that a label has


class Labels(NamedTuple):
    """Each name's label, the height that they take, and the lines that explain any short forms."""

    texts: dict[str, str]
    height_in: float
    slanted: bool = False
    key: Sequence[str] = ()


def fit_labels(names: Sequence[str], room_in: float, *, inner: bool) -> Labels:
    """Wrap names, slant them, drop the words that all begin with, or else number them.

    Only `inner` labels, next to the axis, may slant. The others take letters in place of numbers.
    """
    shared = re.sub(r"[^\s,;/>]*$", "", os.path.commonprefix(list(names)))  # noqa: RUF071
    endings = [f"…{name.removeprefix(shared)}" for name in names]
    for texts in [names, *[endings] * bool(shared)]:
        key = [f"{t}: {name}" for t, name in zip(texts, names, strict=True) if t != name]
        lines = [wrapped(text, _FILL * room_in) for text in texts]
        tallest = max(text.count("\n") + 1 for text in lines)
        if tallest <= _MOST_LINES and _widest_in(lines) <= _FILL * room_in:
            return Labels(dict(zip(names, lines, strict=True)), tallest * LINE_IN, key=key)
        if inner and _widest_in(texts) <= _LONGEST_SLANTED_IN:
            height_in = (_widest_in(texts) + LINE_IN) / 2**0.5
            return Labels(dict(zip(names, texts, strict=True)), height_in, True, key)
    by_letter = not inner and len(names) <= len(ascii_uppercase)
    marks = {n: ascii_uppercase[k] if by_letter else str(k + 1) for k, n in enumerate(names)}
    return Labels(marks, LINE_IN, key=[f"{mark}: {name}" for name, mark in marks.items()])


def wrapped(text: str, room_in: float, *, break_words: bool = False) -> str:
    """Break a text into as few lines as fit a width. A long word stays whole unless asked."""
    letters = len(text)
    while True:
        lines = textwrap.fill(text, max(letters, 1), break_long_words=break_words)
        if letters <= 1 or style.width_in(lines, SIZE_PT) <= room_in:
            return lines
        letters = int(0.9 * letters)


def _widest_in(texts: Sequence[str]) -> float:
    return max(style.width_in(text, SIZE_PT) for text in texts)
