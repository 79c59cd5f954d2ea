import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from PIL import Image

from faintly.io.images.tiff_writing import write_imagej
from faintly.live.simulation.movies import Scene, simulate_movie

SCENE = Scene(shape=(70, 260), frames=30, axons=2, objects=12, photons=(70, 120), seed=3)
QUIET = ("-o", "run", "-j", 1)


@pytest.fixture(scope="module")
def made():
    return simulate_movie(SCENE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, made):
    monkeypatch.chdir(tmp_path)
    write_imagej("a.tif", made.frames[:], pixel_size_um=0.2, interval_s=0.5)
    made.truth[["track", "frame", "x", "y"]].to_csv("tracks.csv", index=False)


def table(name):
    return pd.read_csv(f"run/{name}.csv")


def true_speed(made):
    return made.truth.speed_px_frame[made.truth.speed_px_frame > 0].mean()


def draw(path, points, name="nerve"):
    roi = roifile.ImagejRoi.frompoints(np.asarray(points, np.float32), name=name)
    roi.roitype = roifile.ROI_TYPE.POLYLINE
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    roifile.roiwrite(path, [roi] if path.endswith("zip") else roi)


@pytest.mark.slow
def test_track_gives_tables_and_calibrated_kymographs(cli, made):
    done = cli("track", "a.tif", "--soma", "left", *QUIET)
    assert done.returncode == 0
    assert "motile: spans 2 µm or more; pause: under 0.1 µm/s" in done.stdout
    assert list(table("spots"))[:5] == ["movie", "frame", "x", "y", "score"]
    assert list(table("tracks"))[:6] == ["movie", "track", "frame", "x", "y", "bridged"]
    movie = table("movies").iloc[0]
    assert list(movie.index[:4]) == ["movie", "status", "tracks", "motile_fraction"]
    assert (movie.movie, movie.status, movie.axons) == ("a.tif", "ok", 2)
    assert movie.anterograde_speed_um_s == pytest.approx(true_speed(made) * 0.4, rel=0.08)
    with tifffile.TiffFile("run/kymographs/a/axon-1.tif") as tiff:
        image, page = tiff.asarray(), tiff.pages[0]
        assert (page.resolution, tiff.imagej_metadata["yunit"]) == ((5, 2), "sec")
    on = table("tracks").query("axon == 1 and 0 < distance_px < 255")
    assert np.median(image[on.frame, on.distance_px.round().astype(int)]) > np.nanmedian(image) + 40
    with Image.open("run/kymographs/a/axon-2.png") as picture:
        colours = {rgb for _, rgb in picture.convert("RGB").getcolors()}
    assert {(0, 114, 178), (213, 94, 0)} < colours


@pytest.mark.slow
def test_new_definitions_need_neither_detection_nor_the_movie(cli, monkeypatch):
    cli("track", "a.tif", "--soma", "left", *QUIET)
    before, picture = table("movies").iloc[0], Path("run/kymographs/a/axon-1.png")
    drawn = picture.stat().st_mtime_ns
    monkeypatch.setattr("faintly.live.pipeline.analyse_movie", None)
    assert cli("track", "a.tif", "--soma", "left", "--motile", "500um", *QUIET).returncode == 0
    assert table("movies").motile_fraction[0] == 0
    Path("a.tif").unlink()
    assert cli("measure", "run", "--motile", "2um", "-j", 1).returncode == 0
    pd.testing.assert_series_equal(table("movies").iloc[0], before)
    assert picture.stat().st_mtime_ns == drawn
    pixels = tifffile.imread(picture.with_suffix(".tif"))
    cli("measure", "run", "--soma", "right", "--pixel-size", 0.4, "-j", 1)
    np.testing.assert_array_equal(tifffile.imread(picture.with_suffix(".tif")), pixels[:, ::-1])
    speed = table("movies").retrograde_speed_um_s[0]
    assert speed == pytest.approx(2 * before.anterograde_speed_um_s, rel=0.05)


