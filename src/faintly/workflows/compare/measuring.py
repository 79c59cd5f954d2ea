"""Measure a study's movies alike, so that how they were recorded cannot pass for an effect."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.live.transport.axon_paths import place_on_axons
from faintly.live.transport.paths import Paths, fit_paths
from faintly.live.transport.segments import Segments, cut_segments
from faintly.live.transport.tallies import Columns
from faintly.live.transport.timeline import ALIKE, Timeline, at_interval
from faintly.model.comparison import UNITS, Measure
from faintly.model.transport import Definitions
from faintly.model.words import counted, first_of
from faintly.workflows.track.measuring import TrackedMovie

_PRIMARY = ("cotransport_fraction", "motile_fraction", "speed")
_OTHERS = (
    *("run_length", "flux", "density", "length"),
    *("pauses", "pause_duration", "reversals", "acceleration"),
)
_BY_DIRECTION = ("speed", "flux")
_SAME_INTERVAL = 0.95  # of the longest: cameras miss the interval that they were set to by less


@dataclass(frozen=True, eq=False)
class Study:
    """The paths of each movie in each phase and channel, with a row of `labels` for each."""

    labels: pd.DataFrame
    paths: list[Paths]
    definitions: Definitions
    evened: list[str]

    def table(
        self, make: Callable[[Paths, Segments], Columns], definitions: Definitions | None = None
    ) -> pd.DataFrame:
        """Stack one kind of table for all the paths, with its labels before each row."""
        tables = [make(p, cut_segments(p, definitions or self.definitions)) for p in self.paths]
        if taken := [name for name in self.labels if name in tables[0]]:
            raise InputError(f"The sample sheet's {taken[0]} is also a measure's name. Rename it.")
        counts = [len(next(iter(table.values()))) for table in tables]
        owners = self.labels.loc[self.labels.index.repeat(counts)].reset_index(drop=True)
        stacked = {
            name: np.concatenate(
                [t.get(name, np.full(n, np.nan)) for t, n in zip(tables, counts, strict=True)]
            )
            for name in max(tables, key=len)  # a channel with no track has no co-transport
        }
        return pd.concat([owners, pd.DataFrame(stacked)], axis=1)


def fit_study(
    movies: list[TrackedMovie], labels: pd.DataFrame, key: str, given: Definitions, notes: list[str]
) -> Study:
    """Fit the movies at one time resolution, and over stretches of one duration.

    `labels` has a row for each movie and phase, and names its condition in the column `key`.
    """
    definitions, evened = _common_definitions(movies, given), list[str]()
    channels = {movie.name: movie.by_channel() for movie in movies}
    channels = _at_one_interval(channels, definitions, evened)
    if evened:
        notes.append(
            "The tracker misses more short pauses in a slower movie, which resampling cannot undo. "
            "Distrust a small difference in pauses or run length that follows the interval."
        )
    phases = {phase.name: phase for phase in definitions.phases}
    timelines = [Timeline.of(channels[name][0].recording) for name in labels["movie"]]
    if phases:
        timelines = [t.during(phases[p]) for t, p in zip(timelines, labels["phase"], strict=True)]
    frames = pd.Series([timeline.kept.sum() for timeline in timelines])
    if phases:
        _check_phases(labels, frames, notes)
    timelines = _of_one_duration(timelines, frames[frames > 0].groupby(labels[key]), evened)

    rows, paths = [], []
    for name, own in labels.groupby("movie", sort=False):
        for part in channels[name]:
            placed = place_on_axons(
                part.tracks, part.axons, part.recording, soma=part.soma, definitions=definitions
            )
            paths += [fit_paths(placed, timelines[row], definitions) for row in own.index]
            rows.append(own.assign(channel=part.channel) if part.channel else own)
    return Study(pd.concat(rows, ignore_index=True), paths, definitions, evened)


def _common_definitions(movies: list[TrackedMovie], given: Definitions) -> Definitions:
    """Fill in the thresholds, which must mean the same in every movie."""
    lacking, having = dict[str, str](), dict[str, str]()
    for movie in movies:
        for column, value in (
            ("pixel_size_um", movie.recording.pixel_size_um),
            ("interval_s", movie.recording.times_s),
        ):
            (lacking if value is None else having).setdefault(column, movie.name)
            if column in lacking and column in having:
                raise InputError(
                    f"{having[column]} has a known {column} but {lacking[column]} has none, so "
                    f"they cannot be compared. Give `{column}`, or that column in the sample sheet."
                )
        if movie.channels != movies[0].channels:
            raise InputError(f"{movies[0].name} and {movie.name} do not have the same channels.")
        try:
            definitions = given.for_recording(movie.recording)
        except InputError as error:
            raise InputError(f"{movie.name}: {error}") from None
    return definitions


def _at_one_interval(
    channels: dict[str, list[TrackedMovie]], definitions: Definitions, evened: list[str]
) -> dict[str, list[TrackedMovie]]:
    """Drop frames from the faster movies, which would show shorter runs and more pauses."""
    intervals_s = pd.Series(
        {n: own[0].recording.interval_s for n, own in channels.items()}, dtype=float
    )
    longest_s = intervals_s.max()
    faster = intervals_s[intervals_s < _SAME_INTERVAL * longest_s]
    if faster.empty:
        return channels
    if any(phase.unit == "frames" for phase in definitions.phases):
        raise UsageError("The movies' intervals differ, so give `phases` in seconds.")
    evened.append(
        f"Frames were {faster.min():.3g} to {longest_s:.3g} s apart, so the tracks of "
        f"{counted(len(faster), 'faster movie')} were resampled to the longest interval, that of "
        f"{intervals_s.idxmax()}."
    )

    def thinned(movie: TrackedMovie) -> TrackedMovie:
        tracks, recording = at_interval(movie.tracks, movie.recording, longest_s)
        return replace(movie, tracks=tracks, recording=recording)

    return channels | {name: list(map(thinned, channels[name])) for name in faster.index}


def _check_phases(labels: pd.DataFrame, frames: pd.Series, notes: list[str]) -> None:
    for phase, own in labels.groupby("phase", sort=False):
        lacking = own["movie"][frames[own.index] == 0].tolist()
        if len(lacking) == len(own):
            raise UsageError(f"No movie has a frame in the phase {phase}. Check `phases`.")
        if lacking:
            notes.append(f"The phase {phase} has no frame in {first_of(lacking)}.")


def _of_one_duration(
    timelines: list[Timeline], frames_by_condition: pd.api.typing.SeriesGroupBy, evened: list[str]
) -> list[Timeline]:
    """An object that is watched for longer is likelier to be motile, and to finish a long run."""
    usual = frames_by_condition.median()
    if usual.min() >= ALIKE * usual.max():
        return timelines
    frames = int(usual.min())
    evened.append(
        f"Conditions were watched for {frames} to {usual.max():.0f} frames, so each was measured "
        f"in consecutive windows of {frames} frames, and any much shorter remainder was left out."
    )
    return [timeline.in_windows(frames) for timeline in timelines]


def choose_measures(study: Study, primary: Sequence[str] | None, notes: list[str]) -> list[Measure]:
    """Return the measures to test, the primary ones first, each in every channel."""
    known = pd.Series([p.positions.directed.any() if len(p.rows) else None for p in study.paths])
    known = known.dropna().astype(bool).groupby(study.labels["movie"]).any()
    directed = len(known) > 0 and known.all()
    if not directed:
        which = f"{(~known).sum()} of the movies" if known.any() else "the movies"
        notes.append(f"The cell body's side is unknown in {which}, so speeds have no direction.")
    channels = list(dict.fromkeys(study.labels.get("channel", [""])))

    def usable(names: Iterable[str]) -> list[str]:
        ways = ("anterograde_", "retrograde_") if directed else ("",)
        names = [name for name in names if name != "cotransport_fraction" or len(channels) == 2]
        return [way + n for n in names for way in (ways if n in _BY_DIRECTION else ("",))]

    typed = [primary] if isinstance(primary, str) else primary or ()
    chosen = [_measure_named(name, directed, channels) for name in typed] or usable(_PRIMARY)
    recording = study.paths[0].placed.recording
    spatial, timed = recording.pixel_size_um is not None, recording.times_s is not None
    measures = []
    for name in dict.fromkeys([*chosen, *usable([*_PRIMARY, *_OTHERS])]):
        ending, unit = UNITS[name][0]
        words = set(ending.split("_"))
        if (words & {"um", "100um"} and not spatial) or (words & {"s", "s2", "min"} and not timed):
            ending, unit = UNITS[name][1]
        column = f"{name}_{ending}".rstrip("_")
        measures += [Measure(name, column, unit, name in chosen, channel) for channel in channels]
    return measures


def _measure_named(typed: str, directed: bool, channels: list[str]) -> str:
    """Accept a measure's name, or the name of either of its columns."""
    wanted = typed.strip().lower().replace("co-", "co").replace("-", "_").replace(" ", "_")
    for name, units in UNITS.items():
        if wanted in (name, *(f"{name}_{ending}" for ending, _ in units)):
            if "grade_" in name and not directed:
                raise UsageError(f"{name} needs the cell body's side in every movie. Give `soma`.")
            if name == "cotransport_fraction" and len(channels) != 2:
                raise UsageError(f"{name} needs movies that were tracked in two channels.")
            return name
    raise UsageError(f"'{typed}' is not a measure. Use one of: {', '.join(UNITS)}.")
