"""The picking paper's filters, against direct versions in real space."""

import numpy as np
import pytest
from scipy import ndimage

from faintly.core.peaks import find_peaks
from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.picking.dog import doglfc_map, radius_series
from faintly.cryo.picking.templates import match_templates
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


@pytest.mark.parametrize("diameter_px", [20, 12])
def test_peaks_of_local_correlation_are_pearsons_for_the_best_template_and_angle(diameter_px):
    disk, image = Basis(0.62, 12), 3 * IMAGE + 2
    smooth = ndimage.gaussian_filter(IMAGE[:75, :25], 1.5).reshape(3, 25, 25)
    turned = disk.expand(smooth, 20) @ disk.turns(np.radians(np.arange(0, 360, 15)))
    drawn = disk.draw(turned.reshape(72, -1), diameter_px)
    reach = drawn.shape[-1] // 2
    mask = radii(2 * reach + 1) <= 0.62 * diameter_px
    found = match_templates(image, smooth, diameter_px)[reach:-reach, reach:-reach]
    peaks = find_peaks(found, threshold=0, min_distance_px=diameter_px).take(slice(6))
    assert len(peaks.score) == 6
    for row, column, score in zip(peaks.row, peaks.column, peaks.score, strict=True):
        window = image[row:, column:][: len(mask), : len(mask)][mask]
        expected = max(np.corrcoef(window, template[mask])[0, 1] for template in drawn)
        assert score == pytest.approx(expected, abs=0.015)  # 1% of the power is left out


def test_a_flat_region_matches_nothing():
    image = IMAGE.copy()
    image[25:85, 25:85] = 4
    found = match_templates(image, IMAGE[None, :25, :25], 20)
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
