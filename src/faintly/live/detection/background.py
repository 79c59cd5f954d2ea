"""A window's low-rank background: haze, axons and the objects that stay in place throughout.

An object of the average that is at some time missing from its place (it paused, crept or swayed)
is left out of the background. It is then found frame by frame, whole, like any mover.
"""

from dataclasses import dataclass

import numpy as np

from faintly.core.jit import kernel
from faintly.core.noise import stride_for
from faintly.live.detection.average import Average, middle_mean
from faintly.live.detection.spots import Size, pixel_of
from faintly.live.detection.still import find_still
from faintly.live.filters import band_pass, blur, gaussian_taps, shifted, spread
from faintly.live.threads import Map
from faintly.live.window import Window
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

# The log of the odds at which an object counts as missing for a stretch of frames.
_MISSING = 11.0
_FEWEST_TO_AGREE = 5
# An object is probed at its centre and at these shares of its length and width to each side.
_PROBES = np.array([[0, 0], [0.35, 0], [-0.35, 0], [0, 0.35], [0, -0.35]])


@dataclass(frozen=True, eq=False)
class Background:
    """Frame t's background is `weights[t]` times `layers`, which lie on the window's canvas."""

    layers: FloatArray  # axons, haze, a constant and the fixed objects
    weights: FloatArray
    noise: FloatArray
    fixed: AnyArray  # spots on the canvas
    change: FloatArray  # (t, fixed, probe): a probe's light over its usual light
    change_noise: FloatArray  # (fixed,)
    fading: FloatArray  # (t,): the signal relative to the window's average
    bleaching: FloatArray  # the same, but from a broad glow where the few objects say little

    def of_frame(self, window: Window, frame: int) -> FloatArray:
        axons, haze, level, fixed = self.weights[frame]
        image = np.empty(window.frames.shape[1:], np.float32)
        x, y = window.corners[frame]
        _combine(self.layers, x, y, axons, haze, level, fixed, image)
        return shifted(image, *(window.drift_px[frame] - np.rint(window.drift_px[frame])))


@kernel
def _combine(
    layers: FloatArray,
    left: int,
    top: int,
    axons: float,
    haze: float,
    level: float,
    fixed: float,
    image: FloatArray,
) -> None:
    for y in range(image.shape[0]):
        one, two, three = (
            layers[0, top + y, left:],
            layers[1, top + y, left:],
            layers[2, top + y, left:],
        )
        for x in range(image.shape[1]):
            image[y, x] = axons * one[x] + haze * two[x] + fixed * three[x] + level


def fit_background(window: Window, average: Average, size: Size, run: Map = map) -> Background:
    """Find the objects of the average, and keep in the background those that never leave."""
    spots, light = find_still(average.steady, 1.1 * average.noise / np.sqrt(average.cover), size)
    glow = average.steady - light * _share(spots, np.ones(len(spots), bool), light.shape)
    smooth = blur(glow, 0.7 * size.sigma_px)
    axons = smooth - blur(smooth, 8 * size.sigma_px)
    haze = glow - axons
    weights, axons_show = _fit_weights(window, average, axons, haze, run)
    x, y = _probe_positions(spots)
    usual, under_axons, under_haze = (
        _probe(image, x, y, size) for image in (average.steady - glow, axons, haze)
    )
    seen = np.array(list(run(lambda t: _probe_frame(window, t, x, y, size), range(len(weights)))))
    seen -= np.tensordot(weights, [under_axons, under_haze, np.ones_like(usual)], 1)
    change = seen / np.maximum(usual, 1e-20)
    noise = average.noise[pixel_of(spots, light.shape)] / (3.5 * size.sigma_px)
    change_noise = noise[:, None] / np.maximum(usual, 1e-20)
    fading = _fading(change[:, :, 0], change_noise[:, 0], weights[:, 0] if axons_show else None)
    if not axons_show and _moved_on(window, fading, size):
        fading = np.ones(len(fading))
    fixed = _stays(change, change_noise, fading) & (change_noise[:, 0] < 1.2)
    trusty = axons_show or 0 < np.abs(np.diff(fading)).mean() < 0.025
    layers = np.array([axons, haze, light * _share(spots, fixed, light.shape)], np.float32)
    return Background(
        layers,
        np.column_stack([weights, fading]).astype(np.float32),
        _without_movement(average.noise, _share(spots, ~fixed, light.shape), size),
        spots[fixed],
        change[:, fixed],
        change_noise[fixed, 0],
        fading,
        fading if trusty else _glow_signal(window, average, smooth, size, fading),
    )


