"""One review: record what the user does, and answer with the state that the page is to show."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Event, RLock, Thread
from typing import Protocol

from faintly.errors import FaintlyError, UsageError, as_flags
from faintly.review.fields import Fields, Json, Refusal, Resources
from faintly.review.reviewed_run import ReviewedRun, key_of
from faintly.review.revisions import Revisions
from faintly.review.saving import Activity, Saver
from faintly.store.corrections import Action
from faintly.store.inputs import fingerprint
from faintly.store.run import Run, holding
from faintly.workflows.resumable import Progress

_PATIENCE_S = 1.0
_UNNAMED = "A file cannot be used. Review with the names shown to see which, and why."


class View(Protocol):
    """What differs between the reviews of picks, of movies and of classes."""

    page: str
    """The name of its template and its script."""
    resources: Resources
    """What the page may ask for. "details" tells of the input with a given "key"."""
    watched: tuple[str, ...]
    """The run's files, beside its record and its log, on which the state depends."""

    def overview(self, *, files_current: bool) -> tuple[list[Json], Json]:
        """Return the list's rows, each with a "key", and a summary of the whole run."""

    def record(self, asked: Fields, progress: Progress) -> Json:
        """Add a correction to the log, or refuse it. Return what the page must know of it."""

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None:
        """Undo or redo whatever an action did beside its line in the log."""

    def write(self, run: Run, progress: Progress) -> None:
        """Write the outputs of the locked run."""


class Session:
    """Takes one correction at a time. With `blind`, no page may be sent a name."""

    def __init__(self, reviewed: ReviewedRun, view: View, *, blind: bool) -> None:
        self.reviewed, self.view, self.blind = reviewed, view, blind
        self.saver, self._activity = Saver(reviewed, view.write), Activity()
        self._correcting, self._revisions, self._serials = RLock(), Revisions(), count(1)

    def state(self, since: int = 0, key: str = "", *, blind: bool = False) -> Json:
        """Return the status, and the `changes` since a revision with the details of one input."""
        # A page that knows some revision need not wait for a ranking, whose progress it shows.
        if self._correcting.acquire(timeout=_PATIENCE_S if since else -1):
            try:
                changes = self._changes(since, key, blind=blind)
                return self._status(blind=blind) | {"changes": changes}
            finally:
                self._correcting.release()
        return self._status(blind=blind) | {"busy": str(self._activity) or "Working"}

    def _changes(self, since: int, key: str, *, blind: bool) -> Json | None:
        watched = fingerprint([self.reviewed.folder / name for name in self.view.watched])
        stamp = str([self.reviewed.stamps(), watched, self.saver.written])
        if stamp != self._revisions.stamp:
            self._revisions.add(stamp, *self.view.overview(files_current=not self.saver.stale))
        if since == self._revisions.number:
            return None
        changes: Json = self._revisions.since(since) | {"lines": self.reviewed.now()[1].lines}
        if blind:
            changes["rows"] = [_unnamed(row) for row in changes["rows"]]
            changes["keys"] = changes["keys"] and sorted(changes["keys"])
        # This saves the page a request. Where it fails, the page makes that and shows the error.
        with suppress(FaintlyError, OSError):
            details = self.view.resources.get("details")
            changes["input"] = details and details({"key": key, "blind": blind})
        return changes

    def _status(self, *, blind: bool) -> Json:
        (_, log), problem = self.reviewed.now(), self.saver.activity.problem
        return {
            "serial": next(self._serials),
            "run": "" if blind else self.reviewed.folder.resolve().name,
            "blind": blind,
            "undo": log.actions[-1]["action"] if log.actions else None,
            "redo": log.undone[-1]["action"] if log.undone else None,
            "stale": self.saver.stale,
            "busy": str(self.saver.activity),
            "problem": problem and told(problem, blind=blind),
        }

    def act(self, asked: object) -> Json:
        """Do what the page asks. Return which "action" that was, and its input's "key"."""
        if not isinstance(asked, dict):
            raise Refusal("The request names no action.")
        if asked.get("action") == "save":
            self.saver.save()
            return {}
        with self._correcting, self.saver.put_off():
            try:
                if asked.get("action") in ("undo", "redo"):
                    return self._turn(asked)
                return self.view.record(asked, self._activity)
            finally:
                self._activity.begin("")

    def _turn(self, asked: Fields) -> Json:
        (_, log), back = self.reviewed.now(), asked["action"] == "undo"
        if asked.get("lines", log.lines) != log.lines:
            raise Refusal("There has been another correction since, in another window.")
        for action in (log.actions if back else log.undone)[-1:]:
            self.view.turn(action, back=back, progress=self._activity)
            log.add({"action": asked["action"]})
            return {"action": action["action"], "key": "name" in action and key_of(action["name"])}
        return {}


def told(error: Exception, *, blind: bool) -> str:
    """Word an error for the page. Any but the review's own may name a file, or an axon after it."""
    return _UNNAMED if blind and not isinstance(error, Refusal) else as_flags(str(error))


def _unnamed(row: Json) -> Json:
    kept = {name: row[name] for name in ("key", "source", "corrected")}
    return kept | {"name": None, "error": row["error"] and _UNNAMED}


@contextmanager
def open_session(folder: Path, *, blind: bool = False) -> Iterator[Session]:
    """Review a run. The outputs are up to date when the block ends."""
    run = Run.open(folder, "pick", "detect", "track", "classify")
    if blind and run.record.command not in ("detect", "track"):
        raise UsageError(
            f"--blind hides movies' names, so it does not apply to a run of {run.record.command}."
        )
    if not run.done and run.record.command != "classify":
        raise UsageError(f"{folder} has no finished inputs to review.")
    taken = f"{folder} is under review already. Use that page, or stop it."
    with holding(folder / ".faintly-review.lock", taken):
        reviewed, stop = ReviewedRun(run), Event()
        session = Session(reviewed, _view(reviewed), blind=blind)
        saving = Thread(target=session.saver.keep_saving, args=(stop,), daemon=True)
        saving.start()
        try:
            yield session
        finally:
            stop.set()
            saving.join()
            if session.saver.stale:
                session.saver.save()


def _view(reviewed: ReviewedRun) -> View:
    """Import only the view that is needed: that of movies brings pandas and numba."""
    if reviewed.command == "pick":
        from faintly.review.picking import PickView

        return PickView(reviewed)
    if reviewed.command == "classify":
        from faintly.review.classes import ClassView

        return ClassView(reviewed)
    from faintly.review.movies import MovieView

    return MovieView(reviewed)
