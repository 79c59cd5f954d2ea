"""`faintly simulate movie`."""

import math
from dataclasses import replace
from typing import Annotated

import typer

from faintly.cli.options import Jobs, Output, Overwrite, start_workers
from faintly.cli.progress import show_progress
from faintly.errors import UsageError

_STUDY = "A study of two groups"
_MOST_POSITIONS = 20_000_000


def movie(
    context: typer.Context,
    output: Output,
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="Frames, 1 s apart.")] = 60,
    width: Annotated[int, typer.Option(min=32, max=8192, help="In pixels of 0.2 µm.")] = 600,
    height: Annotated[int, typer.Option(min=32, max=8192, help="In pixels.")] = 280,
    axons: Annotated[int, typer.Option(min=0, max=500, help="Axons in the field.")] = 7,
    objects: Annotated[int, typer.Option(min=0, help="Objects in the field at a time.")] = 84,
    angle: Annotated[
        float, typer.Option(min=-360, max=360, help="In degrees. At 0 the soma is on the left.")
    ] = 0,
    size: Annotated[float, typer.Option(min=1, max=100, help="Objects' length in pixels.")] = 7,
    brightness: Annotated[
        float, typer.Option(min=0, max=10_000, help="Photons at a typical peak; 25 is dim.")
    ] = 57,
    motile: Annotated[float, typer.Option(min=0, max=1, help="The share that moves.")] = 0.4,
    anterograde: Annotated[float, typer.Option(min=0, max=10, help="Speed in µm/s.")] = 0.7,
    retrograde: Annotated[float, typer.Option(min=0, max=10, help="Speed in µm/s.")] = 0.56,
    drift: Annotated[float, typer.Option(min=0, max=5, help="In pixels a frame.")] = 0,
    bleaching: Annotated[float, typer.Option(min=0, max=1, help="Light lost each frame.")] = 0.003,
    read_noise: Annotated[float, typer.Option(min=0, max=1000, help="In counts.")] = 2,
    shared: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Add a dimmer channel, which labels this share too."),
    ] = None,
    drug_frame: Annotated[
        int | None, typer.Option(min=0, help="Halve every speed from this frame on.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same data.")] = 0,
    animals: Annotated[
        int | None,
        typer.Option(min=1, max=100, help="Controls, and as many mutants.", rich_help_panel=_STUDY),
    ] = None,
    movies_each: Annotated[
        int | None,
        typer.Option(min=1, max=100, help="For each animal. Default: 2.", rich_help_panel=_STUDY),
    ] = None,
    slowing: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="In the mutants. Default: 0.25.", rich_help_panel=_STUDY),
    ] = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a movie of mitochondria in axons, or a study of two groups, with truth.csv."""
    if any(isinstance(value, float) and math.isnan(value) for value in context.params.values()):
        raise UsageError("An option is given as nan, which is not a number.")
    if animals is None and (movies_each, slowing) != (None, None):
        raise UsageError("--movies-each and --slowing apply only with --animals.")
    if frames * objects > _MOST_POSITIONS or frames * drift > 4000:
        raise UsageError(
            f"--frames times --objects may be {_MOST_POSITIONS:,} at most, "
            "and the whole drift 4000 px."
        )
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.live.simulation.movies import Scene, SecondLabel
        from faintly.workflows.simulate import movies as simulation

        per_um_s = simulation.INTERVAL_S / simulation.PIXEL_SIZE_UM
        scene = Scene(
            shape=(height, width),
            frames=frames,
            axons=axons,
            objects=objects,
            angle_deg=angle,
            size_px=size,
            width_px=max(3.3, size / 5),
            photons=(0.44 * brightness, 1.56 * brightness),
            motile_fraction=motile,
            anterograde_px_frame=anterograde * per_um_s,
            retrograde_px_frame=retrograde * per_um_s,
            drift_px_frame=(0.8 * drift, 0.6 * drift),
            bleaching_per_frame=bleaching,
            read_noise=read_noise,
            drug_frame=drug_frame,
            seed=seed,
        )
        shots, made = [simulation.Shot("movie.tif", scene)], "movie.tif and truth.csv"
        if animals:
            slowing = 0.25 if slowing is None else slowing
            shots = simulation.plan_study(
                scene, animals=animals, movies_each=movies_each or 2, slowing=slowing
            )
            made = f"{len(shots)} movies, samples.csv and truth.csv"
        if shared is not None:
            shots = [replace(shot, label=SecondLabel(shared)) for shot in shots]
        simulation.write_movies(
            output, shots, overwrite=overwrite, workers=workers, progress=progress
        )
        progress.note(f"{made} are in {output}.")
