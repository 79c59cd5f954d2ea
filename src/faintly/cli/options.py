"""The options that every batch command shares."""

import atexit
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faintly.core.cores import use_one_thread
from faintly.errors import UsageError

if TYPE_CHECKING:
    from faintly.batch import Workers

RUNNING = "Running"


def option(
    metavar: str | None, text: str, panel: str | None = None, *names: str, **more: Any
) -> Any:
    """Declare an option. Without `names`, it is called as its parameter is."""
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


def image_shape(size: str) -> tuple[int, int]:
    """Read 4096 or 5760x4092 as a height and a width."""
    match = re.fullmatch(
        r"\s*([1-9][0-9]{0,8})\s*(?:[x×,]\s*([1-9][0-9]{0,8}))?\s*(?:px)?", size.lower()
    )
    if match is None:
        raise UsageError(f"'{size}' is not a size. Write the width and the height, as 5760x4092.")
    return int(match[2] or match[1]), int(match[1])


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
        rich_help_panel=RUNNING,
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Start again, replacing the folder's results. Corrections and your own files stay.",
        rich_help_panel=RUNNING,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on the workers of this Dask scheduler, such as tcp://node1:8786.",
        rich_help_panel=RUNNING,
    ),
]


def collect_garbage_rarely() -> None:
    """Looking for garbage among freshly loaded modules, and at exit, is a fifth of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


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
