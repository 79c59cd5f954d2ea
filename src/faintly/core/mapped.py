"""Tell a memory-mapped array from one in memory."""

import mmap

import numpy as np

from faintly.model.arrays import AnyArray


def read_only_map(array: AnyArray) -> mmap.mmap | None:
    """Return the file mapping behind an array, if it is sure to give the same bytes again."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    read_only = isinstance(array, np.memmap) and array.mode == "r"
    return array.base if read_only and isinstance(array.base, mmap.mmap) else None
