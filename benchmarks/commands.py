"""Every command, small and at ten times the size, beside the time to read its input.

The other programs here set the main commands against their peers. This one shows what is slow for
its input, and what grows faster than it.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import harness
import numpy as np
import pandas as pd
import tifffile
from harness import FAINTLY, measure

import faintly
from faintly.cryo.simulation.micrographs import built_in_shape
from faintly.io.images.mrc import write_mrc

# The floor: Python, NumPy and one pass over the input's bytes.
READ = "import sys, numpy; [numpy.fromfile(name, 'u1').max() for name in sys.argv[1:]]"


class Timer:
    """Runs commands in one folder, and keeps each one's cost and that of reading its input."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder, self.costs, self._floors_s = folder, {}, {None: 0.0}

    def untimed(self, call: str) -> harness.Cost:
        """Run a command, or Python code if `call` begins with 'faintly.'."""
        if call.startswith("faintly."):
            return measure(sys.executable, "-c", f"import faintly; {call}", cwd=self.folder)
        return measure(*FAINTLY, *call.split(), cwd=self.folder)

    def __call__(self, label: str, call: str, reads: str | None = None) -> None:
        cost = self.untimed(call)
        if reads not in self._floors_s:
            files = [path for path in self.folder.glob(reads) if path.is_file()]
            self._floors_s[reads] = measure(sys.executable, "-c", READ, *files).cpu_s
        self.costs[label] = cost, self._floors_s[reads]


def at_both_sizes(scratch: Path, quick: bool, title: str, work: Callable[[Timer, int], None]):
    """Do the work at scales of 1 and 10, and print a table of CPU seconds."""
    small, large = Timer(scratch / "small"), Timer(scratch / "large")
    work(small, 1)
    if quick:
        large = small
    else:
        work(large, 10)
    print(f"| {title} | Small | Ten times | Growth | Reading that | Peak, MB |\n{'|---' * 6}|")
    growth = {}
    for label, (cost, floor_s) in large.costs.items():
        small_s = small.costs[label][0].cpu_s
        growth[label] = cost.cpu_s / small_s
        figures = (
            f"{value:.1f}" if value else ""
            for value in (small_s, cost.cpu_s, growth[label], floor_s)
        )
        print(f"| {label} | {' | '.join(figures)} | {cost.peak_mb:.0f} |")
    worst = max(growth, key=growth.get)
    harness.goal(f"the most growth for ten times the input ({worst})", growth[worst], at_most=11)


def micrographs(scratch: Path, quick: bool) -> None:
    side, diameter_px = (1024, 64) if quick else (2048, 88)
    size, mics, picks = f"--diameter {diameter_px}px", "mics/*.mrc", "run/picks.csv"
    pick, stacks = "pick mics/micrographs.star -j 1", "cut/**/*.mrcs"
    faintly.reconstruct(np.ones((2, 48, 48)), reference=built_in_shape())  # compile, if need be

    def work(timed: Timer, scale: int) -> None:
        write_mrc(timed.folder / "map.mrc", built_in_shape(), 5.0)
        made = f"--count {3 * scale} --size {side} {size} --map map.mrc"
        timed("`simulate micrographs`", f"simulate micrographs {made} -j 1 -o mics")
        lines = (timed.folder / "mics" / "truth.csv").read_text().splitlines(keepends=True)
        (timed.folder / "clicks.csv").write_text("".join(lines[:21]))
        timed("`pick`, with grades and `.cs` files", f"{pick} {size} -o run", mics)
        timed("`faintly.pick`", f"faintly.pick('mics', diameter_px={diameter_px})", mics)
        timed("`pick`, no diameter", f"{pick} -o unsized", mics)
        timed("`pick --method doglfc`", f"{pick} {size} --method doglfc -o dog", mics)
        timed("`pick --model`", f"{pick} --model run -o applied", mics)
        timed("`pick --examples`", f"{pick} {size} --examples clicks.csv -o taught", mics)
        timed("`evaluate`", "evaluate run mics/truth.csv --within 20px", picks)
        timed("`convert` to STAR", "convert run picks.star", picks)
        timed("`convert` to cryoSPARC", "convert run picks.cs", picks)
        timed("`convert` from cryoSPARC", "convert picks.cs back.csv", "picks.cs")
        index = "run/coords_suffix_autopick.star"
        timed("`convert` from `coords_suffix`", f"convert {index} all.csv", "run/**/*.star")
        box_px = 3 * diameter_px // 4 * 2
        timed("`extract`", f"extract run --box {box_px} --scale-to 48 -j 1 -o cut", mics)
        cutting = f"faintly.extract('mics', 'run', box_px={box_px}, scale_to_px=48)"
        timed("`faintly.extract`", cutting, mics)
        timed("`classify`, 12 classes", "classify run --classes 12 -j 1 -o classes", mics)
        timed("`faintly.classify`, 4", "faintly.classify('cut/particles.star', classes=4)", stacks)
        timed("`classify --reject`", "classify classes --reject 12", "classes/stored/*")
        guided = f"{pick} {size} --references classes/class_averages.star -o guided"
        timed("`pick --references`, class averages", guided, mics)
        selected = f"{pick} {size} --examples classes/selected.star -o again"
        timed("`pick --examples selected.star`", selected, mics)
        timed("`rank --threshold`", "rank run --threshold 0.2 -j 1", "run/stored/*")
        timed("`rank --examples`", "rank run --examples clicks.csv -j 1", "run/stored/*")
        matching = "reconstruct cut/particles.star --reference map.mrc -j 1 -o map"
        timed("`reconstruct --reference`", matching, stacks)
        timed("`faintly.reconstruct`, poses known", "faintly.reconstruct('map/poses.star')", stacks)
        timed("`fsc`", "fsc map/half1.mrc map/half2.mrc -o fsc", "map/half*.mrc")

    at_both_sizes(scratch, quick, f"3 micrographs of {side}², particles of {diameter_px} px", work)


