import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
from scipy import ndimage

import faintly
from faintly.cryo.ctf import ctf_filter
from faintly.cryo.maps.fsc import crossing_shell
from faintly.cryo.maps.pose_grid import PoseGrid
from faintly.cryo.maps.projection import (
    Projector,
    euler_angles,
    even_views,
    random_views,
    rotation_matrices,
)
from faintly.cryo.maps.spectra import phases, transform
from faintly.cryo.maps.symmetry import point_group
from faintly.cryo.simulation.micrographs import built_in_shape
from faintly.io.relion.micrograph_lists import CTF_COLUMNS
from faintly.model.micrograph import Ctf

BOX, PIXEL_A = 32, 7.0
SHAPE = np.pad(built_in_shape(26), 3)


def observe(volume, count, noise=0.0, seed=0):
    """Return images of a map, and the keywords that tell `reconstruct` the truth about them."""
    rng, box = np.random.default_rng(seed), len(volume)
    angles, shifts = random_views(count, rng), rng.uniform(-2, 2, (count, 2))
    ctfs = [Ctf(d + 900, d, rng.uniform(0, 180)) for d in rng.uniform(1e4, 3e4, count)]
    images = Projector(volume).project(angles)
    for image, ctf, (x, y) in zip(images, ctfs, shifts, strict=True):
        spectrum = np.fft.rfft2(image) * ctf_filter(ctf, image.shape, PIXEL_A)
        image[:] = np.fft.irfft2(ndimage.fourier_shift(spectrum, (-y, -x), n=box), image.shape)
    images += rng.normal(0, noise * images.std(), images.shape)
    return images, {"angles_deg": angles, "shifts_px": shifts, "ctfs": ctfs}


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("volume", [SHAPE, SHAPE[1:, 1:, 1:]], ids=["even", "odd"])
def test_posed_particles_give_back_their_map_at_its_scale(volume):
    images, truth = observe(volume, 300)
    made = faintly.reconstruct(images, pixel_size_a=PIXEL_A, **truth)
    assert correlation(made.map, volume) > 0.99
    assert made.map.max() == pytest.approx(volume.max(), rel=0.1)
    assert made.fsc.resolution_a(0.5) == pytest.approx(2 * PIXEL_A, rel=0.04)


@pytest.mark.parametrize("name", ["c3", "D4", "O", "I"])
def test_symmetry_equals_inserting_every_mate(name):
    images, truth = observe(SHAPE, 4)
    group = point_group(name)
    mates = euler_angles(
        (group[:, None].mT @ rotation_matrices(truth["angles_deg"]).mT).mT.reshape(-1, 3, 3)
    )
    expanded = faintly.reconstruct(np.tile(images, (len(group), 1, 1)), angles_deg=mates)
    direct = faintly.reconstruct(images, angles_deg=truth["angles_deg"], symmetry=name)
    assert correlation(direct.half1, expanded.half1) > 0.9999


def test_matching_finds_the_poses_and_detail_that_the_reference_lacks():
    images, truth = observe(SHAPE, 200, noise=1.0)
    blurred = ndimage.gaussian_filter(SHAPE, 0.7)
    made = faintly.reconstruct(
        images, ctfs=truth["ctfs"], pixel_size_a=PIXEL_A, reference=blurred, lowpass=32
    )
    between = rotation_matrices(made.angles_deg) @ rotation_matrices(truth["angles_deg"]).mT
    error_deg = np.degrees(np.arccos(np.clip((np.trace(between, 0, 1, 2) - 1) / 2, -1, 1)))
    assert np.quantile(error_deg, 0.9) < 6
    assert np.abs(made.shifts_px - truth["shifts_px"]).mean() < 0.2
    assert faintly.fsc(made.map, SHAPE, pixel_size_a=PIXEL_A).resolution_a(0.5) < 20


def test_the_grid_search_gives_the_best_of_every_pose_without_the_fold_left_out():
    images, truth = observe(SHAPE, 3, noise=3.0)
    spectra = transform(images, truth["ctfs"], size=BOX, pixel_size_a=PIXEL_A)
    spectra = spectra.at((np.hypot(*spectra.points) > 1) & (np.hypot(*spectra.points) < 7))
    fold = np.abs(spectra.points).sum(axis=0).astype(int) % 3
    projector = Projector(SHAPE)

    def project(views, points):
        return projector.sample(views, points / BOX)

    views, shifts = PoseGrid(project, spectra.points, fold, 3).search(spectra)
    psi_deg = np.arange(0, 360, 15)[:, None] * [0, 0, 1]
    every = rotation_matrices(even_views(15, hemisphere=True)[:, None] + psi_deg)
    every = np.concatenate([every, np.diag([-1, 1, -1]) @ every])
    steps = np.array([(x, y) for x in range(-3, 4) for y in range(-3, 4) if x * x + y * y <= 10])
    for left_out, image in np.ndindex(4, 3):
        used = spectra.at(fold != left_out)
        model = project(every, used.points) * used.transfer[image]
        moved = used.values[image] * phases(steps / 30, used.points)
        scores = (moved @ model.conj().T).real / np.linalg.norm(model, axis=1)
        shift, view = np.unravel_index(scores.argmax(), scores.shape)
        assert views[left_out, image] == pytest.approx(every[view], abs=1e-6)
        assert shifts[left_out, image] == pytest.approx(steps[shift] / 30)


