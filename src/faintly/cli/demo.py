"""`faintly demo`."""

from pathlib import Path

import typer

from faintly.cli.options import Jobs, Output, start_workers
from faintly.cli.progress import show_progress

app = typer.Typer()


@app.command()
def demo(output: Output = Path("faintly-demo"), jobs: Jobs = 1) -> None:
    """Simulate both kinds of data, run both jobs, and score them against the truth."""
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.workflows.simulate.demo import run_demo

        run_demo(output, workers=workers, progress=progress)
