"""faintly evaluate and faintly convert."""

import json
from pathlib import Path
from typing import Annotated

import typer

from faintly.cli.options import image_shape
from faintly.errors import UsageError

app = typer.Typer()

Images = Annotated[
    list[str] | None,
    typer.Option(
        "--images",
        metavar="PATH",
        help="The images (a folder, quoted glob, list or STAR file), where their size is needed.",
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
    from faintly.io.atomic import write_bytes
    from faintly.io.files import check_new
    from faintly.workflows.evaluate.pipeline import evaluate
    from faintly.workflows.evaluate.summary import describe, distances_px

    if plot is not None:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise UsageError(f"{plot}: a plot's name must end in .png, .svg or .pdf.")
        check_new(plot, [], overwrite=overwrite)
    elif overwrite:
        raise UsageError("--overwrite applies only with --plot.")
    within_px, border_px = distances_px([within, border], found, pixel_size)
    result = evaluate(
        found,
        truth,
        within_px=within_px,
        border_px=border_px,
        images=_image_paths(images),
        image_shape=image_shape(image_size) if image_size else None,
    )
    if plot is not None:
        from faintly.report.precision_recall import draw_precision_recall

        kind = plot.suffix.lower()[1:]
        write_bytes(
            plot, draw_precision_recall(result.curve, result.precision, result.recall, kind)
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
            help="csv, star, box, cbox, topaz or spider; for tracks, csv, trackmate, isbi, napari "
            "or rois. Default: from OUT's extension.",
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
        float | None, typer.Option(help="µm, for TrackMate. Default: the run's.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="Seconds, for TrackMate. Default: the run's.")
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
        images=_image_paths(images),
        image_shape=image_shape(image_size) if image_size else None,
    )
    typer.echo("\n".join(convert(source, target, how, overwrite=overwrite)))


def _image_paths(images: list[str] | None) -> tuple[Path, ...]:
    from faintly.io.inputs import micrograph_sources

    return tuple(source.path for source in micrograph_sources(images or []))
