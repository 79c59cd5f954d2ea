"""Turn what the page asks of a movie's tracks and axons into actions by position.

The page names a track or an axon by a hash of its points. So an action reaches the very thing
that was on the screen, or is refused.
"""

from hashlib import sha256
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from faintly.live.axons.lines import arc_lengths
from faintly.live.transport.axon_paths import bounds_of
from faintly.model.arrays import FloatArray
from faintly.model.transport import Axon
from faintly.review.fields import Fields, Refusal, listed, numbers, one_of
from faintly.store.corrections import Action
from faintly.workflows.track.corrections import axon_anchors, drift_px, track_anchors
from faintly.workflows.track.measuring import TrackedMovie

_SHORTEST_AXON_PX, _LONGEST_AXON_PX = 5, 100_000
_CHANGED = "That {} has changed since it was shown. Look again, and repeat this if you wish."


def track_ids(tracks: pd.DataFrame) -> dict[Any, str]:
    """Return the page's id for each label of a table that is sorted by track."""
    labels, rows = tracks["track"].to_numpy(), tracks[["frame", "x", "y"]].to_numpy(float)
    bounds = pairwise(bounds_of(labels))
    return {labels[a]: _hashed(rows[a:b], str(labels[a])) for a, b in bounds}


def axon_id(axon: Axon) -> str:
    """Return the page's id for one of `Transport.lines`."""
    return _hashed(axon.points)


def axon_asked(lines: list[Axon], asked: Fields) -> Axon:
    """Return the line that a request names as its "axon"."""
    for line in lines:
        if axon_id(line) == asked.get("axon"):
            return line
    raise Refusal(_CHANGED.format("axon"))


def channel_asked(channels: int, asked: Fields) -> int:
    """Return the number, from 0, of the channel that a request names, or else of the first."""
    return int(numbers({"channel": 0, **asked}, "channel").clip(0, channels - 1))


def movie_action(movie: TrackedMovie, lines: list[Axon], asked: Fields) -> Action:
    """Return the action to record. `lines` are the axons as the page has them."""
    kind = one_of(asked, "action", "delete", "split", "join", "draw", "axon", "soma", "cell_body")
    axon = axon_asked(lines, asked) if asked.get("axon") or kind == "soma" else None
    if kind == "draw":
        said = {"points": listed(_track_points(movie, axon, asked), 2)}
        if movie.channels:
            said["channel"] = movie.channels[channel_asked(len(movie.channels), asked)]
    elif kind == "axon":
        points = None if axon and asked.get("points") is None else _axon_points(asked)
        said = {"axon": axon and axon_anchors(axon), "points": points}
    elif kind == "soma":
        said = {"axon": axon and axon_anchors(axon), "at": listed(numbers(asked, "at", 2), 2)}
    elif kind == "cell_body":
        said = {"at": asked.get("at") and listed(numbers(asked, "at", 2), 2)}
    else:
        said = _track_change(movie, asked)
    return {"action": kind, **said}


def _hashed(points: FloatArray, label: str = "") -> str:
    return sha256(points.tobytes() + label.encode(errors="replace")).hexdigest()[:12]


def _track_change(movie: TrackedMovie, asked: Fields) -> dict[str, Any]:
    kind, named = asked["action"], asked.get("tracks")
    ids = list(dict.fromkeys(map(str, named))) if isinstance(named, list) else []
    if len(ids) < (2 if kind == "join" else 1) or (kind == "split" and len(ids) > 1):
        wanted = {"join": "two or more tracks", "split": "one track", "delete": "a track"}[kind]
        raise Refusal(f"Select {wanted} to {kind}.")
    labels = [label for label, one in track_ids(movie.tracks).items() if one in ids]
    if len(labels) != len(ids):
        raise Refusal(_CHANGED.format("track"))
    said: dict[str, Any] = {"tracks": [track_anchors(movie, label) for label in labels]}
    if movie.channels:
        said["channel"], *others = set(movie.tracks["channel"][movie.tracks["track"].isin(labels)])
        if others:
            raise Refusal(f"Select tracks of one channel to {kind}.")
    return said | ({"frame": int(numbers(asked, "frame"))} if kind == "split" else {})


def _track_points(movie: TrackedMovie, axon: Axon | None, asked: Fields) -> FloatArray:
    """Return rows of frame, x and y. A track drawn on a kymograph follows the axon's bends."""
    points = numbers(asked, "points", -1, 3 if axon is None else 2)
    points[:, 0] = points[:, 0].round().clip(0, movie.recording.frames - 1)
    if axon is None:
        return points
    clicked, distance_px = points[np.unique(points[:, 0], return_index=True)[1]].T
    frames = np.arange(int(clicked[0]), int(clicked[-1]) + 1)
    along_px, steps = np.interp(frames, clicked, distance_px), np.arange(len(axon.points))
    steady = np.column_stack([np.interp(along_px, steps, axis) for axis in axon.points.T])
    return np.column_stack([frames, steady + drift_px(movie)[frames]])


def _axon_points(asked: Fields) -> list[list[float]]:
    points = numbers(asked, "points", -1, 2)
    if not _SHORTEST_AXON_PX <= arc_lengths(points)[-1] <= _LONGEST_AXON_PX:
        raise Refusal(f"An axon must be {_SHORTEST_AXON_PX} to {_LONGEST_AXON_PX:,} px long.")
    return listed(points, 2)
