import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tifffile
from format_writers import write_lsm, write_metaseries
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import faintly
from faintly import InputError, UsageError, read_movie
from faintly.io.images.movies import read_kymograph
from faintly.io.images.tiff_writing import write_imagej, write_kymograph_tiff

RANDOM = np.random.default_rng(0)
MOVIE = RANDOM.integers(0, 4000, (12, 20, 31), dtype=np.uint16)
HYPERSTACK = RANDOM.integers(0, 4000, (4, 3, 2, 20, 31), dtype=np.uint16)  # t, z, c, y, x


def frames_of(path, **options):
    return np.asarray(read_movie(path, **options).frames)


def every_layout(folder, movie):
    tifffile.imwrite(folder / "tyx.tif", movie, imagej=True, metadata={"axes": "TYX"})
    metadata = {"axes": "ZYX", "finterval": 2, "spacing": 0.5}
    tifffile.imwrite(folder / "zyx.tif", movie, imagej=True, metadata=metadata)
    tifffile.imwrite(folder / "slices.tif", movie, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(
        folder / "one-page.tif", movie, imagej=True, truncate=True, metadata={"axes": "TYX"}
    )
    tifffile.imwrite(folder / "bare.tif", movie, metadata=None, compression="lzw")
    tifffile.imwrite(folder / "big.tif", movie, bigtiff=True, byteorder=">")
    tifffile.imwrite(folder / "m.ome.tif", movie, metadata={"axes": "TYX"})
    (folder / "frames").mkdir()
    for number, frame in enumerate(movie, 1):
        tifffile.imwrite(folder / "appended.tif", frame, append=True)
        tifffile.imwrite(folder / "frames" / f"t{number}.tif", frame)
    return sorted(folder.iterdir())


def test_every_layout_gives_every_plane_in_order(tmp_path):
    for path in every_layout(tmp_path, MOVIE):
        assert np.array_equal(frames_of(path), MOVIE), path.name


@pytest.mark.slow
def test_every_layout_gives_the_same_tracks(tmp_path):
    t, y, x = np.mgrid[:12, :48, :96]
    spots = sum(
        np.exp(-((x - 20 - speed * t) ** 2 + (y - row) ** 2) / 8)
        for speed, row in ((0, 14), (3, 34))
    )
    movie = RANDOM.poisson(20 + 120 * spots).astype(np.uint16)
    expected = faintly.track(movie)
    assert expected["track"].nunique() == 2
    for path in every_layout(tmp_path, movie):
        pd.testing.assert_frame_equal(faintly.track(path), expected)


def test_three_frames_that_tifffile_stored_as_colours_are_frames(tmp_path):
    tifffile.imwrite(tmp_path / "m.tif", MOVIE[:3], photometric="rgb", planarconfig="separate")
    assert np.array_equal(frames_of(tmp_path / "m.tif"), MOVIE[:3])


def test_frames_are_sliced_as_an_array_is_and_read_only_when_asked_for(tmp_path):
    write_imagej(tmp_path / "m.tif", MOVIE)
    frames = read_movie(tmp_path / "m.tif").frames
    for index in (3, -1, np.s_[2:9:3], np.s_[5:5], [4, 1], np.s_[1:3, 2:, :5], np.s_[..., 0]):
        assert np.array_equal(frames[index], MOVIE[index])
    write_imagej(tmp_path / "long.tif", np.zeros((200, 256, 256), np.uint8))
    tracemalloc.start()
    read_movie(tmp_path / "long.tif").frames[100:102]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 256 * 256


def test_options_choose_the_channel_and_the_z_plane(tmp_path):
    path = tmp_path / "m.ome.tif"
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["GFP", "mCherry"]}}
    tifffile.imwrite(path, HYPERSTACK, metadata=metadata, photometric="minisblack")
    with pytest.raises(InputError, match=r"2 channels: 1 \(GFP\), 2 \(mCherry\).*`channel`"):
        read_movie(path)
    projected = read_movie(path, channel="mcherry")
    assert np.array_equal(projected.frames[:], HYPERSTACK[:, :, 1].max(axis=1))
    assert "maximum projection of 3 z planes" in projected.notes[0]
    assert np.array_equal(frames_of(path, channel=1, z=2), HYPERSTACK[:, 1, 0])
    assert frames_of(path, channel="2", z="mean") == pytest.approx(HYPERSTACK[:, :, 1].mean(axis=1))
    for wrong in ({"channel": 0}, {"channel": "DAPI"}, {"z": 4}, {"z": "time"}, {"position": 2}):
        with pytest.raises(InputError, match=r"m\.ome\.tif"):
            read_movie(path, **{"channel": 1} | wrong)
    with pytest.raises(UsageError, match="`z`"):
        read_movie(path, z="deep")


