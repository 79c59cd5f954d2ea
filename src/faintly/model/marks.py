"""What a user says about one micrograph."""

from dataclasses import dataclass, field

import numpy as np

from faintly.model.arrays import FloatArray

GOOD, BAD = 1, -1
UNLABELLED_BORDER = 1.0  # in diameters: even complete labels have gaps there


@dataclass(frozen=True, eq=False)
class Marks:
    """(n, 2) rows of x and y, in original pixels. `complete` says that nothing else is wanted."""

    good: FloatArray
    bad: FloatArray = field(default_factory=lambda: np.empty((0, 2)))
    complete: bool = False
