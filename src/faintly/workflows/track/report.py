"""Gather what a detect or track run's report shows."""

import hashlib
from collections.abc import Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from faintly.io.atomic import write_bytes
from faintly.model.transport import Transport
from faintly.model.words import counted
from faintly.report import page
from faintly.report.movies import MovieFacts, movie_report, with_comparisons
from faintly.report.movies_evidence import Shown
from faintly.report.page import REPORT, Check
from faintly.report.pictures import data_uri
from faintly.store.corrections import in_view, read_log
from faintly.store.movie_run import (
    COMPARISONS,
    MEASURED,
    PICTURES,
    Measured,
    load_measuring,
    load_picture,
    load_table,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.track.kymographs import drawn_kymographs
from faintly.workflows.track.measuring import measure
from faintly.workflows.track.stored_movies import load_movie

PLOTTED = ("frames", "track_measures", "time_course", "phases", "distances")
PICTURED_MOVIES = 3
_MOST_NOTES = 6


def write_movie_report(
    run: Run,
    movies: pd.DataFrame,
    plotted: Mapping[str, Mapping[str, pd.DataFrame]],
    results: Mapping[str, Transport | None],
) -> None:
    """Write report.html, from the table of movies and each one's `PLOTTED` tables.

    A pictured movie is measured again if its entry in `results` is None.
    """
    command, measured = run.record.command, run.read(MEASURED) or {}
    thresholds = sorted({how.thresholds for how in measured.values() if how.thresholds})
    tables = [name for name in run.made if name.endswith(".csv") and "/" not in name]
    facts = MovieFacts(
        run=run.folder.resolve().name,
        command=command,
        movies=movies,
        tables={name: [own[name] for own in plotted.values() if name in own] for name in PLOTTED},
        shown=[
            _shown(run, run.journal[name], why, results[name])
            for name, why in _pictured(movies, command)
        ],
        checks=_checks(run, measured),
        comparisons=_comparisons(run),
        files=[*sorted(tables, key=lambda name: (name != "movies.csv", name)), "run.json"],
        settings=run.settings | {"thresholds": "\n".join(thresholds) or None},
    )
    write_bytes(run.output(REPORT), movie_report(facts))


def record_comparison(run: Run, name: str, settings: Mapping[str, Any]) -> None:
    """Note a comparison, with the state of the measures that it was made from, and show it."""
    made = run.read(COMPARISONS) or {}
    run.write(COMPARISONS, made | {name: {**settings, "measures": _measures_state(run)}})
    path = run.folder / REPORT
    if REPORT in run.made and path.exists():
        write_bytes(path, with_comparisons(path.read_bytes(), _comparisons(run)))


def _measures_state(run: Run) -> str:
    """Name the run's present measures, so that a comparison made from others can be told."""
    paths = (run.folder / f"{name}.csv" for name in ("movies", "phases", "distances"))
    content = b"".join(path.read_bytes() for path in paths if path.exists())
    return hashlib.sha256(content).hexdigest()[:12]


def _pictured(movies: pd.DataFrame, command: str) -> list[tuple[str, str]]:
    """Choose the movie with the median count, and the two extremes, where faults are likeliest."""
    found, done = "tracks" if command == "track" else "spots", movies[movies["status"] == "ok"]
    if done.empty:
        return []
    names = done.groupby("movie", sort=False)[found].sum().sort_values(kind="stable").index
    chosen = dict[str, str]()
    for place, why in ((len(names) // 2, "median"), (0, "fewest"), (-1, "most")):
        chosen.setdefault(names[place], f"The movie with the {why} {found}")
    return list(chosen.items())


def _shown(run: Run, entry: Entry, why: str, result: Transport | None) -> Shown:
    summary, files, busiest = summary_of(entry), {}, None
    pictures, spots = {}, pd.DataFrame()
    if summary.shape and summary.shape[0] > 1:
        pictures = {name: load_picture(run, entry, name) for name in PICTURES}
        spots = load_table(run, entry, "spots")
        spots = spots[spots["frame"] == summary.sample_frame]
        if name := summary.channels[0].name:
            spots = spots[spots["channel"] == name]
    if run.record.command == "track":
        measuring = load_measuring(run)
        result = result or measure(load_movie(run, entry, measuring), measuring.definitions)
        stems = drawn_kymographs(run).get(entry.name, {}).get("axons", {})
        files = {axon: f"{stem}.png" for axon, stem in stems.items()}
        if files:
            axon = result.axons.groupby("axon", sort=False)["runs"].sum().idxmax()
            busiest = (run.folder / files[axon]).read_bytes()
    estimates, frame = summary.channels[0].estimates, summary.sample_frame
    return Shown(entry.name, why, frame, pictures, spots, estimates, result, busiest, files)


def _checks(run: Run, movies: dict[str, Measured]) -> list[Check]:
    measured = [how for how in movies.values() if how.thresholds]
    counts = {
        "Pixel size unknown in {}: give --pixel-size": [m.pixel_size_um is None for m in measured],
        "Interval unknown in {}: give --interval": [m.interval_s is None for m in measured],
        "Axons with no direction in {}: see --soma": [bool(m.undirected_axons) for m in measured],
        "Corrections that fit no track or axon in {}": [
            m.unmatched_corrections > 0 for m in measured
        ],
    }
    checks = [
        Check("warn", t.format(counted(sum(n), "movie"))) for t, n in counts.items() if any(n)
    ]
    actions = read_log(run).by_input() if measured else {}
    if corrected := sum(bool(in_view(actions.get(e.name, ()), run, e)) for e in run.done):
        checks.append(Check("note", f"{counted(corrected, 'movie')} corrected in review"))
    notes = dict.fromkeys(note for how in movies.values() for note in how.notes)
    return checks + [Check("note", note) for note in list(notes)[:_MOST_NOTES]]


def _comparisons(run: Run) -> list[Markup]:
    made = run.read(COMPARISONS) or {}
    return [_comparison(run, name, how.get("measures")) for name, how in made.items()]


def _comparison(run: Run, name: str, measures: str | None) -> Markup:
    figure = f"{name}/figure.svg"
    if figure not in run.made or not (run.folder / figure).exists():
        return page.NOTHING
    if measures != _measures_state(run):
        stale = "The measures have changed since it was made. Run faintly compare again."
        return page.section(name.capitalize(), "Out of date.", page.card(page.remark(stale)))
    drawing = page.drawing(data_uri((run.folder / figure).read_bytes(), "svg+xml"))
    more = page.link(f"{name}/{REPORT}", "Its report has the tests and the methods.")
    return page.section(name.capitalize(), more, page.card(drawing))
