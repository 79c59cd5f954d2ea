"""Grades, doubts and views, as a pick run's files and its report give them."""

from dataclasses import replace
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import planted
import pytest
import starfile
from planted import DOGLFC, rows

import faintly
from faintly.cryo.simulation.micrographs import Specimen
from faintly.model.picking import Assessment
from faintly.store.corrections import about, read_log
from faintly.store.run import Run
from faintly.workflows.pick import pipeline

PICK = ("pick", "ctf.star", *DOGLFC, "-o", "run", "-j", 1)


@pytest.fixture(autouse=True)
def names(tmp_path, monkeypatch):
    """Five micrographs with particles, and a sixth with none."""
    monkeypatch.chdir(tmp_path)
    names = [*planted.write_many(5), planted.write("mics/m5.mrc", 5, places=[])]
    blocks = starfile.read(planted.write_list("ctf.star", names))
    blocks["micrographs"]["rlnAccumMotionTotal"] = np.arange(6) + 0.5
    starfile.write(blocks, "ctf.star")
    return names


def accepted():
    return [row["accepted"] for row in rows("run/micrographs.csv")]


def test_accepted_micrographs_keep_every_column_that_came_in(cli):
    assert "1 of them not accepted" in cli(*PICK).stdout
    assert accepted() == list("111110")
    given, kept = starfile.read("ctf.star"), starfile.read("run/accepted_micrographs.star")
    pd.testing.assert_frame_equal(kept["optics"], given["optics"])
    pd.testing.assert_frame_equal(kept["micrographs"], given["micrographs"][:5])
    report = Path("run/report.html").read_text("utf-8")
    assert "<td>mics/m5.mrc</td><td>few particles</td>" in report


def test_the_user_overrules_a_grade_and_extract_follows(cli, names):
    cli(*PICK)
    picks, run = Path("run/picks.csv").read_bytes(), Run.open(Path("run"))
    for name, said in ((names[0], False), (names[1], False), (names[1], None), (names[5], True)):
        read_log(run).add({"action": "accept", **about(run, run.journal[name]), "accepted": said})
    assert cli(*PICK, "--overwrite").returncode == 0
    assert (accepted(), Path("run/picks.csv").read_bytes()) == (list("011111"), picks)
    for options, expected in (((), names[:5]), (("--accepted-only",), names[1:5])):
        assert cli("extract", "run", "--box", 32, "-o", "cut", "-j", 1, *options).returncode == 0
        particles = starfile.read("cut/particles.star")["particles"]
        assert list(particles["rlnMicrographName"].unique()) == expected
        assert len(np.load("cut/particles.cs")) == len(particles)


def test_the_cryosparc_table_holds_the_kept_picks(cli):
    cli(*PICK)
    table, kept = np.load("run/picks.cs"), pd.read_csv("run/picks.csv").query("kept == 1")
    np.testing.assert_allclose(table["location/center_x_frac"] * 240, kept["x"], atol=0.01)
    np.testing.assert_allclose(table["location/center_y_frac"] * 176, kept["y"], atol=0.01)


def test_doubts_reach_the_table_the_terminal_and_the_report(cli, monkeypatch):
    learn, pick = pipeline.learn_model, pipeline.pick_micrograph
    seen = Assessment(doubts=("<b>ice</b>",))
    monkeypatch.setattr(
        pipeline, "learn_model", lambda *a: replace(learn(*a), doubts=("try `bright`",))
    )
    monkeypatch.setattr(pipeline, "pick_micrograph", lambda *a: replace(pick(*a), assessment=seen))
    said = cli(*PICK).stdout
    assert "Doubt: try --bright" in said
    assert "Doubts about 6 micrographs" in said
    assert rows("run/micrographs.csv")[0]["doubts"] == "try --bright; <b>ice</b>"
    report = Path("run/report.html").read_text("utf-8")
    assert "try --bright" in report
    assert "&lt;b&gt;ice" in report


def test_class_averages_are_taken_as_references_by_their_star_file(names):
    disk = (np.hypot(*np.indices((40, 40)) - 20) < 10).astype(np.float32)
    ring = disk - (np.hypot(*np.indices((40, 40)) - 20) < 8)
    Path("Class2D").mkdir()
    mrcfile.write("Class2D/classes.mrcs", np.stack([ring, disk]), voxel_size=2)
    starfile.write(
        pd.DataFrame({"rlnReferenceImage": ["000002@Class2D/classes.mrcs"]}), "good.star"
    )
    table = faintly.pick(names[0], diameter_px=24, method="template", references="good.star")
    assert table.attrs["model"]["templates"] == 1
    planted.assert_at(table["x"], table["y"])


@pytest.mark.slow
def test_each_pick_names_one_of_the_learnt_views():
    table = faintly.pick(Specimen((512, 512), 32, contrast=2).micrograph(0).pixels, diameter_px=32)
    views = set(table[table.kept]["view"])
    assert views
    assert views <= set(range(1, table.attrs["model"]["templates"] + 1))
