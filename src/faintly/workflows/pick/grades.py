"""Which of a pick run's micrographs are accepted."""

from faintly.store.corrections import read_log
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections


def accepted_entries(run: Run) -> list[Entry]:
    corrections = Corrections.of(run, read_log(run))
    return [entry for entry in run.done if corrections.accepted(entry) is not False]
