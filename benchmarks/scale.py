"""Large runs: growth to 10,000 micrographs, resuming, two cores, watching and reading."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import harness
from harness import FAINTLY, Cost, goal, measure

from faintly.cryo.simulation.micrographs import Specimen
from faintly.io.images.mrc import write_mrc

DIAMETER_PX = 200


def originals(scratch: Path, quick: bool) -> tuple[list[Path], str]:
    """Simulate a few micrographs, and return them with their particles' diameter."""
    side, diameter_px = (400, 32) if quick else (4096, DIAMETER_PX)
    specimen = Specimen(shape=(side, side), diameter_px=diameter_px)
    paths = [scratch / f"original{index}.mrc" for index in range(4)]
    for index, path in enumerate(paths):
        write_mrc(path, specimen.micrograph(index).pixels, specimen.pixel_a)
    return paths, f"{diameter_px}px"


def linked(paths: list[Path], folder: Path, count: int) -> Path:
    folder.mkdir()
    for index in range(count):
        os.link(paths[index % len(paths)], folder / f"m{index:05}.mrc")
    return folder


def growth(scratch: Path, quick: bool) -> None:
    """Ten times the micrographs, with ranking, which is the one stage that spans them all."""
    paths, diameter = originals(scratch, quick)
    costs = []
    for count in (4, 40) if quick else (1_000, 10_000):
        command = (*FAINTLY, "pick", linked(paths, scratch / f"mics{count}", count), "-j", 1)
        command += ("--diameter", diameter, "--method", "doglfc-affinity")
        command += ("-o", scratch / f"run{count}")
        costs.append(measure(*command))
        print(f"{count} micrographs: {costs[-1]}")
    goal("growth in time", costs[1].wall_s / costs[0].wall_s, at_most=11)
    goal("peak memory, MB", costs[1].peak_mb, at_most=2000)
    goal("resuming the finished run, s", measure(*command).wall_s, at_most=10)


def on_one_core_and_two(command: tuple, run: Path, quick: bool) -> tuple[Cost, Cost]:
    """Return the best of three turns each: the machine's own speed varies more than the margin."""
    turns = [
        [measure(*command, "-j", jobs, "-o", f"{run}-{turn}-{jobs}") for jobs in (1, 2)]
        for turn in range(1 if quick else 3)
    ]
    return tuple(min(costs, key=lambda cost: cost.wall_s) for costs in zip(*turns, strict=True))


def cores(scratch: Path, quick: bool) -> None:
    paths, diameter = originals(scratch, quick)
    folder = linked(paths, scratch / "mics", 8 if quick else 2_000)
    for method in ("auto", "doglfc"):
        command = (*FAINTLY, "pick", folder, "--diameter", diameter, "--method", method)
        one, two = on_one_core_and_two(command, scratch / method, quick)
        print(f"{method}: one core {one}; two cores {two}")
        goal(f"{method}, speed on two cores", one.wall_s / two.wall_s, at_least=1.7)


def few(scratch: Path, quick: bool) -> None:
    """Too few micrographs to repay a worker: the default against `-j 1`."""
    paths, diameter = originals(scratch, quick)
    command = (*FAINTLY, "pick", linked(paths, scratch / "mics", 24), "--overwrite")
    for size in (diameter, "16px" if quick else "80px"):
        turns = [
            [
                measure(*command, "--diameter", size, *jobs, "-o", scratch / "run").wall_s
                for jobs in (("-j", 1), ())
            ]
            for _ in range(1 if quick else 3)
        ]
        one_s, default_s = map(min, zip(*turns, strict=True))
        print(f"particles of {size}: one core {one_s:.2f} s, the default {default_s:.2f} s")
        goal("24 micrographs, the default's speed over one core's", one_s / default_s, at_least=1.1)


def watching(scratch: Path, quick: bool) -> None:
    """The wait from a micrograph's last byte to its STAR file, early and late in a collection."""
    paths, diameter = originals(scratch, quick)
    for count in (20,) if quick else (20, 10_000):
        folder = linked(paths, scratch / f"mics{count}", count)
        command = (*FAINTLY, "pick", folder.name, "--diameter", diameter, "-o", f"run{count}")
        measure(*command, cwd=scratch)
        coordinates = scratch / f"run{count}" / folder.name
        with subprocess.Popen([*command, "--watch"], cwd=scratch, stdout=subprocess.DEVNULL) as run:
            try:
                waits_s = [
                    _wait_s(paths[0], folder, coordinates, n) for n in range(3 if quick else 21)
                ]
            finally:
                run.kill()
        # The first arrives while the command is still starting.
        goal(f"longest wait after {count} micrographs, s", max(waits_s[1:]), at_most=2)


def _wait_s(original: Path, folder: Path, coordinates: Path, number: int) -> float:
    shutil.copyfile(original, folder / f"new{number}.mrc")
    start_s = time.perf_counter()
    while not (coordinates / f"new{number}_autopick.star").exists():
        if time.perf_counter() > start_s + 120:
            raise TimeoutError("The micrograph was never picked.")
        time.sleep(0.01)
    return time.perf_counter() - start_s


def reading(scratch: Path, quick: bool) -> None:
    """How fast one worker takes in files from the page cache, and so what a hundred would need."""
    paths, diameter = originals(scratch, quick)
    counts, costs = (20, 60) if quick else (100, 600), []
    for count in counts:
        folder = linked(paths, scratch / f"mics{count}", count)
        command = (*FAINTLY, "pick", folder, "--diameter", diameter, "-j", 1)
        costs.append(measure(*command, "-o", scratch / f"run{count}").cpu_s)
    each_s, size_gb = (costs[1] - costs[0]) / (counts[1] - counts[0]), paths[0].stat().st_size / 1e9
    print(f"one worker: {1e3 * each_s:.1f} ms a micrograph, or {size_gb / each_s:.2f} GB/s")
    print(f"100 workers would need {100 * size_gb / each_s:.0f} GB/s")
    for rate in (1, 10, 100):
        print(f"storage of {rate} GB/s keeps {rate * each_s / size_gb:.1f} workers busy")


if __name__ == "__main__":
    harness.main(growth, cores, few, watching, reading)
