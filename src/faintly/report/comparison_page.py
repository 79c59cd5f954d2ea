"""The report of a comparison: what differs, the figure, the tests and the methods."""

from collections.abc import Mapping

from markupsafe import Markup

from faintly.model.comparison import Comparison
from faintly.model.words import counted
from faintly.report import page as p
from faintly.report.comparison import p_text
from faintly.report.methods import findings
from faintly.report.page import Check
from faintly.report.pictures import data_uri

_HEADER = ("Measure", "Comparison", "Reference", "Condition", "Difference", "95% interval")
_MOST_HEADLINED = 3


def comparison_report(run: str, result: Comparison, files: Mapping[str, bytes]) -> bytes:
    """`files` are the comparison's other outputs, by name."""
    methods = files["methods.txt"].decode(errors="replace")
    sizes = result.animals["condition"].value_counts()
    figures = {str(name): counted(int(sizes[name]), result.unit) for name in result.conditions}
    lines = (Markup("<p>{}</p>").format(line) for line in findings(result))
    return p.page(
        "compare",
        run,
        p.verdict(headline(result), _checks(result), figures | {"Movies": f"{len(result.movies)}"}),
        p.card(drawing(files["figure.svg"])),
        p.section("Findings", "The primary measures, and any other that differs.", p.card(*lines)),
        p.section("Tests", f"Each {result.unit} counts once.", p.card(_tests(result))),
        p.section(
            "Do the thresholds matter?",
            "The same tests, with other definitions of motile and of a pause.",
            p.card(drawing(files["sensitivity.svg"])) if "sensitivity.svg" in files else p.NOTHING,
        ),
        p.section(
            "For the paper",
            p.links(files),
            p.card(Markup('<div class="prose">{}</div>').format(methods)),
        ),
    )


def drawing(svg: bytes) -> Markup:
    return p.drawing(data_uri(svg, "svg+xml"))


def headline(result: Comparison) -> str:
    tests = result.statistics
    differing = set(tests["measure"][tests["significant"]])
    labels = [measure.label.lower() for measure in result.measures if measure.column in differing]
    if tests["p"].isna().all():
        return "The conditions could not be tested"
    if not labels:
        return "No significant difference between the conditions"
    named = counted(len(labels), "measure") if len(labels) > _MOST_HEADLINED else ", ".join(labels)
    return f"The conditions differ in {' and '.join(named.rsplit(', ', 1))}"


def _checks(result: Comparison) -> list[Check]:
    tested = int(result.statistics["p"].notna().sum())
    checks = [Check("good", f"{counted(tested, 'test')}, adjusted for their number")] * bool(tested)
    if untested := len(result.statistics) - tested:
        checks.append(Check("warn", f"{counted(untested, 'test')} could not be made: see “Tests”"))
    return checks + [Check("warn", note) for note in result.notes]


def _tests(result: Comparison) -> Markup:
    measures, rows = {measure.column: measure for measure in result.measures}, []
    for test in result.statistics.itertuples():
        measure, tested = measures[test.measure], test.p == test.p
        outcome = p_text(test.p_adjusted) if tested else test.test
        rows.append(
            (
                measure.label + f" ({measure.unit})" * bool(measure.unit),
                f"{test.condition} against {test.reference}",
                *(test.mean_reference, test.mean_condition, test.difference),
                f"{p.number(test.difference_low)} to {p.number(test.difference_high)}" * tested,
                Markup("<b>{}</b>").format(outcome) if test.significant else outcome,
            )
        )
    return p.table((*_HEADER, "Adjusted"), rows)
