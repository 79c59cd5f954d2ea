"""Read the references that a user gives: images, class averages or a map."""

from pathlib import Path

import numpy as np

from faintly.cryo.picking.references import References, from_images, from_map
from faintly.errors import InputError
from faintly.io import files
from faintly.io.images import mrc
from faintly.model.arrays import AnyArray
from faintly.workflows.pick.sources import naming

_MOST_REFERENCES = 200


def read_references(given: Path | AnyArray) -> References:
    """Take a cube as a map, unless its name says that it is a stack."""
    is_stack, pixel_size_a = False, None
    if not isinstance(given, Path):
        images = given[None] if given.ndim == 2 else given
    elif files.suffix(given) == ".star":
        from faintly.io.relion.particles import read_class_averages

        (images, pixel_size_a), is_stack = read_class_averages(given), True
    elif files.suffix(given) in (*files.PICTURE, ".tif", ".tiff"):
        from faintly.io.images.movies import read_movie

        images, is_stack = read_movie(given, z="time").frames[:], True
    else:
        images, pixel_size_a = mrc.read_stack(given)
        is_stack = files.suffix(given) in (".mrcs", ".stk")
    is_map = not is_stack and len(set(images.shape)) == 1
    if is_map and isinstance(given, Path):
        images = mrc.read_map(given)[0]
    with naming(str(given) if isinstance(given, Path) else "`references`"):
        if images.ndim != 3 or images.dtype.kind not in "buif":
            raise InputError(f"Must be 2D images or a map, not an array of shape {images.shape}.")
        if is_map:
            return from_map(images.astype(np.float32), pixel_size_a)
        if len(images) > _MOST_REFERENCES:
            raise InputError(f"Holds {len(images)} images, and the limit is {_MOST_REFERENCES}.")
        return from_images(np.asarray(images, np.float32), pixel_size_a)
