"""Cut the fitted paths of motile tracks into runs and pauses."""

from dataclasses import dataclass

import numpy as np

from faintly.live.transport.axon_paths import Paths, bounds_of
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.length import Length
from faintly.model.transport import Definitions

# A move counts only if it is this many times the track's noise, and at least a pixel.
_NOISE_MULTIPLE = 4.0
_LEAST_MOVE_PX = 1.0
_WOBBLE_WIDTHS = 0.8


@dataclass(frozen=True, eq=False)
class Segments:
    """Each track's span and whether it is motile; then one entry for each run or pause."""

    span_px: FloatArray
    motile: BoolArray
    track: IntArray
    knots: IntArray
    """The first and last knot, (n, 2)."""
    sign: IntArray
    """1 for a run along the axon's line, -1 for one against it, and 0 for a pause."""
    px: FloatArray
    frames: IntArray
    seconds: FloatArray
    seen: FloatArray
    """The part of the px, frames and seconds for which the object was in sight, (3, n)."""
    cut_by: AnyArray
    reverses: BoolArray


def cut_segments(paths: Paths, definitions: Definitions) -> Segments:
    """Apply thresholds that `Definitions.for_calibration` has filled in."""
    assert definitions.motile
    assert definitions.reversal
    pixel_um = paths.recording.pixel_size_um
    bounds = bounds_of(paths.knot_track)
    span_px = np.maximum.reduceat(paths.knot_px, bounds[:-1])
    span_px -= np.minimum.reduceat(paths.knot_px, bounds[:-1])
    motile = span_px >= definitions.motile.to_px(pixel_um, "um")[0]

    first = np.flatnonzero((np.diff(paths.knot_track) == 0) & motile[paths.knot_track[1:]])
    knots: IntArray = np.column_stack([first, first + 1])
    knots, sign = _merge(paths, knots, _piece_signs(paths, knots, definitions))
    # A neighbour that passes pulls an object's centre to and fro by part of its width.
    wobble = np.abs(_change(paths.knot_px, knots)) < _WOBBLE_WIDTHS * paths.width_px
    knots, sign = _merge(paths, knots, np.where(wobble, 0, sign))
    lasting = _change(paths.knot_frame, knots) >= definitions.min_frames
    knots, sign = knots[lasting], sign[lasting]

    track, px = paths.knot_track[knots[:, 0]], np.abs(_change(paths.knot_px, knots))
    long = np.flatnonzero((sign != 0) & (px >= definitions.reversal.to_px(pixel_um, "um")[0]))
    reverses = np.zeros(len(sign), bool)
    reverses[long[1:]] = (np.diff(track[long]) == 0) & (np.diff(sign[long]) != 0)
    at_end = knots == np.column_stack([bounds[track], bounds[track + 1] - 1])
    why = np.where(at_end, paths.ends[track], "")
    cut_by = np.where(why[:, 1] != "", why[:, 1], why[:, 0])
    frames, seconds = _change(paths.knot_frame, knots), _change(knot_times_s(paths), knots)
    seen = np.abs(_change(paths.knot_seen, knots)).T
    return Segments(
        span_px, motile, track, knots, sign, px, frames, seconds, seen, cut_by, reverses
    )


def knot_times_s(paths: Paths) -> FloatArray:
    """Return the time of each knot, or NaN where the movie has no times."""
    times_s = paths.recording.times_s
    return np.full(len(paths.knot_frame), np.nan) if times_s is None else times_s[paths.knot_frame]


def _piece_signs(paths: Paths, knots: IntArray, definitions: Definitions) -> IntArray:
    """A piece moves if it is clear of the noise, and faster than a pause beyond doubt."""
    move_px, noise_px = _change(paths.knot_px, knots), paths.noise_px[paths.knot_track[knots[:, 0]]]
    least_px = np.maximum(_NOISE_MULTIPLE * noise_px, _LEAST_MOVE_PX)
    least_px = np.maximum(least_px, _paused_px(paths, knots, definitions.pause) + 2 * noise_px)
    return np.sign(move_px).astype(int) * (np.abs(move_px) > least_px)


def _paused_px(paths: Paths, knots: IntArray, pause: Length | None) -> FloatArray:
    """Return how far each piece would go at the speed of a pause."""
    if pause is None or pause.unit == "px":
        return _change(paths.knot_frame, knots) * (pause.low if pause else 0.0)
    assert paths.recording.pixel_size_um
    return _change(knot_times_s(paths), knots) * pause.low / paths.recording.pixel_size_um


def _merge(paths: Paths, knots: IntArray, sign: IntArray) -> tuple[IntArray, IntArray]:
    """Make one segment of each track's neighbouring pieces of one sign."""
    bounds = bounds_of(3 * paths.knot_track[knots[:, 0]] + sign)
    return np.column_stack([knots[bounds[:-1], 0], knots[bounds[1:] - 1, 1]]), sign[bounds[:-1]]


def _change(values: AnyArray, knots: IntArray) -> AnyArray:
    return values[knots[:, 1]] - values[knots[:, 0]]
