"""One function over many inputs, in this process, in local workers or on any executor."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from queue import Empty, SimpleQueue
from typing import Any, Generic, Self, TypeVar

from faintly.core.cores import usable_cores, use_one_thread
from faintly.errors import InputError, UsageError

Item = TypeVar("Item")
Value = TypeVar("Value")

# Enough to keep a few hundred remote workers busy, and few enough to cancel at once.
_REMOTE_TASKS_IN_HAND = 1024
# Sending one input costs a tenth of picking it, so a long batch goes in bundles.
_MOST_IN_BUNDLE, _BUNDLES_A_WORKER = 8, 100
_MOST_THREADS = 4  # more only wait for the interpreter
_MOST_ON_WINDOWS = 61  # a limit of the system, which Python enforces
_DIED = "Its worker died, as happens when memory runs out. Try fewer `jobs`."


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    """The value for the input at `index`, or one line on why there is none."""

    index: int
    value: Value | None = None
    error: str | None = None


class Workers:
    """Where work runs: on `executor` if there is one, else in `jobs` local processes.

    Local processes start when first needed and end with the `with` block. One job, or one input,
    runs in this process. `executor` stays the caller's to shut down. `jobs=None` means as many
    as this process has cores. `threads` is how many this process may use for work of its own.
    """

    def __init__(self, jobs: int | None = 1, executor: Executor | None = None) -> None:
        if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
            raise UsageError(f"`jobs` must be a whole number from 1, not {jobs!r}.")
        self.jobs = jobs or usable_cores()
        self.threads = min(self.jobs, _MOST_THREADS)
        self._use_threads = False
        self._jobs_were_given = jobs is not None
        self._executor = executor
        self._pool: Executor | None = None
        self._pool_closers = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_pool()

    def suggest(self, most_jobs: int, *, or_threads: bool = False) -> None:
        """Start no more processes than the work repays, unless a number was asked for.

        `or_threads` lets work that repays fewer processes than `threads` run on those instead.
        """
        if not self._jobs_were_given:
            self._use_threads = or_threads and most_jobs < self.threads
            self.jobs = self.threads if self._use_threads else max(1, min(self.jobs, most_jobs))

    @property
    def are_this_process(self) -> bool:
        return self._executor is None and (self.jobs == 1 or self._use_threads)

    def threads_each(self, count: int) -> int:
        """Return how many threads each of `count` inputs can use without crowding the others."""
        return 1 if self._executor else max(1, self.jobs // max(1, count))

    def warm_up(self, function: Callable[..., object], *, count: int) -> None:
        """Have local workers import `function`, for `count` inputs, while this process is busy."""
        if self._executor is None and not self._use_threads and min(self.jobs, count) > 1:
            for _ in range(min(self.jobs, count)):
                self._running_pool().submit(callable, function)

    def map(
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Outcome[Value]]:
        """Yield an outcome for each item as it finishes. Only a UsageError stops the rest."""
        waiting = deque(enumerate(items))
        if self._executor is not None:
            yield from _spread(self._executor, function, waiting, _REMOTE_TASKS_IN_HAND)
            yield from (
                Outcome(index, error="The workers can no longer be reached.")
                for index, _ in waiting
            )
        elif self._pool is None and min(self.jobs, len(items)) <= 1:
            yield from (_attempt(function, *task) for task in waiting)
        else:
            yield from self._map_locally(function, waiting)

    def _map_locally(
        self, function: Callable[[Item], Value], waiting: deque[tuple[int, Item]]
    ) -> Iterator[Outcome[Value]]:
        in_hand = 2 * self.jobs
        bundle = min(1 + len(waiting) // (_BUNDLES_A_WORKER * self.jobs), _MOST_IN_BUNDLE)
        while waiting:
            yield from _spread(self._running_pool(), function, waiting, in_hand, bundle)
            if waiting:
                self._stop_pool()
            # One death breaks the whole pool, so the inputs it held go again singly.
            for _ in range(min(in_hand * bundle, len(waiting))):
                suspect = deque([waiting.popleft()])
                yield from _spread(self._running_pool(), function, suspect, 1)
                if suspect:
                    self._stop_pool()
                    yield Outcome(suspect[0][0], error=_DIED)

    def _running_pool(self) -> Executor:
        if self._pool is None and self._use_threads:
            self._pool = ThreadPoolExecutor(self.jobs)
            self._pool_closers.callback(self._pool.shutdown, cancel_futures=True)
        elif self._pool is None:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            context = get_context("spawn")
            lifeline, our_end = context.Pipe(duplex=False)
            count = min(self.jobs, _MOST_ON_WINDOWS) if sys.platform == "win32" else self.jobs
            self._pool = ProcessPoolExecutor(count, context, _start_worker, (lifeline,))
            self._pool_closers.callback(lifeline.close)
            self._pool_closers.callback(self._pool.shutdown)
            self._pool_closers.callback(our_end.close)
        return self._pool

    def _stop_pool(self) -> None:
        self._pool = None
        self._pool_closers.close()


def _spread(
    executor: Executor,
    function: Callable[[Item], Value],
    waiting: deque[tuple[int, Item]],
    in_hand: int,
    bundle: int = 1,
) -> Iterator[Outcome[Value]]:
    """Empty `waiting`. If the executor breaks, what it lost goes back to the front."""
    held: dict[Future[list[Outcome[Value]]], list[tuple[int, Item]]] = {}
    finished: SimpleQueue[Future[list[Outcome[Value]]]] = SimpleQueue()
    try:
        while waiting or held:
            while waiting and len(held) < in_hand:
                tasks = list(islice(waiting, bundle))
                future = _submit(executor, function, tasks)
                held[future] = [waiting.popleft() for _ in tasks]
                future.add_done_callback(finished.put)
            future = _next(finished)
            yield from _collect(future, [index for index, _ in held[future]])
            del held[future]
    except BrokenExecutor:
        waiting.extendleft(reversed([task for tasks in held.values() for task in tasks]))


def _submit(
    executor: Executor, function: Callable[[Item], Value], tasks: list[tuple[int, Item]]
) -> Future[list[Outcome[Value]]]:
    try:
        return executor.submit(_attempt_each, function, tasks)
    except Exception as error:  # each kind of executor has its own way to say that it has gone
        raise BrokenExecutor from error


def _next(queue: SimpleQueue[Value]) -> Value:
    """Wait in short spells: an endless wait is deaf to Ctrl-C on Windows, and to RELION's abort."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)


