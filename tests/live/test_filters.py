import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from faintly.live.detection.wavelets import wavelet_planes
from faintly.live.filters import bilinear, blur, convolve, local_spread, shifted

NOISE = np.random.default_rng(0).normal(size=(300, 320)).astype(np.float32)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 4))
def test_convolution_with_holes_matches_scipy_on_images_of_any_size(height, width, step):
    image, taps = NOISE[:height, :width], np.array([1.0, -2, 5, 3, 0.5])
    holes = np.zeros(4 * step + 1)
    holes[::step] = taps
    expected = ndimage.correlate(image, np.outer(holes, holes), mode="reflect")
    if min(height, width) > 2 * step:  # SciPy mirrors only once
        np.testing.assert_allclose(convolve(image, taps, step=step), expected, atol=1e-3)
    np.testing.assert_allclose(convolve(0 * image + 1, taps, step=step), taps.sum() ** 2)


@pytest.mark.parametrize("sigma", [1.0, 2.5, 7.0, 20.0])
def test_blurs_are_gaussian(sigma):
    expected = ndimage.gaussian_filter(NOISE, sigma)
    assert np.std(blur(NOISE, sigma) - expected) < 0.05 * np.std(expected)


def test_a_shift_moves_a_spot_the_way_it_is_asked():
    spot = np.zeros((21, 21))
    spot[10, 10] = 1
    moved = shifted(ndimage.gaussian_filter(spot, 2), 0.4, -0.25)
    assert ndimage.center_of_mass(moved) == pytest.approx((9.75, 10.4), abs=0.01)


def test_wavelet_planes_add_up_and_pass_the_published_noise():
    planes = wavelet_planes(NOISE, 4)
    np.testing.assert_allclose(sum(planes), NOISE, atol=1e-5)
    assert [plane.std() for plane in planes[:4]] == pytest.approx(
        [0.891, 0.201, 0.086, 0.041], 0.06
    )


def test_local_spread_follows_the_noise_and_not_the_objects():
    image = NOISE * np.where(np.arange(320) < 160, 1, 4).astype(np.float32)
    image[::9, ::9] = 100
    found = local_spread(image, 1)
    assert (found[:, :100].mean(), found[:, 220:].mean()) == pytest.approx((1, 4), rel=0.08)


@given(st.integers(1, 9), st.integers(1, 9))
def test_bilinear_sampling_matches_scipy_within_an_image_and_beyond_it(height, width):
    image, (x, y) = NOISE[:height, :width], 4 * NOISE[:2, None].repeat(3, axis=1) + 4
    expected = ndimage.map_coordinates(image, [y - 0.5, x + 2], order=1, mode="nearest")
    np.testing.assert_allclose(bilinear(image, x + 1j * y, 2 - 0.5j), expected, atol=1e-4)
