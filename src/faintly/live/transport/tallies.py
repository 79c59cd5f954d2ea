"""The formulas of transport.

Each measure is a ratio of sums over positions, steps or segments, so one set of formulas serves a
track, an axon, a movie, a stretch of time and a stretch of distance. An unknown pixel size or time
is NaN, which leaves the columns in µm and seconds empty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faintly.live.axons.lines import NO_AXON
from faintly.live.transport.axon_paths import bounds_of
from faintly.live.transport.paths import Paths
from faintly.live.transport.segments import Segments
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

Columns = dict[str, AnyArray]
_WAYS = ("", "anterograde_", "retrograde_")


class Exposure(NamedTuple):
    """How much axon was watched for how long: a number, or one for each group."""

    axon_px: AnyArray | float
    directed_px: AnyArray | float
    frames: AnyArray | float
    steps: AnyArray | float
    seconds: AnyArray | float


def tally(paths: Paths, segments: Segments, group: IntArray, count: int) -> Columns:
    """Return the sums behind the measures for `count` groups, given each position's, or -1."""
    slot = group + 1

    def summed(slots: IntArray, amounts: AnyArray) -> AnyArray:
        return np.bincount(slots, amounts, count + 1)[1:]

    sums = {name: summed(slot, amounts) for name, amounts in _of_positions(paths, segments)}
    # Half of a step goes to each of its ends, so that neither way of time or travel is favoured.
    steps = np.flatnonzero(segments.motile[paths.path] & (paths.step_frames > 0))
    starts, ends = slot[steps], slot[steps + 1]
    for name, amounts in _of_steps(paths, segments, steps):
        sums[name] = (summed(starts, amounts) + summed(ends, amounts)) / 2
    sums["frames"] = summed(slot, paths.step_frames + np.roll(paths.step_frames, 1)) / 2
    middle = slot[segments.middle]
    sums |= {name: summed(middle, amounts) for name, amounts in _of_segments(paths, segments)}
    for unit, times in (("frame", paths.positions.frame), ("s", paths.times_s)):
        knots, changes = _speed_changes(paths, segments, times)
        sums[f"speed_changes_px_{unit}"] = summed(slot[knots], changes)
    # A track counts once in each group that it visits.
    visit, motile = paths.positions.track * (count + 1) + slot, segments.motile[paths.path]
    for name, visits in (("tracks", visit), ("motile", visit[motile])):
        visited = np.unique(visits[bounds_of(visits)[:-1]]) % (count + 1)
        sums[name] = np.bincount(visited, minlength=count + 1)[1:]
    return sums


def _of_positions(paths: Paths, segments: Segments) -> Iterator[tuple[str, AnyArray]]:
    at, present = paths.positions, paths.present
    motile = present * segments.motile[paths.path]
    yield "present", present
    yield "motile_present", motile
    yield "on_axons", present * (at.axon != NO_AXON)
    yield "bridged", present - ~at.bridged
    yield "sized", present * ~np.isnan(at.length_px)
    yield "sized_px", present * np.nan_to_num(at.length_px)
    if not np.isnan(paths.placed.positions.together).all():
        yield "together", motile * at.together
        yield "together_by_chance", motile * at.together_by_chance


def _of_steps(paths: Paths, segments: Segments, steps: IntArray) -> Iterator[tuple[str, AnyArray]]:
    changes = np.zeros(len(paths.path), int)
    changes[segments.rows[:, 0]] = segments.sign
    changes[segments.rows[:, 1]] -= segments.sign
    sign = changes.cumsum()[steps]
    net_px = paths.fitted_px[paths.bounds[1:] - 1] - paths.fitted_px[paths.bounds[:-1]]
    net_sign = np.where(net_px < 0, -1, 1)[paths.path[steps]]
    px, frames, seconds = paths.step_px[steps], paths.step_frames[steps], paths.step_s[steps]
    directed, on_axon = paths.positions.directed[steps], paths.positions.axon[steps] != NO_AXON
    yield "running_frames", frames * (sign != 0)
    for way, chosen in _by_way(sign, directed):
        seen = chosen * paths.in_sight[steps]
        yield f"{way}crossed_px", chosen * on_axon * sign * px
        yield from _units(f"{way}seen", seen * sign * px, seen * frames, seen * seconds)
    for way, chosen in _by_way(net_sign, directed & (net_px != 0)[paths.path[steps]]):
        yield from _units(f"{way}net", chosen * net_sign * px, chosen * frames, chosen * seconds)


def _of_segments(paths: Paths, segments: Segments) -> Iterator[tuple[str, AnyArray]]:
    pause, whole = segments.sign == 0, (segments.sign != 0) & (segments.cut_by == "")
    ways = _by_way(segments.sign, paths.positions.directed[segments.middle])
    for kind, chosen in [*((f"{way}run", chosen) for way, chosen in ways), ("whole_run", whole)]:
        yield f"{kind}s", chosen
        yield f"{kind}_px", chosen * segments.px
    yield "pauses", pause
    yield "pause_frames", pause * segments.frames
    yield "pause_s", pause * segments.seconds
    yield "reversals", segments.reverses


