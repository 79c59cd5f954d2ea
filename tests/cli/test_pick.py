import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import planted
import pytest
import starfile
from planted import DOGLFC, assert_at, outputs, rows

from faintly.io.images.mrc import write_mrc
from faintly.io.relion.star import read_star
from faintly.model.length import Length
from faintly.model.picking import PickSettings
from faintly.store.pick_run import load_candidates, load_source
from faintly.store.run import Run
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick import sources
from faintly.workflows.pick.options import PickOptions
from faintly.workflows.pick.sources import Decoded


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def pick(cli):
    return lambda *arguments, to="run": cli("pick", *DOGLFC, "-j", 1, "-o", to, *arguments)


def assert_picked(name, places=planted.PLACES):
    kept = [r for r in rows("run/picks.csv") if r["micrograph"] == name and r["kept"] == "1"]
    assert_at([row["x"] for row in kept], [row["y"] for row in kept], places)
    return kept


def test_tables_and_star_files_agree_with_the_planted_places(pick):
    names = planted.write_many(2)
    assert pick("mics").returncode == 0
    assert ",".join(rows("run/picks.csv")[0]) == "micrograph,x,y,score,kept,reason,view"
    assert all((row["kept"] == "1") == (row["reason"] == "") for row in rows("run/picks.csv"))
    index = starfile.read("run/autopick.star", always_dict=True)["coordinate_files"]
    for name, row, listed in zip(names, rows("run/micrographs.csv"), index.values, strict=True):
        kept = assert_picked(str(Path(name)))
        assert (row["picks"], row["status"]) == (str(len(kept)), "ok")
        assert list(listed) == [str(Path(name)), f"run/{name[:-4]}_autopick.star"]
        star = starfile.read(listed[1])
        assert star.rlnCoordinateX.tolist() == [float(row["x"]) for row in kept]
        assert star.rlnAutopickFigureOfMerit.tolist() == [float(row["score"]) for row in kept]
    description = json.loads(Path("run/run.json").read_text())
    assert (description["format_version"], description["settings"]["diameter"]) == (2, "24px")


def test_awkward_paths_get_separate_results_inside_the_run(pick):
    names = ["a/x/m.mrc", "b/x/m.mrc", "../mics/m.mrc", "grid 1/m 1.mrc", "é/50%,#1.mrc"]
    names += ["MotionCorr/job002/m.mrc", "MotionCorr/job003/m.mrc", "coords_suffix.mrc"]
    places = {name: planted.PLACES + 5 * index for index, name in enumerate(names)}
    for name in names:
        planted.write(name, places=places[name])
    assert pick(*names).returncode == 0
    index = read_star("run/autopick.star")["coordinate_files"]
    assert sorted(index["rlnMicrographName"]) == sorted(names)
    for name, file in zip(*index.values(), strict=True):
        assert Path(file).resolve().is_relative_to(Path("run").resolve())
        [star] = read_star(file).values()
        assert_at(star["rlnCoordinateX"], star["rlnCoordinateY"], places[name])
        assert_picked(name, places[name])


def test_order_and_workers_change_nothing(pick):
    names = planted.write_many(5)
    pick(*names, to="one")
    assert pick(*reversed(names), "-j", 2, to="two").returncode == 0
    assert outputs("one") == outputs("two")


def test_bad_files_are_named_and_the_rest_finish(pick):
    names = planted.write_many(4)
    whole = Path(names[1]).read_bytes()
    Path(names[1]).write_bytes(whole[:9000])
    Path(names[2]).write_bytes(b"")
    Path(names[3]).unlink()
    done = pick(*names)
    assert done.returncode == 1
    lines = done.stderr.splitlines()
    assert all(Path(name).name in line for name, line in zip(names[1:], lines, strict=True))
    assert [row["status"][:6] for row in rows("run/micrographs.csv")] == ["ok"] + ["failed"] * 3
    Path(names[1]).write_bytes(whole)
    assert pick(*names[:2]).returncode == 0
    assert_picked(names[1])


def test_if_nothing_can_be_learnt_from_each_input_still_has_its_reason(pick):
    done = pick(*planted.write_many(2), "--diameter", "900px")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)
    assert all("too large" in row["status"] for row in rows("run/micrographs.csv"))
    assert pick("mics").returncode == 0


def test_one_good_micrograph_among_a_thousand_missing_is_picked(pick):
    names = [planted.write("good.mrc"), *(f"gone{index}.mrc" for index in range(1000))]
    done = pick(planted.write_list("ctf.star", names))
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 51)
    assert "1000 inputs failed" in done.stderr
    assert_picked("good.mrc")


def test_a_micrograph_with_no_picks_gives_empty_files_that_read_back(pick):
    done = pick(planted.write("m.mrc"), "--threshold", 1000)
    assert (done.returncode, "No particles found" in done.stdout) == (0, True)
    assert read_star("run/m_autopick.star")[""]["rlnCoordinateX"] == []
    assert rows("run/micrographs.csv")[0]["picks"] == "0"


