"""From one movie's tracks and axons to its measures of transport."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.coordinates.rois import read_lines
from faintly.live.axons.finding import find_axons
from faintly.live.axons.lines import arc_lengths
from faintly.live.transport import measures
from faintly.live.transport.axon_paths import (
    Paths,
    bounds_of,
    fit_paths,
    object_width_px,
    steady_points,
    trusted_tracks,
)
from faintly.live.transport.segments import cut_segments
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.transport import (
    SOMA_SIDES,
    Axon,
    Definitions,
    Recording,
    Transport,
)

AxonsLike = str | Path | Mapping[str, Any] | Sequence[Any] | AnyArray
_LONGEST_AXON_PX = 1e6


@dataclass(frozen=True, eq=False)
class TrackedMovie:
    """All that one movie's measures depend on. `tracks` is sorted by track and frame."""

    name: str
    tracks: pd.DataFrame
    axons: list[Axon]
    recording: Recording
    soma: str | None = None
    unmatched: int = 0
    """How many of a review's corrections fit no track or axon."""

    def thresholds(self, definitions: Definitions) -> Definitions:
        """Return the definitions with this movie's defaults filled in."""
        return definitions.for_calibration(
            spatial=self.recording.pixel_size_um is not None,
            timed=self.recording.times_s is not None,
        )

    def fit(self, definitions: Definitions) -> Paths:
        definitions.check_calibration(self.recording)
        return fit_paths(
            self.tracks, self.axons, self.recording, soma=self.soma, definitions=definitions
        )


def measure(movie: TrackedMovie, definitions: Definitions) -> Transport:
    """Return all of one movie's tables."""
    paths = movie.fit(definitions)
    segments = cut_segments(paths, movie.thresholds(definitions))
    tallies = measures.tally(paths, segments)
    distance_um = paths.positions["distance_px"] * (movie.recording.pixel_size_um or np.nan)
    return Transport(
        movie.tracks.assign(**paths.positions, distance_um=distance_um),
        pd.DataFrame(measures.segment_table(paths, segments)),
        pd.DataFrame(measures.track_table(paths, segments, tallies)),
        pd.DataFrame(measures.axon_table(paths, tallies)),
        pd.DataFrame(measures.movie_table(paths, tallies)),
        paths.axons,
    )


def frame_times_s(
    frames: int, given_s: float | None, own_times_s: FloatArray | None, own_s: float | None
) -> FloatArray | None:
    """Prefer an interval that the user gave, then the file's timestamps, then its interval."""
    if given_s is None and own_times_s is not None:
        return own_times_s
    interval_s = given_s or own_s
    return np.arange(frames) * float(interval_s) if interval_s else None


def axons_of(tracks: pd.DataFrame, mean_image: FloatArray | None) -> list[Axon]:
    """Find the axons that sorted tracks lie on."""
    bounds = bounds_of(tracks["track"].to_numpy())
    points, width_px = steady_points(tracks), object_width_px(tracks)
    trusted = trusted_tracks(tracks, bounds)
    return find_axons(points, bounds, mean_image, width_px=width_px, trusted=trusted)


def as_axons(axons: AxonsLike | Axon) -> list[Axon]:
    """Turn an ROI file, one line of x, y points or several such lines into axons."""
    if isinstance(axons, str | Path):
        axons = read_lines(Path(axons))
    if not isinstance(axons, Mapping):
        one = isinstance(axons, Axon) or (len(axons) and np.ndim(axons[0]) == 1)
        lines: Any = [axons] if one else axons
        axons = {str(number): line for number, line in enumerate(lines, start=1)}
    return [line if isinstance(line, Axon) else _drawn(name, line) for name, line in axons.items()]


def check_soma(soma: str | None, *, drawn: bool) -> None:
    if soma is not None and soma not in SOMA_SIDES:
        raise UsageError(f"The soma is given as '{soma}'. Use one of: {', '.join(SOMA_SIDES)}.")
    if soma == "roi-start" and not drawn:
        raise UsageError("roi-start needs lines drawn from the cell body: give them with --axons.")


def _drawn(name: str, line: Any) -> Axon:
    points = np.asarray(line, float)
    if points.shape[1:] != (2,) or not 1 <= arc_lengths(points)[-1] <= _LONGEST_AXON_PX:
        raise InputError(f"Axon {name} must be a line of x, y points, 1 to a million pixels long.")
    return Axon(str(name), points)
