"""Small charts as inline SVG, coloured by the page's classes. They take a millisecond each."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup, escape

from faintly.model.arrays import AnyArray, FloatArray

_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 8, 16, 34
_MOST_DOTS = 1500


@dataclass(frozen=True)
class Axes:
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    width: int
    height: int

    def x(self, values: AnyArray | float) -> FloatArray:
        return np.asarray(np.interp(values, self.x_range, (_LEFT, self.width - _RIGHT)))

    def y(self, values: AnyArray | float) -> FloatArray:
        return np.asarray(np.interp(values, self.y_range, (self.height - _BOTTOM, _TOP)))

    def drawn(self, marks: Iterable[str], label: str, *, counts: bool = False) -> Markup:
        parts = [
            f'<path class="grid" d="M{_LEFT} {self.y(tick):.1f}H{self.width - _RIGHT}"/>'
            f'<text x="{_LEFT - 6}" y="{self.y(tick) + 4:.1f}" text-anchor="end">{tick:,g}</text>'
            for tick in _ticks(*self.y_range, 5)
            if not counts or tick == int(tick)
        ]
        parts += [
            f'<text x="{self.x(tick):.1f}" y="{self.height - 19}" text-anchor="middle">'
            f"{tick:,g}</text>"
            for tick in _ticks(*self.x_range, self.width // 60)
        ]
        return Markup(
            f'<svg class="chart" viewBox="0 0 {self.width} {self.height}" role="img" '
            f'aria-label="{escape(label)}">{"".join([*parts, *marks])}'
            f'<text x="{(self.width + _LEFT) / 2}" y="{self.height - 2}" text-anchor="middle">'
            f"{escape(label)}</text></svg>"
        )


def bins(values: FloatArray, count: int, through: float | None = None) -> FloatArray:
    """Return edges over all but the outliers. One of them lies on `through`, if that is given."""
    ordered = np.sort(values)
    cut = len(ordered) // 500
    ends = [*ordered[[cut, -1 - cut]], *([] if through is None else [through])]
    low, high = float(min(ends)), float(max(ends))
    step, anchor = (high - low) / count or 1.0, low if through is None else through
    first, last = math.floor((low - anchor) / step), math.floor((high - anchor) / step) + 1
    return anchor + step * np.arange(first, last + 1)


def histogram(
    series: Mapping[str, AnyArray],
    label: str,
    *,
    cutoff: float | None = None,
    start: float | None = None,
    size: tuple[int, int] = (360, 170),
) -> Markup:
    """Stack each colour's values. With a cutoff, what lies below it may run off the top."""
    series = {colour: values[np.isfinite(values)] for colour, values in series.items()}
    everything = np.concatenate(list(series.values()))
    if not len(everything):
        return Markup()
    count = int(np.clip(2 * len(everything) ** 0.5, 16, size[0] // 10))
    edges = bins(everything, count, start if cutoff is None else cutoff)
    counts = [np.histogram(v.clip(edges[0], edges[-1]), edges)[0] for v in series.values()]
    tops = np.cumsum(counts, axis=0)
    highest = tops[-1].max()
    if cutoff is not None and counts[0].any():
        highest = min(highest, 2.5 * counts[0].max())
    axes = Axes((edges[0], edges[-1]), (0, highest), *size)
    x, marks = axes.x(edges).tolist(), []
    for colour, top, own in zip(series, tops, counts, strict=True):
        bars = zip(x, x[1:], axes.y(top).tolist(), axes.y(top - own).tolist(), strict=False)
        path = "".join(f"M{a:.1f} {v:.1f}V{u:.1f}H{b - 1:.1f}V{v:.1f}z" for a, b, u, v in bars)
        marks.append(f'<path class="bars {colour}" d="{path}"/>')
    if cutoff is not None:
        marks.append(
            f'<path class="marker" d="M{axes.x(cutoff):.1f} 2V{size[1] - _BOTTOM}"/>'
            f'<text x="{axes.x(cutoff) + 5:.1f}" y="10">cutoff {cutoff:.3g}</text>'
        )
    return axes.drawn(marks, label, counts=True)


def scatter(x: AnyArray, y: AnyArray, label: str, marked: AnyArray) -> Markup:
    """Draw the points that are known, and those `marked` in the second colour."""
    known = np.isfinite(x) & np.isfinite(y)
    if not known.any():
        return Markup()
    y_range = min(float(y[known].min()), 0) * 1.1, max(float(y[known].max()), 0) * 1.1 or 1
    axes, marks = Axes(_padded(x[known]), y_range, 360, 170), []
    for colour, chosen in (("accent", known & ~marked), ("second", known & marked)):
        rows = np.flatnonzero(chosen)[:: int(chosen.sum()) // _MOST_DOTS + 1]
        places = zip(axes.x(x[rows]).tolist(), axes.y(y[rows]).tolist(), strict=True)
        path = "".join(f"M{across:.1f} {down:.1f}h0" for across, down in places)
        width = 6 if len(x) < 300 else 2.5
        marks.append(f'<path class="dots {colour}" stroke-width="{width}" d="{path}"/>')
    return axes.drawn(marks, label)


def _padded(values: AnyArray) -> tuple[float, float]:
    margin = float(np.ptp(values)) / 25 or 0.5
    return float(values.min()) - margin, float(values.max()) + margin


def _ticks(low: float, high: float, most: int) -> list[float]:
    power = 10 ** math.floor(math.log10((high - low) / most))
    step = next(k * power for k in (1, 2, 5, 10, 20) if (high - low) / (k * power) <= most)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
