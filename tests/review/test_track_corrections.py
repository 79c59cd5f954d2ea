from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reviewing import TOKEN, review, write_tracks

from faintly.io.images.tiff_writing import write_imagej
from faintly.live.simulation.movies import Scene, simulate_movie
from faintly.review.reviewed_run import key_of

NAME = "tracks.csv"
TRACK = ("track", NAME, "-o", "run", "-j", 1)


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    write_tracks()
    assert cli(*TRACK).returncode == 0


def table(name, folder="run"):
    return pd.read_csv(f"{folder}/{name}.csv")


def spans():
    return sorted(table("tracks").groupby("track")["frame"].agg(["min", "max"]).to_numpy().tolist())


def test_a_join_bridges_the_gap_and_changes_the_measures():
    assert table("movies")["run_length_px"].item() == pytest.approx(34, abs=0.5)
    with review() as page:
        page.act("join", NAME, tracks=["1", "0"])
    gap = table("tracks").query("bridged == 1")
    assert gap["frame"].tolist() == [18, 19, 20, 21]
    np.testing.assert_allclose(gap["x"], 10 + 2 * gap["frame"], atol=0.2)
    assert table("movies")["run_length_px"].item() == pytest.approx(78, abs=0.5)


def test_corrections_find_their_tracks_under_new_numbers_and_positions(cli):
    with review() as page:
        page.act("join", NAME, tracks=[0, 1])
        page.act("split", NAME, tracks=[0], frame=30)
        page.act("delete", NAME, tracks=[2])
    assert spans() == [[0, 29], [30, 39]]
    again = pd.read_csv(NAME).query("frame > 0")
    again.assign(track=again["track"].map({0: "c", 1: "a", 2: "b"}), y=21).to_csv(NAME)
    assert cli(*TRACK, "--overwrite").returncode == 0
    assert spans() == [[1, 29], [30, 39]]


def test_a_correction_whose_track_is_gone_touches_no_other_and_is_reported(cli):
    with review() as page:
        page.act("delete", NAME, tracks=[1])
    pd.read_csv(NAME).query("track != 1").to_csv(NAME)
    cli(*TRACK)
    assert spans() == [[0, 17], [0, 39]]
    assert "fit no track or axon" in Path("run/report.html").read_text("utf-8")


def test_what_cannot_be_done_is_refused_with_its_reason():
    with review() as page:
        refusals = {
            "frames 0 to 17": page.ask("join", NAME, tracks=[0, 2]),
            "two or more tracks": page.ask("join", NAME, tracks=[0, 0]),
            "from frame 1 to frame 17": page.ask("split", NAME, tracks=[0], frame=25),
            "track has changed": page.ask("delete", NAME, tracks=[9]),
            "two or more of": page.ask("draw", NAME, points=[[1, 5, 5], [1, 9, 5]]),
            "px long": page.ask("axon", NAME, points=[[1, 1], [1, 1]]),
            "axon has changed": page.ask("soma", NAME, at=[1, 1]),
            "another window": page.ask("undo", lines=7),
        }
        assert not page.log.actions
    assert all(why in answer.json["error"] for why, answer in refusals.items())


def test_every_track_and_axon_can_go_and_one_be_drawn_again():
    with review() as page:
        page.act("delete", NAME, tracks=[0, 1, 2])
        for axon in page.details(NAME)["axons"]:
            page.act("axon", NAME, axon=axon["name"], points=None)
        page.act("save")
        assert table("movies")["tracks"].item() == 0
        page.act("draw", NAME, points=[[20, 70, 20], [0, 10, 20]])
    assert table("movies")["speed_px_frame"].item() == pytest.approx(3)


def test_the_soma_end_sets_the_direction_and_outlasts_a_redrawing():
    with review() as page:
        [axon] = page.details(NAME)["axons"]
        page.act("soma", NAME, axon=axon["name"], at=[130, 20])
        page.act("axon", NAME, axon=axon["name"], points=[[0, 21], [150, 21]])
    movie = table("movies").iloc[0]
    assert movie["retrograde_speed_px_frame"] == pytest.approx(2, abs=0.05)
    assert movie["axon_length_px"] == 150


def test_a_track_drawn_on_the_kymograph_follows_the_bends():
    with review() as page:
        page.act("axon", NAME, points=[[0, 100], [60, 100], [60, 160]])
        page.act("draw", NAME, axon="2", points=[[0, 20], [20, 100]])
    drawn = table("tracks").query("track == 3").set_index("frame")
    np.testing.assert_allclose(drawn.loc[[0, 10, 20], [*"xy"]], [[20, 100], [60, 100], [60, 140]])
    assert table("track_measures").query("track == 3")["speed_px_frame"].item() == pytest.approx(4)


def test_a_comparison_uses_the_corrections_and_says_so(cli):
    names = [write_tracks(f"{name}.csv") for name in "abcd"]
    pd.DataFrame({"movie": names, "condition": [*"xxyy"]}).to_csv("sheet.csv")
    cli("track", *names, "-o", "study", "-j", 1)
    with review("study") as page:
        page.act("delete", "a.csv", tracks=[2])
    from faintly.workflows.compare.pipeline import compare

    fractions = compare("study", "sheet.csv", sensitivity=False).movies["motile_fraction"]
    assert fractions.round(2).tolist() == [1, 0.47, 0.47, 0.47]


def test_the_list_counts_tracks_but_can_do_without_the_table():
    with review() as page:
        assert page.state["rows"][0]["count"] == 3
        for spoil in (lambda path: path.write_text("edited"), Path.unlink):
            spoil(Path("run/movies.csv"))
            assert "count" not in page.state["rows"][0]


def test_a_blind_review_sends_no_name():
    with review(blind=True) as page:
        answers = [page.get("state"), page.get(f"details?key={key_of(NAME)}")]
        answers.append(page.ask("delete", NAME, tracks=[0]))
        assert not any(NAME in answer.text for answer in answers)
        assert page.client.get(f"/{TOKEN}/run/report.html").status_code == 404


@pytest.mark.slow
def test_drawing_follows_the_drift_and_a_lost_movie_leaves_its_average(cli):
    scene = Scene(shape=(90, 260), frames=30, axons=2, objects=16, drift_px_frame=(0.3, 0.2))
    write_imagej("a.tif", simulate_movie(scene).frames[:])
    cli("track", "a.tif", "-o", "drifting", "-j", 1)
    with review("drifting", blind=True) as page:
        page.act("draw", "a.tif", axon="1", points=[[0, 100], [29, 100]])
        movie, key = page.details("a.tif"), key_of("a.tif")
        drawn = movie["tracks"][-1]
        assert drawn["x"][-1] - drawn["x"][0] == pytest.approx(29 * 0.3, abs=1)
        np.testing.assert_allclose(drawn["distance_px"], 100, atol=0.2)
    Path("a.tif").unlink()
    with review("drifting", blind=True) as page:
        assert "a.tif" not in page.get(f"frame?frame=3&key={key}").json["error"]
        assert page.get(f"average?key={key}").mimetype == "image/jpeg"
