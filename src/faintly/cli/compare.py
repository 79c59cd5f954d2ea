"""`faintly compare`."""

from pathlib import Path
from typing import Annotated

import typer

from faintly.cli import movie_options as shared
from faintly.cli.options import option
from faintly.cli.progress import show_progress

app = typer.Typer()

Sheet = Annotated[
    Path,
    option(
        "SHEET", "CSV or xlsx: movie, condition, animal; perhaps soma, pixel_size_um, interval_s."
    ),
]
By = Annotated[
    list[str] | None,
    option("COLUMNS", "The sheet's columns to compare, such as genotype,treatment."),
]
Control = Annotated[
    list[str] | None,
    option("NAME", "Compare the others with this; one for each factor. Default: every pair."),
]
Primary = Annotated[
    list[str] | None,
    option(
        "MEASURE",
        "A measure that the study set out to test; repeat it for more. "
        "Default: motile_fraction and the speed in each direction.",
    ),
]
Name = Annotated[str, option("FOLDER", "The folder in the run for the results.")]


@app.command()
def compare(
    context: typer.Context,
    run: shared.TrackRun,
    samples: Sheet,
    by: By = None,
    control: Control = None,
    primary: Primary = None,
    name: Name = "comparison",
    pixel_size: shared.PixelSize = None,
    interval: shared.Interval = None,
    soma: shared.Soma = None,
    motile: shared.Motile = None,
    pause: shared.Pause = None,
    reversal: shared.Reversal = None,
    min_frames: shared.MinFrames = None,
    min_duration: shared.MinDuration = None,
    reach: shared.Reach = None,
    phases: shared.Phases = None,
    distance_bin: shared.DistanceBin = None,
) -> None:
    """Compare conditions, with the animal as the unit: statistics, a figure and its methods."""
    with show_progress() as progress:
        from faintly.model.transport import Definitions
        from faintly.workflows.compare.run import compare_run

        compare_run(
            run,
            samples,
            name=name,
            by=by,
            control=control,
            primary=primary,
            soma=soma,
            pixel_size_um=pixel_size,
            interval_s=interval,
            progress=progress,
            **{threshold: context.params[threshold] for threshold in Definitions.OPTIONS},
        )
