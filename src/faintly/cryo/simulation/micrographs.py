"""Simulated micrographs, with the truth about their particles and their junk.

The specimen is drawn on a coarse canvas, since it has no fine detail. The microscope and the noise
are then applied at full size, in one Fourier transform.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from faintly.core.fourier import frequencies
from faintly.core.peaks import spaced
from faintly.cryo.ctf import ctf_filter
from faintly.cryo.maps.projection import Projector, even_views, random_views
from faintly.errors import InputError, UsageError
from faintly.model.arrays import BoolArray, ComplexArray, FloatArray
from faintly.model.micrograph import Ctf

_CANVAS_DIAMETER_PX = 40
_USUAL_DIAMETER_A = 200.0
_SNR_AT_UNIT_CONTRAST = 16.0
_DENSEST_PACKING = 0.45  # of disks dropped at random, within a few tries each
_MEAN_COUNTS = 30.0
# Centre (x, y, z) and radius of each lobe, in particle radii. No plane or axis is a symmetry.
_LOBES = (
    (-0.25, 0.05, 0.0, 0.58),
    (0.45, -0.1, 0.1, 0.45),
    (0.2, 0.55, -0.15, 0.32),
    (-0.4, -0.5, 0.3, 0.3),
    (-0.72, 0.25, -0.2, 0.22),
    (0.1, 0.1, 0.6, 0.26),
    (0.3, -0.35, -0.48, 0.27),
)


@dataclass(frozen=True, eq=False)
class SimulatedMicrograph:
    """A (y, x) float32 image with dark particles, and what is in it."""

    pixels: FloatArray
    ctf: Ctf
    x: FloatArray
    y: FloatArray
    angles_deg: FloatArray
    junk: BoolArray


def built_in_shape(size: int = 48) -> FloatArray:
    """Return a lumpy, handed (z, y, x) map whose longest diameter is five sixths of its box."""
    z, y, x = (np.indices((size,) * 3) - size // 2) / (size * 5 / 12)
    depth = [r - np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) for a, b, c, r in _LOBES]
    body = np.clip(0.5 + 8 * np.max(depth, axis=0), 0, 1)
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=body.shape), size / 40)
    return (body * np.clip(1 + 0.5 * grain / grain.std(), 0, None)).astype(np.float32)


def diameter_in_voxels(volume: FloatArray) -> float:
    """Return the width of the centred ball that holds nearly all of a map's dense part."""
    dense = np.argwhere(volume > 0.25 * np.quantile(volume, 0.999)) - len(volume) // 2
    if len(dense) < 8:
        raise InputError("The map is blank, or its particle is not brighter than its background.")
    return 2 * float(np.quantile(np.linalg.norm(dense, axis=1), 0.995))


