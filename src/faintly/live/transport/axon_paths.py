"""Tracks as fitted paths along their axons: all that does not depend on a threshold."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from faintly.live.axons.finding import REACH
from faintly.live.axons.lines import evenly, orient, place_tracks, visible_length_px
from faintly.live.transport.piecewise import fit_pieces
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.transport import Axon, Definitions, Recording

_USUAL_WIDTH_PX = 4.0
_BRIDGED_WEIGHT = 1e-3
_FLEETING_FRAMES = 5
_FAINTEST = 0.1  # of the bright objects


@dataclass(frozen=True, eq=False)
class Paths:
    """One movie's measured tracks, and the knots of their fits in order of track and time."""

    recording: Recording
    axons: list[Axon]
    axon_px: FloatArray
    width_px: float
    """The objects' typical width, or 0 where the tracks do not give it."""
    positions: dict[str, AnyArray]
    """axon, distance_px and fitted_px, for each row of the tracks."""
    track: AnyArray
    axon: IntArray
    directed: BoolArray
    frames_present: AnyArray
    length_px: FloatArray
    noise_px: FloatArray
    ends: AnyArray
    """Why each track starts and stops: "movie", "field" or "lost"."""
    knot_track: IntArray
    knot_frame: IntArray
    knot_px: FloatArray
    knot_seen: FloatArray
    """Running totals of the px, frames and seconds for which objects were in sight, (n, 3)."""


def bounds_of(labels: AnyArray) -> IntArray:
    """Return where each stretch of equal labels starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], labels[1:] != labels[:-1], [len(labels) > 0]]))


def steady_points(tracks: pd.DataFrame) -> FloatArray:
    """Return x and y with the drift taken out, where the table has them."""
    corrected = {"x_corrected", "y_corrected"} <= set(tracks.columns)
    names = ("x_corrected", "y_corrected") if corrected else ("x", "y")
    return np.column_stack([tracks[name].to_numpy(float) for name in names])


def object_width_px(tracks: pd.DataFrame, *, unknown: float = _USUAL_WIDTH_PX) -> float:
    """Return the objects' typical width, which sets the scale for axons and kymographs."""
    widths = _optional(tracks, "width_px")
    widths = widths[widths > 0]
    return max(float(np.median(widths)), 2.5) if len(widths) else unknown


def track_medians(tracks: pd.DataFrame, column: str, bounds: IntArray) -> FloatArray:
    """Return each track's median of a column, or NaN where it has no values."""
    track = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return pd.Series(_optional(tracks, column)).groupby(track).median().to_numpy()


def trusted_tracks(tracks: pd.DataFrame, bounds: IntArray) -> BoolArray:
    """Tell which tracks can stand without an axon: not the fleeting, nor flare and debris."""
    frames, brightness = np.diff(bounds), track_medians(tracks, "brightness", bounds)
    lasting = frames >= min(_FLEETING_FRAMES, frames.max(initial=0))
    known = brightness[lasting & (brightness > 0)]
    return lasting & ~(brightness < _FAINTEST * np.percentile(known, 90)) if len(known) else lasting


