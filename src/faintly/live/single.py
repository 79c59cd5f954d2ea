"""Find the objects in one image, with no other frames to help."""

import numpy as np

from faintly.live.filters import blur, border_gain, local_spread, spread
from faintly.live.glow import glow_under, is_glow
from faintly.live.spots import Size, find_spots
from faintly.model.arrays import AnyArray, FloatArray

_CLEAR_SCORE = 5.0


def find_in_image(image: FloatArray, size: Size, threshold: float | None = None) -> AnyArray:
    """Return the spots of an image. With no `threshold`, their own scores decide it."""
    spots = _candidates(image, size, 0.95 * size.filter_px)
    clear = spots["score"][spots["score"] > _CLEAR_SCORE]
    if len(clear) and np.quantile(clear, 0.7) > 4 * _CLEAR_SCORE:
        # With signal to spare, a sharper filter parts close neighbours.
        spots = _candidates(image, size, 0.62 * size.filter_px)
    if threshold is None:
        threshold = max(_above_noise(spots["score"], image.size, size), _valley(spots["score"]))
    return spots[spots["score"] > threshold]


def _candidates(image: FloatArray, size: Size, sigma_px: float) -> AnyArray:
    smooth = blur(image, sigma_px)
    response = smooth - blur(smooth, 1.5 * sigma_px)
    noise = local_spread(response, sigma_px)
    wanted = blur(response > 1.5 * noise, 2 * sigma_px) > 0.02
    # Nothing but an axon keeps the response positive along a whole line.
    ridges = np.where(wanted, glow_under(response, wanted, size), 0).clip(0)
    response -= ridges + np.minimum(3 * ridges, noise)
    noise = np.sqrt(local_spread(response, sigma_px) * np.float32(spread(response) + 1e-30))
    light = image - _surround(image, size)
    spots = find_spots(light, response, noise * border_gain(image.shape, sigma_px), size, 3.0)
    return spots[~is_glow(spots, smooth, size)]


def _surround(image: FloatArray, size: Size) -> FloatArray:
    """Return the local background: a blur from which what stands above it is clipped."""
    under = blur(image, size.sigma_px)
    for _ in range(3):
        surround = blur(under, 3 * size.filter_px)
        under = np.minimum(under, surround + np.float32(spread(under - surround)))
    return surround


def _above_noise(scores: FloatArray, pixels: int, size: Size) -> float:
    """Return the lowest score above which noise explains under a twentieth of the peaks."""
    scores = np.sort(scores)[::-1].astype(float)
    by_chance = pixels * 0.0635 / size.filter_px**2 * scores * np.exp(-(scores**2) / 2)
    sound = by_chance < 0.05 * np.arange(1, len(scores) + 1)
    sound &= sound.sum() > 2 or by_chance < 0.005
    return float(scores[sound].min()) - 1e-6 if sound.any() else np.inf


def _valley(scores: FloatArray) -> float:
    """Return the score that parts many like spots from a commoner, fainter texture, or else 0."""
    if len(scores) < 50:
        return 0.0
    logs = np.log(scores)
    grid = np.linspace(np.log(_CLEAR_SCORE), logs.max(), 100)
    density = np.exp(-0.5 * ((grid[:, None] - logs) / 0.12) ** 2).sum(axis=1)
    beyond = np.maximum.accumulate(density[::-1])[::-1]
    # The dip must be deep, and the faint side must be a tail of the noise and not a second hump.
    depth = np.where(density <= density[0], (beyond - density) / np.sqrt(beyond + density + 1), 0)
    depth[(density > 0.4 * beyond) | (density[0] < beyond)] = 0
    return float(np.exp(grid[depth.argmax()])) if depth.max() > 3 else 0.0
