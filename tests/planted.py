"""Small micrographs with dark disks at known places, for tests of whole runs."""

import csv
import sys
import time
from pathlib import Path

import numpy as np
from format_writers import write_star

from faintly.io.images.mrc import write_mrc

# An L, on an image that is not square, so that every mirror and transpose shows.
PLACES = np.array([[50.0, 40.0], [50.0, 100.0], [150.0, 40.0]])
SHAPE = (176, 240)
DOGLFC = ("--method", "doglfc", "--diameter", "24px")
FAINTLY = (sys.executable, "-m", "faintly")


def image(seed=0, places=PLACES):
    y, x = np.indices(SHAPE)
    pixels = np.random.default_rng(seed).normal(10, 1, SHAPE)
    for at_x, at_y in places:
        pixels -= 2 * (np.hypot(x - at_x, y - at_y) < 10)
    return pixels.astype(np.float32)


def write(name, seed=0, places=PLACES):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write_mrc(Path(name), image(seed, places), 2.0)
    return name


def write_many(count, folder="mics"):
    return [write(f"{folder}/m{index}.mrc", index) for index in range(count)]


def write_list(path, names, fits_a=4.0):
    """Write a micrographs_ctf.star, as RELION 3.1 does."""
    optics = {
        "rlnOpticsGroupName": "opticsGroup1",
        "rlnOpticsGroup": 1,
        "rlnMicrographPixelSize": 2.0,
        "rlnVoltage": 300.0,
        "rlnSphericalAberration": 2.7,
        "rlnAmplitudeContrast": 0.1,
    }
    micrographs = {
        "rlnMicrographName": list(names),
        "rlnOpticsGroup": 1,
        "rlnDefocusU": 15000.0,
        "rlnDefocusV": 14000.0,
        "rlnDefocusAngle": 10.0,
        "rlnCtfMaxResolution": fits_a,
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_star(path, {"optics": optics, "micrographs": micrographs})
    return path


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def outputs(folder):
    """Return the contents of a run's tables and STAR files, less the folder's own name."""
    folder = Path(folder)
    return {
        path.relative_to(folder): path.read_bytes().replace(f"{folder.name}/".encode(), b"")
        for path in folder.rglob("*")
        if path.suffix in (".csv", ".star")
    }


def assert_at(x, y, places=PLACES):
    """Check that the best picks are the planted ones."""
    found = np.column_stack([x, y]).astype(float)[: len(places)]
    assert len(found) == len(places)
    assert np.linalg.norm(found[:, None] - places, axis=2).min(axis=0).max() < 2


def wait_for(condition, limit_s=90):
    deadline_s = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.005)
