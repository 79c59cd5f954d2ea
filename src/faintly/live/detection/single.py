"""Find the objects in one image, with no other frames to help."""

import numpy as np
from scipy import ndimage

from faintly.core.noise import level_and_spread, stride_for
from faintly.core.peaks import close_pairs, find_peaks
from faintly.live.detection.glow import haze_under, is_axon
from faintly.live.detection.null import PEAKS_PER_SIGMA2, best_cutoff, expected_by_chance
from faintly.live.detection.spots import Size, find_spots, pixel_of
from faintly.live.detection.still import STILL_THRESHOLD, find_still
from faintly.live.filters import (
    band_pass,
    blur,
    border_gain,
    convolve,
    crowded_noise,
    local_spread,
    spread,
)
from faintly.live.linking.nodes import places
from faintly.model.arrays import AnyArray, FloatArray

_FAINT_SCORE, _CLEAR_SCORE = 3.6, 5.0
_SMOOTHING = 0.12  # of the histogram of log scores
_GAP = 2.0  # the ratio of two neighbouring heights that parts spots from noise
_SHARPEST_PX = 2.6  # a narrower width is more likely the noise's doing than the lens's
_ROUND = 1.5  # the longest that a spot is, in widths


def find_in_image(image: FloatArray, size: Size, threshold: float | None = None) -> AnyArray:
    """Return the spots of an image. With no `threshold`, their own scores decide it."""
    spots = _find(image, size, threshold)
    if threshold or not len(spots):
        return spots
    # Scores take the noise to be Gaussian. What its own tail explains is dropped here.
    response = _difference_of_gaussians(image, 0.8 * size.filter_px)
    heights = ndimage.maximum_filter(response, 3)[pixel_of(spots, image.shape)]
    ranked = np.sort(heights)[::-1].astype(float)
    by_chance = expected_by_chance(find_peaks(response, threshold=0.0).score, ranked)
    # The scores know the local noise better, so they stand unless chance explains many of them.
    most = int(0.8 * len(ranked))
    if by_chance[most] > 0.5 * most + 0.005:
        return spots[heights > best_cutoff(ranked, by_chance)]
    # Or unless it explains all that lie far below the rest.
    gaps = np.flatnonzero(ranked[:-1] > _GAP * ranked[1:])
    if len(gaps) and by_chance[-1] > 0.5 * (len(ranked) - 1 - gaps[-1]):
        return spots[heights >= ranked[gaps[-1]]]
    return spots


def _difference_of_gaussians(image: FloatArray, sigma_px: float) -> FloatArray:
    response = blur(image, sigma_px)
    response -= blur(response, 1.5 * sigma_px)
    return response


def _find(image: FloatArray, size: Size, threshold: float | None) -> AnyArray:
    smooth = blur(image, 0.8 * size.filter_px)
    haze, white = haze_under(smooth, size), crowded_noise(image)
    light = image - haze
    spots = _candidates(image, light, white, size, 0.8 * size.filter_px)
    glow = _glow_among(spots, smooth - haze, size)
    if (
        size.length_px > _ROUND * max(size.width_px, _SHARPEST_PX)
        or len(glow) > 0.3 * (spots["score"] > _FAINT_SCORE).sum()
    ):
        return find_still(image, _pixel_noise(image, smooth), size, threshold or STILL_THRESHOLD)
    clear = spots["score"][spots["score"] > _CLEAR_SCORE]
    sharp = len(clear) and np.quantile(clear, 0.7) > 3.5 * _CLEAR_SCORE
    if sharp:
        # With signal to spare, a sharper filter parts close neighbours.
        spots = _candidates(image, light, white, size, 0.5 * size.filter_px)
    if threshold is None:
        threshold = max(_above_noise(spots["score"], image.size, size), _valley(spots["score"]))
    spots = _join_rods(spots[spots["score"] > threshold], light, size)
    # The texture of a cell can pass for an axon beside a faint spot, but not beside a bright one.
    junctions = _glow_among(spots[spots["score"] > 2 * _CLEAR_SCORE], smooth - haze, size)
    spots = spots[~np.isin(places(spots), places(junctions))]
    return spots if sharp else _split_pairs(spots)


