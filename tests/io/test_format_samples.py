"""Files from other programs give what their format's own library gives, or a message."""

import subprocess
import sys
import warnings
from contextlib import suppress

import mrcfile
import numpy as np
import pytest
import roifile
import tifffile
from coordinate_reading import read_coordinates
from PIL import Image

from faintly import FaintlyError, InputError, read_micrograph, read_movie
from faintly.io.coordinates import rois
from faintly.io.coordinates.tracks import read_tracks
from faintly.io.images import mrc
from faintly.io.inputs import micrograph_sources
from faintly.io.relion import star


@pytest.fixture
def samples(data):
    return data / "formats"


@pytest.mark.slow
def test_no_reader_gives_a_traceback_on_any_sample(samples):
    readers = (
        *(read_micrograph, mrc.read_map, read_coordinates, read_tracks, rois.read_lines),
        lambda path: read_movie(path).frames[:],
        lambda path: micrograph_sources([path]),
    )
    paths = sorted(samples.glob("*/*"))
    assert len(paths) > 60
    for path in paths:
        for read in readers:
            try:
                read(path)
            except FaintlyError as error:
                message = str(error)
            else:
                continue
            assert path.name in message
            assert "\n" not in message


def test_mrc_agrees_with_mrcfile(samples):
    for path in (samples / "mrc").iterdir():
        if path.name == "test.seq.dark.mrc":
            with pytest.raises(InputError, match="cut short"):
                mrc.read_stack(path)
            continue
        with mrcfile.open(path, permissive=True) as file:
            expected = file.data.view(np.uint8) if "unsigned" in path.name else file.data
            size_a = float(file.voxel_size.x)
        sections, found_size_a = mrc.read_stack(path)
        assert np.array_equal(sections.squeeze(), expected.squeeze()), path.name
        assert found_size_a == (None if size_a in (1, -10) else pytest.approx(size_a))


def test_spider_agrees_with_pillow(samples):
    for name in ("test2.spi", "singleImage_swap.spi", "smallStack.stk"):
        sections, _ = mrc.read_stack(samples / "spider" / name)
        with (samples / "spider" / name).open("rb") as file, Image.open(file) as image:
            assert len(sections) == image.n_frames
            assert np.array_equal(sections[0], image)
    particles, _ = mrc.read_stack(samples / "mrc" / "smallStack.mrcs")
    assert sections == pytest.approx(particles, abs=1e-5)


def test_dm_images_and_a_spectrum(samples):
    for name in ("test-2.dm3", "test-10.dm4"):
        assert read_micrograph(samples / "dm" / name).pixels.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="spectrum"):
        read_micrograph(samples / "dm" / "08_carbon.dm3")


@pytest.mark.parametrize(
    ("name", "options", "index", "size_um", "interval_s"),
    [
        ("imagej/TZ_nucleus.tif", {"z": 3}, np.s_[:, 2], 0.41513, 180),
        ("imagej/xyt_calibrated_16bit__golgi_bfa_sum_projection.tif", {}, ..., 0.35144, 59.86),
        ("imagej/xyz_16bit__spots.tif", {"z": 5}, np.s_[4:5], 0.094134, None),
        ("imagej_kymograph_with_rois/mt.tif", {"channel": 2}, np.s_[:, 1], None, 5),
        (
            "ome_tiff/181003_multi_pos_time_course_1_MMStack.ome.tif",
            {"position": 2},
            np.s_[:, 1],
            5.2304,
            4.87,
        ),
        ("ome_tiff/CZT_peaks.ome.tif", {"z": 2}, np.s_[:, 1], 0.065, 10),
        ("ome_tiff/multi-channel-time-series.ome.tif", {"channel": 3}, np.s_[:, 2], None, None),
        ("tiff/KLH.tif", {}, None, None, None),
        ("tiff/test_loading_image_saved_with_DM.tif", {}, None, 0.16867, None),
        ("tiff/test_loading_image_saved_with_imageJ.tif", {}, None, 0.16867, None),
        ("tracks_xml/FakeTracks.tif", {}, ..., None, 1),
    ],
)
def test_tiff_agrees_with_tifffile(samples, name, options, index, size_um, interval_s):
    movie = read_movie(samples / name, **options)
    assert np.array_equal(movie.frames[:], tifffile.imread(samples / name)[index])
    assert movie.pixel_size_um == (size_um and pytest.approx(size_um, rel=1e-4))
    assert movie.interval_s == interval_s


