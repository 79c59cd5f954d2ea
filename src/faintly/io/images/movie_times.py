"""Decide when each frame was taken: by its timestamp where those are sound, else by an interval."""

import numpy as np

from faintly.io.images.stack import Stack
from faintly.model.arrays import FloatArray

# Frames that left a camera's buffer together are stamped far closer than they were taken.
_SHORTEST_STEP = 0.05


def timing(
    stack: Stack, channel: int, given_s: float | None, counts: FloatArray | None
) -> tuple[float | None, FloatArray | None, list[str]]:
    """Return the interval, each frame's time from 0 where known, and a note of their source.

    `counts` are the frames' places in a numbering that has gaps.
    """
    if stack.sizes["T"] == 1:
        return given_s or stack.interval_s, None, []
    stamps = None if given_s else stack.times(channel)
    if stamps is not None and (len(stamps) != stack.sizes["T"] or np.isnan(stamps).all()):
        stamps = None
    if stamps is not None and _are_sound(stamps):
        step_s = _typical_step(stamps)
        note = f"Times are the file's timestamps, typically {step_s:.4g} s apart."
        return step_s, stamps - stamps[0], [note]
    interval_s, notes = given_s or stack.interval_s, []
    if stamps is not None:
        interval_s = interval_s or _step_while_sound(stamps)
        used = f"an interval of {interval_s:.4g} s is used" if interval_s else "give --interval"
        notes.append(f"The file's timestamps stall or stop, so {used}.")
    return interval_s, counts * interval_s if counts is not None and interval_s else None, notes


def _are_sound(stamps: FloatArray) -> bool:
    if not np.isfinite(stamps).all():
        return False
    steps = np.diff(stamps)
    return bool(steps.min() > max(0, _SHORTEST_STEP * np.percentile(steps, 90)))


def _typical_step(stamps: FloatArray) -> float:
    """A mean undoes the rounding of the stamps, once pauses and dropped frames are left out."""
    steps = np.diff(stamps)
    middle = np.percentile(steps, 50, method="lower")
    return float(f"{steps[np.abs(steps - middle) < middle / 2].mean():.6g}")


def _step_while_sound(stamps: FloatArray) -> float | None:
    advancing = np.diff(np.where(np.isfinite(stamps), stamps, np.nan)) > 0
    start = stamps[: np.argmin(np.append(advancing, False)) + 1]
    return _typical_step(start) if len(start) > 2 and _are_sound(start) else None
