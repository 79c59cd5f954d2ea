"""Compare conditions on their measures of transport, with the animal as the unit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.tables.samples import match_samples, read_samples
from faintly.live.transport.axon_paths import place_on_axons
from faintly.live.transport.measures import movie_table, track_table
from faintly.live.transport.paths import Paths, fit_paths
from faintly.live.transport.segments import cut_segments
from faintly.live.transport.statistics import contrast, half_interval, holm
from faintly.live.transport.tallies import Columns
from faintly.live.transport.timeline import Timeline
from faintly.model.comparison import ALPHA, PRIMARY_SHARE, UNITS, Comparison, Measure
from faintly.model.length import Length
from faintly.model.transport import Definitions, check_calibration, spell, spell_speed
from faintly.store.run import Run
from faintly.workflows.track.measuring import TrackedMovie, check_soma
from faintly.workflows.track.stored_movies import Given, load_measuring, load_movie
from faintly.workflows.track.track_tables import from_table, split_by_movie

_PRIMARY = ("motile_fraction", "speed")
_OTHERS = (
    *("run_length", "flux", "density", "length"),
    *("pauses", "pause_duration", "reversals", "acceleration"),
)
_BY_DIRECTION = ("speed", "flux")
_MOTILE_FACTORS = (0.25, 0.5, 1, 2.5)
_PAUSE_FACTORS = (0.5, 1, 2)
_PAUSES_BESIDE_THE_NOISE = (None, Length(0.25, 0.25, "px"), Length(0.5, 0.5, "px"))

_Load = Callable[[str, Given], TrackedMovie]


def compare(
    run: str | Path | Run | pd.DataFrame,
    samples: str | Path | pd.DataFrame,
    *,
    control: str | None = None,
    primary: Sequence[str] | None = None,
    sensitivity: bool = True,
    soma: str | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    **thresholds: Any,
) -> Comparison:
    """Compare the movies of a track run's folder, or of a table of tracks with a `movie` column.

    `samples` has the columns movie, condition and animal, and may add soma, pixel_size_um and
    interval_s, which go before the arguments of those names. `thresholds` are as in `transport`,
    and default to the run's. Nothing is written.
    """
    check_calibration(pixel_size_um, interval_s)
    check_soma(soma, drawn=True)
    sheet = read_samples(samples, required=("movie", "condition"))
    names, failed, load, definitions = _source(run)
    rows, notes = match_samples(sheet, names)
    if lost := [name for name in rows.index if name in failed]:
        notes.append(f"Left out, as they were not tracked: {', '.join(lost)}.")
    rows = rows.drop(index=lost)
    conditions = _conditions(rows, control, notes)
    unit = _unit(rows, notes)
    labels = rows.reset_index()[["movie", "condition", "animal"]]
    labels["animal"] = labels[unit]

    given = Given(soma, pixel_size_um, interval_s)
    movies = (load(name, Given.from_row(row).over(given)) for name, row in rows.iterrows())
    paths, definitions = _fit(movies, definitions.changed(**thresholds))
    measures = _measures(paths, primary, notes)
    pairs = [pair for pair in combinations(conditions, 2) if control is None or control in pair]
    by_movie = _by_movie(labels, paths, definitions)
    animals = _by_animal(by_movie, measures)
    trials = _thresholds_to_try(definitions) if sensitivity else []
    return Comparison(
        _statistics(animals, measures, pairs),
        _sensitivity(labels, paths, measures, pairs, trials, definitions),
        _groups(animals, measures, conditions),
        animals,
        by_movie,
        _by_track(labels, paths, definitions),
        measures,
        conditions,
        unit,
        definitions,
        notes,
    )


def _source(run: str | Path | Run | pd.DataFrame) -> tuple[list[str], set[str], _Load, Definitions]:
    """Return the movies' names, those that failed, a way to load the rest, and the thresholds."""
    if isinstance(run, pd.DataFrame):
        if "movie" not in run:
            raise InputError("The tracks have no column named movie.")
        parts = dict(split_by_movie(run))
        return [*parts], set(), lambda n, g: from_table(n, parts[n], **vars(g)), Definitions()
    opened = run if isinstance(run, Run) else Run.open(Path(run), "track")
    measuring, names = load_measuring(opened), opened.description["inputs"]

    def load(name: str, given: Given) -> TrackedMovie:
        own = replace(measuring, each={name: given.over(measuring.given(name))})
        return load_movie(opened, opened.journal[name], own)

    return names, set(names) - {entry.name for entry in opened.done}, load, measuring.definitions


