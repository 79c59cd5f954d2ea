"""Both jobs on simulated data, scored against its truth."""

from pathlib import Path

import pandas as pd

from faintly.batch import Workers
from faintly.cryo.simulation.micrographs import Specimen
from faintly.io.atomic import write_bytes
from faintly.live.simulation.movies import Scene
from faintly.report.pick_picture import picks_png
from faintly.store.movie_run import Given
from faintly.store.pick_run import load_candidates
from faintly.store.run import Run
from faintly.workflows.compare.run import compare_run
from faintly.workflows.evaluate.pipeline import evaluate
from faintly.workflows.pick.options import PickOptions
from faintly.workflows.pick.run import PickRequest, pick_run
from faintly.workflows.resumable import Progress
from faintly.workflows.simulate.micrographs import simulate_micrographs
from faintly.workflows.simulate.movies import plan_study, write_movies
from faintly.workflows.track.measuring_options import MeasuringOptions
from faintly.workflows.track.run import movie_run

_SPECIMEN = Specimen(shape=(1024, 1024), diameter_px=56, contrast=0.9, crowding=0.3)
_MICROGRAPHS = 6
_SCENE = Scene(shape=(96, 400), frames=40, axons=3, objects=27)
_SLOWING = 0.35
_WITHIN_PX = 4


def run_demo(folder: Path, *, workers: Workers, progress: Progress) -> None:
    progress.note("1. Picking simulated cryo-EM micrographs, with no diameter given")
    _picking(folder / "micrographs", folder / "picks", workers, progress)
    progress.note("\n2. Tracking mitochondria in a simulated study of two groups")
    _study(folder / "study", folder / "tracks", workers, progress)
    pictures = ("picks/picks.png", "picks/report.html", "tracks/report.html", "tracks/kymographs")
    progress.note("\nTo see the results, open")
    for name in (*pictures, "tracks/comparison/figure.png"):
        progress.note(f"  {folder / name}")


def _picking(data: Path, run: Path, workers: Workers, progress: Progress) -> None:
    simulate_micrographs(
        data,
        _SPECIMEN,
        count=_MICROGRAPHS,
        ice_blobs=3,
        carbon_share=0.5,
        workers=workers,
        progress=progress,
    )
    request = PickRequest([str(data / "micrographs.star")], run, PickOptions())
    pick_run(request, workers=workers, progress=progress)
    diameter_px = _SPECIMEN.diameter_px
    scores = evaluate(run, data / "truth.csv", within_px=diameter_px / 4, border_px=diameter_px)
    progress.note(
        f"Against the truth: precision {scores.precision:.2f}, recall {scores.recall:.2f}, "
        f"average precision {scores.average_precision:.2f}."
    )
    stored = Run.open(run)
    first = min(stored.done, key=lambda entry: entry.name)
    write_bytes(run / "picks.png", picks_png(load_candidates(stored, first), bright=False))


def _study(data: Path, run: Path, workers: Workers, progress: Progress) -> None:
    """Simulate six controls and six slower mutants in `data`, then track and compare in `run`."""
    shots = plan_study(_SCENE, animals=6, movies_each=2, slowing=_SLOWING)
    write_movies(data, shots, workers=workers, progress=progress)
    options = MeasuringOptions(Given(soma="left"))
    movie_run([data / "movies"], run, options=options, workers=workers, progress=progress)
    found, truth = (pd.read_csv(path) for path in (run / "tracks.csv", data / "truth.csv"))
    scores = evaluate(found, truth, within_px=_WITHIN_PX)
    progress.note(
        f"Tracked {len(shots)} movies: detection F1 {scores.f1:.2f} and identity F1 "
        f"{scores.idf1:.2f}, within {_WITHIN_PX} px. The mutants were made {_SLOWING:.0%} slower."
    )
    compare_run(run, data / "samples.csv", progress=progress)
