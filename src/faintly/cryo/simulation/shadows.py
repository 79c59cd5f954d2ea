"""Things that take electrons out of the beam: gold beads, and the edge of the beam itself."""

from dataclasses import replace

import numpy as np
from scipy.special import fresnel

from faintly.core.peaks import spaced
from faintly.cryo.simulation.micrographs import SimulatedMicrograph
from faintly.model.arrays import BoolArray, FloatArray

_FRINGES = 3  # widths over which the beam's partial coherence fades them


def with_beads(
    shot: SimulatedMicrograph, count: int, *, radius_px: float, depth: float = 1.0, seed: int = 0
) -> SimulatedMicrograph:
    """Add up to `count` beads between the particles. `depth` is the log of a bead's attenuation."""
    y, x = np.indices(shot.pixels.shape)
    down, across = np.random.default_rng(seed).random((2, 20 * count)) * np.c_[[*x.shape]]
    free = spaced(np.r_[shot.x, across], np.r_[shot.y, down], 4 * radius_px)[len(shot.x) :]
    thickness = np.zeros(x.shape)
    for at_x, at_y in np.c_[across, down][free][:count]:
        thickness += np.sqrt(np.maximum(1 - ((x - at_x) ** 2 + (y - at_y) ** 2) / radius_px**2, 0))
    return _shaded(shot, np.exp(-depth * thickness), thickness > 0)


def with_beam_edge(shot: SimulatedMicrograph, *, fringe_px: float) -> SimulatedMicrograph:
    """Leave a corner outside a round beam, with Fresnel fringes inside its edge."""
    y, x = np.indices(shot.pixels.shape)
    side_px = min(shot.pixels.shape)
    inside = (0.8 * side_px - np.hypot(x - 0.3 * side_px, y - 0.3 * side_px)) / fringe_px
    sine, cosine = fresnel(inside)
    lit = ((sine + 0.5) ** 2 + (cosine + 0.5) ** 2) / 2
    lit = 1 + (lit - 1) * np.exp(-np.maximum(inside, 0) / _FRINGES)
    return _shaded(shot, lit, inside < 2 * _FRINGES)


def _shaded(shot: SimulatedMicrograph, lit: FloatArray, junk: BoolArray) -> SimulatedMicrograph:
    """Scale the counts, and their noise by the root. Particles in the junk leave the truth."""
    mean = shot.pixels.mean()
    pixels = (mean * lit + (shot.pixels - mean) * np.sqrt(lit)).astype(np.float32)
    clear = ~junk[np.rint(shot.y).astype(int), np.rint(shot.x).astype(int)]
    truth = {name: getattr(shot, name)[clear] for name in ("x", "y", "angles_deg")}
    return replace(shot, pixels=pixels, junk=shot.junk | junk, **truth)
