"""Tracking real movies and kymographs, scored against model-labelled traces."""

import json
from itertools import product

import numpy as np
import pandas as pd
from harness import DATA, goal, main

import faintly

GOALS = {
    "axon-mitochondria": 0.90,
    "axon-vesicles": 0.90,
    "sparse-1": 0.95,
    "kymo-a2a1": 0.97,
    "kymo-b1a1": 0.95,
    "kymo-c1a1": 0.95,
    "kymo-d2a1": 0.93,
    "kymo-mitochondria": 0.80,
}
NOTHING_MOVES = "kymo-a1a1"


def pixels(name, data=DATA):
    """Return a traced movie as (t, y, x), or a kymograph as (t, x)."""
    folder = data / "live" / "traced" / name
    paths = [folder / "kymograph.tif", folder / "movie.tif", data / "live" / name / "frames"]
    return np.squeeze(faintly.read_movie(next(path for path in paths if path.exists())).frames[:])


def track(images):
    return faintly.track(images, kymograph=images.ndim == 2)


def with_spans(tracks, span_px):
    places = tracks.groupby("track")[["x", "y"]]
    extent = places.transform("max") - places.transform("min")
    return tracks.assign(moves=np.hypot(extent["x"], extent["y"]) >= span_px)


def score(tracks, folder):
    """Return the shares that docs/benchmarks.md defines: followed, true, F and still."""
    rule = json.loads((folder / "scoring.json").read_text())
    traced = with_spans(pd.read_csv(folder / "tracks.csv"), rule["mover_span_px"])
    found = with_spans(tracks.reset_index(drop=True), rule["mover_span_px"])
    traced["rests"] = traced["track"].map(traced["track"].value_counts()) < 0.9 * rule["frames"]
    near = found.reset_index().merge(traced, on="frame", suffixes=("_found", ""))
    near = near.query(f"(x - x_found) ** 2 + (y - y_found) ** 2 <= {rule['within_px'] ** 2}")

    shared = near[near["sure"] == 1].value_counts(["moves", "track", "track_found"])
    best = shared.groupby(["moves", "track"]).max().groupby("moves").sum()
    followed = best.div(traced[traced["sure"] == 1].value_counts("moves"), fill_value=0)

    on_mover = found.index.isin(near.loc[near["moves"], "index"])
    excused = found.index.isin(near.loc[near["rests"], "index"])
    for box in pd.read_csv(folder / "ignore.csv").to_dict("records"):
        sides = [
            found[axis].between(box[f"{axis}0"], box[f"{axis}1"]) for axis in ("frame", "x", "y")
        ]
        excused |= np.all(sides, axis=0)
    true = pd.Series(on_mover)[found["moves"] & (on_mover | ~excused)].mean()
    movers = followed.get(True, np.nan)
    f = 2 * movers * true / (movers + true) if movers > 0 else 0.0
    return {"followed": movers, "true": true, "F": f, "still": followed.get(False, np.nan)}


def accuracy(folder, quick):
    rows = {}
    for name in [*GOALS, NOTHING_MOVES][-2 if quick else 0 :]:
        images = pixels(name)
        tracks = track(images)
        rows[name] = score(tracks, DATA / "live" / "traced" / name)
        if name == NOTHING_MOVES:
            motile = faintly.transport(tracks, movie=images, kymograph=True).tracks["motile"].sum()
            goal(f"{name}: motile tracks", motile, at_most=0)
        else:
            goal(f"{name}: F", rows[name]["F"], at_least=GOALS[name])
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string())
    goal("still objects followed, mean", table["still"].mean(), at_least=0.9)


def measures(images):
    row = faintly.transport(track(images), movie=images, kymograph=images.ndim == 2).movie.iloc[0]
    return row["motile_fraction"], row["run_length_px"]


def mirrored(folder, quick):
    """The mean F with space, time or both reversed too, as one join can move a score by 0.08."""
    for name in list(GOALS)[-1 if quick else 0 :]:
        images, scores = pixels(name), []
        for time, space in product((1, -1), repeat=2):
            tracks = track(images[::time, ..., ::space])
            for column, step, size in (
                ("frame", time, len(images)),
                ("x", space, images.shape[-1]),
            ):
                tracks[column] = tracks[column] if step > 0 else size - 1 - tracks[column]
            scores.append(score(tracks, DATA / "live" / "traced" / name)["F"])
        print(f"{name}: {np.mean(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}")


def backwards(folder, quick):
    """Play each movie backwards: its measures should stay the same."""
    movies = {name: pixels(name) for name in list(GOALS)[: 1 if quick else 3]}
    if not quick:
        movies["forked"] = faintly.read_movie(DATA / "live" / "untraced" / "forked.tif").frames[:]
    for name, images in movies.items():
        (motile, run_px), (motile_back, run_back_px) = measures(images), measures(images[::-1])
        print(f"{name}: motile {motile:.3f} and {motile_back:.3f}", end="; ")
        print(f"runs of {run_px:.1f} and {run_back_px:.1f} px")
        goal(f"{name}: change of the motile fraction", abs(motile - motile_back), at_most=0.03)
        goal(f"{name}: change of the run length", abs(run_back_px / run_px - 1), at_most=0.1)


if __name__ == "__main__":
    main(accuracy, mirrored, backwards)