def _share(spots: AnyArray, chosen: BoolArray, shape: tuple[int, ...]) -> FloatArray:
    """Map the share of the light at each pixel that belongs to the chosen spots."""
    own, whole = np.zeros((2, *shape), np.float32)
    _add_footprints(spots[chosen], own)
    _add_footprints(spots, whole)
    return own / (whole + np.float32(0.002))


@kernel
def _add_footprints(spots: AnyArray, image: FloatArray) -> None:
    height, width = image.shape
    for index in range(len(spots)):
        spot = spots[index]
        reach = int(1.8 * max(spot.length, spot.width)) + 2
        cos, sin = np.cos(spot.angle), np.sin(spot.angle)
        for y in range(max(int(spot.y) - reach, 0), min(int(spot.y) + reach + 1, height)):
            for x in range(max(int(spot.x) - reach, 0), min(int(spot.x) + reach + 1, width)):
                along = ((x - spot.x) * cos + (y - spot.y) * sin) / (spot.length + 1)
                across = ((y - spot.y) * cos - (x - spot.x) * sin) / (spot.width + 1)
                image[y, x] += np.exp(-3.5 * (along * along + across * across))


def _fit_weights(
    window: Window, average: Average, axons: FloatArray, haze: FloatArray, run: Map
) -> tuple[FloatArray, bool]:
    """Return each frame's (axons, haze, level), and whether the axons' weight is well known."""
    objects = average.steady - axons - haze
    step = stride_for(axons, 40_000)
    free = np.abs(objects) < 0.2 * average.noise
    level = float(haze.mean())
    terms = np.array([axons, haze - level, np.ones_like(axons)]) * free
    scale = float(np.median(average.noise[::step, ::step]))

    def fit(frame: int) -> FloatArray:
        rows, columns = window.place(frame)
        design = terms[:, rows, columns][:, ::step, ::step].reshape(3, -1)
        excess = (
            window.frames[frame, ::step, ::step] - average.steady[rows, columns][::step, ::step]
        )
        # A weight that the frame says little about stays at 1.
        prior = np.diag([(scale / 0.3) ** 2, (scale / 0.3) ** 2, 1e-6])
        return np.linalg.solve(design @ design.T + prior, design @ excess.ravel())

    excess = np.array(list(run(fit, range(len(window.frames)))))
    # Movers add to the axons in every frame alike.
    excess[:, 0] -= middle_mean(excess[:, 0]) + 1 - average.usual
    excess[:, 2] -= excess[:, 1] * level
    contrast = float(np.square(terms[0, ::step, ::step]).sum()) / scale**2
    return excess + np.array([1, 1, 0]), contrast > 2500


def _probe_positions(spots: AnyArray) -> tuple[FloatArray, FloatArray]:
    along, across = (
        spots["length"][:, None] * _PROBES[:, 0],
        spots["width"][:, None] * _PROBES[:, 1],
    )
    cos, sin = np.cos(spots["angle"])[:, None], np.sin(spots["angle"])[:, None]
    x = spots["x"][:, None] + along * cos - across * sin
    return x, spots["y"][:, None] + along * sin + across * cos


def _probe_frame(
    window: Window, frame: int, x: FloatArray, y: FloatArray, size: Size
) -> FloatArray:
    right, down = window.drift_px[frame] - window.origin
    return _probe(window.frames[frame], x + right, y + down, size)


def _probe(image: FloatArray, x: FloatArray, y: FloatArray, size: Size) -> FloatArray:
    """Return the blurred image at each position, or NaN outside it."""
    values, taps = np.empty(x.shape), gaussian_taps(size.sigma_px)
    _blurred_at(np.require(image, np.float32, "C"), x.ravel(), y.ravel(), taps, values.ravel())
    return values


