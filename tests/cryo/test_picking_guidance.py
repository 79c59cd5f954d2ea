"""The default picker among junk, with a user's marks, and on data unlike its model's."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import faintly
from faintly.core.threads import threads
from faintly.cryo.picking.modelling import adapt_model, is_in_doubt, learn_model, relearn_model
from faintly.cryo.picking.picker import pick_micrograph
from faintly.cryo.picking.sample import Member, Sample
from faintly.cryo.ranking.fit import fit_ranker
from faintly.cryo.ranking.pool import joined, pool_of
from faintly.cryo.ranking.ranker import rank_candidates
from faintly.cryo.simulation.micrographs import Specimen
from faintly.cryo.simulation.shadows import with_beads, with_beam_edge
from faintly.model.length import Length
from faintly.model.marks import Marks
from faintly.model.micrograph import Micrograph
from faintly.model.picking import PickSettings
from faintly.store.pick_model import read_model, write_model

SPECIMEN = Specimen(shape=(600, 600), diameter_px=40, seed=7)
SETTINGS = PickSettings(diameter=Length(40, 40, "px"))
THIRTY = PickSettings(diameter=Length(30, 30, "px"))


def sample_of(images, *marks):
    marks = [*marks, *[None] * len(images)]
    return Sample(
        [
            Member(lambda image=image: Micrograph(image), image.shape, None, marks=own)
            for image, own in zip(images, marks, strict=False)
        ],
        bright=False,
    )


def pixels(shots):
    return [shot.pixels for shot in shots]


def picks(image, model, marks=None, settings=SETTINGS):
    found = pick_micrograph(Micrograph(image), model, settings, marks=marks)
    return np.c_[found.x, found.y][found.kept]


def near(points, others, within_px=10):
    """Return the share of the points that have one of the others close by."""
    return np.mean(KDTree(others).query(points)[0] < within_px)


def f1(shot, model):
    found, truth = picks(shot.pixels, model), np.c_[shot.x, shot.y]
    return 2 * near(truth, found) * len(truth) / (len(found) + len(truth)) if len(found) else 0


@pytest.fixture(scope="module")
def plain():
    shots = [SPECIMEN.micrograph(index) for index in range(2)]
    return shots, learn_model(sample_of(pixels(shots)), SETTINGS)


@pytest.mark.parametrize("depth", [0.5, 2.0])
def test_gold_beads_are_not_picked(plain, depth):
    shots = [with_beads(shot, 35, radius_px=10, depth=depth) for shot in plain[0]]
    assert f1(shots[0], learn_model(sample_of(pixels(shots)), SETTINGS)) > 0.9


@pytest.mark.parametrize("fringe_px", [10, 25])
def test_the_beams_edge_is_masked_and_named(plain, fringe_px):
    shots = [with_beam_edge(shot, fringe_px=fringe_px) for shot in plain[0]]
    model = learn_model(sample_of(pixels(shots)), SETTINGS)
    found = pick_micrograph(Micrograph(shots[0].pixels), model, SETTINGS)
    kept = np.c_[found.x, found.y][found.kept]
    assert near(kept, np.c_[plain[0][0].x, plain[0][0].y]) > 0.9
    assert near(np.c_[shots[0].x, shots[0].y], kept) > 0.9
    assert "beam" in found.assessment.doubts[0]


@pytest.mark.parametrize("seed", [5, 6])
def test_wide_fringes_do_not_mask_the_lit_side(plain, seed):
    shot = with_beam_edge(replace(SPECIMEN, seed=seed).micrograph(0), fringe_px=25)
    assert near(np.c_[shot.x, shot.y], picks(shot.pixels, plain[1])) > 0.9


def test_a_few_plain_particles_are_found_among_as_much_ice():
    specimen = Specimen((720, 720), 30, contrast=4, crowding=0.03)
    shots = [specimen.micrograph(index, ice_blobs=8) for index in range(4)]
    assert f1(shots[0], learn_model(sample_of(pixels(shots)), THIRTY)) > 0.7


def test_faint_sparse_particles_are_not_taken_for_a_hidden_crowd():
    specimen = Specimen((800, 800), 30, contrast=0.4, crowding=0.08, seed=3)
    shots = [specimen.micrograph(index) for index in range(6)]
    model = learn_model(sample_of(pixels(shots)), THIRTY)
    found = sum(len(picks(shot.pixels, model)) for shot in shots)
    assert found == pytest.approx(sum(len(shot.x) for shot in shots), rel=0.4)
    assert np.mean([f1(shot, model) for shot in shots]) > 0.55


@pytest.mark.parametrize("complete", [False, True])
def test_examples_that_agree_with_the_model_change_no_other_pick(plain, complete):
    (first, second), model = plain
    marks = Marks(np.c_[first.x, first.y][: None if complete else 10], complete=complete)
    taught = learn_model(sample_of(pixels(plain[0]), marks), SETTINGS)
    assert np.array_equal(picks(second.pixels, taught), picks(second.pixels, model))


def test_threads_learn_the_same_model(plain):
    with threads(3) as each:
        model = learn_model(replace(sample_of(pixels(plain[0])), each=each), SETTINGS)
    assert model.appearance.views == pytest.approx(plain[1].appearance.views, abs=1e-3)


def test_ice_alone_is_no_particle_and_is_named():
    shots = [SPECIMEN.micrograph(index, ice_blobs=8, empty=True) for index in range(3)]
    model = learn_model(sample_of(pixels(shots)), SETTINGS)
    assert not model.found_particles
    assert "mostly ice" in model.doubts[0]


@pytest.mark.slow
def test_a_good_model_has_no_doubts_and_a_wrong_size_is_named(plain):
    assert plain[1].doubts == ()
    wrong = learn_model(sample_of(pixels(plain[0])), PickSettings(diameter=Length(10, 10, "px")))
    assert "check the diameter" in wrong.doubts[0]
    assert float(wrong.doubts[0].split("about ")[1].split("px")[0]) == pytest.approx(40, rel=0.25)


def test_a_users_marks_outrank_the_mask_and_the_score(plain):
    shot = SPECIMEN.micrograph(0, carbon=True)
    on_carbon = np.argwhere(shot.junk)[:, ::-1].mean(axis=0, keepdims=True)
    particle = picks(shot.pixels, plain[1])[:1]
    found = picks(shot.pixels, plain[1], Marks(good=on_carbon, bad=particle))
    assert near(on_carbon, found, 0.01) == 1
    assert near(particle, found) == 0


def test_examples_that_are_flipped_are_refused(plain):
    shot = plain[0][0]
    with pytest.raises(faintly.UsageError, match="flip-y"):
        learn_model(sample_of([shot.pixels], Marks(np.c_[shot.x, 599 - shot.y])), SETTINGS)


def test_a_model_of_format_1_applies(plain, tmp_path):
    shots, model = plain
    write_model(path := tmp_path / "model.json", model)
    fields = json.loads(path.read_text())
    kept = ("profile", "views", "shares", "spacing", "typical_log_ratio")
    old = {"decoys": [0.0] * len(model.templates), "junk_limits": [9, 5], "typical_lopsidedness": 1}
    fields["appearance"] = {name: fields["appearance"][name] for name in kept} | old
    del fields["doubts"], fields["guided"]
    path.write_text(json.dumps(fields | {"format_version": 1}))
    saved = read_model(path)
    assert f1(shots[0], saved) > 0.93
    assert f1(shots[0], adapt_model(saved, sample_of(pixels(shots)), SETTINGS)) > 0.93


def two_kinds(seed):
    """Return an image of rings and bars of one size, and where each kind is."""
    rng = np.random.default_rng(seed)
    centres = np.indices((8, 8)).reshape(2, -1).T * 64.0 + 50 + rng.uniform(-6, 6, (64, 2))
    is_ring, (y, x) = rng.random(64) < 0.5, np.indices((550, 550))
    image = rng.normal(0, 1.2, x.shape)
    for (at_x, at_y), ring in zip(centres, is_ring, strict=True):
        turned = (x - at_x + 1j * (y - at_y)) * np.exp(2j * np.pi * rng.random())
        image -= (
            abs(abs(turned) - 15) < 3 if ring else (abs(turned.real) < 19) & (abs(turned.imag) < 7)
        )
    return image.astype(np.float32), (centres[is_ring], centres[~is_ring])


@pytest.mark.parametrize("wanted", [0, 1])
def test_good_marks_on_one_kind_and_bad_on_another_give_that_kind(wanted):
    (marked, kinds), (other, truth) = two_kinds(0), two_kinds(1)
    marks = Marks(kinds[wanted][:8], kinds[1 - wanted][:8])
    found = picks(other, learn_model(sample_of([marked, other], marks), SETTINGS))
    assert min(near(found, truth[wanted]), near(truth[wanted], found)) > 0.9


def test_a_model_adapts_to_fainter_data_and_is_left_alone_on_its_own(plain):
    shots, model = plain
    assert adapt_model(model, sample_of(pixels(shots)), SETTINGS) is model
    icy = [SPECIMEN.micrograph(index, ice_blobs=8, empty=True) for index in range(2)]
    assert adapt_model(model, sample_of(pixels(icy)), SETTINGS).appearance is model.appearance
    faint = [replace(SPECIMEN, contrast=0.4).micrograph(index) for index in range(3)]
    adapted = adapt_model(model, sample_of(pixels(faint)), SETTINGS)
    assert adapted.signal_sigmas < 0.75 * model.signal_sigmas
    assert f1(faint[0], adapted) > 0.7


@pytest.mark.slow
def test_good_micrographs_replace_a_bad_start_and_bad_ones_leave_a_good_model(plain):
    shots, good = plain
    other = replace(SPECIMEN, diameter_px=22, contrast=0.6, crowding=0.02)
    start = sample_of([other.micrograph(index, ice_blobs=6).pixels for index in range(3)])
    bad = learn_model(start, SETTINGS)
    recent = [pick_micrograph(Micrograph(i), bad, SETTINGS).assessment for i in pixels(shots)]
    assert is_in_doubt(bad, recent)
    assert f1(shots[0], relearn_model(bad, sample_of(pixels(shots)), SETTINGS)) > 0.9
    assert relearn_model(good, start, SETTINGS) is None


def scored(table, folder, diameter_px, labels="labels.csv", border=1):
    limits = {"within_px": diameter_px / 4, "border_px": border * diameter_px}
    return faintly.evaluate(table, folder / labels, **limits)


@pytest.mark.slow
def test_smooth_spheres_in_stain_are_particles(data):
    folder = data / "cryo/stain-mixture"
    result = scored(faintly.pick(folder / "images", bright=True), folder, 14, border=0)
    assert result.recall >= 0.9
    assert result.precision > 0.8


@pytest.mark.parametrize("wanted", [0, 1])
@pytest.mark.slow
def test_ten_clicks_on_either_species_give_that_species(data, wanted):
    folder = data / "cryo/stain-mixture"
    kinds = [pd.read_csv(folder / name) for name in ("labels.csv", "some-small-rings.csv")]
    table = faintly.pick(folder / "images", bright=True, examples=kinds[wanted][:10])
    found = table.loc[table.kept, ["x", "y"]]
    assert near(kinds[wanted][["x", "y"]], found, 4) >= 0.9
    assert near(kinds[1 - wanted][["x", "y"]], found, 4) <= 0.1


@pytest.mark.parametrize("diameter_px", [170, None])
def test_a_barrel_is_picked_at_its_middle_and_not_on_three_of_its_rings(data, diameter_px):
    table = faintly.pick(data / "cryo/unlabelled/t20s.png", diameter_px=diameter_px)
    # Model-labelled side views, whose rings are 50 px apart.
    middles = [(376, 777), (610, 802), (868, 552), (665, 637), (757, 207), (630, 260), (410, 113)]
    assert near(middles, table.loc[table.kept, ["x", "y"]], 20) > 0.7
    assert near([(120, 655), (561, 485)], table.loc[table.kept, ["x", "y"]], 25) == 1  # top views


@pytest.mark.slow
def test_a_few_faint_examples_are_averaged_and_not_memorised(data):
    folder = data / "cryo/apoferritin-low-dose"
    labels, path = pd.read_csv(folder / "labels.csv"), min((folder / "images").iterdir())
    labels = labels[labels.micrograph == path.name]
    table = faintly.pick(path, diameter_px=76, examples=labels.sample(20, random_state=0))
    assert faintly.evaluate(table, labels, within_px=19, border_px=76).f1 > 0.4


@pytest.mark.slow
def test_clicks_that_happen_to_miss_a_view_do_not_drop_it(data):
    folder = data / "cryo/ribosome"
    labels = pd.read_csv(folder / "labels.csv")
    first = labels[labels.micrograph == labels.micrograph.min()]
    clicks = first.sample(frac=1, random_state=0)[:20]
    table = faintly.pick(folder / "images", diameter_px=56, examples=clicks)
    assert scored(table, folder, 56).recall > 0.95


def test_the_carbon_is_masked_and_not_the_hole_where_carbon_fills_the_image(data):
    image = faintly.read_micrograph(data / "cryo/unlabelled/mostly-carbon.png").pixels
    settings = PickSettings(diameter=Length(16, 16, "px"))
    model = learn_model(sample_of([image]), settings)
    junk = pick_micrograph(Micrograph(image), model, settings).junk
    height, width = junk.shape
    assert junk[:, : int(0.75 * width)].mean() > 0.95
    assert junk[: height // 2, int(0.92 * width) :].mean() < 0.2


@pytest.mark.slow
def test_ranking_by_good_side_views_and_bad_top_views_keeps_the_side_views(data):
    folder = data / "cryo/klh"
    labels, paths = pd.read_csv(folder / "labels.csv"), sorted((folder / "images").iterdir())
    images = [faintly.read_micrograph(path).pixels for path in paths]
    settings = PickSettings(diameter=Length(180, 180, "px"))
    model = learn_model(sample_of(images), settings)
    found = [pick_micrograph(Micrograph(image), model, settings) for image in images]
    clicks = labels.groupby("view").sample(10, random_state=0)

    def places(table, path, view):
        return table[(table.micrograph == path.name) & (table.view == view)][["x", "y"]].to_numpy()

    marks = [Marks(places(clicks, path, "side"), places(clicks, path, "top")) for path in paths]
    ranker = fit_ranker(joined([pool_of(*pair, 0) for pair in zip(found, marks, strict=True)]))
    kept = {"side": [], "top": []}
    for path, candidates in zip(paths, found, strict=True):
        ranked = rank_candidates(ranker, candidates)
        tree = KDTree(np.c_[ranked.x, ranked.y][ranked.kept])
        for view, hits in kept.items():
            hits += list(tree.query(places(labels, path, view))[0] < 45)
    assert np.mean(kept["side"]) > 0.8
    assert np.mean(kept["top"]) < 0.1
