"""Say in words when a movie is beyond the method, or when part of it was left out."""

import numpy as np

from faintly.live.linking.nodes import Lookup, places
from faintly.live.screening import Screened
from faintly.model.arrays import AnyArray
from faintly.model.words import counted

# Each limit lies beyond the traced real data on which the tracks were found to be sound.
_SURE_ODDS, _UNSURE_SHARE = 1.0, 0.35
_CROWDED_SHARE = 0.45
_BRIDGED_SHARE = 0.25
_SHORT_FRAMES, _SHORT_SHARE = 10, 0.3


def doubts_about(tracks: AnyArray, frames: Screened, *, wandering: bool) -> tuple[str, ...]:
    """Return a sentence for each reason to doubt bridged tracks."""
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
    other, distance = Lookup(tracks).nearest(places(tracks), tracks["frame"], rank=2)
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
