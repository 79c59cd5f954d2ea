"""Pixel sizes, times and channel names from each dialect of TIFF."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from faintly.io import files, limits
from faintly.io.images import units
from faintly.io.images.stack import Stack
from faintly.model.arrays import FloatArray

_PageAt = Callable[[int, int], Any]
_Sizes = tuple[float | None, float | None]
# A resolution tag with no other word is usually meant for a printer. These are finer than any.
_FINEST_PRINT_UM = {"CENTIMETER": (1e4, 20.0), "INCH": (25_400.0, 1.0)}
_METASERIES_TIME = re.compile(r"(\d{4})(\d\d)(\d\d) (\d+):(\d+):(\d+)(?:\.(\d{1,3}))?")
_UNSET_UM = 1.0  # what acquisition programs write for an objective with no calibration
_DM_UNIT_TAGS, _DM_SCALE_TAGS = (65003, 65004), (65009, 65010)


def calibrated(
    stack: Stack, file: tifffile.TiffFile, image: int, page: _PageAt, path: Path
) -> Stack:
    """Add what the file says of itself. Where it speaks two dialects, the later one here wins."""
    stack = replace(stack, pixel_um=_plain_sizes(file.pages.first), z_is_depth=False)
    if file.is_imagej:
        stack = _imagej(stack, file)
    if file.is_stk:
        stack = _stk(stack, file.stk_metadata or {})
    if file.is_metaseries or "MicroManagerMetadata" in file.pages.first.tags:
        stack = _stamped_pages(stack, file, page, path)
    if file.is_lsm:
        stack = _lsm(stack, file.lsm_metadata or {})
    if file.is_ome:
        stack = _ome(stack, ET.fromstring(file.ome_metadata or ""), image)
    return stack


def check_claims(file: tifffile.TiffFile, path: Path) -> None:
    """Refuse a vast number of planes before tifffile makes a list of them."""
    claims = [(file.imagej_metadata or {}).get("images", 1)]
    for pixels in re.findall(r"<(?:\w+:)?Pixels [^>]*>", file.ome_metadata or ""):
        claims.append(math.prod(map(int, re.findall(r"Size[TCZ]=.(\d+)", pixels))))
    limits.check_count(path, sum(claims), limits.MAX_PLANES, "planes")


@contextmanager
def opened(page: Any) -> Iterator[Any]:
    """Yield a page's file. tifffile keeps the other files of a set closed."""
    handle = page.parent.filehandle
    was_closed = handle.closed
    handle.open()
    try:
        yield handle
    finally:
        if was_closed:
            handle.close()


def _sizes(width: object, height: object, unit: object) -> _Sizes:
    return units.pixel_size_um(width, unit), units.pixel_size_um(height, unit)


def resolution_steps(page: Any) -> list[float]:
    """Return a pixel's width and height in the unit of the resolution tags, or 0."""
    ratios = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    return [length / pixels if pixels else 0 for pixels, length, *_ in ratios]


def _plain_sizes(page: Any) -> _Sizes:
    if _DM_SCALE_TAGS[0] in page.tags:  # exported by DigitalMicrograph
        width, height = map(page.tags.valueof, _DM_SCALE_TAGS)
        return _sizes(width, height, page.tags.valueof(_DM_UNIT_TAGS[0]))
    unit_um, finest_um = _FINEST_PRINT_UM.get(getattr(page.resolutionunit, "name", ""), (0, 0))
    width, height = (step * unit_um for step in resolution_steps(page))
    return _sizes(width, height, "um") if width < finest_um else (None, None)


def _imagej(stack: Stack, file: tifffile.TiffFile) -> Stack:
    tags = file.imagej_metadata or {}
    width, height = resolution_steps(file.pages.first)
    unit = tags.get("unit")
    return replace(
        stack,
        pixel_um=(
            units.pixel_size_um(width, unit),
            units.pixel_size_um(height, tags.get("yunit", unit)),
        ),
        interval_s=units.interval_s(tags.get("finterval"), tags.get("tunit", "s")),
        row_interval_s=units.interval_s(height, tags.get("yunit")),
        # ImageJ calls the planes of any plain stack slices, and spaces them only if they are.
        z_is_depth=tags.get("spacing", 1) != 1,
    )


