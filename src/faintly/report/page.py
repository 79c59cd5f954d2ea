"""The parts of a report. Whatever is not `Markup` is escaped, so a name can only be text.

A template engine would cost a short run more than its pictures do, so pages are built from these.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup

from faintly._version import __version__

REPORT = "report.html"
SHARED_STYLE = Path(__file__).with_name("page.css")
NOTHING = Markup()
_MOST_ROWS = 2000
_PAGE = Markup("""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{run} · faintly {command}</title><link rel="icon" href="data:,"><style>{style}</style>
<main><header><span class="brand">faintly {command}</span><span class="soft">{run}</span>
<span class="soft">version {version}</span></header>
{body}
</main></html>
""")


class Check(NamedTuple):
    """One line of the answer to "did it work?". `tone` is good, note, warn or bad."""

    tone: str
    text: str


def page(command: str, run: str, *body: Markup) -> bytes:
    sheets = (SHARED_STYLE, SHARED_STYLE.with_name("report.css"))
    style = Markup("".join(sheet.read_text(encoding="utf-8") for sheet in sheets))
    text = _PAGE.format(command=command, run=run, style=style, version=__version__, body=join(body))
    return text.encode(errors="replace")


def join(parts: Iterable[object]) -> Markup:
    return NOTHING.join(parts)  # type: ignore[arg-type]


def verdict(headline: str, checks: Iterable[Check], figures: Mapping[str, str]) -> Markup:
    items = join(Markup('<li class="{}">{}</li>').format(*check) for check in checks)
    pairs = join(Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(*f) for f in figures.items())
    return Markup('<h1>{}</h1><ul class="checks">{}</ul><dl class="figures">{}</dl>').format(
        headline, items, pairs
    )


def section(title: str, lead: str, *parts: Markup) -> Markup:
    """Return a titled part of the page, or nothing if it has no content."""
    if not any(parts):
        return NOTHING
    return Markup("\n<h2>{}</h2><p>{}</p>{}").format(title, lead, join(parts))


def card(*parts: Markup) -> Markup:
    return Markup('<div class="card">{}</div>').format(join(parts)) if any(parts) else NOTHING


def titled(title: str, content: Markup, caption: str = "") -> Markup:
    if not content:
        return NOTHING
    return Markup("<h3>{}</h3>{}{}").format(title, content, remark(caption))


def remark(text: str) -> Markup:
    return Markup('<p class="soft">{}</p>').format(text) if text else NOTHING


def columns(parts: Iterable[Markup], count: int = 0, kind: str = "columns") -> Markup:
    shown = [part for part in parts if part]
    if not shown:
        return NOTHING
    grid = Markup('<div class="{}" style="--count:{}">{}</div>')
    return grid.format(kind, count or len(shown), join(shown))


def figure(content: Markup, caption: str, hint: str = "") -> Markup:
    return Markup('<figure title="{}">{}<figcaption>{}</figcaption></figure>').format(
        hint, content, caption
    )


def image(uri: str, description: str) -> Markup:
    return Markup('<img class="picture" src="{}" alt="{}">').format(Markup(uri), description)


def drawing(uri: str) -> Markup:
    """Show a figure made for print, at a size at which its lettering matches the page's."""
    return Markup('<img class="drawing" src="{}" alt="figure">').format(Markup(uri))


def keys(**labels: str) -> Markup:
    """Return a legend, from each colour's class to its meaning."""
    return join(Markup('<span class="key {}">{}</span>').format(*key) for key in labels.items())


def link(relative_path: str, text: str = "") -> Markup:
    target = quote(relative_path, errors="surrogateescape")
    return Markup('<a href="./{}">{}</a>').format(target, text or relative_path)


def links(names: Iterable[str]) -> Markup:
    return Markup(" · ").join(map(link, names))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Markup:
    """Return a table in which numbers are rounded and set to the right."""
    if not rows:
        return NOTHING
    numeric = [any(isinstance(row[k], int | float) for row in rows) for k in range(len(header))]
    kinds = [' class="number"' * is_number for is_number in numeric]
    head, line = (
        Markup("<tr>" + "".join(f"<{tag}{kind}>{{}}</{tag}>" for kind in kinds) + "</tr>")
        for tag in ("th", "td")
    )
    body = join(line.format(*map(_cell, row)) for row in rows[:_MOST_ROWS])
    more = f"And {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else ""
    whole = Markup('<div class="scroll"><table><thead>{}</thead><tbody>{}</tbody></table></div>{}')
    return whole.format(head.format(*header), body, remark(more))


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
