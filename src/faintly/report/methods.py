"""A comparison in words: its findings, a methods paragraph and the figure's legend."""

from collections.abc import Iterable, Iterator, Mapping
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faintly._version import __version__
from faintly.errors import as_flags
from faintly.model.comparison import ALPHA, PRIMARY_SHARE, Comparison, Measure
from faintly.model.transport import spell, spell_speed
from faintly.model.words import counted
from faintly.report.comparison import LEAST_FOR_INTERVAL, MOST_BRACKETS, p_text, shown_measures
from faintly.report.page import number

_DETECTORS = {
    "auto": "in both the static and the changing part of each movie",
    "rpca-iuwt": "by wavelets in the sparse part of a robust principal component analysis",
    "iuwt": "by wavelets in the raw frames",
    "sef": "by a spot-enhancing filter in the raw frames",
}
_OVERRIDES = {"size": "object length", "threshold": "threshold", "max_step": "largest step"}
_WAYS = {2: "two", 3: "three"}
_TESTS = {
    "Welch t": "Welch's t-test",
    "paired t": "the paired t-test",
    "partially paired t": "the partially overlapping samples t-test",
}


class Provenance(NamedTuple):
    """How a run's tracks came about. `corrected` counts movies.

    `by_network` is False where the first release tracked them, whose method auto had no network.
    """

    settings: Mapping[str, Any]
    imported: bool
    drawn: bool
    corrected: int
    by_network: bool = True


def each_test(result: Comparison, tests: pd.DataFrame) -> Iterator[tuple[Measure, Any]]:
    """Yield each row of a table of tests, after its measure."""
    for measure in result.measures:
        yield from ((measure, test) for test in measure.rows(tests).itertuples())


def findings(result: Comparison) -> list[str]:
    """Return a line for each significant test, and for the primary measures' effects or pairs."""
    lines = []
    for measure in result.measures:
        name = measure.axis_label + measure.of_channel
        for test in measure.rows(result.effects).itertuples():
            if measure.primary or test.significant:
                lines.append(f"{name}, effect of {test.effect}: {_effect(test)}.")
        for test in measure.rows(result.statistics).itertuples():
            if (measure.primary and result.effects["p"].isna().all()) or test.significant:
                lines.append(f"{name}: {_pair(test)}{_robustness(result, measure, test)}.")
        lines += [f"{name}: {_pair(t)}." for t in measure.rows(result.cotransport).itertuples()]
    return lines


def methods_text(result: Comparison, provenance: Provenance) -> str:
    """Write the methods, the figure's legend, the results and any notes."""
    methods = [_tracking(result, provenance), _definitions(result), *_parts(result)]
    parts = {
        "Methods": " ".join([*methods, *result.evened, *_statistics(result)]),
        "Figure legend": _legend(result),
        "Results": "\n".join(findings(result)),
        "Notes": "\n".join(map(as_flags, result.notes)),
    }
    return "\n".join(f"{title}\n\n{text}\n" for title, text in parts.items() if text)


def _effect(test: Any) -> str:
    if np.isnan(test.p):
        return _untested(test)
    statistic = f"F({test.df_effect:.3g}, {test.df_error:.3g}) = {number(test.f)}"
    return f"{statistic}, {p_text(test.p)}, adjusted {p_text(test.p_adjusted)}"


def _pair(test: Any) -> str:
    means = (
        f"{test.reference} {test.mean_reference:.3g} (n = {test.n_reference}), "
        f"{test.condition} {test.mean_condition:.3g} (n = {test.n_condition}); "
    ).replace(" nan (n", " no value (n")
    if np.isnan(test.p):
        return means + _untested(test)
    return (
        f"{means}difference {test.difference:+.3g} (95% CI {test.difference_low:+.3g} to "
        f"{test.difference_high:+.3g}), adjusted {p_text(test.p_adjusted)}"
    )


def _untested(test: Any) -> str:
    return f"not tested: {test.test.partition(': ')[2]}"


def _robustness(result: Comparison, measure: Measure, test: Any) -> str:
    if result.sensitivity.empty or np.isnan(test.p):
        return ""
    trials = measure.rows(result.sensitivity)
    same = (trials["reference"] == test.reference) & (trials["condition"] == test.condition)
    significant = trials.loc[same, "significant"]
    return f"; significant under {significant.sum()} of {len(significant)} pairs of thresholds"