def _collect(future: Future[list[Outcome[Value]]], indices: list[int]) -> list[Outcome[Value]]:
    try:
        return future.result()
    except (UsageError, BrokenExecutor):
        raise
    except Exception as error:  # such as Dask's, for an input that killed several workers
        if os.environ.get("FAINTLY_DEBUG"):
            raise
        cause = f"{type(error).__name__} {error}".strip().splitlines()[0]
        return [Outcome(index, error=f"Its worker gave no result ({cause}).") for index in indices]


def _attempt_each(
    function: Callable[[Item], Value], tasks: list[tuple[int, Item]]
) -> list[Outcome[Value]]:
    return [_attempt(function, *task) for task in tasks]


def _attempt(function: Callable[[Item], Value], index: int, item: Item) -> Outcome[Value]:
    try:
        return Outcome(index, function(item))
    except UsageError:
        raise
    except Exception as error:
        return Outcome(index, error=_one_line(error))


def _one_line(error: Exception) -> str:
    text = " ".join(str(error).splitlines())
    if isinstance(error, InputError | OSError):
        return text
    if isinstance(error, MemoryError):
        return "There was not enough memory. Try fewer `jobs`."
    if os.environ.get("FAINTLY_DEBUG"):
        raise error
    return f"Unexpected {type(error).__name__}: {text} (FAINTLY_DEBUG=1 shows where)"


def _start_worker(lifeline: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    use_one_thread()
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Any) -> None:
    """Nothing is ever sent: the pipe closes when the parent stops, however it stops."""
    try:
        lifeline.recv()
    except EOFError:
        os._exit(0)
