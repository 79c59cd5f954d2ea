"""The run under review and its corrections, as the server's threads share them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock, RLock
from typing import Any

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.model.arrays import FloatArray
from faintly.store.corrections import read_log
from faintly.store.run import DESCRIPTION, STORE, Entry, Run, locked
from faintly.store.stems import digest
from faintly.workflows.resumable import fingerprint

_LARGEST_NUMBER = 1e7


class Desk:
    """Hold `correcting` to change the log, and `writing` to change the run's other files."""

    def __init__(self, run: Run) -> None:
        self.folder, self.command = run.folder, run.description["command"]
        self.correcting, self.writing, self._opening = RLock(), RLock(), Lock()
        self._open(run, self._stamp())
        self.log = read_log(run)

    @property
    def run(self) -> Run:
        """The run as it is now, since a command may have changed it."""
        with self._opening:
            if (stamp := self._stamp()) != self._opened:
                self._open(Run.open(self.folder, self.command), stamp)
            return self._run

    def entry(self, key: object) -> Entry:
        """Return the finished input that the page knows by `key`."""
        entry = self.run.journal.get(self._names.get(str(key), ""))
        if entry is None or entry.error is not None:
            raise InputError("The run has no result for that input. Reload the page.")
        return entry

    @contextmanager
    def editing(self) -> Iterator[Run]:
        """Open the run to change it, unless a command is at work on it."""
        with self.writing, ExitStack() as held:
            try:
                held.enter_context(locked(self.folder))
            except UsageError:
                raise UsageError(
                    "A command is writing to this run, so its files must wait. "
                    "Your corrections are kept."
                ) from None
            yield Run.open(self.folder, self.command)

    def _open(self, run: Run, stamp: str) -> None:
        self._run, self._opened = run, stamp
        self._names = {key_of(name): name for name in run.description["inputs"]}

    def _stamp(self) -> str:
        return fingerprint([self.folder / DESCRIPTION, Path(self.folder, STORE, "journal.jsonl")])


def key_of(name: str) -> str:
    """Return the page's name for an input. It is safe in an address, and tells a reader nothing."""
    return digest(name)[:12]


def numbers(asked: Mapping[str, Any], name: str, *shape: int) -> FloatArray:
    """Read a request's number, or its array of a given shape, in which -1 is any length."""
    try:
        values = np.array(asked.get(name), float)
        if values.ndim == len(shape) and values.size and (abs(values) < _LARGEST_NUMBER).all():
            return values.reshape(shape)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"The request has no usable {name}.")


def one_of(asked: Mapping[str, Any], name: str, *choices: Any) -> Any:
    if asked.get(name) not in choices:
        raise InputError(f"The request has no usable {name}.")
    return asked.get(name)


def listed(values: Any, decimals: int) -> list[Any]:
    """Return numbers for JSON, which has null but no NaN."""
    rounded = np.round(np.asarray(values, float), decimals)
    return np.where(np.isfinite(rounded), rounded, np.array(None)).tolist()
