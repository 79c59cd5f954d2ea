"""Find the objects in an average of many frames, where there is little noise but all the glow."""

from typing import NamedTuple

import numpy as np

from faintly.live.filters import band_pass, blur, border_gain, local_spread, spread
from faintly.live.glow import glow_under, haze_under, is_axon, is_swelling
from faintly.live.spots import Size, find_spots, pixel_of
from faintly.model.arrays import AnyArray, FloatArray

_THRESHOLD = 5.5


class Still(NamedTuple):
    spots: AnyArray
    light: FloatArray  # the image less its glow


def find_still(image: FloatArray, pixel_noise: FloatArray, size: Size) -> Still:
    """Return the spots that stand clear of the noise, of the background's texture and of glow."""
    sigma = size.sigma_px
    smooth, plain = blur(image, 0.7 * sigma), band_pass(image, sigma)
    # Averaging does not take out a camera's fixed pattern.
    noise = np.maximum(pixel_noise, np.float32(spread(image - smooth)))
    noise *= border_gain(image.shape, sigma) / np.float32(3.9 * sigma)
    wanted = blur(plain > 4 * noise, 2 * sigma) > 0.02
    haze = haze_under(smooth, size)
    glow = glow_under(smooth - haze, wanted, size)
    # The opening ran along the troughs of the noise, in a blurred image: undo both.
    glow += glow - blur(glow, 0.7 * sigma) + noise
    light = np.where(wanted, image - haze - glow, 0)
    response = band_pass(light, sigma)
    chance, noise = noise, np.maximum(noise, 0.7 * local_spread(response, sigma))
    spots = find_spots(light, response, noise, size, _THRESHOLD)
    false = is_swelling(spots, light, glow, plain - response, size)
    false |= is_axon(spots, smooth, chance[pixel_of(spots, image.shape)], size)
    return Still(spots[~false], light)