@kernel
def _blurred_at(
    image: FloatArray, xs: FloatArray, ys: FloatArray, taps: FloatArray, values: FloatArray
) -> None:
    height, width = image.shape
    count = len(taps)
    for k in range(len(xs)):
        if not (-1 <= xs[k] <= width and -1 <= ys[k] <= height):
            values[k] = np.nan
            continue
        column, row = int(xs[k] + 1) - 1, int(ys[k] + 1) - 1
        right, down, total = xs[k] - column, ys[k] - row, 0.0
        for j in range(count + 1):
            y, line = min(max(row + j - count // 2, 0), height - 1), 0.0
            for i in range(count):
                x = column + i - count // 2
                here, after = (
                    image[y, min(max(x, 0), width - 1)],
                    image[y, min(max(x + 1, 0), width - 1)],
                )
                line += taps[i] * (here + right * (after - here))
            total += line * ((1 - down) * taps[j] if j < count else 0.0)
            total += line * (down * taps[j - 1] if j else 0.0)
        values[k] = total


def _fading(change: FloatArray, noise: FloatArray, axons: FloatArray | None) -> FloatArray:
    """Return each frame's signal: from the objects if enough agree, or else from the axons."""
    fallback = np.ones(len(change)) if axons is None else axons
    clear = change[:, (noise < 0.6) & np.isfinite(change).all(axis=0)]
    if clear.shape[1] < _FEWEST_TO_AGREE:
        return fallback.clip(0)
    middle = np.sort(clear, axis=1)[:, clear.shape[1] // 3 : -(clear.shape[1] // 3)].mean(axis=1)
    # Objects that all leave their places have not faded.
    if axons is None and np.median(np.abs(clear - middle[:, None]) / (noise.mean() + 0.15)) > 1:
        return fallback
    return middle.clip(0)


def _glow_signal(
    window: Window, average: Average, glow: FloatArray, size: Size, fallback: FloatArray
) -> FloatArray:
    """Return each frame's light on the glow over that beside it, which traffic hardly changes."""
    low, high = np.quantile(glow[::2, ::2], [0.5, 0.99])
    lit, dark = glow > low + 0.25 * (high - low), glow <= low
    clear = (high - low) * np.sqrt(lit.sum()) > 100 * np.median(average.noise[::4, ::4])
    if not clear or lit.sum() < 100 * size.width_px * size.length_px:
        return fallback
    light = np.zeros(len(window.frames))
    for t, frame in enumerate(window.frames):
        on, off = (frame[part[window.place(t)]] for part in (lit, dark))
        light[t] = on.mean() - off.mean() if len(on) and len(off) else 0
    return light.clip(0) / light.mean() if light.mean() > 0 else fallback


def _moved_on(window: Window, fading: FloatArray, size: Size) -> bool:
    """Tell whether the frame that seems dimmest still has bright objects, only elsewhere.

    Movers that keep in step all leave their places at once, which looks like fading.
    """
    lit = np.flatnonzero(np.ptp(window.frames[:, ::4, ::4], axis=(1, 2)))
    if not len(lit) or fading[lit].min() >= 0.6 * fading.max():
        return False
    dim, bright = (
        band_pass(window.frames[frame], size.filter_px)
        for frame in (lit[fading[lit].argmin()], fading.argmax())
    )
    return bool(dim.max() > max(0.8 * bright.max(), 8 * spread(dim)))


def _stays(change: FloatArray, noise: FloatArray, fading: FloatArray) -> BoolArray:
    """Tell which objects have no stretch of frames in which a part of them is missing."""
    expected = fading[:, None, None]
    odds = np.nan_to_num(expected * (0.5 * expected - change) / (noise**2 + 0.1**2))
    # One bad frame, out of focus say, is no proof.
    total = np.cumsum(odds.clip(-_MISSING / 2, _MISSING / 2.5), axis=0)
    worst = (total - np.minimum.accumulate(np.minimum(total, 0), axis=0)).max(axis=0)
    often = (odds > _MISSING / 2).mean(axis=0) > 0.1
    # A mover leaves a trace in a short average, but is there in few of the frames.
    mostly = (np.nan_to_num(expected * (change - 0.4 * expected))[:, :, 0] < 0).mean(axis=0) < 0.5
    return ((worst < _MISSING) & ~often).all(axis=1) & mostly


def _without_movement(noise: FloatArray, moved: FloatArray, size: Size) -> FloatArray:
    """Where an object came and went, a pixel's spread is no noise: take that of its surround."""
    quiet = blur(moved, 2.5) < 0.2
    if quiet.all():
        return noise
    weight = quiet + np.float32(1e-3)
    around = blur(noise * weight, 4 * size.sigma_px) / blur(weight, 4 * size.sigma_px)
    return np.where(quiet, noise, np.minimum(noise, 1.3 * around))
