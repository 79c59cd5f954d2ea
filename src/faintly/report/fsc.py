"""The plot of Fourier shell correlations."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from faintly.model.arrays import FloatArray
from faintly.report import style


def fsc_figure(
    curves: Mapping[str, FloatArray], size_px: int, pixel_size_a: float | None, title: str
) -> bytes:
    with style.figure(5, 3.2) as figure:
        axes = figure.subplots()
        draw_curves(axes, curves, size_px, pixel_size_a)
        axes.set_title(title, loc="left")
        return style.render(figure, dpi=200)


def draw_curves(
    axes: Axes, curves: Mapping[str, FloatArray], size_px: int, pixel_size_a: float | None
) -> None:
    """Draw named curves, each with a value for every shell of a box of `size_px`."""
    extent, unit = (size_px * pixel_size_a, "Å") if pixel_size_a else (size_px, "px")
    for threshold in (0.5, 0.143, 0):
        axes.axhline(threshold, color=style.GREY, lw=0.5, ls=":" if threshold else "-")
    lines = [axes.plot(values)[0] for values in curves.values()]
    ticks = np.linspace(0, size_px // 2, 7)[1:]
    axes.set_xticks(ticks, [f"{extent / shell:.3g}" for shell in ticks])
    axes.set_yticks([0, 0.143, 0.5, 1], ["0", "0.143", "0.5", "1"])
    axes.set(xlim=(0, size_px // 2), xlabel=f"Resolution ({unit})", ylabel="FSC")
    axes.legend(lines, list(curves), fontsize=7)
