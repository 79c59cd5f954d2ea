"""A kymograph as a picture: the pixels above, the same with its tracks below, and scale bars.

A study has hundreds of these, so they are drawn with Pillow, many times faster than a figure.
"""

from collections.abc import Iterable
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageColor, ImageDraw, ImageFont
from scipy import ndimage

from faintly.core.noise import level_and_spread
from faintly.model.arrays import FloatArray
from faintly.model.transport import Recording
from faintly.report.style import COLOURS

_TRACK_COLOURS = COLOURS[:6]
# The palette is a ramp of greys from black, then the colours.
_WHITE = 127
_GLOW_PX = 101
_WIDTH, _LEAST_HEIGHT, _MOST_HEIGHT = 1200, 240, 900
_LEFT, _TOP, _GAP, _RIGHT, _BOTTOM = 16, 44, 16, 150, 64


def kymograph_png(
    kymograph: FloatArray,
    tracks: Iterable[tuple[FloatArray, FloatArray]],
    recording: Recording,
    *,
    title: str,
    directed: bool,
) -> bytes:
    """Draw a (time, distance) image, dark on light, and tracks given as (distance_px, frame)."""
    frames, length = kymograph.shape
    across = min(max(round(_WIDTH / length), 1), 8)
    down = min(max(across, -(-_LEAST_HEIGHT // frames)), 8, _MOST_HEIGHT / frames)
    down = int(down) or down
    size = (length * across, round(frames * down))
    plain = Image.fromarray(_greys(_less_glow(kymograph))).resize(size, Image.Resampling.BOX)
    marked = plain.point([(grey + _WHITE) // 2 for grey in range(256)])
    pen = ImageDraw.Draw(marked)
    # Neighbours take different colours, so that a swap at a crossing shows.
    in_order = sorted((track for track in tracks if len(track[0])), key=lambda t: t[0].mean())
    for index, (distance_px, frame) in enumerate(in_order):
        line = np.column_stack([(distance_px + 0.5) * across, (frame + 0.5) * down])
        pen.line(line.ravel().tolist(), _WHITE + 1 + index % len(_TRACK_COLOURS), width=2)

    right, bottom = _LEFT + size[0], _TOP + 2 * size[1] + _GAP
    page = Image.new("L", (max(right, 640) + _RIGHT, bottom + _BOTTOM), _WHITE)
    pen = ImageDraw.Draw(page)
    for panel, top in ((plain, _TOP), (marked, _TOP + size[1] + _GAP)):
        page.paste(panel, (_LEFT, top))
        pen.rectangle((_LEFT - 1, top - 1, right, top + size[1]), outline=0)
    pen.text((_LEFT, _TOP - 10), _shortened(title, page.width - 2 * _LEFT), 0, _font(), "ls")
    way = "← cell body     anterograde →" if directed else "direction unknown"
    pen.text((max(right, 640), bottom + 14), way, 0, _font(), "rt")

    bar_px, label = _bar(length, recording.pixel_size_um, "µm", "px")
    pen.rectangle((_LEFT, bottom + 14, _LEFT + max(bar_px * across - 1, 0), bottom + 19), 0)
    pen.text((_LEFT, bottom + 26), label, 0, _font(), "lt")
    bar_frames, label = _bar(2 * frames, recording.interval_s, "s", "frames")
    pen.rectangle((right + 14, _TOP, right + 19, _TOP + max(bar_frames * down - 1, 0)), 0)
    pen.text((right + 26, _TOP), f"{label}\ntime ↓", 0, _font())
    return _encoded(page)


def kymograph_greys(kymograph: FloatArray) -> np.ndarray:
    """Return the picture's pixels as bytes, light on dark as in the movie."""
    return 2 * (_WHITE - _greys(_less_glow(kymograph)))


def _less_glow(kymograph: FloatArray) -> FloatArray:
    """Take out the axon's uneven glow: what is steady in time and much longer than any object."""
    rows = kymograph[:: max(len(kymograph) // 32, 1)]
    if np.isnan(rows).all():
        return kymograph
    steady = np.median(np.nan_to_num(rows, nan=float(np.nanmedian(rows))), axis=0)
    glow = ndimage.percentile_filter(steady, 20, _GLOW_PX, mode="reflect")
    return kymograph - ndimage.uniform_filter1d(glow, _GLOW_PX // 2)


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
    path = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, 20, layout_engine=ImageFont.Layout.BASIC)


def _encoded(page: Image.Image) -> bytes:
    greys = np.linspace(0, 255, _WHITE + 1).round().repeat(3).astype(int).tolist()
    page.putpalette(greys + [part for c in _TRACK_COLOURS for part in ImageColor.getrgb(c)])
    file = BytesIO()
    page.save(file, "png", compress_level=1, dpi=(300, 300))
    return file.getvalue()
