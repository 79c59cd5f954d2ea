"""Gather what a detect or track run's report shows, from its tables and a few of its movies."""

import hashlib
from typing import Any

import pandas as pd
from markupsafe import Markup

from faintly.io.atomic import write_bytes
from faintly.model.words import counted
from faintly.report import page
from faintly.report.movies import MovieFacts, Shown, movie_report, with_comparisons
from faintly.report.page import REPORT, Check
from faintly.report.pictures import data_uri
from faintly.store.corrections import read_log
from faintly.store.run import Entry, Run
from faintly.workflows.track.kymographs import drawn_kymographs
from faintly.workflows.track.stored_movies import (
    PICTURES,
    has_pixels,
    load_measuring,
    load_movie,
    load_picture,
    load_table,
)

_MOST_TRACED, _MOST_NOTES = 100, 6
_MEASURED = ("speed_", "run_length_", "pause", "reversals_", "length_", "motile", "direction")
_TABLES = ("movies", "spots", "frames", "tracks", "track_measures", "segments", "axons")


def write_movie_report(run: Run) -> None:
    """Write report.html for a locked run whose tables are up to date."""
    command, movies = run.description["command"], _read(run, "movies.csv")
    movies["movie"] = [entry.name for entry in run.entries]
    done = [run.journal[name] for name in movies["movie"][movies["status"] == "ok"]]
    measures = pd.DataFrame()
    if command == "track":
        measures = _read(run, "track_measures.csv", usecols=lambda c: c.startswith(_MEASURED))
    traced = [entry for entry in done if has_pixels(entry)][:_MOST_TRACED]
    thresholds = {described["thresholds"] for described in run.description["movies"].values()}
    facts = MovieFacts(
        run=run.folder.resolve().name,
        command=command,
        movies=movies,
        measures=measures,
        frames=[run.arrays(entry, "frames")["frames"] for entry in traced],
        shown=[_shown(run, run.journal[name], why) for name, why in _pictured(movies, command)],
        checks=_checks(run),
        comparisons=_comparisons(run),
        files=[*(f"{name}.csv" for name in _TABLES if f"{name}.csv" in run.made), "run.json"],
        settings=run.settings | {"thresholds": "\n".join(sorted(filter(None, thresholds))) or None},
    )
    write_bytes(run.output(REPORT), movie_report(facts))


def renew_comparisons(run: Run) -> None:
    """Show the run's comparisons in its report, without the tables, which may have been edited."""
    path = run.folder / REPORT
    if REPORT in run.made and path.exists():
        write_bytes(path, with_comparisons(path.read_bytes(), _comparisons(run)))


def measures_state(run: Run) -> str:
    """Name the run's present measures, so that a comparison made from others can be told."""
    path = run.folder / "movies.csv"
    return hashlib.sha256(path.read_bytes() if path.exists() else b"").hexdigest()[:12]


def _read(run: Run, name: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(run.folder / name, encoding_errors="replace", low_memory=False, **options)


def _pictured(movies: pd.DataFrame, command: str) -> list[tuple[str, str]]:
    """Choose the movie with the median count, and the two extremes, where faults are likeliest."""
    found, done = "tracks" if command == "track" else "spots", movies[movies["status"] == "ok"]
    if done.empty:
        return []
    names, chosen = done.sort_values(found, kind="stable")["movie"].tolist(), dict[str, str]()
    for place, why in ((len(names) // 2, "median"), (0, "fewest"), (-1, "most")):
        chosen.setdefault(names[place], f"The movie with the {why} {found}")
    return list(chosen.items())


def _shown(run: Run, entry: Entry, why: str) -> Shown:
    frame, pixels = entry.summary.get("sample_frame", 0), has_pixels(entry)
    spots = load_table(run, entry, "spots").query(f"frame == {frame}") if pixels else pd.DataFrame()
    tracks, files, busiest = pd.DataFrame(), {}, []
    if run.description["command"] == "track":
        tracks = load_movie(run, entry, load_measuring(run)).tracks
        stems = drawn_kymographs(run).get(entry.name, {}).get("axons", {})
        files = {axon: f"{stem}.png" for axon, stem in stems.items()}
        busiest = [(run.folder / file).read_bytes() for file in _busiest(run, entry, files)]
    pictures = {name: load_picture(run, entry, name) for name in PICTURES if pixels}
    estimates = {k: v for k, v in entry.summary["estimates"].items() if isinstance(v, int | float)}
    return Shown(entry.name, why, frame, pictures, spots, tracks, busiest, files, estimates)


def _busiest(run: Run, entry: Entry, files: dict[str, str]) -> list[str]:
    if not files:
        return []
    axons = _read(run, "axons.csv", usecols=["movie", "axon", "runs"], dtype={"axon": str})
    own = axons[axons["movie"].astype(str).str.endswith(entry.name)]
    runs = dict(zip(own["axon"], own["runs"], strict=True))
    return [files[max(files, key=lambda axon: runs.get(axon, 0))]]


def _checks(run: Run) -> list[Check]:
    movies = run.description["movies"]
    measured = [described for described in movies.values() if described["thresholds"]]
    gaps = {
        "Pixel size unknown in {}: give --pixel-size": lambda d: d["pixel_size_um"] is None,
        "Interval unknown in {}: give --interval": lambda d: d["interval_s"] is None,
        "Axons with no direction in {}: see --soma": lambda d: d["undirected_axons"],
        "Corrections that fit no track or axon in {}": lambda d: d.get("unmatched_corrections"),
    }
    counts = {text: sum(map(bool, map(lacks, measured))) for text, lacks in gaps.items()}
    checks = [Check("warn", text.format(counted(n, "movie"))) for text, n in counts.items() if n]
    if measured and (corrected := len(read_log(run).by_input().keys() & movies.keys())):
        checks.append(Check("note", f"{counted(corrected, 'movie')} corrected in review"))
    notes = dict.fromkeys(note for described in movies.values() for note in described["notes"])
    return checks + [Check("note", note) for note in list(notes)[:_MOST_NOTES]]


def _comparisons(run: Run) -> list[Markup]:
    return [_comparison(run, name) for name in run.description.get("comparisons", {})]


def _comparison(run: Run, name: str) -> Markup:
    figure = f"{name}/figure.svg"
    if figure not in run.made or not (run.folder / figure).exists():
        return page.NOTHING
    if run.description["comparisons"][name].get("measures") != measures_state(run):
        stale = "The measures have changed since it was made. Run faintly compare again."
        return page.section(name.capitalize(), "Out of date.", page.card(page.remark(stale)))
    drawing = page.drawing(data_uri((run.folder / figure).read_bytes(), "svg+xml"))
    more = page.link(f"{name}/{REPORT}", "Its report has the tests and the methods.")
    return page.section(name.capitalize(), more, page.card(drawing))
