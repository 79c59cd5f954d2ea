"""Tell motile paths from still ones, and cut the motile into runs and pauses."""

from dataclasses import dataclass

import numpy as np

from faintly.live.transport.axon_paths import USUAL_WIDTH_PX, bounds_of
from faintly.live.transport.paths import Paths, run_clock
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.length import Length
from faintly.model.transport import Definitions

# A move counts only if it is this many times the track's noise, and at least a pixel.
_NOISE_MULTIPLE = 4.0
_LEAST_MOVE_PX = 1.0
# A neighbour that passes pulls an object's centre to and fro by this part of its width.
_WOBBLE_WIDTHS = 0.8


@dataclass(frozen=True, eq=False)
class Segments:
    """Each path's span and whether it is motile; then one entry for each run or pause."""

    span_px: FloatArray
    motile: BoolArray
    rows: IntArray
    """The first and last position, (n, 2)."""
    sign: IntArray
    """1 for a run outward or along the axon's line, -1 for one against it, and 0 for a pause."""
    px: FloatArray
    frames: IntArray
    seconds: FloatArray
    cut_by: AnyArray
    reverses: BoolArray

    @property
    def middle(self) -> IntArray:
        """The position that says which track, axon or bin a whole segment belongs to."""
        return self.rows.sum(axis=1) // 2


def cut_segments(paths: Paths, definitions: Definitions) -> Segments:
    """Apply thresholds that `Definitions.for_recording` has filled in."""
    assert definitions.motile
    assert definitions.reversal
    placed, knots, frame = paths.placed, paths.knots, paths.positions.frame
    motile_px, reversal_px = (
        length.to_px(placed.recording.pixel_size_um, "um")[0]
        for length in (definitions.motile, definitions.reversal)
    )
    span_px = _spans(paths.fitted_px, paths.bounds)
    motile = (span_px >= motile_px) & _beyond_jitter(paths)

    rows: IntArray = np.column_stack([knots[:-1], knots[1:]])
    rows = rows[(_change(paths.path, rows) == 0) & motile[paths.path[rows[:, 0]]]]
    rows, sign = _merge(paths, rows, _piece_signs(paths, rows, definitions.pause))
    wobble = np.abs(_change(paths.fitted_px, rows)) < _WOBBLE_WIDTHS * placed.width_px
    rows, sign = _merge(paths, rows, np.where(wobble, 0, sign))
    clock, shortest = run_clock(placed, frame[rows], definitions)
    lasting = clock[:, 1] - clock[:, 0] >= shortest
    rows, sign = rows[lasting], sign[lasting]

    path, px = paths.path[rows[:, 0]], np.abs(_change(paths.fitted_px, rows))
    long = np.flatnonzero((sign != 0) & (px >= reversal_px))
    reverses = np.zeros(len(sign), bool)
    reverses[long[1:]] = (np.diff(path[long]) == 0) & (np.diff(sign[long]) != 0)
    at_end = rows == np.column_stack([paths.bounds[path], paths.bounds[path + 1] - 1])
    why = np.where(at_end, paths.ends[path], "")
    cut_by = np.where(why[:, 1] != "", why[:, 1], why[:, 0])
    frames, seconds = _change(frame, rows), _change(paths.times_s, rows)
    return Segments(span_px, motile, rows, sign, px, frames, seconds, cut_by, reverses)


def _spans(distance_px: FloatArray, bounds: IntArray) -> FloatArray:
    highest, lowest = (end.reduceat(distance_px, bounds[:-1]) for end in (np.maximum, np.minimum))
    return highest - lowest


def _beyond_jitter(paths: Paths) -> BoolArray:
    """Tell which paths move further than a still object seems to, whatever a pixel's size."""
    first, last = paths.bounds[:-1], paths.bounds[1:] - 1
    # Nothing bears out a path's first or last position, so one leap there is no movement.
    fitted_px, long = paths.fitted_px.copy(), last - first > 2
    for ends, inward in ((first[long], 1), (last[long], -1)):
        leaps = ends[np.isin(ends + inward, paths.knots)]
        fitted_px[leaps] = fitted_px[leaps + inward]
    # A faint object's centre wanders over its own width, too slowly to show as noise.
    least_px = paths.placed.width_px or USUAL_WIDTH_PX
    return _spans(fitted_px, paths.bounds) > (_NOISE_MULTIPLE * paths.noise_px).clip(least_px)


def _piece_signs(paths: Paths, rows: IntArray, pause: Length | None) -> IntArray:
    """A piece moves if it is clear of the noise, and faster than a pause beyond doubt."""
    move_px, noise_px = _change(paths.fitted_px, rows), paths.noise_px[paths.path[rows[:, 0]]]
    if pause is None or pause.unit == "px":
        paused_px = _change(paths.positions.frame, rows) * (pause.low if pause else 0.0)
    else:
        paused_px = _change(paths.times_s, rows) * pause.low / paths.placed.pixel_um
    least_px = np.maximum(_NOISE_MULTIPLE * noise_px, paused_px + 2 * noise_px)
    return np.sign(move_px).astype(int) * (np.abs(move_px) > least_px.clip(_LEAST_MOVE_PX))


def _merge(paths: Paths, rows: IntArray, sign: IntArray) -> tuple[IntArray, IntArray]:
    """Make one segment of each path's neighbouring pieces of one sign."""
    bounds = bounds_of(3 * paths.path[rows[:, 0]] + sign)
    return np.column_stack([rows[bounds[:-1], 0], rows[bounds[1:] - 1, 1]]), sign[bounds[:-1]]


def _change(values: AnyArray, rows: IntArray) -> AnyArray:
    return values[rows[:, 1]] - values[rows[:, 0]]
