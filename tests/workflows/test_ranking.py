import json
import shutil
from dataclasses import replace
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import pytest

import faintly
from faintly.cryo.picking.second_opinion import judged
from faintly.model.marks import Marks
from faintly.model.micrograph import Ctf, MicrographSource, SmallImage
from faintly.model.picking import Candidates, PickSettings, Reason
from faintly.workflows.rank.pipeline import learn_ranking

D = 20
KINDS = ("rod", "ball", "nothing")


def scene(seed, side=400, noise=0.7):
    """Return an image of bright rods and balls of one mass, and a table of its cells."""
    rng = np.random.default_rng(seed)
    centres = np.arange(30, side - 20, 30)
    cells = pd.DataFrame(
        [(x, y) for x in centres for y in centres], columns=["x", "y"], dtype=float
    )
    cells["kind"] = rng.choice(KINDS, len(cells), p=(0.25, 0.2, 0.55))
    image, (v, u) = rng.normal(0, noise, (side, side)), np.mgrid[-14:15, -14:15]
    for x, y, kind in cells.query("kind != 'nothing'").itertuples(index=False):
        turn, (long, wide) = rng.uniform(0, np.pi), (9, 3.5) if kind == "rod" else (5.6, 5.6)
        along, across = u * np.cos(turn) + v * np.sin(turn), v * np.cos(turn) - u * np.sin(turn)
        shape = (along / long) ** 2 + (across / wide) ** 2 < 1
        image[int(y) - 14 : int(y) + 15, int(x) - 14 : int(x) + 15] += rng.uniform(1, 2) * shape
    return image.astype(np.float32), cells


def candidates_of(seed):
    """What a picker that cannot tell rods from balls would find, in the order of the cells."""
    image, cells = scene(seed)
    mass = np.array(
        [
            image[int(y) - 7 : int(y) + 8, int(x) - 7 : int(x) + 8].sum()
            for x, y in cells[["x", "y"]].values
        ]
    )
    reason = np.where(mass > 50, Reason.KEPT, Reason.LOW_SCORE).astype(np.uint8)
    small, junk = SmallImage(image, 1, image.shape), np.zeros(image.shape, bool)
    return Candidates(cells.x.values, cells.y.values, mass, reason, D, small, junk), cells


@pytest.fixture(scope="module")
def picked():
    return {str(seed): candidates_of(seed) for seed in range(4)}


def source(name, defocus_a=None):
    return MicrographSource(name, Path(name), ctf=defocus_a and Ctf(defocus_a, defocus_a))


def ranked(picked, marks, **limits):
    """Return every cell with its new score and reason."""
    ranking = learn_ranking([source(name) for name in picked], lambda s: picked[s.name][0], marks)
    tables = []
    for name, (candidates, cells) in picked.items():
        new = ranking.apply(source(name), candidates, PickSettings(**limits))
        assert (np.diff(new.score) <= 0).all()
        found = pd.DataFrame({k: getattr(new, k) for k in ("x", "y", "score", "kept", "reason")})
        tables.append(cells.assign(micrograph=name, mass=candidates.score).merge(found))
    return pd.concat(tables)


def places(picked, query):
    candidates, cells = picked["0"]
    chosen = cells.assign(mass=candidates.score).query(query).sort_values("mass", ascending=False)
    return chosen[["x", "y"]].to_numpy()


def rods_first(table):
    """Return the share of rod and ball pairs in which the rod scores higher."""
    rods, balls = (table.score[table.kind == kind].to_numpy() for kind in KINDS[:2])
    return (rods[:, None] > balls).mean()


def test_ten_clicks_put_their_kind_first_and_keep_the_rest_of_it(picked):
    clicks = np.random.default_rng(0).permutation(places(picked, "kind == 'rod'"))[:10] + 2
    table = ranked(picked, {"0": Marks(clicks)})
    assert rods_first(table) > 0.95
    assert table.query("kind == 'rod'").kept.all()


