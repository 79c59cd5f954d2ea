"""Runs stored by earlier versions must still open. fixtures/make_stored_run.py made them."""

import json
import shutil
from pathlib import Path

import planted
import pytest
from planted import rows

import faintly
from faintly.store.pick_model import read_model
from faintly.store.pick_run import LEARNT, MODEL, load_candidates, load_source
from faintly.store.run import Run
from faintly.workflows.pick.outputs import write_outputs

STORED = sorted((Path(__file__).parents[1] / "fixtures").glob("format*"))


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def project(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "project")


def test_format_1_is_stored():
    assert "format1" in [folder.name for folder in STORED]


def test_a_stored_pick_run_gives_the_picks_that_it_gave_then(project):
    table = project / "pick/picks.csv"
    then = rows(table)
    table.unlink()
    with Run.edit(project / "pick", "pick") as run:
        write_outputs(run)
    assert sum(row["kept"] == "1" for row in then) > 10
    assert [{column: row[column] for column in then[0]} for row in rows(table)] == then


def test_a_stored_pick_run_has_its_model_images_and_ctf(project):
    run = Run.open(project / "pick", "pick")
    assert str(read_model(run.folder / MODEL).diameter) == run.read(LEARNT)["diameter"]
    assert len(run.done) == 2
    for entry in run.done:
        candidates = load_candidates(run, entry)
        assert candidates.image.full_shape == (256, 320)
        assert candidates.junk.shape == candidates.image.pixels.shape
        assert load_source(entry, run).ctf.defocus_a > 5000


def test_a_stored_pick_run_can_be_ranked_without_its_micrographs(project, cli):
    assert cli("rank", project / "pick", "--examples", project / "examples.csv").returncode == 0
    assert sum(row["kept"] == "1" for row in rows(project / "pick/picks.csv")) > 10


def test_a_stored_track_run_can_be_measured_without_its_movie(project, cli):
    def places():
        return [[row[c] for c in ("movie", "track", "frame", "x", "y")] for row in rows(table)]

    table = project / "track/tracks.csv"
    then = places()
    table.unlink()
    assert cli("measure", project / "track", "-j", 1).returncode == 0
    assert len(then) > 50
    assert places() == then


@pytest.mark.parametrize(
    ("run", "table", "command", "columns"),
    [
        ("pick", "picks", ("rank", "--max-picks", 999), "micrograph x y score kept reason"),
        ("track", "tracks", ("measure",), "movie track frame x y"),
    ],
)
def test_stored_corrections_give_what_they_gave_then(project, cli, run, table, command, columns):
    (project / run / "corrections").mkdir()
    shutil.copy(project / f"corrected/{table}.jsonl", project / run / "corrections")
    assert cli(*command, project / run, "-j", 1).returncode == 0
    now, then = (rows(project / folder / f"{table}.csv") for folder in (run, "corrected"))
    assert [[row[c] for c in columns.split()] for row in now] == [
        [row[c] for c in columns.split()] for row in then
    ]


def test_a_stored_model_still_finds_its_particle(project):
    from faintly.cryo.simulation.micrographs import Specimen

    made = Specimen((256, 320), 32, contrast=2).micrograph(0)
    table = faintly.pick(made.pixels, model=project / "pick")
    truth = list(zip(made.x, made.y, strict=True))
    assert faintly.evaluate(table, truth, within_px=8).f1 > 0.85


def test_a_run_of_format_1_resumes_and_its_corrections_stay_with_its_data(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    planted.write_many(2)
    pick = ("pick", "mics", *planted.DOGLFC, "-j", 1)
    cli(*pick, "-o", "run")
    record, journal = Path("run/run.json"), Path("run/stored/journal.jsonl")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 1}))
    lines = map(json.loads, journal.read_text().split("\n")[1:])
    older = ({k: v for k, v in line.items() if k not in ("recipe", "data")} for line in lines)
    journal.write_text("\n".join(map(json.dumps, older)))
    header = {"format": "faintly corrections", "format_version": 1}
    drop = {"action": "drop", "name": "mics/m1.mrc", "dropped": True}
    Path("run/corrections").mkdir()
    Path("run/corrections/picks.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(drop)}")
    planted.write("day2/mics/m1.mrc", seed=9)
    shutil.copytree("run", "resumed")

    assert "2 already done" in cli(*pick, "-o", "resumed").stdout
    assert Run.open(Path("resumed")).record.format_version == 2
    assert rows("resumed/micrographs.csv")[1]["status"] == "dropped in review"
    monkeypatch.chdir("day2")
    assert "different data" in cli(*pick, "-o", "../run").stderr
    assert cli(*pick, "-o", "../run", "--overwrite").returncode == 0
    assert rows("../run/micrographs.csv")[0]["status"] == "ok"
