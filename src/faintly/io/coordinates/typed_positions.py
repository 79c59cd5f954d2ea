"""Positions in CSV or xlsx: typed by hand, or exported by TrackMate, ImageJ or KymoButler."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io.coordinates.conventions import IMAGEJ_TABLE
from faintly.io.images import units
from faintly.io.tables.headers import column_name
from faintly.io.tables.typed_tables import read_table
from faintly.model.arrays import FloatArray

# Every column that a result depends on, so that none can be left as text in silence.
_NUMBERS = (
    *("x", "y", "score", "kept", "frame", "slice", "t", "box_px", "x_corrected", "y_corrected"),
    *("bridged", "length_px", "width_px", "brightness", "pixel_size_um", "interval_s"),
    *("position_z", "position_t"),
)
_LENGTH_UNITS = ("px", "pixel", "pixels", "um", "μm", "micron", "microns", "nm")
_ALIASES = {
    "micrograph": (
        *("movie", "image", "image_name", "micrograph_name", "rlnmicrographname"),
        *("file", "filename", "file_name"),
    ),
    **{
        axis: (
            *(f"{axis}_{ending}" for ending in ("coord", "coordinate", *_LENGTH_UNITS)),
            *(f"rlncoordinate{axis}", f"position_{axis}"),
        )
        for axis in "xy"
    },
    "score": ("confidence", "rlnautopickfigureofmerit"),
    "track": ("track_id", "particle"),
}
_TIME = re.compile(r"(?:position_)?t(?:ime)?(?:_(?:m?s|m?sec|seconds?|min))?")
# Any two of these beside a capital X mark ImageJ's table, also after a spreadsheet has saved it.
_IMAGEJ_COLUMNS = {"", "area", "mean", "slice", "ch", "counter", "intden"}
_GRID_TOLERANCE = 0.05  # of a frame or a pixel


@dataclass(frozen=True)
class Calibration:
    """What turns a table in µm or seconds into pixels and frames."""

    pixel_size_um: float | None = None
    interval_s: float | None = None


def read_typed(path: Path, given: Calibration) -> pd.DataFrame:
    """Return a table with x and y in pixels and frames from 0, unless it is ImageJ's."""
    table = read_table(
        path,
        required=("x", "y"),
        numbers=_NUMBERS,
        aliases=_ALIASES,
        guess_numbers=True,
        subheadings=("x", "y", *_LENGTH_UNITS),
    )
    headings, attrs = table.attrs["headings"], dict[str, object](lines=True)
    unit = _unit(headings["x"])
    if unit != _unit(headings["y"]):
        raise InputError(f"{path}: x and y are in different units. Give both in pixels.")
    if column_name(headings["x"]).startswith("position_x"):
        table = _trackmate_spots(table, unit, headings, path)
    is_imagej = headings["x"] == "X" and (
        headings.get("") == " " or len({*headings} & _IMAGEJ_COLUMNS) > 1
    )
    if "frame" not in table and "slice" in table:
        table["frame"] = table.pop("slice") - 1
    elif "frame" in table and is_imagej:
        table["frame"] -= 1
    elif "frame" not in table:
        table = _with_frames(table, headings, given, path)
    if is_imagej:
        attrs["convention"] = IMAGEJ_TABLE
    if math.isfinite(unit_um := units.micrometres_in(unit)):
        table = in_pixels(table, unit_um, given, path)
    table.attrs = attrs | {"converted": table.attrs.get("converted", False)}
    return table


def in_pixels(table: pd.DataFrame, unit_um: float, given: Calibration, path: Path) -> pd.DataFrame:
    """Turn x and y from a unit of length into pixels, by the table's pixel size or else ours."""
    own = table.reindex(columns=["pixel_size_um"])["pixel_size_um"]
    size_um = own.where(own > 0, given.pixel_size_um or math.nan)
    if size_um.isna().any():
        raise InputError(
            f"{path}: its positions are lengths, not pixels. Give `pixel_size_um`; or from "
            "TrackMate, give the XML file that its Save button writes."
        )
    x, y = (table[axis] * unit_um / size_um for axis in "xy")
    table = table.assign(x=x, y=y, pixel_size_um=size_um)
    table.attrs["converted"] = True
    return table


