"""Reading large or compressed files, beside the least that any reader must do."""

import gzip
import sys
from pathlib import Path

import harness
import mrcfile
import numpy as np
import pandas as pd
from harness import FAINTLY, goal, measure

# Each prints the CPU seconds of its work alone, without start-up.
TIMED = "import time, {}; t = time.process_time(); {}; print(time.process_time() - t)"


def seconds(imports: str, work: str, folder: Path) -> float:
    return float(measure(sys.executable, "-c", TIMED.format(imports, work), cwd=folder).output)


def trackmate(scratch: Path, quick: bool) -> None:
    track, frame = np.indices((30 if quick else 3000, 100)).reshape(2, -1)
    x, y = np.random.default_rng(0).uniform(0, 1000, (2, len(track))).round(3)
    table = pd.DataFrame({"track": track, "frame": frame, "x": x, "y": y})
    table.to_csv(scratch / "tracks.csv", index=False)
    measure(*FAINTLY, "convert", "tracks.csv", "tracks.xml", cwd=scratch)
    ours = measure(*FAINTLY, "convert", "tracks.xml", "back.csv", cwd=scratch)
    tree_s = seconds("xml.etree.ElementTree as ET", "ET.parse('tracks.xml')", scratch)
    print(f"{len(table):,} spots to CSV: {ours}. ElementTree's parse alone: {tree_s:.2f} s")
    goal("`convert` from TrackMate XML, over parsing it as a tree", ours.cpu_s / tree_s, at_most=1)


def gzipped(scratch: Path, quick: bool) -> None:
    side = 512 if quick else 4096
    counts = np.random.default_rng(0).normal(60, 8, (side, side)).astype(np.int16)
    mrcfile.write(scratch / "m.mrc", counts)
    (scratch / "m.mrc.gz").write_bytes(gzip.compress((scratch / "m.mrc").read_bytes(), 1))
    ten = "[{}('m.mrc.gz').sum() for _ in range(10)]"
    reader = "faintly.io.images.micrographs as m"
    ours_s = seconds(reader, ten.format("(lambda name: m.read_micrograph(name).pixels)"), scratch)
    peer_s = seconds("mrcfile", ten.format("mrcfile.read"), scratch)
    print(f"Ten gzipped micrographs of {side}²: {ours_s:.2f} s, and with mrcfile {peer_s:.2f} s")
    goal("reading gzipped MRC, over mrcfile's time", ours_s / peer_s, at_most=1)


if __name__ == "__main__":
    harness.main(trackmate, gzipped)
