"""Movies: speed against pyrpca and trackpy, first runs, two cores, growth, memory and accuracy."""

import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import tifffile
from harness import DATA, FAINTLY, goal, main, measure

import faintly
from faintly.live.simulation.movies import Scene, simulate_movie

PAPER = {"shape": (801, 997), "axons": 20, "objects": 430, "seed": 100}
TINY = {"shape": (100, 160), "axons": 2, "objects": 8, "seed": 100}
SMALL = {"shape": (200, 500), "axons": 5, "objects": 40, "seed": 100}
DIM = {"photons": (12, 40)}
# Each kind of scene is run with these seeds, on which nothing was tuned.
SEEDS = range(101, 107)
SCENES = {
    "bright": {},
    "bright, drift 0.3 px": {"drift_px_frame": (0.25, 0.17)},
    "bright, at 55 degrees": {"angle_deg": 55, "shape": (520, 540), "axons": 9},
    "dim": DIM,
    "dim, drift 0.3 px": DIM | {"drift_px_frame": (0.25, 0.17)},
    "dim, at 55 degrees": DIM | {"angle_deg": 55, "shape": (520, 540), "axons": 9},
    "4 px vesicles": {"size_px": 2},
    "30 px mitochondria": {"size_px": 30, "width_px": 6, "objects": 30},
    "gain 6, offset 2000": {"gain": 6, "offset": 2000, "read_noise": 15},
}
MOTILE_PX = 10

# Only the call is timed, after a small one has loaded or compiled the kernels.
TIMED = """
import json, sys, time
import numpy as np
movie = np.load(sys.argv[1])
{setup}
work(np.array(movie[:12, :96, :96]))
start = time.process_time()
result = work(movie)
seconds = time.process_time() - start
print(json.dumps([seconds, {score}]))
"""
OBJECTIVE = """
def objective(low_rank, sparse):
    gram = sum(b.astype(float) @ b.T.astype(float) for b in np.array_split(low_rank, 100, axis=1))
    size = sum(np.abs(row).sum(dtype=float) for row in sparse)
    return np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum() + size / np.sqrt(sparse.shape[1])
"""
SEPARATE = """
import faintly
work = lambda movie: [part.reshape(len(movie), -1) for part in faintly.separate(movie)]
"""
PYRPCA = """
from pyrpca import rpca_pcp_ialm
def work(movie):
    data = movie.reshape(len(movie), -1).T.astype(float)
    return [part.T for part in rpca_pcp_ialm(data, len(data) ** -0.5, tol=1e-3, verbose=False)]
"""
TRACK = "import faintly\nwork = faintly.track"
# The file is mapped anew for each read, so that it does not count as the tracker's memory.
TO_AND_FRO = """
import sys
import numpy as np
import faintly
class Reel:
    def __init__(self, path, count):
        length, *frame = np.load(path, mmap_mode="r").shape
        self.path, self.shape = path, (count, *frame)
        self.order = np.pad(np.arange(length), (0, count - length), "reflect")
    def __getitem__(self, frames):
        return np.load(self.path, mmap_mode="r")[self.order[frames]]
print(faintly.track(Reel(sys.argv[1], int(sys.argv[2])))["track"].nunique())
"""
TRACKPY = """
import trackpy
trackpy.quiet()
def work(movie):
    spots = trackpy.batch(movie, 7, separation=5, minmass={minmass}, processes=1)
    return trackpy.link(spots, 8, memory=3) if len(spots) else spots
"""


def timed(path, setup, score="len(result)"):
    script = TIMED.format(setup=setup, score=score)
    cost = measure(sys.executable, "-c", script, path)
    return *json.loads(cost.output.splitlines()[-1]), cost.peak_mb


def saved(folder, quick, frames=60):
    path = folder / f"{frames}.npy"
    movie = simulate_movie(Scene(frames=frames, **(TINY if quick else PAPER)))
    np.save(path, movie.frames[:])
    return path, movie


def separation(folder, quick):
    path, _ = saved(folder, quick)
    (ours_s, ours, peak_mb), (theirs_s, theirs, theirs_mb) = (
        timed(path, OBJECTIVE + setup, "objective(*result)") for setup in (SEPARATE, PYRPCA)
    )
    print(f"faintly {ours_s:.2f} s; pyrpca {theirs_s:.2f} s and {theirs_mb:.0f} MB")
    goal("pyrpca's CPU time over faintly's", theirs_s / ours_s, at_least=15)
    goal("objective's difference, %", 100 * abs(ours / theirs - 1), at_most=0.1)
    goal("peak memory, MB", peak_mb, at_most=1000)


