"""What a kymograph cannot tell of an object, taken from the survey's view of it in the field."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from faintly.live.detection.glow import haze_under, is_axon
from faintly.live.detection.spots import SPOT, Size
from faintly.live.detection.survey import Survey
from faintly.live.filters import blur
from faintly.live.linking.nodes import Lookup, places, sums
from faintly.live.records import concatenated
from faintly.model.arrays import AnyArray, BoolArray

_ELONGATED = 1.4  # length over width
_ASKEW_RAD = 0.35
# Of the bright objects. In the traced movies, debris had up to 3% and cargo from 5%.
_DEBRIS, _DIM_LINE = 0.035, 0.15


def typical_width_px(spots: AnyArray, size: Size) -> float:
    """Return the width of the objects that the survey vouches for. Neighbours only widen them."""
    spots = spots.compress(np.isfinite(spots["angle"]))
    if not len(spots):
        return size.width_px
    weights = np.where(spots["fixed"], 5, 1) * spots["score"].clip(3, 12)
    widths = np.minimum(spots["width"], spots["length"])
    return max(float(np.quantile(widths, 0.5, weights=weights, method="inverted_cdf")), 2.0)


def with_shapes(tracks: AnyArray, spots: AnyArray, width_px: float) -> AnyArray:
    """Give each track its own width and, if it lies askew to its line, its own angle and length."""
    tracks["angle"] = np.angle(tracks["heading"] ** 2) / 2
    spots = spots.compress(np.isfinite(spots["angle"]))
    if not len(tracks) or not len(spots):
        return tracks
    node, distance = Lookup(tracks).nearest(places(spots), spots["frame"])
    near = distance < 0.6 * width_px
    spots, node = spots.compress(near), node[near]
    turn = np.angle(np.exp(2j * (spots["angle"] - tracks["angle"][node]))) / 2
    seen = pd.DataFrame({"width": spots["width"], "length": spots["length"], "turn": turn})
    own = seen.groupby(tracks["tracklet"][node]).median().reindex(tracks["tracklet"])
    askew = (
        (own["length"] > _ELONGATED * own["width"]) & (own["turn"].abs() > _ASKEW_RAD)
    ).to_numpy()
    tracks["width"] = own["width"].fillna(width_px)
    tracks["length"][askew] = own["length"][askew]
    tracks["angle"][askew] = (
        np.angle(np.exp(2j * (tracks["angle"] + own["turn"].to_numpy())[askew])) / 2
    )
    return tracks


def with_neighbours(tracks: AnyArray, spots: AnyArray, width_px: float) -> AnyArray:
    """Add the still objects that lie alongside another, which one line shows as part of it."""
    fixed = spots[spots["fixed"]]
    if not len(tracks) or not len(fixed):
        return tracks
    node, distance = Lookup(tracks).nearest(places(fixed), fixed["frame"])
    host, aside = (
        tracks["tracklet"][node],
        (places(fixed) - places(tracks[node])) / tracks["heading"][node],
    )
    beside = (np.abs(aside.imag) > 0.6 * width_px) & (distance < 1.6 * width_px)
    beside &= np.isin(host, host[distance < 0.5 * width_px])
    parts, labels = [tracks], tracks["tracklet"].astype(int)
    for index in np.flatnonzero(beside)[np.unique(host[beside], return_index=True)[1]]:
        twin = tracks[slice(*np.searchsorted(labels, [host[index], host[index] + 1]))]
        twin = twin[np.abs(places(twin) - places(tracks[node[index]])) < width_px]
        for name in ("x", "y", "length", "brightness"):
            twin[name] = fixed[name][index]
        twin["tracklet"] = tracks["tracklet"][-1] + len(parts)
        parts.append(twin)
    return concatenated(parts)


def without_debris(tracks: AnyArray) -> AnyArray:
    """Drop the very faint tracks of lines that carry nothing bright: they lie out of focus."""
    if not len(tracks):
        return tracks
    by_track = pd.DataFrame({"height": tracks["height"], "line": tracks["line"]}).groupby(
        tracks["tracklet"]
    )
    own = by_track.quantile(0.5, interpolation="lower")
    share = own["height"] / np.quantile(tracks["height"], 0.9)
    debris = (share < _DEBRIS) & (share.groupby(own["line"]).transform("max") < _DIM_LINE)
    return _without(tracks, debris.to_numpy())


def _without(tracks: AnyArray, dropped: BoolArray) -> AnyArray:
    tracks = tracks.compress(~dropped[tracks["tracklet"]])
    tracks["tracklet"] = (np.cumsum(~dropped) - 1)[tracks["tracklet"]]
    return tracks


def without_junctions(tracks: AnyArray, seen: Survey, size: Size) -> AnyArray:
    """Drop what stands where glowing axons meet or end, which a kymograph shows as an object."""
    bounds = np.flatnonzero(np.diff(tracks["tracklet"], prepend=-1, append=-1))
    counts, place = np.diff(bounds), places(tracks)
    middle = sums(place, bounds) / counts
    stands = sums(np.abs(place - np.repeat(middle, counts)), bounds) / counts < 0.3 * size.length_px
    fixed = places(seen.spots[seen.spots["fixed"]])
    if len(fixed):
        known = KDTree(np.column_stack([fixed.real, fixed.imag]))
        stands &= known.query(np.column_stack([middle.real, middle.imag]))[0] > size.width_px
    height, width = seen.steady.shape
    stands &= (
        (middle.real >= 0)
        & (middle.real <= width - 1)
        & (middle.imag >= 0)
        & (middle.imag <= height - 1)
    )
    if not stands.any():
        return tracks
    spots = np.zeros(stands.sum(), SPOT)
    spots["x"], spots["y"] = middle.real[stands], middle.imag[stands]
    spots["length"], spots["width"] = (
        (sums(tracks["length"], bounds) / counts)[stands],
        size.width_px,
    )
    smooth = blur(seen.steady, 0.5 * size.sigma_px)
    noise = np.full(len(spots), seen.noise / (3.5 * size.sigma_px * np.sqrt(counts.max())))
    stands[stands] = is_axon(spots, smooth - haze_under(smooth, size), noise, size)
    return _without(tracks, stands)
