"""`faintly rank`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faintly.cli.options import Jobs, Overwrite, option, start_workers
from faintly.cli.progress import show_progress
from faintly.errors import UsageError
from faintly.model.length import Length

app = typer.Typer()


def _cleaning(metavar: str | None, text: str, *names: str) -> Any:
    return option(metavar, text, "To clean another picker's coordinates", *names)


@app.command()
def rank(
    picks: Annotated[
        Path, typer.Argument(metavar="RUN", help="A pick run, or another picker's coordinates.")
    ],
    examples: Annotated[
        Path | None,
        typer.Option(metavar="PICKS", help="A few good picks, in any coordinate format."),
    ] = None,
    complete: Annotated[
        bool,
        typer.Option("--examples-complete", help="The examples' micrographs are fully labelled."),
    ] = False,
    threshold: Annotated[
        float | None, option("SCORE", "The lowest score to keep. Alone, it only moves the cutoff.")
    ] = None,
    max_picks: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most picks to keep in a micrograph.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Go back to the picker's own scores and picks.")
    ] = False,
    micrographs: Annotated[
        list[str] | None, _cleaning("INPUT", "A folder, quoted glob, list or STAR file.")
    ] = None,
    output: Annotated[
        Path | None, _cleaning("DIR", "Folder for the new run.", "--output", "-o")
    ] = None,
    diameter: Annotated[str | None, _cleaning("LENGTH", "Particle size: 200A or 108px.")] = None,
    pixel_size: Annotated[
        float | None, _cleaning("ANGSTROMS", "Takes the place of what the files say.")
    ] = None,
    bright: Annotated[
        bool, _cleaning(None, "Particles are lighter than the background.", "--bright")
    ] = False,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank a run from examples, move its cutoff, or clean another picker's picks."""
    if undo:
        _refuse(
            "with --undo",
            examples=examples,
            threshold=threshold,
            max_picks=max_picks,
            micrographs=micrographs,
        )
    if not micrographs:
        if not (picks / "run.json").is_file():
            raise UsageError(
                f"{picks} is not a run. To clean another picker's coordinates, "
                "give --micrographs and -o too."
            )
        _refuse(
            "to a run, which is ranked in place",
            output=output,
            diameter=diameter,
            pixel_size=pixel_size,
            bright=bright,
            overwrite=overwrite,
        )
        if not (examples or undo or max_picks or threshold is not None):
            raise UsageError("Give --examples: a file of a few good picks. Or give --threshold.")
    elif output is None:
        raise UsageError("Give a folder for the cleaned picks with -o.")
    size = None if diameter is None else Length.parse(diameter, bare_unit="A")
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.model.picking import PickSettings
        from faintly.workflows.pick.options import PickOptions
        from faintly.workflows.pick.run import PickRequest
        from faintly.workflows.rank.run import clean_coordinates, rerank, undo_ranking

        settings = PickSettings("auto", size, bright, threshold, max_picks)
        options = PickOptions(settings, pixel_size, examples=examples, examples_complete=complete)
        if micrographs and output:
            request = PickRequest(micrographs, output, options, overwrite)
            clean_coordinates(picks, request, workers=workers, progress=progress)
        elif undo:
            undo_ranking(picks, progress)
        else:
            rerank(picks, options, workers=workers, progress=progress)


def _refuse(where: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise UsageError(f"--{name.replace('_', '-')} does not apply {where}.")
