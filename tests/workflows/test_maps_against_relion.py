import re
import shutil
import subprocess

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
import tifffile

import faintly
from faintly.cryo.maps.projection import random_views
from faintly.cryo.maps.symmetry import point_group
from faintly.cryo.simulation.micrographs import built_in_shape

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("relion_refine"), reason="RELION is not installed"),
]


def relion(command):
    done = subprocess.run(f"relion_{command}".split(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def images_of(table):
    rows = starfile.read(table)["particles"].sort_values(["rlnMicrographName", "rlnImageName"])
    stacks = rows.rlnImageName.str.partition("@")[2].unique()
    return np.concatenate([mrcfile.read(stack) for stack in stacks])


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    made = cli(
        "simulate", "micrographs", "-o", tmp_path, "--size", "901x640", "--count", 2, "-j", 1
    )
    assert made.returncode == 0
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pick_and_extract(cli, listing, *arguments):
    picked = cli("pick", listing, "-o", "run", "--method", "doglfc", "--diameter", "64px", "-j", 1)
    assert picked.returncode == 0, picked.stderr
    assert cli("extract", "run", "-o", "ours", "--box", 96, "-j", 1, *arguments).returncode == 0


@pytest.mark.parametrize(("size", "kind"), [(96, "mrc"), (32, "mrc"), (50, "tif")])
def test_relion_cuts_the_same_particles_from_our_coordinates(cli, project, size, kind):
    listing = project / "micrographs.star"
    listing.write_text(listing.read_text().replace(".mrc", f".{kind}"))
    for path in project.glob("*.mrc"):
        tifffile.imwrite(path.with_suffix(".tif"), mrcfile.read(path))
    pick_and_extract(cli, "micrographs.star", "--scale-to", size)
    relion(
        "preprocess --i micrographs.star --coord_dir run/ --coord_suffix _autopick.star --extract "
        f"--part_star theirs/particles.star --part_dir theirs/ --extract_size 96 --scale {size} "
        f"--norm --bg_radius {int(0.375 * size)} --white_dust -1 --black_dust -1 --invert_contrast"
    )
    ours, theirs = images_of("ours/particles.star"), images_of("theirs/particles.star")
    assert len(ours) > 50
    np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("listing", ["micrographs.star", "micrograph_000*.mrc"])
def test_relion_classifies_and_reconstructs_our_particles(cli, project, listing):
    pick_and_extract(cli, listing, "--scale-to", 24)
    ctf = "--ctf" * listing.endswith(".star")
    (project / "classes").mkdir()
    relion(
        f"refine --i ours/particles.star --o classes/run --K 2 --iter 2 {ctf} --psi_step 30 "
        "--particle_diameter 220 --offset_range 2 --oversampling 0 --norm --scale --zero_mask"
    )
    classified = starfile.read("classes/run_it002_data.star")["particles"]
    assert len(classified) == len(images_of("ours/particles.star"))
    relion(f"reconstruct --i ours/particles.star --o theirs.mrc {ctf}")
    assert mrcfile.read("theirs.mrc").shape == (24, 24, 24)


@pytest.mark.parametrize("noise", [0.1, 10])
def test_our_map_and_fsc_match_relions(tmp_path, monkeypatch, noise):
    monkeypatch.chdir(tmp_path)
    truth, rng, count = np.pad(built_in_shape(36), 6), np.random.default_rng(0), 600
    mrcfile.write("truth.mrc", truth, voxel_size=4)
    optics = {"OpticsGroup": 1, "OpticsGroupName": "a", "Voltage": 200.0, "ImagePixelSize": 4.0}
    optics |= {"SphericalAberration": 2.0, "AmplitudeContrast": 0.07, "ImageSize": 48}
    particles = dict(
        zip(("AngleRot", "AngleTilt", "AnglePsi"), random_views(count, rng).T, strict=True)
    )
    particles |= {f"Origin{axis}Angst": rng.uniform(-12, 12, count) for axis in "XY"}
    particles |= {"DefocusU": (defocus := rng.uniform(8e3, 2e4, count)), "DefocusV": defocus - 3e3}
    particles |= {"DefocusAngle": rng.uniform(0, 180, count), "PhaseShift": 20.0, "OpticsGroup": 1}
    tables = {
        "optics": pd.DataFrame([optics | {"ImageDimensionality": 2}]),
        "particles": pd.DataFrame(particles),
    }
    starfile.write({name: table.add_prefix("rln") for name, table in tables.items()}, "angles.star")
    relion(
        f"project --i truth.mrc --o p --ang angles.star --angpix 4 --ctf "
        f"--add_noise --white_noise {noise}"
    )
    relion("reconstruct --i p.star --o theirs.mrc --ctf --sym C1 --angpix 4")
    ours = faintly.reconstruct("p.star").map
    our_curve, their_curve = (faintly.fsc(m, truth).values for m in (ours, "theirs.mrc"))
    assert (our_curve > their_curve - 0.025).all(), (our_curve - their_curve).round(3)
    assert our_curve.mean() >= their_curve.mean() - 0.001
    assert our_curve[4:10].mean() > 0.9 > 2 * faintly.fsc(ours[::-1], truth).values[4:10].mean()

    printed = relion("image_handler --i theirs.mrc --fsc truth.mrc --angpix 4")
    (tmp_path / "fsc.star").write_text(printed)
    expected = starfile.read("fsc.star").rlnFourierShellCorrelation
    np.testing.assert_allclose(their_curve, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["C5", "D7", "T", "O", "I", "I1", "I2", "I3", "I4"])
def test_point_groups_have_relions_axes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    printed = relion(f"refine --sym {name} --print_symmetry_ops --o run")
    theirs = [block.split()[:9] for block in re.split(r"R\(\d+\)=", printed)[1:]]
    theirs = np.array(theirs, float).reshape(-1, 1, 3, 3)
    assert len(theirs) == len(point_group(name))
    assert np.abs(theirs - point_group(name)).max(axis=(2, 3)).min(axis=1).max() < 1e-4
