"""How many cores this process may use, and keeping numerical libraries to one of them."""

import math
import os
import sys
from pathlib import Path

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def usable_cores() -> int:
    """Return the least of what CPU affinity, Slurm and a container's quota allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1, _slurm_cores(), quota_cores()]
    return min(limit for limit in limits if limit)


def _slurm_cores() -> int | None:
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return int(granted) if granted.isdecimal() else None


def quota_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Return a container's CPU quota, from version 2 or 1 of Linux's control groups."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if (cgroups / files[0]).is_file():
            quota, period = " ".join((cgroups / file).read_text() for file in files).split()
            return math.ceil(int(quota) / int(period)) if quota.isdecimal() else None
    return None


def use_one_thread() -> None:
    """Limit this process's numerical libraries, those already loaded and those yet to load."""
    already = all(os.environ.get(name) == "1" for name in _THREAD_VARIABLES)
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    if "numpy" in sys.modules and not already:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
