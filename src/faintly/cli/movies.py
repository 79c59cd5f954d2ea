"""`faintly detect`, `track`, `measure` and `compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faintly.cli import movie_options as option
from faintly.cli.options import Jobs, Output, Overwrite, Scheduler, start_workers
from faintly.cli.progress import show_progress
from faintly.model.length import Length
from faintly.model.tracking import TrackSettings
from faintly.model.words import counted

if TYPE_CHECKING:
    from faintly.workflows.track.measuring_options import MeasuringOptions

app = typer.Typer()

_THRESHOLDS = ("motile", "pause", "reversal", "min_frames", "reach")


@app.command()
def detect(
    context: typer.Context,
    movies: option.Movies,
    output: Output,
    pixel_size: option.PixelSize = None,
    interval: option.Interval = None,
    channel: option.Channel = None,
    position: option.Position = None,
    z: option.Plane = None,
    separate: option.Separate = False,
    method: option.Method = "auto",
    size: option.Size = None,
    threshold: option.Threshold = None,
    no_drift: option.NoDrift = False,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Find the still and the moving objects in every frame of each movie."""
    _run(context.params, link=False)


@app.command()
def track(
    context: typer.Context,
    movies: option.Movies,
    output: Output,
    pixel_size: option.PixelSize = None,
    interval: option.Interval = None,
    soma: option.Soma = None,
    axons: option.Axons = None,
    samples: option.Samples = None,
    channel: option.Channel = None,
    position: option.Position = None,
    z: option.Plane = None,
    separate: option.Separate = False,
    motile: option.Motile = None,
    pause: option.Pause = None,
    reversal: option.Reversal = None,
    min_frames: option.MinFrames = None,
    reach: option.Reach = None,
    method: option.Method = "auto",
    size: option.Size = None,
    threshold: option.Threshold = None,
    max_step: option.MaxStep = None,
    no_drift: option.NoDrift = False,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Track the objects in each movie, draw kymographs and measure transport.

    In place of movies, give tracks made elsewhere (TrackMate or ISBI XML, or CSV) to measure them.
    """
    _run(context.params, link=True)


@app.command()
def measure(
    context: typer.Context,
    run: option.TrackRun,
    pixel_size: option.PixelSize = None,
    interval: option.Interval = None,
    soma: option.Soma = None,
    axons: option.Axons = None,
    samples: option.Samples = None,
    motile: option.Motile = None,
    pause: option.Pause = None,
    reversal: option.Reversal = None,
    min_frames: option.MinFrames = None,
    reach: option.Reach = None,
    jobs: Jobs = None,
) -> None:
    """Measure a run's stored tracks again, changing only what is given here."""
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.workflows.track.run import measure_run

        table = measure_run(run, _measuring(context.params), workers=workers, progress=progress)
        progress.note(_summary(table, run, link=True))


@app.command()
def compare(
    context: typer.Context,
    run: option.TrackRun,
    samples: Annotated[
        Path,
        typer.Option(
            metavar="SHEET",
            help="CSV or xlsx: movie, condition, animal; perhaps soma, pixel_size_um, interval_s.",
        ),
    ],
    control: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare the others with this. Default: every pair."),
    ] = None,
    primary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEASURE",
            help="A measure that the study set out to test; repeat it for more. "
            "Default: motile_fraction and the speed in each direction.",
        ),
    ] = None,
    name: Annotated[
        str, typer.Option(metavar="FOLDER", help="The folder in the run for the results.")
    ] = "comparison",
    pixel_size: option.PixelSize = None,
    interval: option.Interval = None,
    soma: option.Soma = None,
    motile: option.Motile = None,
    pause: option.Pause = None,
    reversal: option.Reversal = None,
    min_frames: option.MinFrames = None,
    reach: option.Reach = None,
) -> None:
    """Compare conditions, with the animal as the unit: statistics, a figure and its methods."""
    with show_progress() as progress:
        from faintly.workflows.compare.run import compare_run

        compare_run(
            run,
            samples,
            name=name,
            control=control,
            primary=primary,
            soma=soma,
            pixel_size_um=pixel_size,
            interval_s=interval,
            progress=progress,
            **{threshold: context.params[threshold] for threshold in _THRESHOLDS},
        )


def _run(typed: dict[str, Any], *, link: bool) -> None:
    size, max_step = (
        None if typed.get(name) is None else Length.parse(typed[name], bare_unit="um")
        for name in ("size", "max_step")
    )
    settings = TrackSettings(
        typed["method"], size, typed["threshold"], max_step, correct_drift=not typed["no_drift"]
    )
    with start_workers(typed["jobs"], typed["scheduler"]) as workers, show_progress() as progress:
        from faintly.workflows.track.run import movie_run

        table = movie_run(
            typed["movies"],
            Path(typed["output"]),
            link=link,
            settings=settings,
            reading={name: typed[name] for name in ("channel", "position", "z")},
            options=_measuring(typed),
            separate=typed["separate"],
            overwrite=typed["overwrite"],
            workers=workers,
            progress=progress,
        )
        progress.note(_summary(table, typed["output"], link=link))


def _measuring(typed: dict[str, Any]) -> "MeasuringOptions":
    from faintly.workflows.track.measuring_options import MeasuringOptions
    from faintly.workflows.track.stored_movies import Given

    soma = typed.get("soma")
    axons, samples = (Path(typed[n]) if typed.get(n) else None for n in ("axons", "samples"))
    given = Given(soma and soma.lower(), typed["pixel_size"], typed["interval"])
    return MeasuringOptions(given, {name: typed.get(name) for name in _THRESHOLDS}, axons, samples)


def _summary(table: Any, folder: Path, *, link: bool) -> str:
    done = table[table["status"] == "ok"]
    movies = f"{len(done)} of " * (len(done) < len(table)) + counted(len(table), "movie")
    if done.empty:
        return f"{movies} done."
    found = counted(int(done["spots"].sum()), "spot")
    if link:
        tracks, axons = (int(done[column].sum()) for column in ("tracks", "axons"))
        found = f"{counted(tracks, 'track')} on {counted(axons, 'axon')}"
        if done["motile_fraction"].notna().any():
            found += f", {done['motile_fraction'].mean():.0%} motile"
        if left_out := int(done["tracks_left_out"].sum()):
            found += f"; {left_out:,} more, on no axon, left out of the measures"
    return f"{movies}: {found}. The results are in {folder}."
