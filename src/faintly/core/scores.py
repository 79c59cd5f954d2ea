"""Precision and recall, at one cutoff and at all of them."""

from dataclasses import dataclass

import numpy as np

from faintly.model.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision and recall of everything that scores at least each threshold, strictest first."""

    thresholds: FloatArray
    precision: FloatArray
    recall: FloatArray

    @property
    def average_precision(self) -> float:
        """The sum of the precision at each hit, over the number of labels."""
        return float(self.precision @ np.diff(self.recall, prepend=0))

    @property
    def f1(self) -> FloatArray:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / np.where(total > 0, total, 1)


def precision_recall(scores: FloatArray, hits: BoolArray, labels: int) -> Curve:
    """Equal scores pass a threshold together, so the order of the rows never matters."""
    thresholds, level = np.unique(-scores, return_inverse=True)
    found = np.cumsum(np.bincount(level, minlength=len(thresholds)))
    correct = np.cumsum(np.bincount(level, hits, minlength=len(thresholds)))
    return Curve(-thresholds, correct / found, correct / max(labels, 1))


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
