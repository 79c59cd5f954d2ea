"""From picks to a map: `faintly extract`, `reconstruct` and `fsc`."""

from pathlib import Path
from typing import Annotated

import typer

from faintly.cli.options import Jobs, Output, Overwrite, Scheduler, start_workers
from faintly.cli.progress import show_progress
from faintly.errors import UsageError

app = typer.Typer()

PixelSize = Annotated[
    float | None, typer.Option(metavar="ANGSTROMS", help="Takes the place of what the files say.")
]


@app.command()
def extract(
    run: Annotated[Path, typer.Argument(help="The folder of a pick run.")],
    output: Output,
    box: Annotated[int, typer.Option(metavar="PX", help="The width of each window. Even.")],
    scale_to: Annotated[
        int | None, typer.Option(metavar="PX", help="Shrink each window to this width.")
    ] = None,
    accepted_only: Annotated[
        bool, typer.Option("--accepted-only", help="Leave out micrographs that are not accepted.")
    ] = False,
    pixel_size: PixelSize = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Cut out a run's kept picks, as .mrcs stacks and a particles.star for RELION."""
    with start_workers(jobs, scheduler) as workers, show_progress() as progress:
        from faintly.workflows.maps.extraction import extract_run

        extract_run(
            run,
            output,
            box_px=box,
            scale_to_px=scale_to,
            pixel_size_a=pixel_size,
            accepted_only=accepted_only,
            overwrite=overwrite,
            workers=workers,
            progress=progress,
        )


@app.command()
def reconstruct(
    particles: Annotated[Path, typer.Argument(help="A particles.star, ours or RELION's.")],
    output: Output,
    reference: Annotated[
        Path | None, typer.Option(metavar="MAP", help="Find the poses by matching to this map.")
    ] = None,
    lowpass: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="The finest detail used in matching. Default: 30A."),
    ] = None,
    symmetry: Annotated[
        str,
        typer.Option(
            "--symmetry", "--sym", metavar="GROUP", help="Cn, Dn, T, O or I, as in RELION."
        ),
    ] = "C1",
    pixel_size: PixelSize = None,
    reference_pixel_size: PixelSize = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a map and two half maps from particles. A check on picks, not a refinement."""
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.workflows.maps.reconstruction import reconstruct_run

        reconstruct_run(
            particles,
            output,
            pixel_size_a=pixel_size,
            symmetry=symmetry,
            reference=reference,
            reference_pixel_size_a=reference_pixel_size,
            lowpass=lowpass,
            overwrite=overwrite,
            threads=workers.jobs,
            progress=progress,
        )


@app.command()
def fsc(
    first: Annotated[Path, typer.Argument(metavar="MAP", help="A map, in MRC or SPIDER.")],
    second: Annotated[Path, typer.Argument(metavar="MAP", help="Another, of the same size.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Write fsc.csv and fsc.png, and print no table."
        ),
    ] = None,
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the Fourier shell correlation of two maps, and the resolution at 0.5 and 0.143."""
    if overwrite and output is None:
        raise UsageError("--overwrite does not apply without -o.")
    from faintly.workflows.maps import fsc as maps

    curve = maps.fsc(first, second, pixel_size_a=pixel_size)
    if output is None:
        typer.echo(curve.csv_text())
    else:
        maps.fsc_run(first, second, output, curve, overwrite=overwrite)
    typer.echo(curve)
