"""Gatan's DM3 and DM4: a tree of tags, some of which are images.

The libraries that read DM3 are under the GPL, so the tree is walked here.
"""

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import units
from faintly.io.images.file_arrays import FileArray

_GROUP, _DATA = 20, 21
_STRUCT, _STRING, _ARRAY = 15, 18, 20
_SCALARS = dict(enumerate(("i2", "i4", "u2", "u4", "f4", "f8", "u1", "i1", "u1", "i8", "u8"), 2))
_PIXELS = {1: "i2", 2: "f4", 6: "u1", 7: "i4", 9: "i1", 10: "u2", 11: "u4", 12: "f8", 14: "u1"}
_THUMBNAIL = 23
_DEEPEST, _LONGEST_TYPE = 64, 1024


class _Span(NamedTuple):
    offset: int
    size: int


def open_dm(path: Path) -> tuple[FileArray, float | None]:
    """Return the image as (n, y, x), and its pixel size in ångströms."""
    size = files.check_file(path)
    with files.reading(path, "DM3 or DM4"), path.open("rb") as stream:
        tags = _Tags(stream, size)
        listed = (entry["ImageData"] for entry in tags.group(0)["ImageList"].values())
        images = [image for image in listed if image["DataType"] != _THUMBNAIL]
        if len(images) != 1 or images[0]["DataType"] not in _PIXELS:
            raise InputError(f"{path}: is not one real, grey image. Export the image as MRC.")
        (image,) = images
        shape = [int(length) for length in image["Dimensions"].values()][::-1]
        if len(shape) < 2 or 1 in shape[-2:]:
            raise InputError(f"{path}: is a spectrum or a profile, not an image.")
        limits.check_image(path, *shape[-2:])
        dtype = np.dtype(tags.order + _PIXELS[image["DataType"]])
        if math.prod(shape) * dtype.itemsize != image["Data"].size:
            raise ValueError("its dimensions do not fit its data")
        pixels = FileArray(path, dtype, (math.prod(shape[:-2]), *shape[-2:]), image["Data"].offset)
        axis = image.get("Calibrations", {}).get("Dimension", {}).get(0, {})
        size_um = units.pixel_size_um(axis.get("Scale"), tags.text(axis.get("Units")))
    return pixels, size_um and units.known_size(size_um * 1e4)


class _Tags:
    """Walks the tree. Its structure is big-endian, and its values are in the file's own order."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size
        (version,) = self._unpack("I")
        if version not in (3, 4):
            raise ValueError("it does not begin with version 3 or 4")
        self._count = "I" if version == 3 else "Q"
        self.order = "<" if self._unpack(self._count + "I")[1] else ">"

    def group(self, depth: int) -> dict[str | int, Any]:
        """Read a group. Tags with no name are keyed by their place."""
        if depth > _DEEPEST:
            raise ValueError("its tags are nested too deeply")
        tags: dict[str | int, Any] = {}
        for place in range(self._unpack("BB" + self._count)[2]):
            kind, length = self._unpack("BH")
            name = self._stream.read(length).decode("latin-1")
            self._skip(8 if self._count == "Q" else 0)
            if kind not in (_GROUP, _DATA):
                raise ValueError(f"a tag is of the unknown kind {kind}")
            tags[name or place] = self.group(depth + 1) if kind == _GROUP else self._value()
        return tags

    def text(self, span: _Span | None) -> str:
        if span is None:
            return ""
        self._stream.seek(span.offset)
        codec = "utf-16-le" if self.order == "<" else "utf-16-be"
        return self._stream.read(min(span.size, 64)).decode(codec, "replace")

    def _value(self) -> Any:
        mark, length = self._unpack("4s" + self._count)
        if mark != b"%%%%" or length > _LONGEST_TYPE:
            raise ValueError("a tag has no valid type")
        kind = self._unpack(self._count * length)
        if kind[0] not in _SCALARS:
            return self._skip(_bytes_of(kind))
        raw = self._stream.read(_bytes_of(kind))
        return np.frombuffer(raw, self.order + _SCALARS[kind[0]], 1).item()

    def _skip(self, size: int) -> _Span:
        span = _Span(self._stream.tell(), size)
        if sum(span) > self._size:
            raise EOFError("a tag runs past the end of the file")
        self._stream.seek(sum(span))
        return span

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(">" + layout, self._stream.read(struct.calcsize(">" + layout)))


def _bytes_of(kind: tuple[int, ...]) -> int:
    if kind[0] == _ARRAY:
        return kind[-1] * _bytes_of(kind[1:-1])
    if kind[0] == _STRUCT:  # then the length of a name, a count, and a length and a type per field
        return sum(_bytes_of((field,)) for field in kind[4::2])
    return kind[1] if kind[0] == _STRING else np.dtype(_SCALARS[kind[0]]).itemsize
