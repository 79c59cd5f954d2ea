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
        _release(array)


def _release(array: AnyArray) -> None:
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    # Only a read-only map is sure to give the same bytes again. Windows has no such call.
    read_only = isinstance(owner, np.memmap) and owner.mode == "r"
    if read_only and isinstance(owner.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.base.madvise(mmap.MADV_DONTNEED)
