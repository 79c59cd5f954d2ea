"""A quick look over a whole movie, in binned frames, for where its objects are and go.

Nothing here is final. It only has to show where lines should run, and whether the objects keep to
lines at all.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from faintly.core.fourier import sum_blocks
from faintly.core.noise import median, stride_for
from faintly.core.peaks import find_peaks
from faintly.core.threads import Map, pipelined, together
from faintly.live.detection.average import Average, average
from faintly.live.detection.null import PEAKS_PER_SIGMA2
from faintly.live.detection.paths import LEAST_SCORE, Motion, find_pieces
from faintly.live.detection.sizing import estimate_motion
from faintly.live.detection.spots import SPOT, Size, find_spots, pixel_of, rescaled
from faintly.live.detection.still import find_still
from faintly.live.filters import band_pass, blur, border_gain, crowded_noise, shifted
from faintly.live.records import concatenated, sorted_by
from faintly.live.screening import Screened
from faintly.live.window import Window, even_spans, read_frames
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

_WINDOW_FRAMES, _WINDOW_PIXELS = 100, 2**27
_WIDTH_PX = 1.9  # of an object, once binned
_CELL_PX = 8
_NULL_PAIRS, _NULL_PIXELS = 4, 500_000
_QUIET = 0.6  # the share of the field in which the noise is measured
# The Gaussian scores whose counts of peaks fix the tail of this movie's noise.
_ANCHORS = np.array([2.4, 3.4])
_PIECE_EVIDENCE, _PIECE_SPOTS = 14.0, 4
_FEW_SPOTS = 10_000
_STILL_SCORE = 1.2  # in one frame
_LONE_SCORE = 7.0
_CROWDED_PERSISTENCE = 0.6


class Survey(NamedTuple):
    """Spots are drift-corrected, in the pixels of the frames that were given."""

    spots: AnyArray  # on pieces of steady motion, or `fixed` in a window's average
    lone: AnyArray  # clear, but on no piece
    motion: Motion
    crowded: bool  # no background shows between the movers
    mean: FloatArray
    steady: FloatArray  # the mean without movers
    noise: float  # of one pixel in one frame


def survey(
    frames: Screened, drift_px: FloatArray, size: Size, max_step_px: float | None, run: Map
) -> Survey:
    """Look at a movie a window of frames at a time, and put together what they show."""
    count, height, width = frames.shape
    binning = max(min(round(size.width_px / _WIDTH_PX), min(height, width) // 16), 1)
    small = Size(max(size.width_px / binning, _WIDTH_PX), max(size.length_px / binning, _WIDTH_PX))
    longest = min(_WINDOW_FRAMES, max(_WINDOW_PIXELS * binning**2 // (height * width), 20))
    images = np.zeros((3, height // binning, width // binning), np.float32)
    step_px = max_step_px and max_step_px / binning

    def load(span: tuple[int, int]) -> tuple[Window, Average]:
        window = Window(read_frames(frames, *span, binning, run), drift_px[slice(*span)] / binning)
        usual = average(window, run)
        shown = [usual.mean, usual.steady, np.ones_like(usual.mean)]
        images[:] += window.first_view(shown, usual.cover)
        return window, usual

    def look_at(span: tuple[int, int], loaded: tuple[Window, Average]) -> _Look:
        look = _look(*loaded, small, step_px, frames.left_out[slice(*span)], run)
        look.spots["frame"] += span[0]
        look.lone["frame"] += span[0]
        return look

    looks, pieces = list(pipelined(run, load, look_at, even_spans(count, longest))), 0
    for look in looks:
        look.spots["piece"] += pieces
        pieces = max(pieces, look.spots["piece"].max(initial=0) + 1)
    spots, lone, motions, crowded, noise = zip(*looks, strict=True)
    steps_px, wander_px = np.transpose(motions) * binning
    mean, steady = (
        _unbinned(image / images[2].clip(1e-6), binning, (height, width)) for image in images[:2]
    )
    return Survey(
        rescaled(concatenated(spots), binning),
        rescaled(np.concatenate(lone), binning),
        Motion(float(steps_px.max()), float(np.median(wander_px))),
        2 * sum(crowded) > len(crowded),
        mean,
        steady,
        noise[-1] * binning,
    )


class _Look(NamedTuple):
    """One window's part of a survey, in its own pixels and frames."""

    spots: AnyArray
    lone: AnyArray
    motion: Motion
    crowded: bool
    noise: float


