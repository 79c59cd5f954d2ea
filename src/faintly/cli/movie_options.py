"""The options of the movie commands."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(name: str, metavar: str, text: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, **more)


_READING, _DETECTION, _THRESHOLDS = "Reading", "Overrides for detection", "Definitions"

Movies = Annotated[
    list[str],
    typer.Argument(help="Files, folders, quoted globs or a list. A folder of frames is one movie."),
]
TrackRun = Annotated[Path, typer.Argument(help="A folder that faintly track wrote.")]

PixelSize = Annotated[
    float | None, _option("--pixel-size", "UM", "In µm. Default: the file's, or unknown.")
]
Interval = Annotated[
    float | None, _option("--interval", "S", "Seconds between frames. Default: the file's times.")
]
Soma = Annotated[
    str | None,
    _option(
        "--soma",
        "SIDE",
        "Where the cell body is: left, right, top, bottom, or roi-start for lines drawn from it.",
    ),
]
Axons = Annotated[
    Path | None,
    _option(
        "--axons",
        "ROIS",
        "ImageJ lines (.roi or .zip), or a folder of them named after the movies. "
        "Default: axons are found.",
    ),
]
Samples = Annotated[
    Path | None,
    _option("--samples", "SHEET", "A sheet with each movie's own soma side or calibration."),
]

Channel = Annotated[
    str | None, _option("--channel", "NAME", "A name, or a number counted from 1.", _READING)
]
Position = Annotated[
    int | None, _option("--position", "N", "The stage position, counted from 1.", _READING, min=1)
]
Plane = Annotated[
    str | None,
    _option("--z", "Z", "A plane from 1, or max (the default), mean or time.", _READING),
]
Separate = Annotated[
    bool,
    typer.Option(
        "--separate",
        help="Take each numbered image as a movie of its own.",
        rich_help_panel=_READING,
    ),
]

Method = Annotated[str, _option("--method", "NAME", "auto, rpca-iuwt, iuwt or sef.", _DETECTION)]
Size = Annotated[
    str | None,
    _option("--size", "LENGTH", "A typical object's length, as 7px or 1.2um.", _DETECTION),
]
Threshold = Annotated[
    float | None, _option("--threshold", "N", "The lowest score, in noise deviations.", _DETECTION)
]
MaxStep = Annotated[
    str | None,
    _option("--max-step", "LENGTH", "The largest move in a frame, as 10px or 2um.", _DETECTION),
]
NoDrift = Annotated[
    bool, typer.Option("--no-drift", help="Do not correct stage drift.", rich_help_panel=_DETECTION)
]

Motile = Annotated[
    str | None,
    _option(
        "--motile", "LENGTH", "A motile track's least span. Default: 2um, or 10px.", _THRESHOLDS
    ),
]
Pause = Annotated[
    str | None,
    _option(
        "--pause",
        "SPEED",
        "A pause is slower than this, in um/s or px/frame. Default: 0.1um/s, or the noise.",
        _THRESHOLDS,
    ),
]
Reversal = Annotated[
    str | None,
    _option(
        "--reversal",
        "LENGTH",
        "The least length of the runs on each side of a reversal. Default: 1um, or 5px.",
        _THRESHOLDS,
    ),
]
MinFrames = Annotated[
    int | None,
    _option("--min-frames", "N", "The shortest run or pause. Default: 3 frames.", _THRESHOLDS),
]
Reach = Annotated[
    str | None,
    _option(
        "--reach",
        "LENGTH",
        "How far an object may lie from its axon's line. Default: three times its width.",
        _THRESHOLDS,
    ),
]
