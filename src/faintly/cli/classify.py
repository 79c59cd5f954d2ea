"""`faintly classify`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from faintly.cli.options import Jobs, Overwrite, Scheduler, option, start_workers
from faintly.cli.progress import show_progress
from faintly.errors import UsageError
from faintly.model.length import Length

app = typer.Typer()

_CHOOSING, _PICK_RUN = "Choosing classes", "From a pick run"


@app.command()
def classify(
    particles: Annotated[
        Path,
        typer.Argument(help="A particles STAR file or a pick run; or classes to choose among."),
    ],
    output: Annotated[
        Path | None, option("DIR", "Folder for the results.", None, "--output", "-o")
    ] = None,
    classes: Annotated[
        int | None, option("N", "How many. Default: 50, or one for every 50 particles if fewer.")
    ] = None,
    diameter: Annotated[
        str | None,
        option("LENGTH", "Particle size: 200A, or 40px of the stack. Left out, it is estimated."),
    ] = None,
    pixel_size: Annotated[
        float | None, option("ANGSTROMS", "Takes the place of what the files say.")
    ] = None,
    keep: Annotated[str | None, option("1,4,7-9", "Keep these and no others.", _CHOOSING)] = None,
    reject: Annotated[str | None, option("2,5", "Leave these out as well.", _CHOOSING)] = None,
    box: Annotated[
        int | None, option("PX", "The width of each window. Default: 1.6 diameters.", _PICK_RUN)
    ] = None,
    scale_to: Annotated[
        int | None, option("PX", "Shrink each window to this width. Default: 80.", _PICK_RUN)
    ] = None,
    accepted_only: Annotated[
        bool, option(None, "Leave out rejected micrographs.", _PICK_RUN, "--accepted-only")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Sort particles into 2D classes, and select those of the good classes."""
    size = None if diameter is None else Length.parse(diameter, bare_unit="A")
    kept, rejected = _numbers(keep, "--keep"), _numbers(reject, "--reject")
    with start_workers(jobs, scheduler) as workers, show_progress() as progress:
        from faintly.workflows.classify.picked import Cutting
        from faintly.workflows.classify.pipeline import Options
        from faintly.workflows.classify.run import Request, classify_run

        options, cutting = Options(classes, size), Cutting(box, scale_to, accepted_only)
        request = Request(
            particles, output, options, cutting, pixel_size, kept, rejected or (), overwrite
        )
        classify_run(request, workers=workers, progress=progress)


def _numbers(text: str | None, flag: str) -> list[int] | None:
    if text is None:
        return None
    numbers: list[int] = []
    for part in re.sub(r"\s*[-–]\s*", "-", text).replace(",", " ").replace(";", " ").split() or [
        ""
    ]:
        span = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        if span is None or int(span[1]) > int(span[2] or span[1]):
            raise UsageError(f"{flag} '{text}' is not a list of classes. Write it as 1,4,7-9.")
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return numbers
