"""Find the objects in one image, with no other frames to help."""

import numpy as np

from faintly.core.peaks import close_pairs
from faintly.live.filters import blur, border_gain, crowded_noise, local_spread, spread
from faintly.live.glow import glow_under, haze_under, is_axon
from faintly.live.spots import Size, find_spots
from faintly.model.arrays import AnyArray, FloatArray

_CLEAR_SCORE = 5.0


def find_in_image(image: FloatArray, size: Size, threshold: float | None = None) -> AnyArray:
    """Return the spots of an image. With no `threshold`, their own scores decide it."""
    spots = _candidates(image, size, 0.8 * size.filter_px)
    clear = spots["score"][spots["score"] > _CLEAR_SCORE]
    if len(clear) and np.quantile(clear, 0.7) > 3.5 * _CLEAR_SCORE:
        # With signal to spare, a sharper filter parts close neighbours.
        spots = _candidates(image, size, 0.55 * size.filter_px)
    if threshold is None:
        threshold = max(_above_noise(spots["score"], image.size, size), _valley(spots["score"]))
    return _split_pairs(spots[spots["score"] > threshold])


def _split_pairs(spots: AnyArray) -> AnyArray:
    """Where many spots are all of one round size, one that is half as long again is two."""
    clear = (spots["score"] > 1.3 * _CLEAR_SCORE) & np.isfinite(spots["angle"])
    if clear.sum() < 15:
        return spots
    length, longer = np.quantile(spots["length"][clear], [0.5, 0.7])
    width = np.median(spots["width"][clear])
    if length > 1.25 * width or longer > 1.15 * length:
        return spots
    pair = clear & (np.abs(spots["length"] / length - 1.85) < 0.5) & (spots["width"] < 1.25 * width)
    # A neighbour that is already found lengthens a spot too.
    pair[np.concatenate(close_pairs(spots["x"], spots["y"], 1.8 * length))] = False
    halves = np.repeat(spots[pair], 2)
    offset = np.sqrt(halves["length"] ** 2 - length**2) / 2.8 * np.resize([1, -1], len(halves))
    halves["x"] += offset * np.cos(halves["angle"])
    halves["y"] += offset * np.sin(halves["angle"])
    halves["length"] = length
    return np.concatenate([spots[~pair], halves])


def _candidates(image: FloatArray, size: Size, sigma_px: float) -> AnyArray:
    smooth = blur(image, sigma_px)
    response = smooth - blur(smooth, 1.5 * sigma_px)
    noise = local_spread(response, sigma_px)
    wanted = blur(response > 1.5 * noise, 2 * sigma_px) > 0.02
    # Nothing but an axon keeps the response positive along a whole line.
    ridges = np.where(wanted, glow_under(response, wanted, size), 0).clip(0)
    response -= ridges + np.minimum(3 * ridges, 1.5 * noise + 0.2 * ridges)
    noise = np.sqrt(local_spread(response, sigma_px) * np.float32(spread(response) + 1e-30))
    if white := crowded_noise(image):
        noise = np.minimum(noise, np.float32(0.35 * white / sigma_px))
    light = image - haze_under(smooth, size)
    spots = find_spots(light, response, noise * border_gain(image.shape, sigma_px), size, 3.0)
    return spots[~is_axon(spots, smooth, 1.35 * spots["height"] / spots["score"], size)]


def _above_noise(scores: FloatArray, pixels: int, size: Size) -> float:
    """Return the score with the best F1, by the number of peaks that noise is expected to make."""
    scores = np.sort(scores)[::-1].astype(float)
    by_chance = pixels * 0.0635 / size.filter_px**2 * scores * np.exp(-(scores**2) / 2)
    found = np.arange(1, len(scores) + 1)
    real = found - by_chance
    # In pure noise, no excess is beyond doubt.
    sound = (by_chance < 0.005) | ((by_chance < 0.25 * found) & (real > 3 + 4 * np.sqrt(by_chance)))
    if not sound.any():
        return np.inf
    best = np.where(sound, real / (found + real[sound].max()), 0).argmax()
    return float(scores[best]) * (1 - 1e-6)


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