def test_a_run_grown_and_changed_in_steps_equals_one_made_at_once(pick):
    names = planted.write_many(5)
    pick(*names[1:])
    untouched = Path("run/mics/m2_autopick.star").stat().st_mtime_ns
    planted.write(names[1], places=planted.PLACES + 9)
    Path("run/mics/m3_autopick.star").unlink()
    assert "2 already done, 2 to do" in pick(*names[:4]).stdout
    pick(*names[:4], to="whole")
    assert outputs("run") == outputs("whole")
    assert Path("run/mics/m2_autopick.star").stat().st_mtime_ns == untouched
    Path("run/picks.csv").write_text("saved from a spreadsheet")
    pick(*names[:4])
    assert outputs("run") == outputs("whole")


def test_the_model_is_learnt_once_until_the_user_asks_again(pick, monkeypatch):
    names, samples, learn = planted.write_many(3), [], picking.learn_model
    monkeypatch.setattr(
        picking, "learn_model", lambda s, *rest: samples.append(s.members) or learn(s, *rest)
    )
    pick(*names[:2])
    pick(*names)
    pick(*names, "--overwrite")
    assert list(map(len, samples)) == [2, 3]


def test_a_saved_model_gives_the_same_picks(pick, cli):
    planted.write_many(2)
    pick("mics")
    assert cli("pick", "mics", "--model", "run/model.json", "-o", "again", "-j", 1).returncode == 0
    assert outputs("run") == outputs("again")


@pytest.mark.parametrize("ranking", ["method", "examples", "afterwards"])
def test_micrographs_added_to_a_ranked_run_leave_earlier_picks_alone(pick, cli, ranking):
    names = planted.write_many(6)
    examples = "".join(f"m0.mrc,{x},{y}\n" for x, y in planted.PLACES)
    Path("examples.csv").write_text("micrograph,x,y\n" + examples)
    options = {
        "method": ("--method", "doglfc-affinity"),
        "examples": ("--examples", "examples.csv"),
    }.get(ranking, ())
    assert pick(*names[:4], *options).returncode == 0
    if ranking == "afterwards":
        assert cli("rank", "run", "--examples", "examples.csv").returncode == 0
    earlier = rows("run/picks.csv")
    assert pick(*names, *options).returncode == 0
    now = rows("run/picks.csv")
    assert now[: len(earlier)] == earlier
    assert all(0 <= float(row["score"]) <= 1 for row in now)
    assert_picked(names[5])
    assert pick(*names, *options, "--watch", "--stop-after-idle", 0.1).returncode == 2


def test_micrographs_with_a_poor_ctf_fit_are_skipped_on_request(pick):
    names = planted.write_many(3)
    planted.write_list("ctf.star", names, fits_a=[3.0, 9.5, 6.0])
    assert pick("ctf.star", "--max-ctf-resolution", 6).returncode == 0
    statuses = {row["micrograph"]: row["status"] for row in rows("run/micrographs.csv")}
    assert [statuses[name] for name in names] == ["ok", "skipped: the CTF fits only to 9.5 A", "ok"]
    assert {row["micrograph"] for row in rows("run/picks.csv")} == {names[0], names[2]}
    assert Path("run/coords_suffix_autopick.star").read_text() == "ctf.star\n"


@pytest.mark.parametrize(
    "wrong",
    [
        ("--examples-complete",),
        ("--references", "m.mrc"),
        ("--examples", "absent.csv"),
        ("--model", "m.mrc"),
        ("--max-ctf-resolution", 6),
        ("--stop-after-idle", 1),
        ("--watch", "--examples", "m.mrc"),
        ("--pixel-size", 0),
        ("--pixel-size", "nan"),
        ("--max-picks", -1),
        ("--threshold", "nan"),
        ("--diameter", "big"),
        ("--method", "doglfc-affinity", "--threshold", 5),
    ],
    ids=lambda wrong: " ".join(map(str, wrong)),
)
def test_a_wrong_call_is_one_line_and_makes_nothing(pick, wrong):
    done = pick(planted.write("m.mrc"), *wrong)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert not Path("run").exists()


@pytest.mark.parametrize("names", [["absent.mrc"], ["Micrographs/"], ["a.mrc", "b.mrc", "c.mrc"]])
def test_naming_only_what_is_not_there_is_a_wrong_call(pick, names):
    done = pick(*names)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert done.stderr.startswith(f"faintly: {names[0]}: no such file")
    assert not Path("run").exists()


def test_angstroms_with_no_pixel_size_are_refused_once_and_replace_nothing(pick):
    names = [f"m{index}.mrc" for index in range(3)]
    for index, name in enumerate(names):
        write_mrc(Path(name), planted.image(index), 1.0)
    assert pick(*names).returncode == 0
    before = outputs("run")
    done = pick(*names, "--diameter", 48, "--overwrite")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "--pixel-size" in done.stderr
    assert outputs("run") == before
    mixed = pick(*names, planted.write("known.mrc"), "--diameter", 48, to="mixed")
    assert (mixed.returncode, len(mixed.stderr.splitlines())) == (1, 3)


