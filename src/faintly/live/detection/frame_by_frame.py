"""Find objects in each frame by itself: for single images, and for objects that keep to no line."""

import numpy as np

from faintly.core.threads import Map
from faintly.live.detection.paths import Motion, find_pieces, position_variance
from faintly.live.detection.rpca import robust_pca
from faintly.live.detection.single import find_in_image
from faintly.live.detection.sizing import binning_for, estimate_motion
from faintly.live.detection.spots import SPOT, Size, rescaled
from faintly.live.detection.wavelets import iuwt_spots, sef_spots
from faintly.live.linking.nodes import (
    HORIZONS_FRAMES,
    LOOSE,
    NODE,
    Lookup,
    around,
    in_order,
    places,
)
from faintly.live.records import concatenated, sorted_by
from faintly.live.screening import Screened
from faintly.live.window import dither, even_spans, read_frames
from faintly.model.arrays import AnyArray, FloatArray

_DETECTORS = {"auto": find_in_image, "iuwt": iuwt_spots, "rpca-iuwt": iuwt_spots, "sef": sef_spots}
_WINDOW_FRAMES, _WINDOW_PIXELS = 100, 2**28
_ODDS = 4.0  # for a spot that has passed its detector's threshold


def find_in_frames(
    frames: Screened,
    drift_px: FloatArray,
    method: str,
    size: Size,
    threshold: float | None,
    run: Map,
) -> AnyArray:
    """Return every frame's spots, drift-corrected, by frame and then y."""
    count, height, width = frames.shape
    binning = min(binning_for(size), min(height, width) // 8)
    small = Size(size.width_px / binning, size.length_px / binning)
    found = [np.zeros(0, SPOT)]
    longest = min(_WINDOW_FRAMES, max(_WINDOW_PIXELS * binning**2 // (height * width), 20))
    for start, stop in even_spans(count, longest):
        images = read_frames(frames, start, stop, binning, run)
        lit = np.flatnonzero((np.ptp(images, axis=(1, 2)) > 0) & ~frames.left_out[start:stop])
        dither(images, start)
        if method == "rpca-iuwt":
            images = robust_pca(images, run=run)[1]
        each = run(
            lambda image: _DETECTORS[method](image, small, threshold), (images[t] for t in lit)
        )
        for frame, spots in zip(start + lit, each, strict=True):
            spots = rescaled(spots, binning)
            spots = spots[~frames.excluded[spots["y"].astype(int), spots["x"].astype(int)]]
            spots["x"] -= drift_px[frame, 0]
            spots["y"] -= drift_px[frame, 1]
            spots["frame"] = frame
            found.append(sorted_by(spots, "y"))
    return concatenated(found)


def as_nodes(spots: AnyArray) -> AnyArray:
    nodes = np.zeros(len(spots), NODE)
    for name in ("x", "y", "frame", "score", "height", "length", "width", "angle", "brightness"):
        nodes[name] = spots[name]
    return nodes


def as_tracklets(spots: AnyArray, size: Size, max_step_px: float | None) -> tuple[AnyArray, Motion]:
    """Chain spots into pieces of steady motion, and say of each what the network would have."""
    motion = estimate_motion(spots, size, max_step_px)
    find_pieces(spots, size, motion)
    nodes = as_nodes(spots)
    nodes["tracklet"], nodes["odds"] = spots["piece"], _ODDS
    (order, bounds), place = in_order(nodes), places(nodes)
    earlier, later = around(order, bounds, 3)
    velocity, lapse = np.zeros(len(nodes), complex), np.zeros(len(nodes))
    lapse[order] = nodes["frame"][later] - nodes["frame"][earlier]
    velocity[order] = (place[later] - place[earlier]) / lapse[order].clip(1)
    # A spot on no piece is most likely bound for the nearest one of the next frame, or the last.
    for way in (-1, 1) if len(nodes) else ():
        other, distance = Lookup(nodes).nearest(place, nodes["frame"] + way)
        near = (nodes["tracklet"] == LOOSE) & (distance < 0.5 * motion.max_step_px)
        velocity[near], lapse[near] = way * (place[other] - place)[near], 1
    error = np.sqrt(position_variance(spots, size))
    unsure = np.where(
        lapse > 0, error / lapse.clip(1) + 0.1 * np.abs(velocity), 0.3 * motion.max_step_px
    )
    frames = np.abs(HORIZONS_FRAMES)
    nodes["heading"] = np.exp(1j * np.angle(velocity))
    nodes["steps"] = np.outer(np.abs(velocity), HORIZONS_FRAMES)
    nodes["step_errors"] = (
        np.outer(unsure, frames) + motion.wander_px * np.sqrt(frames) + 0.5 * error[:, None]
    )
    nodes["height_error"] = nodes["length_error"] = 0.08 + 1 / nodes["score"].clip(2)
    nodes["aside_error"] = error + motion.wander_px
    return nodes, motion
