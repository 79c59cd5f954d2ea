"""2D classes, and where each particle lies in its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Alignment:
    """Each particle's class, from 0, and its pose there in RELION's convention.

    `psi_deg` turns the class into the particle, and `origin_px` (n, 2) is the x and y that centre
    the particle. `probability` is that of the class.
    """

    member_of: IntArray
    psi_deg: FloatArray
    origin_px: FloatArray
    probability: FloatArray

    @classmethod
    def empty(cls, count: int) -> "Alignment":
        return cls(np.zeros(count, np.intp), np.zeros(count), np.zeros((count, 2)), np.zeros(count))


@dataclass(frozen=True, eq=False)
class Classes:
    """(k, size, size) averages, best first, so that a class's number is its index plus 1.

    `resolution_px` is in the averages' pixels, and NaN where the halves do not agree at all.
    `reason` says what is wrong with a class, or is empty. `kept` has the user's choices in it.
    Averages are `dark` if the particles were.
    """

    averages: FloatArray
    pixel_size_a: float | None
    count: IntArray
    resolution_px: FloatArray
    reason: tuple[str, ...]
    kept: BoolArray
    dark: bool = False

    def columns(self) -> dict[str, Any]:
        """Return the columns of classes.csv."""
        return {
            "class_number": np.arange(1, len(self.count) + 1),
            "count": self.count,
            "resolution_a": (self.resolution_px * (self.pixel_size_a or np.nan)).round(2),
            "resolution_px": self.resolution_px.round(2),
            "verdict": ["bad" if reason else "good" for reason in self.reason],
            "reason": list(self.reason),
            "kept": self.kept,
        }

    def grey(self) -> AnyArray:
        """Return the averages as bytes on one scale, so that ice looks as glaring as it is."""
        good = np.array([not reason for reason in self.reason])
        shown = self.averages[good] if good.any() else self.averages
        low, high = np.median(np.percentile(shown, [0.1, 99.9], axis=(1, 2)), axis=1)
        scaled = (self.averages - low) / ((high - low) or 1)
        return np.clip(20 + 210 * scaled, 0, 255).astype(np.uint8)
