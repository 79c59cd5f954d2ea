"""The report of a pick run: first whether it worked, then the evidence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from faintly.errors import as_flags
from faintly.model.arrays import AnyArray, BoolArray, FloatArray
from faintly.model.grading import MEASURE_TITLES, Grade
from faintly.model.picking import Candidates, PickModel, Reason
from faintly.model.words import counted
from faintly.report import charts, pictures
from faintly.report import page as p
from faintly.report.page import Check

_ROW = 16
_MANY_BORDERLINE = 0.15
_NOT_FOR_SCORE = (Reason.JUNK, Reason.EDGE, Reason.REVIEWED, Reason.UNLIKE_EXAMPLES)
_SESSION_LEAD = "Each dot is one micrograph, in order of name. "
_GRADE_KEYS = {"accent": "accepted", "second": "not accepted"}
_KEYS = {"kept": "picked", "rejected": "rejected despite its score", "junk": "masked as junk"}


@dataclass(frozen=True, eq=False)
class Shown:
    """One micrograph that is pictured, with its final picks."""

    name: str
    candidates: Candidates
    bright: bool

    @cached_property
    def levels(self) -> AnyArray:
        return pictures.particle_greys(self.candidates.image, bright=self.bright)


class Tally(NamedTuple):
    """One value for each finished micrograph. An unknown defocus is NaN."""

    picks: AnyArray
    junk_fraction: FloatArray
    defocus_um: FloatArray


@dataclass(frozen=True, eq=False)
class PickFacts:
    """`scores` and `kept` come from `sampled` of the micrographs. `problems` gives each's cause."""

    run: str
    model: PickModel | None
    cutoff: float
    tally: Tally
    scores: FloatArray
    kept: BoolArray
    sampled: int
    typical: list[Shown]
    worst: dict[str, Shown]
    problems: list[tuple[str, str]]
    failed: int
    grades: dict[str, Grade]
    doubts: dict[str, tuple[str, ...]]
    notes: list[str]
    settings: dict[str, Any]


def pick_report(facts: PickFacts) -> bytes:
    shown = [*facts.typical, *facts.worst.values()]
    others = dict(zip(["Typical"], facts.typical[1:], strict=False)) | facts.worst
    files = p.links(
        ["picks.csv", "micrographs.csv", "accepted_micrographs.star", "autopick.star", "run.json"]
    )
    problems = p.card(p.table(("Micrograph", "Why"), facts.problems))
    return p.page(
        "pick",
        facts.run,
        p.verdict(_headline(facts), _checks(facts), _figures(facts)),
        _first_screen(facts),
        p.section(
            "Windows",
            "Samples from the micrographs on this page, each with its score.",
            p.card(*_galleries(shown)),
        ),
        p.section(
            "Typical and worst micrographs",
            p.keys(**_KEYS),
            p.columns((p.card(_overlay(*other, facts.cutoff)) for other in others.items()), 3),
        ),
        p.section("Along the session", _SESSION_LEAD + p.keys(**_GRADE_KEYS), _trends(facts)),
        p.section(
            "Not accepted, or in doubt",
            "Their picks stand. faintly extract --accepted-only leaves out those not accepted.",
            p.card(p.table(("Micrograph", "Not accepted for", "Doubts"), _flagged(facts))),
        ),
        p.section("Not picked", "micrographs.csv has the status of every input.", problems),
        p.section(
            "Settings",
            Markup("{}. To correct the picks, run faintly review on this folder.").format(files),
            p.card(p.settings_table(facts.settings)),
        ),
    )


def _headline(facts: PickFacts) -> str:
    picks = facts.tally.picks
    if not len(picks):
        return "No micrograph could be picked"
    found = counted(int(picks.sum()), "particle") if picks.any() else "No particles"
    return f"{found} in {counted(len(picks), 'micrograph')}"