def _tracking(result: Comparison, provenance: Provenance) -> str:
    movies, settings = result.movies, provenance.settings
    calibration = [f"{_span(movies['frames'])} frames"]
    calibration += [f"{s} µm per pixel" for s in [_span(movies["pixel_size_um"])] if s]
    calibration += [f"{s} s between frames" for s in [_span(movies["interval_s"])] if s]
    kind = "Kymographs" if settings.get("kymograph") else "Movies"
    text = f"{kind} ({', '.join(calibration)}) were analysed with faintly {__version__}. "
    if provenance.imported:
        text += "Tracks were made with another program and imported. "
    else:
        fixed = [f"{words} {settings[key]}" for key, words in _OVERRIDES.items() if settings[key]]
        text += _finding(settings, provenance.by_network) + (
            f", with {_listed(fixed)}. " if fixed else ". "
        )
    if provenance.corrected:
        text += f"Tracks or axons were corrected by eye in {provenance.corrected} of the movies. "
    if provenance.drawn:
        return text + "Axons were drawn as lines, and only the objects along them were measured."
    return (text + "The axons' centre lines were found automatically." * (kind == "Movies")).strip()


def _finding(settings: Mapping[str, Any], by_network: bool) -> str:
    method, cues = settings["method"], ["motion", "brightness", "length"]
    drift = f", {'after' if settings['correct_drift'] else 'without'} correction for stage drift,"
    if method != "auto" or not by_network:
        drift = "" if settings.get("kymograph") else drift
        return f"Objects were detected {_DETECTORS[method]}{drift} and linked into tracks"
    where = ""
    if not settings.get("kymograph"):
        where, cues = f" in kymographs along each axon{drift}", [*cues, "place across the axon"]
    return (
        f"Objects were found{where} by a neural network trained on simulations alone, "
        f"and linked into tracks by their {_listed(cues)}"
    )


def _definitions(result: Comparison) -> str:
    used = result.definitions
    pause = f"was slower than {spell_speed(used.pause)}"
    pause = pause if used.pause else "did not move beyond the localisation noise"
    reach = f"Objects within {spell(used.reach)} of an axon belonged to it. " if used.reach else ""
    return (
        f"{reach}Each track's distance along its axon was fitted with straight segments of at "
        f"least {used.shortest}. A track was motile if it spanned {spell(used.motile)} or more, "
        "and more than its localisation noise could, and the motile fraction is the share of the "
        "objects in a frame that were motile, averaged over frames. "
        f"A motile track paused where it {pause}; a run is one-way movement between "
        "pauses or reversals, and a reversal is two opposite runs of "
        f"{spell(used.reversal)} or more. Speeds were measured during runs and weighted by time. "
        "Run lengths include runs cut off by the field or the movie, and so are lower bounds. Flux "
        "is the rate at which objects crossed a line, averaged along the axon; density is the "
        "number of objects per length of axon; length is an object's full width at half maximum."
    )


def _parts(result: Comparison) -> Iterator[str]:
    if not result.cotransport.empty:
        yield (
            "Both channels were tracked on the same axons. Co-transport is the share of a "
            "channel's motile objects, frame by frame, that travelled with an object of the other."
        )
    if phases := result.definitions.phases:
        spans = (
            f"{p.name} ({p.start:g} to {p.end:g} {p.unit})"
            if np.isfinite(p.end)
            else f"{p.name} (from {p.start:g} {p.unit})"
            for p in phases
        )
        yield f"Each phase was measured as a movie of its own: {_listed(spans)}."
    if width := result.definitions.distance_bin:
        yield f"Measures were also binned by distance along the axons, in steps of {spell(width)}."


