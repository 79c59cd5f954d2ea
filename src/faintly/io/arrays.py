"""Named arrays in one file: a line of JSON with their types and shapes, then their bytes.

NumPy's .npz would do, but takes a tenth as long to write and read as a micrograph takes to pick.
"""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from faintly.io.atomic import atomic_file
from faintly.model.arrays import AnyArray


def write_arrays(path: Path, arrays: Mapping[str, AnyArray]) -> None:
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    if any(array.dtype.hasobject for array in plain.values()):
        raise TypeError("Arrays of Python objects cannot be stored.")
    header = {name: [dtype_to_descr(array.dtype), array.shape] for name, array in plain.items()}
    with atomic_file(path) as file:
        file.write(json.dumps(header).encode() + b"\n")
        file.writelines(array.tobytes() for array in plain.values())


def read_arrays(path: Path, names: Collection[str] = ()) -> dict[str, AnyArray]:
    """Read the arrays named, or all. A damaged file raises ValueError."""
    arrays = {}
    with path.open("rb") as file:
        for name, (description, shape) in json.loads(file.readline()).items():
            dtype = descr_to_dtype(description)
            size = dtype.itemsize * math.prod(shape)
            if not names or name in names:
                arrays[name] = np.frombuffer(bytearray(file.read(size)), dtype).reshape(shape)
            else:
                file.seek(size, 1)
    return arrays
