"""One reader for micrographs in every format."""

from pathlib import Path

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images import colours, mrc, pictures, spider, units
from faintly.io.images.file_arrays import FileArray, first_of
from faintly.model.arrays import AnyArray
from faintly.model.micrograph import Micrograph

# The sensor's own pixels, in µm, of Falcon, Ceta, UltraScan and TVIPS cameras.
_CAMERA_PIXELS = (14.0, 15.0, 15.6)
_WIDEST_FIELD_A = 30_000  # about twice what is usual in negative stain, at the lowest power


def read_micrograph(path: Path | str) -> Micrograph:
    """Read one micrograph from MRC (also gzipped or bzipped), TIFF, SPIDER, DM3, DM4, PNG or JPEG.

    Parameters
    ----------
    path
        The file. Stacks, raw movies and Fourier transforms are refused.

    Returns
    -------
    Micrograph
        `pixels` is a (y, x) array in the type and the order of the file; colour becomes grey.
        `pixel_size_a` is the header's, in ångströms, or None where that is missing, 0 or 1.

    Examples
    --------
    >>> import mrcfile
    >>> mrcfile.write("m.mrc", np.zeros((40, 60), np.float32), voxel_size=1.5)
    >>> micrograph = faintly.read_micrograph("m.mrc")
    >>> micrograph.pixels.shape, micrograph.pixel_size_a
    ((40, 60), 1.5)
    """
    micrograph = open_micrograph(Path(path))
    return Micrograph(micrograph.pixels[:], micrograph.pixel_size_a)


def open_micrograph(path: Path) -> Micrograph:
    """As `read_micrograph`, but where the format allows it, pixels are read as they are indexed."""
    kind = files.suffix(path)
    if kind in files.PICTURE:
        return Micrograph(colours.to_grey(pictures.read_picture(path)))
    if kind in files.DM:
        from faintly.io.images.dm import open_dm

        return _only_image(path, *open_dm(path))
    if kind in (*files.MICROSCOPE, *files.VIDEO):
        raise InputError(f"{path}: is from a light microscope. Use `faintly detect` or `track`.")
    if kind in files.MRC:
        _check_single(path, *mrc.read_header(path).shape)  # before a compressed stack is unpacked
    if kind in files.MRC or spider.is_spider(path):
        return _only_image(path, *mrc.open_sections(path))
    if kind in files.TIFF:
        from faintly.io.images.tiff import open_tiff

        with open_tiff(path) as stack:
            _check_single(path, stack.planes, *stack.shape)
            return Micrograph(colours.to_grey(stack.read(0, 0, 0)), _in_a(stack.pixel_size_um))
    if kind == ".eer":
        raise InputError(f"{path}: is a raw EER movie. Correct its motion, and give the sum.")
    raise InputError(
        f"{path}: is not a micrograph. Give MRC, TIFF, SPIDER, DM3, DM4, PNG or JPEG images."
    )


def read_pixel_size_a(path: Path) -> float | None:
    """Return a micrograph's own pixel size in ångströms, without decoding its pixels."""
    if files.suffix(path) in files.MRC:
        return mrc.read_header(path).pixel_size_a
    if files.suffix(path) not in (*files.TIFF, *files.PICTURE):
        return open_micrograph(path).pixel_size_a
    from faintly.io.images.stacks import open_stack

    with open_stack(path) as stack:
        return _in_a(stack.pixel_size_um)


def check_pixel_size(name: str, micrograph: Micrograph) -> None:
    """Refuse a header's pixel size that is the camera's own, or that no micrograph can have."""
    size_a, width_px = micrograph.pixel_size_a or 0, min(micrograph.pixels.shape)
    if size_a in _CAMERA_PIXELS or size_a * width_px > _WIDEST_FIELD_A:
        raise InputError(
            f"{name}: its header's pixel size, {size_a:g} Å, may be the camera's pixel in µm: the "
            f"image would be {size_a * width_px / 1e4:.2g} µm across. Give `pixel_size_a`, also if "
            "the header is right."
        )


def _in_a(size_um: float | None) -> float | None:
    return size_um and units.known_size(size_um * 1e4)


def _only_image(path: Path, images: AnyArray | FileArray, pixel_size_a: float | None) -> Micrograph:
    _check_single(path, *images.shape)
    return Micrograph(first_of(images), pixel_size_a)


def _check_single(path: Path, count: int, height: int, width: int) -> None:
    if count != 1:
        raise InputError(
            f"{path}: is a stack of {count} images of {width} x {height} px (movie frames, "
            "particles or a map), not a micrograph. Give the motion-corrected sum."
        )