def _look(
    window: Window,
    usual: Average,
    size: Size,
    max_step_px: float | None,
    left_out: BoolArray,
    run: Map,
) -> _Look:
    spots, noise, persistence = _movers(window, usual, size, left_out, run)
    (paths, motion), still = together(
        run,
        partial(_paths, spots, size, max_step_px, persistence),
        partial(find_still, usual.steady, 1.1 * usual.noise / np.sqrt(usual.cover), size),
    )
    still = still[still["height"] > _STILL_SCORE * noise[pixel_of(still, noise.shape)]]
    still["x"], still["y"] = still["x"] - window.origin[0], still["y"] - window.origin[1]
    still["piece"], still["fixed"] = paths["piece"].max(initial=0) + 1 + np.arange(len(still)), True
    still["frame"] = middle = len(left_out) // 2
    return _Look(
        concatenated([paths, still]),
        spots.compress((spots["piece"] < 0) & (spots["score"] > _LONE_SCORE)),
        motion,
        persistence > _CROWDED_PERSISTENCE and crowded_noise(window.frames[middle]) is not None,
        median(usual.noise[::4, ::4]),
    )


def _paths(
    spots: AnyArray, size: Size, max_step_px: float | None, persistence: float
) -> tuple[AnyArray, Motion]:
    """Paths are grown forwards in time, so where they are few they are grown backwards as well."""
    motion = estimate_motion(spots, size, max_step_px)
    paths = _on_pieces(spots, size, motion, persistence)
    if not 0 < len(spots) < _FEW_SPOTS:
        return paths, motion
    back, last = spots.copy(), spots["frame"][-1]
    back["frame"], back["piece"] = last - spots["frame"], -1
    back = _on_pieces(sorted_by(back, "frame"), size, motion, persistence)
    back["frame"] = last - back["frame"]
    back["piece"] += paths["piece"].max(initial=0) + 1
    return concatenated([paths, back]), motion


def _on_pieces(spots: AnyArray, size: Size, motion: Motion, persistence: float) -> AnyArray:
    """Number the spots' pieces of steady motion, and return the spots of the convincing ones."""
    # Noise that lasts from frame to frame makes paths of its own.
    evidence = find_pieces(spots, size, motion) * (1 - max(persistence, 0))
    piece = spots["piece"] + 1
    sound = (np.bincount(piece, evidence) > _PIECE_EVIDENCE) & (np.bincount(piece) >= _PIECE_SPOTS)
    return spots.compress(sound[piece] & (piece > 0))


