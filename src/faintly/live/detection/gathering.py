"""Collect what the windows of a movie hold, keeping little of each."""

import numpy as np

from faintly.live.detection.windows import Seen
from faintly.live.linking.paths import Motion
from faintly.live.window import Window, read_frames
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import Frames
from faintly.model.tracking import SplitSample


class Gathered:
    """The spots of a whole movie, its bleaching and its pictures. `shape` is a binned frame's."""

    def __init__(self, count: int, shape: tuple[int, int], binning: int) -> None:
        self.shape, self._binning = shape, binning
        self.blank, self._fading = np.zeros(count, bool), np.ones(count)
        self.motion, self.noise = Motion(0.0, 0.0), 0.0
        self._spots: list[AnyArray] = []
        self._evidence: list[FloatArray] = []
        self._pieces = 0
        self._total, self._count = np.zeros((2, *shape), np.float32)
        self._shown = sorted({0, count // 2, count - 1})
        self._backgrounds: list[FloatArray] = []

    def add(self, window: Window, seen: Seen, read: range, own: range) -> None:
        """Keep a window's own frames. Those it shares with the one before tie their bleaching."""
        part = slice(own.start - read.start, own.stop - read.start)
        ours = (seen.spots["frame"] >= part.start) & (seen.spots["frame"] < part.stop)
        spots = seen.spots[ours]
        spots["frame"] += read.start
        spots["piece"][spots["piece"] >= 0] += self._pieces
        self._pieces = max(self._pieces, spots["piece"].max(initial=0) + 1)
        self._spots.append(spots)
        self._evidence.append(seen.evidence[ours])
        shared = seen.fading[: part.start].sum()
        scale = self._fading[read.start : own.start].sum() / shared if shared > 0.1 else 1.0
        self._fading[own.start : own.stop] = scale * seen.fading[part]
        self.blank[own.start : own.stop] = seen.blank[part]
        self.motion = Motion._make(map(max, self.motion, seen.motion))
        self.noise = self.noise or float(np.median(seen.average.noise[::4, ::4]))
        self._backgrounds += [seen.background(t - read.start) for t in self._shown if t in own]
        self._add_mean(window, seen)

    def _add_mean(self, window: Window, seen: Seen) -> None:
        rows, columns = (
            np.arange(length) + start
            for length, start in zip(self.shape, window.origin[::-1], strict=True)
        )
        inside = np.outer(
            (rows >= 0) & (rows < window.canvas_shape[0]),
            (columns >= 0) & (columns < window.canvas_shape[1]),
        )
        mean, count = (
            image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
            for image in (seen.average.mean, seen.average.cover)
        )
        self._total += mean * count * inside
        self._count += count * inside

    def spots(self) -> tuple[AnyArray, FloatArray]:
        """Hand over all the spots, and each one's evidence."""
        spots, evidence = np.concatenate(self._spots), np.concatenate(self._evidence)
        self._spots, self._evidence = [], []
        return spots, evidence

    @property
    def bleaching(self) -> FloatArray:
        """Each frame's signal, relative to the first that is not blank."""
        first = self._fading[self.blank.argmin()]
        return np.where(self.blank, 0.0, self._fading / (first or 1))

    def mean_image(self, shape: tuple[int, int]) -> FloatArray:
        return self._unbinned(self._total / np.maximum(self._count, 1), shape)

    def sample(self, frames: Frames) -> SplitSample:
        raw = np.concatenate([read_frames(frames, t, t + 1) for t in self._shown])
        background = np.array([self._unbinned(image, raw.shape[1:]) for image in self._backgrounds])
        return SplitSample(tuple(self._shown), raw, background, raw - background)

    def _unbinned(self, image: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        if self._binning == 1:
            return image
        from scipy import ndimage

        scale = 1 / self._binning
        return ndimage.affine_transform(
            image, np.eye(2) * scale, (scale - 1) / 2, shape, order=1, mode="nearest"
        )
