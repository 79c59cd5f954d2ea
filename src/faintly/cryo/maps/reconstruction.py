"""A map from posed particles, by CTF-weighted Fourier inversion."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from faintly.core.jit import kernel
from faintly.cryo.maps.fsc import shell_correlation
from faintly.cryo.maps.projection import PADDING, interpolation_falloff
from faintly.cryo.maps.spectra import Spectra
from faintly.cryo.maps.symmetry import split_by_grid
from faintly.model.arrays import ComplexArray, FloatArray, IntArray

# Added to each weight, as a share of its shell's mean, so that barely seen voxels do not blow up.
_WEIGHT_FLOOR = 0.01
# A steeper filter would let strong shells leak into weak ones through the mask.
_LEAST_FSC = 0.15
_MASK_EDGE_PX = 3


class Maps(NamedTuple):
    """Two unfiltered half maps, their correlation by shell, and the whole set's filtered map."""

    half1: FloatArray
    half2: FloatArray
    fsc: FloatArray
    full: FloatArray


class Inversion:
    """Sums central slices of two half sets on oversampled grids, then divides by their weights."""

    def __init__(self, size: int, symmetry: FloatArray) -> None:
        self._size = size
        self._reach = PADDING * (size // 2) + 1
        side = 2 * self._reach + 1
        # Each is (z, y, x ≥ 0) by (real part, imaginary part, weight).
        self._sums = [np.zeros((side, side, self._reach + 1, 3), np.float32) for _ in range(2)]
        self._grid_symmetry, self._mates = split_by_grid(symmetry)

    def add(self, half: int, spectra: Spectra, rotations: FloatArray) -> None:
        """Insert centred particles, whose views are given as (n, 3, 3) matrices."""
        for mate in self._mates:
            axes = (PADDING * (rotations @ mate)[:, :2]).astype(np.float32)
            _insert(self._sums[half], axes, spectra.points, spectra.values, spectra.transfer)

    def finish(self) -> Maps:
        """Return the maps. The sums are used up."""
        first = self._completed(self._sums.pop(0))
        second = self._completed(self._sums.pop(0))
        unfiltered = np.zeros(self._reach + 1)
        half1, half2 = self._invert(first, unfiltered), self._invert(second, unfiltered)
        fsc = shell_correlation(half1, half2)
        first += second
        return Maps(half1, half2, fsc, self._invert(first, _noise_to_signal(fsc, self._reach)))

    def _completed(self, sums: FloatArray) -> FloatArray:
        """Add what Friedel's law and the rest of the symmetry imply."""
        sums[:, :, 0] += sums[::-1, ::-1, 0] * np.array([1, -1, 1], np.float32)
        if len(self._grid_symmetry) == 1:
            return sums
        return _symmetrised(sums, self._grid_symmetry.astype(np.intp))

    def _invert(self, sums: FloatArray, noise_to_signal: FloatArray) -> FloatArray:
        size, side = self._size, PADDING * self._size
        floor = _mean_weights(sums) * np.maximum(noise_to_signal, _WEIGHT_FLOOR)
        spectrum = _divided(sums, floor, side)
        centre = np.arange(size) - size // 2
        for axis in (0, 1):
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True).take(centre, axis)
        volume = fft.irfft(spectrum, side).take(centre, 2) / interpolation_falloff(size, side)
        return _masked(volume)


