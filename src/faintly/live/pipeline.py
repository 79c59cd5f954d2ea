"""One movie from pixels to spots and tracks."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.live.detection import windows as analysis
from faintly.live.detection.gathering import Gathered
from faintly.live.detection.sizing import FEWEST_FRAMES, binning_for, estimate_size
from faintly.live.detection.spots import Size
from faintly.live.linking import assignment as linking
from faintly.live.linking import tracks
from faintly.live.linking.pieces import Scope
from faintly.live.registration.drift import SLOW_PX_FRAME, measure_drift, steadied
from faintly.live.registration.from_tracks import drift_left, matters
from faintly.live.threads import Map, threads
from faintly.live.window import Window, dither, padding, read_frames
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import Movie
from faintly.model.tracking import METHODS, Findings, TrackSettings

_SMALLEST_FRAME_PX = 8
_SURVEY_FRAMES = 16


class _Found(NamedTuple):
    spots: pd.DataFrame
    tracks: pd.DataFrame
    gathered: Gathered
    size: Size
    binning: int
    drift_left_px: FloatArray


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
            f"--max-step does not apply: detecting by {settings.method} links nothing."
        )


def analyse_movie(
    movie: Movie, settings: TrackSettings, *, link: bool = True, workers: int = 1
) -> Findings:
    """Find a movie's spots and tracks. The result is the same with any number of `workers`."""
    check_settings(settings, link=link)
    count, height, width = movie.frames.shape
    lengths_px = _checked_lengths(movie, settings)
    with threads(workers) as run:
        drift = measure_drift(movie.frames, run) if settings.correct_drift else np.zeros((count, 2))
        found = _find(movie, settings, lengths_px, drift, link, run)
        left = found.drift_left_px
        if settings.correct_drift and matters(left / found.binning):
            del found
            drift = steadied(drift + left)
            found = _find(movie, settings, lengths_px, drift, link, run)
    gathered, size, binning = found.gathered, found.size, found.binning
    frames = {"drift_x_px": drift[:, 0], "drift_y_px": drift[:, 1], "bleaching": gathered.bleaching}
    estimates = size._asdict() | {
        "binning": binning,
        **{name: value * binning for name, value in gathered.motion._asdict().items()},
        "noise": gathered.noise * binning,
    }
    return Findings(
        found.spots,
        found.tracks,
        pd.DataFrame({"frame": np.arange(count), **frames}),
        {name: round(value, 3) for name, value in estimates.items()},
        gathered.mean_image((height, width)),
        gathered.sample(movie.frames),
    )


def _checked_lengths(movie: Movie, settings: TrackSettings) -> tuple[float | None, float | None]:
    count, height, width = movie.frames.shape
    if min(height, width) < _SMALLEST_FRAME_PX:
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


def _size(movie: Movie, drift_px: FloatArray, length_px: float | None) -> Size:
    """Survey the first frames that are not blank, since bleaching makes them the clearest."""
    count = len(drift_px)
    for start in range(0, count, _SURVEY_FRAMES):
        stop = min(start + _SURVEY_FRAMES, count)
        frames = read_frames(movie.frames, start, stop)
        dither(frames, start)
        lit = np.ptp(frames, axis=(1, 2)) > 0
        if lit.any():
            frames = frames if lit.all() else frames[lit]
            return estimate_size(Window(frames, drift_px[start:stop][lit]), length_px)
    return estimate_size(Window(frames, drift_px[start:stop]), length_px)


def _gather(
    movie: Movie, drift_px: FloatArray, plan: analysis.Plan, binning: int, run: Map
) -> Gathered:
    count, height, width = movie.frames.shape
    gathered = Gathered(count, (height // binning, width // binning), binning)
    for read, own in analysis.spans(count, height * width // binning**2):
        frames = read_frames(movie.frames, read.start, read.stop, binning, run)
        bands = padding(frames)
        dither(frames, read.start)
        window = Window(frames, drift_px[read.start : read.stop] / binning)
        seen = analysis.without_padding(analysis.look(window, plan, run), window, bands, plan.size)
        gathered.add(window, seen, read, own)
        del frames, window, seen  # before the next is read
    return gathered


def _find(
    movie: Movie,
    settings: TrackSettings,
    lengths_px: tuple[float | None, float | None],
    drift_px: FloatArray,
    link: bool,
    run: Map,
) -> _Found:
    size_px, max_step_px = lengths_px
    size = _size(movie, drift_px, size_px)
    binning = min(binning_for(size), min(movie.frames.shape[1:]) // _SMALLEST_FRAME_PX)
    small = Size(size.width_px / binning, size.length_px / binning)
    max_step = max_step_px and max_step_px / binning
    plan = analysis.Plan(settings.method, small, settings.threshold, max_step, link)
    gathered = _gather(movie, drift_px, plan, binning, run)
    scope = Scope(small, *gathered.motion, gathered.shape, drift_px / binning, gathered.blank)
    spots, linked = _linked(gathered, plan, scope)
    left = drift_left(linked, scope.drift_px, small, SLOW_PX_FRAME / binning) * binning
    found = tracks.table(spots, drift_px, binning).drop(columns="track").fillna({"score": 0.0})
    return _Found(found, tracks.table(linked, drift_px, binning), gathered, size, binning, left)


def _linked(gathered: Gathered, plan: analysis.Plan, scope: Scope) -> tuple[AnyArray, AnyArray]:
    """Return the accepted spots, and the tracks."""
    spots, evidence = gathered.spots()
    guided = plan.method == "auto" and len(scope.blank) >= FEWEST_FRAMES
    linked = linking.link(spots, evidence, scope) if plan.link or guided else spots[:0]
    linked, present = tracks.bridge(linked, spots, scope)
    if guided:
        spots = tracks.vouched_for(spots, linked[present])
    return spots[np.lexsort((-spots["score"], spots["frame"]))], linked
