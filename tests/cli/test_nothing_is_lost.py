"""Ordinary slips must neither destroy results nor mix two data sets."""

import errno
import json
import os
import shutil
import socket
from pathlib import Path

import mrcfile
import numpy as np
import planted
import pytest
from planted import DOGLFC, PLACES, outputs, rows

import faintly
from faintly.io.atomic import PARTIAL_PREFIX
from faintly.store import replacing
from faintly.store import run as run_folder
from faintly.store.corrections import about, read_log
from faintly.store.run import Run, locked
from faintly.store.stems import assign_stems
from faintly.workflows.pick import pipeline


@pytest.fixture
def pick(cli, tmp_path, monkeypatch):
    """The command, in a project that has a run of two micrographs."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    planted.write_many(2)

    def command(*arguments, to="run"):
        return cli("pick", *DOGLFC, "-j", 1, "-o", to, *arguments)

    assert command("mics").returncode == 0
    return command


def snapshot(folder="."):
    paths = (path for path in Path(folder).rglob("*") if path.name != run_folder.LOCK)
    return {path: path.is_file() and path.read_bytes() for path in paths}


def another_day(folder):
    return [planted.write(f"{folder}/m{k}.mrc", 7 + k, PLACES + 20) for k in range(2)]


def drop(name):
    run = Run.open(Path("run"))
    read_log(run).add({"action": "drop", **about(run, run.journal[name]), "dropped": True})


def statuses():
    return [row["status"] for row in rows("run/micrographs.csv")]


@pytest.mark.parametrize(
    "call",
    [
        ("micz", "--overwrite"),
        ("micz",),
        ("other.mrc",),
        ("mics", "--diameter", "30px"),
        ("bad.mrc", "--overwrite"),
        ("mics", "--overwrite", "--diameter", "900px"),
        ("mics", "--overwrite", "--method", "template", "--references", "bad.mrc"),
        ("mics", "--overwrite", "--examples", "far.csv"),
        ("mics", "--overwrite", "--examples", "run/picks.csv"),
        ("micz", "--overwrite", "--watch", "--stop-after-idle", 0.05),
    ],
    ids=lambda call: " ".join(map(str, call)),
)
def test_a_call_that_gives_no_new_results_changes_no_byte(pick, call):
    planted.write("other.mrc")
    Path("bad.mrc").write_text("no image")
    Path("far.csv").write_text("micrograph,x,y\nm0.mrc,9000,10\n")
    before = snapshot()
    assert pick(*call).returncode == 2
    assert snapshot() == before


@pytest.mark.parametrize("moves", [0, 1, 5, 99])
def test_a_kill_while_replacing_costs_no_old_result(pick, cli, monkeypatch, moves):
    before, move, left = outputs("run"), replacing._move, iter(range(moves))

    def dying(path, to):
        if next(left, None) is None:
            raise KeyboardInterrupt
        move(path, to)

    with monkeypatch.context() as patch:
        patch.setattr(replacing, "_move", dying)
        patch.setattr("faintly.workflows.starting.put_back", lambda _: None)
        patch.setattr(pipeline, "learn_model", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert pick("mics", "--overwrite", "--diameter", "30px").returncode == 130
    assert "2 already done, 0 to do" in pick("mics").stdout
    assert outputs("run") == before
    assert [path.name for path in Path("run").glob(".*")] in ([], [run_folder.LOCK])


def test_no_command_replaces_what_another_made(pick, cli):
    size = ("--size", "128x128", "--diameter", "16px", "--count", 1, "-j", 1)
    assert cli("simulate", "micrographs", *size, "-o", "made").returncode == 0
    before = snapshot()
    assert pick("made", "--overwrite", to="made").returncode == 2
    assert pick("mics", "--overwrite", to="made").returncode == 2
    assert cli("simulate", "micrographs", *size, "-o", "run", "--overwrite").returncode == 2
    assert snapshot() == before


def test_other_data_under_the_same_names_is_refused(pick, monkeypatch):
    another_day("day2/mics")
    before = snapshot("run")
    with monkeypatch.context() as patch:
        patch.chdir("day2")
        done = pick("mics", to="../run")
    assert (done.returncode, "different data" in done.stderr) == (2, True)
    assert snapshot("run") == before


def test_corrections_belong_to_the_data_and_not_to_its_name(pick):
    drop("mics/m1.mrc")
    Path("mics").rename("day1")
    another_day("mics")
    assert pick("mics", "--overwrite").returncode == 0
    assert statuses() == ["ok", "ok"]
    Path("day1/m1.mrc").rename("day1/first.mrc")
    assert pick("day1", "--overwrite").returncode == 0
    assert statuses() == ["dropped in review", "ok"]


@pytest.mark.parametrize("keeps_original", [True, False])
def test_a_project_copied_without_its_times_goes_on(pick, cli, monkeypatch, keeps_original):
    drop("mics/m1.mrc")
    shutil.copytree(".", "../copy", copy_function=shutil.copyfile)
    monkeypatch.chdir("..")
    if not keeps_original:
        shutil.rmtree("project")
    assert cli("extract", "copy/run", "--box", 32, "-o", "cut", "-j", 1).returncode == 0
    monkeypatch.chdir("copy")
    assert "2 already done, 0 to do" in pick("mics").stdout
    assert statuses() == ["ok", "dropped in review"]


def test_micrographs_that_were_written_again_must_be_picked_again(pick, cli):
    extract = ("extract", "run", "--box", 32, "-o", "cut", "-j", 1)
    another_day("mics")
    done = cli(*extract)
    assert (done.returncode, "Pick it again" in done.stderr) == (2, True)
    assert not Path("cut").exists()
    with pytest.raises(faintly.InputError, match="Pick it again"):
        faintly.extract("mics", "run", box_px=32)
    assert "every input has changed" in pick("mics").stderr
    assert pick("mics", "--overwrite").returncode == 0
    assert cli(*extract).returncode == 0
    assert faintly.extract("mics", "run", box_px=32)[:, 12:20, 12:20].mean() > 1


def test_one_micrographs_picks_are_not_cut_out_of_another(pick):
    table = faintly.pick("mics/m0.mrc", diameter_px=24, method="doglfc")
    with pytest.raises(faintly.UsageError, match=r"m0\.mrc"):
        faintly.extract("mics/m1.mrc", table, box_px=32)
    with pytest.raises(faintly.InputError, match="not the data"):
        faintly.extract(another_day("day2")[0], table, box_px=32)
    assert len(faintly.extract(planted.image(0), table, box_px=32)) == len(PLACES)


def test_a_rerun_clears_partial_files_wherever_they_lie_but_not_another_runs(pick, cli):
    assert cli("extract", "run", "--box", 32, "-o", "run/cut", "-j", 1).returncode == 0
    ours, theirs = (Path(at, PARTIAL_PREFIX + "1.mrcs") for at in ("run/new/deep", "run/cut"))
    ours.parent.mkdir(parents=True)
    ours.touch()
    theirs.touch()
    pick("mics")
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_a_file_cut_short_while_it_is_picked_fails_alone(pick, monkeypatch):
    real = pipeline.pick_micrograph

    def cut_short(micrograph, *rest):
        os.truncate("mics/m0.mrc", 2000)
        return real(micrograph, *rest)

    monkeypatch.setattr(pipeline, "pick_micrograph", cut_short)
    assert pick("mics", "--overwrite").returncode == 1
    assert [status[:6] for status in statuses()] == ["failed", "ok"]


def test_another_map_does_not_replace_a_result_of_one_step(pick, cli):
    for seed in range(3):
        mrcfile.write(f"{seed}.mrc", np.random.default_rng(seed).random((16,) * 3, np.float32))
    assert cli("fsc", "0.mrc", "1.mrc", "-o", "curve").returncode == 0
    before = snapshot("curve")
    Path("2.mrc").replace("1.mrc")
    assert cli("fsc", "0.mrc", "1.mrc", "-o", "curve").returncode == 2
    assert snapshot("curve") == before


def test_with_no_file_locks_a_live_job_is_respected_and_a_dead_one_is_not(pick, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    monkeypatch.setattr(run_folder, "_LEASE_S", 0.4)
    lease = Path("run/.faintly.lease")
    with locked(Path("run")):
        claim = lease.read_text()
        assert "Another faintly" in pick("mics").stderr
    lease.write_text(claim.replace(socket.gethostname(), "another-node"))
    assert pick("mics").returncode == 0


def test_a_damaged_record_is_one_line(pick):
    path = Path("run/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"inputs": 3}))
    done = pick("mics")
    assert (done.returncode, "run.json: its record is damaged" in done.stderr) == (2, True)


def test_a_number_after_a_dot_is_no_extension():
    assert assign_stems(["ts_10.0", "ts_10.5.mrc"]) == {
        "ts_10.0": "ts_10.0",
        "ts_10.5.mrc": "ts_10.5",
    }
