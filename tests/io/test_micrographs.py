import gzip
import os
import struct
import subprocess
import sys

import mrcfile
import numpy as np
import pytest
import tifffile
from format_writers import patch, write_dm, write_mrc
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import faintly
from faintly import InputError, read_micrograph
from faintly.core.fourier import sum_blocks
from faintly.io.coordinates.run_inputs import read_run_inputs
from faintly.io.images import mrc
from faintly.io.images.micrographs import check_pixel_size, open_micrograph
from faintly.model.micrograph import Micrograph

SHAPE = (37, 52)
PIXELS = np.random.default_rng(0).normal(60, 15, SHAPE).clip(0, 127).round()


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "i1", "<i2", ">i2", "<u2", ">u2"])
@pytest.mark.parametrize("compression", [None, "gzip", "bzip2"])
def test_mrc_gives_its_pixels_in_every_mode_order_and_compression(tmp_path, dtype, compression):
    name = "m.mrc" + {None: "", "gzip": ".gz", "bzip2": ".bz2"}[compression]
    path = write_mrc(tmp_path / name, PIXELS.astype(dtype), 1.77, compression=compression)
    found = read_micrograph(path)
    assert found.pixels.dtype == np.dtype(dtype)
    assert np.array_equal(found.pixels, PIXELS)
    assert found.pixel_size_a == pytest.approx(1.77)


@pytest.mark.parametrize(("mean", "dtype"), [(128, "u1"), (170, "u1"), (0, "i1"), (-30, "i1")])
def test_mode_0_is_read_as_signed_or_unsigned_as_its_values_show(tmp_path, mean, dtype):
    pixels = np.random.default_rng(1).normal(mean, 8, SHAPE).astype(dtype)
    found = read_micrograph(write_mrc(tmp_path / "m.mrc", pixels.view(np.int8)))
    assert np.array_equal(found.pixels, pixels)


def oddities(folder, pixels):
    """Yield the same picture as float32 MRC in each of the forms that break other readers."""
    pixels = pixels.astype(np.float32)
    for order in "<>":
        path = write_mrc(folder / f"stamp{ord(order)}.mrc", pixels.astype(f"{order}f4"))
        yield patch(path, 212, bytes(4))
    yield patch(write_mrc(folder / "nul.mrc", pixels), 208, b"MAP\0")
    yield patch(write_mrc(folder / "before-2000.mrc", pixels), 208, bytes(8))
    with mrcfile.new(folder / "extended.mrc", pixels) as file:
        file.set_extended_header(np.full(1234, 255, np.uint8))
    yield folder / "extended.mrc"


def test_mrc_opens_with_a_zero_stamp_an_odd_map_id_or_an_extended_header(tmp_path):
    for path in oddities(tmp_path, PIXELS):
        assert np.array_equal(read_micrograph(path).pixels, PIXELS), path.name


def test_every_kind_of_mrc_gives_the_same_picks_as_float32(tmp_path):
    y, x = np.mgrid[:300, :380]
    image = np.random.default_rng(2).normal(140, 10, y.shape)
    centres = [(70, 60), (70, 200), (250, 200), (300, 90)]
    for column, row in centres:
        image -= 25 * (np.hypot(x - column, y - row) < 14)
    image = image.round()
    kinds = {"f2": image, "u1": image, "i1": image - 128, "i2": image, "u2": image, ">f4": image}
    paths = [*oddities(tmp_path, image)]
    paths.append(write_mrc(tmp_path / "m.mrc.gz", image.astype("f4"), compression="gzip"))
    for number, (dtype, pixels) in enumerate(kinds.items()):
        stored = pixels.astype(dtype)
        paths.append(
            write_mrc(tmp_path / f"{number}.mrc", stored.view("i1") if dtype == "u1" else stored)
        )

    def picks(source):
        table = faintly.pick([source], diameter_px=28, method="doglfc")
        return table[table["kept"].astype(bool)].sort_values(["x", "y"])[["x", "y"]].to_numpy()

    expected = picks(image.astype(np.float32))
    assert faintly.evaluate(expected, np.array(centres), within_px=2).recall == 1
    for path in paths:
        assert picks(path) == pytest.approx(expected, abs=0.05), path.name


@pytest.mark.parametrize("size_a", [0.0, 1.0])
def test_a_pixel_size_of_zero_or_one_is_unknown(cli, tmp_path, size_a):
    path = write_mrc(tmp_path / "m.mrc", PIXELS.astype("f4"), size_a)
    assert read_micrograph(path).pixel_size_a is None
    call = ("pick", path, "--diameter", "20A", "--method", "doglfc", "-j", 1, "-o")
    refused = cli(*call, tmp_path / "refused")
    assert (refused.returncode != 0, "--pixel-size" in refused.stderr) == (True, True)
    assert cli(*call, tmp_path / "run", "--pixel-size", 2).returncode == 0
    assert read_run_inputs(tmp_path / "run")["diameter_px"].item() == 10


