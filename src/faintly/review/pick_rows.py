"""The list of a pick run's micrographs: their counts, doubts and grades."""

from collections.abc import Mapping
from functools import lru_cache

from faintly.errors import as_flags
from faintly.model.grading import MEASURE_TITLES
from faintly.review.fields import Json, listed
from faintly.review.reviewed_run import input_row
from faintly.store.pick_run import summary_of
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections
from faintly.workflows.pick.grades import grades_of
from faintly.workflows.pick.outputs import table_order


def pick_rows(corrections: Corrections, counts: Mapping[str, int]) -> list[Json]:
    """Return a row for each micrograph, in the tables' order."""
    run = corrections.run
    rows = {name: row | {"count": counts.get(name)} for name, row in uncorrected_rows(run).items()}
    for entry in (entry for entry in run.done if entry.name in corrections.by_name):
        row, dropped = rows[entry.name], corrections.dropped(entry.name)
        row |= {"corrected": True, "dropped": dropped}
        if dropped or corrections.accepted(entry) is not None:
            grade = grades_of(run, corrections, [entry])[entry.name]
            row |= {"accepted": grade.accepted, "overruled": True}
    return list(rows.values())


@lru_cache(maxsize=1)
def uncorrected_rows(run: Run) -> dict[str, Json]:
    """Return the rows with their automatic grades, by name. They take 0.3 s for 10,000."""
    rows = {entry.name: input_row(entry) for entry in sorted(run.entries, key=table_order)}
    for name, grade in grades_of(run, None).items():
        summary, columns = summary_of(run.journal[name]), grade.columns()
        rows[name] |= {
            "junk": summary.junk_fraction,
            "doubts": as_flags("; ".join(summary.doubts)),
            "accepted": grade.accepted,
            "rejected_for": grade.reason,
            "measures": listed([columns[column] for column in MEASURE_TITLES], 4),
        }
    return rows
