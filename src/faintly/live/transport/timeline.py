"""Which of a recording's frames, and which steps between them, are measured."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from faintly.model.arrays import BoolArray, FloatArray, IntArray
from faintly.model.phases import Phase
from faintly.model.transport import Recording

ALIKE = 0.8
"""Two durations count as alike if the shorter is this share of the longer."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """`kept` and `times_s` (NaN if unknown) go by frame. No path crosses a step that is `cut`."""

    kept: BoolArray
    cut: BoolArray
    times_s: FloatArray

    @classmethod
    def of(cls, recording: Recording) -> "Timeline":
        """Return the whole recording, less its stops and the frames that were left out."""
        frames, times_s, left_out = recording.frames, recording.times_s, recording.left_out
        return cls(
            np.ones(frames, bool) if left_out is None else ~np.asarray(left_out, bool),
            recording.stops,
            np.full(frames, np.nan) if times_s is None else times_s - times_s[0],
        )

    @property
    def watched(self) -> BoolArray:
        """Whether what happened in each step is known."""
        return self.kept[:-1] & self.kept[1:] & ~self.cut

    @property
    def watched_s(self) -> FloatArray:
        """The seconds that each step adds to the time watched."""
        return np.diff(self.times_s) * self.watched

    def during(self, phase: Phase) -> "Timeline":
        """Keep only a phase's frames."""
        # Rounded, so that 3 x 0.7 s is not just short of 2.1 s.
        clock = self.times_s.round(6) if phase.unit == "s" else np.arange(len(self.kept))
        return replace(self, kept=self.kept & (clock >= phase.start) & (clock < phase.end))

    def in_windows(self, frames: int) -> "Timeline":
        """Cut the kept frames into windows of one length, and drop what is left over."""
        window = (np.cumsum(self.kept) - 1) // frames
        whole = max(int(self.kept.sum() / frames + 1 - ALIKE), 1)
        return Timeline(
            self.kept & (window < whole), self.cut | (np.diff(window) > 0), self.times_s
        )


def between(amounts: FloatArray | BoolArray, first: IntArray, last: IntArray) -> FloatArray:
    """Return the sum of `amounts[first:last]` for each pair of indices."""
    running = np.concatenate([[0], np.cumsum(amounts)])
    return running[last] - running[first]


def at_interval(
    tracks: pd.DataFrame, recording: Recording, interval_s: float
) -> tuple[pd.DataFrame, Recording]:
    """Keep the frames nearest to those that a camera set to a longer interval would have taken."""
    times_s = recording.times_s
    assert times_s is not None
    # The camera's clock starts again after a stop, which it takes as one step.
    clock = np.r_[0, np.where(recording.stops, interval_s, np.diff(times_s)).cumsum()]
    ticks = np.arange(int(clock[-1] / interval_s + 1e-6) + 1) * interval_s
    chosen = np.unique(np.interp(ticks, clock, np.arange(len(clock))).round().astype(int))
    tracks = tracks[tracks["frame"].isin(chosen)].reset_index(drop=True)
    return tracks.assign(frame=np.searchsorted(chosen, tracks["frame"])), replace(
        recording,
        frames=len(chosen),
        times_s=times_s[chosen],
        drift_px=None if recording.drift_px is None else recording.drift_px[chosen],
        left_out=None if recording.left_out is None else recording.left_out[chosen],
    )