def _checks(facts: PickFacts) -> list[Check]:
    picks, junk = facts.tally.picks, facts.tally.junk_fraction
    checks = [Check("good", "Every input was read")]
    if facts.failed:
        checks = [Check("bad", f"{counted(facts.failed, 'input')} failed: see “Not picked”")]
    if facts.model and not facts.model.found_particles:
        checks.append(Check("bad", "Nothing stands out from the noise"))
    elif facts.kept.any():
        checks.append(_separation(facts))
    checks += [Check("warn", doubt) for doubt in (facts.model.doubts if facts.model else ())]
    if facts.doubts:
        tone = "warn" if len(facts.doubts) > len(picks) / 5 else "note"
        checks.append(Check(tone, f"Doubts about {counted(len(facts.doubts), 'micrograph')}"))
    if picks.any() and (empty := int((picks == 0).sum())):
        tone = "warn" if empty > len(picks) / 5 else "note"
        checks.append(Check(tone, f"{counted(empty, 'micrograph')} without picks"))
    if masked := int((junk > 0.5).sum()):
        checks.append(Check("warn", f"{counted(masked, 'micrograph')} mostly masked as junk"))
    if rejected := sum(not grade.accepted for grade in facts.grades.values()):
        tone = "warn" if rejected > len(picks) / 2 else "note"
        checks.append(Check(tone, f"{counted(rejected, 'micrograph')} not accepted"))
    return checks + [Check("note", note) for note in facts.notes]


