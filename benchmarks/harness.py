"""What every benchmark shares: one-thread child processes, their cost, and printed goals."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FAINTLY = (sys.executable, "-m", "faintly")
DATA = Path(os.environ.get("FAINTLY_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# A child inherits its parent's peak memory, so a small go-between starts it and reports on it.
_GO_BETWEEN = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\n", used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float
    output: str

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s CPU, {self.wall_s:.2f} s wall, {self.peak_mb:.0f} MB"


def measure(*command: object, cwd: Path | None = None, **environment: str) -> Cost:
    """Run a command with one numerical thread, and return what it cost, start-up included."""
    start_s = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _GO_BETWEEN, *map(str, command)],
        cwd=cwd,
        env=os.environ | _ONE_THREAD | environment,
        capture_output=True,
        text=True,
    )
    wall_s = time.perf_counter() - start_s
    if done.returncode:
        sys.exit(f"{command[:4]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    output, _, usage = done.stdout.rstrip().rpartition("\n")
    cpu_s, peak = map(float, usage.split())
    return Cost(cpu_s, wall_s, peak / (2**20 if sys.platform == "darwin" else 2**10), output)


def goal(
    name: str, value: float, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    """Print one measured figure beside its goal."""
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    bounds = {"at least": at_least, "at most": at_most}
    wanted = ", ".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None)
    verdict = "quick " if "--quick" in sys.argv else "met   " if met else "MISSED"
    print(f"{verdict}  {name}: {value:.4g} ({wanted})", flush=True)


def main(*parts: Callable[[Path, bool], None]) -> None:
    """Run the parts named on the command line, or all. Each gets a scratch folder and `quick`."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that it runs")
    options = parser.parse_args()
    for name in options.parts or by_name:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Path(scratch), options.quick)
