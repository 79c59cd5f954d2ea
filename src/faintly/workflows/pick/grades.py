"""Which of a pick run's micrographs are accepted."""

from collections.abc import Sequence
from dataclasses import replace

from faintly.cryo.grading import grade
from faintly.model.grading import Grade
from faintly.store.corrections import read_log
from faintly.store.pick_run import summary_of
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections


def grades_of(
    run: Run, corrections: Corrections | None, done: Sequence[Entry] | None = None
) -> dict[str, Grade]:
    """Grade each finished micrograph among the others. The user's word is the last."""
    done, grades = run.done if done is None else done, {}
    for entry, own in zip(done, grade([summary_of(e).measures for e in done]), strict=True):
        said = corrections and not corrections.dropped(entry.name) and corrections.accepted(entry)
        grades[entry.name] = own if said is None else replace(own, reason="" if said else "review")
    return grades


def accepted_entries(run: Run) -> list[Entry]:
    grades = grades_of(run, Corrections.of(run, read_log(run)))
    return [entry for entry in run.done if grades[entry.name].accepted]
