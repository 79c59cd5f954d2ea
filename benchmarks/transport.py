"""How true the measures of transport are, how well comparisons work, and what measuring costs."""

import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness import DATA, FAINTLY, goal, main, measure

import faintly
from faintly.batch import Workers
from faintly.live.pipeline import analyse_movie
from faintly.live.simulation.movies import Scene, simulate_movie
from faintly.model.tracking import TrackSettings
from faintly.workflows.compare.significance import planned_tests
from faintly.workflows.simulate.movies import plan_study
from faintly.workflows.track.measuring import axons_of
from faintly.workflows.track.movie_argument import as_movie

CALIBRATION = {"pixel_size_um": 0.2, "interval_s": 1.0, "soma": "left"}
SCENES = {
    "bright": Scene(),
    "dim": Scene(photons=(12, 40)),
    "slanted and drifting": Scene(angle_deg=35, drift_px_frame=(0.24, 0.18)),
    "long mitochondria": Scene(size_px=20, width_px=4.5, objects=45),
    "slow": Scene(anterograde_px_frame=1.5, retrograde_px_frame=1.2),
}
# Each measure's column, and how far from the truth it may be, in percent.
GOALS = {
    "anterograde_speed_px_frame": 5,
    "retrograde_speed_px_frame": 5,
    "run_length_px": 10,
    "anterograde_flux_per_frame": 10,
    "retrograde_flux_per_frame": 10,
    "density_per_100px": 10,
    "length_px": 10,
}


def true_measures(made, frames):
    """Work the measures out from the simulator's own states, with none of faintly's fitting."""
    truth = made.truth.sort_values(["track", "frame"])
    span = truth.groupby("track")["distance_px"].transform(np.ptp)
    steps = truth[(span >= 10) & truth["track"].duplicated(keep="last")]
    speed, way = steps["speed_px_frame"], np.sign(steps["speed_px_frame"])
    states = speed.groupby(((way.diff() != 0) | (steps["track"].diff() != 0)).cumsum())
    runs = states.sum().abs()[(states.first() != 0) & (states.size() >= 3)]
    axon_px = sum(len(line) for line in made.axons)
    return {
        "motile_fraction": (span >= 10).mean(),
        "anterograde_speed_px_frame": speed[way > 0].mean(),
        "retrograde_speed_px_frame": -speed[way < 0].mean(),
        "run_length_px": runs.mean(),
        "anterograde_flux_per_frame": speed[way > 0].sum() / axon_px / (frames - 1),
        "retrograde_flux_per_frame": -speed[way < 0].sum() / axon_px / (frames - 1),
        "density_per_100px": 100 * len(truth) / frames / axon_px,
        "length_px": truth["length_px"].mean(),
    }


def accuracy(scratch, quick):
    """From pixels to table. Goals hold for the mean of a scene's movies; the worst is shown too."""
    for name, scene in list(SCENES.items())[: 1 if quick else None]:
        found, true = [], []
        for seed in range(100, 101 if quick else 105):
            made = simulate_movie(replace(scene, seed=seed))
            pixels = made.frames[:]
            result = faintly.transport(faintly.track(pixels), movie=pixels, **CALIBRATION)
            found.append(result.movie.iloc[0])
            true.append(true_measures(made, scene.frames))
        found, true = pd.DataFrame(found).reset_index(drop=True), pd.DataFrame(true)
        for column, limit in {"motile_fraction": 4, **GOALS}.items():
            points = column == "motile_fraction"
            error = 100 * (found[column] - true[column]) / (1 if points else true[column])
            worst = error[error.abs().idxmax()]
            label = f"{name}: {column}, error in {'points' if points else '%'} (worst {worst:+.1f})"
            goal(label, error.mean(), at_least=-limit, at_most=limit)


def _study(seed, slowing):
    """Six animals a group, as tracks with localisation noise. Each has one axon of 16 movers."""
    scene = Scene(shape=(60, 1000), axons=1, objects=40, jitter_px=0.3, seed=seed)
    shots = plan_study(scene, animals=6, movies_each=1, slowing=slowing)
    tracks = [simulate_movie(shot.scene).truth.assign(movie=shot.name) for shot in shots]
    columns = ["movie", "track", "frame", "x", "y", "length_px"]
    sheet = pd.DataFrame(map(vars, shots)).rename(columns={"name": "movie"})
    tracks = pd.concat(tracks)[columns]
    return faintly.compare(tracks, sheet, sensitivity=False, **CALIBRATION).statistics


def _studies(seeds, slowing):
    """Nothing here is timed, so the studies use every core."""
    with Workers(None) as workers:
        return [outcome.value for outcome in workers.map(partial(_study, slowing=slowing), seeds)]


def power(scratch, quick):
    count, found = 5 if quick else 1000, 0
    for tests in _studies(range(count), 0.25):
        speeds = tests[tests["measure"].str.contains("speed")]
        found += (speeds["significant"] & (speeds["difference"] < 0)).any()
    goal(f"% of {count} studies that find a 25% slowing", 100 * found / count, at_least=80)


def false_alarms(scratch, quick):
    count = 5 if quick else 1000
    found = sum(tests["significant"].any() for tests in _studies(range(10_000, 10_000 + count), 0))
    label = f"% of {count} studies with no difference that report one, in any measure"
    goal(label, 100 * found / count, at_least=3, at_most=7)