def speed(folder, quick):
    import trackpy

    path, movie = saved(folder, quick)
    # trackpy is given the threshold at which it finds as many spots as there are objects.
    masses = trackpy.locate(movie.frames[:1][0], 7, separation=5)["mass"]
    minmass = masses.nlargest((movie.truth["frame"] == 0).sum()).min()
    ours_s, theirs_s = (
        min(timed(path, setup)[0] for _ in range(1 if quick else 3))
        for setup in (TRACK, TRACKPY.format(minmass=minmass))
    )
    print(f"faintly {ours_s:.2f} s; trackpy {theirs_s:.2f} s")
    goal("trackpy's CPU time over faintly's", theirs_s / ours_s, at_least=6)


def as_tiff(path, pixels, axes="TYX"):
    tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": axes})
    return path


def first_run(folder, quick):
    """The command with nothing compiled yet, against the same once more."""
    for name, scene in list({"100 x 160": TINY, "801 x 997": PAPER}.items())[: 1 if quick else 2]:
        path = as_tiff(folder / "movie.tif", simulate_movie(Scene(frames=60, **scene)).frames[:])
        command = (*FAINTLY, "track", path, "-j", 1, "--overwrite", "-o", folder / name)
        first, second = (
            measure(*command, NUMBA_CACHE_DIR=str(folder / f"cache {name}")) for _ in range(2)
        )
        print(f"{name}: first {first}; second {second}")
        goal(f"{name}: first run over the second", first.wall_s / second.wall_s, at_most=2.5)


def one_movie(folder, quick):
    """One core against two. The best of three turns counts, as a machine's own speed varies."""
    frames, side = (12, 128) if quick else (300, 1024)
    size = ("--frames", frames, "--width", side, "--height", side)
    measure(*FAINTLY, "simulate", "movie", *size, "-o", folder / "in")
    command = (*FAINTLY, "track", folder / "in" / "movie.tif")
    measure(*command, "-o", folder / "compiling")
    turns = [
        [measure(*command, "-j", jobs, "-o", folder / f"run{turn}-{jobs}") for jobs in (1, 2)]
        for turn in range(1 if quick else 3)
    ]
    one, two = (min(costs, key=lambda cost: cost.wall_s) for costs in zip(*turns, strict=True))
    print(f"one core {one}; two cores {two}")
    goal("one movie, speed on two cores", one.wall_s / two.wall_s, at_least=1.6)


def growth_inputs(folder, scene):
    """Write a movie, two channels of it, and the kymograph of its first axon."""
    movie = simulate_movie(scene)
    frames = movie.frames[:]
    column, row = movie.axons[0].round().astype(int).clip(0, np.array(scene.shape[::-1]) - 1).T
    folder.mkdir()
    return (
        as_tiff(folder / "movie.tif", frames),
        as_tiff(folder / "two.tif", np.stack([frames, np.roll(frames, 1, 2)], axis=1), "TCYX"),
        as_tiff(folder / "kymograph.tif", frames[:, row, column], "YX"),
    )


def growth(folder, quick):
    """Each command on a small movie, and on ten times its frames, width, axons or objects."""
    small = Scene(frames=60, **(TINY if quick else SMALL))
    (height, width), more = small.shape, 10 * small.objects
    scenes = {
        "compiling": small,
        "small": small,
        "longer": replace(small, frames=600),
        "wider": replace(small, shape=(height, 10 * width), objects=more),
        "more axons": replace(
            small, shape=(10 * height, width), axons=10 * small.axons, objects=more
        ),
        "crowded": replace(small, objects=more, still_may_overlap=True),
    }
    seconds = {}
    for name, scene in list(scenes.items())[: 3 if quick else None]:
        movie, two, kymograph = growth_inputs(folder / name, scene)
        phases = f"before=0:{scene.frames // 2}s,after={scene.frames // 2}:{scene.frames}s"
        commands = {
            "track": ("track", movie, "--interval", 1, "-o", "run"),
            "--kymograph": ("track", kymograph, "--kymograph", "-o", "kymograph"),
            "--channel 1,2": ("track", two, "--channel", "1,2", "-o", "two"),
            "measure --phases": ("measure", "run", "--phases", phases),
        }
        seconds[name] = {
            job: measure(*FAINTLY, *words, "-j", 1, cwd=folder / name).cpu_s
            for job, words in commands.items()
        }
    del seconds["compiling"]
    show(seconds)
    table = pd.DataFrame(seconds)
    goal("worst growth", table.div(table["small"], axis=0).max(axis=None), at_most=11)


def scaling(folder, quick):
    short_s, long_s = (
        min(timed(path, TRACK)[0] for _ in range(1 if quick else 2))
        for path, _ in (saved(folder, quick, frames) for frames in (60, 600))
    )
    print(f"60 frames {short_s:.2f} s; 600 frames {long_s:.2f} s")
    goal("600 frames over 60", long_s / short_s, at_most=11)


