"""The figure of a comparison, and the one that shows how it moves with the thresholds."""

import textwrap
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from faintly.model.comparison import Comparison, Measure
from faintly.report import style

KINDS = ("svg", "pdf", "png")
_PAGE_WIDTH_IN = 7.1  # 180 mm, a journal's two columns
_SPREAD = 0.26  # half the width that a condition's animals take
_TRACK_PERCENTILE = 99


def comparison_figure(result: Comparison, kinds: tuple[str, ...] = KINDS) -> dict[str, bytes]:
    """Draw tracks, movies and animals together, a panel for each measure."""
    measures = shown_measures(result)
    across = _grid(result)[0]
    down = -(-len(measures) // across)
    with style.figure(_PAGE_WIDTH_IN, 2.15 * down + 0.25) as figure:
        for index, measure in enumerate(measures):
            axes = figure.add_subplot(down, across, index + 1)
            _panel(axes, result, measure)
            letter: dict[str, Any] = {
                "xytext": (-32, 4),
                "textcoords": "offset points",
                "weight": "bold",
            }
            axes.annotate(
                ascii_lowercase[index], (0, 1), xycoords="axes fraction", size=10, **letter
            )
        figure.align_ylabels()
        figure.legend(handles=_key(result.unit), loc="outside lower center", ncols=4)
        return _rendered(figure, kinds)


def sensitivity_figure(result: Comparison, kinds: tuple[str, ...] = KINDS) -> dict[str, bytes]:
    """Draw each primary measure's difference under every pair of thresholds that was tried."""
    measures = [measure for measure in result.measures if measure.primary]
    contrasts = list(result.sensitivity.groupby(["reference", "condition"], sort=False))
    with style.figure(_PAGE_WIDTH_IN, 2.7 * len(contrasts) + 0.25) as figure:
        grid = figure.subplots(len(contrasts), len(measures), sharey=True, squeeze=False)
        for row, ((reference, condition), table) in zip(grid, contrasts, strict=True):
            for axes, measure in zip(row, measures, strict=True):
                _forest(axes, table[table["measure"] == measure.column])
                unit = f" ({measure.unit})" if measure.unit else ""
                axes.set_title(measure.label)
                axes.set_xlabel(textwrap.fill(f"{condition} − {reference}{unit}", 32))
            row[0].set_ylabel("Thresholds: motile, pause")
        key = [
            _marker("Adjusted P < 0.05", color="black"),
            _marker("Not significant", color="black", mfc="white"),
            _marker("Thresholds used", color=style.VERMILION),
            Line2D([], [], color="black", lw=0.8, label="95% CI"),
        ]
        figure.legend(handles=key, loc="outside lower center", ncols=4)
        return _rendered(figure, kinds)


def shown_measures(result: Comparison) -> list[Measure]:
    """Return the primary measures, then as many others with values as fill the figure."""
    valued = [m for m in result.measures if m.primary or result.animals[m.column].notna().any()]
    return valued[: max(_grid(result)[1], sum(measure.primary for measure in valued))]


def _grid(result: Comparison) -> tuple[int, int]:
    """Return how many panels fit across the page, and how many there are in all."""
    return {2: (4, 8), 3: (3, 9)}.get(len(result.conditions), (2, 6))


def p_text(p: float) -> str:
    if np.isnan(p):
        return "not tested"
    if p < 0.0001 or p > 0.99:
        return "P < 0.0001" if p < 0.5 else "P > 0.99"
    # What is just under 0.05 must not read as 0.05.
    digits = 3 if 0.0495 <= p < 0.05 else 2
    return "P < 0.05" if 0.04995 <= p < 0.05 else f"P = {p:#.{digits}g}"


def _panel(axes: Axes, result: Comparison, measure: Measure) -> None:
    column, rng = measure.column, np.random.default_rng(0)
    animals = result.animals.assign(**_places(result))
    tops = [0.0]
    if column in result.tracks and (tracks := _placed(result.tracks, animals, column)).size:
        x = tracks["x"] + tracks["room"] * rng.uniform(-0.8, 0.8, len(tracks))
        many = len(tracks) > 3000
        axes.plot(x, tracks[column], ".", color="0.78", ms=1.6, mew=0, rasterized=many, zorder=1)
        tops.append(np.percentile(tracks[column], _TRACK_PERCENTILE))
    movies = _placed(result.movies, animals, column)
    for _, same in animals.sort_values("x").groupby("animal"):
        if len(same) > 1:
            axes.plot(same["x"], same[column], color="0.55", lw=0.5, zorder=2)
    bars = result.groups[result.groups["measure"] == column].set_index("condition")
    for index, condition in enumerate(result.conditions):
        colour = style.COLOURS[index % len(style.COLOURS)]
        ours, theirs = (table[table["condition"] == condition] for table in (animals, movies))
        if result.unit == "animal":
            axes.plot(theirs["x"], theirs[column], "o", ms=2.4, mew=0.5, mec=colour, mfc="white")
        size = 4.4 if len(ours) <= 10 else 3.2
        axes.plot(ours["x"], ours[column], "o", ms=size, color=colour, mec="white", mew=0.4)
        mean, low, high = bars.loc[condition, ["mean", "low", "high"]]
        x = index + _SPREAD + 0.13
        axes.plot([x, x, np.nan, x - 0.05, x + 0.05], [low, high, np.nan, mean, mean], "k", lw=0.9)
    # With two or three animals an interval can dwarf the data, so it may leave the panel.
    highest = max([*tops, *movies[column]])
    highest = min(max([highest, *bars["high"].dropna()]), 1.5 * highest) or 1.0
    top = _brackets(axes, result, column, highest)
    names = [textwrap.fill(name, 11, max_lines=3, placeholder="…") for name in result.conditions]
    axes.set_xticks(np.arange(len(names)), names, rotation=0 if len(names) < 6 else 90)
    axes.set(xlim=(-0.45, len(names) - 0.45), ylim=(-0.02 * top, top))
    axes.set_ylabel(measure.label + (f" ({measure.unit})" if measure.unit else ""))
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, top))
    axes.set_yticks(ticks[ticks <= min(top, 1 if "fraction" in column else top)])


