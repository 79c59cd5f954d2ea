"""Pick micrographs as they arrive."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.io.inputs import micrograph_sources
from faintly.io.micrographs import read_micrograph
from faintly.io.run import Run
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import PickModel
from faintly.workflows import pick_run, picking
from faintly.workflows.pick_outputs import final_picks, write_coordinates, write_outputs
from faintly.workflows.pick_run import PickRequest
from faintly.workflows.resumable import Progress, fingerprint, outdated, set_inputs, work_on

_POLL_S = 0.2
# How long a file may stay unreadable before it is named, and a pause last before learning begins.
_PATIENCE_S = 60.0


@dataclass
class _File:
    """A micrograph as last seen. `handled` is the stamp that it had when last handed out."""

    source: MicrographSource
    stamp: str
    changed_s: float
    looked_s: float
    handled: str | None = None


class Arrivals:
    """Follows the inputs, and hands out each micrograph once it is complete, and if it changes."""

    def __init__(self, request: PickRequest, progress: Progress) -> None:
        self.files: dict[str, _File] = {}
        self.skipped: dict[str, str] = {}
        self.last_change_s = time.monotonic()
        self._request = request
        self._progress = progress
        self._complaint: str | None = None

    @property
    def idle_s(self) -> float:
        return time.monotonic() - self.last_change_s

    def poll(self) -> list[MicrographSource]:
        """Return the micrographs that have stopped changing, and hold all that they promise."""
        now_s, ready = time.monotonic(), []
        for source in self._list():
            file = self.files.get(source.name)
            if file is not None and file.source == source and not _is_due(file, now_s):
                continue
            stamp = fingerprint(source)
            if file is None or file.stamp != stamp:
                self.files[source.name] = _File(source, stamp, now_s, now_s)
                self.last_change_s = now_s
                continue
            file.looked_s = now_s
            if file.handled != stamp and (_opens(source) or now_s > file.changed_s + _PATIENCE_S):
                file.handled = stamp
                ready.append(source)
        return ready

    def _list(self) -> list[MicrographSource]:
        request = self._request
        try:
            found = micrograph_sources(
                request.inputs, pixel_size_a=request.pixel_size_a, allow_empty=True
            )
        except InputError as error:  # a list may be half written, or not yet begun
            if self.idle_s > 5 and self._complaint != str(error):
                self._complaint = str(error)
                self._progress.note(f"Waiting: {error}")
            return []
        # A folder that is yet to be made looks like a missing file.
        found = [s for s in found if s.path.suffix or s.name not in request.inputs]
        sources, self.skipped = pick_run.split_by_ctf_fit(found, request.max_ctf_resolution_a)
        return sources


def _is_due(file: _File, now_s: float) -> bool:
    """Old files are looked at ever more rarely, so that ten thousand do not delay a new one."""
    rest_s = min((now_s - file.changed_s) / 10, _PATIENCE_S)
    return file.handled != file.stamp or now_s - file.looked_s >= rest_s


def _opens(source: MicrographSource) -> bool:
    try:
        read_micrograph(source.path)
    except InputError:
        return False
    return True


class _Tables:
    """Rewrites the tables in the background: for a large run that outlasts a micrograph's wait."""

    def __init__(self, run: Run, thread: ThreadPoolExecutor, progress: Progress) -> None:
        self.stale = True
        self._run = run
        self._thread = thread
        self._progress = progress
        self._writing: Future[None] | None = None
        self._not_before_s = 0.0

    def refresh(self) -> None:
        if self._writing is not None and self._writing.done():
            self._writing.result()
            self._writing = None
        if self.stale and self._writing is None and time.monotonic() >= self._not_before_s:
            self.stale = False
            self._writing = self._thread.submit(self._write)

    def _write(self) -> None:
        start_s = time.monotonic()
        try:
            write_outputs(self._run)
        except FileNotFoundError:  # a micrograph was picked again meanwhile
            self.stale = True
        except OSError as error:
            self._progress.note(f"The tables are out of date: {error}")
        self._not_before_s = time.monotonic() + 2 * (time.monotonic() - start_s)


