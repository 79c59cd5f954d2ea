"""The report of a detect or track run: first whether it worked, then the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.comparison import UNITS
from faintly.model.words import counted
from faintly.report import charts, pictures
from faintly.report import page as p
from faintly.report.page import Check

_DISTRIBUTED = {
    "speed": "Speed while running",
    "run_length": "Run length",
    "pause_duration": "Pause duration",
    "pauses": "Pauses",
    "reversals": "Reversals",
    "length": "Object length",
}
_MOST_TRACKS, _MOST_STEPS = 1000, 30
_MUCH_BLEACHED = 0.5
_COMPARISONS = Markup("<!-- comparisons -->")


@dataclass(frozen=True, eq=False)
class Shown:
    """One movie that is pictured. `spots` are those of `frame`, which `pictures` show split."""

    name: str
    why: str
    frame: int
    pictures: Mapping[str, FloatArray]
    spots: pd.DataFrame
    tracks: pd.DataFrame
    kymographs: list[bytes]
    kymograph_files: dict[str, str]
    estimates: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class MovieFacts:
    """`movies` and `measures` are movies.csv and track_measures.csv; `frames` go by movie."""

    run: str
    command: str
    movies: pd.DataFrame
    measures: pd.DataFrame
    frames: list[AnyArray]
    shown: list[Shown]
    checks: list[Check]
    comparisons: list[Markup]
    files: list[str]
    settings: dict[str, Any]

    @property
    def done(self) -> pd.DataFrame:
        return self.movies[self.movies["status"] == "ok"]


def movie_report(facts: MovieFacts) -> bytes:
    advice = ". To correct the tracks, run faintly review on this folder"
    return p.page(
        facts.command,
        facts.run,
        p.verdict(_headline(facts), _checks(facts), _figures(facts)),
        *(_evidence(shown) for shown in facts.shown[:1]),
        *(_COMPARISONS, *facts.comparisons, _COMPARISONS),
        p.section("Distributions", _counting(facts), _distributions(facts)),
        p.section("Drift and bleaching", "One line for each movie.", _steadiness(facts.frames)),
        *(p.section(shown.why, shown.name, _evidence(shown)) for shown in facts.shown[1:]),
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


def _found(facts: MovieFacts) -> str:
    return "track" if facts.command == "track" else "spot"


def _headline(facts: MovieFacts) -> str:
    if facts.done.empty:
        return "No movie could be used"
    count = int(facts.done[_found(facts) + "s"].sum())
    found = counted(count, _found(facts)) if count else f"No {_found(facts)}s"
    return f"{found} in {counted(len(facts.done), 'movie')}"


def _checks(facts: MovieFacts) -> list[Check]:
    done, failed = facts.done, len(facts.movies) - len(facts.done)
    checks = [Check("good", "Every input was read")]
    if failed:
        checks = [Check("bad", f"{counted(failed, 'input')} failed: see “Movies”")]
    if len(done) and (empty := int((done[_found(facts) + "s"] == 0).sum())):
        checks.append(Check("warn", f"Nothing was found in {counted(empty, 'movie')}"))
    if "tracks_off_axons" in done and done["tracks"].sum():
        share = 1 - done["tracks_off_axons"].sum() / done["tracks"].sum()
        checks.append(
            Check("good" if share > 0.8 else "warn", f"{share:.0%} of measured tracks on axons")
        )
    if "tracks_left_out" in done and (left_out := int(done["tracks_left_out"].sum())):
        checks.append(Check("note", f"{counted(left_out, 'track')} on no axon left unmeasured"))
    if faded := sum(bool(frames["bleaching"][-1] < _MUCH_BLEACHED) for frames in facts.frames):
        checks.append(Check("warn", f"{counted(faded, 'movie')} bleached by more than half"))
    return checks + facts.checks


def _with_unit(table: pd.DataFrame, measure: str) -> tuple[str, str]:
    """Choose a measure's calibrated column, unless that would leave some values out."""
    (real, unit), (bare, bare_unit) = ((f"{measure}_{end}", text) for end, text in UNITS[measure])
    whole = table[real].notna().any() and table[real].count() == table[bare].count()
    return (real, unit) if whole else (bare, bare_unit)


def _speeds(done: pd.DataFrame) -> dict[str, tuple[str, str]]:
    if "speed_px_frame" not in done:
        return {}
    ways = ("anterograde_speed", "retrograde_speed")
    known = [way for way in ways if done[f"{way}_px_frame"].notna().any()] or ["speed"]
    return {way.replace("_", " ").capitalize(): _with_unit(done, way) for way in known}


def _figures(facts: MovieFacts) -> dict[str, str]:
    done = facts.done
    if done.empty:
        return {}
    if facts.command == "detect":
        return {
            "Spots per frame": p.number(done["spots"].sum() / done["frames"].sum()),
            "Frames": p.number(done["frames"].sum()),
            "Method": facts.settings["method"],
        }
    of = ", mean of movies" * (len(done) > 1)
    figures = {f"Motile{of}": f"{p.number(round(100 * done['motile_fraction'].mean(), 0))}%"}
    for label, (column, unit) in _speeds(done).items():
        figures[label] = f"{p.number(done[column].mean())} {unit}"
    return figures | {name.capitalize(): p.number(done[name].sum()) for name in ("axons", "frames")}


