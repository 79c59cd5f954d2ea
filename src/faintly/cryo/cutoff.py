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


def outnumbering_cut(heights: FloatArray, depths: FloatArray) -> float:
    """Return the cut above which a map's peaks outnumber its troughs, which are chance, 3 to 1."""
    sizes = np.concatenate([heights, depths])
    order = np.argsort(-sizes, kind="stable")
    votes = np.where(order < len(heights), 1, -3)
    count = int(np.argmax(np.cumsum(np.append(0, votes))))
    bounds = np.concatenate([[sizes.max(initial=0) * 1.1], sizes[order], [0]])
    return float(bounds[count : count + 2].mean())
