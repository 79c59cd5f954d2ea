"""One micrograph with its picks and junk, as a picture file."""

import numpy as np
from PIL import Image, ImageDraw

from faintly.model.picking import Candidates
from faintly.report.pictures import TRACK_COLOURS, encoded, particle_greys

_WIDTH_PX = 1600  # drawn at twice the final size, which smooths the rings
_JUNK_TINT = np.array([0.85, 0.7, 1.0])


def picks_png(candidates: Candidates, *, bright: bool) -> bytes:
    levels = np.dstack([particle_greys(candidates.image, bright=bright)] * 3)
    levels[candidates.junk] = levels[candidates.junk] * _JUNK_TINT
    zoom = _WIDTH_PX / levels.shape[1]
    size = _WIDTH_PX, round(zoom * len(levels))
    picture = Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR)
    pen, scale = ImageDraw.Draw(picture), zoom / candidates.image.step_px
    for x, y in zip(candidates.x[candidates.kept], candidates.y[candidates.kept], strict=True):
        centre = (x + 0.5) * scale, (y + 0.5) * scale
        pen.circle(centre, candidates.diameter_px / 2 * scale, outline=TRACK_COLOURS[0], width=4)
    return encoded(picture.reduce(2))
