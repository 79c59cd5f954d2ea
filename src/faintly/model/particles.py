"""A set of particle images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError, UsageError
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.micrograph import Ctf

SMALLEST_BOX_PX = 8


@dataclass(frozen=True, eq=False)
class Particles:
    """White particles in square images, which `read` gives for any rows as (n, box, box) float32.

    `shifts_px` are the x and y that centre each, `angles_deg` RELION's rot, tilt and psi where they
    are known, and `half` is 0 or 1. Images that are `phase_flipped` have lost the CTF's sign.
    """

    name: str
    read: Callable[[Any], Any]
    box_px: int
    pixel_size_a: float | None
    ctfs: Sequence[Ctf | None]
    angles_deg: FloatArray | None
    shifts_px: FloatArray
    half: IntArray
    phase_flipped: bool = False
    files: Sequence[Path] = ()

    def part(self, rows: slice) -> "Particles":
        """Return some of the particles, still unread, and light enough to send to a worker."""
        each = ("ctfs", "shifts_px", "half")
        some: dict[str, Any] = {name: getattr(self, name)[rows] for name in each}
        return replace(self, read=self.read(rows).__getitem__, angles_deg=None, files=(), **some)


def particles_from_array(
    images: AnyArray, ctfs: Sequence[Ctf] | None, pixel_size_a: float | None
) -> Particles:
    """Check a user's (n, box, box) array and its CTFs. The particles have no poses."""
    images = np.asarray(images, np.float32)
    if images.ndim != 3 or len(images) < 2 or images.shape[1] != images.shape[2]:
        raise InputError(f"`particles` must be two or more square images, not {images.shape}.")
    count, box_px, _ = images.shape
    if not np.isfinite([images.min(), images.max()]).all():
        raise InputError("`particles` must be finite.")
    if ctfs is not None and (len(ctfs) != count or pixel_size_a is None):
        raise UsageError(f"`ctfs` need `pixel_size_a`, and one for each of the {count} particles.")
    each: Sequence[Ctf | None] = [None] * count if ctfs is None else ctfs
    centred, half = np.zeros((count, 2)), np.arange(count) % 2
    return Particles(
        "particles", images.__getitem__, box_px, pixel_size_a, each, None, centred, half
    )


def check_pixel_size(pixel_size_a: float | None) -> None:
    if pixel_size_a is not None and not 0 < pixel_size_a < math.inf:
        raise UsageError(f"A pixel size must be above 0, not {pixel_size_a:g}.")
