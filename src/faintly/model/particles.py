"""A set of particle images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from faintly.model.arrays import FloatArray, IntArray
from faintly.model.micrograph import Ctf


@dataclass(frozen=True, eq=False)
class Particles:
    """White particles in square images, which `read` gives for any rows as (n, box, box) float32.

    `shifts_px` are the x and y that centre each, `angles_deg` RELION's rot, tilt and psi where they
    are known, and `half` is 0 or 1. Images that are `phase_flipped` have lost the CTF's sign.
    """

    name: str
    read: Callable[[IntArray], FloatArray]
    box_px: int
    pixel_size_a: float | None
    ctfs: Sequence[Ctf | None]
    angles_deg: FloatArray | None
    shifts_px: FloatArray
    half: IntArray
    phase_flipped: bool = False
