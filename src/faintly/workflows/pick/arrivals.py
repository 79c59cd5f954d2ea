"""Notice micrographs as they arrive, and tell when each is complete."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from faintly.errors import InputError
from faintly.io.images.micrographs import open_micrograph
from faintly.io.inputs import micrograph_sources
from faintly.model.micrograph import MicrographSource
from faintly.store.inputs import fingerprint
from faintly.workflows.pick.options import split_by_ctf_fit
from faintly.workflows.pick.run import PickRequest
from faintly.workflows.resumable import Progress

# How long a file may stay unreadable before it is named, and a pause last before learning begins.
PATIENCE_S = 60.0


@dataclass
class _File:
    """A micrograph as last seen. `handled` is the stamp that it had when last handed out."""

    source: MicrographSource
    stamp: str
    changed_s: float
    due_s: float = 0.0
    handled: str | None = None


class Arrivals:
    """Follows the inputs, and hands out each micrograph once it is complete, and if it changes."""

    def __init__(self, request: PickRequest, progress: Progress, picked: Iterable[str]) -> None:
        self.skipped: dict[str, str] = {}
        # Sums that were picked before their dose-weighted twin arrived to take their place.
        self.superseded: set[str] = set()
        # Picked before a restart, so they need not all be opened to see that they are complete.
        self._picked = set(picked)
        self._request = request
        self._progress = progress
        self._files: dict[str, _File] = {}
        self._last_change_s = time.monotonic()
        self._inputs_stamp = ""
        self._listing_due_s = 0.0
        self._complaint = ""

    @property
    def idle_s(self) -> float:
        return time.monotonic() - self._last_change_s

    @property
    def incomplete(self) -> list[MicrographSource]:
        return [file.source for file in self._files.values() if file.handled != file.stamp]

    def poll(self) -> list[MicrographSource]:
        """Return the micrographs that have stopped changing, and hold all that they promise."""
        now_s = time.monotonic()
        due = [file for file in self._files.values() if file.due_s <= now_s]
        ready = [file.source for file in due if self._has_settled(file, now_s)]
        # A long list is slow to read, so what is ready does not wait for it.
        for source in [] if ready and now_s < self._listing_due_s + 1 else self._list_if_due():
            if source.name not in self._files or self._files[source.name].source != source:
                self._last_change_s = time.monotonic()
                self._files[source.name] = _File(source, fingerprint(source), self._last_change_s)
        return ready

    def _has_settled(self, file: _File, now_s: float) -> bool:
        stamp, age_s = fingerprint(file.source), now_s - file.changed_s
        if stamp != file.stamp:
            file.stamp, file.due_s = stamp, now_s
            self._last_change_s = file.changed_s = now_s
            return False
        # Old files are looked at ever more rarely, so that ten thousand do not delay a new one.
        file.due_s = now_s + min(age_s / 10, PATIENCE_S if file.handled == stamp else 0.5)
        trusted = file.handled is None and file.source.name in self._picked
        if file.handled == stamp or not (trusted or opens(file.source) or age_s > PATIENCE_S):
            return False
        file.handled = stamp
        return True

    def _list_if_due(self) -> list[MicrographSource]:
        """List a folder or STAR file when it changes, and now and then in case that is missed."""
        paths = [Path(name) for name in self._request.inputs]
        stamp, start_s = fingerprint(paths), time.monotonic()
        has_glob = not all(path.exists() for path in paths)
        if stamp == self._inputs_stamp and start_s < self._listing_due_s and not has_glob:
            return []
        sources = self._list()
        self._inputs_stamp = stamp
        self._listing_due_s = start_s + 10 * (time.monotonic() - start_s)
        return sources

    def _list(self) -> list[MicrographSource]:
        request = self._request
        try:
            found = micrograph_sources(
                request.inputs, pixel_size_a=request.options.pixel_size_a, allow_empty=True
            )
        except InputError as error:  # a list may be half written, or not yet begun
            if self.idle_s > 5 and self._complaint != str(error):
                self._complaint = str(error)
                self._progress.note(f"Waiting: {error}")
            return []
        # A folder that is yet to be made looks like a missing file.
        found = [s for s in found if s.path.suffix or s.name not in request.inputs]
        unlisted = self._files.keys() - {source.name for source in found} if found else ()
        if not any(Path(name).is_file() for name in request.inputs):  # a list may be half written
            self.superseded = {name for name in unlisted if self._files[name].source.path.exists()}
        sources, self.skipped = split_by_ctf_fit(found, request.options.max_ctf_resolution_a)
        return sources


def opens(source: MicrographSource) -> bool:
    try:
        open_micrograph(source.path)
    except InputError:
        return False
    return True
