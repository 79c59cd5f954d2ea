"""RELION's particle tables, from version 3.0 to 5, and the stacks that they point into."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.io.images import mrc
from faintly.io.relion import star
from faintly.io.relion.micrograph_lists import CTF_COLUMNS
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.micrograph import Ctf
from faintly.model.particles import Particles

ANGLE_COLUMNS = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
_IMAGE_NAME = re.compile(r"(?:([0-9]{1,9})@)?(.+?)(?::mrcs?)?")
_ROWS_AT_ONCE = 20_000
OPTICS_FIELDS = ("voltage_kv", "cs_mm", "amplitude_contrast")


@dataclass(frozen=True, eq=False)
class StackImages:
    """Images that stay in their `files`. As in an array, a slice is a view and rows are a copy."""

    files: Sequence[Path]
    stack: IntArray
    position: IntArray
    box_px: int

    def __getitem__(self, rows: IntArray | slice) -> Any:
        used, stack = np.unique(self.stack[rows], return_inverse=True)
        position = self.position[rows]
        if isinstance(rows, slice):
            return StackImages([self.files[i] for i in used], stack, position, self.box_px)
        images = np.empty((len(rows), self.box_px, self.box_px), np.float32)
        for index, file in enumerate(self.files[i] for i in used):
            some = mrc.open_sections(file)[0][position[stack == index]]
            if not np.isfinite(some).all():
                raise InputError(f"{file}: holds pixels that are NaN or infinite.")
            images[stack == index] = some
        return images


def read_particles(
    path: Path,
    pixel_size_a: float | None = None,
    *,
    root: Path | None = None,
    spread: float = 0.002,
) -> Particles:
    """Read a particles.star, and check that its stacks hold the images that it names.

    Their names start from `root`, or else from a folder that holds the table, or from here. Pixel
    sizes that differ by no more than the share `spread` count as one.
    """
    blocks = star.read_star(path)
    block = star.with_optics(blocks, blocks[particle_block(blocks, path)], path)
    if len(block["rlnImageName"]) < 2:
        raise InputError(f"{path}: needs at least two particles, one for each half.")
    if "3" in block.get("rlnImageDimensionality", ()):
        raise InputError(f"{path}: lists subtomograms. Give 2D particles.")
    if "1" in block.get("rlnCtfDataAreCtfPremultiplied", ()):
        raise InputError(f"{path}: its images are multiplied by their CTF. Extract them without.")
    images, header_size_a = _stack_images(block["rlnImageName"], path, root)
    pixel_size_a = pixel_size_a or _pixel_size_a(block, path, spread) or header_size_a
    if pixel_size_a is None and block.keys() & {"rlnDefocusU", "rlnOriginXAngst"}:
        raise InputError(
            f"{path}: gives no pixel size for its CTF and shifts. Give `pixel_size_a`."
        )
    posed = all(column in block for column in ANGLE_COLUMNS)
    return Particles(
        name=str(path),
        read=images.__getitem__,
        box_px=images.box_px,
        pixel_size_a=pixel_size_a,
        ctfs=ctfs_of(block, path),
        angles_deg=_finite(block, ANGLE_COLUMNS, path) if posed else None,
        shifts_px=_shifts_px(block, pixel_size_a, path),
        half=_halves(block, path),
        phase_flipped="1" in block.get("rlnCtfDataArePhaseFlipped", ()),
        files=images.files,
    )


def read_class_averages(path: Path) -> tuple[FloatArray, float | None]:
    """Return the (n, box, box) images that a class_averages.star names, and their pixel size."""
    blocks = star.read_star(path)
    columns = ("rlnReferenceImage", "rlnImageName")
    names = next((block[c] for c in columns for block in blocks.values() if c in block), None)
    if not names:
        raise InputError(f"{path}: names no images in rlnReferenceImage. Give class_averages.star.")
    stored, pixel_size_a = _stack_images(names, path, None)
    images = stored[np.arange(len(names))]
    return images[np.ptp(images, axis=(1, 2)) > 0], pixel_size_a  # an empty class is blank


def particle_block(blocks: Mapping[str, star.Block], path: Path) -> str:
    for name, block in blocks.items():
        if "rlnImageName" in block:
            return name
    raise InputError(
        f"{path}: has no column rlnImageName. Give the particles.star of an extraction."
    )


def posed_star_text(
    path: Path, angles_deg: FloatArray, shifts_px: FloatArray, pixel_size_a: float | None
) -> str:
    """Return a particle table with new poses, and everything else as it was."""
    blocks = star.read_star(path)
    name = particle_block(blocks, path)
    return "".join(posed_star_parts(blocks, name, angles_deg, shifts_px, pixel_size_a))


def posed_star_parts(
    blocks: Mapping[str, star.Block],
    name: str,
    angles_deg: FloatArray,
    shifts_px: FloatArray,
    pixel_size_a: float | None,
    more: Mapping[str, AnyArray] = {},
    rows: IntArray | None = None,
) -> Iterator[str]:
    """Yield the text of some `rows` of the block `name`, with new poses and `more` columns."""
    unit, scale = ("Angst", pixel_size_a) if pixel_size_a and "optics" in blocks else ("", 1.0)
    new = dict(zip(ANGLE_COLUMNS, angles_deg.T, strict=True))
    new |= {f"rlnOrigin{axis}{unit}": scale * shifts_px[:, i] for i, axis in enumerate("XY")}
    new |= more
    old = {k: v for k, v in blocks[name].items() if not k.startswith("rlnOrigin") and k not in new}
    if "optics" in blocks:
        optics: dict[str, Any] = blocks["optics"]
        listed = list(map(float, optics.get("rlnImagePixelSize", [0])))
        if pixel_size_a and not min(listed) <= pixel_size_a <= max(listed):
            optics = optics | {"rlnImagePixelSize": pixel_size_a}
        yield star.star_text({"optics": optics})
    yield (heading := star.star_text({name: {column: [] for column in old | new}})[:-1])
    rows = np.arange(len(angles_deg)) if rows is None else rows
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE].tolist()
        columns: dict[str, Any] = {k: [v[row] for row in some] for k, v in old.items()}
        columns |= {column: values[some] for column, values in new.items()}
        yield star.star_text({name: columns}, decimals=dict.fromkeys(new, 3))[len(heading) : -1]


def image_places(names: Sequence[str], path: Path) -> tuple[list[str], IntArray, IntArray]:
    """Return the stacks' names, and each particle's stack and place in it, counted from 0."""
    stacks: dict[str, int] = {}
    stack, position = np.empty((2, len(names)), np.intp)
    for row, name in enumerate(names):
        if (match := _IMAGE_NAME.fullmatch(name)) is None:
            raise InputError(f"{path}: particle {row + 1} has no image name.")
        stack[row], position[row] = stacks.setdefault(match[2], len(stacks)), int(match[1] or 1) - 1
    return list(stacks), stack, position


def _stack_images(
    names: Sequence[str], path: Path, root: Path | None
) -> tuple[StackImages, float | None]:
    stacks, stack, position = image_places(names, path)
    files = [(root / name if root else _find_stack(name, path)).absolute() for name in stacks]
    box_px, pixel_size_a = _check_stacks(files, stack, position, path)
    return StackImages(files, stack, position, box_px), pixel_size_a


def _find_stack(name: str, listing: Path) -> Path:
    """Names start from the project's folder, which usually holds the table too."""
    roots = (*listing.absolute().parents, Path())
    parts = PurePath(name).parts
    moved = (listing.parent.joinpath(*parts[start:]) for start in range(1, len(parts)))
    for place in (*(root / name for root in roots), *moved):
        if place.is_file():
            return place
    raise InputError(f"{listing}: names the stack {name}, which is not here or beside it.")