def _compile_tracking(scratch: Path) -> None:
    warming = Timer(scratch / "warming")
    warming.untimed("simulate movie --frames 20 --shared 0.5 -j 1 -o in")
    warming.untimed("track in/movie.tif --channel 1,2 --soma left -j 1 -o run")
    warming.untimed("separate in/movie.tif --channel 1 -j 1 -o parts")


def long_movies(scratch: Path, quick: bool) -> None:
    frames, movie, tracks = 20 if quick else 60, "in/movie.tif", "run/tracks.csv"
    field = "--width 400 --height 160 --axons 4 --objects 36"
    _compile_tracking(scratch)

    def work(timed: Timer, scale: int) -> None:
        made = f"simulate movie --frames {frames * scale} {field} -j 1"
        timed("`simulate movie`", f"{made} -o in")
        timed("`separate`", f"separate {movie} -j 1 -o parts", movie)
        timed("`detect`", f"detect {movie} -j 1 -o spots", movie)
        timed("`track`", f"track {movie} --soma left -j 1 -o run", movie)
        timed("`faintly.track`", f"faintly.track('{movie}')", movie)
        kymograph = "run/kymographs/in/movie/axon-1.tif"
        timed("`track --kymograph`", f"track {kymograph} --kymograph -j 1 -o line", kymograph)
        timed.untimed(f"{made} --shared 0.6 -o two")
        both = "track two/movie.tif --channel 1,2 --soma left -j 1 -o both"
        timed("`track --channel 1,2`", both, "two/movie.tif")
        parts = f"--phases before=0:{frames * scale // 2}s,drug={frames * scale // 2}s:"
        measuring = f"measure run {parts} --soma 0,80 --distance-bin 20um --min-duration 3s -j 1"
        timed("`measure`, with phases and distances", measuring, movie)
        timed("`faintly.transport`", f"faintly.transport('{tracks}')", tracks)
        timed("`evaluate`", f"evaluate {tracks} in/truth.csv --within 4px", tracks)

    at_both_sizes(scratch, quick, f"{frames} frames of 400 × 160, 36 objects", work)


def wide_movies(scratch: Path, quick: bool) -> None:
    _compile_tracking(scratch)

    def work(timed: Timer, scale: int) -> None:
        across, down = (2, 5) if scale > 1 else (1, 1)
        field = f"--width {600 * across} --height {200 * down} --axons {5 * down}"
        timed.untimed(
            f"simulate movie --frames 30 {field} --objects {60 * scale} --shared 0.6 -o in"
        )
        track, movie = "track in/movie.tif --soma 0,100 -j 1", "in/movie.tif"
        timed("`track`", f"{track} --channel 1 -o run", movie)
        timed("`track --channel 1,2`", f"{track} --channel 1,2 -o both", movie)

    at_both_sizes(scratch, quick, "30 frames of 600 × 200, 60 objects", work)


def studies(scratch: Path, quick: bool) -> None:
    _compile_tracking(scratch)

    def work(timed: Timer, scale: int) -> None:
        field = "--frames 30 --width 200 --height 64 --axons 2 --objects 12"
        timed.untimed(f"simulate movie {field} --animals {4 * scale} --movies-each 1 -j 1 -o in")
        sheet = pd.read_csv(timed.folder / "in/samples.csv")
        sheet["treatment"] = np.resize(["vehicle", "drug"], len(sheet))
        sheet.to_csv(timed.folder / "sheet.csv", index=False)
        timed("`track`", "track in/movies --soma left -j 1 -o run", "in/movies/*")
        compare, stored = "compare run --samples sheet.csv --by condition", "run/stored/*"
        timed("`compare`, with its workbook and figures", compare, stored)
        factors = f"{compare},treatment --phases before=0:15s,after=15s: --name three"
        timed("`compare`, two factors and phases", factors, stored)
        function = (
            "faintly.compare('run', 'sheet.csv', by='condition,treatment', sensitivity=False)"
        )
        timed("`faintly.compare`, two factors, no sensitivity", function, stored)

    at_both_sizes(scratch, quick, "8 movies of 30 × 200 × 64", work)


