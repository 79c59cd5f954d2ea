"""The report of a detect or track run: first whether it worked, then the evidence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from faintly.model.words import counted, first_of
from faintly.report import charts, movies_charts
from faintly.report import page as p
from faintly.report.movies_charts import ways_known, with_unit
from faintly.report.movies_evidence import Shown, evidence
from faintly.report.page import Check

_MOST_DOUBTS = 8
_COMPARISONS = Markup("<!-- comparisons -->")


@dataclass(frozen=True, eq=False)
class MovieFacts:
    """`movies` has the rows of movies.csv, and `tables` each movie's part of the smaller tables."""

    run: str
    command: str
    movies: pd.DataFrame
    tables: Mapping[str, list[pd.DataFrame]]
    shown: list[Shown]
    checks: list[Check]
    comparisons: list[Markup]
    files: list[str]
    settings: dict[str, Any]

    @property
    def done(self) -> pd.DataFrame:
        return self.movies[self.movies["status"] == "ok"]

    @property
    def found(self) -> str:
        return "track" if self.command == "track" else "spot"


def movie_report(facts: MovieFacts) -> bytes:
    advice = ". To correct the tracks, run faintly review on this folder"
    tables, several = facts.tables, facts.done["movie"].nunique() > 1
    lines = "A thin line for each movie, and a thick one for their mean. " * several
    phases = pd.concat(tables["phases"]) if tables["phases"] else None
    frames = [own for table in tables["frames"] for own in by_channel(table).values()]
    drift = bool(facts.settings["correct_drift"] and not facts.settings.get("kymograph"))
    return p.page(
        facts.command,
        facts.run,
        p.verdict(_headline(facts), _checks(facts), _figures(facts)),
        *map(evidence, facts.shown[:1]),
        *(_COMPARISONS, *facts.comparisons, _COMPARISONS),
        p.section(
            "Over time",
            lines + "time_course.csv has the values.",
            _each_channel(tables["time_course"], lambda own: movies_charts.over_time(own, phases)),
            p.card(_phase_table(phases, several)),
        ),
        p.section(
            "Along the axons",
            lines + "distances.csv has the values.",
            _each_channel(tables["distances"], movies_charts.over_distance),
        ),
        _distributions(facts),
        p.section(
            "Drift and bleaching" if drift else "Bleaching",
            "A line for each movie.",
            movies_charts.steadiness(frames, drift=drift),
        ),
        *(p.section(shown.why, shown.name, evidence(shown)) for shown in facts.shown[1:]),
        p.section("Movies", "movies.csv has every measure.", p.card(_movie_table(facts))),
        p.section(
            "Settings",
            p.links(facts.files) + advice * (facts.command == "track") + ".",
            p.card(p.settings_table(facts.settings)),
        ),
    )


def with_comparisons(report: bytes, comparisons: list[Markup]) -> bytes:
    """Return a report with these comparisons in place of its own."""
    parts = report.split(_COMPARISONS.encode())
    if len(parts) == 3:
        parts[1] = p.join(comparisons).encode()
    return _COMPARISONS.encode().join(parts)