def test_clicks_do_not_add_to_the_number_of_picks(picked):
    strict = {
        name: (replace(candidates, reason=(candidates.score < 130).astype(np.uint8)), cells)
        for name, (candidates, cells) in picked.items()
    }
    table = ranked(strict, {"0": Marks(places(picked, "kind == 'rod' and mass > 130"))})
    assert table.kept.sum() <= (table.mass >= 130).sum() + 2


def test_clicking_the_clearest_particles_does_not_lose_the_faint_ones(picked):
    clicks = np.concatenate([places(picked, f"kind == '{kind}'")[:5] for kind in KINDS[:2]])
    kept = ranked(picked, {"0": Marks(clicks)}).groupby("kind").kept.mean()
    assert min(kept.rod, kept.ball) > 0.98
    assert kept.nothing < 0.02


def test_complete_examples_reject_the_other_kind_everywhere(picked):
    table = ranked(picked, {"0": Marks(places(picked, "kind == 'rod'"), complete=True)})
    assert (table.kept == (table.kind == "rod")).mean() > 0.99
    assert (table.query("kind == 'ball' and not kept").reason == Reason.UNLIKE_EXAMPLES).all()


def test_a_clear_example_micrograph_does_not_lose_faint_particles_elsewhere(picked):
    faint = {
        name: (
            replace(
                candidates, image=replace(candidates.image, pixels=0.5 * candidates.image.pixels)
            ),
            cells,
        )
        for name, (candidates, cells) in picked.items()
    }
    marks = {"0": Marks(places(picked, "kind == 'rod'"), complete=True)}
    table = ranked(faint | {"0": picked["0"]}, marks).query("micrograph != '0'")
    kept = table.groupby("kind").kept.mean()
    assert kept.rod > 0.95
    assert max(kept.ball, kept.nothing) < 0.05


def test_good_marks_at_the_cutoff_do_not_lower_clear_picks(picked):
    strict = {
        name: (replace(candidates, reason=(candidates.score < 120).astype(np.uint8)), cells)
        for name, (candidates, cells) in picked.items()
    }
    table = ranked(strict, {"0": Marks(places(picked, "kind == 'rod' and 95 < mass < 125"))})
    assert table.query("mass > 125").kept.mean() > 0.9


def test_bad_marks_alone_lower_their_kind_and_spare_the_other(picked):
    table = ranked(picked, {"0": Marks(np.empty((0, 2)), places(picked, "kind == 'ball'")[::2])})
    assert rods_first(table) > 0.9
    assert table.query("kind == 'rod'").kept.mean() > 0.9


def test_rejecting_a_few_borderline_candidates_costs_few_picks(picked):
    rng, faint = np.random.default_rng(2), {}
    for name, (candidates, cells) in picked.items():
        score = candidates.score + rng.normal(0, 30, len(cells))
        faint[name] = replace(candidates, score=score, reason=(score < 70).astype(np.uint8)), cells
    doubtful = places(faint, "60 < mass < 100")
    before, after = ranked(faint, {}), ranked(faint, {"0": Marks(doubtful[:2], doubtful[2:])})
    others = "micrograph != '0' and kind != 'nothing'"
    assert len(doubtful) > 10
    assert after.query(others).kept.sum() > 0.93 * before.query(others).kept.sum()


def test_self_seeding_mends_a_noisy_picker(picked):
    rng, noisy = np.random.default_rng(1), {}
    for name, (candidates, cells) in picked.items():
        score = candidates.score + rng.normal(0, 50, len(cells))
        noisy[name] = replace(candidates, score=score, reason=(score < 70).astype(np.uint8)), cells
    table = ranked(noisy, {})
    wrong_before = ((table.mass >= 70) != (table.kind != "nothing")).sum()
    assert (table.kept != (table.kind != "nothing")).sum() < 0.6 * wrong_before


def test_junk_stays_junk_and_limits_hold(picked):
    candidates, cells = picked["1"]
    reason = np.where(cells.x < 100, Reason.JUNK, candidates.reason)
    table = ranked(picked | {"1": (replace(candidates, reason=reason), cells)}, {}, max_picks=7)
    assert (table.query("micrograph == '1' and x < 100").reason == Reason.JUNK).all()
    assert (table.groupby("micrograph").kept.sum() == 7).all()


