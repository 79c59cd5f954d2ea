"""Each picker on simulated and public micrographs, and the model file."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import faintly
from faintly.cryo.maps.projection import Projector, even_views
from faintly.cryo.simulation.micrographs import Specimen, built_in_shape, diameter_in_voxels
from faintly.io.images.mrc import read_stack, write_mrc
from faintly.model.micrograph import Micrograph
from faintly.store.pick_model import read_model, write_model

SPECIMEN = Specimen(shape=(640, 720), diameter_px=40, crowding=0.3, seed=11)


def truth_of(shots):
    return pd.concat(
        pd.DataFrame({"micrograph": index, "x": shot.x, "y": shot.y})
        for index, shot in enumerate(shots)
    )


def scored(table, shots, diameter_px=40):
    shape = shots[0].pixels.shape
    limits = {"within_px": diameter_px / 4, "border_px": diameter_px, "image_shape": shape}
    return faintly.evaluate(table, truth_of(shots), **limits)


@pytest.fixture(scope="module")
def clean():
    return [SPECIMEN.micrograph(index) for index in range(2)]


@pytest.fixture(scope="module")
def dirty():
    shots = [SPECIMEN.micrograph(i, ice_blobs=3, carbon=i % 2, empty=i == 4) for i in range(5)]
    return shots, faintly.pick([shot.pixels for shot in shots], diameter_px=40)


def test_auto_finds_the_particles_among_ice_and_carbon(dirty):
    shots, table = dirty
    result = scored(table, shots)
    assert min(result.average_precision, result.f1) > 0.93
    kept = table[table.kept]
    in_junk = [
        shots[m].junk[round(y), round(x)]
        for m, x, y in kept[["micrograph", "x", "y"]].itertuples(False)
    ]
    assert np.mean(in_junk) < 0.04  # the thinnest ice is as faint as a particle
    assert {"junk", "low score", "overlap"} <= set(table.reason)


def test_an_empty_micrograph_among_full_ones_gets_next_to_no_picks(dirty):
    counts = dirty[1].groupby("micrograph").kept.sum()
    assert counts[4] < 0.05 * counts[:4].mean()


def test_scores_are_alike_across_defoci(dirty):
    table = dirty[1]
    medians = table[table.kept & (table.micrograph < 4)].groupby("micrograph").score.median()
    assert medians.max() / medians.min() < 1.4


def test_a_film_under_the_whole_image_is_picked_on(clean):
    noise = np.random.default_rng(0).standard_normal(clean[0].pixels.shape)
    film = ndimage.gaussian_filter(noise, 1.5) * 1.5 * clean[0].pixels.std()
    ramp = np.linspace(0, 5 * clean[0].pixels.std(), noise.shape[1])
    table = faintly.pick(clean[0].pixels + film + ramp, diameter_px=40)
    assert scored(table, clean[:1]).recall > 0.85


def test_long_particles_are_picked_once_in_every_view():
    z, y, x = np.indices((48, 48, 48)) - 24
    rod = ((np.hypot(x, y) < 7) & (np.abs(z) < 20)).astype(np.float32)
    specimen = Specimen(shape=(640, 640), diameter_px=48, volume=rod, seed=2)
    shots = [specimen.micrograph(index) for index in range(3)]
    result = scored(faintly.pick([shot.pixels for shot in shots], diameter_px=48), shots, 48)
    assert min(result.precision, result.recall) > 0.9


@pytest.mark.parametrize("method", ["dog", "doglfc", "doglfc-centred", "doglfc-template"])
def test_the_papers_methods_find_solid_particles(clean, method):
    table = faintly.pick([shot.pixels for shot in clean], diameter_px=40, method=method)
    assert scored(table, clean).average_precision > 0.8


def test_doglfcs_cutoff_keeps_faint_particles_in_nearly_white_noise():
    shot = Specimen(shape=(1024, 1024), diameter_px=48, contrast=0.55, seed=4).micrograph(0)
    assert (
        scored(faintly.pick(shot.pixels, diameter_px=48, method="doglfc"), [shot], 48).recall > 0.85
    )


def test_the_templates_cutoff_keeps_faint_crowded_particles():
    specimen = Specimen(shape=(1024, 1024), diameter_px=48, contrast=0.5, seed=4)
    shots = [specimen.micrograph(index) for index in range(2)]
    table = faintly.pick([shot.pixels for shot in shots], diameter_px=48, method="doglfc-template")
    assert scored(table, shots, 48).f1 > 0.8


@pytest.mark.parametrize("method", ["doglfc-centred", "doglfc-template"])
def test_centring_moves_picks_from_the_rim_to_the_middle(method):
    y, x = np.indices((400, 400))
    rings = np.abs(np.hypot(x % 100 - 50, y % 100 - 50) - 23) < 2.5
    image = np.random.default_rng(0).normal(0, 0.5, rings.shape) - rings
    table = faintly.pick(image, diameter_px=50, method=method, filter_scale=0.3).head(16)
    assert np.abs(table[["x", "y"]] % 100 - 50).max().max() < 2


@pytest.mark.parametrize("kind", ["map", "stack", "dark images of unknown scale"])
def test_references_may_be_a_map_or_images(clean, kind, tmp_path):
    shape = built_in_shape()
    voxel_a = SPECIMEN.pixel_a * 40 / diameter_in_voxels(shape)
    views = Projector(shape).project(even_views(60))
    references = -views
    if kind in ("map", "stack"):
        references = tmp_path / ("map.mrc" if kind == "map" else "views.mrcs")
        write_mrc(references, shape if kind == "map" else views, voxel_a, stack=kind == "stack")
    image = Micrograph(clean[0].pixels, SPECIMEN.pixel_a)
    table = faintly.pick(image, diameter_px=40, method="template", references=references)
    assert scored(table, clean[:1]).average_precision > 0.9


@pytest.fixture(scope="module")
def saved(clean, tmp_path_factory):
    from faintly.model.micrograph import MicrographSource
    from faintly.model.picking import PickSettings
    from faintly.workflows.pick.options import PickOptions
    from faintly.workflows.pick.pipeline import plan
    from faintly.workflows.pick.sources import Decoded

    folder = tmp_path_factory.mktemp("model")
    write_mrc(folder / "m.mrc", clean[0].pixels, SPECIMEN.pixel_a)
    planned = plan([MicrographSource("m", folder / "m.mrc")], PickOptions(PickSettings()))
    write_model(folder / "model.json", planned.learn(planned.sources, Decoded()))
    return folder / "model.json"


def test_a_model_applies_at_another_pixel_size(saved):
    specimen = Specimen(shape=(900, 900), diameter_px=66, seed=5)
    shot = specimen.micrograph(2)
    table = faintly.pick(Micrograph(shot.pixels, specimen.pixel_a), model=saved)
    assert scored(table, [shot], 66).f1 > 0.93


def test_a_model_reads_back_as_written(saved, tmp_path):
    write_model(tmp_path / "again.json", read_model(saved))
    assert (tmp_path / "again.json").read_bytes() == saved.read_bytes()
    assert saved.stat().st_size < 100_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "Upgrade faintly"),
        ({"format": "other"}, "not a model file"),
        ({"method": "best"}, "not a model file"),
        ({"templates": [[1, 2]]}, "not a model file"),
        ({"appearance": {"shares": [1]}}, "not a model file"),
        ({"diameter": {"low": 0, "high": 0, "unit": "px"}}, "not a model file"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(saved, tmp_path, change, message):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(faintly.FaintlyError, match=f"model.json.*{message}"):
        read_model(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "diameter_px", "precision", "f1"),
    [
        ("ribosome", 56, 0.84, 0.84),
        ("betagal", 108, 0.84, 0.83),
        ("apoferritin", 76, 0.985, 0.97),
        ("klh", 180, 0.94, 0.86),
        ("negative-stain", 44, 0.90, 0.84),
        ("viral", 60, 0.47, 0.53),
        ("apoferritin-low-dose", 76, 0.63, 0.59),
    ],
)
def test_public_specimens_keep_their_scores(data, name, diameter_px, precision, f1):
    folder = data / "cryo" / name
    table = faintly.pick(folder / "images", diameter_px=diameter_px, bright="stain" in name)
    limits = {"within_px": diameter_px / 4, "border_px": diameter_px}
    result = faintly.evaluate(table, folder / "labels.csv", **limits)
    assert result.average_precision > precision
    assert result.f1 > f1


def test_a_loose_cluster_in_stain_is_kept_and_an_aggregate_is_not(data):
    table = faintly.pick(data / "cryo/negative-stain/images", diameter_px=44, bright=True)
    kept = table[table.kept]
    assert (np.hypot(kept.x - 1520, kept.y - 900) < 90).sum() >= 4
    assert (np.hypot(kept.x - 820, kept.y - 915) < 90).sum() <= 1


@pytest.mark.parametrize(
    ("name", "diameter_px", "advice"),
    [
        ("negative-stain", 44, "lighter.* Give"),
        ("negative-stain", None, "lighter.* Give"),
        ("apoferritin", 76, "darker.* Leave out"),
    ],
)
def test_the_wrong_contrast_is_refused_in_place_of_picking_halos(data, name, diameter_px, advice):
    images = data / "cryo" / name / "images"
    with pytest.raises(faintly.UsageError, match=f"{advice} `bright=True`"):
        faintly.pick(images, diameter_px=diameter_px, bright="stain" not in name)


def test_a_particle_that_is_only_larger_than_was_said_is_not_taken_for_a_halo(data):
    folder = data / "cryo/apoferritin"
    table = faintly.pick(folder / "images", diameter_px=55)
    assert float(table.attrs["model"]["diameter"].removesuffix("px")) > 1.5 * 55
    assert faintly.evaluate(table, folder / "labels.csv", within_px=19, border_px=76).f1 > 0.95


def test_specks_are_not_learnt_when_the_diameter_is_a_third_too_small(data):
    folder = data / "cryo/negative-stain"
    table = faintly.pick(folder / "images", diameter_px=29, bright=True)
    assert faintly.evaluate(table, folder / "labels.csv", within_px=11, border_px=44).f1 > 0.8


def test_faint_particles_are_picked_around_a_ball_of_ice_and_not_in_it(data):
    folder = data / "cryo" / "unlabelled" / "ice-ball"
    table = faintly.pick(folder / "Ucsf_stack_1142_DW.mrc", diameter_px=30)
    mask = read_stack(folder / "contamination_mask.mrc")[0][0] > 0.5
    x, y = table.loc[table.kept, ["x", "y"]].round().astype(int).to_numpy().T
    assert len(x) > 250
    assert mask[y, x].mean() < 0.01
    assert ndimage.binary_dilation(mask, iterations=60)[y, x].sum() > 5


@pytest.mark.slow
def test_the_grain_of_a_lone_empty_hole_is_not_taken_for_hidden_particles(data):
    for path in sorted((data / "cryo" / "unlabelled" / "graded" / "empty-ice").glob("*.png")):
        assert faintly.pick(path, diameter_px=14)["kept"].sum() < 80


@pytest.mark.slow
def test_a_super_resolution_micrograph_is_never_held_whole(tmp_path):
    import tracemalloc

    shot = Specimen(shape=(1023, 1440), diameter_px=50, seed=3).micrograph(0)
    write_mrc(tmp_path / "m.mrc", shot.pixels.repeat(8, 0).repeat(8, 1), None)
    tracemalloc.start()
    table = faintly.pick(tmp_path / "m.mrc", diameter_px=400)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 200e6
    shrunk = table.assign(micrograph=0, x=(table.x - 3.5) / 8, y=(table.y - 3.5) / 8)
    assert scored(shrunk, [shot], 50).f1 > 0.95
