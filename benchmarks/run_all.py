"""Reproduce every figure in docs/benchmarks.md. `--quick` only checks that each part runs."""

import subprocess
import sys
from pathlib import Path

TOPICS = ("picking", "ranking", "maps", "movies", "transport", "review", "scale", "commands")

if __name__ == "__main__":
    failed = []
    for topic in TOPICS:
        print(f"\n# {topic}", flush=True)
        if subprocess.call(
            [sys.executable, Path(__file__).with_name(f"{topic}.py"), *sys.argv[1:]]
        ):
            failed.append(topic)
    sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
