"""Other pickers' files: RELION STAR, EMAN box, crYOLO cbox, Topaz, SPIDER and cryoSPARC.

Readers return centres as the file has them, and `micrograph` where the file names its images.
"""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io import files
from faintly.io.names import match_names
from faintly.io.relion import star
from faintly.io.relion.micrograph_lists import listed_files, read_micrographs_star
from faintly.io.tables.rows import format_rows
from faintly.model.arrays import FloatArray

SUFFIX_INDEX = "coords_suffix"
_RELION_NO_SCORE = -999
_TILT_PICKER_IMAGE = re.compile(r"image \d: *(.+?)(?: columns:.*)?$", re.IGNORECASE)


def read_star_picks(path: Path) -> pd.DataFrame | None:
    """Read a file of picks or particles. None if it is neither."""
    blocks = star.read_star(path)
    for block in blocks.values():
        if "rlnCoordinateX" in block:
            return _relion_picks(block, path)
    # RELION writes nothing but `data_` for a micrograph with no picks.
    return None if any(blocks.values()) else pd.DataFrame({"x": [], "y": []})


def indexed_files(path: Path) -> dict[Path, str] | None:
    """Return the files of picks that RELION's index stands for, each with its micrograph's name.

    None if `path` is no index. RELION 3.1's, coords_suffix_*, tells by its name how theirs end.
    """
    if path.name.startswith(SUFFIX_INDEX):
        return _files_by_suffix(path)
    if path.suffix.lower() != ".star" or not _names_an_index(path):
        return None
    for block in star.read_star(path).values():
        if "rlnMicrographCoordinates" in block and "rlnMicrographName" in block:
            listed = listed_files(path, block["rlnMicrographCoordinates"])
            if missing := [name for name, file in listed if not file.is_file()]:
                raise InputError(
                    f"{path}: is an index of coordinate files, and {missing[0]} is missing. "
                    "Run the command from the RELION project's folder."
                )
            return dict(zip((file for _, file in listed), block["rlnMicrographName"], strict=True))
    return None


def read_box(path: Path) -> pd.DataFrame:
    """Read lines of corner x, corner y, width and height. crYOLO adds its confidence."""
    is_cbox = path.suffix.lower() == ".cbox"
    if is_cbox and re.search(r"(?m)^data_", files.read_text(path)):
        block = star.read_star(path).get("cryolo")
        if block is None:
            raise InputError(f"{path}: has no block data_cryolo, so it lists no particles.")
        names = ["CoordinateX", "CoordinateY", "Width", "Height", *block.keys() & {"Confidence"}]
        rows = np.column_stack([star.numbers(block, name, path) for name in names])
    else:
        rows = _number_rows(path, 4, "x, y, width and height")
    x, y, width, height = rows.T[:4]
    scores = {"score": rows[:, 4]} if is_cbox and rows.shape[1] > 4 else {}
    return pd.DataFrame({"x": x + width / 2, "y": y + height / 2, **scores, "box_px": width})


def read_bare_centres(path: Path) -> pd.DataFrame:
    """Read lines of x and y with no header."""
    rows = _number_rows(path, 2, "x and y")
    if rows.shape[1] > 2 and path.suffix.lower() != ".coord":
        raise InputError(
            f"{path}: has {rows.shape[1]} columns and no header. Add one with x and y."
        )
    return pd.DataFrame({"x": rows[:, 0], "y": rows[:, 1]})


