"""The measures of transport.

Each is a ratio of sums over tracks, so one set of formulas serves a track, an axon and a movie.
An unknown pixel size or time is NaN, which leaves the columns in µm and seconds empty.
"""

import numpy as np
import pandas as pd

from faintly.live.transport.axon_paths import Paths, axon_names, bounds_of, fit_paths
from faintly.live.transport.segments import Segments, cut_segments, knot_times_s
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.transport import Axon, Definitions, Recording, Transport

Columns = dict[str, AnyArray]
_WAYS = {"": 0, "anterograde_": 1, "retrograde_": -1}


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
    paths = fit_paths(tracks, axons, recording, soma=soma, definitions=definitions)
    segments = cut_segments(paths, definitions)
    tallies = tally(paths, segments)
    distance_um = paths.positions["distance_px"] * _pixel_um(paths)
    return Transport(
        tracks.assign(**paths.positions, distance_um=distance_um),
        pd.DataFrame(segment_table(paths, segments)),
        pd.DataFrame(track_table(paths, segments, tallies)),
        pd.DataFrame(axon_table(paths, tallies)),
        pd.DataFrame(movie_table(paths, tallies)),
        paths.axons,
        pd.DataFrame(),
        pd.DataFrame(),
        pd.DataFrame(),
    )


def segment_table(paths: Paths, segments: Segments) -> Columns:
    """Return one row for each run and pause."""
    track, um = segments.track, _pixel_um(paths)
    (start_frame, end_frame), (start_px, end_px) = (
        values[segments.knots].T for values in (paths.knot_frame, paths.knot_px)
    )
    return {
        "track": paths.track[track],
        "axon": axon_names(paths.axons, paths.axon[track]),
        "kind": np.where(segments.sign != 0, "run", "pause"),
        "direction": _direction(segments.sign * paths.directed[track]),
        "start_frame": start_frame,
        "end_frame": end_frame,
        "start_px": start_px,
        "end_px": end_px,
        "length_um": segments.px * um,
        "length_px": segments.px,
        "duration_s": segments.seconds,
        "duration_frames": segments.frames,
        "speed_um_s": _ratio(segments.seen[0] * um, segments.seen[2]),
        "speed_px_frame": _ratio(segments.seen[0], segments.seen[1]),
        "reversal": segments.reverses.astype(int),
        "cut": (segments.cut_by != "").astype(int),
        "cut_by": segments.cut_by,
    }


def track_table(paths: Paths, segments: Segments, tallies: Columns) -> Columns:
    """Return one row for each measured track."""
    bounds, um = bounds_of(paths.knot_track), _pixel_um(paths)
    way = tallies["anterograde_net_frames"] - tallies["retrograde_net_frames"]
    return {
        "track": paths.track,
        "axon": axon_names(paths.axons, paths.axon),
        "first_frame": paths.knot_frame[bounds[:-1]],
        "last_frame": paths.knot_frame[bounds[1:] - 1],
        "motile": segments.motile.astype(int),
        "direction": _direction(np.sign(way).astype(int)),
        "span_um": segments.span_px * um,
        "span_px": segments.span_px,
        **_motion(tallies, um),
    }


def axon_table(paths: Paths, tallies: Columns) -> Columns:
    """Return one row for each axon."""
    sums, um = _by_axon(paths, tallies), _pixel_um(paths)
    return {
        "axon": np.array([axon.name for axon in paths.axons], dtype=object),
        "directed": np.array([axon.directed for axon in paths.axons], dtype=int),
        **_shares(sums),
        **_motion(sums, um),
        **_traffic(paths, sums),
    }


def movie_table(paths: Paths, tallies: Columns) -> Columns:
    """Return one row for the whole movie."""
    sums, on_axons = (
        {name: values.sum(keepdims=True) for name, values in table.items()}
        for table in (tallies, _by_axon(paths, tallies))
    )
    return {
        **_shares(sums),
        **_motion(sums, _pixel_um(paths)),
        **_traffic(paths, on_axons),
        "axons": np.array([len(paths.axons)]),
        "tracks_off_axons": (sums["tracks"] - on_axons["tracks"]).astype(int),
    }


def tally(paths: Paths, segments: Segments) -> Columns:
    """Return, for each track, the amounts whose sums make the measures."""
    motile, running = segments.motile, segments.sign != 0
    bounds = bounds_of(paths.knot_track)
    net_px, frames, seconds = (
        values[bounds[1:] - 1] - values[bounds[:-1]]
        for values in (paths.knot_px, paths.knot_frame, knot_times_s(paths))
    )
    sized = np.where(np.isnan(paths.length_px), 0, paths.frames_present)
    tallies: Columns = {
        "tracks": np.ones(len(motile)),
        "motile": motile,
        "present": paths.frames_present,
        "motile_present": paths.frames_present * motile,
        "sized": sized,
        "sized_px": sized * np.nan_to_num(paths.length_px),
        "jolts_px_frame": _speed_changes(paths, paths.knot_frame) * motile,
        "jolts_px_s": _speed_changes(paths, knot_times_s(paths)) * motile,
    }
    kinds = {"pause": ~running, "whole": running & (segments.cut_by == "")}
    kinds |= {"reversal": segments.reverses}
    for way, sign in _WAYS.items():
        heading = segments.sign * paths.directed[segments.track]
        kinds[f"{way}run"] = heading == sign if sign else running
        chosen = motile & (np.sign(net_px) * paths.directed == sign) if sign else motile
        for unit, amount in (("px", np.abs(net_px)), ("frames", frames), ("s", seconds)):
            tallies[f"{way}net_{unit}"] = amount * chosen
    amounts = {"count": 1, "px": segments.px, "frames": segments.frames, "s": segments.seconds}
    amounts |= dict(zip(("seen_px", "seen_frames", "seen_s"), segments.seen, strict=True))
    for kind, chosen in kinds.items():
        for unit, values in amounts.items():
            tallies[f"{kind}_{unit}"] = np.bincount(segments.track, values * chosen, len(motile))
    return tallies


