"""MRC2014 images, stacks and maps, as arrays indexed (section, y, x)."""

import bz2
import gzip
import math
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.utils import dtype_from_mode

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import spider
from faintly.io.images.file_arrays import FileArray, first_of
from faintly.io.images.units import known_size
from faintly.model.arrays import AnyArray, FloatArray

_MOST_PACKING = 1032  # what deflate can reach
_REAL_MODES = (0, 1, 2, 6, 12)
_OTHER_MODES = {
    3: "complex numbers (a Fourier transform)",
    4: "complex numbers (a Fourier transform)",
    16: "colour pixels",
    101: "4-bit counts (raw movie frames)",
}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    offset: int
    pixel_size_a: float | None
    axes: tuple[int, int, int]
    """Which of z (3), y (2) and x (1) each of the array's axes runs along."""
    is_cubic: bool


def read_header(path: Path) -> Header:
    """Read the header alone, and check it against the limits and the size of the file."""
    size = files.check_file(path)
    with files.reading(path, "MRC"), _open(path) as stream:
        raw = stream.read(HEADER_DTYPE.itemsize)
    if len(raw) < HEADER_DTYPE.itemsize:
        raise InputError(f"{path}: is cut short: {len(raw)} bytes, less than an MRC header.")
    header = _parse(raw, path)
    limits.check_image(path, *header.shape[1:])
    needed = header.offset + math.prod(header.shape) * header.dtype.itemsize
    if size < needed and path.suffix.lower() not in files.COMPRESSED:
        raise InputError(
            f"{path}: is cut short or still being written: the header promises "
            f"{needed:,} bytes, and the file has {size:,}."
        )
    return header


def open_sections(path: Path) -> tuple[AnyArray | FileArray, float | None]:
    """Return the (n, y, x) images of an MRC or SPIDER file, and the pixel size in ångströms.

    They keep their stored type, and are read as they are indexed unless the file is compressed.
    """
    if spider.is_spider(path):
        return spider.open_spider(path)
    header = read_header(path)
    if path.suffix.lower() in files.COMPRESSED:
        data = _unpacked(path, header)
        return data.view(_true_type(data)), header.pixel_size_a
    sections = FileArray(path, header.dtype, header.shape, header.offset)
    if (dtype := _true_type(sections)) != header.dtype:
        sections = FileArray(path, dtype, header.shape, header.offset)
    return sections, header.pixel_size_a


def read_stack(path: Path | str) -> tuple[AnyArray, float | None]:
    """Return all (n, y, x) images in their stored type, and the pixel size in ångströms."""
    sections, pixel_size_a = open_sections(Path(path))
    return sections[:], pixel_size_a


def read_map(path: Path | str) -> tuple[FloatArray, float | None]:
    """Return a float32 (z, y, x) volume from MRC or SPIDER, and its voxel size in ångströms."""
    path = Path(path)
    sections, voxel_size_a = open_sections(path)
    if len(sections) == 1:
        raise InputError(f"{path}: is a single image, not a 3D map.")
    limits.check_count(path, sections.size, limits.MAX_MAP_VOXELS, "voxels")
    volume = sections[:]
    if not spider.is_spider(path):
        header = read_header(path)
        if not header.is_cubic:
            raise InputError(f"{path}: its voxels are not cubes. Resample it on a cubic grid.")
        volume = volume.transpose(np.argsort(header.axes)[::-1])
    return np.array(volume, dtype=np.float32, order="C"), voxel_size_a


def write_mrc(
    path: Path | str, array: AnyArray, pixel_size_a: float | None, *, stack: bool = False
) -> None:
    """Write a 2D image, a 3D map or a stack as float32. An unknown size is stored as 0."""
    with mrcfile.new(path, overwrite=True) as file:
        file.set_data(np.asarray(array, dtype=np.float32))
        if stack and array.ndim == 3:
            file.set_image_stack()
        file.voxel_size = pixel_size_a or 0.0
        file.header.label[0] = "faintly".ljust(80)  # in place of a date, so that reruns are equal