def read_spider_document(path: Path) -> pd.DataFrame:
    """Read lines of a key, a count and so many registers. TiltPicker names an image above them."""
    image, sections = "", dict[str, list[list[float]]]()
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        if line.lstrip().startswith(";"):
            if re.search(r"\bz_?coor", line, re.IGNORECASE):
                raise InputError(f"{path}: holds 3D points. Give positions on a micrograph.")
            named = _TILT_PICKER_IMAGE.search(line.rstrip())
            image = named[1] if named else image
        elif line.strip():
            # Wide negative numbers touch their neighbours.
            row = _numbers(re.sub(r"(?<=\d)-", " -", line), path, number)
            if len(row) < 4 or row[1] != len(row) - 2:
                raise InputError(f"{path}: line {number} is not a key, a count, x and y.")
            sections.setdefault(image, []).append(row[2:])
    if len(sections) > 1:
        sections.pop("", None)  # TiltPicker's parameters
    tables = [_registers(rows, name) for name, rows in sections.items()]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"x": [], "y": []})


def read_cryosparc(path: Path) -> pd.DataFrame:
    """Read fractions of the image as pixels, with no flip."""
    files.check_file(path)
    with files.reading(path, "a cryoSPARC .cs file"):
        rows = np.load(path, mmap_mode="r", allow_pickle=False, max_header_size=2**20)
        if "location/center_x_frac" not in (rows.dtype.names or ()):
            raise InputError(
                f"{path}: is a cryoSPARC table with no pick locations. Give the job's "
                "passthrough_particles.cs, or the .cs file of the picking or extraction job."
            )
        heights, widths = rows["location/micrograph_shape"].T
        names = [name.decode().lstrip(">") for name in rows["location/micrograph_path"].tolist()]
        x, y = (rows[f"location/center_{axis}_frac"].astype(np.float64) for axis in "xy")
        table = pd.DataFrame({"micrograph": names, "x": x * widths, "y": y * heights})
        if "pick_stats/ncc_score" in rows.dtype.names:
            table["score"] = rows["pick_stats/ncc_score"].astype(np.float64)
    return table.assign(image_height_px=heights, image_width_px=widths)


def star_picks_text(picks: pd.DataFrame) -> str:
    columns = {"rlnCoordinateX": picks["x"], "rlnCoordinateY": picks["y"]}
    columns["rlnAutopickFigureOfMerit"] = _scores(picks, _RELION_NO_SCORE)
    if "micrograph" in picks:
        columns["rlnMicrographName"] = picks["micrograph"]
    # RELION joins files only if they have the same columns as its own.
    return star.star_text({"": columns | {"rlnClassNumber": 0, "rlnAnglePsi": 0.0}})


def box_text(picks: pd.DataFrame) -> str:
    return _plain_rows(_boxes(picks), "\t")


def cbox_text(picks: pd.DataFrame) -> str:
    x, y, size, _ = _boxes(picks).values()
    columns = {"CoordinateX": x, "CoordinateY": y, "CoordinateZ": "<NA>"}
    columns |= {"Width": size, "Height": size, "Depth": "<NA>", "EstWidth": size, "EstHeight": size}
    columns |= {"Confidence": _scores(picks, 1), "NumBoxes": "<NA>", "Angle": "<NA>"}
    return "data_global\n\n_cbox_format_version 1.0\n" + star.star_text({"cryolo": columns})


def topaz_text(picks: pd.DataFrame) -> str:
    """Topaz names an image by its stem, and indexes it with whole numbers."""
    stems = {name: files.image_stem(Path(name)) for name in picks["micrograph"].unique()}
    if len(set(stems.values())) < len(stems):
        raise InputError("Topaz's format has no folders, and two micrographs share a name.")
    if any(re.search(r'[\t\n\r"]', stem) for stem in stems.values()):
        raise InputError("Topaz's format cannot hold a name with a tab, a line break or a quote.")
    columns = {"image_name": picks["micrograph"].map(stems)}
    columns |= {f"{axis}_coord": picks[axis].round().astype(int) for axis in "xy"}
    columns |= {"score": picks["score"]} if "score" in picks else {}
    return "\t".join(columns) + "\n" + _plain_rows(columns, "\t")


def spider_text(picks: pd.DataFrame) -> str:
    rows = enumerate(zip(picks["x"], picks["y"], strict=True), 1)
    lines = (f"{key:5d} 2 {x:13.4f} {y:13.4f}\n" for key, (x, y) in rows)
    return " ; /                X             Y\n" + "".join(lines)


