"""Views of a 3D map, in RELION's conventions.

Maps are (z, y, x) cubes and images (y, x) squares, each centred on index `size // 2`. Angles are
rows of (rot, tilt, psi) in degrees, about z, y and z, and turn the map into the observation.
"""

from itertools import product

import numpy as np

from faintly.model.arrays import BoolArray, ComplexArray, FloatArray

PADDING = 2
_SAMPLES_AT_ONCE = 16_000


def rotation_matrices(angles_deg: FloatArray) -> FloatArray:
    """Return (n, 3, 3) matrices that take a point (x, y, z) of the map to the image's frame."""
    rot, tilt, psi = np.radians(np.reshape(angles_deg, (-1, 3))).T
    return turn(psi, 0, 1) @ turn(tilt, 2, 0) @ turn(rot, 0, 1)


def euler_angles(rotations: FloatArray) -> FloatArray:
    """Return the (n, 3) angles of (n, 3, 3) matrices: the inverse of `rotation_matrices`."""
    rot = np.arctan2(rotations[:, 2, 1], rotations[:, 2, 0])
    tilt = np.arctan2(np.hypot(rotations[:, 2, 0], rotations[:, 2, 1]), rotations[:, 2, 2])
    # Taking psi from what is left stays right at the poles, where rot is arbitrary.
    left = rotations @ (turn(tilt, 2, 0) @ turn(rot, 0, 1)).transpose(0, 2, 1)
    return np.degrees(np.column_stack([rot, tilt, np.arctan2(left[:, 0, 1], left[:, 0, 0])]))


def turn(angle: FloatArray, first: int, second: int) -> FloatArray:
    """Return (n, 3, 3) rotations, by angles in radians, in the plane of two axes."""
    matrices = np.tile(np.eye(3), (len(angle), 1, 1))
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angle)
    matrices[:, first, second] = np.sin(angle)
    matrices[:, second, first] = -np.sin(angle)
    return matrices


def even_views(step_deg: float, *, hemisphere: bool = False) -> FloatArray:
    """Return angles, with psi 0, for directions about `step_deg` apart on a golden spiral.

    The views from one `hemisphere` are the mirror images of those from the other.
    """
    count = max(2, round(4 * np.pi / np.radians(step_deg) ** 2))
    index = np.arange(count // 2 if hemisphere else count)
    rot_deg = (index * 180 * (3 - np.sqrt(5))) % 360 - 180
    tilt_deg = np.degrees(np.arccos(1 - (2 * index + 1) / count))
    return np.column_stack([rot_deg, tilt_deg, np.zeros(len(index))])


def random_views(count: int, rng: np.random.Generator) -> FloatArray:
    """Return angles for rotations drawn evenly from all there are."""
    rot, height, psi = rng.uniform(-1, 1, (3, count))
    return np.column_stack([180 * rot, np.degrees(np.arccos(height)), 180 * psi])


def interpolation_falloff(size: int, padded_size: int) -> FloatArray:
    """Return the factor by which trilinear interpolation of its transform dims a centred cube."""
    falloff = np.sinc((np.arange(size, dtype=np.float32) - size // 2) / padded_size) ** 2
    return falloff[:, None, None] * falloff[:, None] * falloff


class Projector:
    """Projects one map, by cutting central slices from its oversampled transform.

    `spectrum` is that transform, as (z, y, x ≥ 0) with z and y centred.
    """

    def __init__(self, volume: FloatArray) -> None:
        self.size = len(volume)
        side = PADDING * self.size
        padded = np.zeros((side,) * 3, np.float32)
        at = np.arange(self.size) - self.size // 2
        padded[np.ix_(at, at, at)] = volume / interpolation_falloff(self.size, side)
        self.spectrum = np.ascontiguousarray(np.fft.fftshift(np.fft.rfftn(padded), axes=(0, 1)))

    def slices(self, angles_deg: FloatArray, size: int, voxels_per_px: float = 1.0) -> ComplexArray:
        """Return the `rfft2` of each view, as an image of `size` centred on pixel [0, 0]."""
        y, x = np.meshgrid(np.fft.fftfreq(size), np.fft.rfftfreq(size), indexing="ij")
        plane = np.stack([x, y]) / voxels_per_px
        inside = self.holds(plane) & (np.hypot(x, y) < 0.5)
        slices = np.zeros((np.size(angles_deg) // 3, *x.shape), np.complex64)
        slices[:, inside] = self.sample(rotation_matrices(angles_deg), plane[:, inside])
        slices /= voxels_per_px**2
        return slices

    def project(
        self, angles_deg: FloatArray, size: int | None = None, voxels_per_px: float = 1.0
    ) -> FloatArray:
        """Return (n, size, size) sums of the map along each line of sight."""
        size = size or round(self.size / voxels_per_px)
        images = np.fft.irfft2(self.slices(angles_deg, size, voxels_per_px), (size, size))
        return np.fft.fftshift(images, axes=(1, 2))

    def holds(self, points: FloatArray) -> BoolArray:
        """Mark the points, rows of x and of y in cycles per voxel, that `sample` can take."""
        return np.hypot(*points) < 0.5 - 1 / len(self.spectrum)

    def sample(self, rotations: FloatArray, points: FloatArray) -> ComplexArray:
        """Return the (n, m) transforms of n views at m points, given in cycles per voxel."""
        points = (points * len(self.spectrum)).astype(np.float32)
        axes = rotations[:, :2].transpose(2, 0, 1).astype(np.float32)
        values = np.empty((len(rotations), points.shape[1]), np.complex64)
        step = max(1, _SAMPLES_AT_ONCE // max(1, points.shape[1]))
        for start in range(0, len(values), step):
            values[start : start + step] = self._interpolate(axes[:, start : start + step] @ points)
        return values

    def _interpolate(self, points: FloatArray) -> ComplexArray:
        """Interpolate at (x, y, z) points. Only x ≥ 0 is stored: the rest is its conjugate."""
        side, _, width = self.spectrum.shape
        sign = np.copysign(np.float32(1), points[0])
        corner = np.floor(points * sign)
        fraction = points * sign - corner
        x, y, z = corner.astype(np.intp)
        first = ((z + side // 2) * side + y + side // 2) * width + x
        weights = (1 - fraction, fraction)
        flat = self.spectrum.ravel()
        values = np.zeros(first.shape, np.complex64)
        for dz, dy, dx in product((0, 1), repeat=3):
            weight = weights[dx][0] * weights[dy][1] * weights[dz][2]
            values += flat[(dz * side + dy) * width + dx :].take(first) * weight
        values.imag *= sign
        return values
