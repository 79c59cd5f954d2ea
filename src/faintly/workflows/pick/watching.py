"""Pick micrographs as they arrive."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from faintly.batch import Workers
from faintly.errors import UsageError
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import PickModel
from faintly.store.run import Run
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick import run as pick_run
from faintly.workflows.pick.arrivals import PATIENCE_S, Arrivals, opens
from faintly.workflows.pick.outputs import final_picks, write_coordinates, write_outputs
from faintly.workflows.pick.request import PickRequest, check_request, start_pick_run
from faintly.workflows.resumable import Progress, outdated, set_inputs, work_on

_POLL_S = 0.15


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
    given_model = check_request(request)
    method = (given_model or request.settings).method
    if request.examples is not None or method == pick_run.SELF_RANKING:
        raise UsageError(
            "--examples and --method doglfc-affinity rank a whole set, so they do not apply with "
            "--watch. Use faintly rank afterwards."
        )
    with start_pick_run(request) as run:
        if "ranking" in run.description:
            raise UsageError(
                f"{request.folder} is ranked, so new micrographs' scores would not match. "
                "Leave out --watch, or first use faintly rank --undo."
            )
        arrivals = Arrivals(request, progress, run.last_good)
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
        pick_run.finish(run, request, workers, progress)
        return {entry.name for entry in run.entries if entry.error is not None}


def _batches(
    arrivals: Arrivals, first: list[MicrographSource], idle_limit_s: float | None
) -> Iterator[list[MicrographSource]]:
    yield first
    while (ready := arrivals.poll()) or arrivals.idle_s < (idle_limit_s or math.inf):
        yield ready
        time.sleep(_POLL_S)
    # Whatever is still incomplete is tried, so that it is named.
    yield arrivals.incomplete


def _learn(
    arrivals: Arrivals, request: PickRequest, progress: Progress, idle_limit_s: float | None
) -> tuple[PickModel, list[MicrographSource]]:
    """Learn from the first micrographs, and from more while those show no particles."""
    wanted, tried = max(1, picking.sample_size(request.settings)), 0
    arrived: dict[str, MicrographSource] = {}
    sample: dict[str, MicrographSource] = {}
    progress.note(f"Learning begins at {wanted} micrographs, or after a minute with no new one.")
    for ready in _batches(arrivals, [], idle_limit_s):
        arrived |= {source.name: source for source in ready}
        sample |= {source.name: source for source in ready if opens(source)}
        paused = len(sample) > tried and arrivals.idle_s > PATIENCE_S
        if len(sample) >= wanted or paused:
            progress.begin("Learning")
            model = picking.learn(list(sample.values()), request.settings, request.references)
            if model.found_particles:
                return model, list(arrived.values())
            tried, wanted = len(sample), len(sample) + picking.sample_size(request.settings)
            progress.note(f"No particles in the first {tried} micrographs. Waiting for more.")
    if not arrived:
        raise UsageError("No micrographs arrived.")
    sources = list(arrived.values())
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
