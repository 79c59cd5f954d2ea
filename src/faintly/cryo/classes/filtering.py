"""From particle images to the small, whitened windows that are classified."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from faintly.cryo.classes.harmonics import Basis
from faintly.cryo.ctf import ctf_filter
from faintly.cryo.resampling import low_frequencies
from faintly.cryo.windows import radii
from faintly.model.arrays import ComplexArray, FloatArray, IntArray
from faintly.model.particles import Particles

# Alignment uses detail down to a tenth of the diameter. Its cost grows as the fourth power of that.
BASIS = Basis(radius=0.6, highest_order=30, cycles_per_diameter=10.0)
DIAMETER_PX = 25  # in the windows
REACH_PX = 8  # the largest shift, in the windows
LARGEST_AVERAGE_PX = 128
_WINDOW_PX = 2 * (int(BASIS.radius * DIAMETER_PX) + REACH_PX) + 1
# Of the mean power: keeps the frequencies that a low-pass filter has emptied from being raised.
_POWER_FLOOR = 0.05
# In boxes. Boxes are cut 1.2 to 3 times as wide as their particle, and commonly 1.6 times.
_USUAL = 0.62
_DENSITY_SIGMAS = 4.0


@dataclass(frozen=True, eq=False)
class Spectra:
    """Particles' centred `rfft2` transforms and their CTFs, both (n, size, size // 2 + 1)."""

    values: ComplexArray
    transfer: FloatArray


@dataclass(frozen=True, eq=False)
class Survey:
    """What a sample says of all the particles.

    `gain` whitens each ring of their transforms, to a `power` of 1 unless the ring is empty, and
    `transfer` is the CTF's root mean square there. `sign` is -1 for dark particles, and
    `has_density` tells whether the mean image shows anything.
    """

    diameter_boxes: float
    sign: float
    has_density: bool
    gain: FloatArray
    power: FloatArray
    transfer: FloatArray

    @property
    def box_px(self) -> int:
        """The box's width in the windows' pixels."""
        return round(DIAMETER_PX / self.diameter_boxes)


