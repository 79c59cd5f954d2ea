"""OME-Zarr 0.1 to 0.5, at full resolution. Each image of a plate or a series is a position."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import units
from faintly.io.images.stack import Stack, sizes_of, stopped_early
from faintly.model.arrays import AnyArray

_MARKERS = ("zarr.json", ".zattrs", ".zgroup", ".zarray")
_CACHED_BYTES = 2**28


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).is_file() for name in _MARKERS)


@contextmanager
def open_zarr(path: Path, position: int) -> Iterator[Stack]:
    zarr = files.import_extra("zarr", "zarr", path)
    with files.reading(path, "OME-Zarr"):
        root = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
        images = list(_images(root)) if isinstance(root, zarr.Group) else []
        if not images:
            raise InputError(f"{path}: is Zarr with no OME axes. Save it as OME-Zarr or TIFF.")
        names = tuple(image.path for image in images)
        stack = _stack(images[min(position, len(images) - 1)], names, path)
    yield stack


def _metadata(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _images(group: Any) -> Iterator[Any]:
    if "multiscales" in _metadata(group):
        yield group
        return
    for _, child in sorted(group.groups(), key=lambda item: files.natural_key(item[0])):
        yield from _images(child)


def _stack(image: Any, names: tuple[str, ...], path: Path) -> Stack:
    pyramid = _metadata(image)["multiscales"][0]
    array = image[pyramid["datasets"][0]["path"]]
    axes = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    letters = [
        {"time": "T", "channel": "C"}.get(a.get("type", ""), a["name"].upper()) for a in axes
    ]
    if letters[-2:] != ["Y", "X"] or set(letters) - set("TCZYX"):
        raise InputError(f"{path}: has the axes {', '.join(letters)}, not some of t, c, z, y, x.")
    sizes = dict(zip(letters, array.shape, strict=True))
    limits.check_count(path, math.prod(array.chunks), limits.MAX_MAP_VOXELS, "pixels in a chunk")
    # A chunk that spans many frames is decoded once for all of them, as far as memory allows.
    frame_bytes = sizes["Y"] * sizes["X"] * sizes.get("Z", 1) * array.dtype.itemsize
    chunk = dict(zip(letters, array.chunks, strict=True)).get("T", 1)
    span = max(1, min(chunk, _CACHED_BYTES // max(frame_bytes, 1)))

    @lru_cache(maxsize=sizes.get("Z", 1) if span > 1 else 0)
    def block(start: int, channel: int, z: int) -> AnyArray:
        place = {"T": slice(start, start + span), "C": channel, "Z": z}
        with files.reading(path, "OME-Zarr"):
            return array[tuple(map(place.get, letters[:-2]))].reshape(-1, sizes["Y"], sizes["X"])

    # A chunk that was never written reads as blank, so a stopped acquisition ends in blank frames.
    planned = frames = sizes.get("T", 1)
    limits.check_count(path, planned, limits.MAX_FRAMES, "frames")
    while frames > 1 and not _is_written(array, letters.index("T"), frames - 1, path):
        frames -= 1
    steps = _steps(pyramid, axes, letters)
    labels = _metadata(image).get("omero", {}).get("channels", [])
    return Stack(
        sizes=sizes_of(P=len(names), **sizes | {"T": frames}),
        shape=(sizes["Y"], sizes["X"]),
        read=lambda time, channel, z: block(time - time % span, channel, z)[time % span],
        pixel_um=(units.pixel_size_um(*steps["X"]), units.pixel_size_um(*steps["Y"])),
        interval_s=units.interval_s(*steps["T"]) if sizes.get("T", 1) > 1 else None,
        channels=tuple(label.get("label", "") for label in labels),
        positions=names,
        notes=stopped_early(frames, planned),
    )


def _is_written(array: Any, axis: int, time: int, path: Path) -> bool:
    chunks = array.shards or array.chunks
    grid = [range(-(-size // chunk)) for size, chunk in zip(array.shape, chunks, strict=True)]
    grid[axis] = grid[axis][time // chunks[axis] :][:1]
    keys = map(array.metadata.encode_chunk_key, product(*grid))
    return any((path / array.path / key).exists() for key in keys)


def _steps(
    pyramid: dict[str, Any], axes: list[dict[str, str]], letters: list[str]
) -> dict[str, tuple[float, str | None]]:
    """Return each axis's step and unit. A scale of the whole pyramid multiplies its level's.

    The specification has 1.0 for a step that is not known, whatever unit stands beside it.
    """
    owners = (pyramid["datasets"][0], pyramid)
    transforms = (t for owner in owners for t in owner.get("coordinateTransformations", []))
    scales = [transform["scale"] for transform in transforms if "scale" in transform]
    steps = (math.prod(scale[index] for scale in scales) for index in range(len(axes)))
    return {
        letter: (0 if step == 1 else step, axis.get("unit"))
        for letter, step, axis in zip(letters, steps, axes, strict=True)
    }
