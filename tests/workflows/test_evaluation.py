import json
from dataclasses import asdict
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from format_writers import write_csv, write_star
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from faintly import InputError, evaluate

# Average precision, F1 at the tool's cutoff and the best F1, from an independent scorer.
PEERS = {
    ("ribosome", 56): ((0.76, 0.75, 0.86), (0.86, 0.58, 0.85)),
    ("betagal", 108): ((0.72, 0.64, 0.80), (0.64, 0.64, 0.65)),
    ("apoferritin", 76): ((0.37, 0.56, 0.59), (0.97, 0.93, 0.95)),
    ("klh", 180): ((0.36, 0.53, 0.53), (0.68, 0.70, 0.71)),
    ("negative-stain", 44): ((0.69, 0.52, 0.82), (0.90, 0.68, 0.88)),
}
ISBI_LINES = (
    *("distance_px", "alpha", "beta", "reference_tracks", "candidate_tracks", "jaccard_tracks"),
    *("paired_tracks", "missed_tracks", "spurious_tracks", "reference_detections"),
    *("candidate_detections", "jaccard_detections", "paired_detections", "missed_detections"),
    "spurious_detections",
)


def table(**columns):
    return pd.DataFrame({"y": 50.0} | columns)


def test_scores_of_a_case_worked_by_hand():
    truth = table(x=[10, 30, 50, 70])
    found = table(x=[11, 90, 29, 9, 53], score=[5, 4, 3, 2, 1], kept=[1, 1, 1, 1, 0])
    result = evaluate(found, truth, within_px=3)
    assert result.matches["hit"].tolist() == [True, False, True, False]
    assert result.labelled["hit"].tolist() == [True, True, False, False]
    assert (result.precision, result.recall, result.f1, result.rms_error_px) == (0.5, 0.5, 0.5, 1)
    assert result.average_precision == pytest.approx((1 + 2 / 3 + 3 / 5) / 4)
    assert (result.best_f1, result.best_threshold) == pytest.approx((2 / 3, 1))


def test_the_best_score_chooses_first_and_a_rejected_candidate_takes_no_label():
    truth = table(x=[10])
    assert evaluate(table(x=[10, 12], score=[1, 2]), truth, within_px=3).rms_error_px == 2
    assert evaluate(table(x=[10, 12]), truth, within_px=3).rms_error_px == 0
    assert evaluate(table(x=[10, 12], score=[1, 2], kept=[1, 0]), truth, within_px=3).f1 == 1


def test_the_border_is_left_out_after_matching():
    found = pd.DataFrame({"x": [11, 5, 120, 9], "y": [50, 20, 50, 80]})
    truth = pd.DataFrame({"x": [9, 11, 60, 195], "y": [50, 80, 50, 50]})
    result = evaluate(found, truth, within_px=3, border_px=10, image_shape=(100, 200))
    assert (result.matches["x"].tolist(), result.labelled["x"].tolist()) == ([120, 9], [11, 60])
    assert result.hits == 1
    with pytest.raises(InputError, match="`image_shape`"):
        evaluate(found, truth, within_px=3, border_px=10)


