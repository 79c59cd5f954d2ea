"""The charts of a detect or track run: distributions, and courses over time and distance."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from faintly.model.arrays import AnyArray
from faintly.model.comparison import UNITS
from faintly.report import charts
from faintly.report import page as p

_DISTRIBUTED = {
    "speed": "Speed while running",
    "run_length": "Run length",
    "pause_duration": "Pause duration",
    "pauses": "Pauses",
    "reversals": "Reversals",
    "length": "Object length",
}
_WAYS = {"accent": "anterograde", "second": "retrograde"}
_MOST_LINES, _MOST_STEPS = 100, 200
_SIZE = (360, 170)

Line = tuple[AnyArray, AnyArray]


def with_unit(table: pd.DataFrame, measure: str) -> tuple[str, str]:
    """Choose a measure's calibrated column, unless that would leave some values out."""
    (real, unit), (bare, bare_unit) = ((f"{measure}_{end}", text) for end, text in UNITS[measure])
    whole = table[real].notna().any() and table[real].count() == table[bare].count()
    return (real, unit) if whole else (bare, bare_unit)


def ways_known(movies: pd.DataFrame, measure: str) -> list[str]:
    """Name a measure for each direction, and for neither where some row has no direction."""
    ending = UNITS[measure][1][0]
    directed = movies[[f"{way}_{measure}_{ending}" for way in _WAYS.values()]].notna().any(axis=1)
    undirected = movies[f"{measure}_{ending}"].notna() & ~directed
    names = [f"{way}_{measure}" for way in _WAYS.values()] if directed.any() else []
    return names + [measure] * bool(undirected.any() or not names)


def distributions(tracks: pd.DataFrame) -> Markup:
    cards = []
    for measure, title in _DISTRIBUTED.items():
        rows = tracks if measure == "length" else tracks[tracks["motile"] == 1]
        column, unit = with_unit(rows, measure)
        way = rows["direction"].replace("", "no direction")
        ways = {
            c: name for c, name in (_WAYS | {"muted": "no direction"}).items() if name in set(way)
        }
        series = {c: rows[column][way == name].to_numpy(float) for c, name in ways.items()}
        if ways.keys() <= {"muted"}:
            ways, series = {}, {"accent": rows[column].to_numpy(float)}
        chart = charts.histogram(series, unit, start=0)
        cards.append(p.card(p.titled(title, chart, p.keys(**ways))))
    return p.columns(cards, 3)


def over_time(courses: Sequence[pd.DataFrame], phases: pd.DataFrame | None) -> Markup:
    """Plot each movie's bins of time, over any phases."""
    timed = all(course["end_s"].notna().all() for course in courses)
    ends = ["start_s", "end_s"] if timed else ["start_frame", "end_frame"]
    bands = (
        {}
        if phases is None
        else dict(phases.groupby("phase", sort=False)[ends].median().iterrows())
    )
    return _courses(courses, ends, "Time (s)" if timed else "Frame", bands)


def over_distance(bins: Sequence[pd.DataFrame]) -> Markup:
    unit = "um" if all(table["end_um"].notna().all() for table in bins) else "px"
    label = f"Distance from the cell body ({unit.replace('u', 'µ')})"
    # A last bin with only a stub of axon in it would show a fall that is not there.
    bins = [t[t["axon_length_px"] >= (t["end_px"] - t["start_px"]) / 4] for t in bins]
    return _courses(bins, [f"start_{unit}", f"end_{unit}"], label, {})