def _relion_picks(block: star.Block, path: Path) -> pd.DataFrame:
    if "rlnCoordinateZ" in block and star.numbers(block, "rlnCoordinateZ", path).any():
        raise InputError(f"{path}: holds 3D points. Give positions on a micrograph.")
    table = pd.DataFrame({a: star.numbers(block, f"rlnCoordinate{a.upper()}", path) for a in "xy"})
    if "rlnMicrographName" in block:
        table.insert(0, "micrograph", block["rlnMicrographName"])
    if "rlnAutopickFigureOfMerit" in block:
        scores = star.numbers(block, "rlnAutopickFigureOfMerit", path)
        table["score"] = np.where(scores == _RELION_NO_SCORE, np.nan, scores)
    return table


def _names_an_index(path: Path) -> bool:
    """Look at the start alone, so that a large file of particles is parsed only once."""
    files.check_file(path)
    with files.reading(path, "STAR"), path.open("rb") as file:
        return b"rlnMicrographCoordinates" in file.read(2**16).replace(b"\0", b"")


def _files_by_suffix(path: Path) -> dict[Path, str]:
    listing, ending = files.read_text(path).strip(), path.name.removeprefix(SUFFIX_INDEX)
    found = (file for file in path.parent.rglob("[!.]*") if file.name.endswith(ending))
    stems = {
        file: file.relative_to(path.parent).as_posix().removesuffix(ending)
        for file in sorted(found, key=files.natural_key)
        if not file.name.startswith(SUFFIX_INDEX)
    }
    if not stems:
        raise InputError(f"{path}: stands for the files *{ending} below it, and there are none.")
    names = {}
    with suppress(InputError, OSError, ValueError):  # the list only adds the images' extensions
        micrographs = read_micrographs_star(listed_files(path, [listing])[0][1])
        names = match_names(stems.values(), (source.name for source in micrographs))
    return {file: names.get(stem, stem) for file, stem in stems.items()}


def _registers(rows: list[list[float]], image: str) -> pd.DataFrame:
    # WEB and TiltPicker put the particle's number before x and y.
    numbers = np.array([row[0] for row in rows])
    rising = (numbers % 1 == 0).all() and (np.diff(numbers) > 0).all()
    first = int(min(map(len, rows)) > 2 and rising and np.median([1, *np.diff(numbers)]) <= 2)
    table = pd.DataFrame([row[first : first + 2] for row in rows], columns=["x", "y"])
    return table.assign(micrograph=image) if image else table


def _number_rows(path: Path, least: int, meaning: str) -> FloatArray:
    rows = []
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        if row := _numbers(line.partition("#")[0], path, number):
            if len(row) < least:
                raise InputError(f"{path}: line {number} is cut short: it needs {meaning}.")
            rows.append(row)
    width = min(map(len, rows), default=least)
    return np.array([row[:width] for row in rows]).reshape(-1, width)


def _numbers(line: str, path: Path, number: int) -> list[float]:
    cells = re.split(r"[,;]?\s+|;" if re.search(r"[\s;]", line.strip()) else ",", line.strip())
    try:
        return [float(cell) for cell in cells if cell]
    except ValueError:
        raise InputError(f"{path}: line {number}, {line[:40]!r}, is not all numbers.") from None


def _boxes(picks: pd.DataFrame) -> dict[str, "pd.Series[float]"]:
    size = picks["box_px"]
    return {"x": picks["x"] - size / 2, "y": picks["y"] - size / 2, "width": size, "height": size}


def _scores(picks: pd.DataFrame, missing: float) -> "pd.Series[float] | float":
    return picks["score"].fillna(missing) if "score" in picks else missing


def _plain_rows(columns: object, separator: str) -> str:
    return format_rows(columns, separator=separator, quote=str, missing="nan", decimals={})
