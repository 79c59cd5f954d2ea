"""One reader for picks, spots, tracks and labels, whichever program wrote them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io import files
from faintly.io.coordinates import pick_files
from faintly.io.coordinates.conventions import BY_SUFFIX
from faintly.io.coordinates.typed_positions import Calibration, read_kymobutler, read_typed
from faintly.io.inputs import expand_glob
from faintly.io.tables.typed_tables import WORKBOOKS

_IN_FOLDERS = (".star", ".box", ".cbox", ".coord", ".spi", ".xml", ".roi", ".csv", ".txt", ".zip")
_RUN_TABLES = ("picks.csv", "tracks.csv", "spots.csv")
_LARGEST_SNIFFED_BYTES = 2**23
_PURPOSE = re.compile(r"[_.-](?:autopick|manualpick|automatch|picks|coords|labels|truth|tracks)$")


def read_as_written(path: Path | str, given: Calibration | None = None) -> pd.DataFrame:
    """Read a file, a folder, a quoted glob or a run, leaving what depends on the images as it is.

    A file that names no image belongs to the one whose name it shares. `attrs` holds the
    `convention` for `in_our_terms`, the `files` read, whether they `named` their images, the images
    `without_rows`, and whether lengths were `converted` to pixels.
    """
    paths, given = _coordinate_files(Path(path)), given or Calibration()
    images = {f: n for p in paths for f, n in _or_itself(p).items()}
    read = ((_read(file, given), file, image) for file, image in images.items())
    tables = [_checked(table, file, image) for table, file, image in read if table is not None]
    if not tables and images:
        raise InputError(f"{path}: has no particle coordinates (no column rlnCoordinateX).")
    tables = tables or [_checked(pd.DataFrame({"x": [], "y": [], "micrograph": []}), paths[0], "")]
    filled = [table for table in tables if len(table)] or tables
    if len({("frame" in t, "track" in t, t.attrs["convention"]) for t in filled if len(t)}) > 1:
        raise InputError(f"{path}: mixes picks, spots, tracks or programs. Give files of one kind.")
    table = pd.concat(filled, ignore_index=True)
    if "kept" in table:
        table["kept"] = table["kept"].fillna(1).astype(bool)
    table.attrs = {
        "convention": filled[0].attrs["convention"],
        "files": _Shared([*paths, *images]),
        "named": len(tables) > 1 or tables[0].attrs["named"],
        "without_rows": _Shared(name for table in tables for name in table.attrs["without_rows"]),
        "converted": any(table.attrs["converted"] for table in tables),
    }
    return table


class _Shared(tuple[Any, ...]):
    """pandas copies `attrs` deeply at every step, which for 10,000 files would take minutes."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _or_itself(path: Path) -> dict[Path, str]:
    indexed = pick_files.indexed_files(path)
    return {path: ""} if indexed is None else indexed


def _coordinate_files(path: Path) -> list[Path]:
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
        paths = [p for p in paths if not p.name.startswith(pick_files.SUFFIX_INDEX)]
        paths = [p for p in paths if p.suffix.lower() not in (".txt", ".zip")] or paths  # notes
    kinds = sorted({p.suffix.lower() for p in paths})
    if len(kinds) > 1:
        raise InputError(f"{path}: has {' and '.join(kinds)} files. Quote a glob: '*{kinds[0]}'.")
    if not paths:
        raise InputError(f"{path}: holds no files of coordinates.")
    return paths


def _read(path: Path, given: Calibration) -> pd.DataFrame | None:
    match path.suffix.lower():
        case ".star":
            return pick_files.read_star_picks(path)
        case ".box" | ".cbox":
            return pick_files.read_box(path)
        case ".cs":
            return pick_files.read_cryosparc(path)
        case ".xml":
            from faintly.io.coordinates.track_files import read_track_xml

            return read_track_xml(path, given).rename(columns={"movie": "micrograph"})
        case ".roi" | ".zip":
            from faintly.io.coordinates.rois import read_points

            return read_points(path)
        case kind if kind in WORKBOOKS or kind in (".xls", ".ods", ".numbers"):
            return read_typed(path, given)
    if files.suffix(path) in files.IMAGE and files.suffix(path) not in files.SPIDER:
        raise InputError(f"{path}: is an image, not a file of coordinates.")
    return _read_text(path, given)


def _read_text(path: Path, given: Calibration) -> pd.DataFrame:
    is_csv = path.suffix.lower() == ".csv"
    if is_csv and files.check_file(path) > _LARGEST_SNIFFED_BYTES:
        return read_typed(path, given)
    text = files.read_text(path)
    if not is_csv and (re.match(r"\s*;", text) or path.suffix.lower() == ".spi"):
        return pick_files.read_spider_document(path)
    if re.fullmatch(r"[-+\d.eE\s,;]*", text) and (text or not is_csv):
        return pick_files.read_bare_centres(path)
    if tracks := re.findall(r"t \[pixel\] #(\d{1,5})", text[: 2**17]):
        return read_kymobutler(path, int(tracks[-1]), given)
    return read_typed(path, given)


def _checked(table: pd.DataFrame, path: Path, image: str) -> pd.DataFrame:
    """Refuse impossible rows, and give each column its type. An index may have named the image."""
    attrs, table.attrs = table.attrs, {}
    place = "line" if attrs.get("lines") else "row"
    table.index += place == "row"
    blank = [
        name for name in ("micrograph", "track") if name in table and (table[name] == "").all()
    ]
    table = table.drop(columns=blank if len(table) else [])
    for name, wrong in _faults(table):
        if wrong.any():
            raise InputError(f"{path}: {place} {wrong.idxmax()}: {name}.")
    named = "micrograph" in table
    own_name = image or _PURPOSE.sub("", str(path.with_suffix("")))
    written = table.pop("micrograph") if named else own_name
    names = image or written
    table.insert(0, "micrograph", pd.Series(names, table.index, dtype=object))
    table = table.astype({"x": float, "y": float} | ({"frame": int} if "frame" in table else {}))
    if "track" in table and "frame" in table:
        codes, labels = pd.factorize(table["track"], use_na_sentinel=False)
        if ((numbers := pd.to_numeric(labels, errors="coerce")) % 1 == 0).all():
            table["track"] = numbers.astype(int).take(codes)
    else:
        table = table.drop(columns="track", errors="ignore")
    table.attrs = {
        "convention": attrs.get("convention", BY_SUFFIX.get(path.suffix.lower())),
        "named": named or bool(image),
        "without_rows": [] if len(table) or named else [own_name],
        "converted": attrs.get("converted", False),
    }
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
            keys = [name for name in ("micrograph", "channel", "track", "frame") if name in table]
            yield "a track has two positions in one frame", table.duplicated(keys)
