"""Progress on a terminal, failures as one line each, and the exit status."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from faintly.errors import as_flags

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_NAMED = 50
_RESUME = "What is finished is kept: run the same command to go on."


class Console:
    """Tells the user how a run goes. The bar appears only on a terminal."""

    def __init__(self) -> None:
        self.failures: set[str] = set()
        self._bar: Any = None
        self._endless = False

    def begin(self, stage: str, total: int | None = None) -> None:
        self.end()
        self._endless = total is None
        if sys.stderr.isatty() and total != 0:
            self._bar = _new_bar()
            self._bar.add_task(stage, total=total)
            self._bar.start()

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.advance(self._bar.task_ids[0])

    def end(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def note(self, text: str) -> None:
        print(as_flags(text), flush=True)

    def failed(self, name: str, error: str) -> None:
        self.failures.add(name)
        if len(self.failures) <= _MOST_NAMED or self._endless:
            _complain(error if name in error else f"{name}: {error}")


@contextmanager
def show_progress() -> Iterator[Console]:
    """Yield a console, then exit with status 1 if an input failed or the disk filled up."""
    console = Console()
    try:
        yield console
    except KeyboardInterrupt:
        _complain(f"Stopped. {_RESUME}")
        raise typer.Exit(130) from None
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        _complain(f"{error.filename}: {error.strerror}. {_RESUME}")
        raise typer.Exit(1) from None
    finally:
        console.end()
    if len(console.failures) > _MOST_NAMED:
        _complain(
            f"{len(console.failures)} inputs failed in all. The run's status table names each."
        )
    if console.failures:
        raise typer.Exit(1)


def _complain(text: str) -> None:
    print(f"faintly: {as_flags(text)}", file=sys.stderr, flush=True)


def _new_bar() -> Any:
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    )
