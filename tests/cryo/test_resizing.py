import numpy as np
import pytest

from faintly.cryo.picking.resizing import lanczos, overlap, resized


def test_overlap_is_the_mean_of_what_each_pixel_covers():
    image = np.random.default_rng(0).normal(size=(100, 65)).astype(np.float32)
    exact = image.repeat(3, 0).repeat(3, 1).reshape(60, 5, 39, 5).mean(axis=(1, 3))
    assert resized(image, (60, 39), overlap) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize(("cycles_per_px", "gain"), [(0.05, 1), (0.2, 1), (0.48, 0)])
def test_lanczos_keeps_coarse_waves_in_place_and_stops_fine_ones(cycles_per_px, gain):
    def wave(x):
        return np.cos(2 * np.pi * cycles_per_px * x)

    image = np.tile(wave(np.arange(200)), (20, 1)).astype(np.float32)
    expected = gain * wave((np.arange(139) + 0.5) * 1.44 - 0.5)
    found = resized(image, (14, 139), lanczos, 1.44)
    assert found[7, 5:-5] == pytest.approx(expected[5:-5], abs=0.06)
