"""The precision-recall plot."""

import numpy as np

from faintly.core.scores import Curve
from faintly.report import style


def draw_precision_recall(curve: Curve | None, precision: float, recall: float, kind: str) -> bytes:
    """Draw the curve over all cutoffs, if there are scores, and mark the cutoff that was used."""
    with style.figure(3.6, 3.4) as figure:
        axes = figure.subplots()
        for f1 in (0.2, 0.4, 0.6, 0.8, 0.9):
            recalls = np.linspace(f1 / (2 - f1), 1, 100)
            precisions = f1 * recalls / (2 * recalls - f1)
            axes.plot(recalls, precisions, color="0.88", linewidth=0.6, zorder=0)
            axes.text(1.01, precisions[-1], f"F1 {f1}", color=style.GREY, size=6, va="center")
        if curve is not None and len(curve.thresholds):
            label = f"All cutoffs: average precision {curve.average_precision:.3f}"
            axes.step(curve.recall, curve.precision, where="pre", label=label)
            best = curve.f1.argmax()
            label = f"Best cutoff: F1 {curve.f1[best]:.3f}"
            axes.plot(
                curve.recall[best],
                curve.precision[best],
                "s",
                color=style.BLUE,
                mfc="none",
                label=label,
                clip_on=False,
            )
        label = f"Kept: precision {precision:.3f}, recall {recall:.3f}"
        axes.plot(recall, precision, "o", color=style.VERMILION, ms=4, label=label, clip_on=False)
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(loc="outside lower center", fontsize=7)
        return style.render(figure, kind, dpi=200)