def _conditions(rows: pd.DataFrame, control: str | None, notes: list[str]) -> list[str]:
    conditions = list(dict.fromkeys(rows["condition"]))
    if len(conditions) < 2:
        found = f"only {conditions[0]} has" if conditions else "none in the sheet has"
        raise InputError(" ".join([f"Comparing needs two conditions, but {found} movies.", *notes]))
    if control is not None and control not in conditions:
        raise UsageError(f"The control '{control}' is not one of: {', '.join(conditions)}.")
    return sorted(conditions, key=lambda condition: condition != control)


def _unit(rows: pd.DataFrame, notes: list[str]) -> str:
    unnamed = rows["animal"] == ""
    if unnamed.all():
        notes.append("No animals are given, so each movie counts as an independent sample.")
        return "movie"
    if unnamed.any():
        raise InputError(
            f"The sample sheet gives no animal for {unnamed.idxmax()}, but for others."
        )
    shared = rows.groupby("animal", sort=False)["condition"].nunique() > 1
    if shared.any():
        notes.append(
            f"Paired, as they are in more than one condition: {', '.join(shared.index[shared])}. "
            "If these are different animals, give them different names."
        )
    return "animal"


def _fit(movies: Iterable[TrackedMovie], given: Definitions) -> tuple[list[Paths], Definitions]:
    """Fit every movie, and return the thresholds, which must mean the same in all of them."""
    paths, lacking, having = [], dict[str, str](), dict[str, str]()
    for movie in movies:
        check_soma(movie.soma, drawn=all(axon.drawn for axon in movie.axons))
        for column, value in (
            ("pixel_size_um", movie.recording.pixel_size_um),
            ("interval_s", movie.recording.times_s),
        ):
            (lacking if value is None else having).setdefault(column, movie.name)
            if column in lacking and column in having:
                raise InputError(
                    f"{having[column]} has a known {column} but {lacking[column]} has none, so "
                    f"they cannot be compared. Give it in the sample sheet's column {column}."
                )
        used = given.for_recording(movie.recording)
        placed = place_on_axons(
            movie.tracks, movie.axons, movie.recording, soma=movie.soma, definitions=used
        )
        paths.append(fit_paths(placed, Timeline.of(movie.recording), used))
    return paths, used


def _measures(paths: list[Paths], primary: Sequence[str] | None, notes: list[str]) -> list[Measure]:
    known = [bool(movie.positions.directed.any()) for movie in paths if len(movie.rows)]
    directed = bool(known) and all(known)
    if not directed:
        which = f"{known.count(False)} of the movies" if any(known) else "the movies"
        notes.append(f"The cell body's side is unknown in {which}, so speeds have no direction.")

    def both_ways(names: Iterable[str]) -> list[str]:
        ways = ("anterograde_", "retrograde_") if directed else ("",)
        return [way + n for n in names for way in (ways if n in _BY_DIRECTION else ("",))]

    typed = [primary] if isinstance(primary, str) else primary or ()
    chosen = [_measure_named(name, directed) for name in typed] or both_ways(_PRIMARY)
    recording = paths[0].placed.recording
    spatial, timed = recording.pixel_size_um is not None, recording.times_s is not None
    measures = []
    for name in dict.fromkeys([*chosen, *both_ways([*_PRIMARY, *_OTHERS])]):
        ending, unit = UNITS[name][0]
        words = set(ending.split("_"))
        if (words & {"um", "100um"} and not spatial) or (words & {"s", "s2", "min"} and not timed):
            ending, unit = UNITS[name][1]
        measures.append(Measure(name, f"{name}_{ending}".rstrip("_"), unit, name in chosen))
    return measures


def _measure_named(typed: str, directed: bool) -> str:
    """Accept a measure's name, or the name of either of its columns."""
    wanted = typed.strip().lower().replace("-", "_").replace(" ", "_")
    for name, units in UNITS.items():
        if wanted in (name, *(f"{name}_{ending}" for ending, _ in units)):
            if "grade_" in name and not directed:
                raise UsageError(f"{name} needs the cell body's side in every movie. Give --soma.")
            return name
    raise UsageError(f"'{typed}' is not a measure. Use one of: {', '.join(UNITS)}.")


