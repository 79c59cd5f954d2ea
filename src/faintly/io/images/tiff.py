"""TIFF and its dialects: ImageJ, OME, Micro-Manager, MetaMorph and LSM."""

import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import unescape
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import tifffile

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import tiff_metadata
from faintly.io.images.colours import without_alpha
from faintly.io.images.file_arrays import FileArray
from faintly.io.images.stack import Stack, sizes_of, stopped_early
from faintly.model.arrays import AnyArray

# Without a handler, Python prints each warning about an odd tag: one a frame, for MetaMorph.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXES = dict(zip("TIQZCERPM", "TTTZCCPPP", strict=True))
_DESCRIPTION = 270
_COMPANION = r"""BinaryOnly\s[^>]*MetadataFile=(["'])(.*?)\1"""


@dataclass(frozen=True)
class _Layout:
    """Where a series keeps each plane: along the axes of its pages, and of a page's samples."""

    series: Any
    axes: tuple[str, ...]
    lengths: tuple[int, ...]
    sample_axis: str | None
    """What a page's samples are, unless it has just one or they are colours."""

    @property
    def sizes(self) -> dict[str, int]:
        samples = (
            {self.sample_axis: self.series.keyframe.samplesperpixel} if self.sample_axis else {}
        )
        return sizes_of(**dict(zip(self.axes, self.lengths, strict=True)), **samples)

    def index(self, **place: int) -> int:
        indices = [0, *(place.get(axis, 0) for axis in self.axes)]
        return int(np.ravel_multi_index(indices, (1, *self.lengths)))

    def page(self, **place: int) -> Any:
        """Return None for a plane that the file's list of planes lacks."""
        index = self.index(**place)
        return self.series[index] if index < len(self.series) else None


@contextmanager
def open_tiff(path: Path, position: int = 0) -> Iterator[Stack]:
    files.check_file(path)
    with files.reading(path, "TIFF"):
        file = tifffile.TiffFile(path)
        if companion := re.search(_COMPANION, file.ome_metadata or ""):
            file.close()
            file = tifffile.TiffFile(path, omexml=_companion_xml(path, unescape(companion[2])))
    with file:
        with files.reading(path, "TIFF"):
            _check_header(file, path)
            stack = _stack(file, path, position)
        yield stack


def _companion_xml(path: Path, name: str) -> str:
    """Return the description of an OME set that keeps it in one of its files, or in XML."""
    companion = path.with_name(PureWindowsPath(name).name)
    if not companion.is_file():
        raise InputError(
            f"{path}: its channels and times are described in {companion.name}, which is not "
            "beside it. Copy that file too."
        )
    if files.suffix(companion) not in files.TIFF:
        return files.read_text(companion)
    return str(tifffile.tiffcomment(companion))


def _stack(file: tifffile.TiffFile, path: Path, position: int) -> Stack:
    images = _without_thumbnails(file)
    layouts = [_layout(series, path) for series in images]
    are_single = all(series.shape == images[0].keyframe.shape for series in images)
    if len(images) > 1 and are_single and not file.is_ome:
        return _appended_frames(layouts, file, path)
    places = [(layout, place) for layout in layouts for place in range(layout.sizes["P"])]
    # Each file of a set describes the whole set. Its own positions are those that start in it.
    own = [
        number for number, (layout, place) in enumerate(places) if _starts_in(file, layout, place)
    ]
    own = own or list(range(len(places)))
    number = own[min(position, len(own) - 1)]
    stack = _position(*places[number], path)
    stack = replace(stack, sizes=stack.sizes | {"P": len(own)}, parts=_parts(places, own, file))
    layout, place = places[number]

    def page(time: int, channel: int) -> Any:
        return layout.page(P=place, T=time, C=channel)

    return tiff_metadata.calibrated(stack, file, number, page, path)


def _without_thumbnails(file: tifffile.TiffFile) -> list[Any]:
    if file.is_ome:
        return file.series
    if file.is_lsm:
        return file.series[:1]
    areas = [series.keyframe.imagelength * series.keyframe.imagewidth for series in file.series]
    least = max(areas) / 4
    return [series for series, area in zip(file.series, areas, strict=True) if area > least]


def _position(layout: _Layout, position: int, path: Path) -> Stack:
    def read(time: int, channel: int, z: int) -> AnyArray:
        return _read_plane(layout, path, P=position, T=time, C=channel, Z=z)

    first, sizes = layout.series.keyframe, layout.sizes
    planned = frames = sizes["T"]
    last = {"P": position, "C": sizes["C"] - 1, "Z": sizes["Z"] - 1}
    while (
        layout.series.dataoffset is None
        and frames > 1
        and layout.page(T=frames - 1, **last) is None
    ):
        frames -= 1
    notes = stopped_early(frames, planned)
    shape = (first.imagelength, first.imagewidth)
    return Stack(sizes | {"T": frames}, shape, read, reads_anew=True, notes=notes)


def _appended_frames(layouts: list[_Layout], file: tifffile.TiffFile, path: Path) -> Stack:
    """Frames that were written one at a time each look like an image of their own."""
    stack = replace(
        _position(layouts[0], 0, path),
        sizes=layouts[0].sizes | {"T": len(layouts)},
        read=lambda time, channel, z: _read_plane(layouts[time], path, C=channel),
    )
    return tiff_metadata.calibrated(stack, file, 0, lambda time, _: layouts[time].page(), path)