def _check_stacks(
    stacks: Sequence[Path], stack: IntArray, position: IntArray, path: Path
) -> tuple[int, float | None]:
    last = np.zeros(len(stacks), np.intp)
    np.maximum.at(last, stack, position)
    if position.min() < 0:
        raise InputError(f"{path}: names image 0 of a stack, but images are counted from 1.")
    headers = [mrc.read_header(file) for file in stacks]
    box_px = headers[0].shape[2]
    for file, header, wanted in zip(stacks, headers, last, strict=True):
        count, height, width = header.shape
        if (height, width) != (box_px, box_px):
            raise InputError(f"{file}: its images are {width} x {height} px, not {box_px} square.")
        if wanted >= count:
            raise InputError(f"{file}: has {count} images, but {path} names image {wanted + 1}.")
    return box_px, headers[0].pixel_size_a


def _finite(block: star.Block, columns: Sequence[str], path: Path) -> FloatArray:
    values = np.column_stack([star.numbers(block, column, path) for column in columns])
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"{path}: {columns[column]} of particle {row + 1} is not a number.")
    return values


def _pixel_size_a(block: star.Block, path: Path, spread: float) -> float | None:
    if "rlnImagePixelSize" in block:
        sizes = _finite(block, ["rlnImagePixelSize"], path)
    elif block.keys() >= {"rlnDetectorPixelSize", "rlnMagnification"}:
        detector_um, times = _finite(block, ["rlnDetectorPixelSize", "rlnMagnification"], path).T
        sizes = np.divide(1e4 * detector_um, times, out=np.zeros_like(times), where=times > 0)
    else:
        return None
    if sizes.max() > (1 + spread) * sizes.min():
        raise InputError(
            f"{path}: mixes pixel sizes from {sizes.min():g} to {sizes.max():g} Å. "
            "Take each optics group on its own."
        )
    return float(np.median(sizes)) if sizes.min() > 0 else None


def ctfs_of(block: star.Block, path: Path) -> Sequence[Ctf | None]:
    if "rlnDefocusU" not in block:
        return [None] * len(block["rlnImageName"])
    block = {"rlnDefocusV": block["rlnDefocusU"]} | block
    fields = [f for f, column in CTF_COLUMNS.items() if column in block or f in OPTICS_FIELDS]
    rows = _finite(block, [CTF_COLUMNS[field] for field in fields], path)
    rows, which = np.unique(rows, axis=0, return_inverse=True)  # a micrograph's particles share one
    ctfs = [Ctf(**dict(zip(fields, row.tolist(), strict=True))) for row in rows]
    if not all(ctf.voltage_kv > 0 and 0 <= ctf.amplitude_contrast <= 1 for ctf in ctfs):
        raise InputError(f"{path}: needs a voltage above 0 and an amplitude contrast from 0 to 1.")
    return [ctfs[index] for index in which]


def _shifts_px(block: star.Block, pixel_size_a: float | None, path: Path) -> FloatArray:
    if "rlnOriginXAngst" in block and pixel_size_a:
        return _finite(block, ["rlnOriginXAngst", "rlnOriginYAngst"], path) / pixel_size_a
    if "rlnOriginX" in block:
        return _finite(block, ["rlnOriginX", "rlnOriginY"], path)
    return np.zeros((len(block["rlnImageName"]), 2))


def _halves(block: star.Block, path: Path) -> IntArray:
    """Keep a refinement's half sets, since poses refined together are not independent."""
    if set(block.get("rlnRandomSubset", ())) == {"1", "2"}:
        return star.numbers(block, "rlnRandomSubset", path).astype(np.intp) - 1
    return np.arange(len(block["rlnImageName"])) % 2