def _movers(
    window: Window, usual: Average, size: Size, left_out: BoolArray, run: Map
) -> tuple[AnyArray, FloatArray, float]:
    """Return the foreground's peaks by frame and y, its noise, and the noise's persistence."""

    def foreground(t: int) -> FloatArray:
        fraction = window.drift_px[t] - np.rint(window.drift_px[t])
        image = shifted(usual.steady[window.place(t)], *fraction) * np.float32(-usual.contrast[t])
        image += window.frames[t]
        image -= median(image[::9, ::9])
        return image

    # The noise is measured in some pairs of neighbouring frames.
    count, shape = len(window.frames), window.frames.shape[1:]
    some = np.linspace(0, count - 2, _NULL_PAIRS + _NULL_PIXELS // (shape[0] * shape[1]))
    some = np.unique(some.round().astype(int)) + np.array([[0], [1]])
    responses = np.array(list(run(lambda t: band_pass(foreground(t), size.filter_px), some.flat)))
    restless, cover = np.zeros((2, *window.canvas_shape), np.float32)
    for t, response in zip(some.flat, responses, strict=True):
        restless[window.place(t)] += np.abs(response)
        cover[window.place(t)] += 1
    restless = np.where(cover > 0, restless / cover.clip(1), restless.sum() / cover.sum())
    noise = _noise_map(restless, usual.noise, 0.004 * float(responses.max()) + 1e-30)
    gain = border_gain(shape, size.filter_px)
    for t, response in zip(some.flat, responses, strict=True):
        response /= noise[window.place(t)] * gain
    anchors, persistence = _null(responses[: some.shape[1]], responses[some.shape[1] :], size)
    slope = np.diff(_ANCHORS**2)[0] / max(np.diff(anchors)[0], 0.3)
    threshold = anchors[0] + ((LEAST_SCORE + 0.4) ** 2 - _ANCHORS[0] ** 2) / slope

    @lru_cache(maxsize=2)
    def noise_in_frame(left: int, top: int) -> FloatArray:
        return noise[top : top + shape[0], left : left + shape[1]] * gain

    def find(t: int) -> AnyArray:
        image = foreground(t)
        response = band_pass(image, size.filter_px)
        spots = find_spots(image, response, noise_in_frame(*window.corners[t]), size, threshold)
        # An exponential tail, which is the heaviest that light makes, turned into a Gaussian one.
        spots["score"] = np.sqrt(_ANCHORS[0] ** 2 + slope * (spots["score"] - anchors[0]))
        spots["x"] -= window.drift_px[t, 0]
        spots["y"] -= window.drift_px[t, 1]
        spots["frame"] = t
        return sorted_by(spots, "y")

    return (
        concatenated([np.zeros(0, SPOT), *run(find, np.flatnonzero(~left_out))]),
        noise,
        persistence,
    )


def _noise_map(restless: FloatArray, pixel_noise: FloatArray, floor: float) -> FloatArray:
    """Map the response's spread: that beside the traffic, or more where the light is brighter."""
    step = stride_for(restless)
    level = np.full_like(restless, np.median(restless[::step, ::step]))
    for _ in range(2):
        level = blur(np.minimum(restless, 1.5 * level), 10)
    photons = pixel_noise * np.float32(np.median((level / pixel_noise)[::step, ::step]))
    return np.maximum(1.25 * np.maximum(level, np.minimum(photons, restless)), np.float32(floor))


def _null(scores: FloatArray, later: FloatArray, size: Size) -> tuple[FloatArray, float]:
    """Measure the noise where the field is quiet, in (frames, y, x) scores and those a frame later.

    Return the scores that it passes as often as Gaussian noise passes the anchors, and its
    correlation from one frame to the next.
    """
    cell = min(_CELL_PX, *scores.shape[1:])
    energy = sum_blocks(np.abs(later).sum(axis=0), cell)
    quiet = np.zeros(scores.shape[1:], bool)
    cells = np.kron(energy <= np.quantile(energy, _QUIET), np.ones((cell, cell), bool))
    quiet[: cells.shape[0], : cells.shape[1]] = cells
    scores = scores * quiet
    # Lower peaks cannot raise an anchor.
    peaks = find_peaks(scores.reshape(-1, scores.shape[2]), threshold=0.9 * _ANCHORS[0]).score
    area = quiet.sum() * len(scores) * PEAKS_PER_SIGMA2 / size.filter_px**2
    ranks = (area * _ANCHORS * np.exp(-(_ANCHORS**2) / 2)).astype(int).clip([12, 3])
    anchors = np.maximum(np.append(peaks, 0)[ranks.clip(0, len(peaks))], 0.9 * _ANCHORS)
    now = scores.clip(-3, 3)
    chance = 0.1 * quiet.sum() * len(scores)
    return anchors, float(np.vdot(now, later.clip(-3, 3)) / (np.vdot(now, now) + chance))


def _unbinned(image: FloatArray, binning: int, shape: tuple[int, int]) -> FloatArray:
    height, width = (side * binning for side in image.shape)
    whole = np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))
    return np.pad(whole, ((0, shape[0] - height), (0, shape[1] - width)), mode="edge")
