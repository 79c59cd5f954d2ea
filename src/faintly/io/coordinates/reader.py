"""One reader for picks, spots, tracks and labels, whichever program wrote them."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io import files
from faintly.io.coordinates import pick_files
from faintly.io.coordinates.named_images import NamedImages
from faintly.io.inputs import expand_glob
from faintly.io.relion.axes import relion_flips, relion_y
from faintly.io.tables.typed_tables import WORKBOOKS, read_table

# Every column that a result depends on, so that none can be left as text in silence.
_NUMBERS = (
    *("x", "y", "score", "kept", "frame", "slice", "box_px", "x_corrected", "y_corrected"),
    *("bridged", "length_px", "width_px", "brightness", "pixel_size_um", "interval_s"),
)
_ALIASES = {
    "micrograph": (
        *("movie", "image", "image_name", "micrograph_name", "rlnmicrographname"),
        *("file", "filename", "file_name"),
    ),
    **{
        axis: (
            f"{axis}_px",
            f"{axis}_pixels",
            f"{axis}_coord",
            f"{axis}_coordinate",
            f"rlncoordinate{axis}",
        )
        for axis in "xy"
    },
    "score": ("confidence", "rlnautopickfigureofmerit"),
    "frame": ("t",),
    "track": ("track_id", "particle"),
}
_IN_FOLDERS = (".star", ".box", ".cbox", ".coord", ".spi", ".xml", ".roi", ".csv", ".txt", ".zip")
_RUN_TABLES = ("picks.csv", "tracks.csv", "spots.csv")
_PURPOSE = re.compile(r"[_.-](?:autopick|manualpick|automatch|picks|coords|labels|truth|tracks)$")


def read_as_written(path: Path | str) -> pd.DataFrame:
    """Read with no flip. `attrs` tells whether the file is RELION's, and if it `named` its images.

    A file that names no image belongs to the one whose name it shares.
    """
    paths = coordinate_files(Path(path))
    tables = [_checked(table, file) for file in paths if (table := _read(file)) is not None]
    if not tables:
        raise InputError(f"{path}: has no particle coordinates (no column rlnCoordinateX).")
    kinds = {("frame" in table, "track" in table) for table in tables if len(table)}
    if len(kinds) > 1:
        raise InputError(f"{path}: mixes picks, spots and tracks. Give files of one kind.")
    table = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    if "kept" in table:
        table["kept"] = table["kept"].fillna(1).astype(bool)
    table.attrs = {
        "relion": files.suffix(paths[0]) == ".star",
        "named": len(tables) > 1 or tables[0].attrs["named"],
        "without_rows": [name for table in tables for name in table.attrs["without_rows"]],
    }
    return table


def across_relion(table: pd.DataFrame, images: NamedImages) -> pd.DataFrame:
    """Turn RELION's y into ours, or ours into RELION's."""
    y = table["y"].to_numpy(copy=True)
    for name, rows in table.groupby("micrograph").indices.items():
        if relion_flips(full_name := images.full_name(str(name))):
            height_px, _ = images.shape(str(name), "because RELION reads a TIFF upside down")
            y[rows] = relion_y(y[rows], full_name, height_px)
    return table.assign(y=y)


def coordinate_files(path: Path) -> list[Path]:
    if (path / "run.json").is_file():
        tables = [path / name for name in _RUN_TABLES if (path / name).is_file()]
        if not tables:
            raise InputError(f"{path}: is a run with no picks, spots or tracks. Let it finish.")
        return tables[:1]
    for index in ("autopick.star", "manualpick.star"):
        if (path / index).is_file():
            return [path / index]
    named = path.rglob("*") if path.is_dir() else map(Path, expand_glob(str(path)))
    paths = sorted(
        (p for p in named if p == path or not p.name.startswith(".")), key=files.natural_key
    )
    if path.is_dir():
        paths = [p for p in paths if p.suffix.lower() in _IN_FOLDERS and p.is_file()]
        paths = [p for p in paths if not p.name.startswith("coords_suffix")]
        paths = [p for p in paths if p.suffix.lower() not in (".txt", ".zip")] or paths  # notes
    kinds = sorted({p.suffix.lower() for p in paths})
    if len(kinds) > 1:
        raise InputError(f"{path}: has {' and '.join(kinds)} files. Quote a glob: '*{kinds[0]}'.")
    if not paths:
        raise InputError(f"{path}: holds no files of coordinates.")
    return paths


def _read(path: Path) -> pd.DataFrame | None:
    match path.suffix.lower():
        case ".star":
            return pick_files.read_star_picks(path)
        case ".box" | ".cbox":
            return pick_files.read_box(path)
        case ".cs":
            return pick_files.read_cryosparc(path)
        case ".xml":
            from faintly.io.coordinates.track_files import read_track_xml

            return read_track_xml(path).rename(columns={"movie": "micrograph"})
        case ".roi" | ".zip":
            from faintly.io.coordinates.rois import read_points

            return read_points(path)
        case kind if kind in WORKBOOKS or kind in (".xls", ".ods", ".numbers"):
            return _read_typed(path)
    if files.suffix(path) in files.IMAGE and files.suffix(path) not in files.SPIDER:
        raise InputError(f"{path}: is an image, not a file of coordinates.")
    return _read_text(path)


def _read_text(path: Path) -> pd.DataFrame:
    start = (
        ""
        if path.suffix.lower() == ".csv" and files.check_file(path) > 2**20
        else files.read_text(path)
    )
    if path.suffix.lower() != ".csv" and (
        re.match(r"\s*;", start) or path.suffix.lower() == ".spi"
    ):
        return pick_files.read_spider_document(path)
    if re.fullmatch(r"[-+\d.eE\s,;]*", start) and (start or path.suffix.lower() != ".csv"):
        return pick_files.read_bare_centres(path)
    return _read_typed(path)


def _read_typed(path: Path) -> pd.DataFrame:
    table = read_table(
        path, required=("x", "y"), numbers=_NUMBERS, aliases=_ALIASES, guess_numbers=True
    )
    if "slice" in table and "frame" not in table:  # Fiji's measurements, which count from 1
        table["frame"] = table.pop("slice") - 1
    table.attrs["lines"] = True
    return table


def _checked(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Refuse impossible rows, and give each column its type."""
    place = "line" if table.attrs.get("lines") else "row"
    table.index += place == "row"
    blank = [
        name for name in ("micrograph", "track") if name in table and (table[name] == "").all()
    ]
    table = table.drop(columns=blank if len(table) else [])
    for name, wrong in _faults(table):
        if wrong.any():
            raise InputError(f"{path}: {place} {wrong.idxmax()}: {name}.")
    named = "micrograph" in table
    own_name = _PURPOSE.sub("", str(path.with_suffix("")))
    names = table.pop("micrograph") if named else own_name
    table.insert(0, "micrograph", pd.Series(names, table.index, dtype=object))
    table = table.astype({"x": float, "y": float} | ({"frame": int} if "frame" in table else {}))
    if "track" in table and "frame" in table:
        codes, labels = pd.factorize(table["track"], use_na_sentinel=False)
        if ((numbers := pd.to_numeric(labels, errors="coerce")) % 1 == 0).all():
            table["track"] = numbers.astype(int).take(codes)
    else:
        table = table.drop(columns="track", errors="ignore")
    table.attrs = {"named": named, "without_rows": [] if len(table) or named else [own_name]}
    return table


def _faults(table: pd.DataFrame) -> Iterable[tuple[str, "pd.Series[bool]"]]:
    for axis in "xy":
        yield f"{axis} is missing or out of range", ~(np.abs(table[axis].astype(float)) < 1e9)
    if "micrograph" in table:
        yield "the image's name is missing", table["micrograph"] == ""
    if "kept" in table:
        yield "kept is neither 0 nor 1", ~table["kept"].isin((0, 1))
    if "frame" in table:
        frames = table["frame"].astype(float)
        whole = frames.between(0, 2**31) & (frames.round() == frames)
        yield "frame is not a whole number from 0", ~whole
        if "track" in table:
            yield "track is missing", table["track"] == ""
            keys = [name for name in ("micrograph", "track", "frame") if name in table]
            yield "a track has two positions in one frame", table.duplicated(keys)