def _write_movie_formats(folder: Path, count: int) -> None:
    """One scene as an MP4, an OME-TIFF with a companion file, and a folder of frames."""
    y, x = np.indices((256, 512))
    scene = 80 + 60 * np.sin(x / 9) * np.sin(y / 7)
    noise = np.random.default_rng(0).integers(0, 16, (count, *scene.shape), np.uint8)
    frames = scene.astype(np.uint8) + noise
    video = cv2.VideoWriter(str(folder / "m.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 25, (512, 256))
    (folder / "frames").mkdir()
    for number, frame in enumerate(frames):
        video.write(np.dstack([frame] * 3))
        tifffile.imwrite(folder / "frames" / f"cell_{number:04}.tif", frame)
    video.release()
    ome = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    )
    pointer = ome.format(1, '<BinaryOnly MetadataFile="m.companion.ome" UUID="urn:uuid:0"/>')
    tifffile.imwrite(folder / "m.ome.tif", frames, description=pointer, metadata=None)
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="512" '
        f'SizeY="256" SizeC="1" SizeZ="1" SizeT="{count}"><TiffData PlaneCount="{count}">'
        '<UUID FileName="m.ome.tif">urn:uuid:1</UUID></TiffData></Pixels></Image>'
    )
    (folder / "m.companion.ome").write_text(ome.format(0, image))


def _write_track_tables(folder: Path, count: int) -> None:
    """Tracks of 100 frames as a plain table, as TrackMate's spots, and as KymoButler's table."""
    track, frame = np.indices((count, 100)).reshape(2, -1)
    x, y = np.random.default_rng(0).integers(0, 1000, (2, len(track)))
    table = pd.DataFrame({"track": track, "frame": frame, "x": x, "y": y})
    table.to_csv(folder / "tracks.csv", index=False)
    heading = "TRACK_ID,FRAME,POSITION_X,POSITION_Y\nTrack ID,Frame,X,Y\n,,(micron),(micron)\n"
    (folder / "spots.csv").write_text(heading + table.to_csv(index=False, header=False))
    names = [f"{axis} [pixel] #{number + 1}" for number in range(count) for axis in "tx"]
    wide = np.stack([frame, x]).reshape(2, count, 100).T.reshape(100, -1) + 1
    pd.DataFrame(wide, columns=names).to_csv(folder / "kymobutler.csv", index=False)


def formats(scratch: Path, quick: bool) -> None:
    def work(timed: Timer, scale: int) -> None:
        _write_movie_formats(timed.folder, 100 * scale)
        for label, name, reads in (
            ("MP4", "m.mp4", "m.mp4"),
            ("OME-TIFF with a companion", "m.ome.tif", "m.ome.tif"),
            ("a folder of frames", "frames", "frames/*"),
        ):
            timed(
                f"`faintly.read_movie`, {label}", f"faintly.read_movie('{name}').frames[:]", reads
            )
        _write_track_tables(timed.folder, 300 * scale)
        timed("`convert` to TrackMate XML", "convert tracks.csv t.xml", "tracks.csv")
        timed("`convert` from TrackMate XML", "convert t.xml a.csv", "t.xml")
        timed("from TrackMate's spots", "convert spots.csv b.csv --pixel-size 0.2", "spots.csv")
        timed("from KymoButler's table", "convert kymobutler.csv c.csv", "kymobutler.csv")
        names = [f"grid{number}/m.mrc" for number in range(1000 * scale)]
        pd.DataFrame({"micrograph": names, "x": 5, "y": 5}).to_csv(
            timed.folder / "m.csv", index=False
        )
        scoring = "evaluate m.csv m.csv --within 2px"
        timed("`evaluate`, 1,000 images of one name", scoring, "m.csv")

    at_both_sizes(scratch, quick, "100 frames of 512 × 256; 30,000 positions", work)


def demo(scratch: Path, _: bool) -> None:
    cost = measure(*FAINTLY, "demo", cwd=scratch, NUMBA_CACHE_DIR=str(scratch / "cache"))
    harness.goal("the demo with nothing compiled, s", cost.wall_s, at_most=60)


if __name__ == "__main__":
    harness.main(micrographs, long_movies, wide_movies, studies, formats, demo)
