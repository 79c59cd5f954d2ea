"""The largest inputs that faintly accepts. Each is checked before anything is allocated."""

from pathlib import Path
from typing import TYPE_CHECKING

from faintly.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipInfo

MAX_SIDE_PX = 65_536
MAX_IMAGE_PX = 2**29  # nearly six super-resolution K3 images
MAX_MAP_VOXELS = 1024**3
MAX_FRAMES = 1_000_000
MAX_PLANES = 10_000_000  # frames, times channels, z planes and positions
MAX_TABLE_BYTES = 4 * 2**30
MAX_CELLS = 50_000_000  # in one sheet of a workbook
MAX_PACKED_BYTES = 256 * 2**20  # a workbook or a set of ROIs, once unzipped


def check_image(path: Path, height: int, width: int) -> None:
    if min(height, width) < 1:
        raise InputError(f"{path}: the header gives a size of {width} x {height} px.")
    if max(height, width) > MAX_SIDE_PX or height * width > MAX_IMAGE_PX:
        raise InputError(
            f"{path}: the header claims {width} x {height} px. The limit is "
            f"{MAX_SIDE_PX:,} px a side and {MAX_IMAGE_PX:,} px in all."
        )


def check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path}: has {count:,} {what}. The limit is {limit:,}.")


def check_archive(path: Path, members: "list[ZipInfo]") -> None:
    if sum(member.compress_size for member in members) > path.stat().st_size:
        raise InputError(f"{path}: is damaged: it lists more data than it holds.")
    unpacked = sum(member.file_size for member in members)
    check_count(path, unpacked, MAX_PACKED_BYTES, "bytes once unzipped")
