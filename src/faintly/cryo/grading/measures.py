"""Measure a micrograph from its small copy and a few of its rows, so that picking stays fast."""

from functools import lru_cache

import numpy as np

from faintly.core.fourier import frequencies, sum_blocks, wide_blur
from faintly.model.arrays import AnyArray, BoolArray, ComplexArray, FloatArray, IntArray
from faintly.model.grading import Measures
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, Reason

# Bands in cycles per diameter: of patches wider than any particle, of particles, and of details.
_PATCHES, _PARTICLES, _DETAILS = (0.25, 0.6), (0.8, 1.6), (1.6, 4.0)
_SPECTRUM_DIAMETER_PX = 9
_FEWEST_FREQUENCIES = 60  # in a band; fewer give no median to judge by
# Ice diffracts at 3.9, 3.7 and 3.4 Å, most strongly in the middle.
_RING_A, _BELOW_RING_A, _ABOVE_RING_A = (3.55, 3.95), (4.2, 4.7), (3.05, 3.3)
_TILE_PX, _TILES, _LEVEL_ROWS = 128, 4, 12


def measure(micrograph: Micrograph, candidates: Candidates, source: MicrographSource) -> Measures:
    """Return what can be told of a picked micrograph's quality without the others."""
    seen = candidates.assessment
    junk_fraction = np.count_nonzero(candidates.junk) / candidates.junk.size
    height, width = candidates.image.full_shape
    clear_area = max((1 - junk_fraction) * height * width / candidates.diameter_px**2, 1)
    picks = seen.picks if seen else int(_picked(candidates).sum())
    mottling, drift = _texture(candidates)
    values = {
        "junk_fraction": junk_fraction,
        "contamination": seen.ice_share + seen.debris_share if seen else None,
        "pick_density": picks / clear_area,
        "signal_sigmas": seen.signal_sigmas if seen else None,
        "level": _level(micrograph.pixels, candidates),
        "mottling": mottling,
        "ice_ring": _ice_ring(micrograph.pixels, source.pixel_size_a or micrograph.pixel_size_a),
        "drift": drift,
        "ctf_resolution_a": source.ctf_resolution_a,
    }
    known = {k: float(f"{v:.4g}") for k, v in values.items() if v is not None and np.isfinite(v)}
    return Measures(**known, optics_group=source.optics_group, picks=picks)


def _texture(candidates: Candidates) -> tuple[float | None, float | None]:
    """Return the power of wide patches over that of particles, and how it varies with direction.

    Under focus, vitreous ice is even over a few diameters. Crystals diffract in patches, and a
    specimen that moves loses its detail along the move.
    """
    diameter_px = candidates.diameter_px / candidates.image.step_px
    block = max(1, round(diameter_px / _SPECTRUM_DIAMETER_PX))
    diameter_px = round(diameter_px / block, 1)
    height, width = (
        size // block // 16 * 16 for size in candidates.junk.shape
    )  # a quick transform
    if not (height and width):
        return None, None
    patches, particles, details, turns = _bands((height, width), diameter_px)
    whole = np.s_[: height * block, : width * block]
    junk = np.minimum(sum_blocks(candidates.junk[whole].view(np.uint8), block), 1)
    # Junk has a halo, and a hard edge would make patches of its own.
    clear = np.clip(1 - 2.5 * wide_blur(junk, round(diameter_px / 2)), 0, 1) * (1 - junk)
    image = sum_blocks(candidates.image.pixels[whole], block) * clear
    if min(len(patches), len(details)) < _FEWEST_FREQUENCIES or not image.any():
        return None, None
    picks = _pick_counts(candidates, block, image.shape)
    spectrum, of_picks = _rfft2(np.array([image, (picks - picks.mean()) * clear])).reshape(2, -1)
    # Solid particles make patches too, where they happen to gather.
    wide, own = spectrum[patches], of_picks[patches]
    wide -= own * np.vdot(own, wide).real / (np.vdot(own, own).real + 1e-12)
    log_power = np.log(np.abs(spectrum[details]) ** 2 + 1e-12)
    # The amplitude of cos 2θ, which twice over is the step from the weakest to the strongest.
    swing = 2 * abs(np.mean((log_power - log_power.mean()) * turns))
    mottling = (np.median(np.abs(wide)) / (np.median(np.abs(spectrum[particles])) + 1e-12)) ** 2
    return mottling, np.exp(2 * swing)


