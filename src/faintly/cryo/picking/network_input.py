"""What the segmentation network is shown of a micrograph, in training and in use."""

import numpy as np

from faintly.core.fourier import wide_blur
from faintly.cryo.picking.shrink import sparse_sample, spread_of
from faintly.model.arrays import BoolArray, FloatArray

NETWORK_DIAMETER_PX = 12
# The maps that it returns, in order, each at half the size of its input.
OUTPUTS = ("centre", "log_size", "ice", "debris", "foil", "beam", "edge")
_BACKGROUND_BLUR_DIAMETERS = 4


def network_input(flat: FloatArray, shade: FloatArray, blank: BoolArray) -> FloatArray:
    """Return (2, y, x): a flattened image, and the background taken off it, less its own trend."""
    spread = spread_of(sparse_sample(flat)[~sparse_sample(blank)], np.abs(flat).max())[1]
    steps = shade - wide_blur(shade, _BACKGROUND_BLUR_DIAMETERS * NETWORK_DIAMETER_PX)
    return np.arcsinh(np.array([flat, steps]) / np.float32(2 * spread))