@pytest.mark.slow
def test_a_real_metamorph_series_is_quiet_and_gives_its_interval(data):
    script = "import faintly; print(round(faintly.read_movie('frames').interval_s, 3))"
    folder = data / "live" / "axon-mitochondria"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == ("0.101", "")


def test_nd2_agrees_with_its_library(samples):
    nd2 = pytest.importorskip("nd2")
    path = samples / "nd2" / "cluster.nd2"
    movie = read_movie(path, channel=2, z=4)
    with nd2.ND2File(path) as file:
        assert np.array_equal(movie.frames[:], file.asarray()[:, 3, 1])
        assert movie.pixel_size_um == pytest.approx(file.voxel_size().x)
        times_s = np.array([event["Time [s]"] for event in file.events()])[::10]
    assert movie.times_s == pytest.approx(times_s - times_s[0])


def test_czi_agrees_with_its_library(samples):
    with warnings.catch_warnings(action="ignore"):
        czifile = pytest.importorskip("czifile")
        path = samples / "czi" / "CD_s_1_t_3_c_2_z_5.czi"
        expected = czifile.imread(path).squeeze()
    movie = read_movie(path, channel="LED470", z=4)
    assert np.array_equal(movie.frames[:], expected[:, 1, 3])
    assert (movie.pixel_size_um, movie.interval_s) == pytest.approx((0.0905767, 60), rel=1e-3)


def test_lif_agrees_with_its_library(samples):
    liffile = pytest.importorskip("liffile")
    path = samples / "lif" / "LeicaLASX_wavelength-sweep_example.lif"
    movie = read_movie(path, position="x_y_z_t_lambdaEmi", channel=4, z=6)
    assert np.array_equal(movie.frames[:], liffile.imread(path, image=2)[:, 3, 5])
    assert (movie.pixel_size_um, movie.interval_s) == pytest.approx((0.104814, 80.91), rel=1e-3)


def test_star_agrees_with_starfile(samples):
    starfile = pytest.importorskip("starfile")
    for path in (samples / "star").iterdir():
        blocks = star.read_star(path)
        with warnings.catch_warnings(action="ignore"):
            expected = starfile.read(path, always_dict=True)
        assert [list(block) for block in blocks.values()] == [list(b) for b in expected.values()]
        for block, other in zip(blocks.values(), expected.values(), strict=True):
            for column, values in block.items():
                with suppress(InputError):
                    values = pytest.approx(star.numbers(block, column, path).tolist())
                assert np.atleast_1d(other[column]).tolist() == values, (path.name, column)


@pytest.mark.parametrize(
    ("name", "size_a", "defocus_u_a", "voltage_kv"),
    [
        ("star/relion5_micrographs_ctf.star", 0.885, 37034.93, 200),
        ("star/topaz_ctf_params.star", 0.6575, 14905.81, 300),
        ("ctffind/20170629_00021_frameImage_PS.txt", None, 37034.93, 200),
    ],
)
def test_ctf_fits(samples, name, size_a, defocus_u_a, voltage_kv):
    first, *_ = micrograph_sources([samples / name])
    assert first.pixel_size_a == (size_a and pytest.approx(size_a, rel=1e-4))
    assert (first.ctf.defocus_u_a, first.ctf.voltage_kv) == pytest.approx((defocus_u_a, voltage_kv))


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("coords/TcdA1-0018_frames_sum.cbox", 120, (3810.367, 3984.456)),
        ("coords/cryolo_TcdA1-0010_frames.box", 87, (1838, 3874.5)),
        ("coords/sample.box", 440, (3651, 3033)),
        ("coords/sample.coord", 440, (3523, 2905)),
        ("coords/topaz_particles.txt", 1500, (6924, 2481)),
        ("spider/doc_picks1.spi", 99, (804, 348)),
        ("spider/doc_rawu0picks.spi", 220, (984, 788)),
        ("star/gautomatch.star", 308, (1272, 136)),
        ("star/relion5_coords_manualpick.star", 13, (2207, 547)),
        ("star/scipion_particles.star", 10, (614, 1244)),
        ("roi/multipoint.roi", 14, (149.667, 36)),
    ],
)
def test_coordinates(samples, name, count, first):
    table = read_coordinates(samples / name)
    assert (len(table), *table[["x", "y"]].iloc[0]) == pytest.approx((count, *first), abs=1e-3)


