"""Arrays of records, such as spots and nodes.

NumPy indexes and joins them field by field, some 30 times slower than it moves their bytes. So
large ones are selected with `take` and `compress`, and joined and sorted here.
"""

from collections.abc import Sequence

import numpy as np

from faintly.model.arrays import AnyArray


def concatenated(parts: Sequence[AnyArray]) -> AnyArray:
    """Join one or more arrays of the same records."""
    records = parts[0].dtype
    return np.concatenate([part.view(f"V{records.itemsize}") for part in parts]).view(records)


def sorted_by(records: AnyArray, *fields: str) -> AnyArray:
    """Sort by the first field, then by the next. Ties keep their order."""
    return records.take(np.lexsort([records[name] for name in reversed(fields)]))
