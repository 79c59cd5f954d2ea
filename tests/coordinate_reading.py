"""Read coordinates back as `evaluate` and `--examples` do."""

from pathlib import Path

from faintly.io.coordinates.conventions import in_our_terms
from faintly.io.coordinates.named_images import NamedImages
from faintly.io.coordinates.reader import read_as_written


def read_coordinates(path, *, images=(), image_shape=None):
    table = read_as_written(path)
    names = table["micrograph"].unique()
    found = NamedImages(names, given=images, near=[Path(path)], shapes=image_shape)
    return in_our_terms(table, found)
