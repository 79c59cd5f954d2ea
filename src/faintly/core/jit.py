"""Compile a loop with numba on its first call, and keep the result where a folder allows it.

A user's first run waits for the compiler, so a kernel is for what NumPy cannot do as fast, and
is called with one set of types. Complex products and whole powers are slow to compile: write
`x**2.0`. Keep a kernel's helpers in its own file, or its cache goes stale.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Everything but the assumptions that no value is NaN or infinite.
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
# Without arrays of its own, a kernel has no references to count and no expressions to fuse.
_LEAN: dict[str, Any] = {"_nrt": False, "no_rewrites": True}


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile a function that releases the GIL."""
    try:
        return cast(Kernel, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # no cache folder is writable, as on many clusters
        return cast(Kernel, numba.njit(**_OPTIONS, **options)(function))


def lean_kernel(function: Kernel) -> Kernel:
    """Compile a kernel that makes no array, in far less time than `kernel` takes."""
    return kernel(function, **_LEAN)


def helper(function: Kernel) -> Kernel:
    """Compile a part of a lean kernel. Python must never call it."""
    options: dict[str, Any] = _OPTIONS | _LEAN | {"no_cpython_wrapper": True}
    return cast(Kernel, numba.njit(**options)(function))
