"""Compare conditions on their measures of transport, with the animal as the unit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.tables.samples import match_samples, read_samples
from faintly.live.transport.measures import distance_table, movie_table, track_table
from faintly.model.comparison import Comparison, Design, Measure
from faintly.model.length import Length
from faintly.model.transport import Definitions, check_calibration, parse_soma, spell, spell_speed
from faintly.model.words import first_of
from faintly.store.movie_run import Given, load_measuring
from faintly.store.run import Run
from faintly.workflows.compare.design import choose_factors, plan
from faintly.workflows.compare.measuring import Study, choose_measures, fit_study
from faintly.workflows.compare.significance import (
    against_chance,
    by_animal,
    group_means,
    planned_tests,
)
from faintly.workflows.track.measuring import TrackedMovie, check_soma
from faintly.workflows.track.stored_movies import load_movie
from faintly.workflows.track.track_tables import from_table, split_by_movie

_MOTILE_FACTORS = (0.25, 0.5, 1, 2.5)
_PAUSE_FACTORS = (0.5, 1, 2)
_PAUSES_BESIDE_THE_NOISE = (None, Length(0.25, 0.25, "px"), Length(0.5, 0.5, "px"))
_BIN_EDGES = ["start_px", "end_px", "start_um", "end_um"]

_Load = Callable[[str, Given], TrackedMovie]


def compare(
    run: str | Path | Run | pd.DataFrame,
    samples: str | Path | pd.DataFrame,
    *,
    by: str | Sequence[str] | None = None,
    control: str | Sequence[str] | None = None,
    primary: Sequence[str] | None = None,
    sensitivity: bool = True,
    soma: str | Sequence[float] | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    **thresholds: Any,
) -> Comparison:
    """Test conditions against each other, with the animal as the unit. Nothing is written.

    Parameters
    ----------
    run
        A folder that `faintly track` wrote, or a table of tracks with the columns movie, track,
        frame, x and y, in pixels.
    samples
        A CSV or xlsx file, or a table, with the columns movie, condition and animal. Its columns
        soma, pixel_size_um and interval_s, if any, go before the arguments of those names.
    by
        The sheet's columns to compare, such as ["genotype", "treatment"]. It is needed where the
        sheet has several. Phases are compared as well, within each animal.
    control
        The level to compare the others with, for each factor that has one. Default: every pair.
    primary
        The measures that the study set out to test, such as ["run_length"]. Default: the motile
        fraction, the speed in each direction and, with two channels, co-transport.
    sensitivity
        Whether to repeat the tests under other thresholds of motile and of a pause.
    soma
        The cell body's side (left, right, top, bottom or roi-start), or its x and y in pixels.
    pixel_size_um, interval_s
        The calibration, in place of the movies' own.
    **thresholds
        `motile`, `pause`, `reversal`, `reach`, `min_frames`, `min_duration`, `phases` and
        `distance_bin`, as in `transport`. They default to the run's.

    Returns
    -------
    Comparison
        `.statistics` has a row for each measure and pair, with the columns measure, reference,
        condition, difference, difference_low, difference_high, p, p_adjusted and significant among
        others. `.effects` has each factor's and interaction's f, df_effect, df_error and the same
        P values. `.animals`, `.movies` and `.tracks` hold the measures behind them.

    Examples
    --------
    >>> speeds = {"w1": 4.0, "w2": 4.2, "w3": 3.8, "m1": 2.0, "m2": 2.2, "m3": 1.8}
    >>> frame = np.arange(20)
    >>> tracks = pd.concat(
    ...     pd.DataFrame({"movie": name, "track": 0, "frame": frame, "x": speed * frame, "y": 5})
    ...     for name, speed in speeds.items()
    ... )
    >>> sheet = pd.DataFrame({"movie": list(speeds), "condition": ["wild"] * 3 + ["mutant"] * 3})
    >>> result = faintly.compare(tracks, sheet, sensitivity=False)
    >>> tests = result.statistics.set_index("measure")
    >>> print(round(tests.difference["speed_px_frame"], 1), tests.significant["speed_px_frame"])
    -2.0 True
    """
    check_calibration(pixel_size_um, interval_s)
    given = Given(parse_soma(soma), pixel_size_um, interval_s)
    sheet = read_samples(samples)
    names, failed, load, stored = _source(run)
    definitions = stored.changed(**thresholds)
    factors = choose_factors(sheet, by, definitions.phases)
    rows, notes = match_samples(sheet, names)
    if lost := [name for name in rows.index if name in failed]:
        notes.append(f"Left out, as they were not tracked: {', '.join(lost)}.")
    rows = rows.drop(index=lost)
    design, labels = plan(rows, factors, definitions.phases, control, notes)

    movies = [load(name, Given.from_row(row).over(given)) for name, row in rows.iterrows()]
    _check_movies(movies, design, notes)
    study = fit_study(movies, labels, design.key, definitions, notes)
    measures = choose_measures(study, primary, notes)
    by_movie = study.table(movie_table)
    animals = by_animal(by_movie, list(study.labels), measures)
    pairs, effects = planned_tests(animals, measures, design)
    if (taken := effects["n"].max()) < (count := animals["animal"].nunique()):
        notes.append(
            f"The ANOVA takes {taken} of {count} {design.unit}s: "
            "the rest lack a repeated level, or are in two groups that should be separate."
        )
    return Comparison(
        pairs,
        effects,
        against_chance(animals, measures, design),
        _sensitivity(study, measures, design) if sensitivity and design.pairs else pd.DataFrame(),
        group_means(animals, measures, design),
        animals,
        by_movie.join(_recordings(movies), on="movie"),
        study.table(track_table),
        _by_distance(study, measures),
        measures,
        design,
        study.definitions,
        study.evened,
        notes,
    )


def _source(run: str | Path | Run | pd.DataFrame) -> tuple[list[str], set[str], _Load, Definitions]:
    """Return the movies' names, those that failed, a way to load the rest, and the thresholds."""
    if isinstance(run, pd.DataFrame):
        if "movie" not in run:
            raise InputError("The tracks have no column named movie.")
        parts = dict(split_by_movie(run))
        return [*parts], set(), lambda n, g: from_table(n, parts[n], **vars(g)), Definitions()
    if not isinstance(run, str | Path | Run):
        raise UsageError("`run` must be a run's folder or a table of tracks.")
    opened = run if isinstance(run, Run) else Run.open(Path(run), "track")
    measuring, names = load_measuring(opened), opened.record.inputs

    def load(name: str, given: Given) -> TrackedMovie:
        own = replace(measuring, each={name: given.over(measuring.given(name))})
        return load_movie(opened, opened.journal[name], own)

    return names, set(names) - {entry.name for entry in opened.done}, load, measuring.definitions


