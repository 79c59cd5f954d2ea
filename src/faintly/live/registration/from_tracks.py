"""The drift that tracks reveal: objects that keep their distances stand still on the sample.

Aligning images can mistake a mover for the stage, or miss drift along a lone, straight axon.
"""

import numpy as np

from faintly.live.detection.spots import Size
from faintly.live.linking.nodes import places
from faintly.live.records import sorted_by
from faintly.live.window import even_spans
from faintly.model.arrays import AnyArray, BoolArray, ComplexArray, FloatArray

_SPAN_FRAMES, _FEWEST_FRAMES = 30, 12
_MOST_TRACKS = 80
_FEWEST_IN_STEP, _MANY_IN_STEP = 3, 10


def drift_left(tracks: AnyArray, drift_px: FloatArray, size: Size, fastest_px: float) -> FloatArray:
    """Return what to add to a (t, 2) drift, given the tracks that were corrected by it.

    A few objects that all move further than `fastest_px` in a frame are taken to be moving.
    """
    applied, steps = drift_px[:, 0] + 1j * drift_px[:, 1], np.zeros(len(drift_px), complex)
    tracks = sorted_by(tracks, "frame")
    firsts = np.searchsorted(tracks["frame"], np.arange(len(applied) + 1))
    for start, last in even_spans(len(applied) - 1, _SPAN_FRAMES):
        span = slice(start, last + 1)
        paths = _whole_paths(tracks[firsts[start] : firsts[last + 1]], span)
        if len(paths) and paths.shape[1] >= _FEWEST_FRAMES:
            common = _common_path(paths, applied[span], size, fastest_px)
            steps[start + 1 : last + 1] = np.diff(common)
    left = steps.cumsum()
    return np.column_stack([left.real, left.imag])


def matters(left_px: FloatArray, size: Size) -> bool:
    """Tell whether a drift is enough to smear what stands still through a window of frames."""
    return any(
        np.ptp(left_px[start:][:100], axis=0).max() > max(2, 0.6 * size.width_px)
        for start in range(0, len(left_px), 50)
    )


def _whole_paths(spots: AnyArray, span: slice) -> ComplexArray:
    """Return (tracks, frames) places, about their means, of the tracks that last through a span."""
    track = np.unique(spots["tracklet"], return_inverse=True)[1]
    paths = np.full((track.max(initial=-1) + 1, span.stop - span.start), np.nan, complex)
    paths[track, spots["frame"] - span.start] = places(spots)
    paths = paths[~np.isnan(paths).any(axis=1)]
    paths = paths[:: len(paths) // _MOST_TRACKS + 1]
    return paths - paths.mean(axis=1, keepdims=True)


def _common_path(
    paths: ComplexArray, applied: ComplexArray, size: Size, fastest_px: float
) -> ComplexArray:
    def follow(path: ComplexArray) -> BoolArray:
        # The median forgives the frames in which a passing mover pulls an object aside.
        return (
            np.median(np.abs(paths - path), axis=-1) < 0.12 * size.width_px + 0.04 * size.length_px
        )

    undone = applied.mean() - applied
    standing, standing_in_raw = paths[follow(0 * applied)], paths[follow(undone)]
    in_step = follow(paths[:, None])
    largest_group = paths[in_step[in_step.sum(axis=1).argmax()]]
    if len(standing_in_raw) > len(standing) and len(standing_in_raw) >= min(len(largest_group), 2):
        return undone
    # Where anything stands, those that keep in step are movers.
    chosen = standing if len(standing) else largest_group
    common = np.median(chosen.real, axis=0) + 1j * np.median(chosen.imag, axis=0)
    slow = abs(np.diff(common + applied).mean()) <= fastest_px
    return common * (len(chosen) >= (_FEWEST_IN_STEP if slow else _MANY_IN_STEP))