def test_positions_are_listed_and_each_has_its_own_calibration(tmp_path):
    with tifffile.TiffWriter(tmp_path / "m.ome.tif") as file:
        for name, movie, size in (("left", MOVIE, 0.1), ("right", MOVIE[:5, :9], 0.3)):
            file.write(movie, metadata={"axes": "TYX", "Name": name, "PhysicalSizeX": size})
    with pytest.raises(InputError, match=r"2 positions: 1 \(left\), 2 \(right\).*`position`"):
        read_movie(tmp_path / "m.ome.tif")
    right = read_movie(tmp_path / "m.ome.tif", position="right")
    assert np.array_equal(right.frames[:], MOVIE[:5, :9])
    assert right.pixel_size_um == 0.3


def test_colours_are_channels_unless_they_show_one_picture(tmp_path):
    grey, other = (MOVIE[:2] % 256).astype(np.uint8)
    blank = np.zeros_like(grey)
    pictures = {"grey": (grey,) * 3, "green": (blank, grey, blank), "two": (other, grey, blank)}
    for name, colours in pictures.items():
        Image.fromarray(np.dstack(colours)).save(tmp_path / f"{name}.png")
    assert np.array_equal(frames_of(tmp_path / "grey.png")[0], grey)
    assert frames_of(tmp_path / "green.png")[0] == pytest.approx(grey / 3)
    assert np.array_equal(frames_of(tmp_path / "two.png", channel="green")[0], grey)
    with pytest.raises(InputError, match=r"1 \(red\), 2 \(green\), 3 \(blue\)"):
        read_movie(tmp_path / "two.png")


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (5, 5), "metadata": {"unit": "micron", "finterval": 0.5}},
        {
            "imagej": True,
            "resolution": (0.005, 0.005),
            "metadata": {"unit": "nm", "finterval": 500, "tunit": "ms"},
        },
        {"ome": True, "metadata": {"PhysicalSizeX": 0.2, "TimeIncrement": 0.5}},
        {
            "ome": True,
            "metadata": {
                "PhysicalSizeX": 200,
                "PhysicalSizeXUnit": "nm",
                "TimeIncrement": 500,
                "TimeIncrementUnit": "ms",
            },
        },
    ],
)
def test_the_same_calibration_in_any_unit_is_the_same(tmp_path, options):
    options = options | {"metadata": options["metadata"] | {"axes": "TYX"}}
    tifffile.imwrite(tmp_path / "m.tif", MOVIE, **options)
    movie = read_movie(tmp_path / "m.tif")
    assert (movie.pixel_size_um, movie.interval_s) == pytest.approx((0.2, 0.5))
    given = read_movie(tmp_path / "m.tif", pixel_size_um=0.3, interval_s=4)
    assert (given.pixel_size_um, given.interval_s) == (0.3, 4)


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (72, 72), "resolutionunit": "INCH"},
        {"resolution": (28.35, 28.35), "resolutionunit": "CENTIMETER"},
        {"resolution": (72, 72), "imagej": True, "metadata": {"unit": "inch", "axes": "TYX"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 352.778, "axes": "TYX"}},
        {"resolution": (5, 4), "imagej": True, "metadata": {"unit": "um", "axes": "TYX"}},
    ],
)
def test_dpi_and_oblong_pixels_give_no_pixel_size(tmp_path, options):
    tifffile.imwrite(tmp_path / "m.tif", MOVIE, **options)
    movie = read_movie(tmp_path / "m.tif")
    assert (movie.pixel_size_um, movie.interval_s) == (None, None)


