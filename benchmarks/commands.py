"""Every command and public function on a small input and a large one, beside reading that input."""

import gzip
import shutil
import sys
from pathlib import Path

import harness
import mrcfile
import numpy as np
import tifffile
from harness import FAINTLY, measure

from faintly.cryo.simulation.micrographs import built_in_shape
from faintly.io.images.mrc import write_mrc
from faintly.io.relion.star import read_star, star_text

# The floor: Python, NumPy and one pass over the input's bytes.
READ = "import sys, numpy; [numpy.fromfile(name, 'u1').max() for name in sys.argv[1:]]"


def timed(
    folder: Path, label: str, call: str, reads: str | None = None, **environment: str
) -> None:
    """Print a table row for a command, or for Python code if `call` begins with 'faintly.'."""
    in_python = call.startswith("faintly.")
    command = (
        (sys.executable, "-c", f"import faintly; {call}")
        if in_python
        else (*FAINTLY, *call.split())
    )
    cost = measure(*command, cwd=folder, **environment)
    floor = (
        ""
        if reads is None
        else f"{measure(sys.executable, '-c', READ, *folder.glob(reads)).cpu_s:.1f}"
    )
    print(f"| {label} | {cost.cpu_s:.1f} | {floor} | {cost.peak_mb:.0f} |", flush=True)


def header(title: str) -> None:
    print(f"\n| {title} | CPU, s | Reading, s | Peak, MB |\n|---|---|---|---|")


def micrographs(scratch: Path, quick: bool) -> None:
    sizes = {"small": (4, 1024, 64), "large": (40, 3000, 130)}
    for name, (count, side, diameter_px) in list(sizes.items())[: 1 if quick else 2]:
        folder = scratch / name
        folder.mkdir()
        write_mrc(folder / "map.mrc", built_in_shape(), 5.0)
        header(f"{count} micrographs of {side}², particles of {diameter_px} px")
        size, mics = f"--diameter {diameter_px}px", "mics/*.mrc"
        made = f"--count {count} --size {side} {size} --map map.mrc"
        timed(folder, "`simulate micrographs`", f"simulate micrographs {made} -j 1 -o mics")
        pick = "pick mics/micrographs.star -j 1"
        timed(folder, "`pick`", f"{pick} {size} -o run", mics)
        reading = "faintly.read_micrograph('mics/micrograph_0000.mrc').pixels.max()"
        timed(folder, "`faintly.read_micrograph`, one", reading, "mics/*0000.mrc")
        timed(folder, "`pick`, no diameter", f"{pick} -o unsized", mics)
        timed(folder, "`pick --method doglfc`", f"{pick} {size} --method doglfc -o dog", mics)
        template = "--method template --references map.mrc"
        timed(folder, "`pick`, template from a map", f"{pick} {size} {template} -o ref", mics)
        timed(folder, "`faintly.pick`", f"faintly.pick('mics', diameter_px={diameter_px})", mics)
        lines = (folder / "mics" / "truth.csv").read_text().splitlines(keepends=True)
        (folder / "clicks.csv").write_text("".join(lines[:11]))
        timed(folder, "`faintly.rank`", "faintly.rank('run', 'clicks.csv')", "run/stored/*")
        timed(folder, "`rank`", "rank run --examples clicks.csv", "run/stored/*")
        timed(folder, "`evaluate`", "evaluate run mics/truth.csv --within 20px", "run/picks.csv")
        scoring = "faintly.evaluate('run', 'mics/truth.csv', within_px=20)"
        timed(folder, "`faintly.evaluate`", scoring, "run/picks.csv")
        timed(folder, "`convert`", "convert run/picks.csv picks.star", "run/picks.csv")
        box_px = 3 * diameter_px // 4 * 2
        timed(folder, "`extract`", f"extract run --box {box_px} --scale-to 48 -j 1 -o cut", mics)
        cutting = f"faintly.extract('mics', 'run', box_px={box_px}, scale_to_px=48)"
        timed(folder, "`faintly.extract`", cutting, mics)
        matching = "reconstruct cut/particles.star --reference map.mrc -o map"
        measure(*FAINTLY, *matching.split(), cwd=folder)  # compiles
        timed(folder, "`reconstruct --reference`", f"{matching} --overwrite", "cut/**/*.mrcs")
        timed(folder, "`faintly.reconstruct`, poses known", "faintly.reconstruct('map/poses.star')")
        timed(folder, "`fsc`", "fsc map/half1.mrc map/half2.mrc -o fsc", "map/half*.mrc")
        timed(folder, "`faintly.fsc`", "faintly.fsc('map/half1.mrc', 'map/half2.mrc')")
        shutil.rmtree(folder)


