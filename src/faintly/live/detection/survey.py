"""A quick look over a whole movie, in binned frames, for where its objects are and go.

Nothing here is final. It only has to show where lines should run, and whether the objects keep to
lines at all.
"""

from typing import NamedTuple

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.core.noise import median, stride_for
from faintly.core.peaks import find_peaks
from faintly.core.threads import Map
from faintly.live.detection.average import Average, average
from faintly.live.detection.paths import LEAST_SCORE, Motion, find_pieces
from faintly.live.detection.sizing import estimate_motion
from faintly.live.detection.spots import SPOT, Size, find_spots, pixel_of, rescaled
from faintly.live.detection.still import find_still
from faintly.live.filters import band_pass, blur, border_gain, crowded_noise, shifted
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
_PEAKS_PER_SIGMA2 = 0.0635  # Rice's formula, for a band-passed field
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
    looks, pieces = [], 0
    images = np.zeros((3, height // binning, width // binning), np.float32)
    for start, stop in even_spans(count, longest):
        window = Window(
            read_frames(frames, start, stop, binning, run), drift_px[start:stop] / binning
        )
        usual = average(window, run)
        look = _look(
            window,
            usual,
            small,
            max_step_px and max_step_px / binning,
            frames.left_out[start:stop],
            run,
        )
        look.spots["frame"] += start
        look.lone["frame"] += start
        look.spots["piece"] += pieces
        pieces = max(pieces, look.spots["piece"].max(initial=0) + 1)
        looks.append(look)
        images += window.first_view(
            [usual.mean, usual.steady, np.ones_like(usual.mean)], usual.cover
        )
    spots, lone, motions, crowded = zip(*looks, strict=True)
    steps_px, wander_px = np.transpose(motions) * binning
    mean, steady = (
        _unbinned(image / images[2].clip(1e-6), binning, (height, width)) for image in images[:2]
    )
    return Survey(
        rescaled(np.concatenate(spots), binning),
        rescaled(np.concatenate(lone), binning),
        Motion(float(steps_px.max()), float(np.median(wander_px))),
        2 * sum(crowded) > len(crowded),
        mean,
        steady,
        median(usual.noise[::4, ::4]) * binning,
    )


class _Look(NamedTuple):
    """One window's part of a survey, in its own pixels and frames."""

    spots: AnyArray
    lone: AnyArray
    motion: Motion
    crowded: bool


def _look(
    window: Window,
    usual: Average,
    size: Size,
    max_step_px: float | None,
    left_out: BoolArray,
    run: Map,
) -> _Look:
    spots, noise, persistence = _movers(window, usual, size, left_out, run)
    motion = estimate_motion(spots, size, max_step_px)
    # Paths are grown forwards in time, so where they are few they are grown backwards as well.
    paths = _on_pieces(spots, size, motion, persistence)
    if len(spots) < _FEW_SPOTS:
        back = spots.copy()
        back["frame"], back["piece"] = len(left_out) - 1 - spots["frame"], -1
        back = _on_pieces(back[np.argsort(back["frame"], kind="stable")], size, motion, persistence)
        back["frame"] = len(left_out) - 1 - back["frame"]
        back["piece"] += paths["piece"].max(initial=0) + 1
        paths = np.concatenate([paths, back])
    still = find_still(usual.steady, 1.1 * usual.noise / np.sqrt(usual.cover), size)
    still = still[still["height"] > _STILL_SCORE * noise[pixel_of(still, noise.shape)]]
    still["x"], still["y"] = still["x"] - window.origin[0], still["y"] - window.origin[1]
    still["piece"], still["fixed"] = paths["piece"].max(initial=0) + 1 + np.arange(len(still)), True
    still["frame"] = middle = len(left_out) // 2
    return _Look(
        np.concatenate([paths, still]),
        spots[(spots["piece"] < 0) & (spots["score"] > _LONE_SCORE)],
        motion,
        persistence > _CROWDED_PERSISTENCE and crowded_noise(window.frames[middle]) is not None,
    )


def _on_pieces(spots: AnyArray, size: Size, motion: Motion, persistence: float) -> AnyArray:
    """Number the spots' pieces of steady motion, and return the spots of the convincing ones."""
    # Noise that lasts from frame to frame makes paths of its own.
    evidence = find_pieces(spots, size, motion) * (1 - max(persistence, 0))
    piece = spots["piece"] + 1
    sound = (np.bincount(piece, evidence) > _PIECE_EVIDENCE) & (np.bincount(piece) >= _PIECE_SPOTS)
    return spots[sound[piece] & (piece > 0)]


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

    def find(t: int) -> AnyArray:
        image = foreground(t)
        response = band_pass(image, size.filter_px)
        spots = find_spots(image, response, noise[window.place(t)] * gain, size, threshold)
        # An exponential tail, which is the heaviest that light makes, turned into a Gaussian one.
        spots["score"] = np.sqrt(_ANCHORS[0] ** 2 + slope * (spots["score"] - anchors[0]))
        spots["x"] -= window.drift_px[t, 0]
        spots["y"] -= window.drift_px[t, 1]
        spots["frame"] = t
        return spots[np.argsort(spots["y"], kind="stable")]

    return (
        np.concatenate([np.zeros(0, SPOT), *run(find, np.flatnonzero(~left_out))]),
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
    peaks = find_peaks(np.concatenate(scores * quiet), threshold=1.0).score
    area = quiet.sum() * len(scores) * _PEAKS_PER_SIGMA2 / size.filter_px**2
    ranks = (area * _ANCHORS * np.exp(-(_ANCHORS**2) / 2)).astype(int).clip([12, 3])
    anchors = np.maximum(np.append(peaks, 0)[ranks.clip(0, len(peaks))], 0.9 * _ANCHORS)
    now, then = scores[:, quiet].ravel().clip(-3, 3), later[:, quiet].ravel().clip(-3, 3)
    return anchors, float(now @ then / (now @ now + 0.1 * len(now)))


def _unbinned(image: FloatArray, binning: int, shape: tuple[int, int]) -> FloatArray:
    from PIL import Image

    height, width = (side * binning for side in image.shape)
    whole = np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))
    return np.pad(whole, ((0, shape[0] - height), (0, shape[1] - width)), mode="edge")
