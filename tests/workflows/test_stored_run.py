"""Runs stored by earlier versions must still open. fixtures/make_stored_run.py made them."""

import shutil
from pathlib import Path

import pytest
from planted import rows

from faintly.store.pick_model import read_model
from faintly.store.pick_run import MODEL, load_candidates, load_source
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
    assert str(read_model(run.folder / MODEL).diameter) == run.description["model"]["diameter"]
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
