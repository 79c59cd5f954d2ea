"""Read coordinates back as `evaluate` and `--examples` do."""

from pathlib import Path

from faintly.io.coordinates.named_images import NamedImages
from faintly.io.coordinates.reader import across_relion, read_as_written


def read_coordinates(path, *, images=(), image_shape=None):
    table = read_as_written(path)
    if not table.attrs["relion"]:
        return table
    names = table["micrograph"].unique()
    found = NamedImages(names, given=images, near=[Path(path)], shapes=image_shape)
    return across_relion(table, found)
