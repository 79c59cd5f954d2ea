"""A report's page and its parts, from the Jinja2 templates. What is not `Markup` is escaped."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from markupsafe import Markup

from faintly._version import __version__
from faintly.errors import as_flags

if TYPE_CHECKING:
    from jinja2 import Environment

REPORT = "report.html"
SHARED_STYLE = Path(__file__).with_name("page.css")
NOTHING = Markup()
_MOST_ROWS = 2000


class Check(NamedTuple):
    """One line of the answer to "did it work?". `tone` is good, note, warn or bad."""

    tone: str
    text: str


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, auto_reload=False)
    templates.filters["quote"] = partial(quote, errors="surrogateescape")
    templates.filters["as_flags"] = lambda text: type(text)(as_flags(text))
    return templates


def render(template: str, command: str, run: str, **facts: object) -> bytes:
    """Fill in a template that extends page.html."""
    sheets = (SHARED_STYLE, SHARED_STYLE.with_name("report.css"))
    style = Markup("".join(sheet.read_text(encoding="utf-8") for sheet in sheets))
    facts |= {"command": command, "run": run, "style": style, "version": __version__}
    return _templates().get_template(template).render(facts).encode(errors="replace")


def page(command: str, run: str, *body: Markup) -> bytes:
    return render("page.html", command, run, body=body)


def _part(name: str) -> Callable[..., Markup]:
    """Return a macro of parts.html as a function. Jinja2 loads only once a page is made."""

    def call(*arguments: object, **named: object) -> Markup:
        return getattr(_templates().get_template("parts.html").module, name)(*arguments, **named)

    return call


verdict, section, card, titled = map(_part, ("verdict", "section", "card", "titled"))
remark, columns, figure, image = map(_part, ("remark", "columns", "figure", "image"))
drawing, keys, link, links = map(_part, ("drawing", "keys", "link", "links"))


def join(parts: Iterable[object]) -> Markup:
    return NOTHING.join(parts)  # type: ignore[arg-type]


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Markup:
    """Return a table in which numbers are rounded and set to the right."""
    if not rows:
        return NOTHING
    numeric = [any(isinstance(row[k], int | float) for row in rows) for k in range(len(header))]
    more = f"And {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else ""
    cells = [list(map(_cell, row)) for row in rows[:_MOST_ROWS]]
    return _part("grid")(header, cells, numeric) + remark(more)


def settings_table(settings: Mapping[str, object]) -> Markup:
    given = {name: value for name, value in settings.items() if value is not None}
    rows = [(name.replace("_", " "), _setting(value)) for name, value in given.items()]
    return table(("Setting", "Value"), rows)


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value) if isinstance(value, float) else str(value)


def _cell(value: object) -> object:
    return number(value) if value is None or isinstance(value, int | float) else value
