import json
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from reviewing import review

from faintly.io.images.mrc import write_mrc
from faintly.io.relion.star import read_star
from faintly.review.reviewed_run import key_of
from faintly.store.run import locked

NAME, OTHER = "mics/m0.mrc", "mics/m1.mrc"
PICK = ("pick", "mics", *planted.DOGLFC, "-o", "run", "-j", 1)
LOG = Path("run/corrections/picks.jsonl")


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    planted.write_many(3)
    assert cli(*PICK).returncode == 0


def starred(stem="m0"):
    block = read_star(Path(f"run/mics/{stem}_autopick.star"))[""]
    return np.array([block["rlnCoordinateX"], block["rlnCoordinateY"]], float).T


def is_picked(x, y, within_px=3):
    return bool((np.hypot(*(starred() - [x, y]).T) <= within_px).any())


def verdicts(page):
    return [mark["verdict"] for mark in page.state["summary"]["marks"]]


def correct():
    with review() as page:
        page.act("mark", NAME, x=51, y=41, verdict="bad")
        page.act("mark", NAME, x=200.5, y=130.25, verdict="added")
        page.act("drop", OTHER, dropped=True)


def assert_corrected():
    assert not is_picked(50, 40)
    assert is_picked(50, 100)
    assert is_picked(200.5, 130.25, within_px=0)
    assert len(starred("m1")) == 0


def test_corrections_reach_every_output_and_leave_the_results_alone():
    stored = {path: path.read_bytes() for path in Path("run/stored").glob("*.arrays")}
    correct()
    assert_corrected()
    picks = pd.read_csv("run/picks.csv").query("micrograph == @NAME")
    assert picks.query("abs(x - 50) < 3 and abs(y - 40) < 3")["reason"].item() == "reviewed"
    assert picks["kept"].sum() == len(starred())
    assert planted.rows("run/micrographs.csv")[1]["status"] == "dropped in review"
    assert "2 micrographs corrected in review" in Path("run/report.html").read_text("utf-8")
    assert stored == {path: path.read_bytes() for path in stored}


@pytest.mark.parametrize("options", [(), ("--overwrite",), ("--overwrite", "--filter-scale", 0.7)])
def test_corrections_outlast_a_rerun(cli, options):
    correct()
    assert cli(*PICK, *options).returncode == 0
    assert_corrected()


def test_corrections_follow_a_file_under_another_spelling(cli):
    correct()
    assert cli("pick", Path("mics").resolve(), *PICK[2:], "--overwrite").returncode == 0
    kept = pd.read_csv("run/picks.csv").query("kept == 1")
    assert kept["micrograph"].map(lambda name: Path(name).is_absolute()).all()
    assert not kept["micrograph"].str.endswith("m1.mrc").any()
    assert (kept["x"] == 200.5).any()


def test_marks_are_not_applied_to_a_micrograph_of_another_size(cli):
    correct()
    write_mrc(Path(NAME), np.tile(planted.image(), (2, 2)), 2.0)
    cli(*PICK)
    assert is_picked(50, 40)
    assert "Marks unused on 1 micrograph" in Path("run/report.html").read_text("utf-8")


def test_undo_and_redo_reach_back_into_an_earlier_review():
    before = planted.outputs("run")
    correct()
    with review() as page:
        assert [page.act("undo")["done"].get("action") for _ in range(4)] == [
            "drop",
            "mark",
            "mark",
            None,
        ]
    assert planted.outputs("run") == before
    with review() as page:
        keys = [page.act("redo")["done"]["key"] for _ in range(3)]
        assert keys == [*map(key_of, (NAME, NAME, OTHER))]
    assert_corrected()


def test_a_later_mark_replaces_an_earlier_and_an_added_pick_moves_its_candidate():
    with review() as page:
        for verdict in ("bad", "none"):
            page.act("mark", NAME, x=50, y=100, verdict=verdict)
        page.act("mark", NAME, x=154, y=43, verdict="added")
        assert verdicts(page) == [1]
    assert is_picked(50, 100)
    assert is_picked(154, 43, within_px=0)
    assert not is_picked(150, 40)


def test_the_cutoff_gives_the_picks_that_the_page_foretold():
    with review() as page:
        scores = page.state["summary"]["scores"]
        for step in (30, len(scores["edges"]) - 40):
            page.act("cutoff", value=scores["edges"][step])
            page.act("save")
            kept = pd.read_csv("run/picks.csv").query("kept == 1")
            assert len(kept) == scores["totals"][step] == page.state["summary"]["picks"]
            assert kept["x"].between(7, 232).all()


def test_the_files_follow_unasked_once_a_command_has_let_go(monkeypatch):
    monkeypatch.setattr("faintly.review.saving._QUIET_S", 0)
    monkeypatch.setattr("faintly.review.saving._RETRY_S", 0)
    with review() as page:
        with locked(Path("run")):
            page.act("mark", NAME, x=50, y=40, verdict="bad")
            assert "corrections are kept" in page.ask("save").json["error"]
        planted.wait_for(lambda: not page.get("state").json["stale"], 20)
        assert not is_picked(50, 40)


