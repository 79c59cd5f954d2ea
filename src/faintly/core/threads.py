"""Spread the work on one input, such as a movie's frames or bands of pixels, over threads."""

import operator
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

from threadpoolctl import threadpool_limits

from faintly.errors import UsageError

Map = Callable[..., Iterator[Any]]


@contextmanager
def threads(workers: int) -> Iterator[Map]:
    """Yield a `map` that keeps at most `workers` threads busy, and that its own tasks may call.

    BLAS keeps to one thread, so that results do not depend on the machine.

    >>> from faintly.core.threads import threads
    >>> with threads(2) as run:
    ...     list(run(lambda n: sum(run(abs, range(-n, 0))), [1, 2, 3]))
    [1, 3, 6]
    """
    if workers < 1:
        raise UsageError(f"`workers` must be 1 or more, not {workers}.")
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
        yield partial(_map, pool, workers, threading.current_thread()) if workers > 1 else map


def together(run: Map, *calls: Callable[[], Any]) -> list[Any]:
    """Return the results of independent calls, which overlap where `run` has threads to spare."""
    return list(run(operator.call, calls))


def pipelined(
    run: Map, load: Callable[[Any], Any], use: Callable[[Any, Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    """Yield `use(item, load(item))` for each item in turn, and load the next one meanwhile."""
    if run is map or not items:  # with one thread, loading ahead would only take memory
        yield from (use(item, load(item)) for item in items)
        return
    loaded = load(items[0])
    for item, following in pairwise(items):
        result, loaded = together(run, partial(use, item, loaded), partial(load, following))
        yield result
    yield use(items[-1], loaded)


def _map(
    pool: ThreadPoolExecutor,
    workers: int,
    owner: threading.Thread,
    work: Callable[..., Any],
    *arguments: Iterable[Any],
) -> Iterator[Any]:
    waiting = deque(enumerate(partial(work, *row) for row in zip(*arguments, strict=False)))
    results: list[Any] = [None] * len(waiting)

    def take_turns() -> None:
        while True:
            try:
                index, call = waiting.popleft()
            except IndexError:
                return
            results[index] = call()

    # A thread of the pool works too: if it only waited for the others, they could all be waiting.
    nested = threading.current_thread() is not owner
    helpers = [pool.submit(take_turns) for _ in range(min(workers, len(waiting)) - nested)]
    try:
        if nested:
            take_turns()
            helpers = [helper for helper in helpers if not helper.cancel()]
        for helper in wait(helpers, return_when=FIRST_EXCEPTION).done:
            helper.result()
    finally:
        waiting.clear()
    # A cancelled helper stays in the pool's queue, and must not keep the results alive.
    finished, results[:] = results.copy(), []
    return iter(finished)
