"""Cut-short and corrupted files give a one-line error or a result, in bounded time and memory."""

import re
import struct
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from coordinate_reading import read_coordinates
from format_writers import patch, write_csv, write_dm, write_mrc, write_star
from PIL import Image

from faintly import FaintlyError, InputError, read_micrograph, read_movie
from faintly.io.coordinates import rois
from faintly.io.inputs import micrograph_sources
from faintly.workflows.convert.pipeline import Conversion, convert

MOVIE = np.random.default_rng(0).integers(0, 200, (6, 12, 16), dtype=np.uint8)
TRACKS = pd.DataFrame(
    {"track": [0, 0, 1, 1], "frame": [0, 1] * 2, "x": [3.5, 4, 50, 51], "y": 7.25}
)
MEMORY_CAP = 64 * 2**20


def read_pixels(path):
    return np.array(read_movie(path).frames)


def read_sources(path):
    return micrograph_sources([path])


def write_images(folder):
    image = MOVIE[0].astype(np.float32)
    write_mrc(folder / "m.mrc", image, 1.5)
    write_mrc(folder / "m.mrc.gz", image, compression="gzip")
    write_dm(folder / "m.dm3", image, version=3)
    write_dm(folder / "m.dm4", image, version=4)
    Image.fromarray(image).save(folder / "m.spi", format="SPIDER")
    for name in ("m.png", "m.jpg"):
        Image.fromarray(MOVIE[0]).save(folder / name)
    tifffile.imwrite(folder / "imagej.tif", MOVIE, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(folder / "m.ome.tif", MOVIE.reshape(3, 2, 12, 16), metadata={"axes": "TZYX"})
    tifffile.imwrite(folder / "pages.tif", MOVIE, metadata=None, compression="lzw")
    return dict.fromkeys(sorted(folder.iterdir()), read_pixels)


def write_tables(folder):
    write_csv(folder / "tracks.csv", TRACKS)
    write_csv(folder / "picks.csv", TRACKS[["x", "y"]].assign(micrograph="m.mrc", score=1.5))
    for name in ("p.star", "p.box", "p.cbox", "p.txt", "p.spi"):
        convert(folder / "picks.csv", folder / name, Conversion())
    for name, kind in (("t.xml", "trackmate"), ("i.xml", "isbi"), ("t.zip", "rois")):
        convert(folder / "tracks.csv", folder / name, Conversion(to=kind))
    readers = dict.fromkeys(sorted(folder.iterdir()), read_coordinates)
    (folder / "l.zip").write_bytes(rois.line_rois({"a": TRACKS[["x", "y"]].to_numpy()}))
    optics = {"rlnOpticsGroup": 1, "rlnMicrographPixelSize": 1.1}
    rows = {"rlnMicrographName": ["a.mrc", "b.mrc"], "rlnOpticsGroup": 1, "rlnDefocusU": 2e4}
    write_star(folder / "m.star", {"optics": optics, "micrographs": rows})
    return readers | {folder / "l.zip": rois.read_lines, folder / "m.star": read_sources}


def damaged(content, count):
    random = np.random.default_rng(len(content))
    for _ in range(count):
        yield content[: random.integers(len(content))]
        copy = np.frombuffer(content, np.uint8).copy()
        # Most of what matters is at the start.
        places = (random.random(random.integers(1, 5)) ** 3 * len(copy)).astype(int)
        copy[places] = random.choice(
            [0, 9, 10, 34, 45, 57, 127, 255, *random.integers(256, size=4)], len(places)
        )
        yield copy.tobytes()


def survive(readers, folder, count):
    """Read damaged copies of each file. Anything but a one-line error of ours propagates."""
    for path, read in readers.items():
        read(path)
        for number, content in enumerate(damaged(path.read_bytes(), count)):
            (copy := folder / f"{number}-{path.name}").write_bytes(content)
            tracemalloc.start()
            try:
                message = str(read(copy) is None and "")
            except FaintlyError as error:
                message = str(error)
            finally:
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            assert peak < MEMORY_CAP, (copy, message)
            assert "\n" not in message, copy
            copy.unlink()


@pytest.mark.parametrize("write", [write_images, write_tables])
@pytest.mark.parametrize("count", [2, pytest.param(100, marks=pytest.mark.slow)])
def test_damaged_copies(tmp_path, write, count):
    (tmp_path / "whole").mkdir()
    survive(write(tmp_path / "whole"), tmp_path, count)


@pytest.mark.slow
def test_damaged_copies_of_the_public_samples_within_a_time_limit(data, tmp_path):
    script = f"""
from pathlib import Path
from test_damaged_files import *
readers = {{"dm": read_pixels, "coords": read_coordinates, "ctffind": read_sources}}
names = ["dm/test*", "coords/*.box", "coords/*.cbox", "ctffind/*"]
paths = [path for name in names for path in Path({str(data / "formats")!r}).glob(name)]
survive({{path: readers[path.parent.name] for path in paths}}, Path({str(tmp_path)!r}), 20)
"""
    folders = [str(Path(__file__).parent), str(Path(__file__).parents[1])]
    command = [sys.executable, "-c", f"import sys; sys.path += {folders!r}\n{script}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_cut_short_image_never_passes_as_a_smaller_one(tmp_path):
    (tmp_path / "whole").mkdir()
    for path in write_images(tmp_path / "whole"):
        whole, expected = path.read_bytes(), read_pixels(path)
        for size in range(1, len(whole), len(whole) // 25):
            (copy := tmp_path / f"{size}-{path.name}").write_bytes(whole[:size])
            try:
                found = read_pixels(copy)
            except InputError:
                continue
            assert np.array_equal(found, expected), copy.name


def test_a_header_that_claims_too_much_is_refused_before_anything_is_allocated(tmp_path):
    paths = {path.name: path for path in write_images(tmp_path)}
    patch(paths["m.mrc"], 0, struct.pack("<2i", 60_000, 60_000))
    header = b"IHDR" + struct.pack(">2I", 60_000, 60_000) + paths["m.png"].read_bytes()[24:29]
    patch(paths["m.png"], 12, header + struct.pack(">I", zlib.crc32(header)))
    with tifffile.TiffFile(paths["pages.tif"], mode="r+") as file:
        file.pages.first.tags["ImageWidth"].overwrite(70_000)
    with tifffile.TiffFile(paths["m.ome.tif"], mode="r+") as file:
        claim = re.sub(r'SizeT="\d+"', 'SizeT="2000000000"', file.ome_metadata)
        file.pages.first.tags["ImageDescription"].overwrite(claim)
    for name in ("m.mrc", "m.png", "pages.tif", "m.ome.tif"):
        for read in (read_micrograph, read_movie):
            with pytest.raises(InputError, match=f"{name}: .*The limit is"):
                read(paths[name])
