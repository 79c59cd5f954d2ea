"""A kymograph as a picture: the pixels above, the same with its tracks below, and scale bars.

A study has hundreds of these, so they are drawn with Pillow, many times faster than a figure.
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from io import BytesIO
from itertools import pairwise

import numpy as np
import pandas as pd
from PIL import Image, ImageColor, ImageDraw, ImageFont
from scipy import ndimage

from faintly.core.noise import level_and_spread
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.transport import Recording
from faintly.report.style import COLOURS

GREEN, MAGENTA = "#2fd648", "#f05cf0"
_TRACK_COLOURS = COLOURS[:6]
_FLAGS = ("bridged", "together")
_DASH_PX = 5
# The palette is a ramp of greys from black, then the colours.
_WHITE = 127
_GLOW_PX = 101
_WIDTH, _LEAST_HEIGHT, _MOST_HEIGHT = 1200, 240, 900
_LEFT, _TOP, _GAP, _RIGHT, _BOTTOM = 16, 44, 40, 150, 64


def kymograph_png(
    kymograph: FloatArray,
    tracks: Mapping[str, pd.DataFrame],
    recording: Recording,
    *,
    title: str,
    directed: bool,
) -> bytes:
    """Draw a (time, distance) image dark on light, or two channels in green and magenta.

    Below it, each channel is drawn again with its `tracks`: rows of positions, by channel's name.
    """
    frames, length = kymograph.shape[:2]
    across = min(max(round(_WIDTH / length), 1), 8)
    down = min(max(across, -(-_LEAST_HEIGHT // frames)), 8, _MOST_HEIGHT / frames)
    down = int(down) or down
    size = (length * across, round(frames * down))
    greys = [_greys(_less_glow(image)) for image in np.moveaxis(np.atleast_3d(kymograph), 2, 0)]
    plain = [Image.fromarray(grey).resize(size, Image.Resampling.BOX) for grey in greys]

    tops = [_TOP + panel * (size[1] + _GAP) for panel in range(1 + len(plain))]
    right, bottom = _LEFT + size[0], tops[-1] + size[1]
    page = Image.new("L", (max(right, 640) + _RIGHT, bottom + _BOTTOM), _WHITE)
    page.paste(plain[0], (_LEFT, _TOP))
    pen, room_px = ImageDraw.Draw(page), page.width - 2 * _LEFT
    for top, image, (name, rows) in zip(tops[1:], plain, tracks.items(), strict=True):
        page.paste(_marked(image, rows, across, down), (_LEFT, top))
        pen.text((_LEFT, top - 8), _shortened(_caption(name, rows), room_px), 0, _font(), "ls")
    for top in tops:
        pen.rectangle((_LEFT - 1, top - 1, right, top + size[1]), outline=0)
    title += ": channel {} in green, {} in magenta".format(*tracks) if plain[1:] else ""
    pen.text((_LEFT, _TOP - 10), _shortened(title, room_px), 0, _font(), "ls")
    way = "← cell body     anterograde →" if directed else "direction unknown"
    pen.text((max(right, 640), bottom + 14), way, 0, _font(), "rt")

    bar_px, label = _bar(length, recording.pixel_size_um, "µm", "px")
    pen.rectangle((_LEFT, bottom + 14, _LEFT + max(bar_px * across - 1, 0), bottom + 19), 0)
    pen.text((_LEFT, bottom + 26), label, 0, _font(), "lt")
    bar_frames, label = _bar(2 * frames, recording.interval_s, "s", "frames")
    pen.rectangle((right + 14, _TOP, right + 19, _TOP + max(bar_frames * down - 1, 0)), 0)
    pen.text((right + 26, _TOP), f"{label}\ntime ↓", 0, _font())

    ramp = np.linspace(0, 255, _WHITE + 1).round().repeat(3).astype(int).tolist()
    page.putpalette(ramp + [part for c in _TRACK_COLOURS for part in ImageColor.getrgb(c)])
    if plain[1:]:
        page = page.convert("RGB")
        merged = in_colour(*(2 * (_WHITE - np.asarray(image)) for image in plain))
        page.paste(Image.fromarray(merged), (_LEFT, _TOP))
    file = BytesIO()
    page.save(file, "png", compress_level=1, dpi=(300, 300))
    return file.getvalue()


def kymograph_greys(kymograph: FloatArray) -> AnyArray:
    """Return the picture's pixels as bytes, light on dark: grey, or RGB for two channels."""
    if kymograph.ndim == 3:
        return in_colour(*map(kymograph_greys, np.moveaxis(kymograph, 2, 0)))
    return 2 * (_WHITE - _greys(_less_glow(kymograph)))


