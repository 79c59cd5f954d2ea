"""Open an image file of any format as a stack of planes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import (
    czi_files,
    dm,
    lif_files,
    mrc,
    nd2_files,
    ome_zarr,
    pictures,
    spider,
    units,
    video_files,
)
from faintly.io.images.file_arrays import FileArray
from faintly.io.images.stack import Stack, sizes_of
from faintly.model.arrays import AnyArray

_OPENERS = {
    ".nd2": nd2_files.open_nd2,
    ".czi": czi_files.open_czi,
    ".lif": lif_files.open_lif,
    **dict.fromkeys(files.VIDEO, video_files.open_video),
}


@contextmanager
def open_stack(path: Path, position: int = 0) -> Iterator[Stack]:
    """Open one position of a file, or its last if it has fewer."""
    with _open(path, position) as stack:
        limits.check_image(path, *stack.shape)
        limits.check_count(path, stack.sizes["T"], limits.MAX_FRAMES, "frames")
        limits.check_count(path, stack.planes, limits.MAX_PLANES, "planes")
        if min(stack.sizes.values()) < 1:
            raise InputError(f"{path}: holds no images.")
        yield stack


def _open(path: Path, position: int) -> AbstractContextManager[Stack]:
    kind = files.suffix(path)
    if ome_zarr.is_zarr(path):
        return ome_zarr.open_zarr(path, position)
    files.check_file(path)
    if kind in _OPENERS:
        return _OPENERS[kind](path, position)
    if kind in files.PICTURE:
        pixels = cache(lambda: pictures.read_picture(path))
        return nullcontext(Stack(sizes_of(), pictures.picture_shape(path), lambda *_: pixels()))
    if kind in files.DM:
        return _of_array(*dm.open_dm(path))
    if kind in files.MRC or spider.is_spider(path):
        return _of_array(*mrc.open_sections(path))
    if kind in files.TIFF:
        from faintly.io.images.tiff import open_tiff

        return open_tiff(path, position)
    raise InputError(
        f"{path}: is not a movie. "
        "Give TIFF, ND2, CZI, LIF, LSM, OME-Zarr, AVI, MP4 or a folder of frames."
    )


def _of_array(
    frames: AnyArray | FileArray, pixel_size_a: float | None
) -> AbstractContextManager[Stack]:
    stack = Stack(
        sizes=sizes_of(T=len(frames)),
        shape=(frames.shape[1], frames.shape[2]),
        read=lambda time, channel, z: frames[time],
        pixel_um=(units.pixel_size_um(pixel_size_a, "A"), None),
    )
    return nullcontext(stack)
