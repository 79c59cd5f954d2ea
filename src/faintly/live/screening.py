"""Look a movie over first: refuse what cannot be tracked, and set aside what would mislead."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from faintly.core.fourier import sum_blocks
from faintly.core.noise import stride_for
from faintly.errors import InputError
from faintly.live.filters import band_pass, blur
from faintly.live.regions import cell_bodies, lettering, masked, padding
from faintly.live.window import each_frame, read_frames
from faintly.model.arrays import AnyArray, BoolArray, FloatArray
from faintly.model.movie import Frames

FEWEST_FRAMES = 6  # to tell what stays from what moves
_HELD_PIXELS = 2**27  # a smaller movie is read once, and kept
_LOOKED_AT_FRAMES, _NEIGHBOUR_FRAMES = 9, 7
_FLASH_STEPS, _FLASH_DEVIATIONS = 8.0, 1.0  # the usual change of level; a pixel's noise
_ALTERNATING_SHARE, _ALTERNATING_CONTRAST = 0.02, 1.3  # of the pixels; of one frame to the next
_DARKER = 1.3  # how much further the dark tail must reach than the bright one


@dataclass(frozen=True, eq=False)
class Screened:
    """A movie with bright objects, whose flashes and excluded regions are painted over."""

    raw: Frames
    left_out: BoolArray  # frames that are blank or flooded with light
    excluded: BoolArray  # (y, x)
    filling: FloatArray  # for the excluded pixels
    dark: bool
    regions: tuple[str, ...]  # what the excluded pixels hold

    @property
    def shape(self) -> tuple[int, ...]:
        return self.raw.shape

    def __getitem__(self, frames: slice, /) -> AnyArray:
        pixels, bad = self.raw[frames], np.flatnonzero(self.left_out[frames])
        if not (self.dark or len(self.filling) or len(bad)):
            return pixels
        pixels, good = pixels.astype(np.float32), np.flatnonzero(~self.left_out)
        for index in bad if len(good) else ():
            nearest = good[np.abs(good - (frames.start or 0) - index).argmin()]
            pixels[index] = self.raw[nearest : nearest + 1][0]
        pixels *= -1 if self.dark else 1
        pixels[:, self.excluded] = self.filling
        return pixels


def screen(frames: Frames) -> Screened:
    """Screen a (t, y, x) movie, or a kymograph as frames of one row."""
    count, height, width = frames.shape
    frames = frames[0:count] if count * height * width <= _HELD_PIXELS else frames
    glimpses = _glimpses(frames)
    left_out = _blank_or_flooded(glimpses)
    good = np.flatnonzero(~left_out)
    excluded, filling = np.zeros((height, width), bool), np.zeros(0, np.float32)
    if not len(good):
        return Screened(frames, left_out, excluded, filling, False, ())
    if height == 1:
        rows = glimpses[good]
        dark = _is_dark(rows - ndimage.uniform_filter1d(rows, max(rows.shape[1] // 4, 1)), 0.02)
        return Screened(frames, left_out, excluded, filling, dark, ())
    _refuse_alternation(glimpses[good[0] :])
    chosen = good[np.unique(np.linspace(0, len(good) - 1, _LOOKED_AT_FRAMES).round().astype(int))]
    some = np.concatenate([read_frames(frames, t, t + 1) for t in chosen])
    regions = {"padding": padding(some)}
    if count >= FEWEST_FRAMES:
        regions["a masked region"] = masked(some) & ~regions["padding"]
    middle = _filled(some[len(some) // 2], np.any(list(regions.values()), axis=0))
    dark = _is_dark(band_pass(sum_blocks(middle, 2), 1.0), 0.003)
    if count >= FEWEST_FRAMES:
        some *= -1 if dark else 1
        regions |= {"lettering": lettering(some), "a cell body": cell_bodies(some)}
    excluded = np.any(list(regions.values()), axis=0)
    if excluded.any():
        filling = _filled(-middle if dark else middle, excluded)[excluded]
    names = tuple(name for name, region in regions.items() if region.any() and name != "padding")
    return Screened(frames, left_out, excluded, filling, dark, names)


def _glimpses(frames: Frames) -> FloatArray:
    """Return a few thousand pixels of each frame, and refuse a movie that shows nothing."""
    step = 1 if frames.shape[1] == 1 else stride_for(np.empty(frames.shape[1:], bool), 10_000)
    rows: list[AnyArray] = []
    each_frame(
        lambda _, frame: rows.append(frame[::step, ::step].flatten()),
        frames,
        range(frames.shape[0]),
        map,
    )
    glimpses = np.array(rows, np.float32)
    finite = np.isfinite(glimpses)
    if not finite.any():
        raise InputError("Its pixels are all NaN or infinite, so there is nothing to see.")
    if rows[0].dtype.kind in "iu":
        top = float(glimpses.max())
        if (
            top >= 255
            and np.log2(top + 1) % 2 == 0
            and (glimpses == top).mean() > 0.999
            and np.ptp(frames[0:1]) == 0
        ):
            raise InputError(
                f"It is saturated: its pixels are all {top:.0f}, so there is nothing to see."
            )
    return np.where(finite, glimpses, np.median(glimpses[finite][::7]))


def _blank_or_flooded(glimpses: FloatArray) -> BoolArray:
    """Mark the frames whose level leaps from that of their neighbours, and comes back."""
    flat = np.ptp(glimpses, axis=1) == 0
    blank = flat if flat.mean() < 0.5 else np.zeros_like(flat)
    if len(glimpses) < FEWEST_FRAMES:
        return blank
    level = glimpses.mean(axis=1, dtype=float)
    leap = np.abs(level - _running_median(level))
    step = _running_median(np.abs(np.diff(level, append=level[-2])))
    noise = np.median(np.abs(np.diff(glimpses[:, ::3], axis=0)).mean(axis=1))
    return blank | (
        leap > np.maximum(_FLASH_STEPS * step, _FLASH_DEVIATIONS * noise) + 1e-3 * np.ptp(glimpses)
    )


def _running_median(values: FloatArray) -> FloatArray:
    # SciPy 1.16's median filter is wrong on a series that is much shorter than its window.
    padded = np.pad(values, _NEIGHBOUR_FRAMES, "reflect")
    return np.median(sliding_window_view(padded, 2 * _NEIGHBOUR_FRAMES + 1), axis=1)


def _refuse_alternation(glimpses: FloatArray) -> None:
    """Refuse frames that show different scenes by turns. A lamp's flicker changes no scene."""
    glimpses = glimpses[:96] - glimpses[:96].mean(axis=1, keepdims=True)
    if len(glimpses) < 8:
        return
    mean = glimpses.mean(axis=0)
    rest = glimpses - np.outer(glimpses @ mean / (mean @ mean + 1e-30), mean)
    spreads = np.diff(np.quantile(glimpses[:, ::3], [0.1, 0.9], axis=1), axis=0)[0]
    for period in range(2, min(len(rest) // 4, 4) + 1):
        # Each frame against the mean of its two neighbours, which takes out slow change.
        kinks = (rest[1:-1] - (rest[:-2] + rest[2:]) / 2)[::period]
        floor = 1e-30 + 1e-3 * np.ptp(mean) + 0.5 * np.median(kinks.std(axis=0))
        surprise = np.abs(kinks.mean(axis=0)) / (kinks.std(axis=0) + floor) * np.sqrt(len(kinks))
        turns = spreads[: len(spreads) // period * period].reshape(-1, period)
        usual = np.median(turns, axis=0)
        uneven = (
            turns[:, usual.argmax()] > _ALTERNATING_CONTRAST * turns[:, usual.argmin()]
        ).mean() > 0.9
        if uneven or (surprise > 4 + 8 / len(kinks)).mean() > _ALTERNATING_SHARE:
            raise InputError(
                f"Its frames alternate between {period} scenes, like channels or z planes "
                "that the file does not label. Save it as a hyperstack (in Fiji: Image > "
                "Hyperstacks > Stack to Hyperstack), and choose one with `channel`."
            )


def _is_dark(detail: FloatArray, tail: float) -> bool:
    low, middle, high = np.quantile(detail, [tail, 0.5, 1 - tail])
    return bool(middle - low > _DARKER * (high - middle) and detail.size > 500)


def _filled(image: FloatArray, holes: BoolArray) -> FloatArray:
    """Fill holes smoothly from what lies around them."""
    if not holes.any() or holes.all():
        return image
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return np.where(holes, blur(image[tuple(nearest)], 4), image)
