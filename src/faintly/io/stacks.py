"""Open an image file of any format as a stack of planes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from faintly.errors import InputError
from faintly.io import files, mrc, pictures, spider
from faintly.io.stack import Stack, sizes_of
from faintly.model.arrays import AnyArray


def open_stack(path: Path, position: int = 0) -> AbstractContextManager[Stack]:
    """Where positions differ in size or calibration, the stack describes the one asked for."""
    kind = files.suffix(path)
    if kind in files.PICTURE:
        return _of_array(pictures.read_picture(path)[None], None)
    if kind in files.MRC or kind in files.SPIDER or (path.is_file() and spider.is_spider(path)):
        return _of_array(*mrc.read_stack(path))
    if kind in files.TIFF:
        from faintly.io.tiff import open_tiff

        return open_tiff(path, position)
    files.check_file(path)
    raise InputError(
        f"{path}: is not a movie. Give TIFF, ND2, CZI, LIF, LSM, OME-Zarr or a folder of frames."
    )


@contextmanager
def _of_array(frames: AnyArray, pixel_size_a: float | None) -> Iterator[Stack]:
    yield Stack(
        sizes=sizes_of(T=len(frames)),
        shape=(frames.shape[1], frames.shape[2]),
        read=lambda position, time, channel, z: frames[time],
        pixel_size_um=pixel_size_a and pixel_size_a / 1e4,
    )
