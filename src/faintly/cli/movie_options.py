"""The options of the movie commands."""

from pathlib import Path
from typing import Annotated

import typer

from faintly.cli.options import option

_READING, _DETECTION, _THRESHOLDS = "Reading", "Overrides for detection", "Definitions"

Movies = Annotated[
    list[str],
    typer.Argument(help="Files, folders, quoted globs or a list. A folder of frames is one movie."),
]
TrackRun = Annotated[Path, typer.Argument(help="A folder that faintly track wrote.")]

PixelSize = Annotated[float | None, option("UM", "In µm. Default: the file's, or unknown.")]
Interval = Annotated[
    float | None, option("S", "Seconds between frames. Default: the file's times.")
]
Soma = Annotated[
    str | None,
    option(
        "WHERE",
        "The cell body: left, right, top, bottom, a point X,Y in pixels, "
        "or roi-start for lines drawn from it.",
    ),
]
Axons = Annotated[
    Path | None,
    option(
        "ROIS",
        "ImageJ lines (.roi or .zip), or a folder of them named after the movies. "
        "Default, or with 'none': axons are found.",
    ),
]
Samples = Annotated[
    Path | None,
    option("SHEET", "A sheet with each movie's own soma side or calibration."),
]

Channel = Annotated[str | None, option("NAME", "A name, or a number counted from 1.", _READING)]
Channels = Annotated[
    str | None,
    option("NAME", "A name, or a number from 1. Give two, as 1,2, for both together.", _READING),
]
Kymograph = Annotated[
    bool,
    typer.Option(
        "--kymograph",
        help="Take each image as a kymograph, with time running down.",
        rich_help_panel=_READING,
    ),
]
Position = Annotated[
    int | None, option("N", "The stage position, counted from 1.", _READING, min=1)
]
Plane = Annotated[
    str | None,
    option("Z", "A plane from 1, or max (the default), mean or time.", _READING),
]
Separate = Annotated[
    bool,
    typer.Option(
        "--separate",
        help="Take each numbered image as a movie of its own.",
        rich_help_panel=_READING,
    ),
]

Method = Annotated[str, option("NAME", "auto, rpca-iuwt, iuwt or sef.", _DETECTION)]
Size = Annotated[
    str | None,
    option("LENGTH", "A typical object's length, as 7px or 1.2um.", _DETECTION),
]
Threshold = Annotated[
    float | None, option("N", "The lowest score, in noise deviations.", _DETECTION)
]
MaxStep = Annotated[
    str | None,
    option("LENGTH", "The largest move in a frame, as 10px or 2um.", _DETECTION),
]
NoDrift = Annotated[
    bool, typer.Option("--no-drift", help="Do not correct stage drift.", rich_help_panel=_DETECTION)
]

Motile = Annotated[
    str | None,
    option("LENGTH", "A motile track's least span. Default: 2um, or 10px.", _THRESHOLDS),
]
Pause = Annotated[
    str | None,
    option(
        "SPEED",
        "A pause is slower than this, in um/s or px/frame. Default: 0.1um/s, or the noise.",
        _THRESHOLDS,
    ),
]
Reversal = Annotated[
    str | None,
    option(
        "LENGTH",
        "The least length of the runs on each side of a reversal. Default: 1um, or 5px.",
        _THRESHOLDS,
    ),
]
MinFrames = Annotated[
    int | None,
    option("N", "The shortest run or pause. Default: 3 frames.", _THRESHOLDS),
]
MinDuration = Annotated[
    str | None,
    option("TIME", "The shortest run or pause, as 2s, in place of --min-frames.", _THRESHOLDS),
]
Phases = Annotated[
    str | None,
    option(
        "NAME=START:END,...",
        "Also measure these stretches of time, as before=0:60s,drug=90:300s. 'none' clears them.",
        _THRESHOLDS,
    ),
]
DistanceBin = Annotated[
    str | None,
    option(
        "LENGTH",
        "Also measure in bins of this distance from the cell body, as 50um. 'none' clears it.",
        _THRESHOLDS,
    ),
]
Reach = Annotated[
    str | None,
    option(
        "LENGTH",
        "How far an object may lie from its axon's line. Default: three times its width.",
        _THRESHOLDS,
    ),
]
