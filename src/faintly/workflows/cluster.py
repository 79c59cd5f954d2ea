"""A Dask scheduler's workers, as a concurrent.futures executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from faintly.errors import UsageError


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Connect to a running scheduler. Leaving the block cancels whatever is unfinished."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'faintly[dask]'.") from None
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