def _by_movie(labels: pd.DataFrame, paths: list[Paths], definitions: Definitions) -> pd.DataFrame:
    rows = [movie_table(movie, cut_segments(movie, definitions)) for movie in paths]
    calibration = [(m.placed.recording.pixel_size_um, m.placed.recording.interval_s) for m in paths]
    known = pd.DataFrame(calibration, columns=["pixel_size_um", "interval_s"], dtype=float)
    known["frames"] = [movie.placed.recording.frames for movie in paths]
    return pd.concat([labels, _stacked(rows), known], axis=1)


def _by_track(labels: pd.DataFrame, paths: list[Paths], definitions: Definitions) -> pd.DataFrame:
    tables = []
    for movie in paths:
        segments = cut_segments(movie, definitions)
        tables.append(track_table(movie, segments))
    owners = labels.loc[labels.index.repeat([len(table["track"]) for table in tables])]
    return pd.concat([owners.reset_index(drop=True), _stacked(tables)], axis=1)


def _stacked(tables: list[Columns]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


def _by_animal(movies: pd.DataFrame, measures: list[Measure]) -> pd.DataFrame:
    animals = movies.groupby(["condition", "animal"], sort=False)
    counts = pd.DataFrame({"movies": animals.size(), "tracks": animals["tracks"].sum()})
    return counts.join(animals[[measure.column for measure in measures]].mean()).reset_index()


def _groups(animals: pd.DataFrame, measures: list[Measure], conditions: list[str]) -> pd.DataFrame:
    rows = []
    for measure, condition in product(measures, conditions):
        values = animals[measure.column].to_numpy()[animals["condition"].to_numpy() == condition]
        values = values[~np.isnan(values)]
        mean, half = values.mean() if len(values) else np.nan, half_interval(values)
        rows.append((measure.column, condition, len(values), mean, mean - half, mean + half))
    return pd.DataFrame(rows, columns=["measure", "condition", "n", "mean", "low", "high"])


def _statistics(
    animals: pd.DataFrame, measures: list[Measure], pairs: list[tuple[str, str]]
) -> pd.DataFrame:
    groups = {name: group.set_index("animal") for name, group in animals.groupby("condition")}
    table = pd.DataFrame(
        {"measure": m.column, "primary": m.primary, "reference": a, "condition": b}
        | contrast(groups[a][m.column], groups[b][m.column])._asdict()
        for m, (a, b) in product(measures, pairs)
    )
    p, primary = table["p"].to_numpy(), table["primary"].to_numpy()
    others, firsts = (np.count_nonzero(~np.isnan(p[primary == kind])) or 1 for kind in (0, 1))
    weight = np.where(primary, PRIMARY_SHARE / firsts, (1 - PRIMARY_SHARE) / others)
    table["p_adjusted"] = holm(p, weight)
    table["significant"] = table["p_adjusted"] < ALPHA
    return table


def _thresholds_to_try(used: Definitions) -> list[Definitions]:
    def scaled(length: Any, factors: Sequence[float]) -> list[Length]:
        return [Length(length.low * f, length.high * f, length.unit) for f in factors]

    pauses = scaled(used.pause, _PAUSE_FACTORS) if used.pause else _PAUSES_BESIDE_THE_NOISE
    trials = product(scaled(used.motile, _MOTILE_FACTORS), pauses)
    return [replace(used, motile=motile, pause=pause) for motile, pause in trials]


def _sensitivity(
    labels: pd.DataFrame,
    paths: list[Paths],
    measures: list[Measure],
    pairs: list[tuple[str, str]],
    trials: list[Definitions],
    used: Definitions,
) -> pd.DataFrame:
    tables = []
    for trial in trials:
        table = _statistics(_by_animal(_by_movie(labels, paths, trial), measures), measures, pairs)
        thresholds: Mapping[str, Any] = {
            "motile": spell(trial.motile),
            "pause": spell_speed(trial.pause),
            "used": trial == used,
        }
        tables.append(pd.DataFrame({**thresholds, **table}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
