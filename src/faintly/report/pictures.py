"""Arrays as small pictures for a page, and what is drawn over them."""

import math
from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO

import numpy as np
from markupsafe import Markup
from PIL import Image

from faintly.model.arrays import AnyArray, BoolArray, FloatArray
from faintly.model.micrograph import SmallImage

TRACK_COLOURS = ("#35e8b0", "#ffb057", "#62b8ff", "#ff8fc7", "#f4e75a", "#c3a1ff")
_WIDEST_PX = 800
_JUNK_RGBA = (182, 121, 255, 90)
_WINDOW_DIAMETERS = 1.8
_MOST_RINGS = 2500


def greys(pixels: AnyArray, black: float, white: float) -> AnyArray:
    """Map a range to bytes. `black` may be the greater, for a negative."""
    levels = np.subtract(pixels, black, dtype=np.float32) * np.float32(255 / (white - black or 1))
    return np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels).astype(np.uint8)


def display_range(pixels: AnyArray, low: float = 0.005, high: float = 0.9995) -> list[float]:
    """Return two quantiles of a sample of the finite pixels."""
    sample = pixels.ravel()[:: pixels.size // 40_000 | 1]
    ordered = np.sort(sample[np.isfinite(sample)])
    return [float(ordered[int(q * len(ordered))]) for q in (low, high)] if len(ordered) else [0, 1]


def encoded(picture: Image.Image | AnyArray, kind: str = "png") -> bytes:
    file = BytesIO()
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    picture.save(file, kind, quality=85, compress_level=1)
    return file.getvalue()


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def photo(levels: AnyArray) -> str:
    """Return a grey image as a JPEG's address, shrunk to the width of a column."""
    picture = Image.fromarray(levels).reduce(math.ceil(max(levels.shape) / _WIDEST_PX))
    return data_uri(encoded(picture, "jpeg"), "jpeg")


def smoothed(pixels: FloatArray) -> FloatArray:
    """Take the edge off the noise, with a 1-2-1 filter along each axis."""
    padded = np.pad(pixels, 1, mode="edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def particle_greys(image: SmallImage, *, bright: bool) -> AnyArray:
    """Return a working copy smoothed for the eye, with its particles as dark as they came."""
    pixels = smoothed(image.pixels)
    low, high = display_range(pixels, 0.16, 0.84)
    reach = 2.0 * (high - low) or 1.0
    return greys(pixels, -reach, reach) if bright else greys(pixels, reach, -reach)


def window(levels: AnyArray, image: SmallImage, x: float, y: float, diameter_px: float) -> str:
    """Return the address of a picture of the square around a position in the original."""
    half = round(_WINDOW_DIAMETERS * diameter_px / image.step_px / 2)
    centres = np.rint(image.to_small(np.array([y, x]))).astype(int)
    rows, columns = (np.arange(-half, half + 1) + centre for centre in centres)
    tile = levels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    tile[(rows < 0) | (rows >= levels.shape[0])] = 128
    tile[:, (columns < 0) | (columns >= levels.shape[1])] = 128
    return data_uri(encoded(tile))


def junk_uri(junk: BoolArray) -> str:
    """Return the address of a picture that is clear, but for a tint where there is junk."""
    step = math.ceil(max(junk.shape) / _WIDEST_PX)
    picture = Image.fromarray(np.ascontiguousarray(junk[::step, ::step]).view(np.uint8))
    picture.putpalette((0, 0, 0, 0, *_JUNK_RGBA), "RGBA")
    return data_uri(encoded(picture))


def rings(x: AnyArray, y: AnyArray, radius: float, colour: str) -> str:
    places = zip(x[:_MOST_RINGS].tolist(), y[:_MOST_RINGS].tolist(), strict=True)
    size = f'r="{radius:.1f}"'
    circles = "".join(f'<circle cx="{a:.1f}" cy="{b:.1f}" {size}/>' for a, b in places)
    return f'<g class="{colour}">{circles}</g>'


def overlay(layers: Iterable[str], size: tuple[float, float], *drawn: str) -> Markup:
    """Stack pictures, given by their addresses, under shapes in the original's pixels."""
    box = f'x="-.5" y="-.5" width="{size[0]:g}" height="{size[1]:g}" preserveAspectRatio="none"'
    images = "".join(f'<image {box} href="{uri}"/>' for uri in layers)
    view = f"-.5 -.5 {size[0]:g} {size[1]:g}"
    return Markup(
        f'<svg class="picture" role="img" viewBox="{view}"><svg x="-.5" y="-.5" viewBox="{view}" '
        f'width="{size[0]:g}" height="{size[1]:g}">{images}{"".join(drawn)}</svg></svg>'
    )
