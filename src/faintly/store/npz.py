"""Read a few arrays from an uncompressed .npz of thousands, without parsing its index each time.

An open np.load would do, but Windows cannot replace a file that is open.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np

from faintly.model.arrays import AnyArray

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and the extra field
# These hold the last member's checksum, which tells files apart where the clock is coarse.
_TAIL_BYTES = 512
_last_index: dict[tuple[object, ...], dict[str, ZipInfo]] = {}


@dataclass(frozen=True)
class Archive:
    file: BinaryIO
    members: dict[str, ZipInfo]

    def __contains__(self, name: str) -> bool:
        return name in self.members

    def __getitem__(self, name: str) -> AnyArray:
        member = self.members[name]
        self.file.seek(member.header_offset)
        self.file.seek(sum(_LOCAL_HEADER.unpack(self.file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        content = self.file.read(member.file_size)
        if zlib.crc32(content) != member.CRC:
            raise BadZipFile(f"{name} has the wrong checksum")
        return np.load(BytesIO(content))


@contextmanager
def open_npz(path: Path) -> Iterator[Archive]:
    """Yield the arrays by name. A damaged file raises BadZipFile."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        file.seek(max(status.st_size - _TAIL_BYTES, 0))
        stamp = (path, status.st_ino, status.st_size, status.st_mtime_ns, file.read())
        if (members := _last_index.get(stamp)) is None:
            members = {m.filename.removesuffix(".npy"): m for m in ZipFile(file).infolist()}
            _last_index.clear()
            _last_index[stamp] = members
        yield Archive(file, members)
