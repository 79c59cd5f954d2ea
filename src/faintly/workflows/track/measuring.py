"""From one movie's tracks and axons to its measures of transport."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.coordinates.rois import read_lines
from faintly.live.axons.finding import find_axons
from faintly.live.axons.lines import arc_lengths
from faintly.live.channels import Offset, pair_channels
from faintly.live.transport.axon_paths import (
    bounds_of,
    object_width_px,
    steady_points,
    trusted_tracks,
)
from faintly.live.transport.measures import measure_transport
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.transport import Axon, Definitions, Recording, Transport, parse_soma

AxonsLike = str | Path | Mapping[str, Any] | Sequence[Any] | AnyArray
_LONGEST_AXON_PX = 1e6
_FASTEST_MOTOR_UM_S = 15.0  # the quickest cargo that is reported in axons does about 10


@dataclass(frozen=True, eq=False)
class TrackedMovie:
    """All that one movie's measures depend on. `tracks` is sorted by track and frame.

    Where there are several `channels`, `tracks` has a column `channel`, and no two channels share
    a track's label. `channel` and `offset` belong to the parts that `by_channel` returns.
    """

    name: str
    tracks: pd.DataFrame
    axons: list[Axon]
    recording: Recording
    soma: str | None = None
    unmatched: int = 0
    """How many of a review's corrections fit no track or axon."""
    given_soma: str | None = None
    """What `soma` was before a click in the review."""
    doubts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The tracker's, by channel."""
    channels: tuple[str, ...] = ()
    channel: str = ""
    offset: Offset | None = None

    def by_channel(self) -> list["TrackedMovie"]:
        """Return each channel as a movie. Two are laid over each other, as `pair_channels` does."""
        if not self.channels:
            return [self]
        tables = [
            self.tracks[self.tracks["channel"] == name].drop(columns="channel")
            for name in self.channels
        ]
        offsets: list[Offset | None] = [None] * len(tables)
        if len(tables) == 2:
            *tables, offset = pair_channels(tables[0], tables[1], self.recording.frames)
            offsets = [offset and Offset(0.0, 0.0, 0.0), offset]
        return [
            replace(self, tracks=table.reset_index(drop=True), channels=(), channel=name, offset=by)
            for name, table, by in zip(self.channels, tables, offsets, strict=True)
        ]


def measure(movie: TrackedMovie, definitions: Definitions) -> Transport:
    """Return all of one movie's tables. With several channels, each begins with `channel`."""
    if not movie.channels:
        return _measured(movie, definitions)
    results = {part.channel: _measured(part, definitions) for part in movie.by_channel()}
    return joined(results, "channel")._replace(lines=results[movie.channels[0]].lines)


def _measured(movie: TrackedMovie, definitions: Definitions) -> Transport:
    result = measure_transport(
        movie.tracks, movie.axons, movie.recording, soma=movie.soma, definitions=definitions
    )
    row = result.movie.assign(tracks_left_out=movie.tracks["track"].nunique() - len(result.tracks))
    if movie.channel:
        row[["offset_x_px", "offset_y_px", "lag_frames"]] = [movie.offset or [np.nan] * 3]
    row["doubts"] = " ".join([*movie.doubts.get(movie.channel, ()), *_doubts(result)])
    return result._replace(movie=row)


def _doubts(result: Transport) -> Iterator[str]:
    """Speeds that no cargo has, and phases that the movie lacks, tell of a wrong unit."""
    row, advice = result.movie.iloc[0], "Check that the pixel size is in µm and the interval in s."
    if row["speed_um_s"] > _FASTEST_MOTOR_UM_S:
        yield f"Objects run at over {_FASTEST_MOTOR_UM_S:g} µm/s, faster than any motor. {advice}"
    if result.tracks["motile"].sum() >= 3 and not row["runs"] and row["net_speed_um_s"] > 0:
        yield f"Objects move, but all of them slowly enough to count as pausing. {advice}"
    for phase in result.phases.itertuples():
        if np.isnan(phase.start_frame):
            yield f"The phase {phase.phase} lies outside the recording."


def joined(results: Mapping[str, Transport], column: str) -> Transport:
    """Stack several results' tables, with their names in a first column."""
    tables = {
        table: stacked({name: getattr(result, table) for name, result in results.items()}, column)
        for table in Transport._fields
        if table != "lines"
    }
    return Transport(lines=[line for one in results.values() for line in one.lines], **tables)


def stacked(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    table = pd.concat(tables.values(), ignore_index=True)
    table.insert(0, column, np.repeat(list(tables), [len(part) for part in tables.values()]))
    return table


def axons_of(tracks: pd.DataFrame, mean_image: FloatArray | None) -> list[Axon]:
    """Find the axons that sorted tracks lie on."""
    bounds = bounds_of(tracks["track"].to_numpy())
    points, width_px = steady_points(tracks), object_width_px(tracks)
    trusted = trusted_tracks(tracks, bounds)
    return find_axons(points, bounds, mean_image, width_px=width_px, trusted=trusted)


def kymograph_axon(columns: int) -> Axon:
    return Axon("1", np.array([[0.0, 0.0], [columns - 1.0, 0.0]]), drawn=False)


def as_axons(axons: AxonsLike | Axon) -> list[Axon]:
    """Turn an ROI file, one line of x, y points or several such lines into axons."""
    if isinstance(axons, str | Path):
        axons = read_lines(Path(axons))
    try:
        if not isinstance(axons, Mapping):
            one = isinstance(axons, Axon) or (len(axons) and np.ndim(axons[0]) == 1)
            lines: Any = [axons] if one else axons
            axons = {str(number): line for number, line in enumerate(lines, start=1)}
        return [a if isinstance(a, Axon) else _drawn(name, a) for name, a in axons.items()]
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"`axons` takes an ROI file, or lines of x, y points: {error}") from None


def check_soma(soma: str | None, *, drawn: bool) -> None:
    if parse_soma(soma) == "roi-start" and not drawn:
        raise UsageError("roi-start needs lines drawn from the cell body: give them with `axons`.")


def _drawn(name: str, line: Any) -> Axon:
    points = np.asarray(line, float)
    if points.shape[1:] != (2,) or not 1 <= arc_lengths(points)[-1] <= _LONGEST_AXON_PX:
        raise InputError(f"{name} is no such line of 1 to a million pixels.")
    return Axon(str(name), points)