def test_only_labelled_images_and_frames_count():
    found = table(movie=["d/a.tif", "d/a.tif", "d/b.tif"], frame=[0, 1, 0], x=10)
    result = evaluate(found, table(movie=["A", "c.tif"], frame=0, x=10), within_px=1)
    assert (result.found, result.hits, result.labels) == (1, 1, 2)
    assert "c.tif" in result.notes[0]


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        (table(x=[1], frame=0), "does not say which of the 2 images"),
        (table(x=[1], frame=0, movie="m.tif"), "could mean"),
        (table(x=[1], frame=0, movie="other.tif"), "labels other.tif, but the results are for"),
        (table(x=[1], movie="a/m.tif"), "need a column frame"),
        (table(x=[]), "has no labels"),
    ],
)
def test_labels_that_cannot_be_placed_are_refused(truth, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(table(movie=["a/m.tif", "b/m.tif"], frame=1, x=1), truth, within_px=1)


def test_a_star_file_is_flipped_back_only_if_relion_saw_a_tiff(tmp_path):
    path, options = tmp_path / "clicks.star", {"within_px": 1, "image_shape": (100, 200)}
    for in_star, in_table, y in (
        ("m.tif", "m.png", 79),
        ("m.mrc", "m.tif", 20),
        (None, "m.tif", 79),
    ):
        name = {"rlnMicrographName": in_star} if in_star else {}
        write_star(path, {"": {"rlnCoordinateX": 10, "rlnCoordinateY": y} | name})
        ours = table(micrograph=in_table, x=[10], y=20)
        assert evaluate(ours, path, **options).f1 == evaluate(path, ours, **options).f1 == 1


def test_finding_nothing_scores_zero():
    truth = table(track=0, frame=[0, 1], x=1)
    for found in (np.empty((0, 2)), truth[:0]):
        result = evaluate(found, truth, within_px=1)
        assert (result.f1, result.average_precision, result.idf1 or 0) == (0, 0, 0)
        json.dumps(result.summary(), allow_nan=False)


def test_a_swap_halves_identity_and_leaves_detection_whole():
    truth = table(track=[0] * 4 + [1] * 4, frame=[0, 1, 2, 3] * 2, x=[10] * 4 + [40] * 4)
    result = evaluate(truth.assign(track=[0, 0, 1, 1, 1, 1, 0, 0]), truth, within_px=5)
    assert (result.f1, result.idf1, result.isbi.alpha) == (1, 0.5, 0.5)
    assert result.isbi.jaccard_detections == pytest.approx(4 / 12)


@settings(max_examples=6)
@given(seed=st.integers(0, 1000))
def test_idf1_is_the_best_of_all_pairings_and_row_order_changes_nothing(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 6, (2, 3, 5))  # side, track, frame
    track, frame = (index.ravel() for index in np.indices((3, 5)))
    found, truth = (table(track=track, frame=frame, x=side.ravel()) for side in x)
    found["score"] = random.integers(3, size=15)
    best = max((np.abs(x[0, list(order)] - x[1]) <= 2).sum() for order in permutations(range(3)))
    result = evaluate(found, truth, within_px=2)
    assert result.idf1 == pytest.approx(best / 15)
    shuffled = evaluate(found.sample(frac=1, random_state=seed), truth[::-1], within_px=2)
    assert (shuffled.average_precision, shuffled.f1) == (result.average_precision, result.f1)


def test_the_command_finds_the_images_and_gives_json_and_a_plot(cli, tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("L", (200, 100)).save(tmp_path / "images" / "m.png")
    write_csv(tmp_path / "labels.csv", table(micrograph="m.png", x=[50, 150, 195]))
    write_csv(tmp_path / "found.csv", table(micrograph="x/m.mrc", x=[52, 100], score=[2, 1]))
    call = ("evaluate", tmp_path / "found.csv", tmp_path / "labels.csv", "--within", "5A")
    assert "--pixel-size" in cli(*call).stderr
    options = ("--pixel-size", 2, "--border", "10px", "--json", "--plot", tmp_path / "pr.png")
    scores = json.loads(cli(*call, *options).stdout)
    assert (scores["within_px"], scores["one_minus_precision"], scores["false_negative_rate"]) == (
        2.5,
        0.5,
        0.5,
    )
    assert scores["by_image"] == [{"image": "x/m.mrc", "labels": 2, "found": 2, "hits": 1}]
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")
    assert "exists" in cli(*call, *options).stderr


@pytest.mark.parametrize(("specimen", "diameter_px"), PEERS)
def test_the_peers_published_scores_are_reproduced(data, specimen, diameter_px):
    picks = data.parent / "peers" / "picks" / specimen
    if not picks.is_dir():
        pytest.skip("the peers' picks are absent")
    labels = data / "cryo" / specimen / "labels.csv"
    for tool, expected in zip(("relion-log", "topaz"), PEERS[specimen, diameter_px], strict=True):
        result = evaluate(
            picks / f"{tool}-tuned.csv", labels, within_px=diameter_px / 4, border_px=diameter_px
        )
        assert (result.average_precision, result.f1, result.best_f1) == pytest.approx(
            expected, abs=0.01
        )


@pytest.mark.parametrize("experiment", ["andi_exp0", "andi_exp1"])
@pytest.mark.parametrize("tool", ["laptrack", "trackpy"])
def test_isbi_scores_equal_the_challenges_own(data, experiment, tool):
    start = data / "live" / "tracking-scores" / experiment
    scores = asdict(evaluate(f"{start}.{tool}.xml", f"{start}.ref.xml", within_px=5).isbi)
    lines = Path(f"{start}.{tool}.expected.txt").read_text().splitlines()
    expected = [float(line.split()[0]) for line in lines]
    assert [scores[name] for name in ISBI_LINES] == pytest.approx(expected, rel=1e-9)


def test_the_command_and_the_function_take_images_alike_and_no_plot_replaces_one(cli, tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    Image.new("L", (200, 100)).save(folder / "m.png")
    write_csv(labels := tmp_path / "labels.csv", table(micrograph="m.png", x=[50, 150, 195]))
    call = ("evaluate", labels, labels, "--within", 2, "--border", 10, "--images", folder)
    result = evaluate(labels, labels, within_px=2, border_px=10, images=folder)
    assert (result.labels, json.loads(cli(*call, "--json").stdout)) == (2, result.summary())
    assert "is an input" in cli(*call, "--plot", folder / "m.png", "--overwrite").stderr
    assert Image.open(folder / "m.png").convert("L").size == (200, 100)


def test_each_channel_is_scored_against_its_own_labels():
    found = table(channel=[1, 2], track=0, frame=0, x=[10, 30])
    result = evaluate(found, table(channel="2", track=5, frame=0, x=[30]), within_px=1)
    assert (result.f1, result.idf1) == (1, 1)
    assert evaluate(found, found.assign(channel=[2, 1]), within_px=1).hits == 0
    with pytest.raises(InputError, match="column channel, with 1 or 2"):
        evaluate(found, table(x=[30]), within_px=1)


def test_labels_in_micrometres_need_the_pixel_size(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("x (µm),y (µm)\n2,10\n", encoding="utf-8")
    assert evaluate(table(x=[10]), labels, within_px=1, pixel_size_um=0.2).f1 == 1
    with pytest.raises(InputError, match="`pixel_size_um`"):
        evaluate(table(x=[10]), labels, within_px=1)


def test_a_cutoff_that_is_worse_than_the_kept_rows_is_not_offered(cli, tmp_path):
    write_csv(labels := tmp_path / "labels.csv", table(x=[10]))
    write_csv(found := tmp_path / "found.csv", table(x=[90, 10], score=[2, 1], kept=[0, 1]))
    said = cli("evaluate", found, labels, "--within", 1).stdout
    assert ("best F1" in said, "No cutoff" in said) == (False, True)
