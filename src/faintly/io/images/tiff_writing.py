"""Write movies and kymographs as calibrated TIFFs that Fiji opens."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from faintly.model.arrays import AnyArray


def write_imagej(
    path: Path | str,
    frames: AnyArray | Iterable[AnyArray],
    *,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    shape: tuple[int, ...] | None = None,
    dtype: Any = None,
) -> None:
    """Write (y, x), (t, y, x) or (t, channel, y, x). An iterator needs `shape` and `dtype`."""
    if shape is None:
        frames = np.asarray(frames)
        shape, dtype = frames.shape, frames.dtype
    stored = np.dtype(dtype if np.dtype(dtype) in (np.uint8, np.uint16) else np.float32)
    planes = frames.reshape(-1, *shape[-2:]) if isinstance(frames, np.ndarray) else frames
    tags = {"finterval": interval_s, "unit": pixel_size_um and "um"}
    per_um = 1 / (pixel_size_um or 1)
    shape = shape if len(shape) == 4 else (math.prod(shape[:-2]), 1, *shape[-2:])
    _write(path, (np.asarray(p, stored) for p in planes), shape, stored, (per_um, per_um), tags)


def write_kymograph_tiff(
    path: Path | str | BinaryIO,
    kymograph: AnyArray,
    *,
    pixel_size_um: float | None,
    interval_s: float | None,
) -> None:
    """Write a (time, distance) image, whose two axes Fiji shows in their own units.

    One of (time, distance, 2) opens as a composite of two channels, in green and magenta.
    """
    tags: dict[str, Any] = {
        "unit": "um" if pixel_size_um else "pixel",
        "yunit": "sec" if interval_s else "frame",
    }
    planes = np.moveaxis(np.atleast_3d(kymograph).astype(np.float32), -1, 0)
    if len(planes) == 2:
        ramp = np.arange(256, dtype=np.uint8)
        tables = [np.outer(hue, ramp).astype(np.uint8) for hue in ((0, 1, 0), (1, 0, 1))]
        tags |= {"mode": "composite", "LUTs": tables}
    resolution = (1 / (pixel_size_um or 1), 1 / (interval_s or 1))
    _write(path, iter(planes), (1, *planes.shape), np.float32, resolution, tags)


def _write(
    path: Path | str | BinaryIO,
    data: Any,
    shape: tuple[int, ...],
    dtype: Any,
    resolution: tuple[float, float],
    tags: dict[str, Any],
) -> None:
    """Write planes that make up a (time, channel, y, x) `shape`."""
    import tifffile

    tifffile.imwrite(
        path,
        data,
        shape=(shape[0], 1, *shape[1:], 1),  # ImageJ's t, z, c, y, x and samples
        dtype=dtype,
        imagej=True,
        resolution=resolution,
        metadata={name: value for name, value in tags.items() if value},
        # Past 4 GB, ImageJ lists only the first page.
        truncate=math.prod(shape) * np.dtype(dtype).itemsize > 2**32 - 2**26,
    )
