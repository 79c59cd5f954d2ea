"""The demo's study of two groups, from simulated movies to the figure."""

from pathlib import Path

import pandas as pd

from faintly.batch import Workers
from faintly.live.simulation import Scene
from faintly.workflows.comparison_run import compare_run
from faintly.workflows.evaluation import evaluate
from faintly.workflows.measuring_options import MeasuringOptions
from faintly.workflows.movie_run import movie_run
from faintly.workflows.movie_simulation import plan_study, write_movies
from faintly.workflows.resumable import Progress
from faintly.workflows.stored_movies import Given

_SCENE = Scene(shape=(96, 400), frames=40, axons=3, objects=27)
_SLOWING = 0.35
_WITHIN_PX = 4


def demo_study(data: Path, run: Path, *, workers: Workers, progress: Progress) -> None:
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
