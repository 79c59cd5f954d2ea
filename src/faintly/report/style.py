"""The look of every figure. Figures are built without pyplot, so they need no display."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import distribution
from io import BytesIO
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, YELLOW, GREY = "#E69F00", "#56B4E9", "#F0E442", "#666666"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, GREY, YELLOW)

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a file's or a condition's name is only a $
    "text.usetex": False,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "image.cmap": "gray",
    "savefig.dpi": 300,
    # Journals edit a figure's text, so it is kept as text.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "faintly",
}
_WIDEST_BUNDLED, _PLACEHOLDERS = "DejaVu Sans", "Last Resort"
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def figure(width_in: float, height_in: float, *, text: str = "") -> Iterator[Figure]:
    """Yield an empty figure. Draw and `render` it inside the block, where the style holds.

    `text` is any of the user's own words that it will show, for which fonts are then sought.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    fonts = ["sans-serif", _WIDEST_BUNDLED, *fonts_for(text)[0]]
    with rc_context({**_STYLE, "font.family": fonts}), warnings.catch_warnings():
        # A character that no font has shows as a box, and stays text in an SVG.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(width_in, height_in), layout="constrained")


@cache
def fonts_for(text: str) -> tuple[list[str], str]:
    """Return the further fonts that a text's characters need, and the characters that none has."""
    from matplotlib.font_manager import findfont, fontManager, get_font

    def lacking(characters: set[str], path: Any) -> set[str]:
        return {c for c in characters if not get_font(path).get_char_index(ord(c))}

    missing, names = (
        lacking({c for c in text if c.isprintable()}, findfont(_WIDEST_BUNDLED)),
        list[str](),
    )
    if missing:
        # Servers often have no Japanese font. Importing this one would restyle the user's plots.
        package = distribution("matplotlib-fontja")
        fontManager.addfont(str(package.locate_file("matplotlib_fontja/fonts/ipaexg.ttf")))
    regular = (f for f in reversed(fontManager.ttflist) if (f.style, f.weight) == ("normal", 400))
    for font in regular if missing else ():
        with suppress(OSError, RuntimeError):  # a font that has gone since they were listed
            if _PLACEHOLDERS not in font.name and (left := lacking(missing, font.fname)) < missing:
                missing, names = left, [*names, font.name]
    return names, "".join(sorted(missing))


def width_in(text: str, size: float) -> float:
    """Return the width of the longest line of a text, in the style of the open `figure`."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure, font = text_to_path.get_text_width_height_descent, FontProperties(size=size)
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def render(drawn: Figure, kind: str = "png", *, dpi: float = 300) -> bytes:
    """Return a figure as the bytes of a png, svg or pdf file, the same for the same figure."""
    file = BytesIO()
    drawn.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
    return file.getvalue()
