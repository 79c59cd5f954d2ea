"""A comparison as a workbook's sheets, laid out to paste into GraphPad Prism's tables."""

from collections.abc import Mapping
from itertools import zip_longest
from string import ascii_lowercase
from typing import Any

import pandas as pd

from faintly.model.comparison import Comparison, Measure
from faintly.report.comparison import shown_measures

Rows = list[list[Any]]


def workbook_sheets(result: Comparison, methods: str) -> dict[str, Rows]:
    """Return the rows of a sheet for each of the figure's panels, the tests and the methods."""
    sheets = {
        f"{letter} {measure.label} {measure.channel}".strip(): _panel(result, measure)
        for letter, measure in zip(ascii_lowercase, shown_measures(result), strict=False)
    }
    tables = {
        "Pairs": result.statistics,
        "Effects": result.effects,
        "Against chance": result.cotransport,
        "Animals": result.animals,
        "Movies": result.movies,
        "Distances": result.distances,
    }
    sheets |= {
        name: [list(t), *t.to_numpy(object).tolist()] for name, t in tables.items() if len(t)
    }
    return sheets | {"Methods": [[line] for line in methods.splitlines()]}


def _panel(result: Comparison, measure: Measure) -> Rows:
    rows: Rows = [[measure.axis_label + measure.of_channel], []]
    rows += _grouped(result, measure)
    if result.unit == "animal":
        rows += [[], *_nested(result, measure)]
    return rows


def _grouped(result: Comparison, measure: Measure) -> Rows:
    """One factor goes down the rows and the others across, with a subcolumn for each animal."""
    design, animals = result.design, measure.rows(result.animals)
    # Prism matches values that are stacked in a subcolumn, so a repeated factor goes down.
    factors = list(design.levels)
    down = factors.index((design.repeated or factors)[-1])
    titles = design.levels[factors[down]] if design.repeated or len(factors) > 1 else [""]
    groups: dict[str, dict[str, pd.Series]] = {}
    for name, levels in design.conditions.items():
        values = animals[animals[design.key] == name].set_index("animal")[measure.column]
        across = " / ".join(levels[:down] + levels[down + 1 :]) if any(titles) else name
        own = values if design.repeated else values.reset_index(drop=True)
        groups.setdefault(across or measure.label, {})[levels[down] * any(titles)] = own
    blocks = {name: pd.DataFrame(own).reindex(columns=titles).T for name, own in groups.items()}
    if len(design.repeated) > 1:  # the same animals are then in several groups
        everyone = list(dict.fromkeys(animals["animal"]))
        blocks = {name: block.reindex(columns=everyone) for name, block in blocks.items()}
    width, header, names, body = _side_by_side(blocks)
    return [
        [f"Grouped table, {width} subcolumns: each value is one {result.unit}."],
        [None, *header],
        *[[result.unit.capitalize(), *names]] * bool(design.repeated),
        *([title or measure.label, *row] for title, row in zip(titles, body, strict=True)),
    ]


def _nested(result: Comparison, measure: Measure) -> Rows:
    """Each condition has a subcolumn for each animal, in which its movies are stacked."""
    movies, blocks = measure.rows(result.movies), {}
    for name in result.conditions:
        animals = movies[movies[result.design.key] == name].groupby("animal", sort=False)
        values = {animal: own.reset_index(drop=True) for animal, own in animals[measure.column]}
        blocks[name] = pd.DataFrame(values)
    width, header, names, body = _side_by_side(blocks)
    return [
        [f"Nested table, {width} subcolumns: each is an animal, and each value a movie."],
        [None, *header],
        ["Animal", *names],
        *([None, *row] for row in body),
    ]


def _side_by_side(blocks: Mapping[str, pd.DataFrame]) -> tuple[int, list[Any], list[Any], Rows]:
    """Pad blocks to one width, as Prism needs. Return it, both headers and the rows."""
    width = max(block.shape[1] for block in blocks.values())

    def padded(parts: Any) -> list[Any]:
        return [cell for part in parts for cell in [*part, *[None] * (width - len(part))]]

    rows = zip_longest(*(block.to_numpy().tolist() for block in blocks.values()), fillvalue=[])
    names = padded(block.columns for block in blocks.values())
    return width, padded([name] for name in blocks), names, list(map(padded, rows))
