"""Compile a loop with numba, and keep the result where a folder allows it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Everything but the assumptions that no value is NaN or infinite.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Kernel) -> Kernel:
    """Compile on first call. Keep a kernel's helpers in its own file, or its cache goes stale."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return cast(Kernel, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no cache folder is writable, as on many clusters
        return cast(Kernel, numba.njit(**options)(function))
