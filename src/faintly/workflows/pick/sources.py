"""The micrographs of a call, as files or arrays, and how each is read."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintly.batch import Workers
from faintly.cryo.picking.shrink import sparse_sample
from faintly.errors import InputError, UsageError
from faintly.io.images.micrographs import open_micrograph
from faintly.io.inputs import micrograph_sources
from faintly.model.arrays import AnyArray
from faintly.model.marks import Marks
from faintly.model.micrograph import Micrograph, MicrographSource

Image = AnyArray | Micrograph | str | os.PathLike[str]

_HELD_BYTES = 100 * 2**20  # a K3 image in float32


@dataclass(frozen=True)
class GivenSource(MicrographSource):
    """A source that brings its pixels, or the user's marks, to whichever worker picks it."""

    micrograph: Micrograph | None = None
    marks: Marks | None = None


def held(source: MicrographSource) -> Micrograph | None:
    return source.micrograph if isinstance(source, GivenSource) else None


def marks_of(source: MicrographSource) -> Marks | None:
    return source.marks if isinstance(source, GivenSource) else None


def with_marks(source: MicrographSource, marks: Marks) -> GivenSource:
    return replace(GivenSource(**vars(source)), marks=marks)


def image_sources(
    images: Image | Iterable[Image], pixel_size_a: float | None = None
) -> list[MicrographSource]:
    """List what a function was given. An array's name is its index."""
    given: Any = images
    is_one = isinstance(given, Micrograph | str | os.PathLike) or getattr(given, "ndim", 3) != 3
    listed = list(given) if isinstance(given, Iterable) and not is_one else [given]
    if not listed:
        raise UsageError("No micrographs were given.")
    if all(isinstance(image, str | os.PathLike) for image in listed):
        return micrograph_sources(map(os.fspath, listed), pixel_size_a=pixel_size_a)
    return [s for k, image in enumerate(listed) for s in _sources(k, image, pixel_size_a)]


def _sources(index: int, image: Image, pixel_size_a: float | None) -> list[MicrographSource]:
    if isinstance(image, str | os.PathLike):
        return micrograph_sources([os.fspath(image)], pixel_size_a=pixel_size_a)
    given = image if isinstance(image, Micrograph) else Micrograph(np.asarray(image))
    if given.pixels.ndim != 2 or given.pixels.dtype.kind not in "buif" or not given.pixels.size:
        raise InputError(f"Image {index} must be a 2D array of numbers, not {given.pixels.shape}.")
    # The sample is drawn by path, so an array's is its content: their order then does not matter.
    path = Path(str(zlib.crc32(sparse_sample(given.pixels).tobytes())))
    return [GivenSource(str(index), path, pixel_size_a or given.pixel_size_a, micrograph=given)]


def read_source(source: MicrographSource) -> Micrograph:
    micrograph = held(source) or open_micrograph(source.path)
    return Micrograph(micrograph.pixels, source.pixel_size_a or micrograph.pixel_size_a)


class Decoded:
    """Keeps the sample's compressed micrographs, which learning reads often and picking again."""

    def __init__(self) -> None:
        self._held: dict[str, Micrograph] = {}

    def for_workers(self, workers: Workers) -> "Decoded":
        """Let go of everything if the work is done elsewhere: paths are sent, not pixels."""
        if not workers.are_this_process:
            self._held.clear()
        return self

    def read(self, source: MicrographSource) -> Micrograph:
        micrograph = self.take(source)
        if micrograph.pixels.nbytes <= _HELD_BYTES and isinstance(micrograph.pixels, np.ndarray):
            self._held[source.name] = micrograph
        return micrograph

    def take(self, source: MicrographSource) -> Micrograph:
        """Read a micrograph for the last time."""
        return self._held.pop(source.name, None) or read_source(source)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which input an algorithm's complaint is about."""
    try:
        yield
    except InputError as error:
        if name in str(error) and not name.isdecimal():
            raise
        raise InputError(f"{name}: {error}") from None