def watch_run(
    request: PickRequest, *, workers: Workers, progress: Progress, idle_limit_s: float | None = None
) -> set[str]:
    """Follow the inputs until interrupted or idle, and return those that never became usable."""
    if request.ranks:
        raise UsageError(
            "--examples and --method doglfc-affinity rank a whole set, so they do not apply with "
            "--watch. Use faintly rank afterwards."
        )
    given_model = pick_run.check_request(request)
    arrivals = Arrivals(request, progress)
    with pick_run.start_pick_run(request) as run:
        progress.note("Watching for micrographs. Ctrl-C stops.")
        model, first = pick_run.stored_model(run, progress), list[MicrographSource]()
        if model is None:
            if given_model is None:
                given_model, first = _learn(arrivals, request, progress, idle_limit_s)
            model = pick_run.fix_model(run, given_model, progress)
        with suppress(KeyboardInterrupt), ThreadPoolExecutor(1) as thread:
            tables = _Tables(run, thread, progress)
            progress.begin("Picking")
            for ready in _batches(arrivals, first, idle_limit_s):
                tables.stale |= _pick(run, ready, model, request, workers, progress)
                if arrivals.skipped != run.description.get("skipped"):
                    run.describe(skipped=arrivals.skipped)
                    tables.stale = True
                tables.refresh()
        run.describe(skipped=arrivals.skipped)
        pick_run.finish(run, request, progress)
        return {entry.name for entry in run.entries if entry.error is not None}


def _batches(
    arrivals: Arrivals, first: list[MicrographSource], idle_limit_s: float | None
) -> Iterator[list[MicrographSource]]:
    yield first
    while (ready := arrivals.poll()) or arrivals.idle_s < (idle_limit_s or math.inf):
        yield ready
        time.sleep(_POLL_S)
    # Whatever is still incomplete is tried, so that it is named.
    yield [file.source for file in arrivals.files.values() if file.handled != file.stamp]


def _learn(
    arrivals: Arrivals, request: PickRequest, progress: Progress, idle_limit_s: float | None
) -> tuple[PickModel, list[MicrographSource]]:
    """Learn from the first micrographs, and from more while those show no particles."""
    wanted, tried = max(1, picking.sample_size(request.settings)), 0
    sample: dict[str, MicrographSource] = {}
    progress.note(f"Learning begins at {wanted} micrographs, or after a minute with no new one.")
    for ready in _batches(arrivals, [], idle_limit_s):
        sample |= {source.name: source for source in ready}
        paused = len(sample) > tried and arrivals.idle_s > _PATIENCE_S
        if len(sample) >= wanted or paused:
            progress.begin("Learning")
            model = picking.learn(list(sample.values()), request.settings, request.references)
            if model.found_particles:
                return model, list(sample.values())
            tried, wanted = len(sample), len(sample) + picking.sample_size(request.settings)
            progress.note(f"No particles in the first {tried} micrographs. Waiting for more.")
    if not sample:
        raise UsageError("No micrographs arrived.")
    sources = list(sample.values())
    return picking.learn(sources, request.settings, request.references), sources


def _pick(
    run: Run,
    ready: Sequence[MicrographSource],
    model: PickModel,
    request: PickRequest,
    workers: Workers,
    progress: Progress,
) -> bool:
    """Pick what has arrived, write each STAR file at once, and tell whether anything changed."""
    if not ready:
        return False
    set_inputs(run, ready, add=True)
    work = pick_run.picker(model, request.settings)
    for entry in work_on(run, outdated(run, ready), work, workers=workers, progress=progress):
        if entry.error is None:
            [(_, picks)] = final_picks(run, [entry])
            write_coordinates(run, entry, picks)
    return True