def _noise_to_signal(fsc: FloatArray, reach: int) -> FloatArray:
    """Return what the half maps' agreement implies for the whole set, on the oversampled grid."""
    smooth = np.convolve(np.pad(fsc, 2, mode="edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    agreement = np.interp(np.arange(reach + 1) / PADDING, np.arange(len(fsc)), smooth)
    agreement = np.clip(agreement, _LEAST_FSC, 1)
    return (1 - agreement) / (2 * agreement)


def _masked(volume: FloatArray) -> FloatArray:
    """Fade the corners, which not every view sees, to their mean."""
    square = (np.arange(len(volume), dtype=np.float32) - len(volume) // 2) ** 2
    beyond_px = np.sqrt(square[:, None, None] + square[:, None] + square) - len(volume) / 2
    outside = np.sin(np.pi / 2 * np.clip(beyond_px / _MASK_EDGE_PX, 0, 1)) ** 2
    return volume + outside * (np.average(volume, weights=outside) - volume)


@kernel
def _insert(
    sums: FloatArray,
    axes: FloatArray,
    points: FloatArray,
    values: ComplexArray,
    transfer: FloatArray,
) -> None:
    side, width = sums.shape[1], sums.shape[2]
    flat = sums.reshape(-1)
    one, centre = np.float32(1), np.float32(side // 2)
    for image in range(len(values)):
        right, down = axes[image, 0], axes[image, 1]
        for point in range(values.shape[1]):
            u, v, ctf = points[0, point], points[1, point], transfer[image, point]
            x = u * right[0] + v * down[0]
            sign = one if x >= 0 else -one
            x *= sign
            y = sign * (u * right[1] + v * down[1]) + centre
            z = sign * (u * right[2] + v * down[2]) + centre
            real, imaginary = (
                ctf * values[image, point].real,
                sign * ctf * values[image, point].imag,
            )
            column, row, plane = int(x), int(y), int(z)
            x, y, z = x - np.float32(column), y - np.float32(row), z - np.float32(plane)
            for dz in range(2):
                for dy in range(2):
                    line = (z if dz else one - z) * (y if dy else one - y)
                    first = 3 * (((plane + dz) * side + row + dy) * width + column)
                    for dx in range(2):
                        share, at = line * (x if dx else one - x), first + 3 * dx
                        flat[np.uintp(at)] += share * real
                        flat[np.uintp(at + 1)] += share * imaginary
                        flat[np.uintp(at + 2)] += share * ctf * ctf


@kernel
def _symmetrised(sums: FloatArray, rotations: IntArray) -> FloatArray:
    reach = sums.shape[2] - 1
    total = np.zeros_like(sums)
    for z in range(-reach, reach + 1):
        for y in range(-reach, reach + 1):
            for turn in rotations:
                for x in range(int(np.sqrt(max(reach**2 - z * z - y * y, 0))) + 1):
                    column = turn[0, 0] * x + turn[0, 1] * y + turn[0, 2] * z
                    sign = 1 if column >= 0 else -1
                    row = sign * (turn[1, 0] * x + turn[1, 1] * y + turn[1, 2] * z) + reach
                    plane = sign * (turn[2, 0] * x + turn[2, 1] * y + turn[2, 2] * z) + reach
                    for part in range(3):
                        value = sums[plane, row, sign * column, part]
                        total[z + reach, y + reach, x, part] += sign * value if part == 1 else value
    return total


@kernel
def _mean_weights(sums: FloatArray) -> FloatArray:
    reach = sums.shape[2] - 1
    total, count = np.zeros(reach + 1), np.zeros(reach + 1)
    for z in range(-reach, reach + 1):
        for y in range(-reach, reach + 1):
            for x in range(reach + 1):
                shell = int(np.sqrt(z * z + y * y + x * x) + 0.5)
                if shell <= reach:
                    total[shell] += sums[z + reach, y + reach, x, 2]
                    count[shell] += 1
    return total / count


@kernel
def _divided(sums: FloatArray, floor: FloatArray, side: int) -> ComplexArray:
    """Return the sums over their weights, laid out as the `rfftn` of a cube of `side`."""
    reach = sums.shape[2] - 1
    spectrum = np.zeros((side, side, side // 2 + 1), np.complex64)
    for z in range(1 - reach, reach):
        for y in range(1 - reach, reach):
            source, target = sums[z + reach, y + reach], spectrum[z, y]
            for x in range(reach):
                radius = np.sqrt(z * z + y * y + x * x)
                if radius < reach - 0.5 and source[x, 2] > 0:
                    weight = source[x, 2] + floor[int(radius + 0.5)]
                    target[x] = complex(source[x, 0] / weight, source[x, 1] / weight)
    return spectrum
