import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from faintly.cryo.ctf import ctf_at, wavelength_a
from faintly.cryo.maps.projection import Projector, even_views, random_views, rotation_matrices
from faintly.model.micrograph import Ctf


def test_angles_are_the_inverse_of_intrinsic_zyz_rotations():
    angles = random_views(5, np.random.default_rng(0))
    expected = Rotation.from_euler("ZYZ", angles, degrees=True).inv().as_matrix()
    np.testing.assert_allclose(rotation_matrices(angles), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("side", "size", "voxels_per_px"), [(32, 32, 1), (33, 33, 1), (32, 24, 1.5)]
)
def test_a_blob_projects_to_where_its_centre_turns(side, size, voxels_per_px):
    centre, sigma = np.array([6.0, -3.0, 4.0]), 2.0
    z, y, x = np.indices((side,) * 3) - side // 2
    volume = np.exp(-((x - 6) ** 2 + (y + 3) ** 2 + (z - 4) ** 2) / (2 * sigma**2))
    angles = random_views(4, np.random.default_rng(1))
    y, x = (np.indices((size, size)) - size // 2) * voxels_per_px
    images = Projector(volume).project(angles, size, voxels_per_px)
    for image, (u, v, _) in zip(images, rotation_matrices(angles) @ centre, strict=True):
        expected = np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * sigma**2))
        np.testing.assert_allclose(image / (sigma * np.sqrt(2 * np.pi)), expected, atol=0.03)


def test_even_views_leave_no_gap():
    directions = rotation_matrices(even_views(15))[:, 2]
    probes = rotation_matrices(random_views(500, np.random.default_rng(2)))[:, 2]
    assert np.degrees(np.arccos((probes @ directions.T).max(axis=1))).max() < 12


def test_the_ctf_first_vanishes_where_each_defocus_says():
    assert wavelength_a(300) == pytest.approx(0.019687, abs=1e-6)
    ctf = Ctf(20000, 15000, angle_deg=30, cs_mm=0, amplitude_contrast=0)
    angle = np.radians([30, 120])
    zero = 1 / np.sqrt(wavelength_a(300) * np.array([20000, 15000]))
    x, y = zero * np.cos(angle), zero * np.sin(angle)
    np.testing.assert_allclose(ctf_at(ctf, x, y), 0, atol=1e-9)
    np.testing.assert_allclose(ctf_at(ctf, x / 2**0.5, y / 2**0.5), 1)