@pytest.mark.slow
def test_calibrations_and_timestamps_as_they_bear_on_speeds(cli, made):
    pixels = made.frames[:]

    def ome(name, times):
        planes = {"DeltaT": list(map(float, times)), "DeltaTUnit": ["ms"] * 30}
        sizes = {f"PhysicalSize{a}{k}": v for a in "XY" for k, v in (("", 200), ("Unit", "nm"))}
        tags = {"axes": "TYX", "TimeIncrement": 500, "TimeIncrementUnit": "ms", "Plane": planes}
        tifffile.imwrite(name, pixels, ome=True, metadata=tags | sizes)

    steps = np.arange(30)
    ome("nm.ome.tif", 500 * steps)
    ome("late.ome.tif", np.cumsum(np.where(steps % 2, 900, 1100)))
    ome("stuck.ome.tif", 0 * steps)
    ome("stops.ome.tif", 1000 * steps.clip(max=12))
    tifffile.imwrite("dpi.tif", pixels, resolution=(72, 72), resolutionunit="inch", metadata=None)
    names = ["a.tif", "nm.ome.tif", "stuck.ome.tif", "stops.ome.tif", "late.ome.tif", "dpi.tif"]
    done = cli("track", *names, "--pause", "1px", *QUIET)
    speeds = table("movies").speed_um_s
    assert (speeds / speeds[0]).tolist() == pytest.approx(
        [1, 1, 1, 0.5, 0.5, np.nan], rel=0.04, nan_ok=True
    )
    assert table("movies").speed_px_frame[5] == pytest.approx(speeds[0] / 0.4, rel=1e-3)
    assert "dpi.tif: The pixel size is unknown" in done.stdout
    described = json.loads(Path("run/run.json").read_text(encoding="utf-8"))["movies"]
    assert all("timestamps" in str(described[name]["notes"]) for name in names[2:5])
    cli("measure", "run", "--interval", 0.5, "--pixel-size", 0.2, "-j", 1)
    assert table("movies").speed_um_s.tolist() == pytest.approx([speeds[0]] * 6)


@pytest.mark.slow
def test_bad_movies_fail_alone_and_change_no_other(cli, made):
    Path("cut.tif").write_bytes(Path("a.tif").read_bytes()[:5000])
    write_imagej("blank.tif", np.zeros((8, 40, 40), np.uint16))
    write_imagej("one.tif", made.frames[:1][0])
    done = cli("track", "cut.tif", "missing.tif", "blank.tif", "one.tif", "a.tif", *QUIET)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 3)
    movies = table("movies")
    assert movies.status.str[:6].tolist() == ["failed", "failed", "ok", "failed", "ok"]
    assert movies.tracks[2] == 0
    after = table("tracks").query("movie == 'a.tif'").reset_index(drop=True)
    cli("track", "a.tif", "--overwrite", *QUIET)
    pd.testing.assert_frame_equal(table("tracks"), after, check_dtype=False)


@pytest.mark.slow
def test_detect_writes_spots_only(cli, made):
    assert cli("detect", "a.tif", *QUIET).returncode == 0
    assert len(table("spots")) == pytest.approx(len(made.truth), rel=0.15)
    assert table("movies").spots[0] == len(table("spots"))
    assert not Path("run/tracks.csv").exists()


@pytest.mark.slow
def test_found_axons_can_be_given_back(cli):
    cli("track", "a.tif", "--soma", "left", *QUIET)
    before = table("axons")
    assert cli("measure", "run", "--axons", "run/kymographs").returncode == 2
    shutil.copytree("run/kymographs", "rois")
    assert cli("measure", "run", "--axons", "rois", "--soma", "roi-start", "-j", 1).returncode == 0
    speeds = table("axons").anterograde_speed_um_s.tolist()
    assert speeds == pytest.approx(before.anterograde_speed_um_s.tolist(), rel=0.03, nan_ok=True)


@pytest.mark.slow
def test_the_real_mitochondria_go_from_their_folder_to_a_kymograph(cli, data):
    done = cli("track", data / "live/axon-mitochondria/frames", *QUIET)
    assert (done.returncode, done.stderr) == (0, "")
    assert "as one movie" in done.stdout
    line = table("axon_lines")
    assert line.axon.nunique() == 1
    assert line.y.between(78, 96).all()
    assert np.ptp(line.x) > 400
    assert 0.1 < table("movies").motile_fraction[0] < 0.6
    assert len(list(Path("run/kymographs").rglob("axon-1.*"))) == 2


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.xml"])
def test_tracks_made_elsewhere_are_measured(cli, made, name):
    particles = [
        "".join(f'<detection t="{r.frame}" x="{r.x}" y="{r.y}" z="0"/>' for r in rows.itertuples())
        for _, rows in made.truth.groupby("track")
    ]
    body = "".join(f"<particle>{particle}</particle>" for particle in particles)
    Path("tracks.xml").write_text(
        f"<root><TrackContestISBI2012>{body}</TrackContestISBI2012></root>"
    )
    assert cli("track", name, "--soma", "left", *QUIET).returncode == 0
    movie = table("movies").iloc[0]
    assert (movie.movie, movie.tracks) == (name, made.truth.track.nunique())
    assert movie.anterograde_speed_px_frame == pytest.approx(true_speed(made), rel=0.02)


