from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from faintly.core.fourier import frequencies
from faintly.cryo.grading import grade, measure
from faintly.cryo.picking.shrink import prepare
from faintly.model.grading import Measures
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Assessment, Candidates

SIZE, DIAMETER_PX = 640, 20
GOOD = Measures(0.1, 0.02, 0.4, 4.0, 100.0, 1, 0.6, 1.0, 1.1, 4.0)


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=(SIZE, SIZE)).astype(np.float32)


def measured(pixels, x=(), y=(), junk=None):
    """Measure a micrograph of 1 Å pixels as if these picks and this mask had been found."""
    image = prepare(pixels, diameter_px=DIAMETER_PX, bright=False).image
    junk = np.zeros(image.pixels.shape, bool) if junk is None else junk
    x, y, seen = np.array(x, float), np.array(y, float), Assessment(signal_sigmas=4, picks=len(x))
    picks = Candidates(x, y, x, np.zeros(len(x), int), DIAMETER_PX, image, junk, assessment=seen)
    return measure(Micrograph(pixels, 1.0), picks, MicrographSource("a", Path("a")))


def test_even_ice_measures_one_in_everything():
    found = measured(50 + noise())
    assert (found.mottling, found.ice_ring, found.drift) == pytest.approx((1, 1, 1), abs=0.25)
    assert found.level == pytest.approx(50, abs=0.1)


def test_a_ring_at_the_spacing_of_ice_is_measured():
    gain = np.where(np.abs(1 / (frequencies((SIZE, SIZE)) + 1e-9) - 3.75) < 0.22, np.sqrt(2), 1)
    assert measured(np.fft.irfft2(np.fft.rfft2(noise()) * gain)).ice_ring == pytest.approx(
        2, rel=0.15
    )


@pytest.mark.parametrize("step", [(0, 1), (1, 1)])
def test_a_smear_in_any_direction_is_drift(step):
    smeared = sum(np.roll(noise(), np.multiply(step, n), (0, 1)) for n in range(7))
    assert measured(smeared + noise(1)).drift > 2


def test_patches_are_mottling():
    assert measured(noise() + 5 * ndimage.gaussian_filter(noise(1), 8)).mottling > 4


def test_solid_particles_beside_a_masked_edge_are_not():
    x, y = np.random.default_rng(0).integers(10, (400, SIZE - 10), (150, 2)).T
    centres = np.zeros((SIZE, SIZE), np.float32)
    centres[y, x] = 1
    carbon = np.broadcast_to(np.arange(SIZE) > 420, centres.shape).copy()
    found = measured(noise() - 60 * ndimage.gaussian_filter(centres, 5) - carbon, x, y, carbon)
    assert found.mottling < 1.5
    assert found.pick_density == pytest.approx(150 * DIAMETER_PX**2 / (421 * SIZE), rel=0.01)


def test_scaled_images_have_no_level_and_flat_ones_no_texture():
    assert measured(noise()).level is None
    assert measured((128 + 20 * noise()).astype(np.uint8)).level is None
    assert measured(noise(), junk=np.ones((SIZE, SIZE), bool)).mottling is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, ""),
        ({"junk_fraction": 0.5}, ""),
        ({"junk_fraction": 0.9}, "mostly junk"),
        ({"contamination": 0.4}, "contaminated"),
        ({"pick_density": 0.01}, "few particles"),
        ({"picks": 2}, "few particles"),
        ({"signal_sigmas": 2.0}, "faint particles"),
        ({"level": 60.0}, "thick ice"),
        ({"level": 60.0, "optics_group": 2}, ""),
        ({"mottling": 5.0}, "mottled ice"),
        ({"mottling": 5.0, "signal_sigmas": 9.0}, ""),
        ({"ice_ring": 2.0}, "crystalline ice"),
        ({"drift": 3.0, "ctf_resolution_a": 12.0}, "drift, poor CTF fit"),
    ],
)
def test_one_odd_micrograph_in_a_session(change, reason):
    grades = grade([replace(GOOD, **change), None, *[GOOD] * 6])
    assert [each.reason for each in grades] == [reason] + [""] * 7


def test_alone_picks_that_are_no_plainer_than_noise_do_not_count():
    assert [grade([replace(GOOD, signal_sigmas=s)])[0].reason for s in (1.8, 3)] == [
        "faint particles",
        "",
    ]


def test_a_session_that_is_sparse_faint_and_patchy_throughout_is_accepted():
    odd = replace(GOOD, pick_density=0.02, mottling=4.0, signal_sigmas=2.0, ctf_resolution_a=18.0)
    assert all(each.accepted for each in grade([odd] * 6))
