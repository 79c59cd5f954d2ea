"""What a run of movies keeps, and that its command and its function agree."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile

import faintly
from faintly.io.images.tiff_writing import write_imagej
from faintly.live.simulation.movies import Scene, simulate_movie
from faintly.model.transport import Axon, Definitions
from faintly.store.corrections import about, read_log
from faintly.store.run import Run
from faintly.workflows.track.corrections import apply_action, axon_anchors, track_anchors
from faintly.workflows.track.measuring import TrackedMovie, measure
from faintly.workflows.track.track_tables import from_table

RUN = ("-o", "run", "-j", 1)
FRAMES = np.arange(30)
STORED = Path(__file__).parents[1] / "fixtures/format1/track"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def movers(*starts, speed=2.0, first=0):
    rows = (
        pd.DataFrame({"track": k, "frame": first + FRAMES, "x": x + speed * FRAMES, "y": y})
        for k, (x, y) in enumerate(starts)
    )
    return pd.concat(rows, ignore_index=True)


def write_movie(path, seed=3):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    scene = Scene(shape=(48, 200), frames=24, axons=1, objects=6, photons=(70, 120), seed=seed)
    write_imagej(path, simulate_movie(scene).frames[:], pixel_size_um=0.2, interval_s=1)


def table(name="movies"):
    return pd.read_csv(f"run/{name}.csv")


def files(folder="run"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def remeasured(cli):
    movers((10, 20), (90, 20), (50, 60)).to_csv("t.csv", index=False)
    line = roifile.ImagejRoi.frompoints(np.array([[200.0, 20], [0, 20]]), name="mine")
    line.roitype = roifile.ROI_TYPE.POLYLINE
    line.tofile("mine.roi")
    Path("s.csv").write_text("movie,pixel_size_um,interval_s\nt.csv,0.1,0.5\n")
    cli("track", "t.csv", *RUN)
    options = ("--axons", "mine.roi", "--soma", "roi-start", "--samples", "s.csv", "--motile", 3)
    assert cli("measure", "run", *options, "-j", 1).returncode == 0


@pytest.mark.parametrize("again", [(), ("--overwrite",)])
def test_what_measure_set_outlasts_the_same_track(cli, remeasured, again):
    done = cli("track", "t.csv", *again, *RUN)
    assert "from before: --soma roi-start, --motile 3um, --axons, --samples." in done.stdout
    assert table().retrograde_speed_um_s[0] == pytest.approx(0.4)
    assert (table().tracks[0], table("axons").axon.tolist()) == (2, ["mine"])


def test_the_report_draws_unmeasured_tracks_in_grey(remeasured):
    colours = re.findall(
        r'<path style="--colour:(#\w+)', Path("run/report.html").read_text("utf-8")
    )
    assert [colour == "#8d979c" for colour in colours] == [False, False, True]


def test_what_measure_set_can_be_set_again(cli, remeasured):
    cli("track", "t.csv", "--axons", "none", "--soma", "left", "--interval", 1, *RUN)
    assert (table().tracks[0], table().anterograde_speed_um_s[0]) == (3, pytest.approx(0.2))


def test_a_repeated_track_does_not_undo_measure_but_serves_new_movies(cli):
    Path("s.csv").write_text("movie,pixel_size_um\na.csv,0.1\nb.csv,0.3\n")
    for name in ("a.csv", "b.csv"):
        movers((10, 20), (90, 20)).to_csv(name, index=False)
    options = ("--soma", "left", "--samples", "s.csv", *RUN)
    cli("track", "a.csv", *options)
    cli("measure", "run", "--soma", "right", "-j", 1)
    assert "from before: --soma right" in cli("track", "a.csv", "b.csv", *options).stdout
    assert table().retrograde_speed_px_frame.tolist() == pytest.approx([2, 2])
    assert table().pixel_size_um.tolist() == [0.1, 0.3]
    done = cli("track", "a.csv", "b.csv", "--motile", "5px", *options)
    assert "No longer in force: --soma right" in done.stdout
    assert table().anterograde_speed_px_frame.tolist() == pytest.approx([2, 2])


@pytest.mark.slow
def test_strong_bleaching_is_a_doubt(cli):
    scene = Scene(
        shape=(48, 200), frames=30, axons=1, objects=6, photons=(300, 400), bleaching_per_frame=0.04
    )
    write_imagej("a.tif", simulate_movie(scene).frames[:])
    assert "Doubt: a.tif: It bleaches" in cli("track", "a.tif", *RUN).stdout
    assert "bleaches" in table().doubts[0]


def test_what_measure_set_does_not_pass_to_other_data(cli, remeasured):
    movers((10, 80), (90, 80)).to_csv("t.csv", index=False)
    cli("track", "t.csv", "--overwrite", *RUN)
    assert (table().tracks[0], np.isnan(table().pixel_size_um[0])) == (2, True)


@pytest.mark.parametrize(
    "call",
    [
        ("track", "mistyped.csv", "--overwrite", *RUN),
        ("track", "t.csv", "--overwrite", "--samples", "absent.csv", *RUN),
        ("track", "t.csv", "--overwrite", "--pixel-size", 200, *RUN),
        ("measure", "run", "--axons", "none"),
        ("measure", "run", "--phases", "before"),
        ("detect", "t.csv", "--overwrite", *RUN),
    ],
)
def test_a_refused_call_changes_no_byte(cli, remeasured, call):
    before = files()
    assert cli(*call).returncode == 2
    assert files() == before


def test_a_sheets_pixel_size_in_nanometres_is_refused(cli, remeasured):
    Path("s.csv").write_text("movie,pixel_size_um\nt.csv,200\n")
    done = cli("measure", "run", "--samples", "s.csv")
    assert done.returncode == 2
    assert "nm" in done.stderr


def test_an_interval_in_the_wrong_unit_is_doubted_everywhere(cli):
    movers((10, 20), (90, 20), (170, 20)).to_csv("t.csv", index=False)
    for interval, words in ((0.001, "faster than any motor"), (100, "count as pausing")):
        done = cli("track", "t.csv", "--pixel-size", 0.2, "--interval", interval, *RUN)
        for text in (done.stdout, table().doubts[0], Path("run/report.html").read_text("utf-8")):
            assert words in text
    cli("measure", "run", "--interval", 1, "-j", 1)
    assert table().doubts.isna().all()


def test_frames_that_start_late_change_no_measure(cli):
    for name, first in (("early.csv", 0), ("late.csv", 300)):
        movers((10, 20), (90, 20), first=first).to_csv(name, index=False)
    cli("track", "early.csv", "late.csv", *RUN)
    late = faintly.transport("late.csv").movie
    for column in ("flux_per_frame", "density_per_100px"):
        assert table()[column][0] > 0
        assert [table()[column][1], late[column][0]] == pytest.approx([table()[column][0]] * 2)


def test_phases_and_bins_have_tables_only_while_they_are_asked_for(cli):
    tracks = movers((10, 20), (150, 20), speed=0)
    tracks["x"] += np.minimum(4 * tracks.frame, 30 + 2 * tracks.frame)
    tracks.to_csv("t.csv")
    options = ("--phases", "before=0:15s,drug=15s:", "--distance-bin", "100px", "--soma", "0,20")
    assert cli("track", "t.csv", "--interval", 1, *options, *RUN).returncode == 0
    assert table("phases").anterograde_speed_px_frame.tolist() == pytest.approx([4, 2], rel=0.03)
    assert table("distances").start_px.tolist() == [0, 100, 200]
    report = Path("run/report.html").read_text("utf-8")
    assert all(words in report for words in ("Over time", ">drug<", "from the cell body"))
    cli("measure", "run", "--phases", "none", "--distance-bin", "none", "-j", 1)
    assert not {"phases.csv", "distances.csv"} & {path.name for path in files()}


def test_a_phase_beyond_the_movie_is_doubted():
    result = faintly.transport(movers((10, 20)), phases="early=0:20s,late=1:2min", interval_s=1)
    assert result.movie.doubts[0] == "The phase late lies outside the recording."


def test_files_of_tracks_that_differ_in_their_channels_are_refused(cli):
    movers((10, 20)).to_csv("one.csv")
    movers((10, 20), (50, 20)).eval("channel = track + 1").to_csv("two.csv")
    done = cli("track", "one.csv", "two.csv", *RUN)
    assert (done.returncode, "differ in their channels" in done.stderr) == (2, True)


def test_the_report_keeps_the_speed_of_a_movie_with_no_direction(cli):
    for name, speed in (("a.csv", 2), ("b.csv", 3.25)):
        movers((10, 20), (90, 20), speed=speed).to_csv(name, index=False)
    Path("s.csv").write_text("movie,soma\na.csv,left\nb.csv,\n")
    cli("track", "a.csv", "b.csv", "--samples", "s.csv", *RUN)
    assert ">3.25<" in Path("run/report.html").read_text("utf-8")


@pytest.fixture
def two_axons():
    found = [
        Axon(str(k), np.array([[0.0, y], [300, y]]), drawn=False) for k, y in enumerate((20, 80))
    ]
    tracks = movers((10, 20), (200, 20), (50, 80)).assign(bridged=0)
    return from_table("m", tracks, axons=found)


def redrawn(movie, points):
    action = {"action": "axon", "axon": axon_anchors(movie.axons[0]), "points": points}
    return apply_action(movie, action | {"at": points[0]})


def test_a_redrawn_axon_turns_with_the_others(two_axons):
    movie = redrawn(two_axons, [[300, 21], [0, 21]])
    for soma, way in (("left", "anterograde"), ("right", "retrograde")):
        turned = TrackedMovie(**vars(movie) | {"soma": soma})
        assert measure(turned, Definitions()).tracks.direction.tolist() == [way] * 3


def test_a_redrawn_axon_limits_what_is_measured(two_axons):
    result = measure(redrawn(two_axons, [[0, 20], [150, 20]]), Definitions())
    assert (result.tracks.track.tolist(), result.movie.tracks_left_out[0]) == ([0, 2], 1)


def test_a_click_on_the_cell_body_can_be_taken_back(two_axons):
    clicked = apply_action(two_axons, {"action": "cell_body", "at": [320, 50]})
    assert set(measure(clicked, Definitions()).tracks.direction) == {"retrograde"}
    assert apply_action(clicked, {"action": "cell_body", "at": None}).soma is None


def correct(**action):
    run = Run.open(Path("run"))
    read_log(run).add(action | about(run, run.done[0]))


def test_corrections_to_a_movie_that_is_gone_lose_no_kymograph(cli):
    shutil.copytree(STORED, "run")
    [tiff] = Path("run").rglob("axon-1.tif")
    pixels, stored = tifffile.imread(tiff), from_table("", table("tracks"))
    correct(action="delete", tracks=[track_anchors(stored, 0)])
    assert cli("measure", "run", "-j", 1).returncode == 0
    assert 0 not in table("tracks").track.tolist()
    np.testing.assert_array_equal(tifffile.imread(tiff), pixels)
    before = files("run/kymographs")
    assert {path.suffix for path in before} == {".tif", ".png", ".zip"}

    line = Axon("1", table("axon_lines")[["x", "y"]].to_numpy())
    correct(action="axon", axon=axon_anchors(line), points=None)
    assert "stay as they were" in cli("measure", "run", "-j", 1).stdout
    assert files("run/kymographs") == before
    correct(action="undo")
    assert "stay as they were" not in cli("measure", "run", "-j", 1).stdout
    np.testing.assert_array_equal(tifffile.imread(tiff), pixels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "flags", "arguments"),
    [
        ("track", (), {}),
        ("track", ("--size", "6px", "--no-drift"), {"size_px": 6, "correct_drift": False}),
        ("track", ("--max-step", "1um", "--threshold", 6), {"max_step_px": 5, "threshold": 6}),
        *(("track", ("--method", m), {"method": m}) for m in ("rpca-iuwt", "iuwt", "sef")),
        *(("detect", ("--method", m), {"method": m}) for m in ("auto", "sef")),
    ],
)
def test_the_command_and_the_function_find_the_same(cli, command, flags, arguments):
    write_movie("a.tif")
    assert cli(command, "a.tif", *flags, *RUN).returncode == 0
    returned = getattr(faintly, command)("a.tif", **arguments)
    written = table("tracks" if command == "track" else "spots")[list(returned)]
    assert len(returned) > 20
    np.testing.assert_allclose(written, returned.to_numpy(float), atol=0.051)


@pytest.mark.slow
def test_another_days_movies_of_the_same_names_are_refused(cli, monkeypatch, tmp_path):
    for seed, day in enumerate(("day1", "day2")):
        write_movie(f"{day}/movies/a.tif", seed)
    monkeypatch.chdir("day1")
    cli("track", "movies", "-o", "../run", "-j", 1)
    before = files("../run")
    monkeypatch.chdir("../day2")
    done = cli("track", "movies", "-o", "../run", "-j", 1)
    assert (done.returncode, files("../run")) == (2, before)
    assert "different data" in done.stderr


@pytest.mark.slow
def test_a_moved_project_keeps_its_tracks_and_finds_its_movies(cli, monkeypatch):
    write_movie("here/a.tif")
    cli("track", "here/a.tif", "-o", "here/run", "-j", 1)
    shutil.move("here", "there")
    shutil.rmtree("there/run/kymographs")
    assert cli("measure", "there/run", "-j", 1).returncode == 0
    assert list(Path("there/run/kymographs").rglob("axon-1.png"))


@pytest.mark.slow
def test_separate_replaces_neither_another_movies_parts_nor_is_replaced(cli):
    write_movie("a.tif", 0)
    write_movie("b.tif", 1)
    cli("separate", "a.tif", *RUN)
    before = files()
    for call in (("separate", "b.tif"), ("detect", "b.tif"), ("detect", "b.tif", "--overwrite")):
        assert (cli(*call, *RUN).returncode, files()) == (2, before)
    assert cli("separate", "b.tif", "--overwrite", *RUN).returncode == 0
    assert files()[Path("run/foreground.tif")] != before[Path("run/foreground.tif")]


@pytest.mark.slow
def test_a_given_interval_keeps_the_gaps_of_missing_frames(cli):
    write_movie("a.tif")
    Path("frames").mkdir()
    for number, frame in enumerate(tifffile.imread("a.tif")):
        if number % 6 != 3:
            tifffile.imwrite(f"frames/t{number:03}.tif", frame)
    cli("track", "frames", "--interval", 2, *RUN)
    assert table("frames").time_s[:5].tolist() == [0, 2, 4, 8, 10]