def test_tracks_saved_with_decimal_commas_give_the_same_measures(cli, made):
    tracks = made.truth.assign(brightness=50.5, width_px=3.25, x_corrected=made.truth.x, note=-1.5)
    tracks["y_corrected"] = tracks.y
    flare = tracks[tracks.track == 0].assign(track=99, brightness=0.5, y_corrected=500.5)
    tracks = pd.concat([tracks, flare])
    tracks.to_csv("plain.csv", index=False)
    tracks.to_csv("commas.csv", index=False, sep=";", decimal=",")
    rows = []
    for name in ("plain.csv", "commas.csv"):
        done = cli("track", name, "--soma", "left", "--overwrite", *QUIET)
        assert "1 more, on no axon, left out" in done.stdout
        rows.append(table("movies").drop(columns="movie"))
        assert cli("convert", name, f"back-{name}").returncode == 0
    pd.testing.assert_frame_equal(*rows)
    assert (rows[1].tracks[0], rows[1].tracks_left_out[0]) == (made.truth.track.nunique(), 1)
    backs = (pd.read_csv(f"back-{name}.csv") for name in ("plain", "commas"))
    pd.testing.assert_frame_equal(*backs)


def test_each_movie_takes_its_own_roi_and_the_run_keeps_a_copy(cli, made):
    pd.concat([made.truth.assign(movie=name) for name in ("p.tif", "q.tif")]).to_csv("two.csv")
    draw("rois/p_RoiSet.zip", made.axons[0][::9], "=left")
    done = cli("track", "two.csv", "--axons", "rois", *QUIET)
    assert (done.returncode, Path("run").exists()) == (2, False)
    assert "no ROI file for q.tif" in done.stderr
    draw("rois/q.roi", made.axons[0][::9][::-1])
    cli("track", "two.csv", "--axons", "rois", *QUIET)
    shutil.rmtree("rois")
    assert cli("measure", "run", "--soma", "roi-start", "-j", 1).returncode == 0
    axons = table("axons")
    assert axons.axon.tolist() == ["'=left", "nerve"]
    assert axons.anterograde_speed_px_frame[0] == pytest.approx(
        axons.retrograde_speed_px_frame[1], rel=0.01
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tif", "gone.tif"], "missing.tif: no such file, nor any of the other 1"),
        (["a.tif", "--soma", "roi-start"], "needs lines drawn"),
        (["a.tif", "--soma", "up"], "Use left, right"),
        (["a.tif", "--pixel-size", "0"], "must be above zero"),
        (["a.tif", "--interval", "nan"], "must be above zero"),
        (["a.tif", "--pause", "5um/min"], "is not a speed"),
        (["a.tif", "--motile", "1:2um"], "is a range"),
        (["a.tif", "--axons", "absent.roi"], "absent.roi"),
        (["a.tif", "tracks.csv"], "either movies or files of tracks"),
        (["tracks.csv", "--threshold", "4"], "only measured"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(cli, arguments, message):
    done = cli("track", *arguments, *QUIET)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr
    assert not Path("run").exists()


def test_a_run_never_takes_its_own_output_as_input(cli):
    cli("track", "tracks.csv", *QUIET)
    before = Path("run/tracks.csv").read_bytes()
    done = cli("track", "run/tracks.csv", "--overwrite", *QUIET)
    assert (done.returncode, Path("run/tracks.csv").read_bytes()) == (2, before)
    assert "Copy it elsewhere" in done.stderr


def test_a_threshold_that_cannot_be_applied_loses_no_table(cli):
    cli("track", "tracks.csv", *QUIET)
    before = Path("run/tracks.csv").read_bytes()
    done = cli("measure", "run", "--motile", "2um", "-j", 1)
    assert done.returncode == 2
    assert "pixel size" in done.stderr
    assert Path("run/tracks.csv").read_bytes() == before
    assert cli("measure", "run", "-j", 1).returncode == 0


@pytest.mark.slow
def test_compare_writes_the_figure_its_data_and_its_methods(cli):
    small = ("--frames", 30, "--width", 300, "--height", 60, "--axons", 2, "--objects", 20)
    cli("simulate", "movie", "-o", "study", "--animals", 4, "--slowing", 0.5, *small, "-j", 1)
    cli("track", "study/movies", "--soma", "left", "--motile", "3um", "--size", "7px", *QUIET)
    done = cli("compare", "run", "--samples", "study/samples.csv", "--pause", 0.05)
    assert (done.returncode, done.stderr) == (0, "")
    tests = table("comparison/statistics").set_index("measure")
    assert tests.significant["anterograde_speed_um_s"]
    assert tests.change_percent["anterograde_speed_um_s"] == pytest.approx(-50, abs=12)
    animals = table("comparison/source-data/animals").groupby("condition").anterograde_speed_um_s
    assert animals.mean()["mutant"] == pytest.approx(tests.mean_condition["anterograde_speed_um_s"])
    methods = Path("run/comparison/methods.txt").read_text(encoding="utf-8")
    for setting in (
        "spanned 3 µm",
        "slower than 0.05 µm/s",
        "0.2 µm per pixel",
        "object length 7px",
        "4 animals",
        "Welch",
    ):
        assert setting in methods
    for kind, start in {"svg": b"<?xml", "pdf": b"%PDF", "png": b"\x89PNG"}.items():
        assert Path(f"run/comparison/figure.{kind}").read_bytes().startswith(start)
    assert cli("compare", "run", "--samples", "study/samples.csv", "--name", "../x").returncode == 2