def _check_movies(movies: list[TrackedMovie], design: Design, notes: list[str]) -> None:
    # One condition in two channels can still be tested against chance.
    if len(design.conditions) < 2 and len(movies[0].channels) != 2:
        fault = f"Comparing needs two conditions, but only {first_of(list(design.conditions))} has"
        raise InputError(" ".join([f"{fault} movies.", *notes]))
    if len(design.conditions) > 1 and not design.pairs:
        raise InputError(
            f"No two conditions differ in only one of {' and '.join(design.levels)}, "
            "so their effects cannot be told apart. Name one of them with `by`."
        )
    for movie in movies:
        check_soma(movie.soma, drawn=all(axon.drawn for axon in movie.axons))
    if doubted := [movie.name for movie in movies if any(movie.doubts.values())]:
        notes.append(f"The tracking of {first_of(doubted)} is in doubt: see the run's movies.csv.")


def _recordings(movies: list[TrackedMovie]) -> pd.DataFrame:
    """Return each movie's calibration and frames as it was recorded."""
    rows = [(m.recording.pixel_size_um, m.recording.interval_s, m.recording.frames) for m in movies]
    columns = ["pixel_size_um", "interval_s", "frames"]
    return pd.DataFrame(np.array(rows, float), [m.name for m in movies], columns).astype(
        {"frames": int}
    )


def _by_distance(study: Study, measures: list[Measure]) -> pd.DataFrame:
    width = study.definitions.distance_bin
    if width is None:
        return pd.DataFrame()
    table = study.table(partial(distance_table, width=width))
    edges = _BIN_EDGES[:2] if width.unit == "px" else _BIN_EDGES[2:]
    return by_animal(table, [*study.labels, *edges], measures)


def _sensitivity(study: Study, measures: list[Measure], design: Design) -> pd.DataFrame:
    def scaled(length: Any, factors: Sequence[float]) -> list[Length]:
        return [Length(length.low * f, length.high * f, length.unit) for f in factors]

    used, tables = study.definitions, []
    pauses = scaled(used.pause, _PAUSE_FACTORS) if used.pause else _PAUSES_BESIDE_THE_NOISE
    for motile, pause in product(scaled(used.motile, _MOTILE_FACTORS), pauses):
        trial = replace(used, motile=motile, pause=pause)
        animals = by_animal(study.table(movie_table, trial), list(study.labels), measures)
        thresholds = {"motile": spell(motile), "pause": spell_speed(pause), "used": trial == used}
        tables.append(pd.DataFrame({**thresholds, **planned_tests(animals, measures, design)[0]}))
    return pd.concat(tables, ignore_index=True)