def _pixel_noise(image: FloatArray, smooth: FloatArray) -> FloatArray:
    """Map the noise as a camera makes it: a variance that grows in line with the light."""
    second = np.array([1, -2, 1]) / np.sqrt(6)
    step = stride_for(image, 100_000)
    level, fine = (part[::step, ::step].ravel() for part in (smooth, convolve(image, second)))
    edges = (len(level) * np.array([0.2, 0.5, 0.8, 0.9, 0.96])).astype(int)
    groups = np.split(np.argsort(level), edges)
    levels = np.array([level[group].mean() for group in groups], float)
    variances = np.array([level_and_spread(fine[group])[1] ** 2 for group in groups])
    away = levels - levels.mean()
    gain = max(away @ variances / (away @ away + 1e-30), 0)
    variance = np.float32(variances.mean()) + np.float32(gain) * (
        smooth - np.float32(levels.mean())
    )
    return np.sqrt(np.maximum(variance, np.float32(max(variances.min(), 1e-30))))


def _join_rods(spots: AnyArray, light: FloatArray, size: Size) -> AnyArray:
    """Replace the peaks along a rod by the rod, which a wider surround shows as one plateau."""
    response = band_pass(light, size.sigma_px)
    noise = np.full_like(response, max(spread(response), 1e-30))
    rods = find_spots(light, response, noise, size, 2 * _CLEAR_SCORE)
    rods = rods[(rods["length"] > 5 * size.width_px) & (rods["length"] > 4.5 * rods["width"])]
    offset = (places(spots)[:, None] - places(rods)) * np.exp(-1j * rods["angle"])
    on = (np.abs(offset.real) < 0.55 * rods["length"]) & (np.abs(offset.imag) < 0.5 * rods["width"])
    return np.concatenate([spots[~on.any(axis=1)], rods[on.any(axis=0)]])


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


def _candidates(
    image: FloatArray, light: FloatArray, white: float | None, size: Size, sigma_px: float
) -> AnyArray:
    """Return the peaks of a difference of Gaussians. `white` is a crowded image's pixel noise."""
    response = _difference_of_gaussians(image, sigma_px)
    # The local spread follows the texture of cells, but the spots themselves raise it.
    noise = np.sqrt(local_spread(response, sigma_px) * np.float32(spread(response) + 1e-30))
    if white:
        noise = np.minimum(noise, np.float32(0.35 * white / sigma_px))
    return find_spots(light, response, noise * border_gain(image.shape, sigma_px), size, 3.0)


def _glow_among(spots: AnyArray, smooth: FloatArray, size: Size) -> AnyArray:
    """Return the peaks that are only axon."""
    spots = spots[spots["score"] > _FAINT_SCORE]
    return spots[is_axon(spots, smooth, 1.35 * spots["height"] / spots["score"], size)]


def _above_noise(scores: FloatArray, pixels: int, size: Size) -> float:
    """Return the score with the best F1, by the number of peaks that noise is expected to make."""
    scores = np.sort(scores)[::-1].astype(float)
    by_chance = pixels * PEAKS_PER_SIGMA2 / size.filter_px**2 * scores * np.exp(-(scores**2) / 2)
    return best_cutoff(scores, by_chance)


def _valley(scores: FloatArray) -> float:
    """Return the score that parts many like spots from a commoner, fainter texture, or else 0."""
    if len(scores) < 50:
        return 0.0
    logs = np.log(scores)
    grid = np.linspace(np.log(_CLEAR_SCORE), logs.max(), 100)
    density = np.exp(-0.5 * ((grid[:, None] - logs) / _SMOOTHING) ** 2).sum(axis=1)
    beyond = np.maximum.accumulate(density[::-1])[::-1]
    # The dip must be deep, and the faint side must be a tail of the noise and not a second hump.
    depth = np.where(density <= density[0], (beyond - density) / np.sqrt(beyond + density + 1), 0)
    depth[(density > 0.4 * beyond) | (density[0] < beyond)] = 0
    # Smoothing spreads the steep faint side further than the other, by about its own width.
    return float(np.exp(grid[depth.argmax()] - _SMOOTHING)) if depth.max() > 3 else 0.0
