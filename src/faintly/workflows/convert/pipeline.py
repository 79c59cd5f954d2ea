"""Convert coordinates and tracks between formats."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.atomic import write_bytes
from faintly.io.coordinates import pick_files, rois, track_files
from faintly.io.coordinates.named_images import NamedImages, Shape
from faintly.io.coordinates.reader import across_relion, coordinate_files, read_as_written
from faintly.io.coordinates.run_inputs import read_run_inputs, shapes_of
from faintly.io.coordinates.tracks import only_value
from faintly.io.files import check_new
from faintly.io.relion.axes import relion_flips
from faintly.io.tables.writing import csv_text
from faintly.model.words import counted
from faintly.store.stems import assign_stems

# Each format's extension. Where two share one, the first is what that extension means.
FORMATS = {
    "csv": ".csv",
    "star": ".star",
    "box": ".box",
    "cbox": ".cbox",
    "topaz": ".txt",
    "spider": ".spi",
    "trackmate": ".xml",
    "isbi": ".xml",
    "napari": ".csv",
    "rois": ".zip",
}
_FOR_TRACKS = ("trackmate", "isbi", "napari", "rois")
_MANY_IMAGES = ("csv", "star", "topaz")
_DEFAULT_BOX_PX = 128


@dataclass(frozen=True)
class Conversion:
    """`flip_y` acts first, in the input's pixels. `images` and `image_shape` describe the input."""

    to: str | None = None
    scale: float = 1.0
    flip_y: bool = False
    box_px: int | None = None
    pixel_size_um: float | None = None
    interval_s: float | None = None
    images: tuple[Path, ...] = ()
    image_shape: Shape | None = None


def convert(source: Path, target: Path, how: Conversion, *, overwrite: bool = False) -> list[str]:
    """Write one file, or a folder with a file for each image, and return what to tell the user."""
    into_folder = target.is_dir() or not target.suffix
    kind = _format(target, how, into_folder)
    table = read_as_written(source)
    run = read_run_inputs(source)
    names = list(dict.fromkeys([*table["micrograph"], *table.attrs["without_rows"]]))
    names = names if run is None else list(run.index)
    _check_fit(table, kind, source, one_file_for=0 if into_folder else len(names))
    named, relion = table.attrs["named"], table.attrs["relion"]
    images = _images(table, names, source, run, how)
    if run is not None and kind != "csv":
        run = run.rename(columns={"height_px": "image_height_px", "width_px": "image_width_px"})
        table = table.join(run[run.columns.difference(table.columns)], on="micrograph")
    notes: list[str] = []
    table = _scaled(_flipped(table, relion, kind, how, images, notes), how.scale)
    table = _fitted(table, kind, how.box_px, notes)

    outputs = dict(_outputs(table, names, target, kind) if into_folder else [(target, table)])
    inputs = {path.resolve() for path in coordinate_files(source)}
    for path in outputs:
        check_new(path, inputs, overwrite=overwrite)
    for path, rows in outputs.items():
        write_bytes(path, _content(rows, kind, how, named=named))
    where = f"{counted(len(outputs), 'file')} in {target}" if into_folder else target
    return [f"Wrote {counted(len(table), 'position')} to {where}, as {kind}.", *notes]


def _format(target: Path, how: Conversion, into_folder: bool) -> str:
    by_suffix = {suffix: name for name, suffix in reversed(FORMATS.items())}
    kind = (
        how.to.lower() if how.to else None if into_folder else by_suffix.get(target.suffix.lower())
    )
    if kind not in FORMATS:
        cause = f"{how.to} is no format" if how.to else f"{target} names no format"
        raise UsageError(f"{cause} that faintly writes. Give --to {' | '.join(FORMATS)}.")
    if not into_folder and target.suffix.lower() in by_suffix.keys() - {FORMATS[kind]}:
        raise UsageError(f"A file in the format {kind} ends in {FORMATS[kind]}, unlike {target}.")
    if how.box_px is not None and kind not in ("box", "cbox"):
        raise UsageError("--box applies only to the formats box and cbox.")
    if (how.pixel_size_um, how.interval_s) != (None, None) and kind != "trackmate":
        raise UsageError("--pixel-size and --interval apply only to the format trackmate.")
    numbers = (how.scale, how.box_px, how.pixel_size_um, how.interval_s)
    if not all(number is None or 0 < number < math.inf for number in numbers):
        raise UsageError("--scale, --box, --pixel-size and --interval must be above zero.")
    return kind


def _check_fit(table: pd.DataFrame, kind: str, source: Path, *, one_file_for: int) -> None:
    if kind in _FOR_TRACKS and "track" not in table:
        raise InputError(f"{source}: holds no tracks, so it cannot be written as {kind}.")
    if kind not in (*_FOR_TRACKS, "csv") and "frame" in table and table["frame"].any():
        raise InputError(f"{source}: has several frames, which the format {kind} cannot hold.")
    if one_file_for > 1 and kind not in _MANY_IMAGES:
        raise UsageError(
            f"{source} covers {one_file_for} images, and a {kind} file holds one. "
            f"Give a folder as the output, with --to {kind}."
        )


