"""The run under review and its corrections, as the server's threads share them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock, RLock

from faintly.errors import UsageError, as_flags
from faintly.review.fields import Json, Refusal
from faintly.store.corrections import Log, read_log
from faintly.store.inputs import fingerprint
from faintly.store.record import RECORD, Entry
from faintly.store.run import JOURNAL, Run, locked
from faintly.store.stems import digest


class ReviewedRun:
    """Follows the run's folder, which a command may change at any time.

    Hold `writing` to change any of its files but the log of corrections.
    """

    def __init__(self, run: Run) -> None:
        self.folder, self.command = run.folder, run.record.command
        self.writing, self._opening = RLock(), Lock()
        self._run, self._log = run, read_log(run)
        self._opened = self._logged = ""

    def now(self) -> tuple[Run, Log]:
        """Return the run and its corrections as they are on the disk."""
        with self._opening:
            opened, logged = self.stamps()
            if opened != self._opened:
                self._run = Run.open(self.folder, self.command)
                self._names = {key_of(name): name for name in self._run.record.inputs}
            if (opened, logged) != (self._opened, self._logged):
                self._log, self._opened, self._logged = read_log(self._run), opened, logged
            return self._run, self._log

    def stamps(self) -> tuple[str, str]:
        """Return two texts, which change whenever the run and its corrections do."""
        run = fingerprint([self.folder / RECORD, self.folder / JOURNAL])
        return run, fingerprint(self._log.path)

    def entry(self, key: object) -> Entry:
        """Return the finished input that the page knows by `key`."""
        run, _ = self.now()
        entry = run.journal.get(self._names.get(str(key), ""))
        if entry is None or entry.error is not None:
            raise Refusal("The run no longer has a result for that input.")
        return entry

    @contextmanager
    def editing(self) -> Iterator[Run]:
        """Open the run to change it, unless a command is at work on it."""
        with self.writing, ExitStack() as held:
            try:
                held.enter_context(locked(self.folder))
            except UsageError:
                raise Refusal(
                    "A command is writing to this run, so its files must wait. "
                    "Your corrections are kept."
                ) from None
            yield Run.open(self.folder, self.command)


def key_of(name: str) -> str:
    """Return the page's name for an input. It is safe in an address, and tells a reader nothing."""
    return digest(name)[:12]


def input_row(entry: Entry) -> Json:
    """Return what every list says of an input. Its `source` changes when its pictures do."""
    return {
        "key": key_of(entry.name),
        "name": entry.name,
        "source": key_of(entry.name + entry.key),
        "error": entry.error and as_flags(entry.error),
    }
