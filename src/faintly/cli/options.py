"""The options that every batch command shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faintly.core.cores import use_one_thread
from faintly.errors import UsageError

if TYPE_CHECKING:
    from faintly.batch import Workers

_PANEL = "Running"

Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Folder for the results.")
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        metavar="N",
        help="Cores to use. Default: all that this process may use.",
        rich_help_panel=_PANEL,
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Start again, replacing the folder's results. Corrections and your own files stay.",
        rich_help_panel=_PANEL,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on the workers of this Dask scheduler, such as tcp://node1:8786.",
        rich_help_panel=_PANEL,
    ),
]


@contextmanager
def start_workers(jobs: int | None, scheduler: str | None = None) -> Iterator["Workers"]:
    """Turn -j and --scheduler into workers. Enter it before NumPy loads, which saves time."""
    from faintly.batch import Workers

    use_one_thread()
    if scheduler is None:
        with Workers(jobs) as workers:
            yield workers
        return
    if jobs is not None:
        raise UsageError("-j does not apply with --scheduler, whose workers do the work.")
    from faintly.workflows.cluster import dask_executor

    with dask_executor(scheduler) as executor:
        yield Workers(executor=executor)