def test_reranking_uses_the_marks_drops_the_old_cutoff_and_can_be_undone():
    with review() as page:
        assert "Mark some" in page.ask("rank").json["error"]
        page.act("cutoff", value=1e3)
        for x, y in planted.PLACES:
            page.act("mark", OTHER, x=x, y=y, verdict="good")
        page.act("save")
        before = planted.outputs("run")
        assert len(starred()) == 0
        page.act("rank")
        page.act("save")
        ranked = planted.outputs("run")
        planted.assert_at(*starred().T)
        assert json.loads(Path("run/run.json").read_bytes())["ranking"]["good"] == 3
        for verb, outputs in (("undo", before), ("redo", ranked)):
            page.act(verb)
            page.act("save")
            assert planted.outputs("run") == outputs


def test_reranking_keeps_given_examples_and_forgets_removed_marks(cli):
    pd.DataFrame(planted.PLACES, columns=[*"xy"]).assign(micrograph=OTHER).to_csv("given.csv")
    assert cli("rank", "run", "--examples", "given.csv").returncode == 0
    with review() as page:
        for verdict, counts in (("bad", (2, 1)), ("none", (3, 0))):
            page.act("mark", OTHER, x=50, y=40, verdict=verdict)
            page.act("rank")
            ranking = json.loads(Path("run/run.json").read_bytes())["ranking"]
            assert (ranking["good"], ranking["bad"]) == counts


def test_no_mark_is_kept_or_learnt_from_that_the_page_does_not_show():
    LOG.parent.mkdir()
    hidden = {"action": "mark", "name": NAME, "x": 0, "y": 175, "verdict": "bad"}
    LOG.write_text('{"format": "faintly corrections", "format_version": 1}\n' + json.dumps(hidden))
    with review() as page:
        assert "no candidate" in page.ask("mark", NAME, x=239, y=175, verdict="good").json["error"]
        for verdict in ("added", "bad"):
            page.act("mark", NAME, x=50, y=46, verdict=verdict)
        page.act("mark", OTHER, x=50, y=40, verdict="good")
        page.act("drop", OTHER, dropped=True)
        assert "dropped" in page.ask("mark", OTHER, x=50, y=100, verdict="good").json["error"]
        assert verdicts(page) == []
        assert "Mark some" in page.ask("rank").json["error"]


def test_the_total_follows_limits_that_a_command_sets(cli):
    with review() as page:
        for most in (2, 1):
            assert cli("rank", "run", "--threshold", 0, "--max-picks", most).returncode == 0
            assert page.state["summary"]["picks"] == 3 * most


def test_a_large_run_gives_no_total_until_its_files_are_written(monkeypatch):
    monkeypatch.setattr("faintly.review.pick_counts._MOST_COUNTED", 2)
    with review() as page:
        for action, said, counted in (
            ("mark", {"name": NAME, "x": 50, "y": 40, "verdict": "bad"}, True),
            ("cutoff", {"value": page.state["summary"]["scores"]["edges"][30]}, False),
        ):
            total = page.act(action, **said)["changes"]["summary"]["picks"]
            saved = page.act("save")["changes"]["summary"]["picks"]
            assert saved == pd.read_csv("run/picks.csv")["kept"].sum()
            assert total == (saved if counted else None)


def test_a_page_is_sent_only_the_rows_that_changed_and_no_cutoff_lands_on_other_scores():
    with review() as page:
        first = page.state
        assert page.get(f"state?since={first['revision']}").json["changes"] is None
        page.act("mark", NAME, x=50, y=40, verdict="bad")
        changes = page.get(f"state?since={first['revision']}").json["changes"]
        assert ([row["name"] for row in changes["rows"]], changes["keys"]) == ([NAME], None)
        page.act("mark", NAME, x=50, y=100, verdict="good")
        page.act("rank")
        refused = page.ask("cutoff", value=1, scale=first["summary"]["scores"]["scale"])
        assert "other scores" in refused.json["error"]


def test_the_gallery_offers_the_most_uncertain_unmarked_window_first():
    with review() as page:
        cutoff = page.state["summary"]["scores"]["computed"]
        first = page.get("gallery?order=uncertain&start=0").json["windows"]
        margins = [abs(window["score"] - cutoff) for window in first]
        assert margins == sorted(margins)
        page.act("mark", verdict="good", **{name: first[0][name] for name in ("key", "x", "y")})
        assert page.get("gallery?order=uncertain&start=0").json["windows"][0] == first[1]
        [marked] = page.get("gallery?order=marked&start=0").json["windows"]
        assert marked["picture"] == first[0]["picture"]


def test_a_line_cut_short_costs_no_other_correction():
    with review() as page:
        page.act("mark", NAME, x=50, y=40, verdict="bad")
    LOG.write_text(LOG.read_text() + '\n{"action": "mark", "na')
    with review() as page:
        page.act("mark", NAME, x=50, y=100, verdict="bad")
    with review() as page:
        assert verdicts(page) == [-1, -1]


def test_version_1_is_read_and_a_later_one_refused(cli):
    LOG.parent.mkdir()
    lines = [
        '{"format": "faintly corrections", "format_version": 1}',
        '{"action": "mark", "name": "mics/m0.mrc", "x": 50, "y": 40, "verdict": "bad"}',
        '{"action": "mark", "name": "mics/m0.mrc", "x": 200.5, "y": 130.25, "verdict": "added"}',
        '{"action": "drop", "name": "mics/m1.mrc", "dropped": true}',
        '{"action": "drop", "name": "mics/m0.mrc", "dropped": true}',
        '{"action": "undo"}',
    ]
    LOG.write_text("\n".join(lines))
    cli(*PICK)
    assert_corrected()
    LOG.write_text("\n".join(lines).replace('version": 1', 'version": 2'))
    assert "Upgrade faintly" in cli(*PICK).stderr
    assert_corrected()
