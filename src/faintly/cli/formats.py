"""faintly evaluate and faintly convert."""

import json
from pathlib import Path
from typing import Annotated

import typer

from faintly.cli.options import image_shape
from faintly.errors import as_flags

app = typer.Typer()

Images = Annotated[
    list[str] | None,
    typer.Option(
        "--images",
        metavar="PATH",
        help="The images (a folder, quoted glob, list or STAR file), where they are not found.",
    ),
]
ImageSize = Annotated[
    str | None,
    typer.Option("--image-size", metavar="WxH", help="Their size instead, such as 5760x4092."),
]
Replace = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


@app.command()
def evaluate(
    found: Annotated[Path, typer.Argument(help="A run, or picks, spots or tracks in any format.")],
    truth: Annotated[Path, typer.Argument(help="The labels, in any format.")],
    within: Annotated[
        str, typer.Option(metavar="LENGTH", help="How close a hit must be: 27px, 50A or 0.8um.")
    ],
    border: Annotated[
        str, typer.Option(metavar="LENGTH", help="Leave out this much of each edge.")
    ] = "0",
    pixel_size: Annotated[
        float | None,
        typer.Option(help="For lengths in A or um, in that unit. Default: the run's."),
    ] = None,
    images: Images = None,
    image_size: ImageSize = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw precision against recall.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    overwrite: Replace = False,
) -> None:
    """Score picks, spots or tracks against labels."""
    from faintly.workflows.evaluate.run import describe, evaluate_files

    result = evaluate_files(
        found,
        truth,
        within=within,
        border=border,
        pixel_size=pixel_size,
        images=images or [],
        image_shape=image_shape(image_size) if image_size else None,
        plot=plot,
        overwrite=overwrite,
    )
    typer.echo(json.dumps(result.summary(), indent=2) if as_json else describe(result))


@app.command()
def convert(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A file, a folder, a quoted glob or a run.")
    ],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help="A file, or a folder for one file an image.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="csv, star, box, cbox, topaz, spider or cryosparc; for tracks, csv, trackmate, "
            "isbi, napari or rois. Default: from OUT's extension.",
        ),
    ] = None,
    scale: Annotated[float, typer.Option(metavar="F", help="Multiply x and y by this.")] = 1.0,
    flip_y: Annotated[
        bool, typer.Option("--flip-y", help="Count y from the other edge, before any scaling.")
    ] = False,
    images: Images = None,
    image_size: ImageSize = None,
    box: Annotated[
        int | None, typer.Option(metavar="PX", help="The size of the boxes in box and cbox files.")
    ] = None,
    pixel_size: Annotated[
        float | None,
        typer.Option(help="µm, for a table in µm, or for TrackMate in place of the movie's own."),
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="Seconds, for a table of times, or for TrackMate.")
    ] = None,
    overwrite: Replace = False,
) -> None:
    """Convert coordinates or tracks between formats."""
    from faintly.workflows.convert.pipeline import Conversion, convert

    how = Conversion(
        to=to,
        scale=scale,
        flip_y=flip_y,
        box_px=box,
        pixel_size_um=pixel_size,
        interval_s=interval,
        images=tuple(images or ()),
        image_shape=image_shape(image_size) if image_size else None,
    )
    typer.echo(as_flags("\n".join(convert(source, target, how, overwrite=overwrite))))