def awkward_micrographs(scratch: Path, quick: bool) -> None:
    side = 1024 if quick else 4096
    made = f"simulate micrographs --count 10 --size {side} -j 1"
    measure(*FAINTLY, *f"{made} --diameter 200px -o float32".split(), cwd=scratch)
    measure(*FAINTLY, *f"{made} --diameter 41px -o fine".split(), cwd=scratch)
    for kind in ("int16", "float16", "gzip", "LZW"):
        (scratch / kind).mkdir()
    for path in (scratch / "float32").glob("*.mrc"):
        pixels = mrcfile.read(path)
        counts = ((pixels - pixels.mean()) / pixels.std() * 8 + 60).astype(np.int16)
        mrcfile.write(scratch / "int16" / path.name, counts)
        mrcfile.write(scratch / "float16" / path.name, (pixels - pixels.mean()).astype(np.float16))
        packed = gzip.compress((scratch / "int16" / path.name).read_bytes(), 1)
        (scratch / "gzip" / f"{path.name}.gz").write_bytes(packed)
        tifffile.imwrite(scratch / "LZW" / f"{path.stem}.tif", counts, compression="lzw")
    header(f"`pick`, 10 micrographs of {side}²")
    for kind in ("float32", "int16", "float16", "gzip", "LZW"):
        call = f"pick {kind} --diameter 200px -j 1 -o {kind}-run"
        timed(scratch, kind, call, f"{kind}/micrograph_*")
    timed(scratch, "particles of 41 px", "pick fine --diameter 41px -j 1 -o run", "fine/*.mrc")
    log = ("--LoG", "--LoG_diam_min", 180, "--LoG_diam_max", 220, "--shrink", 0, "--lowpass", 20)
    blocks = read_star(scratch / "fine" / "micrographs.star")
    first = {name: values[:1] for name, values in blocks["micrographs"].items()}
    (scratch / "fine" / "one.star").write_text(star_text(blocks | {"micrographs": first}))
    peer = measure(
        "relion_autopick", "--i", "one.star", "--odir", "LoG/", *log, cwd=scratch / "fine"
    )
    print(f"RELION LoG, one micrograph with particles of 41 px: {peer}")


def movies(scratch: Path, quick: bool) -> None:
    sizes = {
        "small": "--frames 60 --width 512 --height 200 --axons 4 --objects 50",
        "long": "--frames 1500 --width 512 --height 400 --axons 8 --objects 100",
        "crowded": "--frames 100 --width 1500 --height 1100 --axons 50 --objects 3000",
    }
    for name, size in list(sizes.items())[: 1 if quick else 3]:
        folder, movie = scratch / name, "in/movie.tif"
        folder.mkdir()
        header(f"A {name} movie: {size.replace('--', '')}")
        timed(folder, "`simulate movie`", f"simulate movie {size} -j 1 -o in")
        track = f"track {movie} --soma left -j 1"
        if name == "small":
            cold = {"NUMBA_CACHE_DIR": str(folder / "cache")}
            timed(folder, "`track`, first ever run", f"{track} -o cold", movie, **cold)
            measure(*FAINTLY, *f"{track} -o warming".split(), cwd=folder)
            measure(*FAINTLY, *f"separate {movie} -o warming-too".split(), cwd=folder)
        timed(folder, "`separate`", f"separate {movie} -j 1 -o parts", movie)
        timed(folder, "`faintly.read_movie`", f"faintly.read_movie('{movie}').frames[:]", movie)
        timed(folder, "`faintly.separate`", f"faintly.separate('{movie}')", movie)
        timed(folder, "`faintly.detect`", f"faintly.detect('{movie}')", movie)
        timed(folder, "`detect`", f"detect {movie} -j 1 -o spots", movie)
        timed(folder, "`track`", f"{track} -o run", movie)
        timed(folder, "`faintly.track`", f"faintly.track('{movie}')", movie)
        timed(folder, "`measure`", "measure run --motile 3um", "run/tracks.csv")
        tracks = "run/tracks.csv"
        timed(folder, "`faintly.transport`", f"faintly.transport('{tracks}')", tracks)
        line = "[(0, 50), (500, 60)]"
        timed(folder, "`faintly.kymograph`", f"faintly.kymograph('{movie}', {line})", movie)
        timed(folder, "`evaluate`", f"evaluate {tracks} in/truth.csv --within 4px", tracks)
        timed(folder, "`convert`", f"convert {tracks} tracks.xml", tracks)
        timed(folder, "`convert`, back", "convert tracks.xml back.csv", "tracks.xml")
        shutil.rmtree(folder)


def demo(scratch: Path, _: bool) -> None:
    cost = measure(*FAINTLY, "demo", cwd=scratch, NUMBA_CACHE_DIR=str(scratch / "cache"))
    harness.goal("the demo with nothing compiled, s", cost.wall_s, at_most=60)


if __name__ == "__main__":
    harness.main(micrographs, awkward_micrographs, movies, demo)