def _layout(series: Any, path: Path) -> _Layout:
    page = series.keyframe
    limits.check_image(path, page.imagelength, page.imagewidth)
    limits.check_count(path, page.size, 4 * limits.MAX_IMAGE_PX, "values in one page")
    if series.dtype.kind not in "buif":
        raise InputError(f"{path}: holds {series.dtype} values. Give a real, grey image.")
    named = zip(series.axes, series.shape, strict=True)
    outer = [(axis, length) for axis, length in named if axis not in "YX" and length > 1]
    sample_axis = _sample_axis(series, outer.pop()[0]) if page.samplesperpixel > 1 else None
    axes = tuple(_AXES.get(axis, "?") for axis, _ in outer)
    if "?" in axes or sample_axis in axes or len(set(axes)) < len(axes) or page.imagedepth > 1:
        raise InputError(
            f"{path}: has the shape {series.shape}, and does not say which axis is time. "
            "Set the axes in Fiji (Stack to Hyperstack), and save it again."
        )
    lengths = tuple(length for _, length in outer)
    limits.check_count(path, math.prod(lengths), limits.MAX_PLANES, "planes")
    return _Layout(series, axes, lengths, sample_axis)


def _sample_axis(series: Any, letter: str) -> str | None:
    page = series.keyframe
    if letter != "S":
        return _AXES.get(letter, "C")
    if series.kind == "shaped" and series.axes == "SYX":
        # tifffile stores an array of three or four frames as the colours of one page.
        planes = page.asarray()
        return None if (planes[:3] == planes[0]).all() else "T"
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    return None if page.photometric.name in ("RGB", "YCBCR") or has_alpha else "C"


def _read_plane(layout: _Layout, path: Path, **place: int) -> AnyArray:
    first = layout.series.keyframe
    with files.reading(path, "TIFF"):
        if layout.series.dataoffset is not None:  # large ImageJ and STK files list only one page
            dtype = first.parent.byteorder + first.dtype.char
            offset = layout.series.dataoffset + layout.index(**place) * first.nbytes
            pixels = FileArray(Path(first.parent.filehandle.path), dtype, first.shape, offset)[:]
        else:
            pixels = _decode(layout.page(**place), path)
    pixels = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    pixels = np.moveaxis(pixels, 0, -1) if first.axes == "SYX" else pixels
    return (
        pixels[..., place.get(layout.sample_axis, 0)]
        if layout.sample_axis
        else without_alpha(pixels)
    )


def _decode(page: Any, path: Path) -> AnyArray:
    if page is None:
        raise InputError(f"{path}: lacks a plane that it lists. Is a file of its set missing?")
    with tiff_metadata.opened(page) as handle:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > handle.size:
            raise EOFError("a plane runs past the end of the file")
        return page.asarray(maxworkers=1)


def _starts_in(file: tifffile.TiffFile, layout: _Layout, position: int) -> bool:
    page = layout.page(P=position)
    return layout.series.dataoffset is not None or (page is not None and _is_in(page, file))


def _is_in(page: Any, file: tifffile.TiffFile) -> bool:
    return page.parent.filehandle.path == file.filehandle.path


def _parts(
    places: list[tuple[_Layout, int]], own: list[int], file: tifffile.TiffFile
) -> frozenset[Path]:
    paths = set()
    for layout, position in (places[number] for number in own):
        if layout.series.is_multifile:
            for time, channel, z in np.ndindex(*(layout.sizes[axis] for axis in "TCZ")):
                page = layout.page(P=position, T=time, C=channel, Z=z)
                if page is not None and not _is_in(page, file):
                    paths.add(page.parent.filehandle.path)
    return frozenset(Path(path).resolve() for path in paths)


def _check_header(file: tifffile.TiffFile, path: Path) -> None:
    """tifffile makes the best of a damaged file, which would pass as a shorter, simpler movie."""
    first = file.pages.first
    limits.check_image(path, first.imagelength, first.imagewidth)
    tiff_metadata.check_claims(file, path)
    listed = 1 if file.is_ome else (file.imagej_metadata or {}).get("images", 1)
    lacks_pixels = listed * first.size > sum(series.size for series in file.series)
    if lacks_pixels or _lost_its_description(file) or _points_past_its_end(file):
        raise InputError(
            f"{path}: is cut short or still being written: some of its pages are missing."
        )


def _lost_its_description(file: tifffile.TiffFile) -> bool:
    first, form = file.pages.first, file.tiff
    count, start = _number_at(file, first.offset, form.tagnoformat), first.offset + form.tagnosize
    codes = (_number_at(file, start + n * form.tagsize, form.byteorder + "H") for n in range(count))
    return _DESCRIPTION not in first.tags and _DESCRIPTION in codes


def _points_past_its_end(file: tifffile.TiffFile) -> bool:
    if file.is_lsm or file.is_scanimage:  # whose offsets overflow in large files
        return False
    last = file.pages.next_page_offset
    return last is None or _number_at(file, last, file.tiff.offsetformat) != 0


def _number_at(file: tifffile.TiffFile, offset: int, layout: str) -> int:
    file.filehandle.seek(offset)
    return int(struct.unpack(layout, file.filehandle.read(struct.calcsize(layout)))[0])
