"""`faintly detect`, `track` and `measure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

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


@app.command()
def detect(
    context: typer.Context,
    movies: option.Movies,
    output: Output,
    pixel_size: option.PixelSize = None,
    interval: option.Interval = None,
    channel: option.Channels = None,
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
    kymograph: option.Kymograph = False,
    channel: option.Channels = None,
    position: option.Position = None,
    z: option.Plane = None,
    separate: option.Separate = False,
    motile: option.Motile = None,
    pause: option.Pause = None,
    reversal: option.Reversal = None,
    min_frames: option.MinFrames = None,
    min_duration: option.MinDuration = None,
    reach: option.Reach = None,
    phases: option.Phases = None,
    distance_bin: option.DistanceBin = None,
    method: option.Method = "auto",
    size: option.Size = None,
    threshold: option.Threshold = None,
    max_step: option.MaxStep = None,
    no_drift: option.NoDrift = False,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Track the objects in each movie or kymograph, draw kymographs and measure transport.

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
    min_duration: option.MinDuration = None,
    reach: option.Reach = None,
    phases: option.Phases = None,
    distance_bin: option.DistanceBin = None,
    jobs: Jobs = None,
) -> None:
    """Measure a run's stored tracks again, changing only what is given here."""
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.workflows.track.run import measure_run

        table = measure_run(run, _measuring(context.params), workers=workers, progress=progress)
        progress.note(_summary(table, run, link=True))


def _run(typed: dict[str, Any], *, link: bool) -> None:
    size, max_step = (
        None if typed.get(name) is None else Length.parse(typed[name], bare_unit="um")
        for name in ("size", "max_step")
    )
    settings = TrackSettings(
        typed["method"], size, typed["threshold"], max_step, correct_drift=not typed["no_drift"]
    )
    with start_workers(typed["jobs"], typed["scheduler"]) as workers, show_progress() as progress:
        from faintly.store.movie_run import Reading
        from faintly.workflows.track.run import movie_run

        table = movie_run(
            typed["movies"],
            Path(typed["output"]),
            link=link,
            settings=settings,
            reading=Reading(**{name: typed[name] for name in vars(Reading()) if name in typed}),
            options=_measuring(typed),
            separate=typed["separate"],
            overwrite=typed["overwrite"],
            workers=workers,
            progress=progress,
        )
        progress.note(_summary(table, typed["output"], link=link))


def _measuring(typed: dict[str, Any]) -> "MeasuringOptions":
    from faintly.model.transport import Definitions, parse_soma
    from faintly.store.movie_run import Given
    from faintly.workflows.track.measuring_options import MeasuringOptions

    axons, samples = (Path(typed[n]) if typed.get(n) else None for n in ("axons", "samples"))
    given = Given(parse_soma(typed.get("soma")), typed["pixel_size"], typed["interval"])
    thresholds = {name: typed.get(name) for name in Definitions.OPTIONS}
    return MeasuringOptions(given, thresholds, axons, samples)


def _summary(table: Any, folder: Path, *, link: bool) -> str:
    """Give the doubts, then what was found in each channel."""
    from faintly.report.movies import by_channel, doubts

    done = table[table["status"] == "ok"]
    finished, given = done["movie"].nunique(), table["movie"].nunique()
    movies = f"{finished} of " * (finished < given) + counted(given, "movie")
    if done.empty:
        return f"{movies} done."
    lines = [f"Doubt: {doubt}" for doubt in doubts(done)]
    for channel, rows in by_channel(done).items():
        found = _tracked(rows) if link else counted(int(rows["spots"].sum()), "spot")
        lines.append(f"{movies}{channel and f', channel {channel}'}: {found}.")
    return "\n".join(lines) + f" The results are in {folder}."


def _tracked(rows: Any) -> str:
    tracks, axons = (int(rows[column].sum()) for column in ("tracks", "axons"))
    found = f"{counted(tracks, 'track')} on {counted(axons, 'axon')}"
    if rows["motile_fraction"].notna().any():
        found += f", {rows['motile_fraction'].mean():.0%} motile"
    if "cotransport_fraction" in rows and rows["cotransport_fraction"].notna().any():
        share, chance = rows[["cotransport_fraction", "cotransport_chance"]].mean()
        found += f", {share:.0%} of those with the other channel ({chance:.0%} by chance)"
    if left_out := int(rows["tracks_left_out"].sum()):
        found += f"; {left_out:,} more, on no axon, left out of the measures"
    return found
