"""The look of every figure. Figures are built without pyplot, so they need no display."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING, Any

import matplotlib as mpl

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
_WIDER_FONTS = {"DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei"}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def figure(width_in: float, height_in: float, *, layout: Any = "constrained") -> Iterator[Figure]:
    """Yield an empty figure. Draw and `render` it inside the block, where the style holds."""
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    fonts = ["sans-serif", *sorted(_WIDER_FONTS.intersection(get_font_names()))]
    with mpl.rc_context({**_STYLE, "font.family": fonts}), warnings.catch_warnings():
        # A character that no font has shows as a box, and stays text in an SVG.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(width_in, height_in), layout=layout)


def render(drawn: Figure, kind: str = "png", *, dpi: float = 300) -> bytes:
    """Return a figure as the bytes of a png, svg or pdf file, the same for the same figure."""
    file = BytesIO()
    drawn.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
    return file.getvalue()