def _by_way(sign: IntArray, directed: BoolArray) -> Iterator[tuple[str, BoolArray]]:
    return zip(_WAYS, (sign != 0, directed & (sign > 0), directed & (sign < 0)), strict=True)


def _units(name: str, *amounts: AnyArray) -> Iterator[tuple[str, AnyArray]]:
    return zip((f"{name}_px", f"{name}_frames", f"{name}_s"), amounts, strict=True)


def _speed_changes(paths: Paths, segments: Segments, times: AnyArray) -> tuple[IntArray, AnyArray]:
    """Return the inner knots of motile paths, and the size of the change in velocity at each."""
    knots, path = paths.knots, paths.path[paths.knots]
    velocity = ratio(np.diff(paths.fitted_px[knots]), np.diff(times[knots]))
    inner = (path[2:] == path[:-2]) & segments.motile[path[2:]]
    return knots[1:-1][inner], np.abs(np.diff(velocity))[inner]


def shares(sums: Columns) -> Columns:
    """Return how many tracks there are, and how much of them moves."""
    return {
        "tracks": sums["tracks"],
        "motile_fraction": ratio(sums["motile_present"], sums["present"]),
        "motile_track_fraction": ratio(sums["motile"], sums["tracks"]),
        "moving_fraction": ratio(sums["running_frames"], sums["frames"]),
    }


def motion(sums: Columns, pixel_um: float) -> Columns:
    """Return the measures that a single track has too."""
    table = {}
    for name, kind in (("speed", "seen"), ("net_speed", "net")):
        for way in _WAYS:
            px = sums[f"{way}{kind}_px"]
            table[f"{way}{name}_um_s"] = ratio(px * pixel_um, sums[f"{way}{kind}_s"])
            table[f"{way}{name}_px_frame"] = ratio(px, sums[f"{way}{kind}_frames"])
    for kind in (*(f"{way}run" for way in _WAYS), "whole_run"):
        px = ratio(sums[f"{kind}_px"], sums[f"{kind}s"])
        table |= {f"{kind}_length_um": px * pixel_um, f"{kind}_length_px": px}
    seconds, frames = sums["net_s"], sums["net_frames"]
    length_px = ratio(sums["sized_px"], sums["sized"])
    table |= {
        "runs": sums["runs"].astype(int),
        "cut_runs": (sums["runs"] - sums["whole_runs"]).astype(int),
        "acceleration_um_s2": ratio(sums["speed_changes_px_s"] * pixel_um, seconds),
        "acceleration_px_frame2": ratio(sums["speed_changes_px_frame"], frames),
        "pauses": sums["pauses"].astype(int),
        "pauses_per_min": ratio(60 * sums["pauses"], seconds),
        "pauses_per_frame": ratio(sums["pauses"], frames),
        "pause_duration_s": ratio(sums["pause_s"], sums["pauses"]),
        "pause_duration_frames": ratio(sums["pause_frames"], sums["pauses"]),
        "reversals": sums["reversals"].astype(int),
        "reversals_per_min": ratio(60 * sums["reversals"], seconds),
        "reversals_per_frame": ratio(sums["reversals"], frames),
        "length_um": length_px * pixel_um,
        "length_px": length_px,
        "bridged_fraction": ratio(sums["bridged"], sums["present"]),
    }
    if "together" in sums:
        table["cotransport_fraction"] = ratio(sums["together"], sums["motile_present"])
        table["cotransport_chance"] = ratio(sums["together_by_chance"], sums["motile_present"])
    return table


def traffic(sums: Columns, watched: Exposure, pixel_um: float) -> Columns:
    """Return flux and density. Flux, averaged over every place, is distance run over length."""
    table, ones = {}, np.ones(len(sums["present"]))
    axon_px = watched.axon_px * ones
    for way in _WAYS:
        crossings = ratio(sums[f"{way}crossed_px"], watched.directed_px * ones if way else axon_px)
        table[f"{way}flux_per_min"] = ratio(60 * crossings, watched.seconds * ones)
        table[f"{way}flux_per_frame"] = ratio(crossings, watched.steps * ones)
    per_100px = ratio(100 * sums["on_axons"], axon_px * watched.frames)
    return table | {
        "density_per_100um": per_100px / pixel_um,
        "density_per_100px": per_100px,
        "axon_length_um": axon_px * pixel_um,
        "axon_length_px": axon_px,
    }


def ratio(amount: AnyArray, per: AnyArray) -> FloatArray:
    """Divide, with NaN where there is nothing to divide by."""
    return np.divide(amount, per, out=np.full(len(per), np.nan), where=per > 0)