@dataclass(frozen=True, eq=False)
class Specimen:
    """A recipe for micrographs. Each one depends only on the recipe and its index.

    `volume` (the built-in shape by default) is scaled to `diameter_px`. With no `pixel_size_a` it
    is 200 Å across. At a `contrast` of 1 and 2 µm of defocus, an ideal detector sees a particle at
    16 deviations: 2 is plain and 0.5 barely visible. `crowding` is the share of the ice that the
    particles' disks cover. Successive micrographs take the `defocus_um` in turn.
    """

    shape: tuple[int, int] = (1024, 1024)
    diameter_px: float = 64.0
    pixel_size_a: float | None = None
    volume: FloatArray | None = None
    contrast: float = 1.0
    crowding: float = 0.25
    defocus_um: tuple[float, ...] = (2.0, 1.2, 3.0, 0.8, 2.5, 1.6)
    seed: int = 0

    def __post_init__(self) -> None:
        if not 8 <= self.diameter_px <= min(self.shape) / 2:
            raise UsageError(
                f"A diameter of {self.diameter_px:g} px does not suit a {self.shape[1]} x "
                f"{self.shape[0]} px image: it must be from 8 px to half the shorter side."
            )
        if not (0 <= self.crowding <= 0.8 and 0 <= self.contrast < np.inf):
            raise UsageError("Crowding must be from 0 to 0.8, and contrast 0 or more.")

    @property
    def pixel_a(self) -> float:
        return self.pixel_size_a or _USUAL_DIAMETER_A / self.diameter_px

    def micrograph(
        self, index: int = 0, *, ice_blobs: int = 0, carbon: bool = False, empty: bool = False
    ) -> SimulatedMicrograph:
        """Return micrograph number `index`, with the junk asked for. `empty` has no particles."""
        rng = np.random.default_rng([self.seed, index])
        defocus_a, astigmatism = 1e4 * self.defocus_um[index % len(self.defocus_um)], 0.02
        ctf = Ctf(defocus_a * (1 + astigmatism), defocus_a * (1 - astigmatism), rng.uniform(0, 180))
        canvas = np.zeros(self._canvas_shape, np.float32)
        for _ in range(ice_blobs):
            canvas += self._ice_blob(rng)
        if carbon:
            canvas += self._carbon(rng)
        junk = canvas != 0
        x, y = self._positions(rng, junk, 0 if empty else self.crowding)
        angles_deg = random_views(len(x), rng)
        canvas *= self._density
        self._draw_particles(canvas, x, y, angles_deg)
        rows, columns = (
            np.rint(np.arange(size) / step).astype(int)
            for size, step in zip(self.shape, self._steps_px, strict=True)
        )
        image = self._image(canvas, ctf, rng)
        return SimulatedMicrograph(image, ctf, x, y, angles_deg, junk[rows][:, columns])

    @cached_property
    def _padded_shape(self) -> tuple[int, int]:
        """The image and a margin, which keeps one edge from wrapping round to the other."""
        height, width = (fft.next_fast_len(s + int(self.diameter_px), True) for s in self.shape)
        return height, width

    @cached_property
    def _step_px(self) -> float:
        return max(1.0, self.diameter_px / max(_CANVAS_DIAMETER_PX, self._diameter_voxels))

    @cached_property
    def _canvas_shape(self) -> tuple[int, int]:
        height, width = (round(size / self._step_px) for size in self._padded_shape)
        return height, width

    @cached_property
    def _steps_px(self) -> FloatArray:
        return np.divide(self._padded_shape, self._canvas_shape)

    @cached_property
    def _volume(self) -> FloatArray:
        return built_in_shape() if self.volume is None else self.volume

    @cached_property
    def _diameter_voxels(self) -> float:
        return diameter_in_voxels(self._volume)

    @cached_property
    def _projector(self) -> Projector:
        return Projector(self._volume)

    @cached_property
    def _box(self) -> int:
        return fft.next_fast_len(int(len(self._volume) / self._voxels_per_px) + 2, True)

    @cached_property
    def _voxels_per_px(self) -> float:
        return self._diameter_voxels * self._step_px / self.diameter_px

    def _slices(self, angles_deg: FloatArray) -> ComplexArray:
        return self._projector.slices(angles_deg, self._box, self._voxels_per_px)

    @cached_property
    def _gain(self) -> float:
        """What to multiply projections by for unit contrast, judged up to 8 cycles a diameter."""
        shape = (self._box, self._box)
        transfer = ctf_filter(Ctf(2e4, 2e4), shape, self.pixel_a * self._step_px)
        cycles_per_px = frequencies(shape) / self._step_px
        power = np.mean(np.abs(self._slices(even_views(60)) * transfer) ** 2, axis=0)
        power *= (cycles_per_px > 0) & (cycles_per_px < 8 / self.diameter_px)
        ratio = power / self._noise_power(cycles_per_px, transfer)
        energy = (2 * ratio.sum() - ratio[:, 0].sum()) * (self._step_px / self._box) ** 2
        return _SNR_AT_UNIT_CONTRAST / float(np.sqrt(energy))

    @cached_property
    def _density(self) -> float:
        """A particle's mean thickness over its disk at unit contrast: the unit that junk is in."""
        mass = float(self._volume.clip(0).sum())
        return self._gain * mass / (np.pi / 4 * self._diameter_voxels**2)

    def _noise_power(self, cycles_per_px: FloatArray, transfer: FloatArray) -> FloatArray:
        """Shot noise blurred by the detector, grain of the ice with Thon rings, and uneven ice."""
        cycles2 = cycles_per_px**2
        shot = 1 / (1 + 4 * cycles2)
        grain = transfer**2 / (1 + cycles2 * np.float32((12 / self.pixel_a) ** 2))
        uneven = 1 / (0.004 + cycles2 * np.float32((2.5 * self.diameter_px) ** 2))
        return shot + 0.8 * grain + uneven + 0.3 * uneven**2

    def _positions(
        self, rng: np.random.Generator, junk: BoolArray, crowding: float
    ) -> tuple[FloatArray, FloatArray]:
        """Drop particles at random, wholly inside the image and clear of junk and each other."""
        radius = self.diameter_px / 2
        height, width = (size - 1 - 2 * radius for size in self.shape)
        count = round(crowding * height * width / (np.pi * radius**2))
        x, y = radius + rng.random((2, 20 * count)) * [[width], [height]]
        squeeze = np.sqrt(_DENSEST_PACKING / max(crowding, _DENSEST_PACKING))
        chosen = np.flatnonzero(spaced(x, y, 2 * radius * squeeze))[:count]
        x, y = x[chosen], y[chosen]
        if not junk.any():
            return x, y
        rows, columns = np.rint([y, x] / self._steps_px[:, None]).astype(int)
        clear = ndimage.distance_transform_edt(~junk)[rows, columns] > radius / self._step_px
        return x[clear], y[clear]

    def _draw_particles(
        self, canvas: FloatArray, x: FloatArray, y: FloatArray, angles_deg: FloatArray
    ) -> None:
        box, gain = self._box, self.contrast * self._gain
        offsets = np.fft.fftfreq(box, 1 / box).round().astype(int)
        for centre, angles in zip(np.c_[y, x] / self._steps_px, angles_deg, strict=True):
            pixel = np.rint(centre).astype(int)
            moved = ndimage.fourier_shift(self._slices(angles)[0], centre - pixel, n=box)
            rows, columns = (pixel[:, None] + offsets) % np.array(canvas.shape)[:, None]
            canvas[np.ix_(rows, columns)] += gain * fft.irfft2(moved, (box, box))

    def _from(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each canvas pixel's (y, x) in diameters from a point given in image pixels."""
        y, x = (
            # The far half of the margin stands for the pixels before the first.
            ((np.arange(count) * step + (padded - size) / 2) % padded - (padded - size) / 2 - at)
            / self.diameter_px
            for count, step, padded, size, at in zip(
                self._canvas_shape,
                self._steps_px,
                self._padded_shape,
                self.shape,
                point,
                strict=True,
            )
        )
        return y[:, None].astype(np.float32), x.astype(np.float32)

    def _ice_blob(self, rng: np.random.Generator) -> FloatArray:
        """Return the thickness of a clump of balls, from under a particle's size to several."""
        centre, radius = rng.random(2) * self.shape, np.exp(rng.uniform(-0.9, 0.5))
        y, x = self._from(centre)
        thickness = np.zeros(self._canvas_shape, np.float32)
        for down, right in rng.normal(0, 0.5 * radius, (4, 2)).tolist():
            ball2 = float(radius * rng.uniform(0.5, 1)) ** 2 - (y - down) ** 2 - (x - right) ** 2
            np.maximum(thickness, np.sqrt(np.maximum(ball2, 0)), out=thickness)
        return 7 * thickness

    def _carbon(self, rng: np.random.Generator) -> FloatArray:
        """Return the thickness of grainy film beyond the ragged, raised rim of a large hole."""
        angle, side = rng.uniform(0, 2 * np.pi), min(self.shape)
        outward = np.array([np.sin(angle), np.cos(angle)])
        reach = np.abs(outward) @ self.shape / 2
        y, x = self._from(np.divide(self.shape, 2) + outward * (0.55 * reach - 1.5 * side))
        white = rng.standard_normal(self._canvas_shape, np.float32)
        grain, ragged = (
            ndimage.gaussian_filter(white, width * self.diameter_px / self._step_px)
            for width in (0.04, 0.25)
        )
        beyond = np.hypot(y, x) - 1.5 * side / self.diameter_px + 0.06 * ragged / ragged.std()
        film = 2.5 + 2.5 * np.exp(-((3 * beyond) ** 2)) + 0.5 * grain / grain.std()
        return np.clip(8 * beyond, 0, 1) * film

    def _image(self, canvas: FloatArray, ctf: Ctf, rng: np.random.Generator) -> FloatArray:
        shape = self._padded_shape
        transfer = ctf_filter(ctf, shape, self.pixel_a)
        spectrum = rng.standard_normal((*transfer.shape, 2), np.float32).view(np.complex64)[..., 0]
        spectrum *= np.sqrt(self._noise_power(frequencies(shape), transfer) / 2)
        spectrum[0, 0] = 0
        half_height, half_width = ((size - 1) // 2 for size in canvas.shape)
        low = np.s_[np.arange(-half_height, half_height + 1), : half_width + 1]
        signal = fft.rfft2(canvas, norm="ortho")[low] * np.sqrt(self._steps_px.prod())
        spectrum[low] -= signal * transfer[low]
        image = fft.irfft2(spectrum, shape, norm="ortho", overwrite_x=True)
        return image[: self.shape[0], : self.shape[1]] * _MEAN_COUNTS**0.5 + _MEAN_COUNTS
