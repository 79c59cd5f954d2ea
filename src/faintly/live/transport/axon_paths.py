"""Put tracks on their axons, as distances along them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from faintly.live.axons.finding import REACH
from faintly.live.axons.lines import NO_AXON, evenly, orient, place_tracks, visible_length_px
from faintly.live.transport.branches import Entry, Route, branch_out, routes, with_strays_outward
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray
from faintly.model.transport import Axon, Definitions, Recording, soma_point

USUAL_WIDTH_PX, _LEAST_WIDTH_PX = 4.0, 2.5
_FLEETING_FRAMES = 5
_FAINTEST = 0.1  # of the bright objects
_JUNCTION_REACHES = 2.0  # how far from its trunk a branch may begin


class Positions(NamedTuple):
    """Arrays with an entry for each position. `track` counts the tracks from 0."""

    track: IntArray
    frame: IntArray
    axon: IntArray
    along_px: FloatArray
    """The distance along the axon's own line, or NaN where the position is not measured."""
    outward_px: FloatArray
    """The same, carried on from a trunk into its branches. This is what is fitted."""
    sense: IntArray
    """-1 where outward is against the axon's line, and 1 elsewhere."""
    directed: BoolArray
    bridged: BoolArray
    at_edge: BoolArray
    """At the border of the field, or next to a position beyond the end of a drawn line."""
    length_px: FloatArray
    together: FloatArray
    together_by_chance: FloatArray

    def take(self, rows: IntArray) -> "Positions":
        return Positions._make(values[rows] for values in self)


@dataclass(frozen=True, eq=False)
class Placed:
    """One movie's axons, and every row of its tracks on them. `labels` names the tracks."""

    recording: Recording
    axons: list[Axon]
    entries: list[Entry]
    axon_px: FloatArray
    width_px: float
    """The objects' typical width, or 0 where the tracks do not give it."""
    labels: AnyArray
    positions: Positions
    from_soma: bool
    """Whether outward distances count from the cell body, and not from each line's start."""

    @property
    def pixel_um(self) -> float:
        return self.recording.pixel_size_um or np.nan

    def axon_names(self, indices: IntArray) -> AnyArray:
        """Return the name for each index, and an empty one for no axon."""
        return np.array([*(axon.name for axon in self.axons), ""], dtype=object)[indices]


def bounds_of(labels: AnyArray) -> IntArray:
    """Return where each stretch of equal labels starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], labels[1:] != labels[:-1], [len(labels) > 0]]))


def labels_of(bounds: IntArray) -> IntArray:
    """Number the stretches between bounds, and return the number for each row."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def steady_points(tracks: pd.DataFrame) -> FloatArray:
    """Return x and y with the drift taken out, where the table has them."""
    corrected = {"x_corrected", "y_corrected"} <= set(tracks.columns)
    names = ("x_corrected", "y_corrected") if corrected else ("x", "y")
    return np.column_stack([tracks[name].to_numpy(float) for name in names])


def object_width_px(tracks: pd.DataFrame, *, unknown: float = USUAL_WIDTH_PX) -> float:
    """Return the objects' typical width, which sets the scale for axons and kymographs."""
    widths = _optional(tracks, "width_px")
    widths = widths[widths > 0]
    return max(float(np.median(widths)), _LEAST_WIDTH_PX) if len(widths) else unknown


def track_medians(tracks: pd.DataFrame, column: str, bounds: IntArray) -> FloatArray:
    """Return each track's median of a column, or NaN where it has no values."""
    return pd.Series(_optional(tracks, column)).groupby(labels_of(bounds)).median().to_numpy()


def trusted_tracks(tracks: pd.DataFrame, bounds: IntArray) -> BoolArray:
    """Tell which tracks can stand without an axon: not the fleeting, nor flare and debris."""
    frames, brightness = np.diff(bounds), track_medians(tracks, "brightness", bounds)
    lasting = frames >= min(_FLEETING_FRAMES, frames.max(initial=0))
    known = brightness[lasting & (brightness > 0)]
    return lasting & ~(brightness < _FAINTEST * np.percentile(known, 90)) if len(known) else lasting


def place_on_axons(
    tracks: pd.DataFrame,
    axons: list[Axon],
    recording: Recording,
    *,
    soma: str | None,
    definitions: Definitions,
) -> Placed:
    """Give the axons their direction, and put tracks, sorted by track and frame, on them."""
    reach_px = REACH * object_width_px(tracks)
    if definitions.reach:
        reach_px = definitions.reach.to_px(recording.pixel_size_um, "um")[0]
    point = soma_point(soma)
    side = None if point else soma
    axons = [orient(axon, side) for axon in axons]
    axons = [replace(axon, points=evenly(axon.points)) for axon in axons]
    entries = [Entry(0.0 if axon.directed else np.nan) for axon in axons]
    if point:
        axons, entries = branch_out(axons, point, _JUNCTION_REACHES * reach_px)

    labels = tracks["track"].to_numpy()
    bounds, points, ways = bounds_of(labels), steady_points(tracks), routes(axons, entries)
    track, trusted = labels_of(bounds), trusted_tracks(tracks, bounds)
    lines = [route.line for route in ways]
    places = place_tracks(points, bounds, lines, trusted, reach_px=reach_px, soma=side)
    if point:
        places = with_strays_outward(places, points, bounds, point)
    positions = Positions(
        track,
        tracks["frame"].to_numpy(np.int64),
        *_on_routes(ways, places.axon[track], places.distance_px),
        places.directed[track],
        _optional(tracks, "bridged") == 1,
        _at_edge(tracks, track, np.isnan(places.distance_px), recording, reach_px),
        track_medians(tracks, "length_px", bounds)[track],
        _optional(tracks, "together"),
        _optional(tracks, "together_by_chance"),
    )
    axon_px = np.array([visible_length_px(axon.points, recording) for axon in axons])
    width_px = object_width_px(tracks, unknown=0)
    return Placed(
        recording, axons, entries, axon_px, width_px, labels[bounds[:-1]], positions, bool(point)
    )


def _on_routes(
    ways: list[Route], route: IntArray, distance_px: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray, IntArray]:
    """Turn distances along routes into the axon, along_px, outward_px and sense of `Positions`."""
    axon, sense = np.full(len(route), NO_AXON), np.ones(len(route), int)
    along_px, outward_px = distance_px.copy(), distance_px.copy()
    for number, way in enumerate(ways):
        rows = np.flatnonzero(route == number)
        nearest = np.nan_to_num(distance_px[rows]).round().clip(0, len(way.axon) - 1).astype(int)
        axon[rows], sense[rows] = way.axon[nearest], way.sense[nearest]
        along_px[rows] = way.along_px[nearest] + sense[rows] * (distance_px[rows] - nearest)
        outward_px[rows] += way.start_px
    return axon, along_px, outward_px, sense


def _at_edge(
    tracks: pd.DataFrame, track: IntArray, beyond: BoolArray, recording: Recording, margin_px: float
) -> BoolArray:
    at_edge, same = np.zeros(len(track), bool), track[1:] == track[:-1]
    at_edge[1:] |= beyond[:-1] & same
    at_edge[:-1] |= beyond[1:] & same
    for name, size in zip("yx", recording.shape or (), strict=False):
        if size > 1:  # a kymograph has no height
            place = tracks[name].to_numpy(float)
            at_edge |= (place < margin_px) | (place > size - 1 - margin_px)
    return at_edge


def _optional(tracks: pd.DataFrame, name: str) -> FloatArray:
    return tracks[name].to_numpy(float) if name in tracks else np.full(len(tracks), np.nan)
