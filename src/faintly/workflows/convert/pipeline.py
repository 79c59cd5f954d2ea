"""Convert coordinates and tracks between formats."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.atomic import write_bytes
from faintly.io.coordinates import pick_files
from faintly.io.coordinates.conventions import BY_SUFFIX, across_flip, flips, in_our_terms
from faintly.io.coordinates.cryosparc import Located, write_picks_cs
from faintly.io.coordinates.named_images import NamedImages, Shape
from faintly.io.coordinates.reader import read_as_written
from faintly.io.coordinates.run_inputs import read_run_inputs, shapes_of
from faintly.io.coordinates.typed_positions import Calibration
from faintly.io.images.spider import is_spider_image
from faintly.io.tables.writing import csv_text
from faintly.model.words import counted
from faintly.store.stems import assign_stems
from faintly.workflows.convert.runs import check_outputs, image_finder, run_at
from faintly.workflows.convert.tracks import tracks_content

# Each format's extension. Where two share one, the first is what that extension means.
FORMATS = {
    "csv": ".csv",
    "star": ".star",
    "box": ".box",
    "cbox": ".cbox",
    "topaz": ".txt",
    "spider": ".spi",
    "cryosparc": ".cs",
    "trackmate": ".xml",
    "isbi": ".xml",
    "napari": ".csv",
    "rois": ".zip",
}
_FOR_TRACKS = ("trackmate", "isbi", "napari", "rois")
_MANY_IMAGES = ("csv", "star", "topaz", "cryosparc")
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
    images: tuple[str | Path, ...] = ()
    image_shape: Shape | None = None

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.pixel_size_um, self.interval_s)


def convert(source: Path, target: Path, how: Conversion, *, overwrite: bool = False) -> list[str]:
    """Write one file, or a folder with a file for each image, and return what to tell the user."""
    into_folder = target.is_dir() or not target.suffix
    kind = _format(target, how, into_folder)
    table = read_as_written(source, how.calibration)
    _check_calibration_is_used(table, kind, how)
    run = read_run_inputs(source)
    names = list(dict.fromkeys([*table["micrograph"], *table.attrs["without_rows"]]))
    names = names if run is None else list(run.index)
    _check_fit(table, kind, source, one_file_for=0 if into_folder else len(names))
    named, inputs = table.attrs["named"], table.attrs["files"]
    images = _images(table, names, source, run, how)
    table = _turned(table, kind, how, images)
    if run is not None and kind != "csv":
        run = run.rename(columns={"height_px": "image_height_px", "width_px": "image_width_px"})
        table = table.join(run[run.columns.difference(table.columns)], on="micrograph")
    table = _scaled(table, how.scale)
    table = _fitted(table, kind, how.box_px, images.notes)
    if kind == "rois" and "channel" not in table and (tracked := run_at(source)):
        table = table.assign(channel=tracked.settings.get("channel"))

    stems = _stems(names, from_run=run is not None) if into_folder else {}
    groups = table.groupby("micrograph").indices if into_folder else {}
    parts = {target / (stems[n] + FORMATS[kind]): table.iloc[groups.get(n, [])] for n in stems}
    outputs = parts if into_folder else {target: table}
    # All is formatted first, so that a name which the format cannot hold changes no file.
    contents = {
        path.with_name(name): content
        for path, rows in outputs.items()
        for name, content in _files(path, rows, kind, how, images, named=named).items()
    }
    pictures = [p for p in contents if kind == "spider" and p.is_file() and is_spider_image(p)]
    check_outputs(contents, [*inputs, *pictures], overwrite=overwrite)
    for path, content in contents.items():
        write_bytes(path, content)
    where = f"{counted(len(outputs), 'file')} in {target}" if into_folder else target
    beside = [path.name for path in contents if path not in outputs and not into_folder]
    where = f"{where}, with {' and '.join(beside)}" if beside else where
    return [f"Wrote {counted(len(table), 'position')} to {where}, as {kind}.", *images.notes]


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
    if not into_folder and files.suffix(target) in {*files.IMAGE} - {*files.SPIDER}:
        raise UsageError(
            f"{target} is the name of an image. Give one that ends in {FORMATS[kind]}."
        )
    if how.box_px is not None and kind not in ("box", "cbox"):
        raise UsageError("--box applies only to the formats box and cbox.")
    numbers = (how.scale, how.box_px, how.pixel_size_um, how.interval_s)
    if not all(number is None or 0 < number < math.inf for number in numbers):
        raise UsageError("--scale, --box, --pixel-size and --interval must be above zero.")
    return kind


def _check_calibration_is_used(table: pd.DataFrame, kind: str, how: Conversion) -> None:
    had_lengths, had_times = table.attrs["converted"], "interval_s" in table
    unused = (how.pixel_size_um and not had_lengths) or (how.interval_s and not had_times)
    if unused and kind != "trackmate":
        raise UsageError(
            "--pixel-size and --interval apply only to the format trackmate, "
            "and to tables in µm or seconds."
        )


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
    return NamedImages(
        names, given=how.images, near=[source], shapes=shapes, locate=image_finder(source)
    )


def _turned(table: pd.DataFrame, kind: str, how: Conversion, images: NamedImages) -> pd.DataFrame:
    """Go from the input's terms to ours, flip y if asked to, and go on to the output's."""
    before, after = table.attrs["convention"], BY_SUFFIX.get(FORMATS[kind])
    names = table["micrograph"].unique() if before != after or how.flip_y else []
    for name in names if {before, after} & {*BY_SUFFIX.values()} else ():
        image = images.full_name(name)
        if flips(before, image) != flips(after, image):
            program = before if flips(before, image) else after
            images.notes.append(
                f"y was flipped, as {program} reads images like {image} upside down."
            )
            break
        if files.suffix(Path(image)) not in files.IMAGE:
            images.assume(name, "it is taken to be MRC, for which y is not flipped")
    table = in_our_terms(table, images)
    if how.flip_y:
        heights = {name: images.shape(name, "to flip y")[0] for name in names}
        table = table.assign(y=table["micrograph"].map(heights) - 1 - table["y"])
    return across_flip(table, after, images)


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


def _stems(names: list[str], *, from_run: bool) -> dict[str, str]:
    """Name each file after its image, with folders only where two images share a name."""
    # A table may hold bare stems, such as ts_10.5, whose end is no extension.
    bare = [] if from_run else [n for n in names if files.suffix(Path(n)) not in files.IMAGE]
    full = dict(zip(names, names, strict=True)) | {name: f"{name}.bare" for name in bare}
    by_full = assign_stems(full.values())
    stems = {name: by_full[full[name]] for name in names}
    short = {name: stem.rpartition("/")[2] for name, stem in stems.items()}
    return short if len({stem.casefold() for stem in short.values()}) == len(names) else stems


def _files(
    path: Path, table: pd.DataFrame, kind: str, how: Conversion, images: NamedImages, *, named: bool
) -> dict[str, bytes]:
    """Return the content for `path`, and for any files that go with it, by their names."""
    if kind != "cryosparc":
        return {path.name: _content(table, kind, how, images, named=named)}
    located = []
    for name, rows in table.groupby("micrograph", sort=False):
        shape = images.shape(name, "for cryoSPARC, which counts in fractions of it")
        x, y, score = rows.reindex(columns=["x", "y", "score"]).fillna(0).to_numpy(float).T
        scaled = tuple(round(size * how.scale) for size in shape)
        file = images.path(name) or Path(name)
        located.append(Located(images.full_name(name), file, scaled, x, y, score))
    with TemporaryDirectory() as folder:
        names = write_picks_cs(Path(folder).joinpath, path.stem, located)
        return {name: Path(folder, name).read_bytes() for name in names}


def _content(
    table: pd.DataFrame, kind: str, how: Conversion, images: NamedImages, *, named: bool
) -> bytes:
    if kind in _FOR_TRACKS:
        return tracks_content(table, kind, images, how.calibration)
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
