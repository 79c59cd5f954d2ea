"""Find the objects in one kymograph, at the zoom that suits them."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from faintly.live.detection import network
from faintly.live.detection.nudging import nudges_px
from faintly.live.filters import FWHM_PER_SIGMA, bilinear
from faintly.live.linking.nodes import UNKNOWN_ASIDE
from faintly.model.arrays import AnyArray, FloatArray, IntArray

Kymograph = tuple[FloatArray, FloatArray | None]  # light, and its first moment across the line

# Thin objects are stretched to about this length, and long ones shrunk towards it. Both numbers
# were chosen on the traced real data.
_BEST_LENGTH_PX, _ZOOM_POWER = 3.7, 0.6
_SHARPEST_PX = 2.7  # the blur, which is an object's width, is shrunk no further
_ZOOMS = 1 / 12, 2.0
FASTEST_PX_FRAME = 11.0  # well within what the network has seen
_BLOCK_PX, _GLOW_PX = (12, 4), 68
_PROFILES = 400
_TRIAL_PIXELS = 60_000
_BRIGHT_SCORE, _CLEAR_PX, _LONGEST_REFINED_PX = 8.0, 6.0, 40.0


class Bounds(NamedTuple):
    """What the field of a movie shows, and limits the zoom. A kymograph alone shows neither."""

    width_px: float = np.inf
    fastest_px_frame: float = 1.0


def zoom_for(length_px: float, bounds: Bounds) -> float:
    """Return the zoom along the axon that suits objects of a length, in quarters of an octave."""
    zoom = max(
        (_BEST_LENGTH_PX / length_px) ** _ZOOM_POWER, min(_SHARPEST_PX / bounds.width_px, 0.6)
    )
    zoom = min(zoom, FASTEST_PX_FRAME / max(bounds.fastest_px_frame, 1))
    return float(2 ** (round(4 * np.log2(np.clip(zoom, *_ZOOMS))) / 4))


def best_zoom(kymographs: list[Kymograph], length_px: float | None, bounds: Bounds) -> float:
    """Try the network on part of the data, until the lengths that it reports suit its zoom."""
    zoom = zoom_for(length_px or 2 * _BEST_LENGTH_PX, bounds)
    for _ in range(4):
        lengths, budget = [np.zeros(0)], _TRIAL_PIXELS / zoom
        for light, tilt in sorted(kymographs, key=lambda pair: -pair[0].shape[1]):
            spare = max((len(light) - max(round(budget / light.shape[1]), 48)) // 2, 0)
            rows = slice(spare, len(light) - spare)
            nodes = find_in_kymograph(light[rows], None if tilt is None else tilt[rows], zoom)
            lengths.append(nodes["length"][(nodes["odds"] > 0) & (nodes["score"] > 3)])
            if (budget := budget - light[rows].size) < 0.3 * _TRIAL_PIXELS:
                break
        if len(found := np.concatenate(lengths)) < 10:
            break
        tried, zoom = zoom, zoom_for(np.quantile(found, 0.25), bounds)
        if abs(np.log2(zoom / tried)) < 0.3:
            break
    return zoom


def find_in_kymograph(
    light: FloatArray, tilt: FloatArray | None, zoom: float, views: int = 1
) -> AnyArray:
    """Return the `NODE`s of a (time, place) image, by frame and place. NaN is what was not seen.

    The image is stretched by `zoom` along the axon; results are in its own pixels. `y` is the
    ratio of tilt to light, and `aside_error` that ratio's.
    """
    columns = light.shape[1]
    width = max(round(columns * zoom), 1)
    seen = flattened(_resized(light, width))
    tilted = np.zeros_like(seen) if tilt is None else _resized(tilt, width)
    nodes, error_px = network.read(seen, tilted, views)
    nodes = _refined(nodes, error_px, seen, tilted) if len(nodes) else nodes
    nodes["nudge"] = nudges_px(nodes, seen)
    nodes["x"] = ((nodes["x"] + 0.5) * columns / width - 0.5).clip(0, columns - 1)
    for name in ("length", "nudge", "steps", "step_errors"):
        nodes[name] *= columns / width
    if tilt is None:
        nodes["y"], nodes["aside_error"] = 0, UNKNOWN_ASIDE
    return nodes


def _resized(image: FloatArray, width: int, height: int | None = None) -> FloatArray:
    picture = Image.fromarray(np.ascontiguousarray(image, np.float32))
    return np.asarray(picture.resize((width, height or len(image)), Image.Resampling.BICUBIC))


def flattened(light: FloatArray) -> FloatArray:
    """Take away the glow that is wider than any object, as the network's inputs are not linear."""
    valid = np.isfinite(light)
    if not valid.any():
        return light
    coarse = max(light.shape[1] // _BLOCK_PX[1], 1), max(len(light) // _BLOCK_PX[0], 1)
    total, share = (
        np.asarray(Image.fromarray(part.astype(np.float32)).resize(coarse, Image.Resampling.BOX))
        for part in (np.where(valid, light, 0), valid)
    )
    nearest = ndimage.distance_transform_edt(
        share < 0.3 * share.max(), return_distances=False, return_indices=True
    )
    blocks = (total / share.clip(1e-6))[tuple(nearest)]
    # What reaches the border may be an object, so the opening's line must lie within the image.
    span = min(_GLOW_PX // _BLOCK_PX[1], blocks.shape[1] - 1) | 1
    floors = ndimage.minimum_filter1d(blocks, span, mode="constant", cval=blocks.min())
    glow = ndimage.maximum_filter1d(floors, span, mode="nearest")
    glow = ndimage.gaussian_filter(glow, (1, _GLOW_PX / _BLOCK_PX[1] / 5), mode="nearest")
    return light - _resized(glow, light.shape[1], len(light))


def _refined(
    nodes: AnyArray, error_px: FloatArray, light: FloatArray, tilt: FloatArray
) -> AnyArray:
    """Centre bright objects that stand clear on their own light, which the network only nears."""
    order = np.lexsort((nodes["x"], nodes["frame"]))
    nodes, error_px = nodes.take(order), error_px[order]
    clear = _standing_clear(nodes, light.shape[1])
    nodes["length"] *= _length_factor(nodes.take(clear), light)
    chosen = clear[nodes["score"][clear] > _BRIGHT_SCORE]
    x, length, score, lean = (nodes[name][chosen] for name in ("x", "length", "score", "y"))
    reach = int(length.max(initial=0) / 2 + _CLEAR_PX)
    columns = x.round().astype(int)[:, None] + np.arange(-reach, reach + 1)
    pixels = nodes["frame"][chosen, None], columns.clip(0, light.shape[1] - 1)
    # One Newton step towards the place where the light falls alike at both ends.
    offset, half = (columns - x[:, None]).astype(np.float32), length[:, None] / 2
    sigma = np.clip(length / FWHM_PER_SIGMA, 1.1, _CLEAR_PX / 3.5)[:, None]
    ahead, behind = ((offset - end) / sigma for end in (half, -half))
    falls, rises = np.exp(-(ahead**2) / 2), np.exp(-(behind**2) / 2)
    slope, curve = falls - rises, (behind * rises - ahead * falls) / sigma
    slope, curve = (
        part - (falls + rises) * (part.sum(axis=1) / (falls + rises).sum(axis=1))[:, None]
        for part in (slope, curve)
    )
    own = (curve * light[pixels]).sum(axis=1) + 1e-30
    step, turn = (
        (slope * light[pixels]).sum(axis=1) / own,
        (curve * tilt[pixels]).sum(axis=1) / own - lean,
    )
    sound = (np.abs(step) < 0.25 * length + 0.3) & (np.abs(turn) < 1) & (own > 0)
    noise_px = 1.3 * np.sqrt(length * sigma[:, 0] / FWHM_PER_SIGMA) / score
    nodes["x"][chosen[sound]] += (step / (1 + (noise_px / (error_px[chosen] + 0.1)) ** 2))[sound]
    nodes["y"][chosen[sound]] += (turn / (1 + (20 / score) ** 2))[sound]
    return nodes


def _standing_clear(nodes: AnyArray, columns: int) -> IntArray:
    """Return the sure nodes, of those in order, that have no neighbour or border close by."""
    sure = np.flatnonzero((nodes["odds"] > 0) & ~nodes["dark"])
    x, half = nodes["x"][sure], nodes["length"][sure] / 2
    spare = np.diff(x + 1e4 * nodes["frame"][sure], prepend=-np.inf, append=np.inf)
    spare -= np.append(0, half) + np.append(half, 0)
    room = np.min([spare[1:], spare[:-1], x - half, columns - x - half], axis=0)
    return sure[(room > _CLEAR_PX) & (2 * half < _LONGEST_REFINED_PX)]


def _length_factor(nodes: AnyArray, light: FloatArray) -> float:
    """Return the width at half maximum of objects' mean profile, in the lengths that were given.

    The network's lengths lean towards those that it saw most.
    """
    nodes = nodes[:: len(nodes) // _PROFILES + 1]
    half, shares = nodes["length"][:, None] / 2, np.linspace(0, 1.4, 15)
    away = np.hstack([half * shares, half + _CLEAR_PX - 1])
    centres = (nodes["x"] + 1j * nodes["frame"])[:, None]
    profiles = (bilinear(light, centres + away) + bilinear(light, centres - away)) / nodes[
        "height"
    ][:, None]
    profiles = profiles[np.isfinite(profiles).all(axis=1)]
    if len(profiles) < 20:
        return 1.0
    *profile, floor = profiles.mean(axis=0)
    # Interpolation blurs a little, by a sixth of a square pixel.
    blurred = np.interp(-(profile[0] + floor) / 2, -np.minimum.accumulate(profile), shares)
    factor = np.sqrt(max(blurred**2 - FWHM_PER_SIGMA**2 / 6 / np.mean(nodes["length"] ** 2), 0))
    return float(1 + (np.clip(factor, 0.8, 1.25) - 1) * len(profiles) / (len(profiles) + 20))
