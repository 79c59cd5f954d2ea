"""Place each particle in a learnt class, and add it to that class's average at full size."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.special import expit

from faintly.cryo.classes.expectation import Rotations
from faintly.cryo.classes.filtering import (
    BASIS,
    LARGEST_AVERAGE_PX,
    Spectra,
    Survey,
    Windows,
    ring_means,
    rings,
    spectra_of,
    whitened,
)
from faintly.cryo.classes.learning import FOLDS, References
from faintly.cryo.classes.matching import COARSE, FINE, WIDE, Fit, Matcher, in_blocks
from faintly.cryo.maps.fsc import crossing_shell
from faintly.cryo.windows import radii
from faintly.model.arrays import FloatArray, IntArray
from faintly.model.classes import Alignment
from faintly.model.particles import Particles

_FINEST = Rotations(BASIS.orders, 180)
_FRC_THRESHOLD = 0.143
# Of a full CTF's power. Without it, the lowest frequencies of a class would drown the rest.
_WIENER_FLOOR = 0.03


@dataclass(frozen=True, eq=False)
class HalfSums:
    """Each half's aligned `images` times their CTF, (2, k, size, size), and its square by ring."""

    images: FloatArray
    transfer_power: FloatArray

    @classmethod
    def empty(cls, count: int, box_px: int) -> "HalfSums":
        size = min(box_px, LARGEST_AVERAGE_PX)
        return cls(np.zeros((2, count, size, size)), np.zeros((2, count, rings(size).max() + 1)))


def align(
    particles: Particles, fold: IntArray, found: Survey, references: References
) -> tuple[Alignment, HalfSums]:
    """Choose each particle's class by all the others, and its pose by its own half alone."""
    result = Alignment.empty(len(fold))
    sums = HalfSums.empty(references.shares.shape[1] + 1, particles.box_px)
    for index in range(FOLDS):
        classes, shares = references.classes[index], references.shares[index]
        matchers = [Matcher(search, classes, shares) for search in (WIDE, COARSE, FINE)]
        for rows in in_blocks(np.flatnonzero(fold == index)):
            spectra, fit = spectra_of(particles, rows), Fit.unknown(len(rows))
            windows, scale = whitened(spectra, found)
            for matcher in matchers:
                fit, posterior, _ = matcher.match(windows, fit)
            best, odds = fit.member_of, fit.log_odds - references.least_log_odds
            psi_rad, centre_px = _poses(windows, fit.centre_px, references.own_half[index][best])
            noise = odds <= 0
            best[noise], psi_rad[noise], centre_px[noise] = len(shares), 0, 0
            origin_boxes = -centre_px[:, ::-1] / found.box_px
            _add(sums, index % 2, best, spectra, scale, psi_rad, origin_boxes)
            result.member_of[rows], result.psi_deg[rows] = best, np.degrees(psi_rad)
            result.origin_px[rows] = particles.shifts_px[rows] + origin_boxes * particles.box_px
            among_classes = np.where(noise, 1, posterior.by_class.max(axis=1))
            result.probability[rows] = expit(np.abs(odds)) * among_classes
    return result, HalfSums(sums.images.astype(np.float32), sums.transfer_power)


def _poses(
    windows: Windows, centre_px: IntArray, classes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each window's psi against its own class, and its centre between pixels."""
    coefficients, places_px = FINE.expand(windows, centre_px)
    fit = _FINEST.products(coefficients, classes) + FINE.log_priors(places_px)[..., None]
    angle = fit.max(axis=1).argmax(axis=1)
    grid = fit[np.arange(len(fit)), :, angle].reshape(-1, 3, 3)
    # The top of a parabola through the best of each row, and of each column.
    low, middle, high = np.stack([grid.max(axis=2), grid.max(axis=1)], axis=1).transpose(2, 0, 1)
    between = np.clip((high - low) / 2 / np.maximum(2 * middle - low - high, 1e-6), -1, 1)
    psi_rad = (np.pi - _FINEST.angles_rad[angle]) % (2 * np.pi) - np.pi
    return psi_rad, places_px.mean(axis=1) + between


def _add(
    sums: HalfSums,
    half: int,
    member_of: IntArray,
    spectra: Spectra,
    scale: FloatArray,
    psi_rad: FloatArray,
    origin_boxes: FloatArray,
) -> None:
    size = spectra.values.shape[1]
    weighted = spectra.values * (spectra.transfer * scale[:, None, None])
    images = fft.fftshift(fft.irfft2(weighted, (size, size)), (1, 2))
    # Shifting as it turns spreads the error of interpolation, which both halves would else share.
    middle = np.full(2, size // 2)
    centres = middle - size * origin_boxes[:, ::-1]
    for image, index, psi, centre in zip(images, member_of, psi_rad, centres, strict=True):
        turn = np.array([[np.cos(psi), -np.sin(psi)], [np.sin(psi), np.cos(psi)]])
        sums.images[half, index] += ndimage.affine_transform(
            image, turn, centre - turn @ middle, order=1
        )
    np.add.at(sums.transfer_power[half], member_of, ring_means(spectra.transfer**2))


def averages_of(sums: HalfSums, count: IntArray, found: Survey) -> tuple[FloatArray, FloatArray]:
    """Return the CTF-corrected averages, filtered to their halves' resolution, and that in px."""
    size = sums.images.shape[-1]
    # Whitened first, or the mask would spread strong, low frequencies over the empty high ones.
    halves = fft.irfft2(fft.rfft2(sums.images) * found.gain[rings(size)], (size, size))
    curves = _ring_correlations(halves * _soft_disk(size, BASIS.radius * found.diameter_boxes))
    shells = np.array(
        [crossing_shell(c[: size // 2 + 1], _FRC_THRESHOLD) or np.nan for c in curves]
    )
    # Nothing is filtered so hard that the user cannot see what it is.
    cutoff = np.fmax(shells, 6 / found.diameter_boxes)[:, None]
    low_pass = 1 / (1 + (np.arange(curves.shape[1]) / cutoff) ** 8)
    gain = low_pass / (
        sums.transfer_power.sum(axis=0) + _WIENER_FLOOR * np.maximum(count, 1)[:, None]
    )
    spectra = fft.rfft2(sums.images.sum(axis=0)) * gain[:, rings(size)]
    averages = fft.irfft2(spectra, (size, size)) * _soft_disk(size, 0.47)
    return averages.astype(np.float32), size / shells


def _ring_correlations(halves: FloatArray) -> FloatArray:
    """Return each class's curve. A ring has few values, so each is pooled with its neighbours."""
    first, second = fft.rfft2(halves)
    shared, power_a, power_b = (
        ring_means((a * b.conj()).real)
        for a, b in ((first, second), (first, first), (second, second))
    )
    scale = np.sqrt(power_a * power_b)
    curves = np.divide(shared, scale, out=np.zeros_like(scale), where=scale > 0)
    return ndimage.gaussian_filter1d(curves, 1.0, mode="nearest")


def _soft_disk(size: int, radius_boxes: float) -> FloatArray:
    inside = np.clip(0.5 + (min(radius_boxes, 0.46) - radii(size) / size) / 0.08, 0, 1)
    return np.sin(np.pi / 2 * inside) ** 2
