"""Lengths as users type them: 200A, 108px, 1.2um, 180:220A."""

import re
from dataclasses import dataclass
from typing import Literal

from faintly.errors import InputError, UsageError

Unit = Literal["px", "A", "um"]

_ANGSTROMS = {"A": 1.0, "um": 1e4}
_SPELLINGS: dict[str, tuple[Unit, float]] = {
    **dict.fromkeys(("px", "pix", "pixel", "pixels"), ("px", 1.0)),
    **dict.fromkeys(("a", "å", "ang", "angstrom", "angstroms"), ("A", 1.0)),
    **dict.fromkeys(("um", "μm", "micron", "microns"), ("um", 1.0)),
    "nm": ("A", 10.0),
}
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_TYPED = re.compile(rf"\s*{_NUMBER}\s*(?:(\w*?)\s*[:-]\s*{_NUMBER}\s*)?([^\W\d]*)\s*")


@dataclass(frozen=True)
class Length:
    """One length, or a range where `low` is less than `high`."""

    low: float
    high: float
    unit: Unit

    @classmethod
    def parse(cls, text: str, *, bare_unit: Unit) -> "Length":
        """Read a typed length. A bare number is in `bare_unit`."""
        match = _TYPED.fullmatch(text.casefold())
        if match is None or match[2] not in (None, "", match[4]):
            raise UsageError(f"'{text}' is not a length. Write it as 108px, 200A or 1.2um.")
        if match[4] and match[4] not in _SPELLINGS:
            raise UsageError(f"'{text}' has an unknown unit. Use px, A, nm or um.")
        unit, factor = _SPELLINGS.get(match[4], (bare_unit, 1.0))
        low, high = float(match[1]) * factor, float(match[3] or match[1]) * factor
        if not 0 < low <= high:
            raise UsageError(f"'{text}' must be above zero, with the smaller end of a range first.")
        return cls(low, high, unit)

    def to_px(
        self, pixel_size: float | None, pixel_unit: Literal["A", "um"]
    ) -> tuple[float, float]:
        """Return both ends in pixels, given the size of a pixel in `pixel_unit`."""
        if self.unit == "px":
            return self.low, self.high
        if pixel_size is None:
            raise InputError(
                f"The pixel size is unknown, so {self} cannot be turned into pixels. "
                f"Give `pixel_size_{pixel_unit.lower()}`, or a length in pixels such as 100px."
            )
        factor = _ANGSTROMS[self.unit] / (pixel_size * _ANGSTROMS[pixel_unit])
        return self.low * factor, self.high * factor

    def middle_px(self, pixel_size_a: float | None) -> float:
        """Return the middle of the range in a micrograph's pixels."""
        return sum(self.to_px(pixel_size_a, "A")) / 2

    def scaled(self, factor: float) -> "Length":
        """Return the middle of the range times `factor`, to three figures."""
        value = float(f"{(self.low + self.high) / 2 * factor:.3g}")
        return Length(value, value, self.unit)

    def __str__(self) -> str:
        span = f"{self.low:g}" if self.low == self.high else f"{self.low:g}:{self.high:g}"
        return span + self.unit