def _open(path: Path) -> BufferedIOBase:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
    return path.open("rb")


def _unpacked(path: Path, header: Header) -> AnyArray:
    count = math.prod(header.shape)
    limits.check_count(path, count, limits.MAX_MAP_VOXELS, "pixels")
    needed = header.offset + count * header.dtype.itemsize
    with files.reading(path, "MRC"):
        data = _inflated(path, needed)
        if len(data) < needed:
            raise EOFError(f"the header promises {needed:,} bytes, and there are {len(data):,}")
    return np.frombuffer(data, header.dtype, count, header.offset).reshape(header.shape)


def _inflated(path: Path, needed: int) -> Any:
    """Decompress so that memory follows what the file holds, and not what it claims."""
    if path.suffix.lower() == ".gz" and needed < _MOST_PACKING * path.stat().st_size:
        from imagecodecs import DeflateError, gzip_decode

        # Twice as fast, but only for a file in one piece with nothing after the pixels.
        with suppress(DeflateError):
            whole = gzip_decode(path.read_bytes(), out=np.empty(needed, np.uint8).data)
            if len(whole) == needed:
                return whole
    with _open(path) as stream:
        data = bytearray()
        while piece := stream.read(min(needed - len(data), 2**24)):
            data += piece
        stream.read(1)  # reaching the end is what checks the checksum
    return data


def _parse(raw: bytes, path: Path) -> Header:
    # Machine stamps are often zero or wrong. Read in the wrong order, small numbers become huge.
    order = min("<>", key=lambda order: int(np.frombuffer(raw, f"{order}u4", 4).max()))
    fields = np.frombuffer(raw, HEADER_DTYPE.newbyteorder(order))[0]
    mode, shape = int(fields["mode"]), (int(fields["nz"]), int(fields["ny"]), int(fields["nx"]))
    if mode in _OTHER_MODES:
        raise InputError(
            f"{path}: holds {_OTHER_MODES[mode]}, MRC mode {mode}. Give a real, grey image."
        )
    if mode not in _REAL_MODES or shape[0] < 1 or fields["nsymbt"] < 0:
        raise InputError(f"{path}: is not an MRC file, or its header is damaged.")
    axes = (int(fields["maps"]), int(fields["mapr"]), int(fields["mapc"]))
    samples = (int(max(fields[f"m{axis}"], 0) or fields[f"n{axis}"]) or 1 for axis in "xyz")
    sizes_a = [
        known_size(length / n) for length, n in zip(fields["cella"].item(), samples, strict=True)
    ]
    known = [size_a for size_a in sizes_a if size_a]
    return Header(
        shape=shape,
        dtype=np.dtype(dtype_from_mode(mode).newbyteorder(order).str),
        offset=len(raw) + int(fields["nsymbt"]),
        pixel_size_a=sizes_a[0],
        axes=axes if sorted(axes) == [1, 2, 3] else (3, 2, 1),
        is_cubic=not known or max(known) < 1.02 * min(known),
    )


def _true_type(sections: AnyArray | FileArray) -> np.dtype[Any]:
    """Mode 0 is signed, but many programs store 0 to 255 in it, and say so nowhere.

    Under the wrong reading, values wrap around, which makes neighbouring pixels differ more.
    """
    if sections.dtype != np.int8:
        return sections.dtype
    every = slice(None, None, max(1, sections.shape[1] // 32))
    rows = sections[len(sections) // 2, every] if len(sections) > 1 else first_of(sections)[every]
    signed, unsigned = (
        np.abs(np.diff(rows.view(kind).astype(np.int16))).sum() for kind in (np.int8, np.uint8)
    )
    if signed == unsigned:  # nothing wraps in these rows: keep the values far from where it would
        return np.dtype(np.uint8 if np.abs(rows.astype(np.int16)).mean() > 64 else np.int8)
    return np.dtype(np.uint8 if unsigned < signed else np.int8)
