"""`faintly simulate`: data whose truth is known."""

from pathlib import Path
from typing import Annotated

import typer

from faintly.cli.options import Jobs, Output, Overwrite, image_shape, start_workers
from faintly.cli.progress import show_progress
from faintly.cli.simulate_movie import movie
from faintly.errors import UsageError
from faintly.model.length import Length

app = typer.Typer()
simulate = typer.Typer(no_args_is_help=True, help="Make micrographs or a movie with known truth.")
app.add_typer(simulate, name="simulate")

_LONGEST_SIDE_PX = 12_000


@simulate.command()
def micrographs(
    output: Output,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Micrographs to make.")] = 6,
    size: Annotated[str, typer.Option(help="Pixels, as 4096 or 5760x4092.")] = "1024",
    diameter: Annotated[
        str | None, typer.Option(help="Such as 200px or 250A. Default: 64px, or the map's own.")
    ] = None,
    pixel_size: Annotated[
        float | None,
        typer.Option(min=0.01, max=100, help="In Å. Default: the map's, or 200 Å a particle."),
    ] = None,
    map_path: Annotated[
        Path | None, typer.Option("--map", help="A 3D map to project, not the built-in shape.")
    ] = None,
    contrast: Annotated[
        float, typer.Option(help="2 is plain, 1 usual and 0.5 barely visible.")
    ] = 1.0,
    crowding: Annotated[float, typer.Option(help="Share of the ice that particles cover.")] = 0.25,
    defocus: Annotated[
        str, typer.Option(help="In µm. Micrographs take these in turn.")
    ] = "2,1.2,3,0.8,2.5,1.6",
    ice: Annotated[int, typer.Option(min=0, max=200, help="Ice blobs in each micrograph.")] = 2,
    carbon: Annotated[
        float, typer.Option(min=0, max=1, help="Share of the micrographs with a carbon edge.")
    ] = 0.3,
    empty: Annotated[int, typer.Option(min=0, help="How many have no particles.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same data.")] = 0,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Make cryo-EM micrographs, with micrographs.star, truth.csv and masks of their junk."""
    shape, defocus_um = image_shape(size), _defoci(defocus)
    if max(shape) > _LONGEST_SIDE_PX:
        raise UsageError(f"--size may be up to {_LONGEST_SIDE_PX} a side, not {size}.")
    length = Length.parse(diameter, bare_unit="A") if diameter else None
    with start_workers(jobs) as workers, show_progress() as progress:
        from faintly.cryo.simulation.micrographs import Specimen
        from faintly.workflows.simulate.micrographs import simulate_micrographs, sized_particle

        volume, diameter_px, pixel_a = sized_particle(map_path, length, pixel_size)
        specimen = Specimen(
            shape, diameter_px, pixel_a, volume, contrast, crowding, defocus_um, seed
        )
        particles = simulate_micrographs(
            output,
            specimen,
            count=count,
            empty=empty,
            ice_blobs=ice,
            carbon_share=carbon,
            overwrite=overwrite,
            workers=workers,
            progress=progress,
        )
        progress.note(
            f"{count} micrographs in {output}, with {particles} particles of {diameter_px:.0f}px "
            f"({diameter_px * specimen.pixel_a:.0f}A). The truth is in {output / 'truth.csv'}."
        )


simulate.command()(movie)


def _defoci(text: str) -> tuple[float, ...]:
    try:
        defocus_um = tuple(map(float, text.split(",")))
    except ValueError:
        defocus_um = ()
    if not defocus_um or not all(0 <= value <= 20 for value in defocus_um):
        raise UsageError(f"--defocus '{text}' must list values from 0 to 20 µm, such as 0.8,1.5,3.")
    return defocus_um
