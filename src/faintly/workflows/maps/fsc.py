"""Load 3D maps, and say how well two of them agree."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faintly.cryo.maps.fsc import crossing_shell, shell_correlation
from faintly.errors import InputError
from faintly.io.atomic import write_bytes, write_text
from faintly.io.images.mrc import read_map
from faintly.io.tables.writing import csv_text
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.particles import SMALLEST_BOX_PX, check_pixel_size
from faintly.store.record import Section
from faintly.store.run import Run
from faintly.workflows.starting import single_run

if TYPE_CHECKING:
    import pandas as pd

MapLike = AnyArray | str | PathLike[str]
THRESHOLDS = (0.5, 0.143)
_RESOLUTION = Section("resolution", dict[str, Any])


@dataclass(frozen=True, eq=False)
class ShellCorrelation:
    """The correlation of two maps in shells 0 to `size_px // 2`."""

    values: FloatArray
    size_px: int
    pixel_size_a: float | None

    def resolution_px(self, threshold: float = 0.143) -> float | None:
        """Return where the curve first falls below `threshold`, or None if it starts there."""
        shell = crossing_shell(self.values, threshold)
        return None if shell is None else self.size_px / shell

    def resolution_a(self, threshold: float = 0.143) -> float | None:
        """Return the same in ångströms, or None if the pixel size is unknown."""
        resolution_px = self.resolution_px(threshold)
        return resolution_px * self.pixel_size_a if resolution_px and self.pixel_size_a else None

    @property
    def columns(self) -> dict[str, AnyArray]:
        shell = np.arange(len(self.values))
        resolution_px = self.size_px / np.where(shell, shell, np.nan)
        pixel_size_a = self.pixel_size_a or np.nan
        return {
            "shell": shell,
            "frequency_per_a": shell / (self.size_px * pixel_size_a),
            "resolution_a": resolution_px * pixel_size_a,
            "resolution_px": resolution_px,
            "fsc": self.values,
        }

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)

    def csv_text(self) -> str:
        decimals = {"frequency_per_a": 5, "resolution_a": 2, "resolution_px": 2, "fsc": 5}
        return csv_text(self.columns, decimals=decimals)

    def summary(self) -> dict[str, Any]:
        return {
            f"fsc_{cut}": {"a": self.resolution_a(cut), "px": self.resolution_px(cut)}
            for cut in THRESHOLDS
        }

    def __str__(self) -> str:
        return "\n".join(f"Resolution at FSC {cut}: {self._said(cut)}" for cut in THRESHOLDS)

    def _said(self, threshold: float) -> str:
        resolution_px = self.resolution_px(threshold)
        if resolution_px is None:
            return "none, as the maps do not agree even in their coarsest shells"
        scale, unit = (self.pixel_size_a, "Å") if self.pixel_size_a else (1, "px")
        at_limit = resolution_px <= self.size_px / (self.size_px // 2)
        return f"{resolution_px * scale:.1f} {unit}" + " (the limit of the sampling)" * at_limit


def fsc(first: MapLike, second: MapLike, *, pixel_size_a: float | None = None) -> ShellCorrelation:
    """Return the Fourier shell correlation of two maps.

    Parameters
    ----------
    first, second
        (z, y, x) cubes of one size, or MRC or SPIDER files.
    pixel_size_a
        Ångströms per voxel, in place of the headers'.

    Returns
    -------
    A `ShellCorrelation`. Its `table` has a row for each `shell`, with `frequency_per_a`,
    `resolution_a`, `resolution_px` and `fsc`. `resolution_a(0.143)` and `resolution_px(0.143)` say
    where the curve first falls below a threshold.

    Examples
    --------
    >>> volume = np.random.default_rng(0).normal(size=(32, 32, 32))
    >>> faintly.fsc(volume, volume, pixel_size_a=2).resolution_a(0.143)
    4.0
    """
    check_pixel_size(pixel_size_a)
    (one, size_one), (two, size_two) = load_map(first, "first"), load_map(second, "second")
    names = f"{_name(first, 'first')} and {_name(second, 'second')}"
    if one.shape != two.shape:
        raise InputError(f"{names}: their boxes differ, at {len(one)} and {len(two)} voxels.")
    if not pixel_size_a and size_one and size_two and abs(size_one / size_two - 1) > 0.002:
        raise InputError(
            f"{names}: their voxel sizes differ, at {size_one:g} and {size_two:g} Å. "
            "If a header is wrong, give `pixel_size_a`."
        )
    values = shell_correlation(one, two)
    return ShellCorrelation(values, len(one), pixel_size_a or size_one or size_two)


def fsc_run(
    first: Path, second: Path, folder: Path, curve: ShellCorrelation, *, overwrite: bool
) -> None:
    """Write the curve of two maps as fsc.csv and fsc.png."""
    settings = {"pixel_size_a": curve.pixel_size_a}
    with single_run(folder, "fsc", settings, [first, second], overwrite) as run:
        write_correlation(run, curve, f"{first.name} and {second.name}")


def write_correlation(run: Run, curve: ShellCorrelation, title: str) -> None:
    """Write fsc.csv and fsc.png, and note the resolutions in run.json."""
    from faintly.report.fsc import fsc_figure

    write_text(run.output("fsc.csv"), curve.csv_text())
    picture = fsc_figure({title: curve.values}, curve.size_px, curve.pixel_size_a, str(curve))
    write_bytes(run.output("fsc.png"), picture)
    run.write(_RESOLUTION, curve.summary())


def load_map(given: MapLike, role: str) -> tuple[FloatArray, float | None]:
    """Return a sound float32 cube, and its voxel size where a file gives one."""
    if isinstance(given, str | PathLike):
        volume, voxel_size_a = read_map(Path(given))
    else:
        volume, voxel_size_a = np.asarray(given, np.float32), None
    name = _name(given, role)
    if volume.ndim != 3 or len(set(volume.shape)) > 1 or len(volume) < SMALLEST_BOX_PX:
        shape = " x ".join(map(str, volume.shape[::-1]))
        raise InputError(f"{name}: is {shape}, not a cube of {SMALLEST_BOX_PX} voxels or more.")
    if not np.isfinite(volume).all():
        raise InputError(f"{name}: holds voxels that are NaN or infinite.")
    if volume.min() == volume.max():
        raise InputError(f"{name}: is blank.")
    return volume, voxel_size_a


def _name(given: MapLike, role: str) -> str:
    return str(given) if isinstance(given, str | PathLike) else f"the {role} map"
