"""TIFF and its dialects: ImageJ, OME, Micro-Manager, MetaMorph and LSM."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from faintly.errors import InputError
from faintly.io import files, limits, tiff_metadata
from faintly.io.pictures import without_alpha
from faintly.io.stack import Stack, sizes_of
from faintly.model.arrays import AnyArray

# Without a handler, Python prints each warning about an odd tag: one a frame, for MetaMorph.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXES = {"T": "T", "I": "T", "Q": "T", "Z": "Z", "C": "C", "E": "C", "R": "P", "P": "P", "M": "P"}


@contextmanager
def open_tiff(path: Path, position: int = 0) -> Iterator[Stack]:
    files.check_file(path)
    with files.reading(path, "TIFF"):
        file = tifffile.TiffFile(path)
    with file:
        with files.reading(path, "TIFF"):
            limits.check_image(path, file.pages.first.imagelength, file.pages.first.imagewidth)
            stack = _stack(file, path, position)
        yield stack


def _stack(file: tifffile.TiffFile, path: Path, position: int) -> Stack:
    images = [s for s in file.series if not s.keyframe.is_reduced] or file.series
    alike = all(s.shape == images[0].keyframe.shape for s in images)
    if len(images) > 1 and alike and not file.is_ome:  # frames that were appended one by one
        return _pages_as_frames(images, path)
    index = min(position, len(images) - 1)
    stack = tiff_metadata.calibrated(_series_stack(images[index], path), file, index)
    return stack if len(images) == 1 else replace(stack, sizes=stack.sizes | {"P": len(images)})


def _pages_as_frames(images: list[Any], path: Path) -> Stack:
    return replace(
        _series_stack(images[0], path),
        sizes=sizes_of(T=len(images)),
        read=lambda position, time, channel, z: _read_page(images[time], 0, path),
    )


def _series_stack(series: Any, path: Path) -> Stack:
    page = series.keyframe
    limits.check_image(path, page.imagelength, page.imagewidth)
    if series.dtype.kind not in "buif":
        raise InputError(f"{path}: holds {series.dtype} values. Give a real, grey image.")
    lengths = [
        (axis, length)
        for axis, length in zip(series.axes, series.shape, strict=True)
        if axis not in "YXS" and length > 1
    ]
    axes = [_AXES.get(axis, "?") for axis, _ in lengths]
    shape = [length for _, length in lengths]
    if "?" in axes or len(set(axes)) < len(axes):
        raise InputError(
            f"{path}: has the shape {series.shape}, and does not say which axis is time. "
            "Set the axes in Fiji (Stack to Hyperstack), and save it again."
        )

    def read(*place: int) -> AnyArray:
        index = np.ravel_multi_index([0, *(place["PTCZ".index(a)] for a in axes)], [1, *shape])
        return _read_page(series, int(index), path)

    limits.check_count(path, math.prod(shape), limits.MAX_PLANES, "planes")
    sizes = sizes_of(**dict(zip(axes, shape, strict=True)))
    return Stack(sizes, (page.imagelength, page.imagewidth), read)


def _read_page(series: Any, index: int, path: Path) -> AnyArray:
    page = series.keyframe
    with files.reading(path, "TIFF"):
        if series.dataoffset is None:
            pixels = series[index].asarray(maxworkers=1)
        else:  # also the only way into ImageJ and MetaMorph stacks that list just their first page
            dtype = page.parent.byteorder + page.dtype.char
            offset = series.dataoffset + index * page.nbytes
            pixels = np.asarray(np.memmap(path, dtype, "r", offset, page.shape))
    pixels = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    return without_alpha(np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels)