def read_kymobutler(path: Path, tracks: int, given: Calibration) -> pd.DataFrame:
    """Read a column of times and one of places for each track, as on a kymograph with y at 0.

    They are rows and columns from 1, times the calibration that KymoButler was given, whatever
    the header says. So they lie on a grid, whose steps are that calibration.
    """
    times, places = ([f"{axis}_pixel_{n + 1}" for n in range(tracks)] for axis in "tx")
    wide = read_table(path, required=(times[0], places[0]), numbers={*times, *places})
    t, x = (wide.reindex(columns=names).to_numpy(float).T for names in (times, places))
    track, _ = np.nonzero(seen := np.isfinite(t) | np.isfinite(x))
    interval_s, size_um = _grid(t[seen], given.interval_s), _grid(x[seen], given.pixel_size_um)
    if interval_s is None or size_um is None:
        raise InputError(
            f"{path}: KymoButler's times or places lie on no grid. "
            "Give the `pixel_size_um` and `interval_s` that KymoButler was given."
        )
    frames = np.round(t[seen] / interval_s) - 1
    table = pd.DataFrame({"track": track + 1, "frame": frames, "x": x[seen] / size_um - 1, "y": 0})
    if (size_um, interval_s) == (1, 1):  # what it is given when nothing is known
        return table
    return table.assign(pixel_size_um=size_um, interval_s=interval_s)


def _grid(values: FloatArray, given: float | None) -> float | None:
    """Return the step of which all values are multiples; failing that, the one given."""
    least = float(f"{np.diff(np.unique(np.r_[0, values].round(9))).min(initial=np.inf):.6g}")
    steps = (step for step in (given, least) if step and (values.max(initial=0) / step) < 2**16)
    return next((step for step in steps if _are_whole(values / step)), given)


def _are_whole(values: "FloatArray | pd.Series[float]") -> bool:
    return not (np.abs(values - np.round(values)) > _GRID_TOLERANCE).any()


def _unit(heading: str) -> str:
    """Return the last word of a heading, such as `X (micron)`, if it is a unit."""
    word = column_name(heading).rpartition("_")[2]
    is_known = word in _LENGTH_UNITS or math.isfinite(units.seconds_in(word))
    return "px" if word.startswith("pixel") else word * is_known


def _trackmate_spots(
    table: pd.DataFrame, unit: str, headings: dict[str, str], path: Path
) -> pd.DataFrame:
    if not unit:
        raise InputError(
            f"{path}: does not say whether TrackMate's positions are in pixels or µm. Keep its row "
            "of units, name the columns x_px and y_px or x_um and y_um, or give its XML file."
        )
    if "position_z" in table and table["position_z"].nunique() > 1:
        raise InputError(f"{path}: holds 3D tracks. Track in one plane or in a projection.")
    if "track" in table and (linked := ~table["track"].isin(["", "None", np.nan])).any():
        table = table[linked]
    spots = table.rename(columns={} if "score" in table else {"quality": "score"})
    spots = spots[spots.columns.intersection(["micrograph", "track", "frame", "x", "y", "score"])]
    if "position_t" in table and "frame" in table and (later := table["frame"] > 0).any():
        step = (table["position_t"][later] / table["frame"][later]).median()
        interval_s = units.interval_s(step, _unit(headings["position_t"]))
        # TrackMate calls the step of a movie with no calibration 1 sec.
        if interval_s and (unit, interval_s) != ("px", 1):
            spots = spots.assign(interval_s=interval_s)
    return spots.copy()


def _with_frames(
    table: pd.DataFrame, headings: dict[str, str], given: Calibration, path: Path
) -> pd.DataFrame:
    """Find frames in a column of times. A bare `t` counts frames, unless its steps are not 1."""
    names = [n for n in table if n == "t" or ("track" in table and _TIME.fullmatch(n))]
    if not names or not pd.api.types.is_numeric_dtype(table[names[0]]):
        return table
    table, name = table.copy(), names[0]
    times, unit_s = table.pop(name), units.seconds_in(_unit(headings[name]))
    steps = np.diff(np.unique(times.dropna()))
    step = steps.min() if len(steps) else 1.0
    if math.isnan(unit_s):
        if not (times % 1 > 0).any() and (step == 1 or "track" not in table):
            return table.assign(frame=times)
        if not math.isclose(step, given.interval_s or 0, rel_tol=_GRID_TOLERANCE):
            raise InputError(
                f"{path}: {name} moves in steps of {step:g}, so it may be a time and not a frame's "
                "number. Name it t_s if it is in seconds, or else frame."
            )
        unit_s = 1.0
    times_s = times * unit_s
    # The smallest step has the rounding of two times, which would add up over many frames.
    counts = np.round(steps / step)
    own_s = float(f"{steps.sum() / counts.sum() * unit_s:.6g}") if len(steps) else unit_s
    for interval_s in filter(None, (given.interval_s, own_s)):
        start = np.round(times_s.min() / interval_s)
        if _are_whole(frames := (times_s - times_s.min()) / interval_s):
            return table.assign(frame=frames.round() + start, interval_s=interval_s)
    raise InputError(f"{path}: the times in {name} are not evenly spaced. Add a column frame.")
