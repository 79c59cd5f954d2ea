"""One review: record what the user does, and keep the run's files in step with it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, Protocol

from faintly.errors import FaintlyError, InputError, UsageError
from faintly.io.atomic import write_text
from faintly.review.desk import Desk, key_of
from faintly.store.corrections import Action
from faintly.store.run import STORE, Entry, Run, holding
from faintly.workflows.resumable import Progress, fingerprint

# Holds the log's stamp as of the last writing of the outputs.
_WRITTEN = f"{STORE}/corrections-written.txt"
_QUIET_S, _RETRY_S, _TICK_S = 2.0, 10.0, 0.25


class View(Protocol):
    """What differs between the review of picks and that of movies."""

    page: str

    def rows(self) -> list[dict[str, Any]]: ...

    def part(self, name: str, asked: Mapping[str, Any]) -> dict[str, Any]: ...

    def details(self, entry: Entry) -> dict[str, Any]: ...

    def picture(self, entry: Entry, name: str, asked: Mapping[str, Any]) -> tuple[bytes, str]: ...

    def record(self, asked: Mapping[str, Any], progress: Progress) -> None: ...

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None: ...

    def write(self, run: Run, progress: Progress) -> None: ...


class Activity:
    """The progress of long work, which the page asks for."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self.begin("")

    def begin(self, stage: str, total: int | None = None) -> None:
        self.stage, self.done, self.total = stage, 0, total

    def advance(self) -> None:
        self.done += 1

    def note(self, text: str) -> None:
        pass

    def failed(self, name: str, error: str) -> None:
        self.problem = f"{name}: {error}"

    def __str__(self) -> str:
        return self.stage + (f" {self.done:,} of {self.total:,}" if self.total else "")


class Session:
    def __init__(self, desk: Desk, view: View, *, blind: bool) -> None:
        self.desk, self.view, self.blind = desk, view, blind
        self._activity, self._due_s, self._quiet_s = Activity(), 0.0, _QUIET_S
        path = desk.folder / _WRITTEN
        self._written = path.read_text("ascii") if path.exists() else "missing"

    @property
    def stale(self) -> bool:
        return fingerprint(self.desk.log.path) != self._written

    def status(self) -> dict[str, Any]:
        log, problem = self.desk.log, self._activity.problem
        return {
            "revision": log.lines,
            "undo": [action["action"] for action in log.actions[-1:]],
            "redo": [action["action"] for action in log.undone[-1:]],
            "stale": self.stale,
            "busy": str(self._activity),
            "problem": problem and self.discreet(problem),
        }

    def overview(self) -> dict[str, Any]:
        rows = self.view.rows()
        for row in rows:
            row["key"] = key_of(row["name"])
            if self.blind:
                row |= {"name": None, "error": row["error"] and "It could not be used."}
        if self.blind:
            rows.sort(key=lambda row: row["key"])
        run = "" if self.blind else self.desk.folder.resolve().name
        return {"run": run, "command": self.desk.command, "blind": self.blind, "inputs": rows}

    def discreet(self, message: str) -> str:
        """Keep a message from naming a movie in a blind review."""
        names = self.desk.run.description["inputs"] if self.blind else ()
        if any(Path(name).name in message or Path(name).stem + "/" in message for name in names):
            return "A movie's file cannot be used. Review without --blind to see why."
        return message

    def act(self, asked: Any) -> dict[str, Any]:
        """Do what the page asks, and return the status and the input that it changed."""
        if not isinstance(asked, dict):
            raise InputError("The request names no action.")
        if asked.get("action") == "save":
            self.save()
            return self.status()
        with self.desk.correcting:
            self._due_s = float("inf")
            try:
                action = self._corrected(asked)
            finally:
                self._due_s = time.monotonic() + self._quiet_s
                self._activity.begin("")
        changed = key_of(action["name"]) if "name" in action else None
        return self.status() | {"action": action.get("action"), "key": changed}

    def _corrected(self, asked: dict[str, Any]) -> Action:
        log, verb = self.desk.log, asked.get("action")
        if verb not in ("undo", "redo"):
            self.view.record(asked, self._activity)
            return log.actions[-1]
        for action in (log.actions if verb == "undo" else log.undone)[-1:]:
            self.view.turn(action, back=verb == "undo", progress=self._activity)
            log.add({"action": verb})
            return action
        return {}

    def save(self) -> None:
        """Bring the tables, STAR files and report up to date, as the commands do."""
        with self.desk.writing:
            start_s, stamp = time.monotonic(), fingerprint(self.desk.log.path)
            self._activity.problem = None
            self._activity.begin("Updating the files")
            try:
                with self.desk.editing() as run:
                    self.view.write(run, self._activity)
                    write_text(run.output(_WRITTEN), stamp)
            except (FaintlyError, OSError) as error:
                self._activity.problem = str(error)
                raise
            finally:
                self._activity.begin("")
            # Rewriting a large run after every click would slow the page.
            self._written, self._quiet_s = stamp, max(_QUIET_S, 3 * (time.monotonic() - start_s))

    def keep_saving(self, stop: Event) -> None:
        """Save whenever the user pauses, so that no other program reads files that are behind."""
        while not stop.wait(_TICK_S):
            if self.stale and time.monotonic() > self._due_s:
                self._due_s = time.monotonic() + _RETRY_S
                with suppress(FaintlyError, OSError):
                    self.save()


@contextmanager
def open_session(folder: Path, *, blind: bool = False) -> Iterator[Session]:
    """Review a run. The outputs are up to date when the block ends."""
    run = Run.open(folder, "pick", "detect", "track")
    if blind and run.description["command"] == "pick":
        raise UsageError("--blind hides movies' names, so it does not apply to a run of pick.")
    if not run.done:
        raise UsageError(f"{folder} has no finished inputs to review.")
    taken = f"{folder} is under review already. Use that page, or stop it."
    with holding(folder / ".faintly-review.lock", taken):
        desk, stop = Desk(run), Event()
        session = Session(desk, _view(desk), blind=blind)
        saver = Thread(target=session.keep_saving, args=(stop,), daemon=True)
        saver.start()
        try:
            yield session
        finally:
            stop.set()
            saver.join()
            if session.stale:
                session.save()


def _view(desk: Desk) -> View:
    if desk.command == "pick":
        from faintly.review.picking import PickView

        return PickView(desk)
    from faintly.review.movies import MovieView

    return MovieView(desk)