@pytest.mark.parametrize(
    ("stamps", "sound"),
    [
        ([3, 4, 5.5, 6.5, 9, 10], True),
        ([0] * 6, False),
        ([0, 1, 2, 3, 3, 3], False),
        ([0, 1, 2, 0, 0, 0], False),
        ([0, 0.001, 0.002, 6, 6.001, 6.002], False),
    ],
)
def test_timestamps_are_used_only_where_they_are_sound(tmp_path, stamps, sound):
    metadata = {"axes": "TYX", "TimeIncrement": 2.0, "Plane": {"DeltaT": stamps}}
    tifffile.imwrite(tmp_path / "m.ome.tif", MOVIE[:6], metadata=metadata)
    movie = read_movie(tmp_path / "m.ome.tif")
    if sound:
        assert movie.times_s.tolist() == [0, 1, 2.5, 3.5, 6, 7]
        assert (movie.interval_s, "the file's timestamps" in movie.notes[0]) == (1, True)
        assert read_movie(tmp_path / "m.ome.tif", interval_s=5).times_s is None
    else:
        assert (movie.times_s, movie.interval_s) == (None, 2)
        assert "an interval of 2 s is used" in movie.notes[0]


def test_metamorph_gives_its_times_in_one_file_and_in_many(tmp_path):
    times_ms = [0, 250, 500, 1000, 1250]
    (tmp_path / "frames").mkdir()
    for number, time_ms in enumerate(times_ms):
        write_metaseries(
            tmp_path / "frames" / f"a_w1_t{number + 1}.TIF", [MOVIE[number]], [time_ms]
        )
    for path in (write_metaseries(tmp_path / "m.tif", MOVIE[:5], times_ms), tmp_path / "frames"):
        movie = read_movie(path)
        assert np.array_equal(movie.frames[:], MOVIE[:5])
        assert movie.times_s * 1000 == pytest.approx(times_ms, abs=0.01)
        assert (movie.pixel_size_um, movie.interval_s) == (0.16, 0.25)


def test_tags_that_make_the_reader_warn_leave_the_terminal_quiet(tmp_path):
    tag = ("Orientation", "H", 1, 99, True)
    for number in range(3):
        tifffile.imwrite(tmp_path / f"t{number}.tif", MOVIE[number], extratags=[tag], metadata=None)

    def stderr(script):
        return subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
        ).stderr

    assert stderr("import tifffile; tifffile.imread('t0.tif')")
    assert not stderr("import faintly; assert len(faintly.read_movie('.').frames[:]) == 3")


def test_lsm_gives_each_channel_without_the_thumbnails(tmp_path):
    path = write_lsm(tmp_path / "m.lsm", HYPERSTACK[:, :, 0], size_um=0.14, interval_s=1.5)
    movie = read_movie(path, channel=2)
    assert np.array_equal(movie.frames[:], HYPERSTACK[:, 1, 0])
    assert (movie.pixel_size_um, movie.interval_s) == (0.14, 1.5)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_gives_its_axes_and_scales(tmp_path, version):
    zarr = pytest.importorskip("zarr")
    data = HYPERSTACK.transpose(0, 2, 1, 3, 4)
    root = zarr.open_group(tmp_path / "m.ome.zarr", mode="w", zarr_format=version)
    root.create_array("full", shape=data.shape, dtype="u2", chunks=(3, 1, 1, 16, 16))[:] = data
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    level = {
        "path": "full",
        "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 500, 200, 200]}],
    }
    overall = [{"type": "scale", "scale": [250, 1, 1, 1, 1]}]
    metadata = {
        "multiscales": [{"axes": axes, "datasets": [level], "coordinateTransformations": overall}],
        "omero": {"channels": [{"label": "GFP"}, {"label": "RFP"}]},
    }
    root.attrs.update({"ome": metadata} if version == 3 else metadata)
    movie = read_movie(tmp_path / "m.ome.zarr", channel="RFP")
    assert np.array_equal(movie.frames[:], data[:, 1].max(axis=1))
    assert (movie.pixel_size_um, movie.interval_s) == (0.2, 0.25)


def write_ome_set(folder, parts, frames):
    """Write one OME data set over several files. `parts` maps a name to (image, first t, data)."""
    images = ""
    for image in sorted({image for image, _, _ in parts.values()}):
        planes = "".join(
            f'<TiffData FirstT="{first}" PlaneCount="{len(data)}">'
            f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
            for name, (owner, first, data) in parts.items()
            if owner == image
        )
        images += (
            f'<Image ID="Image:{image}"><Pixels ID="Pixels:{image}" DimensionOrder="XYCZT" '
            f'Type="uint16" SizeX="31" SizeY="20" SizeC="1" SizeZ="1" SizeT="{frames}">'
            f'<Channel ID="Channel:{image}:0" SamplesPerPixel="1"/>{planes}</Pixels></Image>'
        )
    for name, (_, _, data) in parts.items():
        schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
        xml = f'<OME xmlns="{schema}" UUID="urn:uuid:{name}">{images}</OME>'
        tifffile.imwrite(
            folder / name, data, description=xml, metadata=None, photometric="minisblack"
        )


