"""Finish the tracks: bridge their gaps, and lay them out as tables."""

import numpy as np
import pandas as pd
from scipy import ndimage

from faintly.live.linking.nodes import Lookup, gaps_in, places
from faintly.live.linking.tracklets import Scope
from faintly.live.records import concatenated
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

_BLEACHING_FRAMES = 10
_BLINK = 0.45  # of the height in the frames on both sides
_FAINT_SCORE = 7.0  # below this, an object that goes unseen for a frame is still there


def bridge(tracks: AnyArray, scope: Scope) -> tuple[AnyArray, BoolArray]:
    """Fill each track's gaps along straight lines. Where an object did not show, the score is NaN.

    Also mark the rows that stand for an object: the seen, the hidden and the too faint to see.
    """
    if not len(tracks):
        return tracks, np.ones(0, bool)
    height, within = tracks["height"], np.diff(tracks["tracklet"]) == 0
    blinks = (
        within[1:] & within[:-1] & (height[1:-1] < _BLINK * np.minimum(height[2:], height[:-2]))
    )
    tracks["dark"][1:-1] |= blinks
    place = places(tracks) + ~tracks["dark"] * tracks["nudge"] * tracks["heading"]
    tracks["x"], tracks["y"] = place.real, place.imag
    before, frame, place = gaps_in(tracks)
    added = tracks.take(before)
    added["x"], added["y"], added["frame"], added["dark"] = place.real, place.imag, frame, True
    there = Lookup(tracks).hides(place, frame, added["length"], added["height"])
    there = (there | (added["score"] < _FAINT_SCORE)) & ~scope.unseen[frame]
    order = np.argsort(np.append(np.arange(len(tracks)), before), kind="stable")
    present = np.append(~tracks["dark"], there)[order]
    tracks = concatenated([tracks, added]).take(order)
    tracks["score"][tracks["dark"]] = tracks["angle"][tracks["dark"]] = np.nan
    return tracks, present


def bleaching(tracks: AnyArray, unseen: BoolArray) -> FloatArray:
    """Return each frame's signal over the first's, from how the tracked objects fade together."""
    seen = tracks.compress(~tracks["dark"])
    frame, track = seen["frame"].astype(np.intp), seen["tracklet"].astype(np.intp)
    light = np.log(seen["height"]).astype(float)
    present, lasting = np.bincount(frame, minlength=len(unseen)), np.bincount(track).clip(1)
    if not present.any():
        return np.where(unseen, 0.0, 1.0)
    # The log of a height is the object's own, plus the frame's.
    fading = np.zeros(len(unseen))
    for _ in range(30):
        own = np.bincount(track, light - fading[frame]) / lasting
        fading = np.bincount(frame, light - own[track], len(unseen)) / present.clip(1)
    # Bleaching is slow, so a line through the nearby frames is nearer the truth than any one.
    frames = np.arange(len(unseen))
    n, t, tt, f, tf = (
        ndimage.gaussian_filter1d(present * term, _BLEACHING_FRAMES, mode="constant", output=float)
        for term in (1, frames, frames**2, fading, frames * fading)
    )
    known = np.flatnonzero(present)
    slope = (n * tf - t * f)[known] / (n * tt - t * t + 1e-6 * n * n)[known]
    smooth = f[known] / n[known] + slope * (known - t[known] / n[known])
    return np.where(unseen, 0, np.exp(np.interp(frames, known, smooth - smooth[0])))


def table(nodes: AnyArray, drift_px: FloatArray) -> pd.DataFrame:
    """Lay out drift-corrected nodes. Those with no angle have no measured shape."""
    place, drift = places(nodes), drift_px[nodes["frame"]]
    measured = np.where(np.isfinite(nodes["angle"]), 1.0, np.nan)
    return pd.DataFrame(
        {
            "track": nodes["tracklet"].astype(int),
            "frame": nodes["frame"].astype(int),
            "x": place.real + drift[:, 0],
            "y": place.imag + drift[:, 1],
            "score": nodes["score"].astype(float),
            "length_px": nodes["length"] * measured,
            "width_px": nodes["width"] * measured,
            "orientation_deg": np.degrees(nodes["angle"], dtype=float),
            "brightness": nodes["brightness"] * measured,
            "x_corrected": place.real,
            "y_corrected": place.imag,
            "bridged": np.isnan(nodes["score"]).astype(int),
        }
    )
