"""Arrays that stay in their file, and are read as they are indexed.

A memory map would do the same, but kills the process with SIGBUS if the file is cut short.
"""

import math
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.io import files
from faintly.model.arrays import AnyArray


class FileArray:
    """Values in C order from byte `offset`. `gap` bytes lie before each item of the first axis."""

    def __init__(
        self, path: Path, dtype: Any, shape: tuple[int, ...], offset: int, gap: int = 0
    ) -> None:
        self.dtype, self.shape, self.ndim = np.dtype(dtype), shape, len(shape)
        self.size = math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self._path, self._offset, self._gap, self._lock = path, offset, gap, threading.Lock()
        with files.reading(path, "an image"):
            self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        if path.stat().st_size < offset + self.nbytes + gap * len(self):
            raise InputError(f"{path}: is cut short or still being written.")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any, /) -> AnyArray:
        first, *within = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis or first is None:
            return self[:][index]
        if isinstance(first, slice):
            return self._read(range(len(self))[first])[:, *within]
        wanted = np.arange(len(self))[first]
        items = np.unique(wanted)
        return self._read(items.tolist())[np.searchsorted(items, wanted), *within]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.asarray(self[:], dtype)

    def first(self) -> "FileArray":
        """Return the first item, still unread."""
        return FileArray(self._path, self.dtype, self.shape[1:], self._offset + self._gap)

    def _read(self, items: range | list[int]) -> AnyArray:
        values = np.empty((len(items), *self.shape[1:]), self.dtype)
        stride = self._gap + self.nbytes // len(self)
        in_one = isinstance(items, range) and items.step == 1 and not self._gap
        with self._lock, files.reading(self._path, "an image"):
            for item, part in zip(items, [values] if in_one else values, strict=False):
                self._file.seek(self._offset + self._gap + item * stride)
                if self._file.readinto(part.view(np.uint8).data) < part.nbytes:
                    raise InputError(f"{self._path}: was cut short while it was being read.")
        return values


def first_of(images: "AnyArray | FileArray") -> Any:
    """Return the first of (n, y, x) images, without reading it if it is still in its file."""
    return images.first() if isinstance(images, FileArray) else images[0]
