"""Finish the tracks: drop ghosts, bridge gaps, and lay them out as tables."""

import numpy as np
import pandas as pd

from faintly.live.detection.spots import places
from faintly.live.linking.paths import LEAST_SCORE
from faintly.live.linking.pieces import Lookup, Scope, gaps_in
from faintly.model.arrays import AnyArray, BoolArray, FloatArray

_CLEAR_SCORE = 6.0


def bridge(tracks: AnyArray, spots: AnyArray, scope: Scope) -> tuple[AnyArray, BoolArray]:
    """Fill each track's gaps along straight lines, with a score of NaN.

    Also mark the rows that stand for an object: the seen, the hidden and the too faint to see.
    """
    before, frame, place = gaps_in(tracks)
    if not len(before):
        return tracks, np.ones(len(tracks), bool)
    added = tracks[before]
    added["x"], added["y"], added["frame"] = place.real, place.imag, frame
    light = np.log(np.minimum(added["height"], tracks["height"][before + 1]))
    cover = Lookup(spots[(spots["piece"] >= 0) | (spots["score"] > _CLEAR_SCORE)])
    there = cover.hides(place, frame, added["length"], light)
    usual = np.bincount(tracks["piece"], tracks["score"]) / np.bincount(tracks["piece"])
    there |= usual[added["piece"]] < 3 * LEAST_SCORE
    for name in ("score", "length", "width", "angle", "brightness"):
        added[name] = np.nan
    present = np.insert(np.ones(len(tracks), bool), before + 1, there & ~scope.blank[frame])
    return np.insert(tracks, before + 1, added), present


def vouched_for(spots: AnyArray, tracked: AnyArray) -> AnyArray:
    """Return the tracked spots, and the clear lone ones too if this movie's objects never last."""
    clear = spots[spots["score"] > _CLEAR_SCORE]
    lone = len(clear) - (tracked["score"] > _CLEAR_SCORE).sum()
    if lone <= max(0.25 * len(clear), 0.5 * spots["frame"].max(initial=0)):
        return tracked
    one, two = (places(part) + 1e5 * part["frame"] for part in (clear, tracked))
    return np.concatenate([tracked, clear[~np.isin(one, two)]])


def table(spots: AnyArray, drift_px: FloatArray, binning: int) -> pd.DataFrame:
    """Lay out spots in the movie's own pixels. `drift_px` is in those too."""
    x, y = (spots[axis].astype(float) * binning + (binning - 1) / 2 for axis in "xy")
    measured = np.where(np.isfinite(spots["angle"]), float(binning), np.nan)
    drift = drift_px[spots["frame"]]
    return pd.DataFrame(
        {
            "track": spots["piece"].astype(int),
            "frame": spots["frame"].astype(int),
            "x": x + drift[:, 0],
            "y": y + drift[:, 1],
            "score": spots["score"].astype(float),
            "length_px": spots["length"] * measured,
            "width_px": spots["width"] * measured,
            "orientation_deg": np.degrees(spots["angle"], dtype=float),
            "brightness": spots["brightness"].astype(float),
            "x_corrected": x,
            "y_corrected": y,
            "bridged": np.isnan(spots["score"]).astype(int),
        },
        copy=False,
    )
