"""Reproduce every figure in docs/benchmarks.md. `--quick` only checks that each part runs."""

import subprocess
import sys
import time
from pathlib import Path

TOPICS = (
    "traced",
    "movies",
    "transport",
    "channels",
    "picking",
    "picking_rules",
    "ranking",
    "classes",
    "maps",
    "formats",
    "review",
    "scale",
    "commands",
)

if __name__ == "__main__":
    failed, missed, start_s = [], [], time.monotonic()
    for topic in TOPICS:
        print(f"\n# {topic}", flush=True)
        command = [sys.executable, "-u", Path(__file__).with_name(f"{topic}.py"), *sys.argv[1:]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
            for line in program.stdout:
                print(line, end="", flush=True)
                missed += [line] * line.startswith("MISSED")
        failed += [topic] * bool(program.returncode)
    print(f"\n# After {(time.monotonic() - start_s) / 60:.0f} minutes\n{''.join(missed)}")
    sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