def test_an_ome_set_is_one_movie_a_position_however_it_is_cut_into_files(tmp_path):
    from faintly.io.inputs import movie_sources

    parts = {
        "a_Pos0.ome.tif": (0, 0, MOVIE[:4]),
        "a_Pos0_1.ome.tif": (0, 4, MOVIE[4:6]),
        "a_Pos1.ome.tif": (1, 0, MOVIE[6:11]),
    }
    write_ome_set(tmp_path, parts, frames=6)
    for inputs in ([tmp_path], [tmp_path / "*.tif"]):
        first, second = map(read_movie, movie_sources(inputs))
        assert np.array_equal(first.frames[:], MOVIE[:6])
        assert np.array_equal(second.frames[:], MOVIE[6:11])
        assert "5 of 6 frames" in second.notes[0]


def test_a_folder_with_channels_in_its_names_is_not_interleaved(tmp_path):
    for t, c in np.ndindex(4, 2):
        name = f"img_channel{c:03}_position000_time{t:09}_z000.tif"
        tifffile.imwrite(tmp_path / name, HYPERSTACK[t, 0, c])
    assert np.array_equal(frames_of(tmp_path, channel=2), HYPERSTACK[:, 0, 1])
    with pytest.raises(InputError, match="2 channels"):
        read_movie(tmp_path)


def test_a_missing_frame_leaves_a_gap_in_time(tmp_path):
    for number in (1, 2, 3, 5, 6):
        tifffile.imwrite(tmp_path / f"t{number}.tif", MOVIE[number])
    movie = read_movie(tmp_path, interval_s=2)
    assert movie.times_s.tolist() == [0, 2, 4, 8, 10]
    assert read_movie(tmp_path).frame_numbers.tolist() == [0, 1, 2, 4, 5]
    assert "missing" in movie.notes[1]


def test_a_frame_of_another_size_is_named(tmp_path):
    for number in range(8):
        tifffile.imwrite(tmp_path / f"t{number}.tif", MOVIE[number, : 9 if number == 2 else None])
    with pytest.raises(InputError, match=r"t2\.tif: is not one image of 31 x 20 px"):
        frames_of(tmp_path)


@pytest.mark.parametrize(
    ("name", "module"), [("nd2", "nd2"), ("czi", "czifile"), ("lif", "liffile")]
)
def test_a_missing_extra_gives_the_command_that_installs_it(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"m.{name}").write_bytes(b"movie")
    with pytest.raises(InputError, match=rf'pip install "faintly\[{name}\]"'):
        read_movie(tmp_path / f"m.{name}")


@given(
    frames=arrays.arrays(
        st.sampled_from(["u1", "u2", "f4"]),
        arrays.array_shapes(min_dims=3, max_dims=3),
        elements=st.integers(0, 255),
    ),
    size_um=st.none() | st.floats(0.01, 20),
    interval_s=st.none() | st.floats(0.001, 600),
)
def test_movies_survive_writing(tmp_path_factory, frames, size_um, interval_s):
    path = tmp_path_factory.getbasetemp() / "round-trip.tif"
    write_imagej(path, frames, pixel_size_um=size_um, interval_s=interval_s)
    movie = read_movie(path)
    assert np.array_equal(movie.frames[:], frames)
    assert movie.frames.dtype == frames.dtype
    assert movie.pixel_size_um == (size_um and pytest.approx(size_um))
    assert movie.interval_s == (interval_s and pytest.approx(interval_s))


def test_a_kymograph_has_distance_across_and_time_down(tmp_path):
    write_kymograph_tiff(tmp_path / "k.tif", MOVIE[0], pixel_size_um=0.2, interval_s=0.5)
    with tifffile.TiffFile(tmp_path / "k.tif") as file:
        assert np.array_equal(file.asarray(), MOVIE[0])
        assert file.pages.first.resolution == (5, 2)
        assert (file.imagej_metadata["unit"], file.imagej_metadata["yunit"]) == ("um", "sec")