def _places(result: Comparison) -> dict[str, pd.Series]:
    """Give each animal a narrow column of its own within its condition."""
    animals = result.animals.sort_values("animal") if _paired(result) else result.animals
    within = animals.groupby("condition")
    room = _SPREAD / within["animal"].transform("size")
    centre = animals["condition"].map(result.conditions.index).astype(float)
    return {"x": centre - _SPREAD + room * (2 * within.cumcount() + 1), "room": room}


def _paired(result: Comparison) -> bool:
    return bool(result.animals["animal"].duplicated().any())


def _placed(table: pd.DataFrame, animals: pd.DataFrame, column: str) -> pd.DataFrame:
    keys = ["condition", "animal"]
    return table[[*keys, column]].dropna().merge(animals[[*keys, "x", "room"]], on=keys)


def _brackets(axes: Axes, result: Comparison, column: str, highest: float) -> float:
    """Stack the tests' brackets above the data, and return the top of the panel."""
    tests = result.statistics[result.statistics["measure"] == column]
    if len(tests) > 6:  # more would crowd out the data
        tests = tests[tests["significant"]].head(6)
    y = 1.06 * highest
    places = tests[["reference", "condition"]].map(result.conditions.index).to_numpy()
    for ends, p in sorted(
        zip(places, tests["p_adjusted"], strict=True), key=lambda t: np.ptp(t[0])
    ):
        axes.plot(np.repeat(ends, 2), y - highest * np.array([0.02, 0, 0, 0.02]), "k", lw=0.6)
        label = p_text(p)
        axes.text(sum(ends) / 2, y + 0.01 * highest, label, ha="center", va="bottom", size=7)
        y += highest * (0.1 + 0.01 * len(tests))
    return y


def _forest(axes: Axes, table: pd.DataFrame) -> None:
    y = -(np.arange(len(table)) + 0.5 * pd.factorize(table["motile"])[0])
    colours = np.where(table["used"], style.VERMILION, "black").tolist()
    axes.axvline(0, color="0.7", lw=0.6, zorder=0)
    axes.hlines(y, table["difference_low"], table["difference_high"], colours, lw=0.8, zorder=1)
    fills = np.where(table["significant"], colours, "white")
    axes.scatter(table["difference"], y, 14, fills, edgecolors=colours, linewidths=0.8, zorder=2)
    axes.set_yticks(y, table["motile"] + ", " + table["pause"], size=7)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def _key(unit: str) -> list[Line2D]:
    movie = _marker("Movie", ms=2.8, mew=0.5, color="0.25", mfc="white")
    return [
        _marker("Track", ms=1.8, mew=0, color="0.65"),
        *([movie] if unit == "animal" else []),
        _marker(unit.capitalize(), ms=4.5, color="0.25"),
        _marker(f"Mean of {unit}s and 95% CI", marker="+", ms=8, mew=0.9, color="black"),
    ]


def _marker(label: str, **look: Any) -> Line2D:
    look = {"marker": "o", "ms": 4, **look}
    return Line2D([], [], ls="", label=label, **look)


def _rendered(figure: Any, kinds: tuple[str, ...]) -> dict[str, bytes]:
    """Lay the figure out once, so that every format shows the same."""
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    return {kind: style.render(figure, kind) for kind in kinds}
