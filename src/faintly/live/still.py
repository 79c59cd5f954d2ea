"""Find the objects in an average of many frames, where there is little noise but all the glow."""

from typing import NamedTuple

import numpy as np

from faintly.live.filters import band_pass, blur, border_gain, local_spread
from faintly.live.glow import glow_under, is_glow
from faintly.live.spots import Size, find_spots, pixel_of
from faintly.model.arrays import AnyArray, FloatArray

_THRESHOLD = 6.0
# An object stands out from its axon by at least this share of the axon's own contrast.
_LEAST_CONTRAST = 0.15


class Still(NamedTuple):
    spots: AnyArray
    light: FloatArray  # the image less its glow


def find_still(image: FloatArray, pixel_noise: FloatArray, size: Size) -> Still:
    """Return the spots that stand clear of the noise, of the background's texture and of glow."""
    sigma = size.sigma_px
    smooth, plain = blur(image, 0.7 * sigma), band_pass(image, sigma)
    noise = pixel_noise * border_gain(image.shape, sigma) / np.float32(3.9 * sigma)
    wanted = blur(plain > 4 * noise, 2 * sigma) > 0.02
    # An opening runs along the troughs of the noise.
    glow = glow_under(smooth, wanted, size) + 1.4 * noise
    light = np.where(wanted, image - glow, 0)
    response = band_pass(light, sigma)
    texture = local_spread(np.where(wanted, response, plain), sigma)
    spots = find_spots(light, response, np.maximum(noise, texture), size, _THRESHOLD)
    ridge = (plain - response)[pixel_of(spots, image.shape)]
    spots = spots[spots["height"] > _LEAST_CONTRAST * ridge]
    return Still(spots[~is_glow(spots, smooth, size)], light)