def test_the_pixel_size_is_the_cell_over_its_sampling(tmp_path):
    path = write_mrc(tmp_path / "m.mrc", PIXELS.astype("f4"), 2.0)
    assert read_micrograph(patch(path, 28, struct.pack("<i", 2 * SHAPE[1]))).pixel_size_a is None
    assert read_micrograph(patch(path, 28, struct.pack("<i", SHAPE[1] // 2))).pixel_size_a == 4


def test_stacks_are_refused_in_every_format(tmp_path):
    frames = np.stack([PIXELS + n for n in range(3)]).astype(np.float32)
    tifffile.imwrite(tmp_path / "m.tif", frames, photometric="minisblack")
    write_dm(tmp_path / "m.dm4", frames, version=4)
    for path in (write_mrc(tmp_path / "m.mrc", frames), tmp_path / "m.tif", tmp_path / "m.dm4"):
        with pytest.raises(InputError, match="is a stack of 3 images of 52 x 37 px"):
            read_micrograph(path)


def test_missing_empty_short_and_complex_files_are_named(tmp_path):
    (tmp_path / "empty.mrc").touch()
    whole = write_mrc(tmp_path / "short.mrc", PIXELS.astype("f4")).read_bytes()
    (tmp_path / "short.mrc").write_bytes(whole[:-1])
    write_mrc(tmp_path / "complex.mrc", PIXELS.astype(np.complex64))
    causes = {"no": "no such file", "empty": "is empty", "short": "cut short", "complex": "Fourier"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=rf"{name}\.mrc: .*{cause}"):
            read_micrograph(tmp_path / f"{name}.mrc")


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"tile": (16, 16)}, {"byteorder": ">"}]
)
def test_tiff_keeps_the_order_of_its_rows(tmp_path, options):
    tifffile.imwrite(tmp_path / "m.TIF", PIXELS.astype("u2"), resolution=(72, 72), **options)
    found = read_micrograph(tmp_path / "m.TIF")
    assert np.array_equal(found.pixels, PIXELS)
    assert found.pixel_size_a is None


