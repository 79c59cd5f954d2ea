"""Keep the run's tables, STAR files and report in step with its corrections."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event

from faintly.errors import FaintlyError, InputError
from faintly.io.atomic import write_text
from faintly.review.reviewed_run import ReviewedRun
from faintly.store.run import STORE, Run
from faintly.workflows.resumable import Progress

# Holds the log's stamp as of the last writing of the outputs.
_WRITTEN = f"{STORE}/corrections-written.txt"
_QUIET_S, _RETRY_S, _TICK_S = 2.0, 10.0, 0.25


class Activity:
    """The progress of long work, which the page asks for, and what stood in its way."""

    def __init__(self) -> None:
        self.problem: Exception | None = None
        self.begin("")

    def begin(self, stage: str, total: int | None = None) -> None:
        self.stage, self.done, self.total = stage, 0, total

    def advance(self) -> None:
        self.done += 1

    def note(self, text: str) -> None:
        pass

    def failed(self, name: str, error: str) -> None:
        self.problem = InputError(f"{name}: {error}")

    def __str__(self) -> str:
        return self.stage + (f" {self.done:,} of {self.total:,}" if self.total else "")


class Saver:
    """Calls `write` on the locked run when asked, and whenever the user pauses."""

    def __init__(self, reviewed: ReviewedRun, write: Callable[[Run, Progress], None]) -> None:
        self._reviewed, self._write, self.activity = reviewed, write, Activity()
        self._due_s, self._quiet_s = 0.0, _QUIET_S
        path = reviewed.folder / _WRITTEN
        self.written = path.read_text("ascii") if path.exists() else "missing"

    @property
    def stale(self) -> bool:
        """Whether a correction has yet to reach the files."""
        return self._reviewed.stamps()[1] != self.written

    def save(self) -> None:
        """Bring the files up to date, as the commands do."""
        with self._reviewed.writing:
            start_s, (_, stamp) = time.monotonic(), self._reviewed.stamps()
            self.activity.problem = None
            self.activity.begin("Updating the files")
            try:
                with self._reviewed.editing() as run:
                    self._write(run, self.activity)
                    write_text(run.output(_WRITTEN), stamp)
                self.written = stamp
            except (FaintlyError, OSError) as error:
                self.activity.problem = error
                raise
            finally:
                self.activity.begin("")
            # Rewriting a large run after every click would slow the page.
            self._quiet_s = max(_QUIET_S, 3 * (time.monotonic() - start_s))

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """Save nothing unasked during the block, nor for a little while after it."""
        self._due_s = float("inf")
        try:
            yield
        finally:
            self._due_s = time.monotonic() + self._quiet_s

    def keep_saving(self, stop: Event) -> None:
        """Save until `stop` is set, so that no other program reads files that are behind."""
        while not stop.wait(_TICK_S):
            if self.stale and time.monotonic() > self._due_s:
                self._due_s = time.monotonic() + _RETRY_S
                with suppress(FaintlyError, OSError):
                    self.save()
