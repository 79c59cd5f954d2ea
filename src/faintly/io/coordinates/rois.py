"""ImageJ selections, as .roi files and RoiSet.zip.

For lines and points, ImageJ's whole numbers are the centres of pixels, as ours are.
"""

import io
import logging
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.coordinates.conventions import IMAGEJ_POINTS
from faintly.model.arrays import FloatArray

logging.getLogger("roifile").addHandler(logging.NullHandler())

_LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE)
_TRACK_NAME = re.compile(r"track-(.+)")


def read_lines(path: Path | str) -> dict[str, FloatArray]:
    """Return each straight, segmented or freehand line as (n, 2) x and y, in the order drawn."""
    path, lines = Path(path), dict[str, FloatArray]()
    for name, roi, points in _read(path, _LINES, "a line. Draw axons with a line tool"):
        if len(np.unique(points, axis=0)) < 2:
            raise InputError(f"{path}: the line {name} has no length.")
        lines[f"{name}-{len(lines) + 1}" if name in lines else name] = (
            _spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points
        )
    return lines


def read_points(path: Path) -> pd.DataFrame:
    """Return point selections, and their tracks where named `track-N`.

    A point has either a `frame`, or a `plane`: its index in the whole stack, and otherwise -1.
    """
    tables = []
    for name, roi, points in _read(path, (ROI_TYPE.POINT,), "a point. Use the multi-point tool"):
        frame, own = roi.t_position or roi.z_position, roi.counter_positions
        planes = own.astype(int) if own is not None and own.any() else roi.position
        named = _TRACK_NAME.fullmatch(name)
        table = pd.DataFrame(points, columns=["x", "y"])
        tables.append(table.assign(frame=frame, plane=planes, track=named[1] if named else ""))
    table = pd.concat(tables, ignore_index=True)
    if not table[["frame", "plane"]].any(axis=None):
        return table[["x", "y"]]
    table["plane"] -= 1
    table["frame"] = table["plane"].where(table["plane"] >= 0, (table["frame"] - 1).clip(lower=0))
    table = table if (table["track"] != "").all() else table.drop(columns="track")
    table.attrs["convention"] = IMAGEJ_POINTS
    return table


def line_rois(lines: Mapping[str, FloatArray]) -> bytes:
    """Return a RoiSet.zip with a segmented line for each (n, 2) array of x and y."""
    return _roi_set(_roi(name, points, ROI_TYPE.POLYLINE) for name, points in lines.items())


def track_rois(tracks: pd.DataFrame) -> bytes:
    """Return a RoiSet.zip with a multi-point selection for each track.

    The column `plane` has each point's index in the whole stack, from 0.
    """
    selections, points, planes = [], tracks[["x", "y"]].to_numpy(), tracks["plane"].to_numpy("u4")
    for track, rows in tracks.groupby("track").indices.items():
        roi = _roi(f"track-{track}", points[rows], ROI_TYPE.POINT)
        roi.counters = np.zeros(len(rows), np.uint8)
        roi.counter_positions = planes[rows] + 1
        selections.append(roi)
    return _roi_set(selections)


def _roi(name: str, points: FloatArray, kind: ROI_TYPE) -> ImagejRoi:
    roi = ImagejRoi.frompoints(np.asarray(points, np.float32), name=name)
    roi.roitype, roi.version = kind, 227
    return roi


def _roi_set(selections: Iterable[ImagejRoi]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for roi in selections:
            member = zipfile.ZipInfo(re.sub(r"[/\\]", "_", roi.name) + ".roi")  # undated
            archive.writestr(member, roi.tobytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _read(
    path: Path, kinds: tuple[ROI_TYPE, ...], wanted: str
) -> list[tuple[str, ImagejRoi, FloatArray]]:
    limits.check_count(path, files.check_file(path), limits.MAX_PACKED_BYTES, "bytes")
    selections = list[tuple[str, ImagejRoi, FloatArray]]()
    with files.reading(path, "ImageJ selections"):
        for stem, content in _members(path):
            roi = ImagejRoi.frombytes(content)
            name = roi.name or stem
            if roi.roitype not in kinds:
                raise InputError(f"{path}: {name} is a {roi.roitype.name.lower()}, not {wanted}.")
            points = np.array(roi.coordinates(), dtype=np.float32)
            if not (np.abs(points) < 2 * limits.MAX_SIDE_PX).all():
                raise InputError(f"{path}: {name} has points far outside any image.")
            selections.append((name, roi, points.astype(np.float64)))
    if not selections:
        raise InputError(f"{path}: holds no ImageJ selections.")
    return selections


def _members(path: Path) -> list[tuple[str, bytes]]:
    if path.suffix.lower() != ".zip":
        return [(path.stem, path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        limits.check_archive(path, archive.infolist())
        names = (name for name in archive.namelist() if name.lower().endswith(".roi"))
        return [(Path(n).stem, archive.read(n)) for n in names if not Path(n).name.startswith(".")]


def _spline(knots: FloatArray) -> FloatArray:
    """Follow the curve that Fit Spline shows: the file stores only its knots."""
    from scipy.interpolate import CubicSpline

    knots = knots[np.r_[True, np.diff(knots, axis=0).any(axis=1)]]
    steps = np.hypot(*np.diff(knots, axis=0).T)
    along = np.r_[0, np.cumsum(np.sqrt(steps))]
    samples = np.linspace(0, along[-1], max(len(knots), int(steps.sum() / 2)))
    return CubicSpline(along, knots, bc_type="natural")(samples)
