"""Keep a pass over a large memory-mapped image from filling this process's memory."""

import mmap
from collections.abc import Iterator

import numpy as np

from faintly.model.arrays import AnyArray

_STRIP_BYTES = 96 * 2**20


def strips(array: AnyArray) -> Iterator[AnyArray]:
    """Yield an array in parts along its first axis, letting go of each part's mapped pages."""
    count = -(-array.nbytes // _STRIP_BYTES)
    if count <= 1:
        yield array
        return
    for strip in np.array_split(array, count):
        yield strip
        # Windows has no such call.
        if (mapping := read_only_map(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def read_only_map(array: AnyArray) -> mmap.mmap | None:
    """Return the file mapping behind an array, if it is sure to give the same bytes again."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    read_only = isinstance(array, np.memmap) and array.mode == "r"
    return array.base if read_only and isinstance(array.base, mmap.mmap) else None
