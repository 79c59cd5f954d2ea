"""Spread frames, bands of pixels or a few micrographs over threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from faintly.errors import UsageError

Map = Callable[..., Iterator[Any]]


@contextmanager
def threads(workers: int) -> Iterator[Map]:
    """Yield a `map`. BLAS keeps to one thread, so that results do not depend on the machine."""
    if workers < 1:
        raise UsageError(f"workers must be 1 or more, not {workers}.")
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
        yield pool.map if workers > 1 else map
