"""The paper's two detectors: à trous wavelets, and the spot-enhancing filter."""

import numpy as np

from faintly.live.detection.spots import Size, find_spots
from faintly.live.filters import blur, border_gain, convolve, local_spread
from faintly.model.arrays import AnyArray, FloatArray

_B3_SPLINE = np.array([1, 4, 6, 4, 1]) / 16
IUWT_THRESHOLD = 3.6
SEF_THRESHOLD = 4.5


def wavelet_planes(image: FloatArray, scales: int) -> list[FloatArray]:
    """Return the details at scales 1 to `scales`, then what is left. They add up to the image."""
    planes: list[FloatArray] = [np.asarray(image, np.float32)]
    for scale in range(scales):
        smooth = convolve(planes[-1], _B3_SPLINE, step=2**scale)
        planes[-1:] = planes[-1] - smooth, smooth
    return planes


def iuwt_spots(image: FloatArray, size: Size, threshold: float | None = None) -> AnyArray:
    """Find where the two scales nearest the objects' size both pass their threshold.

    The score is the geometric mean of the two, in noise deviations (Olivo-Marin, 2002).
    """
    threshold = threshold or IUWT_THRESHOLD
    finer = max(round(np.log2(size.filter_px) + 1.4), 1)
    *details, rest = wavelet_planes(image, finer + 1)
    product = np.ones_like(rest)
    for scale in (finer, finer + 1):
        sigma = 2.0 ** (scale - 1.5)
        noise = local_spread(details[scale - 1], sigma) * border_gain(rest.shape, sigma)
        score = details[scale - 1] / noise
        product *= np.where(score > threshold, score, 0)
    return find_spots(image - rest, np.sqrt(product), np.ones_like(rest), size, threshold)


def sef_spots(image: FloatArray, size: Size, threshold: float | None = None) -> AnyArray:
    """Find the peaks of a Laplacian of Gaussian (Sage and others, 2005)."""
    sigma = 1.2 * size.filter_px
    smooth, second, same = blur(image, sigma), np.array([-1, 2, -1]), np.array([0, 1, 0])
    response = convolve(smooth, second, same) + convolve(smooth, same, second)
    noise = local_spread(response, sigma) * border_gain(response.shape, sigma)
    light = image - blur(smooth, 4 * sigma)
    return find_spots(light, response, noise, size, threshold or SEF_THRESHOLD)
