"""Where to cut a list of scores."""

import numpy as np

from faintly.model.arrays import FloatArray


def otsu_cut(scores: FloatArray) -> float:
    """Return the cut that best splits scores into two groups, by Otsu's rule."""
    if len(scores) < 2:
        return 0.0
    ordered = np.sort(scores)
    below = np.arange(1, len(ordered))
    excess = np.cumsum(ordered - ordered.mean())[:-1]
    split = int(np.argmax(excess**2 / (below * (len(ordered) - below))))
    return float(ordered[split : split + 2].mean())