def fit_paths(
    tracks: pd.DataFrame,
    axons: list[Axon],
    recording: Recording,
    *,
    soma: str | None,
    definitions: Definitions,
) -> Paths:
    """Put tracks, sorted by track and frame, on their axons and fit them."""
    axons = [orient(axon, soma) for axon in axons]
    axons = [replace(axon, points=evenly(axon.points)) for axon in axons]
    reach_px = REACH * object_width_px(tracks)
    if definitions.reach:
        reach_px = definitions.reach.to_px(recording.pixel_size_um, "um")[0]
    labels, all_frames = tracks["track"].to_numpy(), tracks["frame"].to_numpy(np.int64)
    all_bounds = bounds_of(labels)
    points, trusted = steady_points(tracks), trusted_tracks(tracks, all_bounds)
    places = place_tracks(points, all_bounds, axons, trusted, reach_px=reach_px, soma=soma)

    rows = np.flatnonzero(~np.isnan(places.distance_px))
    bounds, frame = bounds_of(labels[rows]), all_frames[rows]
    measured = np.searchsorted(all_bounds, rows[bounds[:-1]], side="right") - 1
    track = np.repeat(np.arange(len(measured)), np.diff(bounds))
    time = frame.astype(float) if recording.times_s is None else recording.times_s[frame]
    weight = np.where(_optional(tracks, "bridged")[rows] == 1, _BRIDGED_WEIGHT, 1.0)
    distance_px = places.distance_px[rows]
    fit = fit_pieces(frame, time, distance_px, weight, bounds, min_frames=definitions.min_frames)

    fitted_px = np.full(len(tracks), np.nan)
    if len(rows):
        in_turn = time + track * (np.ptp(time) + 1)
        fitted_px[rows] = np.interp(in_turn, in_turn[fit.rows], fit.distance_px)
    # Other trackers leave no rows in a gap, but the object is there all the same.
    until_next = np.diff(all_frames, append=0)
    until_next[all_bounds[1:] - 1] = 1
    end_rows = rows[np.column_stack([bounds[:-1], bounds[1:] - 1])]
    return Paths(
        recording,
        axons,
        np.array([visible_length_px(axon.points, recording) for axon in axons]),
        object_width_px(tracks, unknown=0),
        {
            "axon": axon_names(axons, np.repeat(places.axon, np.diff(all_bounds))),
            "distance_px": places.distance_px,
            "fitted_px": fitted_px,
        },
        track=labels[rows[bounds[:-1]]],
        axon=places.axon[measured],
        directed=places.directed[measured],
        frames_present=np.bincount(track, until_next[rows]),
        length_px=track_medians(tracks, "length_px", all_bounds)[measured],
        noise_px=fit.noise_px,
        ends=_ends(tracks, end_rows, all_bounds, measured, recording, reach_px),
        knot_track=track[fit.rows],
        knot_frame=frame[fit.rows],
        knot_px=fit.distance_px,
        knot_seen=_seen(fitted_px[rows], frame, weight, recording)[fit.rows],
    )


def axon_names(axons: list[Axon], indices: IntArray) -> AnyArray:
    """Return the name for each index, and an empty one for no axon."""
    return np.array([*(axon.name for axon in axons), ""], dtype=object)[indices]


def _seen(
    fitted_px: FloatArray, frame: IntArray, weight: FloatArray, recording: Recording
) -> FloatArray:
    """A bridged stretch may hide a pause, so its steps are given next to no weight in a speed."""
    seconds = np.full(len(frame), np.nan) if recording.times_s is None else recording.times_s[frame]
    steps = np.diff([fitted_px, frame, seconds]) * (weight[1:] + weight[:-1]) / 2
    return np.vstack([np.zeros(3), steps.T.cumsum(axis=0)])


def _ends(
    tracks: pd.DataFrame,
    end_rows: IntArray,
    all_bounds: IntArray,
    measured: IntArray,
    recording: Recording,
    margin_px: float,
) -> AnyArray:
    # A track that goes on beyond its last measured row has left the line that was drawn.
    left = end_rows != np.column_stack([all_bounds[measured], all_bounds[measured + 1] - 1])
    if recording.shape is not None:
        for name, size in zip("yx", recording.shape, strict=True):
            place = tracks[name].to_numpy(float)[end_rows]
            left |= (place < margin_px) | (place > size - 1 - margin_px)
    at_limit = tracks["frame"].to_numpy()[end_rows] == [0, recording.frames - 1]
    return np.select([at_limit, left], ["movie", "field"], "lost")


def _optional(tracks: pd.DataFrame, name: str) -> FloatArray:
    return tracks[name].to_numpy(float) if name in tracks else np.full(len(tracks), np.nan)