def _stk(stack: Stack, tags: dict[str, Any]) -> Stack:
    stamps = tags.get("DatetimeCreated")
    if stamps is None:
        stamps = np.array([tags.get("CreateTime")], "datetime64[ms]")
    seconds = (stamps - np.datetime64("2000")) / np.timedelta64(1, "s")
    sizes = _sizes(tags.get("XCalibration"), tags.get("YCalibration"), tags.get("CalibrationUnits"))
    return replace(
        stack,
        pixel_um=sizes if tags.get("SpatialCalibration") else (None, None),
        times=lambda channel: seconds if len(seconds) == stack.sizes["T"] else None,
        z_is_depth=True,
    )


def _stamped_pages(stack: Stack, file: tifffile.TiffFile, page: _PageAt, path: Path) -> Stack:
    """MetaMorph's newer files and Micro-Manager's describe each page on the page."""

    def times(channel: int) -> FloatArray:
        with files.reading(path, "TIFF"):
            return np.array([_stamp_s(page(time, channel)) for time in range(stack.sizes["T"])])

    tags = _page_tags(file.pages.first)
    summary = (file.micromanager_metadata or {}).get("Summary", {})
    if tags.get("spatial-calibration-state") == "on":
        sizes = _sizes(*(tags.get(f"spatial-calibration-{key}") for key in ("x", "y", "units")))
    else:
        sizes = _sizes(tags.get("PixelSizeUm", summary.get("PixelSize_um")), None, "um")
    return replace(
        stack,
        pixel_um=(None, None) if sizes[0] == _UNSET_UM else sizes,
        interval_s=units.interval_s(summary.get("Interval_ms"), "ms")
        if stack.sizes["T"] > 1
        else None,
        times=times,
        channels=tuple(summary.get("ChNames", ())),
        z_is_depth=True,
    )


def _page_tags(page: Any) -> dict[str, Any]:
    if page is None:
        return {}
    with opened(page):
        page = page.aspage()
        if page.description.startswith("<MetaData>"):
            return dict(re.findall(r'prop id="([^"]*)"[^>]* value="([^"]*)"', page.description))
        return page.tags.valueof("MicroManagerMetadata") or {}


def _stamp_s(page: Any) -> float:
    tags = _page_tags(page)
    if stamp := _METASERIES_TIME.fullmatch(tags.get("acquisition-time-local", "")):
        *whole, milliseconds = (int(part or 0) for part in stamp.groups())
        return (datetime(*whole) - datetime(2000, 1, 1)).total_seconds() + milliseconds / 1e3  # type: ignore[arg-type]
    return float(tags.get("ElapsedTime-ms", math.nan)) / 1e3


def _lsm(stack: Stack, tags: dict[str, Any]) -> Stack:
    stamps, frames = np.asarray(tags.get("TimeStamps", [])), stack.sizes["T"]
    return replace(
        stack,
        pixel_um=_sizes(tags.get("VoxelSizeX"), tags.get("VoxelSizeY"), "m"),
        interval_s=units.interval_s(tags.get("TimeIntervall"), "s") if frames > 1 else None,
        times=lambda channel: stamps if len(stamps) == frames else None,
        channels=tuple((tags.get("ChannelColors") or {}).get("ColorNames", ())),
        z_is_depth=True,
    )


def _ome(stack: Stack, root: ET.Element, image: int) -> Stack:
    images = root.findall("{*}Image")
    if not images:
        return stack
    pixels = images[min(image, len(images) - 1)].findall("{*}Pixels")[0]
    width, height = (
        units.pixel_size_um(pixels.get(name), pixels.get(name + "Unit", "um"))
        for name in ("PhysicalSizeX", "PhysicalSizeY")
    )
    stamps = {
        (int(plane.get("TheT", 0)), int(plane.get("TheC", 0))): float(plane.attrib["DeltaT"])
        * units.seconds_in(plane.get("DeltaTUnit", "s"))
        for plane in pixels.findall("{*}Plane[@DeltaT][@TheZ='0']")
    }

    def times(channel: int) -> FloatArray:
        return np.array([stamps.get((t, channel), np.nan) for t in range(stack.sizes["T"])])

    step_s = units.interval_s(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    z_is_depth = stack.z_is_depth or float(pixels.get("PhysicalSizeZ", 1)) != 1
    return replace(
        stack,
        pixel_um=(width, height) if width not in (None, _UNSET_UM) else stack.pixel_um,
        interval_s=None if z_is_depth and stack.sizes["T"] == 1 else step_s or stack.interval_s,
        times=times if stamps else stack.times,
        z_is_depth=z_is_depth,
        channels=tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel")),
        positions=tuple(entry.get("Name", "") for entry in images),
    )
