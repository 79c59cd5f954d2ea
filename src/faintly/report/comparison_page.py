"""The report of a comparison: what differs, the figures, the tests and the methods."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from faintly.model.comparison import Comparison
from faintly.model.words import counted
from faintly.report import page
from faintly.report.comparison import p_text
from faintly.report.methods import each_test, findings
from faintly.report.page import Check
from faintly.report.pictures import data_uri

_PAIRS = ("Measure", "Comparison", "Reference", "Condition", "Difference", "95% interval")
_EFFECTS = ("Measure", "Effect", "F", "Degrees of freedom", "Partial η²")
_MOST_HEADLINED = 3


def comparison_report(run: str, result: Comparison, files: Mapping[str, bytes]) -> bytes:
    """Return the page. `files` are the comparison's other outputs, by name."""
    sizes = result.animals.groupby(result.design.key)["animal"].nunique()
    figures = {name: counted(int(sizes[name]), result.unit) for name in result.conditions}
    return page.render(
        "compare.html",
        "compare",
        run,
        headline=headline(result),
        checks=_checks(result),
        figures=figures | {"Movies": str(result.movies["movie"].nunique())},
        unit=result.unit,
        drawings={n: data_uri(svg, "svg+xml") for n, svg in files.items() if n.endswith(".svg")},
        findings=findings(result),
        effects=page.table((*_EFFECTS, "Adjusted"), list(_effect_rows(result))),
        pairs=page.table((*_PAIRS, "Adjusted"), list(_pair_rows(result, result.statistics))),
        chance=page.table((*_PAIRS, "Adjusted"), list(_pair_rows(result, result.cotransport))),
        files=list(files),
        methods=files["methods.txt"].decode(errors="replace"),
    )


def headline(result: Comparison) -> str:
    """Say in a line which measures differ."""
    if not result.design.pairs:
        excess = result.cotransport["significant"] & (result.cotransport["difference"] > 0)
        return f"Co-transport is {'' if excess.any() else 'not significantly '}above chance"
    tests = [*each_test(result, result.statistics), *each_test(result, result.effects)]
    labels = list(dict.fromkeys(m.label.lower() for m, test in tests if test.significant))
    if all(pd.isna(test.p) for _, test in tests):
        return "The conditions could not be tested"
    if not labels:
        return "No significant difference between the conditions"
    named = counted(len(labels), "measure") if len(labels) > _MOST_HEADLINED else ", ".join(labels)
    return f"The conditions differ in {' and '.join(named.rsplit(', ', 1))}"


def _checks(result: Comparison) -> list[Check]:
    p = [*result.statistics["p"], *result.effects["p"]]
    tested = int(pd.notna(p).sum())
    checks = [Check("good", f"{counted(tested, 'test')}, adjusted for their number")] * bool(tested)
    if untested := len(p) - tested:
        checks.append(Check("warn", f"{counted(untested, 'test')} could not be made: see “Tests”"))
    checks += [Check("note", sentence) for sentence in result.evened]
    return checks + [Check("warn", note) for note in result.notes]


def _pair_rows(result: Comparison, tests: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for measure, test in each_test(result, tests):
        interval = f"{page.number(test.difference_low)} to {page.number(test.difference_high)}"
        yield (
            measure.axis_label + measure.of_channel,
            f"{test.condition} against {test.reference}",
            *(test.mean_reference, test.mean_condition, test.difference),
            interval * pd.notna(test.p),
            _outcome(test),
        )


def _effect_rows(result: Comparison) -> Iterator[tuple[Any, ...]]:
    for measure, test in each_test(result, result.effects):
        freedom = f"{test.df_effect:.3g}, {test.df_error:.3g}" * pd.notna(test.p)
        label = measure.label + measure.of_channel
        yield label, test.effect, test.f, freedom, test.partial_eta_squared, _outcome(test)


def _outcome(test: Any) -> str:
    outcome = test.test if pd.isna(test.p) else p_text(test.p_adjusted)
    return Markup("<b>{}</b>").format(outcome) if test.significant else outcome