def _statistics(result: Comparison) -> Iterator[str]:
    design = result.design
    pairs, effects = (tests.dropna(subset="p") for tests in (result.statistics, result.effects))
    unit = "Movies were averaged for each animal, and the animal was the unit of analysis"
    if result.unit == "movie":
        unit = "The movie was the unit of analysis, as animals were not recorded"
    yield f"{unit} ({_counts(result)})."
    if len(effects):
        yield (
            f"The effects of {_listed(design.levels)}, and their interaction"
            f"{'s' * (len(design.levels) > 2)}, were tested by {_WAYS[len(design.levels)]}-way "
            f"{effects['test'].iloc[0]} with type III sums of squares (statsmodels)."
        )
        if design.repeated:
            spherical = all(len(design.levels[name]) == 2 for name in design.repeated)
            yield (
                f"Measures were repeated over {_listed(design.repeated)}"
                f"{'' if spherical else ', with the Greenhouse–Geisser correction'}; "
                f"any {result.unit} that lacked a value was left out of that ANOVA."
            )
    if len(pairs):
        which = "Conditions" if len(design.levels) == 1 else "Conditions that differ in one factor"
        tests = _listed(_TESTS[name] for name in pairs["test"].unique())
        yield f"{which} were compared by {tests} (two-sided; SciPy)."
    if count := len(pairs) + len(effects):
        primary = dict.fromkeys(m.label.lower() for m in result.measures if m.primary)
        tests = f"all {count} comparisons"
        if len(effects):
            tests = f"the {len(effects)} effects, and apart for the {len(pairs)} pairs,"
        yield (
            f"P values were adjusted for {tests} by Holm's weighted procedure at "
            f"a family-wise error rate of {ALPHA:g}, with {PRIMARY_SHARE:.0%} of the weight on the "
            f"primary measures ({_listed(primary)}). Confidence intervals are not adjusted."
        )
        if len(effects):
            yield "A pair's P was raised, if need be, to that of its measure's clearest effect."
    elif design.pairs:
        yield "No comparison could be tested."
    if result.cotransport["p"].notna().any():
        yield (
            "Co-transport was compared with the share that chance gives in the same "
            f"{result.unit}s by paired t-tests, adjusted among themselves by Holm's procedure."
        )
    if count and not result.sensitivity.empty:
        motile, pause = (_listed(result.sensitivity[name].unique()) for name in ("motile", "pause"))
        yield (
            f"The analysis was repeated with motile thresholds of {motile}, "
            f"and pause thresholds of {pause}."
        )


def _legend(result: Comparison) -> str:
    letters = zip(ascii_lowercase, shown_measures(result), strict=False)
    panels = ", ".join(f"({letter}) {m.label.lower()}{m.of_channel}" for letter, m in letters)
    layers = "open circles are movies and filled circles are animals, each in its own column"
    layers = layers if result.unit == "animal" else "filled circles are movies"
    few, unit = result.groups["n"].between(1, LEAST_FOR_INTERVAL - 1).any(), result.unit
    sentences = [
        f"Axonal transport in {_listed(result.conditions)}: {panels}.",
        f"Grey dots are tracks (the highest 1% may be left out); {layers}.",
        f"Lines join the same {unit}." * bool(result.statistics["pairs"].any()),
        f"Bars give the mean of the {unit}s and its 95% confidence interval, as far as the measure "
        f"can go{f', where there are {LEAST_FOR_INTERVAL} or more' * bool(few)}.",
        "Dotted lines are the co-transport that chance gives." * (not result.cotransport.empty),
        "The factors' effects stand above each panel." * (not result.effects.empty),
        f"Only significant pairs have brackets, {MOST_BRACKETS} at most."
        * (len(result.design.pairs) > MOST_BRACKETS),
        "P values are adjusted for their number." * bool(result.design.pairs),
        f"{_counts(result)}.",
    ]
    return " ".join(filter(None, sentences))


def _counts(result: Comparison) -> str:
    parts = []
    for condition in result.conditions:
        own = result.movies[result.movies[result.design.key] == condition]
        counts = [
            counted(own[name].nunique(), name) for name in dict.fromkeys([result.unit, "movie"])
        ]
        parts.append(f"{condition}: {', '.join(counts)}, {counted(own['tracks'].sum(), 'track')}")
    return "; ".join(parts)


def _span(values: pd.Series) -> str:
    ends = dict.fromkeys(f"{value:.5g}" for value in (values.min(), values.max()))
    return " to ".join(ends) if values.notna().any() else ""


def _listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
