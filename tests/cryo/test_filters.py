"""The picking paper's filters, against direct versions in real space."""

import numpy as np
import pytest
from scipy import ndimage

from faintly.cryo.dog import doglfc_map, radius_series
from faintly.cryo.harmonics import Basis
from faintly.cryo.templates import local_correlation
from faintly.cryo.windows import cut_windows, radii

IMAGE = np.random.default_rng(0).standard_normal((101, 134), np.float32)


def real_space_doglfc(image, radius_px, k, disk=True):
    sigma_px = radius_px * np.sqrt((k**2 - 1) / (2 * k**2 * np.log(k)))
    first = ndimage.gaussian_filter(np.pad(image, 60).astype(float), sigma_px, truncate=6)
    response = first - ndimage.gaussian_filter(first, sigma_px * np.sqrt(k**2 - 1), truncate=6)
    if disk:
        fine = np.hypot(*(np.indices((21 * 9, 21 * 9)) - 94)) <= 9 * radius_px
        response = ndimage.convolve(response, fine.reshape(21, 9, 21, 9).mean((1, 3)))
    response = response[60:-60, 60:-60]
    return response / (1.4826 * np.median(np.abs(response - np.median(response))))


@pytest.mark.parametrize("disk", [True, False])
def test_the_fourier_map_matches_real_space_out_to_the_edges(disk):
    found = doglfc_map(IMAGE, radii_px=(5, 5), disk=disk)
    assert np.abs(found - real_space_doglfc(IMAGE, 5, 1.2, disk)).max() < 0.03


def test_a_range_gives_the_best_of_its_radii():
    series, k = radius_series(4, 8)
    assert k == pytest.approx(1.2, abs=0.03)
    assert series[-1] * k**0.5 - series[0] / k**0.5 == pytest.approx(4)
    expected = np.max([real_space_doglfc(IMAGE, radius_px, k) for radius_px in series], axis=0)
    assert np.abs(doglfc_map(IMAGE, radii_px=(4, 8)) - expected).max() < 0.05


def test_local_correlation_is_pearsons_under_the_mask():
    templates, mask = IMAGE[:45, :15].reshape(3, 15, 15), radii(15) <= 7
    image = 3 * IMAGE + 2
    found = local_correlation(image, templates, mask)
    for row, column in [(7, 7), (22, 7), (50, 60), (93, 126)]:
        window = image[row - 7 : row + 8, column - 7 : column + 8][mask]
        expected = max(np.corrcoef(window, template[mask])[0, 1] for template in templates)
        assert found[row, column] == pytest.approx(expected, abs=1e-4)


def test_a_flat_region_matches_nothing():
    image = IMAGE.copy()
    image[30:80, 30:80] = 4
    found = local_correlation(image, IMAGE[None, :15, :15], radii(15) <= 7)
    assert np.abs(found[40:70, 40:70]).max() < 0.01


def test_turning_coefficients_turns_the_image():
    basis = Basis(0.62, 8)
    coefficients = basis.expand(IMAGE[:25, :25], 20)
    turned = basis.draw(coefficients @ basis.turns(np.array([np.pi / 2]))[0], 20)
    assert np.allclose(turned, np.rot90(basis.draw(coefficients, 20), -1), atol=1e-3)


def test_windows_are_cut_between_pixels():
    y, x = np.indices((40, 50), np.float32)
    window = cut_windows(x + 100 * y, np.array([20.25]), np.array([10.5]), 6)[0]
    assert (window[3, 3], window[0, 5]) == pytest.approx((1070.25, 772.25))
