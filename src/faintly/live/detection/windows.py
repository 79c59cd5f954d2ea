"""One movie from pixels to spots and tracks, a window of frames at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from faintly.live.detection.average import Average, average
from faintly.live.detection.background import fit_background
from faintly.live.detection.candidates import find_candidates
from faintly.live.detection.rpca import robust_pca
from faintly.live.detection.single import find_in_image
from faintly.live.detection.sizing import can_split, estimate_motion
from faintly.live.detection.spots import SPOT, Size
from faintly.live.detection.wavelets import iuwt_spots, sef_spots
from faintly.live.filters import blur
from faintly.live.linking.paths import Motion, find_pieces, near_paths
from faintly.live.threads import Map
from faintly.live.window import Window, even_spans
from faintly.model.arrays import AnyArray, BoolArray, FloatArray, IntArray

_WINDOW_FRAMES = 100
_WINDOW_PIXELS = 2**28
_OVERLAP_FRAMES = 3
_DETECTORS = {"auto": find_in_image, "iuwt": iuwt_spots, "rpca-iuwt": iuwt_spots, "sef": sef_spots}


@dataclass(frozen=True)
class Plan:
    """How to treat a movie. Lengths are in the pixels of the windows, which may be binned."""

    method: str
    size: Size
    threshold: float | None
    max_step_px: float | None
    link: bool


class Seen(NamedTuple):
    """What one window holds. Positions are drift-corrected, and frames count from its first."""

    spots: AnyArray
    evidence: FloatArray
    blank: BoolArray
    fading: FloatArray
    motion: Motion
    average: Average
    background: Callable[[int], FloatArray]


def spans(frames: int, pixels: int) -> list[tuple[range, range]]:
    """Return the frames that each window reads, and those that it answers for."""
    longest = min(_WINDOW_FRAMES, max(_WINDOW_PIXELS // pixels, 20))
    return [
        (
            range(max(start - _OVERLAP_FRAMES, 0), min(stop + _OVERLAP_FRAMES, frames)),
            range(start, stop),
        )
        for start, stop in even_spans(frames, longest)
    ]


def look(window: Window, plan: Plan, run: Map) -> Seen:
    """Find a window's spots, and the pieces of steady motion among them."""
    steady = average(window, run)
    if plan.method != "auto" or not can_split(window, steady):
        return _look_frame_by_frame(window, steady, plan, run)
    background = fit_background(window, steady, plan.size, run)
    moving, fixed, blank = find_candidates(window, background, plan.size, run)
    if plan.threshold:
        moving, fixed = (part[part["score"] > plan.threshold] for part in (moving, fixed))
    motion = estimate_motion(moving, plan.size, plan.max_step_px)
    evidence = find_pieces(moving, plan.size, motion)
    useful = near_paths(moving, evidence, plan.size)
    fixed["piece"] += moving["piece"].max(initial=0) + 1
    return Seen(
        np.concatenate([moving[useful], fixed]),
        np.concatenate([evidence[useful], np.full(len(fixed), 10.0)]),
        blank,
        background.bleaching,
        motion,
        steady,
        partial(background.of_frame, window),
    )


def without_padding(seen: Seen, window: Window, bands_px: IntArray, size: Size) -> Seen:
    """Drop the spots in or beside bands of padding, whose edges look like objects."""
    if not bands_px.any():
        return seen
    raw = np.column_stack([seen.spots["x"], seen.spots["y"]]) + window.drift_px[seen.spots["frame"]]
    low, high = np.where(bands_px > 0, bands_px + 2 * size.width_px, -np.inf).T
    clear = ((raw > low) & (raw < np.array(window.frames.shape[:0:-1]) - 1 - high)).all(axis=1)
    return seen._replace(spots=seen.spots[clear], evidence=seen.evidence[clear])


def _look_frame_by_frame(window: Window, steady: Average, plan: Plan, run: Map) -> Seen:
    images, blank = window.frames, np.ptp(window.frames, axis=(1, 2)) == 0

    low_rank = None
    if plan.method == "rpca-iuwt":
        low_rank, images = robust_pca(images.copy(), run=run)

    def background(frame: int) -> FloatArray:
        return blur(images[frame], 6 * plan.size.filter_px) if low_rank is None else low_rank[frame]

    def find(frame: int) -> AnyArray:
        spots = _DETECTORS[plan.method](images[frame], plan.size, plan.threshold)
        spots["x"] -= window.drift_px[frame, 0]
        spots["y"] -= window.drift_px[frame, 1]
        spots["frame"] = frame
        return spots[np.argsort(spots["y"], kind="stable")]

    spots = np.concatenate([np.zeros(0, SPOT), *run(find, np.flatnonzero(~blank))])
    motion = estimate_motion(spots, plan.size, plan.max_step_px)
    # These spots have passed a threshold already.
    evidence = 4 + find_pieces(spots, plan.size, motion).clip(0)
    return Seen(spots, evidence, blank, np.ones(len(blank)), motion, steady, background)
