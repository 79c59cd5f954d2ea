import numpy as np
import pytest
from scipy import ndimage

from faintly.core.fourier import sum_blocks, wide_blur


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2", "f2", "f4", ">f4", "f8"])
@pytest.mark.parametrize("block", [1, 3, 130])
def test_block_sums_are_exact_in_every_stored_type(dtype, block):
    top = 255 if dtype == "u1" else 127
    pixels = np.random.default_rng(0).integers(top - 3, top + 1, (263, 397)).astype(dtype)
    height, width = 263 // block, 397 // block
    whole = pixels[: height * block, : width * block].astype(float)
    assert np.array_equal(
        sum_blocks(pixels, block), whole.reshape(height, block, width, block).sum((1, 3))
    )


@pytest.mark.parametrize("shape", [(90, 140), (700, 900)])
@pytest.mark.parametrize("sigma_px", [1.5, 6, 20])
def test_the_wide_blur_is_a_mirrored_gaussian(sigma_px, shape):
    image = np.random.default_rng(0).normal(5, 1, shape).astype(np.float32)
    expected = ndimage.gaussian_filter(image, sigma_px, mode="reflect")
    assert np.abs(wide_blur(image, sigma_px) - expected).max() < 0.01 * expected.std() + 1e-4


def test_block_sums_are_the_same_in_strips(monkeypatch):
    pixels = np.random.default_rng(0).normal(size=(121, 92)).astype(np.float32)
    whole = sum_blocks(pixels, 3)
    monkeypatch.setattr("faintly.core.fourier._STRIP_BYTES", 8_000)
    assert np.array_equal(sum_blocks(pixels, 3), whole)