def test_a_reference_that_is_too_coarse_is_refused():
    with pytest.raises(faintly.InputError, match="too coarse"):
        faintly.reconstruct(
            np.ones((4, BOX, BOX)),
            pixel_size_a=1.5,
            reference=SHAPE[::2, ::2, ::2],
            reference_pixel_size_a=10,
        )


def test_noise_matched_to_a_reference_does_not_become_it():
    noise = np.random.default_rng(3).normal(size=(300, BOX, BOX))
    made = faintly.reconstruct(noise, reference=SHAPE, lowpass="4px")
    assert abs(faintly.fsc(made.half1 + made.half2, SHAPE).values[3:9].mean()) < 0.1
    assert abs(made.fsc.values[3:].mean()) < 0.05
    # The same poses, used for the frequencies that chose them, do give the reference back.
    biased = faintly.reconstruct(noise, angles_deg=made.angles_deg, shifts_px=made.shifts_px)
    assert faintly.fsc(biased.half1 + biased.half2, SHAPE).values[3:9].mean() > 0.6


def test_resolution_is_where_the_curve_first_crosses():
    curve = np.array([1, 0.2, 0.9, 0.8, 0.6, 0.2, 0.7])
    assert crossing_shell(curve, 0.5) == pytest.approx(4.25)
    assert crossing_shell(curve, 0.143) == 6
    assert crossing_shell(curve, 0.95) is None


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A particle table in RELION 3.0's layout, in a project that is not the working folder."""
    monkeypatch.chdir(tmp_path)
    images, truth = observe(SHAPE, 80, noise=0.3)
    (tmp_path / "project/Extract/job1").mkdir(parents=True)
    mrcfile.write("project/Extract/job1/a.mrcs", images[::-1].copy())
    mrcfile.write("truth.mrc", SHAPE, voxel_size=PIXEL_A)
    frame = pd.DataFrame(map(vars, truth["ctfs"])).rename(columns=CTF_COLUMNS)
    frame[["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]] = truth["angles_deg"]
    frame[["rlnOriginX", "rlnOriginY"]] = truth["shifts_px"]
    frame[["rlnDetectorPixelSize", "rlnMagnification"]] = 14.0, 2e4
    frame["rlnImageName"] = [f"{80 - n}@Extract/job1/a.mrcs" for n in range(80)]
    starfile.write(frame, STAR)
    return frame


STAR = "project/Extract/job1/particles.star"


def test_the_command_writes_the_same_maps_on_any_number_of_cores(cli, table, tmp_path):
    for jobs in (1, 2):
        assert cli("reconstruct", STAR, "-o", f"j{jobs}", "-j", jobs).returncode == 0
    assert (tmp_path / "j1/map.mrc").read_bytes() == (tmp_path / "j2/map.mrc").read_bytes()
    assert correlation(mrcfile.read("j1/map.mrc"), SHAPE) > 0.95
    again = cli("fsc", "j1/half1.mrc", "j1/half2.mrc", "-o", "curve")
    assert "Resolution at FSC 0.143: 14." in again.stdout
    pd.testing.assert_frame_equal(pd.read_csv("curve/fsc.csv"), pd.read_csv("j1/fsc.csv"))
    assert cli("reconstruct", STAR, "-o", "j1", "--symmetry", "C2").returncode == 2
    assert cli("fsc", "j1/half1.mrc", "j1/half2.mrc", "-o", "j1", "--overwrite").returncode == 2
    assert (tmp_path / "j1/half1.mrc").exists()


def test_poses_that_were_found_can_be_used_again(cli, table):
    starfile.write(table.drop(columns=["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]), STAR)
    assert "--reference" in cli("reconstruct", STAR, "-o", "out").stderr
    assert cli("reconstruct", STAR, "-o", "project/out", "--reference", "truth.mrc").returncode == 0
    assert correlation(faintly.reconstruct("project/out/poses.star").map, SHAPE) > 0.95


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        ({"rlnImageName": "81@Extract/job1/a.mrcs"}, (), "has 80 images"),
        ({"rlnImageName": "1@gone.mrcs"}, (), "gone.mrcs"),
        ({"rlnAnglePsi": "nan"}, (), "rlnAnglePsi of particle 1"),
        ({"rlnMagnification": np.linspace(2e4, 3e4, 80)}, (), "mixes pixel sizes"),
        ({}, ("--symmetry", "C0"), "not a point group"),
        ({}, ("--lowpass", "30"), "only with --reference"),
        ({}, ("--reference", "truth.mrc", "--lowpass", "5"), "from 14A to 56A"),
        ({}, ("--reference", "project/Extract/job1/a.mrcs"), "not a cube"),
    ],
)
def test_bad_input_gets_one_line(cli, table, tmp_path, change, arguments, cause):
    starfile.write(table.assign(**change), STAR)
    done = cli("reconstruct", STAR, "-o", "out", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_unknown_voxel_size_stays_unknown():
    curve = faintly.fsc(SHAPE, SHAPE)
    assert (curve.resolution_a(), curve.resolution_px()) == (None, 2)
    assert curve.table["resolution_a"].isna().all()
