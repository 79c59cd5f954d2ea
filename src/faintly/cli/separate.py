"""`faintly separate`."""

from pathlib import Path
from typing import Annotated

import typer

from faintly.cli import movie_options as option
from faintly.cli.options import Jobs, Output, Overwrite
from faintly.cli.progress import show_progress
from faintly.core.cores import usable_cores, use_one_thread
from faintly.errors import InputError

app = typer.Typer()

Sparsity = Annotated[
    float | None,
    typer.Option(
        "--lambda",
        metavar="NUMBER",
        help="A higher one leaves less in the foreground. Default: 1 / sqrt(pixels in a frame).",
    ),
]


@app.command()
def separate(
    movie: Annotated[Path, typer.Argument(help="A movie: one file, or a folder of its frames.")],
    output: Output,
    sparsity: Sparsity = None,
    channel: option.Channel = None,
    position: option.Position = None,
    z: option.Plane = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Split a movie by robust PCA into background.tif, which stays, and foreground.tif."""
    use_one_thread()
    from faintly.workflows.track.separation import separate_to_folder

    with show_progress() as progress:
        progress.begin("Separating")
        try:
            notes = separate_to_folder(
                movie,
                output,
                sparsity=sparsity,
                choices={"channel": channel, "position": position, "z": z},
                overwrite=overwrite,
                workers=jobs or usable_cores(),
            ).notes
        except InputError as error:
            progress.failed(str(movie), str(error))
            return
    for line in (*notes, f"Wrote background.tif and foreground.tif in {output}"):
        progress.note(line)