def test_lines_agree_with_roifile(samples):
    path = samples / "imagej_kymograph_with_rois" / "RoiSet.zip"
    expected = {roi.name: roi.coordinates().tolist() for roi in roifile.roiread(path)}
    assert {name: line.tolist() for name, line in rois.read_lines(path).items()} == expected
    with pytest.raises(InputError, match="polygon, not a line"):
        rois.read_lines(samples / "roi" / "polygon.roi")


def test_trackmate_gives_the_spots_of_its_own_export_to_icy(samples):
    session, export = (
        read_tracks(samples / "tracks_xml" / f"FakeTracks_{kind}.xml")
        for kind in ("TrackMate", "Icy")
    )
    spots = [sorted(table[["frame", "x", "y"]].to_numpy().tolist()) for table in (session, export)]
    assert spots[0] == spots[1]
    assert session.attrs == {"pixel_size_um": None, "interval_s": None, "converted": False}


@pytest.mark.parametrize(("lost", "frames"), [(14, [0, 2]), (25, [0, 1])])
def test_a_frame_that_an_nd2_lacks_is_left_out_and_not_black(samples, tmp_path, lost, frames):
    pytest.importorskip("nd2")
    whole = read_movie(path := samples / "nd2" / "cluster.nd2", channel=1)
    content = path.read_bytes().replace(b"ImageDataSeq|%d!" % lost, b"UnknownChunk|%d!" % lost)
    (tmp_path / "m.nd2").write_bytes(content)
    movie = read_movie(tmp_path / "m.nd2", channel=1)
    assert np.array_equal(movie.frames[:], whole.frames[frames])
    assert movie.times_s == pytest.approx(whole.times_s[frames])
    given = read_movie(tmp_path / "m.nd2", channel=1, interval_s=2)
    assert given.times_s is None if lost == 25 else given.times_s.tolist() == [0, 4]


def test_a_leica_xzy_scan_is_read_by_its_axes(samples, tmp_path):
    liffile = pytest.importorskip("liffile")
    path = samples / "lif" / "LeicaLASX_wavelength-sweep_example.lif"
    content = path.read_bytes()
    start = content.index("x_y_z_t_lambdaEmi".encode("utf-16-le"))
    y, z, spare = (f'Description DimID="{n}"'.encode("utf-16-le") for n in "23?")
    swapped = content[start:].replace(y, spare).replace(z, y).replace(spare, z)
    (tmp_path / "xzy.lif").write_bytes(content[:start] + swapped)
    stored = liffile.imread(path, image=2)[:, 3]  # now t, y, z, x
    options = {"position": "x_y_z_t_lambdaEmi", "channel": 4}
    assert np.array_equal(read_movie(tmp_path / "xzy.lif", **options).frames, stored.max(axis=2))
    assert np.array_equal(read_movie(tmp_path / "xzy.lif", z=6, **options).frames, stored[:, :, 5])


def test_a_published_video_in_false_colour_gives_its_brightness(samples, data):
    pytest.importorskip("cv2")
    movie = read_movie(samples / "video" / "sparse-1.mp4")
    grey = tifffile.imread(data / "live" / "traced" / "sparse-1" / "movie.tif")
    assert (movie.frames.shape, movie.interval_s) == (grey.shape, None)
    # That TIFF was decoded from the same video, but not by its luma.
    assert np.corrcoef(movie.frames[::30].ravel(), grey[::30].ravel())[0, 1] > 0.85


def test_kymobutlers_tracks_lie_on_the_streaks_of_their_kymograph(samples, data):
    tracks = read_tracks(samples / "tracks_csv" / "kymobutler-b1a1.csv")
    assert (tracks.attrs["pixel_size_um"], tracks.attrs["interval_s"]) == (0.8, 0.2)
    image = read_micrograph(data / "live" / "traced" / "kymo-b1a1" / "kymograph.tif").pixels
    x, frame = tracks["x"].round().astype(int), tracks["frame"]
    along = [image[frame, (x + shift) % image.shape[1]].mean() for shift in range(-2, 3)]
    assert np.argmax(along) == 2