def _courses(
    tables: Sequence[pd.DataFrame], ends: list[str], label: str, bands: Mapping[str, pd.Series]
) -> Markup:
    if not (tables := [table for table in tables[:_MOST_LINES] if len(table) > 1]):
        return p.NOTHING
    pooled, panels = pd.concat(tables), {}
    for measure in ("flux", "speed"):
        names = ways_known(pooled, measure)
        # One axis needs one unit: that which suits every movie.
        column, unit = with_unit(pooled, measure)
        ways = [name.removesuffix(measure) for name in names]
        panels[f"{measure.capitalize()} ({unit})"] = {
            way + column: way.rstrip("_") or "either way" for way in ways
        }
    panels["Share of the objects"] = {"motile_fraction": "motile", "moving_fraction": "running"}
    cards, middles = [], [table[ends].mean(axis=1).to_numpy() for table in tables]
    for title, columns in panels.items():
        colours = dict(zip((*_WAYS, "muted"), columns, strict=False))
        lines = {
            colour: [(x, t[column].to_numpy(float)) for x, t in zip(middles, tables, strict=True)]
            for colour, column in colours.items()
        }
        chart = _traces(lines, label, (0, 0), float(pooled[ends[1]].max()), bands, mean=True)
        keys = p.keys(**{colour: columns[column] for colour, column in colours.items()})
        cards.append(p.card(p.titled(title, chart, keys)))
    return p.columns(cards, 3)


def steadiness(frames: Sequence[pd.DataFrame], *, drift: bool) -> Markup:
    panels = {f"Drift in {a} (px)": (f"drift_{a}_px", (-1, 1)) for a in "xy" if drift}
    panels["Signal, relative to the first frame"] = ("bleaching", (0, 1))
    frames, cards = [table for table in frames[:_MOST_LINES] if len(table) > 1], []
    for title, (column, span) in panels.items() if frames else ():
        lines = [(table["frame"].to_numpy(), table[column].to_numpy()) for table in frames]
        chart = _traces({"accent": lines}, "Frame", span, max(map(len, frames)) - 1, {})
        cards.append(p.card(p.titled(title, chart)))
    return p.columns(cards, 3)


def _traces(
    series: Mapping[str, list[Line]],
    label: str,
    including: tuple[float, float],
    x_end: float,
    bands: Mapping[str, pd.Series],
    *,
    mean: bool = False,
) -> Markup:
    """Draw each colour's lines over named bands. The y axis reaches over `including` at least."""
    values = np.concatenate([y for lines in series.values() for _, y in lines])
    if not len(values := values[np.isfinite(values)]):
        return p.NOTHING
    low, high = min(values.min(), including[0]), max(1.05 * values.max(), including[1])
    axes, marks = charts.Axes((0, x_end or 1), (low, high if high > low else 1), *_SIZE), []
    for name, ends in bands.items():
        left, right = axes.x(ends.to_numpy()) + np.array([1, -1])
        bottom, top = axes.y(np.array(axes.y_range))
        marks.append(
            f'<path opacity=".12" d="M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}z"/>'
            f'<text x="{(left + right) / 2:.1f}" y="10" text-anchor="middle">{escape(name)}</text>'
        )
    for colour, lines in series.items():
        averaged = mean and len(lines) > 1
        opacity = max(len(lines) ** -0.4, 0.2) / (1 + averaged)
        marks += [_trace(axes, line, colour, f"opacity:{opacity:.2f}") for line in lines]
        marks += [_trace(axes, _mean(lines), colour, "stroke-width:3")] if averaged else []
    return axes.drawn(marks, label)


def _mean(lines: list[Line]) -> Line:
    """Average for as long as half of the lines last."""
    x = sorted((x for x, _ in lines), key=np.max)[len(lines) // 2]
    resampled = pd.DataFrame([np.interp(x, *line, right=np.nan) for line in lines])
    return x, resampled.mean().to_numpy()


def _trace(axes: charts.Axes, line: Line, colour: str, style: str) -> str:
    """Draw a line, broken where it has no value."""
    x, y = (values[:: math.ceil(len(values) / _MOST_STEPS)] for values in line)
    known = np.isfinite(y)
    moves = np.where(np.append(False, known[:-1]), "L", "M")[known]
    places = zip(moves, axes.x(x[known]).tolist(), axes.y(y[known]).tolist(), strict=True)
    path = "".join(f"{move}{across:.1f} {down:.1f}h0" for move, across, down in places)
    return f'<path class="trace {colour}" stroke-linecap="round" style="{style}" d="{path}"/>'
