"""Write a simulated movie, or a study of two groups of animals, with the truth."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.io.atomic import atomic_path, write_text
from faintly.io.images.tiff_writing import write_imagej
from faintly.io.tables.writing import csv_text
from faintly.live.simulation.movies import Scene, SecondLabel, simulate_channels, simulate_movie
from faintly.workflows.resumable import Progress, Result, Slot, process
from faintly.workflows.starting import start_run

PIXEL_SIZE_UM = 0.2
INTERVAL_S = 1.0
_SPREAD_BETWEEN_ANIMALS = 0.1


@dataclass(frozen=True)
class Shot:
    """One movie to simulate. `name` is its path within the output folder."""

    name: str
    scene: Scene
    condition: str = ""
    animal: str = ""
    label: SecondLabel | None = None


def plan_study(scene: Scene, *, animals: int, movies_each: int, slowing: float) -> list[Shot]:
    """Plan controls and slower mutants. The animals' mean speeds vary by 10% within a group."""
    rng, shots = np.random.default_rng([scene.seed, 2]), []
    for condition, pace in (("control", 1.0), ("mutant", 1 - slowing)):
        for number in range(1, animals + 1):
            animal = f"{condition}-{number}"
            own = pace * (1 + _SPREAD_BETWEEN_ANIMALS * rng.standard_normal())
            for movie in range(1, movies_each + 1):
                changed = replace(
                    scene,
                    anterograde_px_frame=scene.anterograde_px_frame * own,
                    retrograde_px_frame=scene.retrograde_px_frame * own,
                    seed=int(rng.integers(2**31)),
                )
                shots.append(Shot(f"movies/{animal}_{movie}.tif", changed, condition, animal))
    return shots


def write_movies(
    folder: Path,
    shots: list[Shot],
    *,
    overwrite: bool = False,
    workers: Workers,
    progress: Progress,
) -> None:
    """Write the movies and truth.csv, and for a study samples.csv."""
    settings = _settings(shots[0]) | {"movies": len(shots), "last": _settings(shots[-1])}
    with start_run(folder, "simulate movie", settings, overwrite=overwrite) as run:
        run.claim(shot.name for shot in shots)
        process(run, shots, _write_movie, workers=workers, progress=progress, stage="Simulating")
        parts = [
            csv_text({"movie": entry.name} | run.arrays(entry), header=index == 0)
            for index, entry in enumerate(run.done)
        ]
        write_text(run.output("truth.csv"), "".join(parts))
        if shots[0].condition:
            sheet = pd.DataFrame(map(vars, shots)).rename(columns={"name": "movie"})
            write_text(run.output("samples.csv"), csv_text(sheet[["movie", "condition", "animal"]]))


def _settings(shot: Shot) -> dict[str, object]:
    """Leave out a drug or a label that is not asked for, as earlier releases did."""
    scene = vars(shot.scene)
    unused = ("drug_frame", "drug_speed_factor") if shot.scene.drug_frame is None else ()
    return {k: v for k, v in scene.items() if k not in unused} | (
        vars(shot.label) if shot.label else {}
    )


def _write_movie(shot: Shot, slot: Slot) -> Result:
    scene = shot.scene
    made = list(simulate_channels(scene, shot.label) if shot.label else [simulate_movie(scene)])
    planes = (one.frames[t : t + 1][0] for t in range(scene.frames) for one in made)
    with atomic_path(slot.folder / shot.name) as path:
        write_imagej(
            path,
            planes,
            pixel_size_um=PIXEL_SIZE_UM,
            interval_s=INTERVAL_S,
            shape=(scene.frames, len(made), *scene.shape),
            dtype=np.uint16,
        )
    truth = made[0].truth
    if shot.label:
        second = made[1].truth.assign(
            channel=2, track=made[1].truth["track"] + truth["track"].nunique()
        )
        truth = pd.concat([truth.assign(channel=1), second])
    truth = truth.round(3)
    return Result({name: truth[name].to_numpy() for name in truth}, files=[shot.name])
