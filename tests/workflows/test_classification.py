import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
import tifffile
from planted_stacks import EDGE, ICE, NOISE, planted_stack, purity
from scipy import ndimage

import faintly
from faintly.cryo.simulation.micrographs import built_in_shape
from faintly.workflows.classify import pipeline

SMALL = np.pad(built_in_shape(24), 4)
needs_relion = pytest.mark.skipif(not shutil.which("relion_refine"), reason="RELION is absent")


@pytest.fixture(scope="module")
def stack():
    return planted_stack(360, volume=SMALL, views=3, snr=0.3, ice=0.1, edges=0.1, shift_px=1)


@pytest.fixture(scope="module")
def table(stack, tmp_path_factory):
    labels = {"MicrographName": [f"my mic {n % 3}.mrc" for n in range(len(stack.kind))]}
    return stack.write(tmp_path_factory.mktemp("stack") / "stack.star", **labels)


@pytest.fixture(scope="module")
def found(table):
    return faintly.classify(table, classes=8)


@pytest.fixture(scope="module")
def finished(table):
    """A run beside the stack. Tests that change it take a copy."""
    subprocess.run(
        [sys.executable, "-m", "faintly", "classify", table.name, "--classes", "8", "-o", "run"],
        cwd=table.parent,
        check=True,
    )
    return table.parent / "run"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def particles_of(path):
    return starfile.read(path, always_dict=True)["particles"]


def kept_classes(run):
    return sorted(set(particles_of(run / "selected.star")["rlnClassNumber"]))


def test_views_fall_apart_and_junk_is_left_out(stack, found):
    assert purity(found.particles["class_number"], stack.kind) > 0.9
    assert found.particles["kept"][stack.kind >= 0].mean() > 0.95
    assert found.particles["kept"][stack.kind < 0].mean() < 0.05
    assert found.classes["kept"].is_monotonic_decreasing


@pytest.mark.parametrize(("kind", "reason"), [(NOISE, "noise"), (ICE, "ice"), (EDGE, "edge")])
def test_junk_is_called_what_it_is(stack, found, kind, reason):
    given = found.classes["reason"].to_numpy()[found.particles["class_number"] - 1]
    assert (given[stack.kind == kind] == reason).mean() > 0.5


def test_poses_are_those_planted_up_to_each_class_s_own(stack, found):
    rows = (found.particles["class_number"] == 1).to_numpy()
    poses = found.particles[rows]
    turn = np.exp(1j * np.radians(poses["psi_deg"] - stack.psi_deg[rows]))
    assert abs(turn.mean()) > 0.98
    # A class's centre is its own too, and turns with the particle.
    miss = (poses[["origin_x_px", "origin_y_px"]].to_numpy() - stack.origin_px[rows]) @ [1, 1j]
    in_class = miss * np.exp(1j * np.radians(stack.psi_deg[rows]))
    assert np.median(abs(in_class - in_class.mean())) < 0.3
    assert abs(in_class.mean()) < 1


@pytest.mark.parametrize("blur_px", [0, 1.5])
def test_pure_noise_gives_no_good_class(blur_px):
    noise = np.random.default_rng(1).normal(size=(200, 32, 32))
    classes = faintly.classify(
        ndimage.gaussian_filter(noise, (0, blur_px, blur_px)), classes=4
    ).classes
    assert not classes["kept"].any()
    assert set(classes["reason"]) <= {"noise", "empty"}


def test_noise_that_is_rougher_in_some_windows_gives_no_good_class():
    rng = np.random.default_rng(0)
    rough = ndimage.gaussian_filter(rng.normal(size=(300, 32, 32)), (0, 1.5, 1.5))
    noise = rng.normal(size=rough.shape) + rng.uniform(0, 6, (300, 1, 1)) * rough
    assert not faintly.classify(noise, classes=4).classes["kept"].any()


def test_dark_particles_in_an_odd_box_with_blank_windows(stack):
    images = -np.pad(stack.images[stack.kind == 0][:60], [(0, 4), (0, 1), (0, 1)])
    particles = faintly.classify(images, classes=2).particles
    assert particles["kept"].tolist() == [True] * 60 + [False] * 4


def test_the_command_stores_what_the_function_returns(finished, found, table):
    written, given = particles_of(finished / "particles.star"), particles_of(table)
    pd.testing.assert_frame_equal(written[given.columns], given)
    assert written["rlnClassNumber"].tolist() == found.particles["class_number"].tolist()
    origin_a = 10 * found.particles["origin_x_px"].to_numpy()
    assert written["rlnOriginXAngst"].to_numpy() == pytest.approx(origin_a, abs=0.01)
    assert np.allclose(mrcfile.read(finished / "classes.mrcs"), found.averages, atol=1e-4)
    assert len(particles_of(finished / "selected.star")) == found.particles["kept"].sum()
    assert (
        pd.read_csv(finished / "classes.csv")["count"].tolist() == found.classes["count"].tolist()
    )
    assert (finished / "report.html").read_text().count("<img") == (
        found.classes["count"] > 0
    ).sum()