@dataclass(frozen=True, eq=False)
class Windows:
    """Whitened windows, times their CTF relative to the usual, and its square at each `BASIS` term.

    Classes are thus learnt as the usual CTF shows them. The rest of a CTF varies slowly enough
    with frequency to act on each term alone.
    """

    pixels: FloatArray
    transfer_power: FloatArray

    @classmethod
    def joined(cls, blocks: Iterable["Windows"]) -> "Windows":
        return cls(
            *map(np.concatenate, zip(*(vars(each).values() for each in blocks), strict=True))
        )

    def __getitem__(self, rows: IntArray) -> "Windows":
        return Windows(self.pixels[rows], self.transfer_power[rows])

    def about(self, centre_px: IntArray, size: int) -> FloatArray:
        """Return the (n, size, size) parts around points (n, 2), down and right of the middle."""
        top, left = (centre_px + _WINDOW_PX // 2 - size // 2).T
        every = sliding_window_view(self.pixels, (size, size), (1, 2))
        return every[np.arange(len(top)), top, left]


@lru_cache(maxsize=4)
def rings(size: int) -> IntArray:
    """Return the ring of each `rfft2` frequency. The corners count as one, beyond the last."""
    cycles = np.hypot(fft.fftfreq(size, 1 / size)[:, None], fft.rfftfreq(size, 1 / size))
    return np.minimum(np.rint(cycles), size // 2 + 1).astype(np.intp)


def ring_means(values: FloatArray) -> FloatArray:
    """Average (..., size, size // 2 + 1) values over each ring."""
    ring = rings(values.shape[-2]).ravel()
    members = (ring[:, None] == np.arange(ring.max() + 1)).astype(np.float32)
    return values.reshape(*values.shape[:-2], -1) @ (members / members.sum(axis=0))


def shifting(origin_px: FloatArray, size: int, box_px: int) -> ComplexArray:
    """Return the factors that move (n, size, size // 2 + 1) transforms by x and y in the box."""
    down = np.r_[: size // 2 + 1, -((size - 1) // 2) : 0]
    x, y = (-2j * np.pi * origin_px / box_px).astype(np.complex64).T[..., None, None]
    return np.exp(y * down[:, None].astype(np.float32)) * np.exp(
        x * np.abs(down[: size // 2 + 1]).astype(np.float32)
    )


def spectra_of(particles: Particles, rows: IntArray) -> Spectra:
    """Read particles, shrunk if they are large, with each one's centre moved to pixel [0, 0]."""
    box_px = particles.box_px
    size = min(box_px, LARGEST_AVERAGE_PX)
    values = low_frequencies(particles.read(rows), size, 2)
    values *= shifting(particles.shifts_px[rows] - box_px // 2, size, box_px)
    values[:, 0, 0] = 0
    ctfs = [particles.ctfs[row] for row in rows]
    pixel_size_a = (particles.pixel_size_a or 1) * box_px / size
    filters = {
        ctf: ctf_filter(ctf, (size, size), pixel_size_a) if ctf else np.ones(values.shape[1:])
        for ctf in set(ctfs)
    }
    transfer = np.array([filters[ctf] for ctf in ctfs], np.float32)
    return Spectra(values, np.abs(transfer) if particles.phase_flipped else transfer)


def survey(particles: Particles, rows: IntArray, diameter_boxes: float | None) -> Survey:
    """Measure a sample's power, CTF and contrast, and its diameter unless that is given."""
    spectra = spectra_of(particles, rows)
    power = ring_means(np.abs(spectra.values) ** 2)
    level = power.mean(axis=1, keepdims=True) + np.float32(1e-30)
    power = (power / level).mean(axis=0)
    gain = (power + _POWER_FLOOR * np.median(power[: len(power) // 2]) + 1e-30) ** -0.5
    transfer = np.sqrt(ring_means(spectra.transfer**2).mean(axis=0) + 1e-4)
    flipped = spectra.values * np.sign(spectra.transfer) / np.sqrt(level[..., None])
    sign, measured = _sign_and_diameter(flipped)
    return Survey(
        diameter_boxes or measured, sign or 1.0, sign != 0, gain, power * gain**2, transfer
    )


def _sign_and_diameter(spectra: ComplexArray) -> tuple[float, float]:
    """Find where the mean image's density gives way to its halo. With no density, the sign is 0."""
    size = spectra.shape[1]
    images = fft.fftshift(fft.irfft2(spectra, (size, size)), (1, 2))
    ring = np.rint(radii(size)).astype(np.intp).ravel()
    members = (ring[:, None] <= np.arange(size // 2)).astype(np.float32)
    within = images.reshape(len(images), -1) @ members
    mass = ndimage.gaussian_filter1d(within.mean(axis=0), size / 64)
    edge = int(np.abs(mass).argmax())
    if abs(mass[edge]) <= _DENSITY_SIGMAS * within[:, edge].std() / np.sqrt(len(images)):
        return 0.0, _USUAL
    # The mean of long particles ends early, and that of balls late: meet the usual half way.
    return float(np.sign(mass[edge])), float(np.sqrt(_USUAL * 2.4 * (edge + 0.5) / size))


def whitened(spectra: Spectra, found: Survey) -> tuple[Windows, FloatArray]:
    """Return the windows, and the factor that brought each one's noise to 1."""
    box_px = found.box_px
    reach = (min(box_px, spectra.values.shape[1]) - 1) // 2
    rows = np.r_[: reach + 1, -reach:0]
    ring = rings(spectra.values.shape[1])[rows, : reach + 1]
    values = spectra.values[:, rows, : reach + 1] * (found.sign * found.gain[ring])
    relative = spectra.transfer[:, rows, : reach + 1] / found.transfer[ring]
    cycles = BASIS.frequencies / found.diameter_boxes
    used = (ring > 0) & (ring <= cycles.max())
    spread = np.sqrt(
        (np.abs(values[:, used]) ** 2).sum(axis=1) / (found.power[ring[used]].sum() + 1e-30)
    )
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    padded = np.zeros((len(values), box_px, box_px // 2 + 1), np.complex64)
    padded[:, rows, : reach + 1] = values * (relative * scale[:, None, None])
    # The box repeats beyond its edge, which only the largest shifts of the widest particles reach.
    middle = (np.arange(_WINDOW_PX) - _WINDOW_PX // 2) % box_px
    pixels = fft.irfft2(padded, (box_px, box_px), norm="ortho")[:, middle[:, None], middle]
    nearest = np.minimum(np.rint(cycles), reach).astype(np.intp)
    return Windows(pixels, ring_means(relative**2)[:, nearest]), scale