def _speed_changes(paths: Paths, times: AnyArray) -> AnyArray:
    """Sum the sizes of the changes in fitted velocity at each track's knots."""
    velocity = _ratio(np.diff(paths.knot_px), np.diff(times))
    inner = paths.knot_track[2:] == paths.knot_track[:-2]
    changes = np.abs(np.diff(velocity))[inner]
    return np.bincount(paths.knot_track[2:][inner], changes, len(paths.track))


def _by_axon(paths: Paths, tallies: Columns) -> Columns:
    count = len(paths.axons)
    sums = {k: np.bincount(paths.axon + 1, v, count + 1)[1:] for k, v in tallies.items()}
    directed = np.array([axon.directed for axon in paths.axons], dtype=bool)
    return sums | {"axon_px": paths.axon_px, "directed_px": paths.axon_px * directed}


def _shares(sums: Columns) -> Columns:
    return {
        "tracks": sums["tracks"].astype(int),
        "motile_fraction": _ratio(sums["motile_present"], sums["present"]),
        "motile_track_fraction": _ratio(sums["motile"], sums["tracks"]),
    }


def _motion(sums: Columns, um: float) -> Columns:
    table = {}
    for name, kind in (("speed", "run_seen"), ("net_speed", "net")):
        for way in _WAYS:
            px = sums[f"{way}{kind}_px"]
            table[f"{way}{name}_um_s"] = _ratio(px * um, sums[f"{way}{kind}_s"])
            table[f"{way}{name}_px_frame"] = _ratio(px, sums[f"{way}{kind}_frames"])
    for name, kind in [*((f"{way}run", f"{way}run") for way in _WAYS), ("whole_run", "whole")]:
        px = _ratio(sums[f"{kind}_px"], sums[f"{kind}_count"])
        table |= {f"{name}_length_um": px * um, f"{name}_length_px": px}
    seconds, frames = sums["net_s"], sums["net_frames"]
    length_px = _ratio(sums["sized_px"], sums["sized"])
    return table | {
        "runs": sums["run_count"].astype(int),
        "cut_runs": (sums["run_count"] - sums["whole_count"]).astype(int),
        "acceleration_um_s2": _ratio(sums["jolts_px_s"] * um, seconds),
        "acceleration_px_frame2": _ratio(sums["jolts_px_frame"], frames),
        "pauses": sums["pause_count"].astype(int),
        "pauses_per_min": _ratio(60 * sums["pause_count"], seconds),
        "pauses_per_frame": _ratio(sums["pause_count"], frames),
        "pause_duration_s": _ratio(sums["pause_s"], sums["pause_count"]),
        "pause_duration_frames": _ratio(sums["pause_frames"], sums["pause_count"]),
        "reversals": sums["reversal_count"].astype(int),
        "reversals_per_min": _ratio(60 * sums["reversal_count"], seconds),
        "reversals_per_frame": _ratio(sums["reversal_count"], frames),
        "length_um": length_px * um,
        "length_px": length_px,
    }


def _traffic(paths: Paths, sums: Columns) -> Columns:
    """Flux is averaged over every place for the line, which is distance run over axon length."""
    recording, um, table = paths.recording, _pixel_um(paths), {}
    for way, sign in _WAYS.items():
        line_px = sums["directed_px" if sign else "axon_px"]
        per_frame = _ratio(sums[f"{way}run_px"], line_px * (recording.frames - 1))
        table[f"{way}flux_per_min"] = 60 * per_frame / (recording.interval_s or np.nan)
        table[f"{way}flux_per_frame"] = per_frame
    per_100px = _ratio(100 * sums["present"], sums["axon_px"] * recording.frames)
    return table | {
        "density_per_100um": per_100px / um,
        "density_per_100px": per_100px,
        "axon_length_um": sums["axon_px"] * um,
        "axon_length_px": sums["axon_px"],
    }


def _direction(sign: IntArray) -> AnyArray:
    return np.array(["", "anterograde", "retrograde"])[sign]


def _pixel_um(paths: Paths) -> float:
    return paths.recording.pixel_size_um or np.nan


def _ratio(amount: AnyArray, per: AnyArray) -> FloatArray:
    return np.divide(amount, per, out=np.full(len(per), np.nan), where=per > 0)
