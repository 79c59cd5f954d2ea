"""A comparison in words: its findings, a methods paragraph and the figure's legend."""

from collections.abc import Iterable, Mapping
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from faintly._version import __version__
from faintly.model.comparison import ALPHA, PRIMARY_SHARE, Comparison
from faintly.model.transport import spell, spell_speed
from faintly.report.comparison import p_text, shown_measures

_DETECTORS = {
    "auto": "in both the static and the changing part of each movie",
    "rpca-iuwt": "by wavelets in the sparse part of a robust principal component analysis",
    "iuwt": "by wavelets in the raw frames",
    "sef": "by a spot-enhancing filter in the raw frames",
}
_TESTS = {
    "Welch t": "Welch's t-test",
    "paired t": "the paired t-test",
    "partially paired t": "the partially overlapping samples t-test",
}


def findings(result: Comparison) -> list[str]:
    """Return a line for each primary or significant test, and how it stands other thresholds."""
    measures, lines = {measure.column: measure for measure in result.measures}, []
    shown = result.statistics[result.statistics["primary"] | result.statistics["significant"]]
    for test in shown.itertuples():
        measure = measures[test.measure]
        line = (
            f"{measure.label}{f' ({measure.unit})' if measure.unit else ''}: "
            f"{test.reference} {test.mean_reference:.3g} (n = {test.n_reference}), "
            f"{test.condition} {test.mean_condition:.3g} (n = {test.n_condition}); "
        ).replace(" nan (n", " no value (n")
        if np.isnan(test.p):
            lines.append(f"{line}not tested: {test.test.partition(': ')[2]}.")
            continue
        line += f"difference {test.difference:+.3g} "
        line += f"(95% CI {test.difference_low:+.3g} to {test.difference_high:+.3g}), "
        lines.append(f"{line}adjusted {p_text(test.p_adjusted)}{_robustness(result, test)}.")
    return lines


def methods_text(result: Comparison, facts: Mapping[str, Any]) -> str:
    """Write the methods and the legend. `facts` are as `comparison_run` gathers them."""
    parts = {
        "Methods": " ".join([_tracking(result, facts), _definitions(result), _statistics(result)]),
        "Figure legend": _legend(result),
        "Results": "\n".join(findings(result)),
        "Notes": "\n".join(result.notes),
    }
    return "\n".join(f"{title}\n\n{text}\n" for title, text in parts.items() if text)


def _robustness(result: Comparison, test: Any) -> str:
    if result.sensitivity.empty:
        return ""
    keys = ["measure", "reference", "condition"]
    same = (result.sensitivity[keys] == [getattr(test, key) for key in keys]).all(axis=1)
    significant = result.sensitivity.loc[same, "significant"]
    return f"; significant under {significant.sum()} of {len(significant)} pairs of thresholds"


def _tracking(result: Comparison, facts: Mapping[str, Any]) -> str:
    movies, settings = result.movies, facts["settings"]
    calibration = [f"{_span(movies['frames'])} frames"]
    calibration += [f"{s} µm per pixel" for s in [_span(movies["pixel_size_um"])] if s]
    calibration += [f"{s} s between frames" for s in [_span(movies["interval_s"])] if s]
    text = f"Movies ({', '.join(calibration)}) were analysed with faintly {__version__}. "
    if facts["imported"]:
        text += "Tracks were made with another program and imported. "
    else:
        overrides = {"size": "object length", "threshold": "threshold", "max_step": "largest step"}
        fixed = [f"{words} {settings[key]}" for key, words in overrides.items() if settings[key]]
        text += (
            f"Objects were detected {_DETECTORS[settings['method']]} "
            f"(method {settings['method']}), "
            f"{'with' if settings['correct_drift'] else 'without'} correction for stage drift, "
            "and linked into tracks; "
            + (f"{_listed(fixed)} were set, and other " if fixed else "")
            + "settings were estimated from each movie. "
        )
    if facts["corrected"]:
        text += f"Tracks or axons were corrected by eye in {facts['corrected']} of the movies. "
    if facts["drawn"]:
        return text + "Axons were drawn as lines, and only the objects along them were measured."
    return text + "The axons' centre lines were found automatically."