def two_factors(scratch, quick):
    """Studies with no difference: each deals five animals a group from one measured pool."""
    count, scene = 5 if quick else 1000, Scene(shape=(60, 1000), axons=1, objects=40, jitter_px=0.3)
    shots = plan_study(scene, animals=10 if quick else 100, movies_each=1, slowing=0)
    tracks = pd.concat(simulate_movie(shot.scene).truth.assign(movie=shot.name) for shot in shots)
    tracks = tracks[["movie", "track", "frame", "x", "y", "length_px"]]
    sheet = pd.DataFrame(map(vars, shots)).rename(columns={"name": "movie"})
    sheet["treatment"] = np.resize(["vehicle", "drug"], len(sheet))
    pool = faintly.compare(
        tracks, sheet, by="condition,treatment", sensitivity=False, **CALIBRATION
    )
    columns = [measure.column for measure in pool.measures]
    animals = pool.animals.groupby(pool.design.key).head(5).reset_index(drop=True)
    rng, found, unadjusted = np.random.default_rng(0), 0, []
    for _ in range(count):
        animals[columns] = pool.animals[columns].sample(len(animals), random_state=rng).to_numpy()
        pairs, effects = planned_tests(animals, pool.measures, pool.design)
        found += pairs["significant"].any() or effects["significant"].any()
        unadjusted.append(effects.set_index("effect")["p"] < 0.05)
    for effect, share in pd.concat(unadjusted).groupby("effect").mean().items():
        goal(
            f"% of tests of {effect} with P < 0.05, unadjusted", 100 * share, at_least=4, at_most=6
        )
    label = f"% of {count} two-factor studies that report any difference"
    goal(label, 100 * found / count, at_least=3, at_most=7)


def drug(scratch, quick):
    """From pixels to each phase's speed, with a drug that halves it midway."""
    for seed in range(1 if quick else 3):
        made = simulate_movie(Scene(frames=120, drug_frame=60, drug_speed_factor=0.5, seed=seed))
        pixels, steps = made.frames[:], made.truth.query("speed_px_frame != 0")
        true = steps["speed_px_frame"].abs().groupby(steps["frame"] >= 60).mean()
        options = CALIBRATION | {"phases": "before=0:60s,drug=60:120s"}
        found = faintly.transport(faintly.track(pixels), movie=pixels, **options).phases
        for phase, error in zip(
            found["phase"], found["speed_px_frame"] / true.to_numpy() - 1, strict=True
        ):
            goal(f"movie {seed}, {phase}: speed, error in %", 100 * error, at_least=-5, at_most=5)


def frame_rate(scratch, quick):
    """Movies against every third frame of the same, each tracked by itself."""
    tracks, rows = [], []
    for seed in range(2 if quick else 6):
        scene = Scene(shape=(140, 600), axons=4, objects=60, frames=120, seed=seed)
        scene = replace(scene, anterograde_px_frame=2, retrograde_px_frame=1.5)
        pixels = simulate_movie(scene).frames[:]
        for every in (1, 3):
            tracks.append(faintly.track(pixels[::every]).assign(movie=f"{seed}-{every}"))
            rows.append((f"{seed}-{every}", f"every {every} s", f"{seed}-{every}", every))
    sheet = pd.DataFrame(rows, columns=["movie", "condition", "animal", "interval_s"])
    tests = faintly.compare(pd.concat(tracks), sheet, sensitivity=False, **CALIBRATION).statistics
    print(tests[["measure", "change_percent", "p", "p_adjusted"]].round(3).to_string(index=False))
    goal("measures that differ", tests["significant"].sum(), at_most=0)


def fixed_movies(scratch, quick):
    """Speeds on the two movies of another simulator, beside those of their true steps."""
    for name in ("bright", "dim"):
        movie = DATA / "live" / "simulated-axons" / f"{name}.tif"
        steps = pd.read_csv(movie.with_name(f"{name}-truth.csv"))["speed_px_frame"]
        found = faintly.transport(faintly.track(movie), movie=movie, **CALIBRATION).movie.iloc[0]
        for way, sign in (("anterograde", 1), ("retrograde", -1)):
            error = found[f"{way}_speed_px_frame"] / steps[sign * steps > 0].abs().mean() - 1
            goal(f"{name}.tif: {way} speed, error in %", 100 * error, at_least=-5, at_most=5)


def speed(scratch, quick):
    """What measuring adds to tracking, and a study of 80 movies through the commands."""
    scene = Scene() if quick else Scene(shape=(801, 997), axons=20, objects=430)
    movie = as_movie(simulate_movie(scene).frames[:])
    for _ in range(2):  # the first round loads the compiled code
        start_s = time.process_time()
        findings = analyse_movie(movie, TrackSettings())
        tracked_s = time.process_time()
        axons = axons_of(findings.tracks, findings.mean_image)
        faintly.transport(findings.tracks, axons=axons, **CALIBRATION)
        measured_s = time.process_time()
    print(f"{movie.frames.shape}: tracking {tracked_s - start_s:.2f} s of CPU")
    print(f"finding axons and measuring: {measured_s - tracked_s:.2f} s of CPU")
    animals, each = (2, 1) if quick else (10, 4)
    study = ("--animals", animals, "--movies-each", each)
    measure(*FAINTLY, "simulate", "movie", "-o", "study", *study, cwd=scratch)
    for command in (
        ("track", "study/movies", "-o", "run", "--soma", "left", "-j", 1),
        ("measure", "run", "--motile", "5um", "-j", 1),
        ("compare", "run", "--samples", "study/samples.csv"),
    ):
        cost = measure(*FAINTLY, *command, cwd=scratch)
        print(f"{command[0]}, {2 * animals * each} movies of 60 x 280 x 600: {cost}")
    call = "import faintly; faintly.compare('run', 'study/samples.csv')"
    print(f"faintly.compare, the same: {measure(sys.executable, '-c', call, cwd=scratch)}")


if __name__ == "__main__":
    main(accuracy, fixed_movies, drug, frame_rate, power, false_alarms, two_factors, speed)
