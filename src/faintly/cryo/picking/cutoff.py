"""Where to cut a list of scores."""

import numpy as np

from faintly.model.arrays import FloatArray, IntArray

_SURE_SIGMAS, _CROWDING_GAIN = 2.0, 5.0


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
    cuts, peaks, troughs = _counts_above(heights, depths)
    return float(cuts[np.argmax(peaks - 3 * troughs)])


def balanced_cut(heights: FloatArray, depths: FloatArray) -> float:
    """Return the cut with the best F1, taking the sure excess of peaks over troughs as true."""
    cuts, peaks, troughs = _counts_above(heights, depths)
    doubt = _SURE_SIGMAS * np.sqrt(2 * troughs)
    crowding = (peaks - troughs - doubt).max() / max(len(heights), 1)
    # Particles displace chance peaks, and their fringes add troughs.
    true = peaks - troughs * max(1 - _CROWDING_GAIN * crowding, 0) - doubt
    return float(cuts[np.argmax(true / np.maximum(peaks + true.max(), 1))])


def _counts_above(heights: FloatArray, depths: FloatArray) -> tuple[FloatArray, IntArray, IntArray]:
    """Return every cut from the highest down, and how many peaks and troughs pass each."""
    sizes = np.concatenate([heights, depths])
    order = np.argsort(-sizes, kind="stable")
    bounds = np.concatenate([[sizes.max(initial=0) * 1.1], sizes[order], [0]])
    peaks = np.cumsum(np.append(0, order < len(heights)))
    return (bounds[:-1] + bounds[1:]) / 2, peaks, np.arange(len(peaks)) - peaks