def _rfft2(images: FloatArray) -> ComplexArray:
    from scipy import fft  # far faster than NumPy's, but the report must not wait for its import

    return fft.rfft2(images)


def _pick_counts(candidates: Candidates, block: int, shape: tuple[int, ...]) -> FloatArray:
    """Return how many picks lie in each block of the small copy."""
    kept = _picked(candidates)
    cells = [
        (full[kept] + 0.5) // (block * candidates.image.step_px)
        for full in (candidates.y, candidates.x)
    ]
    flat = np.ravel_multi_index(tuple(np.array(cells, np.intp)), shape, "clip")
    return np.bincount(flat, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float32)


def _picked(candidates: Candidates) -> BoolArray:
    return candidates.kept | (candidates.reason == Reason.MAX_PICKS)


@lru_cache(maxsize=4)
def _bands(
    shape: tuple[int, int], diameter_px: float
) -> tuple[IntArray, IntArray, IntArray, ComplexArray]:
    """Return where the three bands are in a flat `rfft2`, and exp(2iθ) in the last."""
    cycles = frequencies(shape).ravel() * diameter_px
    patches, particles, details = (
        np.flatnonzero((low < cycles) & (cycles <= min(high, diameter_px / 2)))
        for low, high in (_PATCHES, _PARTICLES, _DETAILS)
    )
    angle = np.arctan2(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])).ravel()
    return patches, particles, details, np.exp(2j * angle[details])


def _level(pixels: AnyArray, candidates: Candidates) -> float | None:
    """Return the mean of the clear pixels, unless the image was scaled and so counts nothing."""
    junk, step_px = candidates.junk, int(candidates.image.step_px)
    rows = np.linspace(0, len(junk) - 1, _LEVEL_ROWS + 2).astype(np.intp)[1:-1]
    sample = np.asarray(pixels[rows * step_px], np.float32)[:, ::step_px][:, : junk.shape[1]]
    clear = sample[~junk[rows] & np.isfinite(sample)]
    if pixels.dtype.itemsize == 1 or not len(clear) or clear.mean() <= 0.2 * clear.std():
        return None
    return float(clear.mean())


def _ice_ring(pixels: AnyArray, pixel_size_a: float | None) -> float | None:
    """Return the power where ice diffracts, over that on either side, in tiles along the middle."""
    height, width = pixels.shape
    if not pixel_size_a or 2 * pixel_size_a > _ABOVE_RING_A[0] or min(height, width) < _TILE_PX:
        return None
    strip = np.asarray(pixels[(height - _TILE_PX) // 2 : (height + _TILE_PX) // 2])
    lefts = np.linspace(0, width - _TILE_PX, _TILES).astype(int)
    tiles: FloatArray = np.array([strip[:, left : left + _TILE_PX] for left in lefts], np.float32)
    if not np.isfinite(tiles).all():
        return None
    power = (np.abs(_rfft2(tiles)) ** 2).sum(axis=0)
    per_a = frequencies((_TILE_PX, _TILE_PX)) / pixel_size_a
    bands = [
        (per_a >= 1 / b) & (per_a <= 1 / a) for a, b in (_RING_A, _BELOW_RING_A, _ABOVE_RING_A)
    ]
    if not all(power[band].any() for band in bands):
        return None
    ring, below, above = (float(power[band].mean()) for band in bands)
    return ring / (below * above) ** 0.5