@pytest.mark.parametrize("count", [0, 1, 25])
@pytest.mark.parametrize("marks", [{}, {"0": Marks(np.array([[30.0, 30.0]]), complete=True)}])
def test_a_few_identical_windows_are_ranked_too(count, marks):
    image, at = SmallImage(np.zeros((99, 99), np.float32), 1, (99, 99)), np.linspace(30, 60, count)
    reason = (np.arange(count) > 9).astype(np.uint8)
    blank = Candidates(at, at, -at, reason, D, image, np.zeros((99, 99), bool))
    new = learn_ranking([source("0")], lambda _: blank, marks).apply(
        source("0"), blank, PickSettings()
    )
    assert len(new.score) == count
    assert ((new.score >= 0) & (new.score <= 1)).all()


def test_each_defocus_group_is_ranked_in_its_own_terms_from_a_bounded_sample(picked):
    sources = [source(f"m{i}", 1e4 + 2e4 * (i % 2)) for i in range(2000)] + [source("0", 1e4)]
    loaded = []

    def load(source):
        loaded.append(source)
        candidates = picked[str(len(source.name) - 1 and int(source.name[1:]) // 2 % 3 + 1)][0]
        gain = source.ctf.defocus_a / 1e4
        return replace(
            candidates, image=replace(candidates.image, pixels=gain * candidates.image.pixels)
        )

    ranking = learn_ranking(
        sources, load, {"0": Marks(places(picked, "kind == 'rod'"), complete=True)}
    )
    assert len(loaded) <= 121
    assert ranking.summary()["defocus_edges_a"] == [3e4]
    far = ranking.apply(sources[1], load(sources[1]), PickSettings())
    kinds = picked["1"][1].merge(pd.DataFrame({"x": far.x, "y": far.y, "kept": far.kept}))
    assert (kinds.kept == (kinds.kind == "rod")).mean() > 0.97


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mics").mkdir()
    tables = []
    for seed in range(3):
        image, cells = scene(seed)
        mrcfile.write(f"mics/m{seed}.mrc", -image)
        tables.append(cells.assign(micrograph=f"m{seed}.mrc"))
    cells = pd.concat(tables)
    cells.query("kind == 'rod' and micrograph == 'm0.mrc'").to_csv("rods.csv", index=False)
    cells.to_csv("cells.csv", index=False)
    return cells


PICK = ("pick", "mics", "--diameter", "18px", "-j", 1)
RODS = ("--examples", "rods.csv", "--examples-complete")


def f1(found, cells, query):
    return faintly.evaluate(found, cells.query(query), within_px=5).f1


def test_a_run_is_ranked_without_its_micrographs_as_pick_would_and_can_go_back(cli, folder):
    assert cli(*PICK, "--method", "doglfc", "-o", "direct", *RODS).returncode == 0
    assert cli(*PICK, "--method", "doglfc", "-o", "run").returncode == 0
    before = Path("run/picks.csv").read_text()
    shutil.rmtree("mics")
    from_python = faintly.rank("run", "rods.csv", complete=True)
    assert Path("run/picks.csv").read_text() == before
    assert cli("rank", "run", *RODS).returncode == 0
    assert Path("run/picks.csv").read_text() == Path("direct/picks.csv").read_text()
    assert from_python.kept.tolist() == pd.read_csv("run/picks.csv").kept.astype(bool).tolist()
    assert f1("run", folder, "kind == 'rod'") > 0.95
    assert cli("rank", "run", "--undo").returncode == 0
    assert Path("run/picks.csv").read_text() == before
    assert "ranking" not in json.loads(Path("run/run.json").read_text())


def test_a_threshold_is_for_the_ranked_score_alone(cli, folder):
    for name, extra in (("usual", ()), ("strict", ("--threshold", 0.8))):
        assert cli(*PICK, "--method", "doglfc-affinity", "-o", name, *extra).returncode == 0
    usual, strict = pd.read_csv("usual/picks.csv"), pd.read_csv("strict/picks.csv")
    assert strict.score.equals(usual.score)
    assert strict.kept.astype(bool).equals(usual.score >= 0.8)


def test_another_pickers_coordinates_are_cleaned_and_not_moved(cli, folder):
    cleaning = ("rank", "cells.csv", "--micrographs", "mics", "--diameter", "18px", "-j", 1)
    assert cli(*cleaning, "-o", "run").returncode == 0
    table = pd.read_csv("run/picks.csv")
    assert sorted(zip(table.x, table.y, strict=True)) == sorted(
        zip(folder.x, folder.y, strict=True)
    )
    assert f1("run", folder, "kind != 'nothing'") > 0.95
    assert cli(*cleaning, "-o", "run", *RODS).returncode == 0
    assert f1("run", folder, "kind == 'rod'") > 0.95


def test_of_two_coordinates_on_one_particle_the_closer_is_kept(picked):
    candidates, _ = picked["0"]
    centre = places(picked, "kind == 'ball'")[0]
    found = judged(centre + np.array([[3, 0], [1, 0], [15, 0]]), candidates)
    assert (found.x[found.kept] - centre[0]).tolist() == [1]


def test_arrays_and_the_table_from_pick_are_ranked_in_python():
    images, cells = zip(*map(scene, range(2)), strict=True)
    rods = pd.concat(cells, keys=(0, 1), names=["micrograph"]).reset_index(0).query("kind == 'rod'")
    given = {"images": images, "diameter_px": 18, "bright": True}
    picks = faintly.pick(**given, method="doglfc")
    table = faintly.rank(picks, rods.query("micrograph == 0"), complete=True, **given)
    assert (len(table), list(table)) == (len(picks), list(picks))
    assert faintly.evaluate(table, rods, within_px=5).f1 > 0.95


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (lambda t: t.assign(x=4 * t.x), RODS, "outside its 400 x 400 px"),
        (lambda t: t.assign(micrograph="other.mrc"), RODS, "other.mrc"),
        (lambda t: t[:0], RODS, "rods.csv"),
        (lambda t: t, (*RODS, "--threshold", 3), "from 0 to 1"),
        (lambda t: t, (*RODS, "--diameter", "9px"), "--diameter does not apply"),
        (lambda t: t, (), "Give --examples"),
    ],
)
def test_a_wrong_call_gets_one_line_and_leaves_the_run(cli, folder, change, arguments, cause):
    cli(*PICK, "--method", "doglfc", "-o", "run")
    before = Path("run/picks.csv").read_text()
    change(pd.read_csv("rods.csv")).to_csv("rods.csv", index=False)
    done = cli("rank", "run", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert Path("run/picks.csv").read_text() == before


def test_examples_that_lie_on_no_candidates_are_refused(picked):
    with pytest.raises(faintly.UsageError, match="flip-y"):
        ranked(picked, {"0": Marks(places(picked, "kind == 'rod'") + 15)})


@pytest.mark.slow
def test_one_micrographs_side_views_of_klh_find_those_on_the_others(cli, data, tmp_path):
    labels = pd.read_csv(data / "cryo/klh/labels.csv").query("view == 'side'")
    picking = ("pick", data / "cryo/klh/images", "--diameter", "180px", "-j", 1)
    assert cli(*picking, "-o", tmp_path).returncode == 0
    for name, examples in labels.groupby("micrograph"):
        table, others = (
            faintly.rank(tmp_path, examples, complete=True),
            labels[labels.micrograph != name],
        )
        score = faintly.evaluate(
            table, others, within_px=45, border_px=180, image_shape=(2048, 2048)
        )
        assert score.average_precision > 0.92


@pytest.mark.slow
def test_complete_labels_that_agree_with_the_picker_do_not_spoil_it(cli, data, tmp_path):
    labels = pd.read_csv(data / "cryo/betagal/labels.csv")
    picking = ("pick", data / "cryo/betagal/images", "--diameter", "108px", "-j", 1)
    assert cli(*picking, "-o", tmp_path).returncode == 0
    name = labels.micrograph.min()
    table = faintly.rank(tmp_path, labels[labels.micrograph == name], complete=True)
    others = labels[labels.micrograph != name]
    score = faintly.evaluate(table, others, within_px=27, border_px=108, image_shape=(4096, 4096))
    assert score.f1 > 0.835
