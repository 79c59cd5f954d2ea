"""Recordings of the same light through the cameras and programs that real movies pass."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage


def _blur(frames, sigma):
    return ndimage.gaussian_filter(frames.astype(np.float32), (0, sigma, sigma))


def _deconvolved(light, rng):
    counts = rng.poisson(light + 40).astype(np.float32)
    sharp = _blur(counts, 1.2)
    for _ in range(10):
        sharp *= _blur(counts / _blur(sharp, 1.2), 1.2)
    return sharp


def _compressed(light, rng):
    frames = []
    for frame in rng.poisson(light + 30).clip(0, 255).astype(np.uint8):
        file = io.BytesIO()
        Image.fromarray(frame).save(file, "JPEG", quality=25)
        frames.append(np.array(Image.open(file)))
    return np.array(frames)


def _amplified(light, rng):
    return 100 + rng.gamma(rng.poisson(0.3 + light / 12), 60) + rng.normal(0, 6, light.shape)


def _scientific_cmos(light, rng):
    own, columns = rng.lognormal(1, 0.6, light.shape[1:]), rng.normal(0, 2, light.shape[2])
    return rng.poisson(light + 10) + own * rng.normal(size=light.shape) + columns


NOISES = {
    "photons": lambda light, rng: rng.poisson(light + 50),
    "single photons": lambda light, rng: rng.poisson(0.05 + light / 20),
    "EMCCD": _amplified,
    "sCMOS": _scientific_cmos,
    "deconvolved": _deconvolved,
    "denoised": lambda light, rng: _blur(
        ndimage.median_filter(rng.poisson(light + 50), (1, 3, 3)), 1
    ),
    "averaged": lambda light, rng: ndimage.uniform_filter1d(
        _blur(rng.poisson(light + 50), 0.8), 3, 0
    ),
    "compressed": _compressed,
    "subtracted": lambda light, rng: (rng.poisson(light + 50) - 56).clip(0),
    "scanned": lambda light, rng: rng.poisson(light + 50) + rng.normal(0, 4, (*light.shape[:2], 1)),
    "stretched": lambda light, rng: (_blur(rng.poisson(light + 50), 1) - 46).clip(0) ** 2,
}
