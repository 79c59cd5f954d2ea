"""The figure of a comparison: tracks, movies and animals together, a panel for each measure."""

from contextlib import AbstractContextManager
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from faintly.model.comparison import Comparison, Design, Measure
from faintly.report import style
from faintly.report.comparison_labels import LINE_IN, SIZE_PT, Labels, fit_labels, wrapped

KINDS = ("svg", "pdf", "png")
PAGE_WIDTH_IN = 7.1  # 180 mm, a journal's two columns
LEAST_FOR_INTERVAL = 3
"""The interval of two animals' mean is 13 times their spread, and would flatten the data."""
MOST_BRACKETS = 6

_DATA_HEIGHT_IN, _BRACKET_IN, _Y_AXIS_IN, _LEGEND_ENTRY_IN = 1.5, 0.17, 0.58, 0.5
_SPREAD = 0.26  # half the width that a condition's animals take
_GROUP_GAP = 0.4
_TRACK_PERCENTILE = 99
_RASTERIZED_TRACKS = 3000


class _Columns(NamedTuple):
    """Where each condition stands. The last factor labels the columns, and the others groups."""

    x: dict[str, float]
    inner: Labels
    outer: Labels | None
    groups: dict[str, list[float]]


def comparison_figure(result: Comparison, kinds: tuple[str, ...] = KINDS) -> dict[str, bytes]:
    """Return the figure as a file of each kind."""
    measures, across = shown_measures(result), _grid(result)[0]
    down = -(-len(measures) // across)
    with open_figure(result) as figure:
        columns = _columns(result.design, PAGE_WIDTH_IN / across - _Y_AXIS_IN)
        brackets = [_brackets(result, measure, columns.x) for measure in measures]
        tiers = max((bracket[0] for own in brackets for bracket in own), default=0)
        titles = [_title(result, measure) for measure in measures]
        for index, measure in enumerate(measures):
            axes = figure.add_subplot(down, across, index + 1)
            highest = _draw_data(axes, result, measure, columns.x)
            _draw_brackets(axes, brackets[index], tiers, highest)
            _label(axes, result.design, columns)
            axes.set_ylabel(measure.axis_label)
            axes.set_title(titles[index], size=SIZE_PT - 0.5, loc="right")
            letter: dict[str, Any] = {"xytext": (-32, 4), "textcoords": "offset points", "size": 10}
            axes.annotate(
                ascii_lowercase[index % 26],
                (0, 1),
                xycoords="axes fraction",
                weight="bold",
                **letter,
            )
        labels = [tier for tier in (columns.outer, columns.inner) if tier]
        row_in = _DATA_HEIGHT_IN + tiers * _BRACKET_IN + sum(t.height_in + 0.05 for t in labels)
        row_in += LINE_IN * max(title.count("\n") + 1 for title in titles) + 0.2
        figure.align_ylabels()
        key = [line for tier in labels for line in tier.key]
        return finished(figure, down * row_in, _legend(result), kinds, key)


def open_figure(result: Comparison) -> AbstractContextManager[Figure]:
    """Start a figure as wide as a page, with fonts for the study's own names."""
    return style.figure(PAGE_WIDTH_IN, 1, text=own_words(result))


def own_words(result: Comparison) -> str:
    """Return the names that the user chose."""
    return " ".join(
        [*result.conditions, *result.design.levels, *{m.channel for m in result.measures}]
    )


def finished(
    figure: Figure,
    panels_in: float,
    legend: list[Line2D],
    kinds: tuple[str, ...],
    key: list[str] | None = None,
) -> dict[str, bytes]:
    """Put a legend and a key under the panels, and lay them out once for every format."""
    text = "\n".join(wrapped(line, PAGE_WIDTH_IN - 0.3, break_words=True) for line in key or ())
    key_in = bool(text) * (LINE_IN * 1.1 * (text.count("\n") + 1) + 0.08)
    widths_in = [style.width_in(str(e.get_label()), SIZE_PT) + _LEGEND_ENTRY_IN for e in legend]
    across = max(int((np.cumsum(sorted(widths_in)[::-1]) < PAGE_WIDTH_IN).sum()), 1)
    box = figure.legend(handles=legend, loc="lower center", ncols=across, fontsize=SIZE_PT)
    height_in = panels_in + box.get_window_extent().height / figure.dpi + 0.08 + key_in
    figure.set_figheight(height_in)
    figure.text(0.02, 0.05 / height_in, text, size=SIZE_PT, va="bottom")
    box.set_bbox_to_anchor((0.5, key_in / height_in))
    layout: Any = figure.get_layout_engine()
    layout.set(rect=(0, 1 - panels_in / height_in, 1, panels_in / height_in))
    layout.execute(figure)
    figure.set_layout_engine(None)
    return {kind: style.render(figure, kind) for kind in kinds}


def marker(label: str, **look: Any) -> Line2D:
    """Return an entry for a legend."""
    look = {"marker": "o", "ms": 4, **look}
    return Line2D([], [], ls="", label=label, **look)


def shown_measures(result: Comparison) -> list[Measure]:
    """Return the primary measures, then as many others with values as fill the figure."""
    valued = [
        measure
        for measure in result.measures
        if measure.primary or measure.rows(result.animals)[measure.column].notna().any()
    ]
    return valued[: max(_grid(result)[1], sum(measure.primary for measure in valued))]


def p_text(p: float) -> str:
    """Write a P value to two figures."""
    if np.isnan(p):
        return "not tested"
    if p < 0.0001 or p > 0.99:
        return "P < 0.0001" if p < 0.5 else "P > 0.99"
    # What is just under 0.05 must not read as 0.05.
    digits = 3 if 0.0495 <= p < 0.05 else 2
    return "P < 0.05" if 0.04995 <= p < 0.05 else f"P = {p:#.{digits}g}"


def _grid(result: Comparison) -> tuple[int, int]:
    """Return how many panels fit across the page, and how many there are in all."""
    count = len(result.conditions)
    if count <= 2:
        return 4, 8
    if count <= 4 and not result.measures[0].channel:  # two channels stand side by side
        return 3, 9 if count == 3 else 6
    return (2, 4) if count <= 8 else (1, 4)


def _columns(design: Design, panel_in: float) -> _Columns:
    x, groups = {}, dict[str, list[float]]()
    for index, (name, levels) in enumerate(design.conditions.items()):
        group = groups.setdefault(" / ".join(levels[:-1]), [])
        x[name] = index + _GROUP_GAP * (len(groups) - 1)
        group.append(x[name])
    column_in = panel_in / (max(x.values()) + 1)
    inner = fit_labels([*design.levels.values()][-1], column_in, inner=True)
    if len(design.levels) == 1:
        return _Columns(x, inner, None, {})
    group_in = column_in * (min(map(len, groups.values())) + _GROUP_GAP / 2)
    return _Columns(x, inner, fit_labels(list(groups), group_in, inner=False), groups)


def _label(axes: Axes, design: Design, columns: _Columns) -> None:
    x, inner = list(columns.x.values()), columns.inner
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    texts = [inner.texts[levels[-1]] for levels in design.conditions.values()]
    axes.set_xticks(x, texts, size=SIZE_PT, **(slant if inner.slanted else {}))
    axes.set_xlim(-0.45, x[-1] + 0.55)
    if columns.outer:
        axes.xaxis.remove_overlapping_locs = False
        middles = [np.mean(group) for group in columns.groups.values()]
        axes.set_xticks(middles, list(columns.outer.texts.values()), minor=True, size=SIZE_PT)
        axes.tick_params("x", which="minor", length=0, pad=72 * inner.height_in + 10)


def _title(result: Comparison, measure: Measure) -> str:
    lines = [f"Channel {measure.channel}"] * bool(measure.channel)
    for test in measure.rows(result.effects).itertuples():
        both = len(result.design.levels) == 2 and test.effect not in result.design.levels
        lines.append(f"{'interaction' if both else test.effect}: {p_text(test.p_adjusted)}")
    return "\n".join(lines)


def _draw_data(axes: Axes, result: Comparison, measure: Measure, x: dict[str, float]) -> float:
    """Draw the points and bars, and return the highest value that the axis must hold."""
    column, key, rng = measure.column, result.design.key, np.random.default_rng(0)
    animals = _spread(measure.rows(result.animals), key, x)

    def placed(table: pd.DataFrame) -> pd.DataFrame:
        values = measure.rows(table).reindex(columns=[key, "animal", column]).dropna()
        return values.merge(animals[[key, "animal", "x", "room"]], on=[key, "animal"])

    movies, tracks, share = placed(result.movies), placed(result.tracks), not measure.unit
    tops = list(movies[column])
    if len(tracks) and not share:
        jittered = tracks["x"] + tracks["room"] * rng.uniform(-0.8, 0.8, len(tracks))
        look: dict[str, Any] = {"ms": 1.6, "mew": 0, "rasterized": len(tracks) > _RASTERIZED_TRACKS}
        top = max([*tops, np.percentile(tracks[column], _TRACK_PERCENTILE)])
        axes.plot(jittered, tracks[column].where(tracks[column] <= top), ".", color="0.78", **look)
        tops.append(top)
    for _, same in animals.sort_values("x").groupby("animal"):
        if len(same) > 1:
            axes.plot(same["x"], same[column], color="0.55", lw=0.5)
    colours = [*result.design.levels.values()][-1]
    for bar in measure.rows(result.groups).itertuples():
        level = result.design.conditions[bar.condition][-1]
        colour = style.COLOURS[colours.index(level) % len(style.COLOURS)]
        ours, theirs = (table[table[key] == bar.condition] for table in (animals, movies))
        if result.unit == "animal":
            axes.plot(theirs["x"], theirs[column], "o", ms=2.4, mew=0.5, mec=colour, mfc="white")
        size = 4.4 if len(ours) <= 10 else 3.2
        axes.plot(ours["x"], ours[column], "o", ms=size, color=colour, mec="white", mew=0.4)
        middle, beside = x[bar.condition], x[bar.condition] + _SPREAD + 0.13
        axes.plot([beside - 0.06, beside + 0.06], [bar.mean] * 2, "k", lw=0.9)
        if bar.n >= LEAST_FOR_INTERVAL:
            ends = np.clip([bar.low, bar.high], 0, 1 if share else None)
            axes.plot([beside] * 2, ends, "k", lw=0.9, solid_capstyle="butt")
            tops.append(ends[1])
        if measure.name == "cotransport_fraction":
            tops.append(chance := ours["cotransport_chance"].mean())
            axes.plot([middle - _SPREAD, middle + _SPREAD], [chance] * 2, "k:", lw=0.9)
    return float(np.nanmax([0, *tops])) or 1.0


def _spread(animals: pd.DataFrame, key: str, x: dict[str, float]) -> pd.DataFrame:
    """Give each animal a narrow column of its own within its condition."""
    animals = animals.sort_values("animal") if animals["animal"].duplicated().any() else animals
    within = animals.groupby(key)
    room = _SPREAD / within["animal"].transform("size")
    left = animals[key].map(x).astype(float) - _SPREAD
    return animals.assign(x=left + room * (2 * within.cumcount() + 1), room=room)


def _brackets(
    result: Comparison, measure: Measure, x: dict[str, float]
) -> list[tuple[int, float, float, str]]:
    """Return each test's tier from 1, ends and text. Brackets that do not meet share a tier."""
    tests = measure.rows(result.statistics)
    if len(tests) > MOST_BRACKETS:  # more would crowd out the data
        tests = tests[tests["significant"]].nsmallest(MOST_BRACKETS, "p_adjusted")
    spans = [(x[test.reference], x[test.condition], test.p_adjusted) for test in tests.itertuples()]
    brackets: list[tuple[int, float, float, str]] = []
    for left, right, p in sorted(spans, key=lambda span: (round(span[1] - span[0], 3), span[0])):
        taken = {tier for tier, start, end, _ in brackets if start <= right and left <= end}
        brackets.append((min(set(range(1, len(taken) + 2)) - taken), left, right, p_text(p)))
    return brackets


def _draw_brackets(
    axes: Axes, brackets: list[tuple[int, float, float, str]], tiers: int, highest: float
) -> None:
    """Stack the brackets above the data, in room that the scale does not reach."""
    step = highest * _BRACKET_IN / _DATA_HEIGHT_IN
    for tier, left, right, text in brackets:
        y = highest + step * (tier - 0.35)
        axes.plot([left, left, right, right], [y - 0.15 * step, y, y, y - 0.15 * step], "k", lw=0.6)
        axes.text((left + right) / 2, y, text, ha="center", va="bottom", size=SIZE_PT - 0.5)
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, highest))
    top = highest + step * (tiers + 0.35)
    axes.set(
        yticks=ticks[ticks <= 1.06 * highest], ylim=(-0.025 * highest, max(top, 1.06 * highest))
    )


def _legend(result: Comparison) -> list[Line2D]:
    unit, intervals = result.unit, (result.groups["n"] >= LEAST_FOR_INTERVAL).any()
    mean = f"Mean of {unit}s" + " and 95% CI" * bool(intervals)
    return [
        marker("Track", ms=1.8, mew=0, color="0.65"),
        *[marker("Movie", ms=2.8, mew=0.5, color="0.25", mfc="white")] * (unit == "animal"),
        marker(unit.capitalize(), ms=4.5, color="0.25"),
        marker(mean, marker="+" if intervals else "_", ms=8, mew=0.9, color="black"),
        *[Line2D([], [], color="k", ls=":", lw=0.9, label="Chance")]
        * (not result.cotransport.empty),
    ]