def in_colour(first: AnyArray, second: AnyArray) -> AnyArray:
    """Merge two images of bytes as green and magenta, so that what they share is white."""
    return np.stack([second, first, second], axis=-1)


def stretches(flagged: AnyArray) -> list[tuple[bool, slice]]:
    """Cut a line's points into stretches that meet, each flagged if all its steps touch a flag."""
    if len(flagged) < 2 or not flagged.any():
        return [(False, slice(None))]
    steps = np.logical_or(flagged[1:], flagged[:-1])
    cuts = [0, *(np.flatnonzero(steps[1:] != steps[:-1]) + 1).tolist(), len(steps)]
    return [(bool(steps[start]), slice(start, stop + 1)) for start, stop in pairwise(cuts)]


def _caption(channel: str, rows: pd.DataFrame) -> str:
    caption = f"Tracks of channel {channel}" if channel else "Tracks"
    if rows["bridged"].any():
        caption += f"; dashed where bridged, {rows['bridged'].mean():.1%}"
    return caption + "; thick where with the other channel" * ("together" in rows)


def _marked(plain: Image.Image, rows: pd.DataFrame, across: float, down: float) -> Image.Image:
    marked = plain.point([(grey + _WHITE) // 2 for grey in range(256)])
    pen = ImageDraw.Draw(marked)
    points = (np.column_stack([rows["distance_px"], rows["frame"]]) + 0.5) * (across, down)
    bridged, together = (np.asarray(rows.get(flag, np.zeros(len(rows)))) for flag in _FLAGS)
    # Neighbours take different colours, so that a swap at a crossing shows.
    in_order = sorted(rows.groupby("track").indices.values(), key=lambda own: points[own, 0].mean())
    for index, own in enumerate(in_order):
        colour = _WHITE + 1 + index % len(_TRACK_COLOURS)
        for thick, part in stretches(together[own]):
            for dashed, piece in stretches(bridged[own[part]]):
                line = points[own[part][piece]]
                for stroke in _dashes(line) if dashed else [line]:
                    pen.line(stroke.ravel().tolist(), colour, width=4 if thick else 2)
    return marked


def _dashes(line: FloatArray) -> FloatArray:
    """Return the two ends of each dash along a line, which begins with a gap."""
    arc = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    ends = np.arange(1, 2 * (arc[-1] // (2 * _DASH_PX)) + 1) * _DASH_PX
    return np.column_stack([np.interp(ends, arc, axis) for axis in line.T]).reshape(-1, 2, 2)


def _less_glow(kymograph: FloatArray) -> FloatArray:
    """Take out the axon's uneven glow: what is steady in time and much longer than any object."""
    rows = kymograph[:: max(len(kymograph) // 32, 1)]
    if np.isnan(rows).all():
        return kymograph
    steady = np.median(np.nan_to_num(rows, nan=float(np.nanmedian(rows))), axis=0)
    glow = np.zeros_like(steady)
    for _ in range(3):  # on a slope, one pass takes out too little
        low = ndimage.percentile_filter(steady - glow, 20, _GLOW_PX, mode="reflect")
        glow += ndimage.uniform_filter1d(low, _GLOW_PX // 2)
    return kymograph - glow


def _greys(kymograph: FloatArray) -> np.ndarray:
    """Let dim movers show beside bright objects: linear in the noise, then logarithmic."""
    seen = kymograph[np.isfinite(kymograph)]
    if not seen.size:
        return np.full(kymograph.shape, _WHITE, np.uint8)
    low, high = np.percentile(seen[:: max(seen.size // 50_000, 1)], [10, 99.8])
    knee = 6 * level_and_spread(np.diff(seen[:50_000], prepend=low))[1] or high - low or 1.0
    light = np.arcsinh((np.nan_to_num(kymograph, nan=low).clip(low, high) - low) / knee)
    return np.rint(_WHITE * (1 - light / (light.max() or 1))).astype(np.uint8)


def _bar(steps: int, per_step: float | None, unit: str, bare_unit: str) -> tuple[float, str]:
    """Return a round length of at most a fifth of `steps`, in steps and as a label."""
    most = max(steps / 5, 1) * (per_step or 1)
    power = 10 ** np.floor(np.log10(most))
    length = max(digit * power for digit in (1, 2, 5) if digit * power <= most * (1 + 1e-9))
    return length / (per_step or 1), f"{length:g} {unit if per_step else bare_unit}"


def _shortened(title: str, width_px: int) -> str:
    title = " ".join(title.encode(errors="replace").decode().split())[-200:]
    while _font().getlength(title) > width_px:
        title = "…" + title[5:]
    return title


@cache
def _font() -> ImageFont.FreeTypeFont:
    # Importing matplotlib for its font would take longer than drawing a movie's kymographs.
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), 20, layout_engine=ImageFont.Layout.BASIC)