def memory(folder, quick):
    """Drawing 2,000 frames would take longer than tracking them, so 40 are played to and fro."""
    scene = TINY if quick else {"shape": (2048, 2048), "axons": 50, "objects": 2000, "seed": 100}
    np.save(folder / "reel.npy", simulate_movie(Scene(frames=40, **scene)).frames[:])
    cost = measure(sys.executable, "-c", TO_AND_FRO, folder / "reel.npy", 200 if quick else 2000)
    print(f"{cost.output.strip()} tracks; {cost}")
    goal("peak memory for 2,000 frames of 2048 x 2048, MB", cost.peak_mb, at_most=4000)


def shared_axons(name):
    folder = DATA / "live" / "simulated-axons"
    frames = faintly.read_movie(folder / f"{name}.tif").frames[:]
    return frames, pd.read_csv(folder / f"{name}-truth.csv")


def detection_scores(spots, truth):
    result = faintly.evaluate(spots, truth, within_px=4)
    recall = result.labelled["hit"].groupby(truth["stationary"].to_numpy(bool)).mean()
    return {
        "F1": result.f1,
        "precision": result.precision,
        "still recall": recall.get(True),
        "moving recall": recall.get(False),
    }


def tracking_scores(frames, truth):
    tracks = faintly.track(frames)
    places = tracks.groupby("track")[["x_corrected", "y_corrected"]]
    moved_px = np.hypot(*(places.max() - places.min()).to_numpy().T)
    return detection_scores(faintly.detect(frames), truth) | {
        "IDF1": faintly.evaluate(tracks, truth, within_px=4).idf1,
        "motile": (moved_px > MOTILE_PX).mean(),
        "true motile": 1 - truth.groupby("track")["stationary"].first().mean(),
    }


def show(rows):
    print(pd.DataFrame(rows).T.astype(float).round(3).to_string(), flush=True)


def methods(folder, quick):
    """The paper's comparison, each method at its own default threshold."""
    rows = {}
    for name in ("bright", "dim"):
        frames, truth = shared_axons(name)
        frames, truth = (frames[:10], truth[truth["frame"] < 10]) if quick else (frames, truth)
        for method in ("sef", "iuwt", "rpca-iuwt", "auto"):
            rows[name, method] = detection_scores(faintly.detect(frames, method=method), truth)
    show(rows)


def simulated(options):
    """Slanted axons are shorter, so they get fewer objects: crowding is not the angle's cost."""
    scene = Scene(still_may_overlap=True, **options)
    if scene.angle_deg:
        axon_px = sum(len(line) for line in simulate_movie(scene).axons)
        usual = Scene()
        scene = replace(
            scene, objects=round(usual.objects * axon_px / usual.axons / usual.shape[1])
        )
    return simulate_movie(scene)


def accuracy(folder, quick):
    rows = {f"{name}.tif": tracking_scores(*shared_axons(name)) for name in ("bright", "dim")}
    for name, scene in SCENES.items():
        movies = [simulated(TINY)] if quick else [simulated(scene | {"seed": k}) for k in SEEDS]
        rows[name] = pd.DataFrame([tracking_scores(m.frames[:], m.truth) for m in movies]).mean()
    show(rows)
    for kind, f1, idf1 in (("bright", 0.953, 0.945), ("dim", 0.944, 0.928)):
        for name in (f"{kind}.tif", kind):
            row = rows[name]
            goal(f"{name}: F1", row["F1"], at_least=f1)
            goal(f"{name}: IDF1", row["IDF1"], at_least=idf1)
            goal(f"{name}: motile error", abs(row["motile"] - row["true motile"]), at_most=0.05)
        for name in (name for name in SCENES if name.startswith(f"{kind},")):
            cost = max(rows[kind][score] - rows[name][score] for score in ("F1", "IDF1"))
            goal(f"{name}: cost", cost, at_most=0.02)


def real(folder, quick):
    live = DATA / "live"
    spots = faintly.detect(live / "axon-mitochondria" / "frames")
    result = faintly.evaluate(spots, live / "axon-mitochondria" / "labels.csv", within_px=5)
    goal("axon-mitochondria: labels found of 31", result.hits, at_least=29)
    for name, least in (("smfish", 0.95), ("spots-on-cells", 0.85)):
        images = sorted((live / name).rglob("*.png"))
        spots = pd.concat(faintly.detect(image).assign(movie=image.name) for image in images)
        result = faintly.evaluate(spots, live / name / "labels.csv", within_px=3)
        goal(f"{name}: F1", result.f1, at_least=least)


if __name__ == "__main__":
    main(separation, speed, first_run, one_movie, growth, scaling, memory, methods, accuracy, real)