@pytest.mark.parametrize("name", ["m.png", "m.tif"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_grey_stored_as_colour_is_grey(tmp_path, name, mode):
    Image.fromarray(PIXELS.astype("u1")).convert(mode).save(tmp_path / name)
    assert np.array_equal(read_micrograph(tmp_path / name).pixels, PIXELS)


def test_a_thumbnail_does_not_make_a_tiff_a_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "m.tif") as file:
        file.write(PIXELS.astype("u1")[::4, ::4], metadata=None)
        file.write(PIXELS.astype("u2"), metadata=None)
    assert np.array_equal(read_micrograph(tmp_path / "m.tif").pixels, PIXELS)


def test_png_of_16_bits_or_a_palette_and_colour_jpeg(tmp_path):
    Image.fromarray((PIXELS * 500).astype("u2")).save(tmp_path / "deep.png")
    assert np.array_equal(read_micrograph(tmp_path / "deep.png").pixels, PIXELS * 500)
    indexed = Image.fromarray((255 - PIXELS).astype("u1"))
    indexed.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    indexed.save(tmp_path / "palette.png")
    assert np.array_equal(read_micrograph(tmp_path / "palette.png").pixels, PIXELS)
    Image.fromarray(PIXELS.astype("u1")).convert("RGB").save(tmp_path / "m.jpg", quality=100)
    assert read_micrograph(tmp_path / "m.jpg").pixels == pytest.approx(PIXELS, abs=2)


def test_spider_is_known_by_its_header_under_any_name(tmp_path):
    for name in ("m.spi", "mic001.hcc"):
        Image.fromarray(PIXELS.astype("f4")).save(tmp_path / name, format="SPIDER")
        assert np.array_equal(read_micrograph(tmp_path / name).pixels, PIXELS)


@pytest.mark.parametrize("version", [3, 4])
def test_dm_gives_the_image_and_not_its_thumbnail(tmp_path, version):
    found = read_micrograph(write_dm(tmp_path / f"m.dm{version}", PIXELS, version=version))
    assert np.array_equal(found.pixels, PIXELS)
    assert found.pixel_size_a == 2.5


def test_a_map_stored_in_another_axis_order_comes_back_as_z_y_x(tmp_path):
    volume = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    path = write_mrc(tmp_path / "m.map", np.ascontiguousarray(volume.transpose(1, 2, 0)), 2.0)
    patch(path, 64, struct.pack("<3i", 3, 1, 2))  # columns run along z, rows along x
    assert np.array_equal(mrc.read_map(path)[0], volume)
    with pytest.raises(InputError, match="not cubes"):
        mrc.read_map(write_mrc(path, volume, (2.0, 2.0, 3.0)))


@given(
    array=arrays.arrays(
        "f4",
        arrays.array_shapes(min_dims=3, max_dims=3, min_side=2),
        elements=st.floats(-1e6, 1e6, width=32),
    ),
    size_a=st.none() | st.sampled_from([0.885, 4.0]),
    stack=st.booleans(),
)
def test_maps_and_stacks_survive_writing(tmp_path_factory, array, size_a, stack):
    path = tmp_path_factory.getbasetemp() / "round-trip.mrc"
    mrc.write_mrc(path, array, size_a, stack=stack)
    found, found_size_a = (mrc.read_stack if stack else mrc.read_map)(path)
    assert np.array_equal(found, array)
    assert found_size_a == size_a
    with mrcfile.open(path) as file:
        assert file.is_image_stack() == stack


def test_the_path_that_picking_takes_loads_nothing_heavy(tmp_path):
    write_mrc(tmp_path / "m.mrc", PIXELS.astype("f4"))
    script = """
import sys
from faintly.io import inputs
from faintly.io.images import micrographs
from faintly.io.relion import star
from faintly.io.tables import writing
with open("m.star", "w") as file:
    file.write(star.star_text({"micrographs": {"rlnMicrographName": ["m.mrc"]}}))
(source,) = inputs.micrograph_sources(["m.star", "."])
writing.csv_text({"x": micrographs.read_micrograph(source.path).pixels[0]})
print(*{"pandas", "scipy", "numba", "matplotlib", "tifffile", "PIL"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "", "")


def test_a_file_cut_short_while_it_is_open_is_an_error_and_no_crash(tmp_path):
    image = np.ones((300, 400), np.float32)
    Image.fromarray(image).save(tmp_path / "m.spi", format="SPIDER")
    write_dm(tmp_path / "m.dm4", image, version=4)
    write_mrc(tmp_path / "m.mrc", image)
    tifffile.imwrite(tmp_path / "m.tif", image)
    for path in tmp_path.iterdir():
        whole, movie = read_micrograph(path), faintly.read_movie(path)
        opened = open_micrograph(path)
        os.truncate(path, 5000)
        assert whole.pixels.sum() == image.size
        with pytest.raises(InputError, match=f"{path.name}: .*cut short"):
            movie.frames[:]
        if path.suffix != ".tif":
            with pytest.raises(InputError, match=f"{path.name}: .*cut short"):
                sum_blocks(opened.pixels, 4)


def test_an_open_micrograph_is_indexed_as_an_array_is(tmp_path):
    pixels = open_micrograph(write_mrc(tmp_path / "m.mrc", PIXELS.astype(">f4"))).pixels
    rows = np.array([[30, 2], [2, -1]])
    for index in (
        *(3, -1, np.s_[2:9:3], np.s_[5:5], np.s_[::-1], np.s_[..., 0], np.s_[4, 5]),
        *(np.s_[1:3, 2:], np.s_[rows, 1:4], np.s_[rows, rows.T], PIXELS[:, 0] > 60),
    ):
        assert np.array_equal(pixels[index], PIXELS[index])


def test_gzip_in_several_pieces_or_with_bytes_after_the_pixels(tmp_path):
    whole = write_mrc(tmp_path / "m.mrc", PIXELS.astype("f4")).read_bytes()
    for pieces in ([whole[:2000], whole[2000:]], [whole + bytes(9)]):
        (tmp_path / "m.mrc.gz").write_bytes(b"".join(map(gzip.compress, pieces)))
        assert np.array_equal(read_micrograph(tmp_path / "m.mrc.gz").pixels, PIXELS)


@pytest.mark.parametrize(("size_a", "side_px"), [(14, 512), (9, 4096)])
def test_a_cameras_pixel_or_a_vast_field_is_no_pixel_size(size_a, side_px):
    pixels = np.broadcast_to(0, (side_px, side_px))
    check_pixel_size("m.mrc", Micrograph(pixels, size_a / 2))
    with pytest.raises(InputError, match="`pixel_size_a`"):
        check_pixel_size("m.mrc", Micrograph(pixels, size_a))
