"""What picking is asked for, by the command or the function, and its checks."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.io.images.micrographs import check_pixel_size, open_micrograph, read_pixel_size_a
from faintly.io.inputs import expand_glob
from faintly.model.arrays import AnyArray
from faintly.model.length import Length
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import METHODS, PickSettings
from faintly.workflows.pick.sources import held, naming

if TYPE_CHECKING:
    from faintly.workflows.evaluate.labels import Positions

_ASKED_FOR_PIXEL_SIZE = 10
_SURELY_FINE_A = 2.0  # a smaller pixel needs no check, for which a packed file would be decoded
_RANGES = {
    "filter_scale": (0.1, 3),
    "overlap": (0, 1),
    "max_picks": (1, math.inf),
    "threshold": (-math.inf, math.inf),
    "pixel_size_a": (1e-3, math.inf),
    "max_ctf_resolution_a": (1e-3, math.inf),
}


@dataclass(frozen=True, eq=False)
class PickOptions:
    """Everything that changes the picks. A wrong value or combination is refused at once."""

    settings: PickSettings = field(default_factory=PickSettings)
    pixel_size_a: float | None = None
    max_ctf_resolution_a: float | None = None
    references: Path | AnyArray | None = None
    model: Path | None = None
    examples: "Positions | None" = None
    examples_complete: bool = False

    def __post_init__(self) -> None:
        _check_ranges(vars(self) | vars(self.settings))
        _check_method(self.settings, self.references is not None, self.model is not None)
        if self.examples_complete and self.examples is None:
            raise UsageError("`examples_complete` does not apply without `examples`.")
        for path in (self.references, self.examples):
            if isinstance(path, Path) and not any(map(os.path.exists, expand_glob(str(path)))):
                raise UsageError(f"{path}: no such file.")


def _check_ranges(values: dict[str, object]) -> None:
    for name, (low, high) in _RANGES.items():
        value, whole = values[name], name == "max_picks"
        is_number = isinstance(value, Integral if whole else Real) and np.isfinite(value)  # type: ignore[call-overload]
        if value is not None and not (is_number and low <= value <= high):  # type: ignore[operator]
            span = f" from {low:g}" * (low > -math.inf) + f" to {high:g}" * (high < math.inf)
            raise UsageError(f"`{name}` must be a {'whole ' * whole}number{span}, not {value!r}.")


def _check_method(settings: PickSettings, references: bool, model: bool) -> None:
    method = settings.method
    if method not in METHODS:
        raise UsageError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
    fixed = {
        "diameter": settings.diameter is not None,
        "bright": settings.bright,
        "method": method != "auto",
        "filter_scale": settings.filter_scale is not None,
        "references": references,
    }
    for name in filter(fixed.get, fixed if model else ()):
        raise UsageError(f"`{name}` does not apply with `model`, which has its own.")
    if references and method not in ("auto", "template"):
        raise UsageError(f"`references` does not apply to `method='{method}'`.")
    if method == "template" and not references:
        raise UsageError("`method='template'` needs `references`: 2D images or a 3D map.")
    if settings.filter_scale is not None and not method.startswith("dog"):
        raise UsageError(f"`filter_scale` does not apply to `method='{method}'`, only to doglfc.")


def before_ranking(settings: PickSettings) -> PickSettings:
    """Return the settings for picking that is to be ranked: the limits are for the final scores."""
    if settings.threshold is not None and not 0 <= settings.threshold <= 1:
        raise UsageError(
            f"Ranked scores run from 0 to 1, so `threshold` cannot be {settings.threshold:g}."
        )
    return replace(settings, threshold=None, max_picks=None)


def diameter_given(px: object, angstroms: object) -> Length | None:
    """Read a function's `diameter_px` or `diameter_a`: a number, or a pair of them."""
    if px is not None and angstroms is not None:
        raise UsageError("Give `diameter_px` or `diameter_a`, not both.")
    if px is None and angstroms is None:
        return None
    name, given = ("diameter_a", angstroms) if px is None else ("diameter_px", px)
    try:
        text = ":".join(f"{end:f}" for end in np.atleast_1d(np.asarray(given)))
        return Length.parse(text, bare_unit="A" if px is None else "px")
    except (TypeError, ValueError):
        raise UsageError(
            f"`{name}` must be a number above zero or a (low, high) pair, not {given!r}."
        ) from None


def split_by_ctf_fit(
    sources: Sequence[MicrographSource], limit_a: float | None
) -> tuple[list[MicrographSource], dict[str, str]]:
    """Return the micrographs to pick, and why each of the others is skipped."""
    if limit_a is None:
        return list(sources), {}
    fits_a = {s.name: s.ctf_resolution_a for s in sources if s.ctf_resolution_a is not None}
    if sources and not fits_a:
        raise UsageError(
            "`max_ctf_resolution_a` needs the CTF fits, and these micrographs have none. "
            "Give a STAR file such as micrographs_ctf.star, or add CTFFIND's text files."
        )
    poor = sorted(name for name, fit_a in fits_a.items() if fit_a > limit_a)
    skipped = {name: _poor_fit(fits_a[name]) for name in poor}
    return [source for source in sources if source.name not in skipped], skipped


def _poor_fit(fit_a: float) -> str:
    return f"the CTF fits only to {fit_a:.1f} A" if math.isfinite(fit_a) else "the CTF fit failed"


def check_diameter_units(sources: Sequence[MicrographSource], diameter: Length | None) -> None:
    """Refuse a size in ångströms once, where it would fail or mislead on every micrograph."""
    if diameter is None or diameter.unit == "px" or any(s.pixel_size_a for s in sources):
        return
    sizes_a = {}
    for source in sources[:: len(sources) // _ASKED_FOR_PIXEL_SIZE + 1]:
        with suppress(InputError):  # an unreadable one fails later, for its own reason
            sizes_a[source] = None if held(source) else read_pixel_size_a(source.path)
    for source in sorted(sizes_a, key=lambda source: sizes_a[source] or 0)[-1:]:
        try:
            with naming(source.name):
                diameter.middle_px(size_a := sizes_a[source])
                if size_a and size_a > _SURELY_FINE_A:
                    check_pixel_size(source.name, open_micrograph(source.path))
        except InputError as error:
            raise UsageError(str(error)) from None