def _evidence(shown: Shown) -> Markup:
    """Show one frame split as robust PCA splits it, then what was followed through the movie."""
    drawn = [p.image(pictures.data_uri(png), "kymograph") for png in shown.kymographs]
    files = Markup(" · ").join(p.link(f, f"axon {a}") for a, f in shown.kymograph_files.items())
    kymograph = p.titled("Kymograph of the busiest axon", p.join(drawn), files)
    estimates = ", ".join(_estimate(*pair) for pair in shown.estimates.items())
    caption = f"{shown.name}, frame {shown.frame}. Estimated: {estimates}."
    split = p.card(_split(shown), p.remark(caption)) if shown.pictures else p.NOTHING
    return split + p.columns([p.card(_tracks(shown)), p.card(kymograph)], 2)


def _estimate(name: str, value: float) -> str:
    label = name.removesuffix("_px")
    return f"{label.replace('_', ' ')} {p.number(value)}{' px' * (label != name)}"


def _split(shown: Shown) -> Markup:
    raw, background, foreground = (shown.pictures[k] for k in ("raw", "background", "foreground"))
    size, (low, high) = raw.shape[::-1], pictures.display_range(raw)
    x, y = (shown.spots[axis].to_numpy() for axis in "xy")
    strip = size[0] > 5 * size[1]
    spots = pictures.rings(x, y, max(size) / (150 if strip else 80), "kept")
    foreground = pictures.smoothed(foreground)
    moving = pictures.greys(foreground, *pictures.display_range(foreground, 0.5))
    panels = {
        f"Raw, with {counted(len(x), 'spot')}": (_photo(raw, low, high), spots),
        "Background": (_photo(background, low, high), ""),
        "Foreground": (pictures.photo(moving), ""),
    }
    return p.columns(
        (
            Markup("<div>{}</div>").format(p.titled(title, pictures.overlay([uri], size, drawn)))
            for title, (uri, drawn) in panels.items()
        ),
        kind="strips" if strip else "columns",
    )


def _photo(pixels: FloatArray, black: float, white: float) -> str:
    """Lift the dim objects, which a linear scale loses beside the bright ones."""
    lifted = (255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)
    return pictures.photo(lifted[pictures.greys(pixels, black, white)])


def _tracks(shown: Shown) -> Markup:
    if shown.tracks.empty:
        return p.NOTHING
    points = shown.tracks[["x_corrected", "y_corrected"]].to_numpy(float)
    labels = shown.tracks["track"].to_numpy()
    lines = np.split(points, np.flatnonzero(labels[1:] != labels[:-1]) + 1)
    longest = sorted(lines, key=len, reverse=True)[:_MOST_TRACKS]
    thinned = (np.vstack([line[:: len(line) // _MOST_STEPS + 1], line[-1]]) for line in longest)
    layers, size = [], tuple(points.max(axis=0) + 20)
    if (mean := shown.pictures.get("mean_image")) is not None:
        low, high = pictures.display_range(mean)
        layers, size = [_photo(mean, low, 2 * high - low)], mean.shape[::-1]
    picture = pictures.overlay(layers, size, pictures.paths(thinned))
    return p.titled("Tracks", picture, "Over the movie's average." if layers else shown.name)


def _counting(facts: MovieFacts) -> str:
    if facts.command == "detect":
        return "Counts of movies."
    return "Counts of motile tracks, from every movie. Lengths count the still objects too."


def _distributions(facts: MovieFacts) -> Markup:
    if facts.command == "detect" and len(facts.done) > 4:
        rate = (facts.done["spots"] / facts.done["frames"]).to_numpy(float)
        return p.columns([p.card(charts.histogram({"accent": rate}, "Spots per frame"))], 3)
    if facts.measures.empty:
        return p.NOTHING
    cards = []
    for measure, title in _DISTRIBUTED.items():
        rows = facts.measures if measure == "length" else facts.measures.query("motile == 1")
        column, unit = _with_unit(rows, measure)
        ways = {"accent": "anterograde", "second": "retrograde", "muted": "no direction"}
        way = rows["direction"].astype(object).fillna("no direction")
        ways = {colour: name for colour, name in ways.items() if (way == name).any()}
        series = {
            colour: rows[column][way == name].to_numpy(float) for colour, name in ways.items()
        }
        if ways.keys() <= {"muted"}:
            ways, series = {}, {"accent": rows[column].to_numpy(float)}
        cards.append(
            p.card(p.titled(title, charts.histogram(series, unit, start=0), p.keys(**ways)))
        )
    return p.columns(cards, 3)


def _steadiness(frames: list[AnyArray]) -> Markup:
    frames = [table for table in frames if len(table) > 1]
    panels = {
        "Drift in x (px)": ("drift_x_px", (-1, 1)),
        "Drift in y (px)": ("drift_y_px", (-1, 1)),
        "Signal, relative to the first frame": ("bleaching", (0, 1)),
    }
    lines = {c: [(table["frame"], table[c]) for table in frames] for c, _ in panels.values()}
    return p.columns(
        p.card(p.titled(title, charts.traces(lines[column], "Frame", including=span)))
        for title, (column, span) in panels.items()
    )


def _movie_table(facts: MovieFacts) -> Markup:
    names = {"Movie": "movie", "Status": "status", "Frames": "frames", "Spots": "spots"}
    if facts.command == "track":
        names |= {"Tracks": "tracks", "Axons": "axons", "Motile fraction": "motile_fraction"}
        names |= {f"{k} ({unit})": column for k, (column, unit) in _speeds(facts.done).items()}
    table = facts.movies.reindex(columns=list(names.values()))
    failed_first = table.sort_values("status", key=lambda status: status == "ok", kind="stable")
    return p.table(list(names), failed_first.to_numpy(object).tolist())
