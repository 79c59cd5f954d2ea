"""Pick micrographs as they arrive, and learn again if later ones show the model to be wrong."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from faintly.batch import Workers
from faintly.cryo.picking.modelling import is_in_doubt, relearn_model
from faintly.errors import FaintlyError, UsageError
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import PickModel
from faintly.model.words import counted
from faintly.store.pick_run import RANKING_MADE, RELEARNT, SKIPPED, summary_of
from faintly.store.run import Run
from faintly.workflows.pick import pipeline
from faintly.workflows.pick.arrivals import PATIENCE_S, Arrivals, opens
from faintly.workflows.pick.outputs import final_picks, write_coordinates, write_outputs
from faintly.workflows.pick.run import (
    PickRequest,
    finish,
    fix_model,
    pick_stored,
    start_pick_run,
    stored_model,
)
from faintly.workflows.pick.sources import Decoded
from faintly.workflows.resumable import Progress, outdated, set_inputs, work_on

_POLL_S = 0.15
# Learning takes a second or so, so a doubt that comes to nothing is looked into ever more rarely.
_MOST_BETWEEN_CHECKS = 80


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


@dataclass
class _Session:
    """The model in use, and the micrographs that have arrived, oldest first."""

    run: Run
    plan: pipeline.Plan
    model: PickModel
    workers: Workers
    progress: Progress
    arrived: dict[str, MicrographSource] = field(default_factory=dict)
    checked_at: int = 0
    between_checks: int = 0

    @property
    def picked(self) -> list[MicrographSource]:
        done = {entry.name for entry in self.run.done}
        return [source for name, source in self.arrived.items() if name in done]

    def pick(self, ready: Sequence[MicrographSource]) -> None:
        """Write each micrograph's STAR file as soon as it is picked."""
        self.arrived |= {source.name: source for source in ready}
        run, work = self.run, partial(pick_stored, self.model, self.plan.settings, Decoded())
        waiting = outdated(run, ready)
        set_inputs(run, ready, add=True)
        for entry in work_on(run, waiting, work, workers=self.workers, progress=self.progress):
            if entry.error is None:
                [(_, picks)] = final_picks(run, [entry])
                write_coordinates(run, entry, picks)

    def leave_out(self, names: set[str]) -> bool:
        """Take inputs out of the tables, and tell whether any were in them."""
        if found := names & self.arrived.keys():
            self.arrived = {name: s for name, s in self.arrived.items() if name not in found}
            self.run.update(inputs=[name for name in self.run.record.inputs if name not in found])
        return bool(found)

    def reconsider(self, *, ending: bool = False) -> None:
        """Pick everything anew if the latest micrographs call for another model."""
        size, count = pipeline.sample_size(self.plan.settings), len(self.arrived)
        if count - self.checked_at < (1 if ending else max(size, self.between_checks)):
            return
        journal, latest = self.run.journal, self.picked[-size:]
        seen = [one for s in latest if (one := summary_of(journal[s.name]).assessment)]
        unadapted = self.model is self.plan.saved and not self.checked_at
        if not (unadapted or (self.model.method == "auto" and is_in_doubt(self.model, seen))):
            return
        better, settings = None, self.plan.settings
        with suppress(FaintlyError):  # a poor stretch of the grid must not end the session
            if unadapted:
                better = self.plan.learn(latest, Decoded())
            else:
                sample = pipeline.sample_of(latest, settings, Decoded(), self.model)
                better = relearn_model(self.model, sample, settings)
        self.checked_at = count
        if better is None or better.appearance is self.model.appearance:
            self.between_checks = min(2 * max(size, self.between_checks), _MOST_BETWEEN_CHECKS)
            return
        self.progress.note(
            f"The latest micrographs show the model to be wrong, so it was learnt again from "
            f"them. Picking all {counted(count, 'micrograph')} anew."
        )
        self.model, self.between_checks = fix_model(self.run, better, self.progress), 0
        self.run.write(RELEARNT, count)
        self.pick(self.picked[::-1])


def watch_run(
    request: PickRequest, *, workers: Workers, progress: Progress, idle_limit_s: float | None = None
) -> set[str]:
    """Follow the inputs until interrupted or idle, and return those that never became usable."""
    if request.options.examples is not None:
        raise UsageError("--examples does not apply with --watch. Give their run as --model.")
    plan = pipeline.plan([], request.options)
    if plan.ranking is not None:
        raise UsageError(f"{pipeline.SELF_RANKING} ranks a whole set, so it cannot --watch.")
    with start_pick_run(request, plan) as run:
        if run.read(RANKING_MADE):
            raise UsageError(
                f"{request.folder} is ranked, so new micrographs' scores would not match. "
                "Leave out --watch, or first use faintly rank --undo."
            )
        arrivals = Arrivals(request, progress, run.last_good)
        progress.note("Watching for micrographs. Ctrl-C stops.")
        model, first = stored_model(run, progress), list[MicrographSource]()
        if model is None and plan.saved is not None:
            fix_model(run, model := plan.saved, progress)
        elif model is None:
            first = _first_sample(arrivals, plan, progress, idle_limit_s)
            progress.begin("Learning")
            model = fix_model(run, plan.learn(first, Decoded()), progress)
        session = _Session(run, plan, model, workers, progress, checked_at=len(first))
        with suppress(KeyboardInterrupt), ThreadPoolExecutor(1) as thread:
            tables = _Tables(run, thread, progress)
            progress.begin("Picking")
            for ready in _batches(arrivals, first, idle_limit_s):
                if ready:
                    session.pick(ready)
                    session.reconsider()
                tables.stale |= session.leave_out(arrivals.superseded)
                if ready or arrivals.skipped != run.read(SKIPPED):
                    run.write(SKIPPED, arrivals.skipped)
                    tables.stale = True
                tables.refresh()
        # Ctrl-C may have come in the midst of picking anew, and two models' picks must not mix.
        session.pick(session.picked)
        session.reconsider(ending=True)
        finish(run, request.folder, progress)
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


def _first_sample(
    arrivals: Arrivals, plan: pipeline.Plan, progress: Progress, idle_limit_s: float | None
) -> list[MicrographSource]:
    """Wait until enough micrographs have arrived to learn from."""
    wanted = pipeline.sample_size(plan.settings)
    arrived, readable = dict[str, MicrographSource](), set[str]()
    progress.note(f"Learning begins at {wanted} micrographs, or after a minute with no new one.")
    for ready in _batches(arrivals, [], idle_limit_s):
        arrived |= {source.name: source for source in ready}
        readable |= {source.name for source in ready if opens(source)}
        if len(readable) >= wanted or (readable and arrivals.idle_s > PATIENCE_S):
            break
    if not arrived:
        raise UsageError("No micrographs arrived.")
    return list(arrived.values())