def _separation(facts: PickFacts) -> Check:
    """Say how much the picks depend on the cutoff, moved by a tenth of a typical pick's margin."""
    kept = np.sort(facts.scores[facts.kept])
    step = (kept[len(kept) // 2] - facts.cutoff) / 10
    borderline = int(np.count_nonzero(np.abs(facts.scores - facts.cutoff) <= step))
    share = min(borderline / len(kept), 1)
    text = f"{share:.0%} of the picks hang on the exact cutoff"
    if share < _MANY_BORDERLINE:
        return Check("good", text)
    return Check("warn", f"{text}: look at the borderline windows")


def _figures(facts: PickFacts) -> dict[str, str]:
    picks = np.sort(facts.tally.picks)
    if not len(picks) or facts.model is None:
        return {}
    return {
        "Median picks per micrograph": f"{np.median(picks):,g}",
        "Range": f"{picks[0]:,} to {picks[-1]:,}",
        "Working diameter": f"{facts.typical[0].candidates.diameter_px:.0f} px",
        "Masked as junk": f"{facts.tally.junk_fraction.mean():.1%}",
        "Method": facts.model.method,
    }


def _first_screen(facts: PickFacts) -> Markup:
    if not facts.typical:
        return p.NOTHING
    series = {"accent": facts.scores[facts.kept], "muted": facts.scores[~facts.kept]}
    chart = charts.histogram(series, "Score", cutoff=facts.cutoff, size=(540, 210))
    caption = p.keys(accent="picked", muted="rejected")
    if facts.sampled < len(facts.tally.picks):
        caption += f"From {facts.sampled} micrographs, spread over the run."
    picked = _windows(facts.typical, lambda c: c.kept)
    return p.columns(
        [
            p.card(
                _overlay("A typical micrograph", facts.typical[0], facts.cutoff, p.keys(**_KEYS))
            ),
            p.card(
                _templates(facts.model),
                p.titled("Picks, from best to worst", _tiles(_spread(picked, 8), 8)),
                p.titled("Scores", chart, caption),
            ),
        ]
    )


def _templates(model: PickModel | None) -> Markup:
    if model is None or not len(model.templates):
        return p.NOTHING
    shares = model.view_shares
    order = range(len(model.templates)) if shares is None else np.argsort(-shares)
    tiles = []
    for k in order[:16]:
        template = model.templates[k] * (1 if model.bright else -1)
        reach = float(np.abs(template).max())
        uri = pictures.data_uri(pictures.encoded(pictures.greys(template, -reach, reach)))
        caption = "" if shares is None else f"{k + 1}: {shares[k]:.0%}"
        tiles.append(p.figure(p.image(uri, "template"), caption))
    title = "Templates" if model.method == "template" else "Learnt templates"
    return p.titled(
        title + " and their shares" * (shares is not None), p.columns(tiles, 8, "tiles")
    )


def _overlay(title: str, shown: Shown, cutoff: float, legend: str = "") -> Markup:
    found, step_px = shown.candidates, shown.candidates.image.step_px
    layers = [pictures.photo(shown.levels)]
    layers += [pictures.junk_uri(found.junk)] if found.junk.any() else []
    barred = ~found.kept & (found.score >= cutoff)
    picture = pictures.overlay(
        layers,
        (shown.levels.shape[1] * step_px, shown.levels.shape[0] * step_px),
        pictures.rings(found.x[barred], found.y[barred], 0.5 * found.diameter_px, "rejected"),
        pictures.rings(found.x[found.kept], found.y[found.kept], 0.5 * found.diameter_px, "kept"),
    )
    heading = f"{title}: {counted(int(found.kept.sum()), 'pick')}"
    return p.titled(heading, picture, shown.name) + p.remark(legend)


class _Window(NamedTuple):
    score: float
    shown: Shown
    row: int


def _windows(shown: list[Shown], chosen: Any) -> list[_Window]:
    """Return the chosen candidates of several micrographs, best first."""
    windows = []
    for one in shown:
        rows = np.flatnonzero(chosen(one.candidates))
        scores = one.candidates.score[rows].tolist()
        windows += [_Window(s, one, row) for s, row in zip(scores, rows.tolist(), strict=True)]
    return sorted(windows, key=lambda window: -window.score)


def _spread(windows: list[_Window], count: int) -> list[_Window]:
    places = np.linspace(0, len(windows) - 1, min(count, len(windows))).round().astype(int)
    return [windows[place] for place in places]


def _galleries(shown: list[Shown]) -> list[Markup]:
    kept = _windows(shown, lambda c: c.kept)
    low = _windows(shown, lambda c: ~c.kept & ~np.isin(c.reason, _NOT_FOR_SCORE))
    barred = [_windows(shown, lambda c, why=why: c.reason == why) for why in _NOT_FOR_SCORE]
    barred = [group for group in barred if group]
    rejected = [window for group in barred for window in group[: _ROW // len(barred)]]
    return [
        p.titled("Best", _tiles(kept[:_ROW])),
        p.titled("Borderline, and picked", _tiles(kept[_ROW:][-_ROW:])),
        p.titled("Borderline, and rejected", _tiles(low[:_ROW], reasons=True)),
        p.titled("Rejected for other reasons", _tiles(rejected, reasons=True)),
    ]


def _tiles(windows: list[_Window], count: int = _ROW, *, reasons: bool = False) -> Markup:
    tiles = []
    for score, shown, row in windows:
        found = shown.candidates
        x, y = found.x[row], found.y[row]
        uri = pictures.window(shown.levels, found.image, x, y, found.diameter_px)
        caption = Markup(f"{score:z.2f}")
        if reasons:
            caption += Markup("<br>{}").format(Reason(found.reason[row]).text)
        hint = f"{shown.name} at {x:.0f}, {y:.0f}"
        tiles.append(p.figure(p.image(uri, "window"), caption, hint))
    return p.columns(tiles, count, "tiles")


def _flagged(facts: PickFacts) -> list[tuple[str, str, str]]:
    return [
        (name, grade.reason, as_flags("; ".join(facts.doubts.get(name, ()))))
        for name, grade in facts.grades.items()
        if grade.reason or name in facts.doubts
    ]


def _trends(facts: PickFacts) -> Markup:
    tally, rows = facts.tally, [grade.columns() for grade in facts.grades.values()]
    if len(rows) < 2:
        return p.NOTHING
    order, rejected = np.arange(1, len(rows) + 1), np.array([not row["accepted"] for row in rows])
    measures = {"Picks": tally.picks, "Area masked (%)": 100 * tally.junk_fraction}
    measures |= {t: np.array([row[k] for row in rows], float) for k, t in MEASURE_TITLES.items()}
    plots = {t: charts.scatter(order, y, "Micrograph", rejected) for t, y in measures.items()}
    plots["Picks against defocus"] = charts.scatter(
        tally.defocus_um, tally.picks, "Defocus (µm)", rejected
    )
    return p.columns((p.card(p.titled(*plot)) for plot in plots.items()), 3)
