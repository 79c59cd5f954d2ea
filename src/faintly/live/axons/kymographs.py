"""Kymographs: brightness along an axon, frame under frame."""

import numpy as np

from faintly.core.jit import kernel
from faintly.live.axons.lines import tangents
from faintly.live.threads import Map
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
    count = frames.shape[0]
    points = np.concatenate(lines)
    normals = np.concatenate([tangents(line) for line in lines])[:, ::-1] * [-1, 1]
    drift_px = np.zeros((count, 2)) if drift_px is None else drift_px
    joined = np.empty((count, len(points)), np.float32)

    def sample(frame: int, image: AnyArray) -> None:
        image = np.ascontiguousarray(image, np.float32)
        image = image if sign > 0 else -image
        _sample(image, points + drift_px[frame], normals, int(width_px / 2), joined[frame])

    each_frame(sample, frames, range(count), run)
    return np.split(joined, np.cumsum([len(line) for line in lines])[:-1], axis=1)


@kernel
def _sample(
    image: FloatArray, points: FloatArray, normals: FloatArray, reach: int, row: FloatArray
) -> None:
    bottom, right = image.shape[0] - 1, image.shape[1] - 1
    for k in range(len(points)):
        row[k] = np.nan
        if not (-0.5 <= points[k, 0] <= right + 0.5 and -0.5 <= points[k, 1] <= bottom + 0.5):
            continue
        best, last, before = -np.inf, 0.0, 0.0
        for aside in range(-reach, reach + 1):
            x = min(max(points[k, 0] + aside * normals[k, 0], 0), right)
            y = min(max(points[k, 1] + aside * normals[k, 1], 0), bottom)
            x0, y0 = int(x), int(y)
            x1, y1 = min(x0 + 1, right), min(y0 + 1, bottom)
            upper = image[y0, x0] + (x - x0) * (image[y0, x1] - image[y0, x0])
            lower = image[y1, x0] + (x - x0) * (image[y1, x1] - image[y1, x0])
            value = upper + (y - y0) * (lower - upper)
            if aside >= 2 - reach:
                best = max(best, (value + last + before) / 3)
            before, last = last, value
        row[k] = best if reach else last