def test_cryosparc_tools_reads_the_selection(finished):
    rows = pytest.importorskip("cryosparc.dataset").Dataset.load(finished / "selected.cs")
    selected = particles_of(finished / "selected.star")
    names = [f"{n + 1}@{path}" for n, path in zip(rows["blob/idx"], rows["blob/path"], strict=True)]
    assert names == selected["rlnImageName"].tolist()
    assert rows["ctf/df1_A"] == pytest.approx(selected["rlnDefocusU"].to_numpy())


def test_choices_are_stored_and_need_nothing_outside_the_run(cli, run, table):
    assert cli("classify", table, "-o", run, "--keep", "1, 3-4").returncode == 0
    assert kept_classes(run) == [1, 3, 4]
    assert cli("classify", run, "--reject", "3").returncode == 0
    assert cli("classify", table, "--classes", 8, "-o", run).returncode == 0
    assert kept_classes(run) == [1, 4]
    assert starfile.read(run / "class_averages.star")["rlnClassNumber"].tolist() == [1, 4]


def test_choices_do_not_pass_to_other_classes(cli, run, table):
    cli("classify", run, "--keep", "2")
    assert "other settings" in cli("classify", table, "--classes", 2, "-o", run).stderr
    assert cli("classify", table, "--classes", 2, "-o", run, "--overwrite").returncode == 0
    assert kept_classes(run) == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--keep", "9"], "no class 9"),
        (["--keep", "one"], "not a list of classes"),
        (["--keep", "1", "--reject", "1"], "both kept and rejected"),
        (["--classes", "1"], "--classes must be from 2"),
        (["--box", "64"], "--box applies only to a pick run"),
        (["--diameter", "900A", "--overwrite"], "does not suit a box of 32 px"),
    ],
)
def test_a_wrong_request_names_its_cause_and_changes_nothing(cli, run, table, arguments, cause):
    before = (run / "selected.star").read_bytes()
    done = cli("classify", table, "-o", run, *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert (run / "selected.star").read_bytes() == before


def test_a_stopped_run_goes_on_from_where_it_was(cli, finished, table, tmp_path, monkeypatch):
    calls, align = [], pipeline.align

    def stopping(*arguments):
        calls.append(len(arguments[1]))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return align(*arguments)

    monkeypatch.setattr(pipeline, "align", stopping)
    monkeypatch.setattr(pipeline, "_PART", 200)
    monkeypatch.setattr("faintly.workflows.classify.run._STORE_EVERY_S", 0)
    command = ("classify", table, "--classes", 8, "-o", tmp_path, "-j", 1)
    assert cli(*command).returncode == 130
    monkeypatch.setattr(pipeline, "learn", None)
    assert "200 are aligned" in cli(*command).stdout
    assert calls == [200, 160, 160]
    ours, theirs = (particles_of(folder / "particles.star") for folder in (tmp_path, finished))
    pd.testing.assert_frame_equal(ours, theirs, atol=0.01)


@pytest.mark.slow
def test_merged_optics_groups_keep_their_own_pixel_sizes(cli, table, tmp_path):
    tables = starfile.read(table)
    optics = tables["optics"].loc[[0, 0, 0]].assign(rlnOpticsGroup=[1, 2, 3])
    tables["optics"] = optics.assign(rlnImagePixelSize=[10, 10.1, 5])
    tables["particles"].loc[::2, "rlnOpticsGroup"] = 2
    starfile.write(tables, merged := table.with_name("merged.star"))
    assert cli("classify", merged, "--classes", 2, "-o", tmp_path).returncode == 0
    written = starfile.read(tmp_path / "selected.star")["optics"]
    assert written["rlnImagePixelSize"].tolist() == [10, 10.1, 5]


def test_a_stored_run_of_format_1_opens(cli, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored_classes/format1", tmp_path / "run")
    assert cli("classify", run).returncode == 0
    assert pd.read_csv(run / "classes.csv")[["count", "kept"]].to_numpy().tolist() == [
        [15, 1],
        [9, 1],
    ]


@pytest.mark.slow
def test_threads_and_executors_change_nothing(table, found, monkeypatch):
    monkeypatch.setattr(pipeline, "_PART", 100)
    with ThreadPoolExecutor(2) as executor:
        for options in ({"jobs": 2}, {"executor": executor}):
            again = faintly.classify(table, classes=8, **options)
            pd.testing.assert_frame_equal(again.particles, found.particles, atol=1e-3)


@pytest.mark.slow
def test_dask_workers_align(cli, finished, table, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        options = ("--classes", 8, "--scheduler", cluster.scheduler_address)
        assert cli("classify", table, "-o", tmp_path, *options).returncode == 0
    assert (tmp_path / "classes.csv").read_text() == (finished / "classes.csv").read_text()


@pytest.mark.slow
def test_a_selection_is_classified_from_its_own_origins(finished):
    first = particles_of(finished / "selected.star")["rlnOriginXAngst"] / 10
    again = faintly.classify(finished / "selected.star", classes=5).particles
    assert again["kept"].mean() > 0.95
    assert np.corrcoef(first, again["origin_x_px"])[0, 1] > 0.9


@pytest.mark.slow
@needs_relion
def test_relion_averages_the_particles_into_our_classes(finished):
    command = "relion_stack_create --i run/particles.star --o turned --apply_transformation"
    subprocess.run(command.split(), cwd=finished.parent, check=True, capture_output=True)
    turned = mrcfile.read(finished.parent / "turned.mrcs")
    member_of = particles_of(finished / "particles.star")["rlnClassNumber"]
    for number, ours in enumerate(mrcfile.read(finished / "classes.mrcs")[:3], 1):
        theirs = turned[member_of == number].mean(axis=0)
        both = [image[5:-5, 5:-5].ravel() for image in (ours, theirs)]
        assert np.corrcoef(both)[0, 1] > 0.9


@pytest.mark.slow
@needs_relion
def test_relion_refines_the_selection_from_our_averages(finished):
    (finished.parent / "Class2D").mkdir()
    command = (
        "relion_refine --i run/selected.star --ref run/class_averages.star --o Class2D/a --ctf "
        "--ctf_corrected_ref --iter 1 --particle_diameter 240 --skip_align --flatten_solvent "
        "--zero_mask --dont_check_norm --firstiter_cc"
    )
    subprocess.run(command.split(), cwd=finished.parent, check=True, capture_output=True)
    ours = particles_of(finished / "selected.star")
    both = ours.merge(
        particles_of(finished.parent / "Class2D/a_it001_data.star"), on="rlnImageName"
    )
    assert len(both) == len(ours)
    assert (both["rlnClassNumber_x"] == both["rlnClassNumber_y"]).mean() > 0.7


@pytest.mark.slow
def test_faint_particles_among_noise_and_ice(data):
    volume = mrcfile.read(data / "cryo/maps/clean70SRibosome_vol_65p.mrc")[:64, :64, :64]
    stack = planted_stack(2000, volume=volume, ice=0.1, seed=11)
    found = faintly.classify(stack.images, ctfs=stack.ctfs, pixel_size_a=5, classes=16).particles
    assert purity(found["class_number"], stack.kind) > 0.9
    assert found["kept"][stack.kind >= 0].mean() > 0.9
    assert found["kept"][stack.kind < 0].mean() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mrc", ".tif"])
def test_a_pick_run_s_particles_are_recentred_and_teach_the_picker(cli, tmp_path, suffix):
    rng, (y, x) = np.random.default_rng(0), np.indices((500, 600))
    truth = np.mgrid[50:560:70, 50:460:70].reshape(2, -1).T + rng.integers(-5, 6, (48, 2))
    image = rng.normal(size=x.shape).astype(np.float32)
    for column, row in truth:
        image -= np.abs(np.hypot(x - column, y - row) - 9) < 4
    path = tmp_path / f"a{suffix}"
    (mrcfile.write if suffix == ".mrc" else tifffile.imwrite)(path, image)
    # The filter peaks on the rims, away from the centres.
    options = ("--method", "dog", "--diameter", "30px", "--filter-scale", 0.5, "--max-picks", 48)
    assert cli("pick", path, *options, "-o", tmp_path / "picks").returncode == 0
    done = cli("classify", tmp_path / "picks", "-o", tmp_path / "classes")
    assert (done.returncode, "RELION needs it: give --pixel-size" in done.stdout) == (0, True)
    labels = pd.DataFrame({"micrograph": str(path), "x": truth[:, 0], "y": truth[:, 1]})
    assert faintly.evaluate(tmp_path / "picks", labels, within_px=1.5).recall < 0.5
    assert faintly.evaluate(tmp_path / "classes", labels, within_px=1.5).recall > 0.8
    table = faintly.classify(tmp_path / "picks").particles
    assert faintly.evaluate(table, labels, within_px=1.5).recall > 0.8
    again = faintly.pick(path, diameter_px=30, examples=tmp_path / "classes/selected.star")
    assert faintly.evaluate(again, labels, within_px=7).f1 > 0.95


@pytest.mark.slow
def test_klh_s_views_fall_apart_and_its_selection_is_purer(cli, data, tmp_path):
    labels = pd.read_csv(data / "cryo/klh/labels.csv")
    cli("pick", data / "cryo/klh/images", "--diameter", "180px", "-o", tmp_path, "-j", 1)
    table = faintly.classify(tmp_path).particles
    before, after = (faintly.evaluate(t, labels, within_px=45) for t in (tmp_path, table))
    assert after.precision >= before.precision
    assert after.recall > before.recall - 0.04  # one particle is 0.007
    pairs = table.assign(micrograph=[Path(name).stem for name in table["micrograph"]]).merge(
        labels.assign(micrograph=[Path(name).stem for name in labels["micrograph"]]),
        on="micrograph",
    )
    hits = pairs[np.hypot(pairs["x_x"] - pairs["x_y"], pairs["y_x"] - pairs["y_y"]) < 45]
    assert purity(hits["class_number"], hits["view"].to_numpy()) > 0.95
