"""PNG and JPEG."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from faintly.io import files, limits
from faintly.io.images.colours import without_alpha
from faintly.model.arrays import AnyArray

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read_picture(path: Path) -> AnyArray:
    """Return (y, x) grey values or (y, x, 3) colours, as stored: no EXIF rotation is applied."""
    with _opened(path) as image:
        if image.format == "PNG" and image.mode != "P":
            from imagecodecs import png_decode  # keeps 16-bit colour, which Pillow cuts to 8

            return without_alpha(png_decode(path.read_bytes()))
        grey_or_rgb = image if image.mode in ("L", "RGB") else image.convert("RGBA")
        return without_alpha(np.asarray(grey_or_rgb))


def picture_shape(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return image.height, image.width


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import JpegImagePlugin, PngImagePlugin

    files.check_file(path)
    with files.reading(path, "PNG or JPEG"), path.open("rb") as stream:
        is_png = stream.read(4) == b"\x89PNG"
        stream.seek(0)
        # Image.open would apply Pillow's own size limit, which real micrographs exceed.
        image = (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(stream)
        limits.check_image(path, image.height, image.width)
        yield image
