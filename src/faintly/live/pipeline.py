"""One movie, or one kymograph, from pixels to spots and tracks."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from faintly.core.threads import Map, threads
from faintly.errors import InputError, UsageError
from faintly.live.axons.lanes import lay_lanes
from faintly.live.detection import along, shapes
from faintly.live.detection.frame_by_frame import as_nodes, as_tracklets, find_in_frames
from faintly.live.detection.kymograph import (
    FASTEST_PX_FRAME,
    Bounds,
    Kymograph,
    best_zoom,
    zoom_for,
)
from faintly.live.detection.sizing import estimate_size
from faintly.live.detection.spots import Size
from faintly.live.detection.survey import Survey, survey
from faintly.live.doubts import doubts_about, plain_peaks, too_many, untracked
from faintly.live.linking import tracks
from faintly.live.linking.linker import link as link_nodes
from faintly.live.linking.nodes import NODE, Lookup, places
from faintly.live.linking.tracklets import Scope
from faintly.live.records import concatenated
from faintly.live.registration.drift import SLOW_PX_FRAME, measure_drift, steadied
from faintly.live.registration.from_tracks import drift_left, matters
from faintly.live.screening import FEWEST_FRAMES, Screened, screen
from faintly.live.window import Window, dither, read_frames
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.movie import Movie
from faintly.model.tracking import METHODS, Findings, SplitSample, TrackSettings
from faintly.model.transport import stops

_SMALLEST_FRAME_PX = 8
_SIZING_FRAMES = 10
# Objects wander if their random steps are longer than this, and few of them are on axons.
_WANDERING_WIDTHS, _ON_AXONS_SHARE = 0.15, 0.6
# A kymograph is read at half its zoom if that leaves at most this share of the missed spots.
_STILL_MISSED, _MOST_HALVINGS = 2 / 3, 2
_FLEETING_SHARE = 0.6  # of the clear spots. With more on no track, the frames are unrelated.


class _Task(NamedTuple):
    """A screened movie, and what the user has said of it in pixels."""

    frames: Screened
    stretch: IntArray  # for each frame, how many stops in the recording came before
    method: str
    threshold: float | None
    length_px: float | None
    max_step_px: float | None
    link: bool

    def scope(self, zoom: float, across_px: float, drift_px: FloatArray) -> Scope:
        frames, max_step_px = self.frames, self.max_step_px or np.inf
        return Scope(
            1 / zoom,
            across_px,
            max_step_px,
            frames.shape[1:],
            drift_px,
            frames.left_out,
            self.stretch,
        )


class _Found(NamedTuple):
    tracks: AnyArray  # bridged nodes, in order
    spots: AnyArray
    size: Size
    zoom: float
    mean: FloatArray
    steady: FloatArray
    wandering: bool = False
    plain: AnyArray = np.zeros(0, NODE)  # what anyone would see, to hold the tracks against


def check_settings(settings: TrackSettings, *, link: bool) -> None:
    """Refuse settings that make no sense, or that do not apply."""
    if settings.method not in METHODS:
        raise UsageError(f"There is no method '{settings.method}'. Use {', '.join(METHODS)}.")
    if settings.threshold is not None and not 0 < settings.threshold < math.inf:
        raise UsageError(f"The threshold must be above zero, not {settings.threshold:g}.")
    for name, length in (("size", settings.size), ("largest step", settings.max_step)):
        if length and not 0 < length.low == length.high < math.inf:
            raise UsageError(f"The {name} must be one length above zero, not {length}.")
    if settings.max_step and not link and settings.method != "auto":
        raise UsageError(
            f"`max_step_px` does not apply: detecting by {settings.method} links nothing."
        )


def analyse_movie(
    movie: Movie,
    settings: TrackSettings,
    *,
    link: bool = True,
    workers: int = 1,
    drift_px: FloatArray | None = None,
) -> Findings:
    """Find a movie's spots and tracks. The result is the same with any number of `workers`.

    Frames of one row are a kymograph's. A (t, 2) `drift_px` is used in place of the movie's own.
    """
    check_settings(settings, link=link)
    count, height, _ = movie.frames.shape
    lengths_px = _checked_lengths(movie, settings)
    times = movie.frame_numbers if movie.times_s is None else movie.times_s
    stretch = np.zeros(count, int) if times is None else np.append(0, stops(times).cumsum())
    with threads(workers) as run:
        frames = screen(movie.frames)
        task = _Task(frames, stretch, settings.method, settings.threshold, *lengths_px, link)
        measured = settings.correct_drift and drift_px is None and height > 1
        if drift_px is None:
            drift_px = measure_drift(frames, run) if measured else np.zeros((count, 2))
        found = _in_kymograph(task, run) if height == 1 else _in_movie(task, drift_px, run)
        if measured and matters(
            left := drift_left(found.tracks, drift_px, found.size, SLOW_PX_FRAME), found.size
        ):
            drift_px = steadied(drift_px + left)
            found = _in_movie(task, drift_px, run)
    by_frame = {
        "frame": np.arange(count),
        "drift_x_px": drift_px[:, 0],
        "drift_y_px": drift_px[:, 1],
        "bleaching": tracks.bleaching(found.tracks, frames.left_out),
        "left_out": frames.left_out.astype(int),
    }
    estimates = found.size._asdict() | {"zoom": found.zoom} | ({"dark": 1} if frames.dark else {})
    spots = found.spots.take(np.lexsort((-found.spots["score"], found.spots["frame"])))
    return Findings(
        tracks.table(spots, drift_px).drop(columns="track").fillna({"score": 0.0}),
        tracks.table(found.tracks, drift_px),
        pd.DataFrame(by_frame),
        {name: round(value, 3) for name, value in estimates.items()},
        found.mean,
        _sample(frames, found.steady, drift_px),
        doubts_about(found.tracks, found.plain, frames, wandering=found.wandering and link),
    )


def _checked_lengths(movie: Movie, settings: TrackSettings) -> tuple[float | None, float | None]:
    count, height, width = movie.frames.shape
    if height == 1 and (min(count, width) < _SMALLEST_FRAME_PX):
        raise InputError(
            f"A kymograph of {width} x {count} px is too small: each side needs "
            f"{_SMALLEST_FRAME_PX} px."
        )
    if height == 1 and settings.method != "auto":
        raise UsageError("`method` does not apply to a kymograph.")
    if height > 1 and min(height, width) < _SMALLEST_FRAME_PX:
        raise InputError(
            f"Frames of {width} x {height} px are too small: each side needs "
            f"{_SMALLEST_FRAME_PX} px. An array must have the axes (t, y, x)."
        )
    if settings.method == "rpca-iuwt" and count < 2:
        raise InputError("rpca-iuwt needs a movie, and this is one image. Use the default method.")
    size, max_step = (
        length.to_px(movie.pixel_size_um, "um")[0] if length else None
        for length in (settings.size, settings.max_step)
    )
    if size is not None and not 1 <= size <= max(height, width) / 2:
        raise InputError(
            f"A size of {size:.3g} px does not suit frames of {width} x {height} px. "
            "Check the size and the pixel size."
        )
    return size, max_step


def _in_kymograph(task: _Task, run: Map) -> _Found:
    """No survey has measured the steps here, so shrink the image while that explains more of it."""
    count, _, width = task.frames.shape
    image = np.asarray(task.frames[0:count], np.float32).reshape(count, width)
    shown = np.isfinite(image) & ~task.frames.left_out[:, None]
    image = np.where(shown, image, np.nan)
    mean = np.nansum(image, axis=0, keepdims=True) / shown.sum(axis=0).clip(1)

    def read(bounds: Bounds) -> _Found:
        nodes, zoom = _find_along(
            task, lambda rows: [(image[rows.start : rows.stop], None)], None, bounds, run
        )
        nodes["brightness"], nodes["width"] = nodes["height"], np.nan
        scope = task.scope(zoom, 2.0, np.zeros((count, 2)))
        linked, present = tracks.bridge(link_nodes(nodes, scope), scope)
        length_px = float(np.median(linked["length"])) if len(linked) else 0.0
        return _Found(linked, linked.compress(present), Size(1.0, length_px), zoom, mean, mean)

    best = read(Bounds())
    plain = plain_peaks(image, best.tracks, best.zoom)
    missed = partial(untracked, plain, length_px=best.size.length_px)
    for _ in range(_MOST_HALVINGS):
        if not too_many(left := missed(best.tracks), best.tracks):
            break
        coarser = read(Bounds(fastest_px_frame=2 * FASTEST_PX_FRAME / best.zoom))
        if missed(coarser.tracks) > _STILL_MISSED * left:
            break
        best = coarser
    return best._replace(plain=plain)


def _in_movie(task: _Task, drift_px: FloatArray, run: Map) -> _Found:
    size = _size(task, drift_px)
    if len(drift_px) < FEWEST_FRAMES:
        mean = read_frames(task.frames, 0, len(drift_px)).mean(axis=0)
        return _frame_by_frame(
            task, drift_px, size, (mean, np.full_like(mean, np.median(mean))), run
        )
    seen = survey(task.frames, drift_px, size, task.max_step_px, run)
    images = seen.mean, seen.steady
    if task.method != "auto" or seen.crowded:
        return _frame_by_frame(task, drift_px, size, images, run)
    measured = size._replace(width_px=shapes.typical_width_px(seen.spots, size))
    lines, on_axons = lay_lanes(seen.spots, seen.mean, measured)
    if seen.motion.wander_px > _WANDERING_WIDTHS * size.width_px and on_axons < _ON_AXONS_SHARE:
        return _frame_by_frame(task, drift_px, size, images, run)._replace(wandering=True)
    found = _along_lines(task, drift_px, measured, seen, lines, run)
    lone = as_nodes(seen.lone)
    if len(found.spots) and len(lone):
        lone = lone[Lookup(found.spots).nearest(places(lone), lone["frame"])[1] > size.length_px]
    if len(lone) > max(_FLEETING_SHARE * (len(lone) + len(found.spots)), len(drift_px) / 2):
        return _frame_by_frame(task, drift_px, size, images, run)
    return found._replace(
        plain=as_nodes(concatenated([seen.lone, seen.spots.compress(~seen.spots["fixed"])]))
    )


def _size(task: _Task, drift_px: FloatArray) -> Size:
    """Measure the objects of a few frames from all through the movie."""
    lit = np.flatnonzero(~task.frames.left_out | task.frames.left_out.all())
    some = lit[np.unique(np.linspace(0, len(lit) - 1, _SIZING_FRAMES).round().astype(int))]
    frames = np.concatenate([read_frames(task.frames, t, t + 1) for t in some])
    dither(frames, 0)
    return estimate_size(Window(frames, drift_px[some]), task.length_px)


def _along_lines(
    task: _Task, drift_px: FloatArray, size: Size, seen: Survey, lines: list[FloatArray], run: Map
) -> _Found:
    nodes, zoom, across_px = np.zeros(0, NODE), 1.0, size.width_px
    if lines:
        lanes = along.Lanes(lines, size.width_px)
        sample = partial(lanes.kymographs, task.frames, drift_px, run=run)
        nodes, zoom = _find_along(
            task, sample, size.length_px, Bounds(size.width_px, seen.motion.max_step_px / 1.5), run
        )
        nodes, across_px = lanes.in_field(nodes), lanes.px_per_lean
    scope = task.scope(zoom, across_px, drift_px)
    linked = shapes.without_debris(link_nodes(nodes, scope))
    if len(linked):
        size = size._replace(length_px=max(float(np.median(linked["length"])), size.width_px))
    linked = shapes.with_neighbours(
        shapes.without_junctions(linked, seen, size), seen.spots, size.width_px
    )
    linked, present = tracks.bridge(shapes.with_shapes(linked, seen.spots, size.width_px), scope)
    return _Found(linked, linked.compress(present), size, zoom, seen.mean, seen.steady)


def _find_along(
    task: _Task, sample: along.Sampler, guess_px: float | None, bounds: Bounds, run: Map
) -> tuple[AnyArray, float]:
    def choose_zoom(kymographs: list[Kymograph]) -> float:
        if task.length_px:
            return zoom_for(task.length_px, bounds)
        return best_zoom(kymographs, guess_px, bounds)

    nodes, zoom = along.find_along(sample, task.stretch, choose_zoom, run)
    return nodes.compress(nodes["score"] > (task.threshold or 0)), zoom


def _frame_by_frame(
    task: _Task, drift_px: FloatArray, size: Size, images: tuple[FloatArray, FloatArray], run: Map
) -> _Found:
    spots = find_in_frames(task.frames, drift_px, task.method, size, task.threshold, run)
    linked, zoom = np.zeros(0, NODE), zoom_for(size.length_px, Bounds(size.width_px))
    if task.link:
        nodes, motion = as_tracklets(spots, size, task.max_step_px)
        scope = task.scope(zoom, size.width_px + 3 * motion.wander_px, drift_px)
        linked, _ = tracks.bridge(link_nodes(nodes, scope), scope)
    return _Found(linked, as_nodes(spots), size, zoom, *images)


def _sample(frames: Screened, steady: FloatArray, drift_px: FloatArray) -> SplitSample:
    """Split the middle frame into what stays and what changes, to look at."""
    frame = len(drift_px) // 2
    raw = read_frames(frames, frame, frame + 1)
    background = np.roll(steady, np.rint(drift_px[frame, ::-1]).astype(int), (0, 1))[None]
    return SplitSample((frame,), raw, background, raw - background)
