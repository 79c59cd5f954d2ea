import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from coordinate_reading import read_coordinates
from format_writers import write_csv, write_mrc, write_star
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from faintly import InputError
from faintly.io.coordinates import rois
from faintly.io.coordinates.tracks import read_tracks
from faintly.io.relion.star import read_star
from faintly.workflows.convert.pipeline import Conversion, convert

SHAPE = (240, 360)
L_SHAPE = [[60, 50], [60, 170], [290, 170]]
PICK_FORMATS = ("csv", "star", "box", "cbox", "topaz", "spider")
POINTS = st.lists(st.tuples(st.floats(0, 12_000), st.floats(0, 9_000)), min_size=1, max_size=6)


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def places(table):
    return table.sort_values(["x", "y"], key=lambda axis: axis.round(-1))[["x", "y"]].to_numpy()


@pytest.mark.parametrize("name", ["m.mrc", "m.tif"])
def test_three_blobs_in_an_l_come_back_through_each_export(cli, name):
    y, x = np.indices(SHAPE)
    image = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    for column, row in L_SHAPE:
        image -= 4 * (np.hypot(x - column, y - row) < 12)
    (write_mrc if name == "m.mrc" else tifffile.imwrite)(name, image)
    assert (
        cli(
            "pick",
            name,
            "--diameter",
            "24px",
            "--method",
            "doglfc",
            "--max-picks",
            3,
            "-j",
            1,
            "-o",
            "run",
        ).returncode
        == 0
    )
    exports = ["run/autopick.star"]
    assert cli("convert", "run", "picks.cs").returncode == 0
    exports += ["picks.cs", "run/coords_suffix_autopick.star"]
    for kind in PICK_FORMATS:
        assert cli("convert", "run", kind, "--to", kind).returncode == 0
        exports.append(kind)
    for export in exports:
        table = read_coordinates(export, images=[name])
        table = table[table["kept"]] if "kept" in table else table
        assert places(table) == pytest.approx(np.array(L_SHAPE), abs=0.7), export
        assert "3 of 3 labels hit by 3" in cli("evaluate", "run", export, "--within", "1px").stdout


@pytest.mark.parametrize("kind", PICK_FORMATS)
@settings(max_examples=6)
@given(points=POINTS)
def test_picks_survive_each_format(tmp_path_factory, kind, points):
    folder = tmp_path_factory.mktemp("picks")
    picks = pd.DataFrame(points, columns=["x", "y"]).assign(micrograph="grid 1/é.mrc", score=-0.25)
    write_csv(folder / "in.csv", picks)
    convert(folder / "in.csv", folder / "out", Conversion(to=kind))
    back = read_coordinates(folder / "out")
    tolerance = 0.501 if kind == "topaz" else 1e-3
    assert back[["x", "y"]].to_numpy() == pytest.approx(np.array(points), abs=tolerance)
    assert Path(back["micrograph"][0]).stem == "é"
    assert kind in ("box", "spider") or (back["score"] == -0.25).all()


