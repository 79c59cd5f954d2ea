"""The default detector: one window's fixed objects, and the candidates for those that move."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from faintly.core.noise import stride_for
from faintly.core.peaks import close_pairs
from faintly.live.detection.background import Background
from faintly.live.detection.spots import SPOT, Size, find_spots
from faintly.live.filters import band_pass, border_gain, spread
from faintly.live.linking.paths import LEAST_SCORE
from faintly.live.threads import Map
from faintly.live.window import Window
from faintly.model.arrays import AnyArray, BoolArray, FloatArray


class Candidates(NamedTuple):
    """Spots at drift-corrected positions, with frames counted from the window's first."""

    moving: AnyArray  # sorted by frame and then y
    fixed: AnyArray  # each object is a piece
    blank: BoolArray


def find_candidates(
    window: Window, background: Background, size: Size, run: Map = map
) -> Candidates:
    """Look in each frame's foreground, down to scores that only a track can vouch for."""
    frames = range(len(window.frames))
    found = list(run(partial(_in_frame, window, background, size), frames))
    usual = ndimage.median_filter(background.fading, 11, mode="mirror")
    blank = np.array([spots is None for spots in found]) | (
        background.fading < np.maximum(0.3 * usual, 0.05)
    )
    moving = [spots for spots, dark in zip(found, blank, strict=True) if not dark]
    return Candidates(
        np.concatenate([np.zeros(0, SPOT), *moving]), _fixed_rows(window, background, blank), blank
    )


def _in_frame(window: Window, background: Background, size: Size, frame: int) -> AnyArray | None:
    raw = window.frames[frame]
    if np.ptp(raw[::4, ::4]) == 0 and np.ptp(raw) == 0:
        return None
    foreground = background.of_frame(window, frame)
    np.subtract(raw, foreground, out=foreground)
    response = band_pass(foreground, size.filter_px)
    noise = background.noise[window.place(frame)] * border_gain(raw.shape, size.filter_px)
    # Measuring the scale here allows for bleaching, and for noise that neighbours share.
    step = stride_for(raw)
    scale = spread(response[::step, ::step] / noise[::step, ::step])
    noise *= np.float32(max(scale, 0.08 / size.filter_px))
    spots = find_spots(foreground, response, noise, size, LEAST_SCORE)
    spots["x"] -= window.drift_px[frame, 0]
    spots["y"] -= window.drift_px[frame, 1]
    spots["frame"] = frame
    # Beside a dent in the foreground the filter peaks where there is no light.
    spots = spots[~((spots["score"] > 4.5) & (spots["brightness"] < 0.7 * spots["height"]))]
    spots = spots[~_ghosts(spots, window, background, size, frame)]
    return spots[np.argsort(spots["y"], kind="stable")]


def _ghosts(
    spots: AnyArray, window: Window, background: Background, size: Size, frame: int
) -> BoolArray:
    """Mark the spots that are no more than a fixed object's jitter or flicker."""
    ghost, fixed = np.zeros(len(spots), bool), background.fixed
    bright = np.flatnonzero(background.change_noise < 0.15)
    if not len(bright):
        return ghost
    x = np.concatenate([fixed["x"][bright] - window.origin[0], spots["x"]])
    y = np.concatenate([fixed["y"][bright] - window.origin[1], spots["y"]])
    one, two = close_pairs(x, y, 2 * float(fixed["length"][bright].max()) + size.width_px)
    across = (one < len(bright)) & (two >= len(bright))
    one, two = one[across], two[across]
    owner, spot = bright[one], two - len(bright)
    offset = (x[two] - x[one] + 1j * (y[two] - y[one])) * np.exp(-1j * fixed["angle"][owner])
    away = np.hypot(
        offset.real / (fixed["length"][owner] + 2), offset.imag / (fixed["width"][owner] + 2)
    )
    seen = np.nan_to_num(background.change[frame, owner], nan=1)
    lost = background.fading[frame] - seen.min(axis=1) - background.change_noise[owner]
    # Light that went missing on one side is on the other; further out lies the lens's halo.
    share = np.where(away < 1, 0.08 + 1.6 * lost.clip(0), 0.07 / np.maximum(away, 1) ** 4)
    ghost[spot[spots["height"][spot] < share * fixed["height"][owner]]] = True
    return ghost


def _fixed_rows(window: Window, background: Background, blank: BoolArray) -> AnyArray:
    """Give each fixed object a spot in every frame in which it is in view."""
    change, fading = background.change, background.fading[:, None]
    rows = np.tile(background.fixed, (len(change), 1))
    rows["frame"], rows["piece"] = np.indices(rows.shape)
    rows["fixed"] = True
    along, across = (
        _sway(change[:, :, k], change[:, :, k + 1], fading, background.change_noise)
        * (rows[name] + rows["width"] ** 2 / rows[name])
        for k, name in ((1, "length"), (3, "width"))
    )
    sway = (along + 1j * across) * np.exp(1j * rows["angle"])
    rows["x"] += sway.real - window.origin[0]
    rows["y"] += sway.imag - window.origin[1]
    for name in ("height", "brightness"):
        rows[name] *= np.maximum(fading, 0.01)
    rows["score"] = fading / background.change_noise
    seen = np.isfinite(change[:, :, 0]) & ~blank[:, None] & ((rows["score"] > 1.5) | (fading > 0.5))
    rows["score"] *= np.sqrt(seen.sum(axis=0))
    return rows[seen]


def _sway(
    ahead: FloatArray, behind: FloatArray, fading: FloatArray, noise: FloatArray
) -> FloatArray:
    """Return how far each object is from its usual place, in its own sizes, where that shows."""
    fading = np.maximum(fading, 0.1)
    tilt = np.nan_to_num(ahead - behind) / (2 * fading)
    # A neighbour passing by adds light on one side and takes none from the other.
    tilt[np.nan_to_num(ahead + behind) / (2 * fading) > 1.15 + 2 * noise] = 0
    variance = (1.48 * np.median(np.abs(tilt), axis=0)) ** 2
    real = (1 - 1.5 * noise**2 / 2 / (variance + 1e-12)).clip(0)
    return (0.52 * tilt * real).clip(-0.3, 0.3)
