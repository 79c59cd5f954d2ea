"""`faintly pick`."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from faintly.cli.options import RUNNING, Jobs, Output, Overwrite, Scheduler, option, start_workers
from faintly.cli.progress import show_progress
from faintly.errors import UsageError
from faintly.model.length import Length

app = typer.Typer()

RELION_JOB = "RELION job"
Method = Literal[
    "auto", "doglfc", "doglfc-affinity", "template", "dog", "doglfc-centred", "doglfc-template"
]
_LEARN, _OVERRIDE = "What to look for", "Overrides, rarely needed"


@app.command()
def pick(
    context: typer.Context,
    micrographs: Annotated[
        list[str],
        typer.Argument(
            help="Files, folders, quoted globs, a text list or a micrographs STAR file. "
            "CTFFIND's text files may be among them."
        ),
    ],
    output: Output,
    diameter: Annotated[
        str | None,
        option("LENGTH", "Particle size: 200A, 108px or 180:220A. Left out, it is estimated."),
    ] = None,
    pixel_size: Annotated[
        float | None, option("ANGSTROMS", "Takes the place of the STAR file's or the header's.")
    ] = None,
    bright: Annotated[
        bool, option(None, "Particles are lighter than the background (stain).", None, "--bright")
    ] = False,
    max_ctf_resolution: Annotated[
        float | None, option("ANGSTROMS", "Skip micrographs whose CTF fit is worse than this.")
    ] = None,
    method: Annotated[
        Method, option(None, "auto learns the particle's views, and masks junk.", _LEARN)
    ] = "auto",
    examples: Annotated[
        Path | None, option("PICKS", "Good picks to learn from, in any coordinate format.", _LEARN)
    ] = None,
    examples_complete: Annotated[
        bool,
        option(
            None, "The examples' micrographs are fully labelled.", _LEARN, "--examples-complete"
        ),
    ] = False,
    references: Annotated[
        Path | None, option("STACK_OR_MAP", "2D images, class_averages.star or a map.", _LEARN)
    ] = None,
    model: Annotated[
        Path | None, option("FILE", "Apply an earlier run, or its model.json.", _LEARN)
    ] = None,
    threshold: Annotated[
        float | None, option("SCORE", "The lowest score to keep.", _OVERRIDE)
    ] = None,
    max_picks: Annotated[
        int | None, option("N", "The most picks to keep in a micrograph.", _OVERRIDE)
    ] = None,
    overlap: Annotated[
        float | None, option("FRACTION", "How far two picks may overlap.", _OVERRIDE)
    ] = None,
    filter_scale: Annotated[
        float | None, option("FACTOR", "The width of the DoG filter.", _OVERRIDE)
    ] = None,
    watch: Annotated[
        bool, option(None, "Pick micrographs as they arrive, until Ctrl-C.", RUNNING, "--watch")
    ] = False,
    stop_after_idle: Annotated[
        float | None, option("SECONDS", "End --watch once nothing arrives for this long.", RUNNING)
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Pick particles in cryo-EM micrographs. The same command again does only what is missing."""
    if stop_after_idle is not None and not 0 < stop_after_idle < math.inf:
        raise UsageError(f"--stop-after-idle must be above zero, not {stop_after_idle:g}.")
    if stop_after_idle is not None and not watch:
        raise UsageError("--stop-after-idle does not apply without --watch.")
    size = None if diameter is None else Length.parse(diameter, bare_unit="A")
    with start_workers(jobs, scheduler) as workers, show_progress() as progress:
        from faintly.model.picking import PickSettings
        from faintly.workflows.pick.options import PickOptions
        from faintly.workflows.pick.run import PickRequest, pick_run

        settings = PickSettings(method, size, bright, threshold, max_picks, overlap, filter_scale)
        options = PickOptions(
            settings, pixel_size, max_ctf_resolution, references, model, examples, examples_complete
        )
        request = PickRequest(micrographs, output, options, overwrite, context.obj == RELION_JOB)
        if watch:
            from faintly.workflows.pick.watching import watch_run

            with _terminating_like_ctrl_c():
                progress.failures &= watch_run(
                    request, workers=workers, progress=progress, idle_limit_s=stop_after_idle
                )
        else:
            pick_run(request, workers=workers, progress=progress)


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    """Being stopped is how watching ends, so `kill` and `scancel` get finished tables too."""
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(stop, signal.default_int_handler) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, earlier, strict=True):
            signal.signal(stop, handler)
