"""A run of frames held in memory, with the drift that places each on one shared canvas."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.core.threads import Map
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.movie import Frames

_CHUNK_PIXELS = 2**20  # read at once, and still in the cache when they are used


@dataclass(frozen=True, eq=False)
class Window:
    """`frames` is (t, y, x) float32. `drift_px` is (t, 2), as x and y."""

    frames: FloatArray
    drift_px: FloatArray

    @cached_property
    def origin(self) -> IntArray:
        """Where on the canvas a drift-corrected position of (0, 0) lies."""
        return np.rint(self.drift_px).astype(int).max(axis=0)

    @cached_property
    def corners(self) -> IntArray:
        """Where on the canvas each frame's first pixel lies, to the nearest pixel, as x and y."""
        return self.origin - np.rint(self.drift_px).astype(int)

    @cached_property
    def canvas_shape(self) -> tuple[int, int]:
        right, down = self.corners.max(axis=0).tolist()
        return self.frames.shape[1] + down, self.frames.shape[2] + right

    def place(self, frame: int) -> tuple[slice, slice]:
        """Return the part of the canvas that a frame covers."""
        (x, y), (height, width) = self.corners[frame], self.frames.shape[1:]
        return slice(y, y + height), slice(x, x + width)

    def first_view(self, images: list[FloatArray], weight: FloatArray) -> FloatArray:
        """Return weighted images of the canvas as the movie's first frame would have shown them.

        What the canvas lacks is taken from its edge, and has next to no weight.
        """
        rows, columns = (
            np.arange(length) + start
            for length, start in zip(self.frames.shape[1:], self.origin[::-1], strict=True)
        )
        inside = np.outer(
            (rows >= 0) & (rows < len(weight)), (columns >= 0) & (columns < weight.shape[1])
        )
        whole = (np.array(images) * weight).take(rows, 1, mode="clip").take(columns, 2, mode="clip")
        return whole * np.where(inside, np.float32(1), np.float32(1e-4))


def even_spans(frames: int, longest: int) -> list[tuple[int, int]]:
    """Return the starts and stops of the fewest equal spans that are no longer than `longest`."""
    return list(pairwise(np.linspace(0, frames, -(-frames // longest) + 1).astype(int).tolist()))


def dither(frames: FloatArray, first: int) -> None:
    """Where a third of a frame has exactly its lowest value, add noise to those pixels in place.

    Such frames hold single photons, or no noise at all, and no spread can be measured in them.
    The noise is as high as a lone photon, so that a few photons together are no surprise.
    """
    for number, frame in enumerate(frames, first):
        some = frame[:: max(len(frame) // 32, 1)]
        floor = some.min()
        span = frame.max() - floor
        # The far tails of a computed spot are not quite zero, but are as empty.
        dark = floor + np.float32(1e-6) * span
        if span and (some <= dark).mean() > 0.3:
            empty = (frame >= floor) & (frame <= dark)
            lone = frame[:, 1:-1][empty[:, :-2] & empty[:, 2:] & ~empty[:, 1:-1]]
            photon = np.median(lone) - floor if len(lone) > frame.size / 2000 + 8 else 0
            rng = np.random.default_rng(number)
            frame[empty] += rng.normal(0, max(0.8 * photon, 0.01 * span), empty.sum())


def read_frames(
    frames: Frames, start: int, stop: int, binning: int = 1, run: Map = map
) -> FloatArray:
    """Read frames as float32 means of square blocks. A value that is not finite is filled in."""
    _, height, width = frames.shape
    result = np.empty((stop - start, height // binning, width // binning), np.float32)

    def convert(index: int, raw: AnyArray) -> None:
        frame = result[index - start]
        np.divide(raw if binning == 1 else sum_blocks(raw, binning), binning**2, out=frame)
        if raw.dtype.kind == "f" and not (finite := np.isfinite(frame)).all():
            frame[~finite] = np.median(frame[finite]) if finite.any() else 0

    each_frame(convert, frames, range(start, stop), run)
    return result


def each_frame(
    work: Callable[[int, AnyArray], None], frames: Frames, wanted: range, run: Map
) -> None:
    """Give `work` each frame's number and pixels. Threads take turns to read, in order."""
    step = max(_CHUNK_PIXELS // (frames.shape[1] * frames.shape[2]), 1)
    firsts, reading = iter(wanted[::step]), threading.Lock()

    def next_chunk(_: int) -> None:
        with reading:
            first = next(firsts)
            chunk = frames[first : min(first + step, wanted.stop)]
        for number, frame in enumerate(chunk, first):
            work(number, frame)

    list(run(next_chunk, wanted[::step]))
