"""Decide when each frame was taken: by its timestamp where those are sound, else by an interval."""

import numpy as np

from faintly.io.images.stack import Stack
from faintly.model.arrays import BoolArray, FloatArray

# Frames that left a camera's buffer together are stamped far closer than they were taken.
_SHORTEST_STEP = 0.05
_MOST_MENDED = 0.2  # of the stamps
# A file's interval is the one that was asked for. It is believed where the stamps' pace is within
# these multiples of it: a camera often falls behind, but never runs far ahead.
_BELIEVED_PACE = (1 / 3, 1.05)


def timing(
    stack: Stack, channel: int, given_s: float | None
) -> tuple[float | None, FloatArray | None, list[str]]:
    """Return the interval, each frame's time from 0 where known, and a note of their source."""
    if stack.sizes["T"] == 1:
        return given_s or stack.interval_s, None, []
    stamps = None if given_s else stack.times(channel)
    interval_s, numbers, notes = given_s or stack.interval_s, stack.frame_numbers, []
    if stamps is not None and len(stamps) == stack.sizes["T"] and np.isfinite(stamps).any():
        places = np.arange(len(stamps), dtype=float) if numbers is None else numbers
        if (sound := _sound(stamps, places)) is not None:
            step_s = _typical_step(stamps[sound], places[sound])
            offsets_s = np.interp(places, places[sound], (stamps - places * step_s)[sound])
            times_s = np.where(sound, stamps, offsets_s + places * step_s)
            mended = f" {(~sound).sum()} that were out of step or missing are interpolated."
            note = f"Times are the file's timestamps, typically {step_s:.4g} s apart."
            return step_s, times_s - times_s[0], [note + mended * (not sound.all())]
        interval_s, note = _checked_interval(interval_s, _pace_s(stamps, places))
        notes.append(note)
    return interval_s, numbers * interval_s if numbers is not None and interval_s else None, notes


def _sound(stamps: FloatArray, places: FloatArray) -> BoolArray | None:
    """Mark the stamps that advance steadily, or return None if too many do not."""
    sound = np.isfinite(stamps)
    while sound.sum() >= max(2, (1 - _MOST_MENDED) * len(stamps)):
        kept = np.flatnonzero(sound)
        steps = np.diff(stamps[kept]) / np.diff(places[kept])
        short = steps <= max(0, _SHORTEST_STEP * np.percentile(steps, 90))
        if not short.any():
            return sound
        sound[kept[:-1][short]] = sound[kept[1:][short]] = False  # either may be at fault
    return None


def _typical_step(stamps: FloatArray, places: FloatArray) -> float:
    """A mean undoes the rounding of the stamps, once pauses and dropped frames are left out."""
    steps = np.diff(stamps) / np.diff(places)
    middle = np.percentile(steps, 50, method="lower")
    return float(f"{steps[np.abs(steps - middle) < middle / 2].mean():.6g}")


def _pace_s(stamps: FloatArray, places: FloatArray) -> float | None:
    """Return the time a frame over long stretches, up to where the stamps stop advancing."""
    known = np.isfinite(stamps)
    end = int(np.argmax(stamps[known])) + 1
    stamps, places, lag = stamps[known][:end], places[known][:end], end // 2
    if end < 3:
        return None
    paces_s = np.sort((stamps[lag:] - stamps[:-lag]) / (places[lag:] - places[:-lag]))
    pace_s = paces_s[len(paces_s) // 5 : len(paces_s) - len(paces_s) // 5].mean()
    return float(f"{pace_s:.6g}") if pace_s > 0 else None


def _checked_interval(asked_s: float | None, pace_s: float | None) -> tuple[float | None, str]:
    least, most = _BELIEVED_PACE
    opening = "The file's timestamps stall or stop"
    if asked_s and (pace_s is None or least < pace_s / asked_s < most):
        return asked_s, f"{opening}, so an interval of {asked_s:.4g} s is used."
    if pace_s is None:
        return None, f"{opening}, so give `interval_s`."
    instead = f", and not the {asked_s:.4g} s that was asked for" if asked_s else ""
    return pace_s, f"{opening}, so their overall pace, {pace_s:.4g} s a frame, is used{instead}."
