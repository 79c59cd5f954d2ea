"""Find the objects in an average of many frames, where there is little noise but all the glow."""

import numpy as np

from faintly.core.peaks import close_pairs
from faintly.live.detection.glow import glow_under, haze_under, is_axon, is_swelling
from faintly.live.detection.spots import Size, find_spots, pixel_of
from faintly.live.filters import band_pass, blur, border_gain, local_spread, spread
from faintly.live.linking.nodes import places
from faintly.model.arrays import AnyArray, FloatArray

STILL_THRESHOLD = 5.5


def find_still(
    image: FloatArray, pixel_noise: FloatArray, size: Size, threshold: float = STILL_THRESHOLD
) -> AnyArray:
    """Return the spots that stand clear of the noise, of the background's texture and of glow."""
    sigma = size.sigma_px
    smooth, plain = blur(image, 0.7 * sigma), band_pass(image, sigma)
    # Averaging does not take out a camera's fixed pattern.
    noise = np.maximum(pixel_noise, np.float32(spread(image - smooth)))
    noise *= border_gain(image.shape, sigma) / np.float32(3.9 * sigma)
    wanted = blur((plain > 4 * noise).astype(np.float32), 2 * sigma) > 0.02
    haze = haze_under(smooth, size)
    glow = glow_under(smooth - haze, wanted, size)
    # The opening ran along the troughs of the noise, in a blurred image: undo both.
    glow += glow - blur(glow, 0.7 * sigma) + noise
    light = np.where(wanted, image - haze - glow, 0)
    response = band_pass(light, sigma)
    chance, noise = noise, np.maximum(noise, 0.7 * local_spread(response, sigma))
    spots = find_spots(light, response, noise, size, threshold)
    false = is_swelling(spots, light, glow, plain - response, size)
    false |= is_axon(spots, smooth - haze, chance[pixel_of(spots, image.shape)], size)
    return _with_shoulders(spots[~false], light, chance, size)


def _with_shoulders(spots: AnyArray, light: FloatArray, noise: FloatArray, size: Size) -> AnyArray:
    """Add the objects that lie alongside a brighter one, which only a sharper filter parts from it.

    Along an object that filter would take its two ends, or its beads, for neighbours.
    """
    if not len(spots):
        return spots
    sharp = blur(light, 0.55 * size.sigma_px)
    sharp -= blur(sharp, 1.2 * size.sigma_px)
    fine = find_spots(light, sharp, 1.3 * noise, size, 2 * STILL_THRESHOLD)
    both = np.concatenate([spots, fine])
    one, two = close_pairs(both["x"].copy(), both["y"].copy(), 2 * size.length_px)
    across = (one < len(spots)) & (two >= len(spots))
    parent, child = spots[one[across]], two[across] - len(spots)
    offset = (places(fine)[child] - places(parent)) * np.exp(-1j * parent["angle"])
    aside = np.abs(offset.imag) > 0.75 * size.width_px
    touching = np.abs(offset) < 0.5 * size.length_px + size.width_px
    like = fine["brightness"][child] > 0.35 * parent["brightness"]
    like &= (parent["length"] < 1.8 * size.length_px) & (parent["width"] < 2.2 * size.width_px)
    known = ~aside & (np.abs(offset.real) < 0.6 * parent["length"] + 1)
    added = fine[np.setdiff1d(child[aside & touching & like], child[known])]
    added["height"] = 0.4 * added["brightness"]
    added["width"] = np.minimum(added["width"], size.width_px)
    return np.concatenate([spots, added])