def by_channel(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a table by its channel, whose name is empty where it has none."""
    return dict(list(table.groupby("channel", sort=False))) if "channel" in table else {"": table}


def doubts(movies: pd.DataFrame) -> list[str]:
    """Return the first few different doubts, each after the movies that it concerns."""
    names = movies["movie"] + ((", channel " + movies["channel"]) if "channel" in movies else "")
    grouped = names.groupby(movies["doubts"], sort=False)
    said = [f"{first_of(list(concerned))}: {doubt}" for doubt, concerned in grouped if doubt]
    more = len(said) - _MOST_DOUBTS
    return said[:_MOST_DOUBTS] + [f"movies.csv has {more} more."] * (more > 0)


def _each_channel(
    tables: list[pd.DataFrame], draw: Callable[[list[pd.DataFrame]], Markup]
) -> Markup:
    parts: dict[str, list[pd.DataFrame]] = {}
    for table in filter(len, tables):
        for name, own in by_channel(table).items():
            parts.setdefault(name, []).append(own)
    heading = Markup('<h3 style="margin-top:14px">Channel {}</h3>')
    return p.join(heading.format(name) * bool(name) + draw(own) for name, own in parts.items())


def _headline(facts: MovieFacts) -> str:
    if facts.done.empty:
        return "No movie could be used"
    count = int(facts.done[f"{facts.found}s"].sum())
    found = counted(count, facts.found) if count else f"No {facts.found}s"
    kind = "kymograph" if facts.settings.get("kymograph") else "movie"
    return f"{found} in {counted(facts.done['movie'].nunique(), kind)}"


def _checks(facts: MovieFacts) -> list[Check]:
    done, failed = facts.done, len(facts.movies) - len(facts.done)
    checks = [Check("good", "Every input was read")]
    if failed:
        checks = [Check("bad", f"{counted(failed, 'input')} failed: see “Movies”")]
    if done.empty:
        return checks + facts.checks
    checks += [Check("warn", doubt) for doubt in doubts(done)]
    if empty := done["movie"][done[f"{facts.found}s"] == 0].nunique():
        where = "a channel of " * ("channel" in done) + counted(empty, "movie")
        checks.append(Check("warn", f"Nothing was found in {where}"))
    if facts.command == "track" and done["tracks"].sum():
        share = 1 - done["tracks_off_axons"].sum() / done["tracks"].sum()
        tone = "good" if share > 0.8 else "warn"
        checks.append(Check(tone, f"{share:.0%} of measured tracks on axons"))
        if bridged := done["bridged_fraction"].mean():
            checks.append(
                Check("note", f"{bridged:.1%} of positions bridged, where nothing was seen")
            )
    if facts.command == "track" and (left_out := int(done["tracks_left_out"].sum())):
        checks.append(Check("note", f"{counted(left_out, 'track')} on no axon left unmeasured"))
    return checks + facts.checks


def _speeds(done: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Return the column and unit of each speed to show, by its label."""
    names = ways_known(done, "speed") if "speed_px_frame" in done else []
    return {name.replace("_", " ").capitalize(): with_unit(done, name) for name in names}


def _figures(facts: MovieFacts) -> dict[str, str]:
    figures: dict[str, str] = {}
    for channel, done in by_channel(facts.done).items() if len(facts.done) else ():
        if facts.command == "detect":
            own = {"Spots per frame": p.number(done["spots"].sum() / done["frames"].sum())}
        else:
            own = {
                "Motile" + ", mean of movies" * (len(done) > 1): _percent(done, "motile_fraction")
            }
            for label, (column, unit) in _speeds(done).items():
                own[label] = f"{p.number(done[column].mean())} {unit}"
        if "cotransport_fraction" in done:
            share, chance = (_percent(done, f"cotransport_{c}") for c in ("fraction", "chance"))
            own["With the other"] = f"{share} (chance: {chance})"
        figures |= {f"{channel and f'Channel {channel}: '}{k}": value for k, value in own.items()}
    movies = facts.done.drop_duplicates("movie")
    totals = [name for name in ("axons", "frames") if name in movies]
    return figures | {name.capitalize(): p.number(movies[name].sum()) for name in totals}


def _percent(table: pd.DataFrame, column: str) -> str:
    return f"{table[column].mean():.0%}" if table[column].notna().any() else "–"


def _distributions(facts: MovieFacts) -> Markup:
    if facts.command == "track":
        lead = "Counts of motile tracks, from every movie. Lengths count the still objects too."
        tracks = facts.tables["track_measures"]
        drawn = _each_channel(tracks, lambda own: movies_charts.distributions(pd.concat(own)))
        return p.section("Distributions", lead, drawn)
    if len(facts.done) <= 4:
        return p.NOTHING
    rate = (facts.done["spots"] / facts.done["frames"]).to_numpy(float)
    chart = p.card(charts.histogram({"accent": rate}, "Spots per frame"))
    return p.section("Distributions", "Counts of movies.", p.columns([chart], 3))


def _measure_columns(table: pd.DataFrame) -> dict[str, str]:
    names = {"Motile fraction": "motile_fraction"}
    names |= {f"{label} ({unit})": column for label, (column, unit) in _speeds(table).items()}
    shared = {"With the other": "cotransport_fraction", "By chance": "cotransport_chance"}
    return {label: column for label, column in (names | shared).items() if column in table}


def _phase_table(phases: pd.DataFrame | None, several: bool) -> Markup:
    if phases is None:
        return p.NOTHING
    flux, unit = with_unit(phases, "flux")
    names, by = (
        _measure_columns(phases) | {f"Flux ({unit})": flux},
        phases.filter(["channel", "phase"]),
    )
    means = phases.groupby(list(by), sort=False)[list(names.values())].mean().reset_index()
    table = p.table([*map(str.capitalize, by), *names], means.to_numpy(object).tolist())
    return p.titled("Phases" + ", as means of the movies" * several, table, "From phases.csv.")


def _movie_table(facts: MovieFacts) -> Markup:
    movies = facts.movies.fillna({"channel": ""})
    wanted = ["movie", "channel", "status", "frames", "spots"]
    wanted += ["tracks", "axons"] * (facts.command == "track")
    names = {column.capitalize(): column for column in wanted if column in movies}
    names |= _measure_columns(facts.done) if facts.command == "track" else {}
    names |= {"Doubts": "doubts"} if movies["doubts"].any() else {}
    table = movies[list(names.values())]
    failed_first = table.sort_values("status", key=lambda status: status == "ok", kind="stable")
    return p.table(list(names), failed_first.to_numpy(object).tolist())
