"""The tables of transport: for segments, tracks, axons, the movie, and parts of the movie."""

from itertools import pairwise

import numpy as np
import pandas as pd

from faintly.live.axons.lines import NO_AXON, visible_length_px
from faintly.live.transport.axon_paths import Placed, bounds_of, place_on_axons
from faintly.live.transport.paths import Paths, fit_paths
from faintly.live.transport.segments import Segments, cut_segments
from faintly.live.transport.tallies import Columns, Exposure, motion, ratio, shares, tally, traffic
from faintly.live.transport.timeline import Timeline, between
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.length import Length
from faintly.model.transport import Axon, Definitions, Recording, Transport

_MOST_TIME_BINS, _LEAST_BIN_FRAMES = 20, 5
_PERIOD = ("start_frame", "end_frame", "start_s", "end_s")


def measure_transport(
    tracks: pd.DataFrame,
    axons: list[Axon],
    recording: Recording,
    *,
    soma: str | None,
    definitions: Definitions,
) -> Transport:
    """Return all the tables of one movie, whose tracks are sorted by track and frame."""
    definitions = definitions.for_recording(recording)
    placed = place_on_axons(tracks, axons, recording, soma=soma, definitions=definitions)
    paths = fit_paths(placed, Timeline.of(recording), definitions)
    segments = cut_segments(paths, definitions)
    movie = movie_table(paths, segments)
    return Transport(
        tracks.assign(**_position_columns(paths, segments)),
        pd.DataFrame(_segment_table(paths, segments)),
        pd.DataFrame(track_table(paths, segments)),
        pd.DataFrame(_axon_table(paths, segments)),
        pd.DataFrame(movie),
        placed.axons,
        _phase_table(paths, definitions, list(movie)),
        pd.DataFrame(_time_table(paths, segments)),
        pd.DataFrame(distance_table(paths, segments, definitions.distance_bin)),
    )


def movie_table(paths: Paths, segments: Segments) -> Columns:
    """Return one row for all of the paths."""
    at = paths.positions
    return {
        **_measures(paths, segments, np.zeros(len(at.frame), int), 1, _exposure(paths)),
        "axons": np.array([len(paths.placed.axons)]),
        "tracks_off_axons": np.array([len(np.unique(at.track[at.axon == NO_AXON]))]),
    }