def test_a_run_names_its_report_and_stands_for_its_model(pick, cli):
    assert str(Path("run/report.html")) in pick(planted.write("m.mrc")).stdout
    done = cli("pick", "m.mrc", "--model", "run", "-o", "again")
    assert f"Using the model in {Path('run/model.json')}" in done.stdout
    assert rows("again/picks.csv") == rows("run/picks.csv")


def test_a_name_that_the_output_cannot_encode_does_not_end_the_run(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [*planted.FAINTLY, "pick", planted.write("m.mrc"), *DOGLFC, "-o", "格子"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"picks.csv" in done.stdout


def test_a_damaged_ranking_is_one_line_whose_advice_works(pick):
    again = (*planted.write_many(2), "--method", "doglfc-affinity")
    assert pick(*again).returncode == 0
    before, ranking = outputs("run"), Path("run/stored/ranking.npz")
    ranking.write_bytes(ranking.read_bytes()[:100])
    done = pick(*again)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "ranking.npz is damaged" in done.stderr
    ranking.unlink()
    assert (pick(*again).returncode, outputs("run")) == (0, before)


@pytest.mark.slow
def test_a_super_resolution_micrograph_shares_a_run_with_a_small_one(pick):
    small = np.rint(planted.image() * 4).astype(np.int8)
    huge = np.pad(small, ((0, 165), (0, 240)), mode="constant", constant_values=40)
    huge = huge + np.random.default_rng(0).integers(-7, 8, huge.shape, np.int8)
    write_mrc(Path("huge.mrc"), huge.repeat(24, 0).repeat(24, 1), 2 / 24)
    assert pick("huge.mrc", planted.write("m.mrc"), "--diameter", "48A").returncode == 0
    assert [row["width_px"] for row in rows("run/micrographs.csv")] == ["11520", "240"]
    found = [row for row in rows("run/picks.csv") if row["micrograph"] == "huge.mrc"]
    assert_at(*([(float(row[axis]) - 11.5) / 24 for row in found] for axis in "xy"))
    assert_picked("m.mrc")


def test_a_scheduler_is_refused_with_jobs_or_without_dask(pick, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    options = (planted.write("m.mrc"), "--scheduler", "inproc://none")
    assert "-j does not apply" in pick(*options).stderr
    assert "faintly[dask]" in cli("pick", *options, "-o", "run").stderr


def test_stored_candidates_are_those_that_were_picked(pick):
    pick(planted.write_list("ctf.star", [planted.write("m.mrc")]))
    run = Run.open(Path("run"), "pick")
    source, stored = load_source(run.done[0]), load_candidates(run, run.done[0])
    settings = PickSettings("doglfc", Length(24, 24, "px"))
    fresh = picking.pick_one(
        source, picking.plan([source], PickOptions(settings)).learn([source], Decoded()), settings
    )
    assert (source.ctf.defocus_u_a, source.pixel_size_a) == (15000, 2)
    for column in ("x", "y", "score", "reason", "junk"):
        np.testing.assert_allclose(getattr(stored, column), getattr(fresh, column), rtol=1e-6)
    np.testing.assert_allclose(stored.image.pixels, fresh.image.pixels.clip(-7.94, 7.94), atol=0.04)


def test_a_project_that_has_moved_resumes_and_finds_its_micrographs(pick, tmp_path, monkeypatch):
    planted.write_many(2)
    pick("mics")
    monkeypatch.chdir(tmp_path)
    shutil.move("project", "moved")
    run = Run.open(Path("moved/run"))
    assert load_source(run.done[0], run).path.samefile("moved/mics/m0.mrc")
    monkeypatch.chdir("moved")
    assert "2 already done, 0 to do" in pick("mics").stdout


def test_picking_loads_no_library_that_it_can_do_without():
    planted.write("m.mrc")
    command = [sys.executable, "-X", "importtime", "-m", "faintly", "pick", "m.mrc", *DOGLFC]
    done = subprocess.run([*command, "-o", "run"], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert loaded.isdisjoint({"pandas", "starfile", "numba", "matplotlib", "rich", "dask"})


def test_a_compressed_micrograph_is_unpacked_once(pick, monkeypatch):
    Path("m.mrc.gz").write_bytes(gzip.compress(Path(planted.write("m.mrc")).read_bytes()))
    opened, real = [], sources.open_micrograph
    monkeypatch.setattr(sources, "open_micrograph", lambda path: opened.append(path) or real(path))
    assert pick("m.mrc.gz").returncode == 0
    assert len(opened) == 1


def test_a_header_that_gives_the_cameras_pixel_is_refused_once(pick):
    write_mrc(Path("m.mrc"), planted.image(), 14.0)
    done = pick("m.mrc", "--diameter", 336)
    assert (done.returncode, "--pixel-size" in done.stderr) == (2, True)
    assert pick("m.mrc", "--diameter", 336, "--pixel-size", 14).returncode == 0
    assert_picked("m.mrc")