def test_a_kymograph_of_two_channels_reads_back_with_its_calibration(tmp_path):
    both = np.dstack(MOVIE[:2])
    write_kymograph_tiff(tmp_path / "k.tif", both, pixel_size_um=0.2, interval_s=0.5)
    kymograph = read_kymograph(tmp_path / "k.tif", channel=2)
    assert np.array_equal(kymograph.frames, MOVIE[1][:, None])
    assert (kymograph.pixel_size_um, kymograph.interval_s) == (0.2, 0.5)


def test_ome_zarrs_scale_of_one_is_unknown_and_unwritten_frames_are_not_read(tmp_path):
    zarr = pytest.importorskip("zarr")
    root = zarr.open_group(tmp_path / "m.zarr", mode="w")
    root.create_array("0", shape=MOVIE.shape, dtype="u2", chunks=(1, 16, 16))[:9] = MOVIE[:9]
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1.0] * 3}]}
    root.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    movie = read_movie(tmp_path / "m.zarr")
    assert (movie.pixel_size_um, movie.interval_s) == (None, None)
    assert np.array_equal(movie.frames[:], MOVIE[:9])


def stamped(folder, stamps):
    metadata = {"axes": "TYX", "TimeIncrement": 0.001, "Plane": {"DeltaT": stamps.tolist()}}
    tifffile.imwrite(folder / "m.ome.tif", np.zeros((len(stamps), 5, 6), "u1"), metadata=metadata)
    return read_movie(folder / "m.ome.tif")


@pytest.mark.parametrize("frame", [0, 77, 198])
@pytest.mark.parametrize("late_s", [0.098, 0.1, 0.45])
def test_one_late_timestamp_is_mended_from_its_neighbours(tmp_path, frame, late_s):
    times_s = np.arange(200) * 0.1
    movie = stamped(tmp_path, times_s + late_s * (np.arange(200) == frame))
    assert movie.times_s == pytest.approx(times_s)
    assert movie.interval_s == 0.1


def test_an_interval_that_bursts_of_timestamps_belie_is_not_used(tmp_path):
    movie = stamped(tmp_path, np.arange(200) // 4 * 0.4)
    assert (movie.times_s, movie.interval_s) == (None, pytest.approx(0.1, rel=0.02))
    assert "not the 0.001 s" in movie.notes[0]


@pytest.mark.parametrize("companion", ["m.companion.ome", "first.ome.tif"])
def test_an_ome_tiff_takes_its_axes_from_its_companion(tmp_path, companion):
    opening = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    binary = f'{opening.format(1)}<BinaryOnly MetadataFile="{companion}" UUID="urn:uuid:0"/></OME>'
    tifffile.imwrite(tmp_path / "m.ome.tif", MOVIE, description=binary, metadata=None)
    with pytest.raises(InputError, match=f"described in {companion}"):
        read_movie(tmp_path / "m.ome.tif")
    xml = (
        f'{opening.format(0)}<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
        'Type="uint16" SizeX="31" SizeY="20" SizeC="2" SizeZ="1" SizeT="6" PhysicalSizeX="0.2">'
        '<Channel ID="Channel:0" Name="GFP"/><Channel ID="Channel:1" Name="RFP"/><TiffData '
        'PlaneCount="12"><UUID FileName="m.ome.tif">urn:uuid:1</UUID></TiffData>'
        "</Pixels></Image></OME>"
    )
    if companion.endswith(".tif"):
        tifffile.imwrite(tmp_path / companion, MOVIE[0], description=xml, metadata=None)
    else:
        (tmp_path / companion).write_text(xml)
    movie = read_movie(tmp_path / "m.ome.tif", channel="RFP")
    assert np.array_equal(movie.frames[:], MOVIE[1::2])
    assert movie.pixel_size_um == 0.2


@pytest.mark.parametrize("name", ["big-endian.tif", "packed.tif", "one.png"])
def test_a_frame_is_the_callers_to_change(tmp_path, name):
    image = MOVIE[0].astype(np.uint16)
    if name.endswith(".png"):
        Image.fromarray(image).save(tmp_path / name)
    else:
        options = {"byteorder": ">"} if name.startswith("big") else {"compression": "zlib"}
        tifffile.imwrite(tmp_path / name, image, **options)
    frames = read_movie(tmp_path / name).frames
    frames[0][:] = 0
    assert np.array_equal(frames[:1], [image])
    assert frames[0].dtype.isnative
