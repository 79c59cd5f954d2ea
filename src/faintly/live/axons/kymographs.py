"""Kymographs: brightness along an axon, frame under frame."""

import numpy as np

from faintly.core.threads import Map
from faintly.live.axons.lines import tangents
from faintly.live.filters import bilinear
from faintly.live.window import each_frame
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import Frames


def kymographs(
    frames: Frames,
    lines: list[FloatArray],
    *,
    width_px: float,
    drift_px: FloatArray | None = None,
    sign: float = 1,
    run: Map = map,
) -> list[FloatArray]:
    """Return a (time, distance) image for each even line, in one pass over the movie.

    A value is the brightest mean of three neighbouring pixels across a band of `width_px`, so
    that an object beside the line shows as well as one on it. Outside the field it is NaN. A
    `sign` of -1 samples the movie's negative, for dark objects.
    """
    if not lines:
        return []
    count, height, width = frames.shape
    points = np.concatenate(lines) @ [1, 1j]
    normals = np.concatenate([tangents(line) for line in lines]) @ [1j, -1]
    reach = int(width_px / 2)
    band = (points + np.arange(-reach, reach + 1)[:, None] * normals).astype(np.complex64)
    shifts = np.zeros(count, complex) if drift_px is None else drift_px @ [1, 1j]
    joined = np.empty((count, len(points)), np.float32)

    def sample(frame: int, image: AnyArray) -> None:
        values = sign * bilinear(image, band, shifts[frame])
        means = (values[:-2] + values[1:-1] + values[2:]) / 3 if reach else values
        away = points + shifts[frame] - complex(width - 1, height - 1) / 2
        inside = (np.abs(away.real) <= width / 2) & (np.abs(away.imag) <= height / 2)
        joined[frame] = np.where(inside, np.fmax.reduce(means), np.nan)

    each_frame(sample, frames, range(count), run)
    return np.split(joined, np.cumsum([len(line) for line in lines])[:-1], axis=1)