def _definitions(result: Comparison) -> str:
    used = result.definitions
    pause = f"was slower than {spell_speed(used.pause)}"
    pause = pause if used.pause else "did not move beyond the localisation noise"
    reach = f"Objects within {spell(used.reach)} of an axon belonged to it. " if used.reach else ""
    return (
        f"{reach}Each track's distance along its axon was fitted with straight segments of at "
        f"least {used.min_frames} frames. A track was motile if it spanned "
        f"{spell(used.motile)} or more, and the motile fraction is the share of the objects in a "
        "frame that were motile, averaged over frames. "
        f"A motile track paused where it {pause}; a run is one-way movement between "
        "pauses or reversals, and a reversal is two opposite runs of "
        f"{spell(used.reversal)} or more. Speeds were measured during runs and weighted by time. "
        "Run lengths include runs cut off by the field or the movie, and so are lower bounds. Flux "
        "is the rate at which objects crossed a line, averaged along the axon; density is the "
        "number of objects per length of axon; length is an object's full width at half maximum."
    )


def _statistics(result: Comparison) -> str:
    tested = result.statistics.dropna(subset="p")
    unit = "Movies were averaged for each animal, and the animal was the unit of analysis"
    if result.unit == "movie":
        unit = "The movie was the unit of analysis, as animals were not recorded"
    text = f"{unit} ({_counts(result)}). "
    if tested.empty:
        return text + "No comparison could be tested."
    primary = [measure.label.lower() for measure in result.measures if measure.primary]
    text += (
        f"Conditions were compared by {_listed(_TESTS[name] for name in tested['test'].unique())} "
        "(two-sided; SciPy). "
        f"P values were adjusted for all {len(tested)} comparisons by Holm's weighted procedure at "
        f"a family-wise error rate of {ALPHA:g}, with {PRIMARY_SHARE:.0%} of the weight on the "
        f"primary measures ({_listed(primary)}). Confidence intervals are not adjusted."
    )
    if result.sensitivity.empty:
        return text
    motile, pause = (_listed(result.sensitivity[name].unique()) for name in ("motile", "pause"))
    text += f" The analysis was repeated with motile thresholds of {motile}, "
    return f"{text}and pause thresholds of {pause}."


def _legend(result: Comparison) -> str:
    letters = zip(ascii_lowercase, shown_measures(result), strict=False)
    panels = ", ".join(f"({letter}) {measure.label.lower()}" for letter, measure in letters)
    layers = "open circles are movies and filled circles are animals, each in its own column"
    layers = layers if result.unit == "animal" else "filled circles are movies"
    paired = " Lines join the same animal." if result.statistics["pairs"].any() else ""
    return (
        f"Axonal transport in {_listed(result.conditions)}: {panels}. Grey dots are tracks (up to "
        f"1% lie above a panel); {layers}.{paired} Bars give the mean of the {result.unit}s and "
        f"its 95% confidence interval. P values are adjusted for all comparisons. "
        f"{_counts(result)}."
    )


def _counts(result: Comparison) -> str:
    parts = []
    for condition in result.conditions:
        group = result.animals[result.animals["condition"] == condition]
        animals = f"{len(group)} animals, " if result.unit == "animal" else ""
        parts.append(
            f"{condition}: {animals}{group['movies'].sum()} movies, {group['tracks'].sum()} tracks"
        )
    return "; ".join(parts)


def _span(values: pd.Series) -> str:
    ends = dict.fromkeys(f"{value:.5g}" for value in (values.min(), values.max()))
    return " to ".join(ends) if values.notna().any() else ""


def _listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
