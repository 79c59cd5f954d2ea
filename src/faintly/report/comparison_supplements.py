"""A comparison's further figures: against the thresholds, and against distance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from faintly.model.comparison import Comparison, Measure
from faintly.report import style
from faintly.report.comparison import KINDS, PAGE_WIDTH_IN, finished, marker, open_figure
from faintly.report.comparison_labels import LINE_IN, SIZE_PT, wrapped

_MOST_ACROSS = 4
_MOST_FOREST_ROWS = 12  # the table has every pair
_FOREST_IN, _PROFILE_IN = 2.6, 1.9
_DASHES = ("-", "--", ":")


def sensitivity_figure(result: Comparison, kinds: tuple[str, ...] = KINDS) -> dict[str, bytes]:
    """Draw each primary measure's difference under every pair of thresholds that was tried."""
    measures = [measure for measure in result.measures if measure.primary]
    across, each = _shape(measures)
    pairs = list(result.sensitivity.groupby(["reference", "condition"], sort=False))
    pairs = pairs[: max(_MOST_FOREST_ROWS // each, 1)]
    with open_figure(result) as figure:
        grid = figure.subplots(len(pairs) * each, across, squeeze=False)
        height_in = _FOREST_IN * len(grid)
        for block, ((reference, condition), table) in zip(
            grid.reshape(len(pairs), -1), pairs, strict=True
        ):
            for axes, measure in zip(block, measures, strict=False):
                _forest(axes, measure.rows(table))
                axes.set_xlabel(_axis_label(measure), size=SIZE_PT)
            for axes in block[len(measures) :]:
                axes.remove()
            title = wrapped(f"{condition}  −  {reference}", PAGE_WIDTH_IN - 1.4, break_words=True)
            block[0].set_title(title, loc="left", size=SIZE_PT)
            height_in += LINE_IN * title.count("\n")
        for axes in grid[:, 0]:
            axes.set_ylabel("Thresholds: motile, pause")
        legend = [
            marker("Adjusted P < 0.05", color="black"),
            marker("Not significant", color="black", mfc="white"),
            marker("Thresholds used", color=style.VERMILION),
            Line2D([], [], color="black", lw=0.8, label="95% CI"),
        ]
        return finished(figure, height_in, legend, kinds)


def distance_figure(result: Comparison, kinds: tuple[str, ...] = KINDS) -> dict[str, bytes]:
    """Draw the primary measures, flux and density against distance from the cell body."""
    names = ("flux", "density")
    measures = [m for m in result.measures if m.primary or m.name.endswith(names)]
    (across, down), unit = _shape(measures), "um" if "start_um" in result.distances else "px"
    table = result.distances.assign(
        at=result.distances[[f"start_{unit}", f"end_{unit}"]].mean(axis=1)
    )
    with open_figure(result) as figure:
        for index, measure in enumerate(measures):
            axes, own = figure.add_subplot(down, across, index + 1), measure.rows(table)
            for number, name in enumerate(result.conditions):
                bins = own[own[result.design.key] == name].groupby("at")[measure.column]
                mean, error = bins.mean(), bins.sem()
                dashes, colour = divmod(number, len(style.COLOURS))
                look: dict[str, Any] = {
                    "color": style.COLOURS[colour],
                    "ls": _DASHES[dashes % len(_DASHES)],
                }
                axes.plot(mean.index, mean, marker="o", ms=2.5, lw=0.9, **look)
                axes.fill_between(mean.index, mean - error, mean + error, alpha=0.2, lw=0, **look)
            axes.set(xlabel=f"Distance ({unit.replace('u', 'µ')})", ylabel=_axis_label(measure))
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        lines = axes.get_lines()
        for line, name in zip(lines, result.conditions, strict=True):
            # After a space, as a legend hides a label that begins with an underscore.
            line.set_label(wrapped(f" {name}", PAGE_WIDTH_IN - 0.8, break_words=True))
        band = Line2D([], [], color="0.85", lw=6, label=f"Mean of {result.unit}s ± s.e.m.")
        return finished(figure, _PROFILE_IN * down, [*lines, band], kinds)


def _shape(measures: list[Measure]) -> tuple[int, int]:
    """Return how many panels go across and down."""
    down = -(-len(measures) // _MOST_ACROSS)
    return -(-len(measures) // down), down


def _axis_label(measure: Measure) -> str:
    return measure.axis_label + f"\nchannel {measure.channel}" * bool(measure.channel)


def _forest(axes: Axes, table: pd.DataFrame) -> None:
    y = -(np.arange(len(table)) + 0.5 * pd.factorize(table["motile"])[0])
    colours = np.where(table["used"], style.VERMILION, "black").tolist()
    axes.axvline(0, color="0.7", lw=0.6, zorder=0)
    axes.hlines(y, table["difference_low"], table["difference_high"], colours, lw=0.8, zorder=1)
    fills = np.where(table["significant"], colours, "white")
    axes.scatter(table["difference"], y, 14, fills, edgecolors=colours, linewidths=0.8, zorder=2)
    # Ticks are slow to draw, so only the first column has them.
    labelled = slice(None if axes.get_subplotspec().is_first_col() else 0)  # type: ignore[union-attr]
    axes.set_yticks(y[labelled], (table["motile"] + ", " + table["pause"])[labelled], size=SIZE_PT)
    axes.set_ylim(y.min() - 0.7, 0.7)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
