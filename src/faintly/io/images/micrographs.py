"""One reader for micrographs in every format."""

from pathlib import Path

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images import mrc, pictures, spider
from faintly.model.arrays import AnyArray
from faintly.model.micrograph import Micrograph


def read_micrograph(path: Path | str) -> Micrograph:
    """Read one (y, x) image from MRC, TIFF, SPIDER, DM3, DM4, PNG or JPEG.

    Pixels keep the type and the order in which they are stored. Where the format allows it they
    are a read-only memory map, so nothing is read until it is used.
    """
    path = Path(path)
    kind = files.suffix(path)
    if kind in files.MRC:
        header = mrc.read_header(path)
        _check_single(path, *header.shape)
        return Micrograph(mrc.read_sections(path, header)[0], header.pixel_size_a)
    if kind in files.PICTURE:
        return Micrograph(pictures.to_grey(pictures.read_picture(path)))
    if kind in files.DM:
        from faintly.io.images.dm import read_dm

        return _only_image(path, *read_dm(path))
    if kind in files.MICROSCOPE:
        raise InputError(f"{path}: is from a light microscope. Use `faintly detect` or `track`.")
    if kind in files.SPIDER or spider.is_spider(path):
        return _only_image(path, *spider.read_spider(path))
    if kind in files.TIFF:
        return _read_tiff(path)
    if kind == ".eer":
        raise InputError(f"{path}: is a raw EER movie. Correct its motion, and give the sum.")
    raise InputError(
        f"{path}: is not a micrograph. Give MRC, TIFF, SPIDER, DM3, DM4, PNG or JPEG images."
    )


def read_pixel_size_a(path: Path) -> float | None:
    """Return a micrograph's own pixel size, without unpacking a compressed MRC file for it."""
    is_mrc = files.suffix(path) in files.MRC
    return (mrc.read_header(path) if is_mrc else read_micrograph(path)).pixel_size_a


def _read_tiff(path: Path) -> Micrograph:
    from faintly.io.images.tiff import open_tiff

    with open_tiff(path) as stack:
        _check_single(path, stack.planes, *stack.shape)
        pixel_size_a = stack.pixel_size_um and mrc.known_size(stack.pixel_size_um * 1e4)
        return Micrograph(pictures.to_grey(stack.read(0, 0, 0)), pixel_size_a)


def _only_image(path: Path, images: AnyArray, pixel_size_a: float | None) -> Micrograph:
    _check_single(path, *images.shape)
    return Micrograph(images[0], pixel_size_a)


def _check_single(path: Path, count: int, height: int, width: int) -> None:
    if count != 1:
        raise InputError(
            f"{path}: is a stack of {count} images of {width} x {height} px (movie frames, "
            "particles or a map), not a micrograph. Give the motion-corrected sum."
        )
