"""Roseman's locally normalised correlation, with templates searched over rotations."""

import numpy as np
from scipy import fft

from faintly.core.noise import median
from faintly.cryo.correlation import transform
from faintly.cryo.ctf import ctf_filter
from faintly.cryo.harmonics import Basis
from faintly.cryo.shrink import WORKING_DIAMETER_PX, sparse_sample
from faintly.model.arrays import BoolArray, FloatArray
from faintly.model.micrograph import Ctf

_DISK = Basis(0.62, 12)
_ANGLES_RAD = np.arange(24) * 2 * np.pi / 24
_KEPT_POWER = 0.99
_PIXELS_AT_ONCE = 512


def local_correlation(image: FloatArray, templates: FloatArray, mask: BoolArray) -> FloatArray:
    """Return at each pixel the best Pearson correlation, under `mask`, with any of `templates`.

    Rotated templates are mixtures of far fewer images, so only those are transformed.
    """
    axes, mixtures = _principal_axes(templates, mask)
    transformed = transform(image, reach_px=len(mask) // 2)
    maps = np.array([transformed.correlated(axis) for axis in axes]).reshape(len(axes), -1)
    best = np.concatenate([
        (mixtures @ maps[:, start : start + _PIXELS_AT_ONCE]).max(axis=0)
        for start in range(0, image.size, _PIXELS_AT_ONCE)
    ])  # fmt: skip
    disk = mask.astype(np.float32)
    scatter = transform(np.square(image), reach_px=len(mask) // 2).correlated(disk)
    scatter -= np.square(transformed.correlated(disk)) / disk.sum()
    # Without a floor, a flat region would match anything.
    floor = max(median(sparse_sample(scatter)) / 2, float(scatter.max()) / 1e3, 1e-12)
    return best.reshape(image.shape) / np.sqrt(np.maximum(scatter, floor))


def _principal_axes(templates: FloatArray, mask: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return a few images, and the mixtures of them that make each template, standardised."""
    values = templates[:, mask] - templates[:, mask].mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-20
    power, directions = np.linalg.eigh(values.T @ values)
    directions = directions[:, np.cumsum(power) >= (1 - _KEPT_POWER) * power.sum()]
    axes = np.zeros((directions.shape[1], *mask.shape), np.float32)
    axes[:, mask] = directions.T
    return axes, values @ directions


def match_templates(image: FloatArray, templates: FloatArray, diameter_px: float) -> FloatArray:
    """Search an image for templates drawn at the working diameter, at every rotation."""
    turned = _DISK.expand(templates, WORKING_DIAMETER_PX) @ _DISK.turns(_ANGLES_RAD)
    drawn = _DISK.draw(turned.reshape(-1, turned.shape[-1]), diameter_px)
    return local_correlation(image, drawn, np.abs(_DISK.images(diameter_px)[0]) > 1e-4)


def seen_through(templates: FloatArray, ctf: Ctf, diameter_a: float) -> FloatArray:
    """Apply a CTF to templates, without its astigmatism, as they are yet to be rotated."""
    shape = (2 * templates.shape[-1],) * 2
    round_ctf = Ctf(
        ctf.defocus_a,
        ctf.defocus_a,
        0,
        ctf.voltage_kv,
        ctf.cs_mm,
        ctf.amplitude_contrast,
        ctf.phase_shift_deg,
    )
    gain = ctf_filter(round_ctf, shape, diameter_a / WORKING_DIAMETER_PX)
    return fft.irfft2(fft.rfft2(templates, shape) * gain, shape)[
        :, : shape[0] // 2, : shape[1] // 2
    ]