def track_table(paths: Paths, segments: Segments) -> Columns:
    """Return one row for each measured track. Its axon is the one at its middle."""
    placed, at, order = paths.placed, paths.positions, np.argsort(paths.rows)
    tracks, group = np.unique(at.track, return_inverse=True)
    sums, bounds = tally(paths, segments, group, len(tracks)), bounds_of(at.track[order])
    span_px = np.maximum.reduceat(segments.span_px[paths.path[order]], bounds[:-1])
    way = sums["anterograde_net_px"] - sums["retrograde_net_px"]
    return {
        "track": placed.labels[tracks],
        "axon": placed.axon_names(at.axon[order[(bounds[:-1] + bounds[1:]) // 2]]),
        "first_frame": at.frame[order[bounds[:-1]]],
        "last_frame": at.frame[order[bounds[1:] - 1]],
        "motile": sums["motile"],
        "direction": _direction(np.sign(way).astype(int)),
        "span_um": span_px * placed.pixel_um,
        "span_px": span_px,
        **motion(sums, placed.pixel_um),
    }


def distance_table(paths: Paths, segments: Segments, width: Length | None) -> Columns:
    """Return one row for each bin of outward distance that holds an axon with a direction."""
    placed, at = paths.placed, paths.positions
    bin_px = width.to_px(placed.recording.pixel_size_um, "um")[0] if width else np.nan
    bins, length_px = _length_by_bin(placed, bin_px)
    own = np.where(at.directed & (at.axon != NO_AXON), at.outward_px // bin_px, np.nan)
    group = np.where(np.isin(own, bins), np.searchsorted(bins, own), -1)
    watched = _exposure(paths)._replace(axon_px=length_px, directed_px=length_px)
    edges = {"start_px": bins * bin_px, "end_px": (bins + 1) * bin_px}
    edges |= {
        name.replace("px", "um"): (px * placed.pixel_um).round(6) for name, px in edges.items()
    }
    return edges | _measures(paths, segments, group, len(bins), watched)


def _length_by_bin(placed: Placed, bin_px: float) -> tuple[FloatArray, FloatArray]:
    lengths: dict[float, float] = {}
    for axon, entry in zip(placed.axons, placed.entries, strict=True):
        bins = entry.distances_px(np.arange(len(axon.points) - 1) + 0.5) // bin_px
        for first, last in pairwise(bounds_of(bins)) if np.isfinite(bins[0]) else ():
            seen_px = visible_length_px(axon.points[first : last + 1], placed.recording)
            lengths[bins[first]] = lengths.get(bins[first], 0) + seen_px
    bins, length_px = np.reshape(sorted(lengths.items()), (-1, 2)).T
    return bins, length_px


def _position_columns(paths: Paths, segments: Segments) -> Columns:
    placed, at = paths.placed, paths.placed.positions
    fitted_px, motile = np.full(len(at.frame), np.nan), np.zeros(len(at.frame), int)
    fitted_px[paths.rows], motile[paths.rows] = paths.fitted_along_px, segments.motile[paths.path]
    outward_px = np.where(
        at.directed & (at.axon != NO_AXON) & placed.from_soma, at.outward_px, np.nan
    )
    return {
        "axon": placed.axon_names(at.axon),
        "distance_px": at.along_px,
        "fitted_px": fitted_px,
        "distance_um": at.along_px * placed.pixel_um,
        "motile": motile,
        "soma_distance_px": outward_px,
        "soma_distance_um": outward_px * placed.pixel_um,
    }


def _segment_table(paths: Paths, segments: Segments) -> Columns:
    placed, at, middle = paths.placed, paths.positions, segments.middle
    (start_frame, end_frame), (start_px, end_px) = (
        values[segments.rows].T for values in (at.frame, paths.fitted_along_px)
    )
    seen_px, seen_frames, seen_s = (
        np.abs(between(steps * paths.in_sight, *segments.rows.T))
        for steps in (paths.step_px, paths.step_frames, paths.step_s)
    )
    return {
        "track": placed.labels[at.track[middle]],
        "axon": placed.axon_names(at.axon[middle]),
        "kind": np.where(segments.sign != 0, "run", "pause"),
        "direction": _direction(segments.sign * at.directed[middle]),
        "start_frame": start_frame,
        "end_frame": end_frame,
        "start_px": start_px,
        "end_px": end_px,
        "length_um": segments.px * placed.pixel_um,
        "length_px": segments.px,
        "duration_s": segments.seconds,
        "duration_frames": segments.frames,
        "speed_um_s": ratio(seen_px * placed.pixel_um, seen_s),
        "speed_px_frame": ratio(seen_px, seen_frames),
        "reversal": segments.reverses.astype(int),
        "cut": (segments.cut_by != "").astype(int),
        "cut_by": segments.cut_by,
    }


def _axon_table(paths: Paths, segments: Segments) -> Columns:
    placed, count = paths.placed, len(paths.placed.axons)
    directed = np.array([axon.directed for axon in placed.axons], int)
    watched = _exposure(paths)._replace(
        axon_px=placed.axon_px, directed_px=placed.axon_px * directed
    )
    start_px = np.array([e.distance_px if placed.from_soma else np.nan for e in placed.entries])
    return {
        "axon": placed.axon_names(np.arange(count)),
        "directed": directed,
        **_measures(paths, segments, paths.positions.axon, count, watched),
        "parent": placed.axon_names(np.array([entry.parent for entry in placed.entries], int)),
        "soma_distance_px": start_px,
        "soma_distance_um": start_px * placed.pixel_um,
    }


def _phase_table(whole: Paths, definitions: Definitions, columns: list[str]) -> pd.DataFrame:
    """Measure each phase as a movie of its own, so that what stops in it is not motile there."""
    rows = []
    for phase in definitions.phases:
        paths = fit_paths(whole.placed, whole.timeline.during(phase), definitions)
        measures = movie_table(paths, cut_segments(paths, definitions))
        frames = np.flatnonzero(paths.timeline.kept)
        period = _period(paths.timeline, frames[:1], frames[-1:]) if len(frames) else {}
        rows.append({"phase": phase.name} | {k: v[0] for k, v in (period | measures).items()})
    return pd.DataFrame(rows, columns=["phase", *_PERIOD, *columns])


def _time_table(paths: Paths, segments: Segments) -> Columns:
    timeline, frames = paths.timeline, len(paths.timeline.kept)
    count = min(max(frames // _LEAST_BIN_FRAMES, 1), _MOST_TIME_BINS)
    bin_of = np.arange(frames) * count // frames
    steps, seconds = (
        np.bincount(bin_of, np.r_[amounts, 0] + np.r_[0, amounts]) / 2
        for amounts in (timeline.watched, timeline.watched_s)
    )
    kept, bounds = np.bincount(bin_of, timeline.kept), bounds_of(bin_of)
    watched = _exposure(paths)._replace(frames=kept, steps=steps, seconds=seconds)
    measures = _measures(paths, segments, bin_of[paths.positions.frame], count, watched)
    return _period(timeline, bounds[:-1], bounds[1:] - 1) | measures


def _period(timeline: Timeline, first: IntArray, last: IntArray) -> Columns:
    ends = (first, last, timeline.times_s[first], timeline.times_s[last])
    return dict(zip(_PERIOD, ends, strict=True))


def _exposure(paths: Paths) -> Exposure:
    """Return that of all the axons, for all the time."""
    placed, timeline = paths.placed, paths.timeline
    directed_px = placed.axon_px @ [axon.directed for axon in placed.axons]
    time = (timeline.kept.sum(), timeline.watched.sum(), timeline.watched_s.sum())
    return Exposure(placed.axon_px.sum(), directed_px, *time)


def _measures(
    paths: Paths, segments: Segments, group: IntArray, count: int, watched: Exposure
) -> Columns:
    sums, pixel_um = tally(paths, segments, group, count), paths.placed.pixel_um
    return shares(sums) | motion(sums, pixel_um) | traffic(sums, watched, pixel_um)


def _direction(sign: IntArray) -> AnyArray:
    return np.array(["", "anterograde", "retrograde"])[sign]
