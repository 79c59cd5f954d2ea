"""Pixel sizes, times and channel names from each dialect of TIFF."""

from dataclasses import replace

import tifffile

from faintly.io import units
from faintly.io.stack import Stack


def calibrated(stack: Stack, file: tifffile.TiffFile, image: int) -> Stack:
    return _imagej(stack, file) if file.is_imagej else stack


def _imagej(stack: Stack, file: tifffile.TiffFile) -> Stack:
    tags = file.imagej_metadata or {}
    pixels_per_unit = file.pages.first.resolution[0]
    return replace(
        stack,
        pixel_size_um=units.pixel_size_um(
            pixels_per_unit and 1 / pixels_per_unit, tags.get("unit")
        ),
        interval_s=units.interval_s(tags.get("finterval"), tags.get("tunit", "s")),
    )
