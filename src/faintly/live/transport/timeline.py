"""Which of a recording's frames, and which steps between them, were watched."""

import numpy as np
from scipy import ndimage

from faintly.model.arrays import BoolArray, FloatArray

# A few dropped frames are no stop, and nor is a change to another frame rate.
_STOP_INTERVALS = 5.0
_NEIGHBOURING_STEPS = 9


def stops(times_s: FloatArray) -> BoolArray:
    """Tell, for each step between frames, whether the recording stopped there.

    `times_s` has a time for each frame, and the result is one shorter.

    >>> stops(np.array([0.0, 1, 2, 3, 60, 61, 62])).nonzero()[0].tolist()
    [3]
    """
    steps_s = np.diff(times_s)
    usual_s = ndimage.median_filter(steps_s, _NEIGHBOURING_STEPS, mode="mirror")
    return steps_s > _STOP_INTERVALS * usual_s