@pytest.mark.parametrize("kind", ["csv", "trackmate", "isbi", "napari", "rois"])
@settings(max_examples=6)
@given(points=POINTS)
def test_tracks_survive_each_format(tmp_path_factory, kind, points):
    folder = tmp_path_factory.mktemp("tracks")
    tracks = pd.DataFrame(points * 4, columns=["x", "y"])
    tracks["track"], tracks["frame"] = np.divmod(np.arange(len(tracks)), len(tracks) // 2)
    tracks["frame"] += tracks["frame"] // 2
    write_csv(folder / "in.csv", tracks.assign(movie='a <&"> b.tif'))
    calibration = {"pixel_size_um": 0.16, "interval_s": 0.5} if kind == "trackmate" else {}
    convert(folder / "in.csv", folder / "out", Conversion(to=kind, **calibration))
    back = read_tracks(folder / "out")
    assert back[tracks.columns].to_numpy() == pytest.approx(tracks.to_numpy(), abs=1e-3)
    assert calibration.items() <= back.attrs.items()


@given(points=POINTS.map(lambda points: [(-1, -1), *points]))
def test_lines_survive_writing(tmp_path_factory, points):
    path = tmp_path_factory.getbasetemp() / "RoiSet.zip"
    path.write_bytes(rois.line_rois({"axon é/1": np.array(points)}))
    assert rois.read_lines(path)["axon é/1"] == pytest.approx(np.array(points), abs=1e-3)


def test_other_programs_get_tracks_in_their_own_terms(cli):
    write_csv("t.csv", {"track": 7, "frame": [2, 3], "x": [10, 20], "y": [1, 2]})
    cli("convert", "t.csv", "napari.csv", "--to", "napari")
    assert Path("napari.csv").read_text() == "track_id,t,y,x\n7,2,1,10\n7,3,2,20\n"
    cli("convert", "t.csv", "t.zip")
    (roi,) = roifile.roiread("t.zip")
    assert (roi.roitype.name, roi.counter_positions.tolist()) == ("POINT", [3, 4])
    cli("convert", "t.csv", "t.xml", "--pixel-size", 0.5, "--interval", 3)
    spot = ET.parse("t.xml").find(".//Spot").attrib
    assert [spot[name] for name in ("FRAME", "POSITION_T", "POSITION_X")] == ["2", "6", "5"]


def test_at_a_split_in_trackmate_the_nearer_branch_goes_on():
    spots = [(0, 10), (1, 11), (1, 15), (2, 16), (0, 90), (1, 91)]
    tags = "".join(
        f'<Spot ID="{n}" FRAME="{t}" POSITION_X="{x}" POSITION_Y="1" POSITION_Z="0"/>'
        for n, (t, x) in enumerate(spots)
    )
    edge = '<Edge SPOT_SOURCE_ID="{}" SPOT_TARGET_ID="{}"/>'.format
    Path("t.xml").write_text(
        f'<TrackMate><Model spatialunits="pixel">{tags}'
        f'<Track TRACK_ID="0">{edge(0, 2)}{edge(1, 0)}{edge(2, 3)}</Track>'
        f'<Track TRACK_ID="1">{edge(4, 5)}</Track>'
        '<FilteredTracks><TrackID TRACK_ID="0"/></FilteredTracks></Model></TrackMate>'
    )
    assert read_tracks("t.xml").groupby("track")["x"].agg(list).tolist() == [[10, 11], [15, 16]]


def test_flip_comes_before_scale_and_needs_the_height(cli):
    Path("m.box").write_text("10 20 40 40\n")
    assert "--image-size" in cli("convert", "m.box", "a.csv", "--flip-y").stderr
    cli("convert", "m.box", "a.box", "--flip-y", "--scale", 2, "--image-size", "360x240")
    assert Path("a.box").read_text().split() == ["20", "358", "80", "80"]
    write_mrc("m.mrc", np.zeros(SHAPE, np.float32))
    cli("convert", "m.box", "a.csv", "--flip-y")
    assert read_coordinates("a.csv")[["x", "y"]].to_numpy().tolist() == [[30, 199]]


def test_cryosparc_fractions_become_pixels_and_flip_only_when_asked(cli):
    fields = [
        ("micrograph_path", "S40"),
        ("micrograph_shape", "2u4"),
        ("center_x_frac", "f4"),
        ("center_y_frac", "f4"),
    ]
    rows = np.array([(b"J1/m.mrc", SHAPE, 0.25, 0.125)], [(f"location/{n}", t) for n, t in fields])
    with Path("p.cs").open("wb") as file:
        np.save(file, rows)
    for options, y in (([], "30"), (["--flip-y"], "209")):
        cli("convert", "p.cs", "p.star", "--overwrite", *options)
        (block,) = read_star("p.star").values()
        assert (block["rlnCoordinateX"], block["rlnCoordinateY"]) == (["90"], [y])


@pytest.mark.parametrize("kind", PICK_FORMATS)
def test_no_picks_are_zero_rows_in_every_format(cli, kind):
    Path("empty.box").touch()
    assert cli("convert", "empty.box", "out", "--to", kind).returncode == 0
    assert [path.stem for path in Path("out").iterdir()] == ["empty"]
    assert len(read_coordinates("out")) == 0


def test_only_csv_keeps_rejected_candidates_and_other_columns(cli):
    text = "micrograph,x,y,kept,animal,speed\n'=a.mrc,1,2,1,007,-2.5\n'=a.mrc,3,4,0,007,1\n"
    Path("p.csv").write_text(text)
    assert "Left out 1 candidates" in cli("convert", "p.csv", "p.star").stdout
    assert read_coordinates("p.star")[["micrograph", "x"]].to_numpy().tolist() == [["=a.mrc", 1]]
    cli("convert", "p.csv", "q.csv")
    assert Path("q.csv").read_text() == text


def test_images_of_one_name_get_separate_files_inside_the_folder(cli):
    write_csv("p.csv", {"micrograph": ["a/m.mrc", "b/m.mrc", "../m.mrc"], "x": [1, 2, 3], "y": 0})
    cli("convert", "p.csv", "out", "--to", "box")
    assert sorted(read_coordinates(path)["x"].item() for path in Path("out").rglob("m.box")) == [
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["p.csv", "--overwrite"], "is an input"),
        (["mine.star"], "exists"),
        (["one.box"], "covers 2 images"),
        (["p.xml"], "no tracks"),
        (["p.doc"], "names no format"),
        (["p.star", "--to", "box"], "ends in .box"),
        (["p.star", "--box", 64], "--box applies only"),
        (["p.star", "--scale", 0], "above zero"),
        (["p.star", "--pixel-size", 2], "apply only"),
        (["a.mrc", "--to", "star", "--overwrite"], "name of an image"),
        ([".", "--to", "spider", "--overwrite"], "is an input"),
        ([".", "--to", "box"], "b.box exists"),
        ([".", "--to", "cbox", "--overwrite"], "is a folder"),
    ],
)
def test_a_wrong_call_changes_nothing(cli, arguments, cause):
    write_csv("p.csv", {"micrograph": ["a.mrc", "b.mrc"], "x": 1, "y": 2})
    Path("mine.star").write_text("mine")
    Path("b.box").write_text("mine")
    Path("b.cbox").mkdir()
    write_mrc("a.mrc", np.zeros((4, 4), np.float32))
    Image.new("F", (4, 4)).save("b.spi", format="SPIDER")
    before = contents()
    done = cli("convert", "p.csv", *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,\n", "line 2: y is missing"),
        ("frame,x,y\n0,1,2\n1.5,1,2\n", "line 3: frame is not a whole number"),
        ("micrograph,x,y\na,1,2\n,3,4\n", "line 3: the image's name is missing"),
        ("track,frame,x,y\n1,0,1,2\n1,0,3,4\n", "line 3: a track has two positions"),
    ],
)
def test_impossible_rows_are_named(text, cause):
    Path("p.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_coordinates("p.csv")


def test_topaz_names_a_compressed_micrograph_by_its_stem():
    Path("in.csv").write_text("micrograph,x,y\nmics/a.b.mrc.gz,1,2\n")
    convert(Path("in.csv"), Path("out.txt"), Conversion())
    assert Path("out.txt").read_text().splitlines()[1] == "a.b\t1\t2"


def test_no_file_of_a_run_and_none_that_an_index_lists_is_replaced(cli):
    write_mrc("m.mrc", np.random.default_rng(0).normal(size=SHAPE).astype(np.float32))
    cli("pick", "m.mrc", "--diameter", "24px", "--method", "doglfc", "-j", 1, "-o", "run")
    write_star("m.star", {"": {"rlnCoordinateX": 1, "rlnCoordinateY": 2}})
    write_star("i.star", {"": {"rlnMicrographName": "m.mrc", "rlnMicrographCoordinates": "m.star"}})
    before = contents()
    for source, target, cause in (
        ("run", "run/micrographs.csv", "part of a run"),
        ("m.star", "run/picks.csv", "part of a run"),
        ("run", "run/m_autopick.star", "part of a run"),
        ("i.star", "m.star", "is an input"),
    ):
        assert cause in cli("convert", source, target, "--overwrite").stderr
    assert contents() == before
    for _ in range(2):
        assert cli("convert", "run", "run/mine.star", "--overwrite").returncode == 0


@pytest.mark.parametrize("kind", ["box", "cbox"])
@pytest.mark.parametrize(("ending", "y"), [("mrc", 50), ("tif", 189), ("png", 189), ("jpg", 189)])
def test_boxes_count_from_the_last_row_of_a_picture_as_in_eman2_and_cryolo(cli, kind, ending, y):
    if ending == "mrc":
        write_mrc("m.mrc", np.zeros(SHAPE, np.float32))
    else:
        Image.new("L", SHAPE[::-1]).save(f"m.{ending}")
    write_csv("p.csv", {"micrograph": f"m.{ending}", "x": [60], "y": 50})
    cli("convert", "p.csv", f"m.{kind}", "--box", 20)
    assert Path(f"m.{kind}").read_text().strip().split("\n")[-1].split()[:2] == ["50", str(y - 10)]
    assert read_coordinates(f"m.{kind}")[["x", "y"]].to_numpy().tolist() == [[60, 50]]


def test_boxes_with_no_image_to_go_by_say_what_was_assumed(cli):
    Path("m.box").write_text("10 20 40 40\n")
    assert "taken to be MRC" in cli("convert", "m.box", "m.csv").stdout


def test_stems_with_dots_keep_their_ends(cli):
    write_csv("p.csv", {"micrograph": ["ts_10.0", "ts_10.5", "ts_11.0.mrc"], "x": 1, "y": 2})
    cli("convert", "p.csv", "out", "--to", "box")
    assert {p.name for p in Path("out").iterdir()} == {"ts_10.0.box", "ts_10.5.box", "ts_11.0.box"}


@pytest.mark.parametrize("ending", ["_manualpick.star", ".box"])
def test_relion_3_1s_suffix_file_stands_for_the_files_below_it(ending):
    Path("ManualPick/job004/Movies").mkdir(parents=True)
    names = ["MotionCorr/job002/Movies/a.1.mrc", "MotionCorr/job002/Movies/b.mrc"]
    write_star("mics.star", {"micrographs": {"rlnMicrographName": names}})
    for stem, x in (("a.1", 30), ("b", 40)):
        write_csv("in.csv", {"x": [x], "y": 7})
        target = Path(f"ManualPick/job004/Movies/{stem}{ending}")
        convert(Path("in.csv"), target, Conversion())
    Path(index := f"ManualPick/job004/coords_suffix{ending}").write_text("mics.star\n")
    table = read_coordinates(index)
    assert table[["micrograph", "x", "y"]].to_numpy().tolist() == [
        [names[0], 30, 7],
        [names[1], 40, 7],
    ]