def _images(
    table: pd.DataFrame, names: list[str], source: Path, run: pd.DataFrame | None, how: Conversion
) -> NamedImages:
    if "image_height_px" in table:
        sizes = table.groupby("micrograph")[["image_height_px", "image_width_px"]].first()
        run = sizes.set_axis(["height_px", "width_px"], axis=1).astype(float)
    shapes = how.image_shape or shapes_of(run)
    return NamedImages(names, given=how.images, near=[source], shapes=shapes)


def _flipped(
    table: pd.DataFrame,
    from_relion: bool,
    kind: str,
    how: Conversion,
    images: NamedImages,
    notes: list[str],
) -> pd.DataFrame:
    names = table["micrograph"].unique()
    if from_relion != (kind == "star") and any(relion_flips(images.full_name(n)) for n in names):
        notes.append("RELION reads a TIFF upside down, so y was flipped for the TIFF images.")
    table = across_relion(table, images) if from_relion else table
    if how.flip_y:
        heights = {name: images.shape(name, "to flip y")[0] for name in names}
        table = table.assign(y=table["micrograph"].map(heights) - 1 - table["y"])
    return across_relion(table, images) if kind == "star" else table


def _scaled(table: pd.DataFrame, scale: float) -> pd.DataFrame:
    lengths = [n for n in table if re.fullmatch(r"[xy](_corrected)?|.+_px(_frame)?", n)]
    factors = dict.fromkeys(lengths, scale) | {"pixel_size_um": 1 / scale}
    numeric = table.select_dtypes("number")
    return table.assign(
        **{name: table[name] * factors[name] for name in numeric if name in factors}
    )


def _fitted(table: pd.DataFrame, kind: str, box_px: int | None, notes: list[str]) -> pd.DataFrame:
    """Leave out what a format cannot say, and add what it needs."""
    if kind != "csv" and "kept" in table and not table["kept"].all():
        notes.append(f"Left out {(~table['kept']).sum():,} candidates that were not kept.")
        table = table[table["kept"]]
    if kind not in ("box", "cbox"):
        return table
    known = table.reindex(columns=["box_px", "diameter_px"]).astype(float)
    sizes = known["box_px"].fillna(known["diameter_px"])
    if box_px is None and sizes.isna().any():
        notes.append(f"The boxes are {_DEFAULT_BOX_PX} px wide. --box sets their size.")
    return table.assign(box_px=box_px or sizes.fillna(_DEFAULT_BOX_PX).round())


def _outputs(
    table: pd.DataFrame, names: list[str], folder: Path, kind: str
) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Name each file after its image, with folders only where two images share a name."""
    stems = assign_stems(names)
    short = {name: stem.rpartition("/")[2] for name, stem in stems.items()}
    stems = short if len({stem.casefold() for stem in short.values()}) == len(names) else stems
    groups = table.groupby("micrograph").indices
    for name in names:
        yield folder / (stems[name] + FORMATS[kind]), table.iloc[groups.get(name, [])]


def _content(table: pd.DataFrame, kind: str, how: Conversion, *, named: bool) -> bytes:
    if kind in _FOR_TRACKS:
        return _tracks_content(table, kind, how)
    if not named and kind != "topaz":
        table = table.drop(columns="micrograph")
    if "frame" in table and kind == "csv":
        table = table.rename(columns={"micrograph": "movie"})
    text_of = {
        "csv": csv_text,
        "star": pick_files.star_picks_text,
        "box": pick_files.box_text,
        "cbox": pick_files.cbox_text,
        "topaz": pick_files.topaz_text,
        "spider": pick_files.spider_text,
    }
    return text_of[kind](table).encode(errors="surrogateescape")  # type: ignore[operator]


def _tracks_content(table: pd.DataFrame, kind: str, how: Conversion) -> bytes:
    if not pd.api.types.is_integer_dtype(table["track"]):
        table = table.assign(track=pd.factorize(table["track"])[0])
    table = table.sort_values(["track", "frame"])
    match kind:
        case "isbi":
            return track_files.isbi_xml(table)
        case "rois":
            return rois.track_rois(table)
        case "napari":
            columns = {"track_id": "track", "t": "frame", "y": "y", "x": "x"}
            return csv_text({name: table[ours] for name, ours in columns.items()}).encode()
    return track_files.trackmate_xml(
        table,
        Path(table["micrograph"].iloc[0] if len(table) else "").absolute(),
        pixel_size_um=how.pixel_size_um or only_value(table, "pixel_size_um"),
        interval_s=how.interval_s or only_value(table, "interval_s"),
    )
