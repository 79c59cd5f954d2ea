"""SPIDER images, stacks and volumes. Pillow reads no volumes, so the header is read here."""

from pathlib import Path

import numpy as np

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images.file_arrays import FileArray
from faintly.io.images.units import known_size
from faintly.model.arrays import AnyArray

# Places in the header, which is all floats, counted from 0.
_NZ, _NY, _FORM, _NX, _RECORDS, _HEADER_BYTES, _RECORD_BYTES = 0, 1, 4, 11, 12, 21, 22
_STACK, _IMAGES, _PIXEL_SIZE = 23, 25, 37
_WORDS = 38


def is_spider(path: Path) -> bool:
    """SPIDER files take any extension that their owner likes, so the header has to tell."""
    kind = files.suffix(path)
    return kind in files.SPIDER or (kind not in files.MRC and is_spider_image(path))


def is_spider_image(path: Path) -> bool:
    """Go by the header alone: SPIDER's documents have the same extension as its images."""
    return _header(path) is not None


def open_spider(path: Path) -> tuple[FileArray, float | None]:
    """Return (n, y, x) images or sections, and the pixel size in ångströms."""
    words = _header(path)
    if words is None:
        raise InputError(f"{path}: is not a SPIDER image. If it holds coordinates, see `convert`.")
    nz, ny, nx, skip = (abs(int(words[place])) for place in (_NZ, _NY, _NX, _HEADER_BYTES))
    limits.check_image(path, ny, nx)
    if words[_FORM] < 0 or words[_STACK] < 0 or (words[_STACK] > 0 and nz > 1):
        raise InputError(
            f"{path}: is a SPIDER transform, or an indexed or 3D stack. Give an image."
        )
    # In a stack, each image repeats the header.
    count, gap = (words[_IMAGES], skip) if words[_STACK] > 0 else (nz, 0)
    if not 1 <= count <= limits.MAX_PLANES:
        raise InputError(f"{path}: its header is damaged: it lists {count:g} images.")
    images = FileArray(path, words.dtype, (int(count), ny, nx), skip, gap)
    return images, known_size(float(words[_PIXEL_SIZE]))


def _header(path: Path) -> AnyArray | None:
    files.check_file(path, allow_empty=True)
    with files.reading(path, "SPIDER"), path.open("rb") as stream:
        raw = stream.read(4 * _WORDS).ljust(4 * _WORDS, b"\xff")
    for order in "<>":
        words = np.frombuffer(raw, f"{order}f4")
        form, records, record_bytes, header_bytes, *sizes = (
            float(words[place])
            for place in (_FORM, _RECORDS, _RECORD_BYTES, _HEADER_BYTES, _NZ, _NY, _NX)
        )
        whole = all(size.is_integer() for size in (header_bytes, *sizes))
        if (
            whole
            and form in (1, 3, -11, -12, -21, -22)
            and 0 < header_bytes == records * record_bytes
        ):
            return words
    return None
