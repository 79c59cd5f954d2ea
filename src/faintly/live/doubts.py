"""Say in words when a movie is beyond the method, or when part of it was left out."""

import numpy as np
from scipy import ndimage

from faintly.core.noise import level_and_spread
from faintly.live.linking.nodes import NODE, Lookup, places
from faintly.live.screening import Screened
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.words import counted

# Shares of the positions, chosen by looking at the tracks on real movies and kymographs.
_SURE_ODDS, _UNSURE_SHARE = 1.0, 0.35
_CROWDED_SHARE = 0.6
_PLAIN_SCORE, _BRIGHT = 7.0, 0.5  # in deviations of the noise; of the tracked objects' height
_MISSED_SHARE = 0.1
_BRIDGED_SHARE = 0.25
_SHORT_FRAMES, _SHORT_SHARE = 10, 0.3


def doubts_about(
    tracks: AnyArray, plain: AnyArray, frames: Screened, *, wandering: bool
) -> tuple[str, ...]:
    """Return a sentence for each reason to doubt bridged tracks, given the spots in plain sight."""
    doubts = []
    if frames.regions:
        held = " and ".join(frames.regions)
        doubts.append(f"{frames.excluded.mean():.0%} of the field was left out, as {held}.")
    if frames.left_out.any():
        count = counted(int(frames.left_out.sum()), "frame")
        doubts.append(f"Left out as blank or flooded with light: {count}.")
    if wandering:
        doubts.append("The objects keep to no axons, so the measures of transport mean little.")
    if not len(tracks):
        return tuple(doubts)
    lookup, missed = Lookup(tracks), untracked(plain, tracks)
    if too_many(missed, tracks):
        share = missed / (missed + len(tracks))
        doubts.append(
            f"About {share:.0%} of what shows plainly is on no track: it may move too fast."
        )
    other, distance = lookup.nearest(places(tracks), tracks["frame"], rank=2)
    lasting = np.bincount(tracks["tracklet"])[tracks["tracklet"]]
    for marked, limit, words in (
        (
            tracks["odds"] < _SURE_ODDS,
            _UNSURE_SHARE,
            "are unsure, as the objects are hard to make out",
        ),
        (
            distance < 0.5 * (tracks["length"] + tracks["length"][other]),
            _CROWDED_SHARE,
            "overlap another object, so tracks may swap",
        ),
        (
            tracks["dark"] & ~frames.left_out[tracks["frame"]],
            _BRIDGED_SHARE,
            "are bridged, and were not seen",
        ),
        (
            lasting < min(_SHORT_FRAMES, len(frames.left_out) // 4),
            _SHORT_SHARE,
            "are on short tracks, so runs will seem short",
        ),
    ):
        if marked.mean() > limit:
            doubts.append(f"{marked.mean():.0%} of the positions {words}.")
    return tuple(doubts)


def untracked(plain: AnyArray, tracks: AnyArray, length_px: float | None = None) -> int:
    """Count the spots in plain sight that no track is near, given its own length or one for all."""
    bright = plain.compress(plain["score"] >= _PLAIN_SCORE)
    if not len(tracks) or not len(bright):
        return len(bright)
    nearest, distance = Lookup(tracks).nearest(places(bright), bright["frame"])
    return int((distance > 1.5 * (length_px or tracks["length"][nearest])).sum())


def too_many(missed: int, tracks: AnyArray) -> bool:
    """Tell whether more spots are `untracked` than flicker and debris explain."""
    return missed > max(_MISSED_SHARE * len(tracks), 10)


def plain_peaks(kymograph: FloatArray, tracks: AnyArray, zoom: float) -> AnyArray:
    """Return the peaks of single rows that are as bright as the tracked objects, as nodes."""
    if np.isnan(kymograph).all():
        return tracks[:0]
    rows = np.nan_to_num(kymograph, nan=float(np.nanmedian(kymograph)))
    smooth = ndimage.gaussian_filter1d(rows, 1.5 / zoom)
    detail = smooth - ndimage.grey_opening(smooth, (1, round(30 / zoom)))
    level, noise = level_and_spread(detail)
    usual = np.median(tracks["height"]) if len(tracks) else 0
    lowest = max(_BRIGHT * usual, level + _PLAIN_SCORE * noise)
    frame, x = np.nonzero(
        (detail == ndimage.maximum_filter1d(detail, round(9 / zoom))) & (detail > lowest)
    )
    peaks = np.zeros(len(x), NODE)
    peaks["frame"], peaks["x"], peaks["score"] = (
        frame,
        x,
        (detail[frame, x] - level) / (noise + 1e-30),
    )
    return peaks
