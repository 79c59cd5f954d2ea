"""Units of length and time as image files spell them."""

import math

_MICROMETRES = {
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("å", "a", "\\u00c5", "\\u212b", "angstrom"), 1e-4),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("us", "μs", "\\u00b5s", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}
# No microscope's pixel is this large. A screen's or a printer's dot is, from 300 dpi down.
_LARGEST_PIXEL_UM = 80.0


def pixel_size_um(value: object, unit: object) -> float | None:
    """Return None where the unit is no length ("pixel"), or the value cannot be a pixel size."""
    size_um = _positive(value, micrometres_in(unit))
    return size_um if size_um and size_um < _LARGEST_PIXEL_UM else None


def known_size(size_a: float) -> float | None:
    """Return a pixel size in ångströms. Programs that do not know it write 0 or exactly 1."""
    size_a = float(f"{size_a:.7g}")
    return size_a if 1e-3 < size_a < 1e6 and size_a != 1 else None


def interval_s(value: object, unit: object) -> float | None:
    return _positive(value, seconds_in(unit))


def micrometres_in(unit: object) -> float:
    """Return NaN where the unit is no length ("pixel")."""
    return _factor(_MICROMETRES, unit)


def seconds_in(unit: object) -> float:
    """Return NaN where the unit is no time ("frame")."""
    return _factor(_SECONDS, unit)


def _factor(factors: dict[str, float], unit: object) -> float:
    name = str(unit).strip().casefold()
    return factors.get(name, factors.get(name.removesuffix("s"), math.nan))


def _positive(value: object, factor: float) -> float | None:
    try:
        scaled = float(value) * factor  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return float(f"{scaled:.9g}") if 0 < scaled < math.inf else None
