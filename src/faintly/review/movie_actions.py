"""Turn what the page asks of a movie, by track number and axon name, into actions by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.live.axons.lines import arc_lengths
from faintly.model.arrays import FloatArray
from faintly.model.transport import Axon
from faintly.review.desk import listed, numbers, one_of
from faintly.store.corrections import Action
from faintly.workflows.track.corrections import axon_anchors, drift_px, track_anchors
from faintly.workflows.track.measuring import TrackedMovie

_SHORTEST_AXON_PX, _LONGEST_AXON_PX = 5, 100_000


def movie_action(movie: TrackedMovie, lines: list[Axon], asked: Mapping[str, Any]) -> Action:
    """`lines` are the movie's axons as the page has them: even, and turned from the soma."""
    kind = one_of(asked, "action", "delete", "split", "join", "draw", "axon", "soma")
    axon = None
    if asked.get("axon") is not None or kind == "soma":
        by_name = {line.name: line for line in lines}
        axon = by_name[one_of(asked, "axon", *by_name)]
    if kind == "draw":
        said = {"points": listed(_track_points(movie, axon, asked), 2)}
    elif kind in ("axon", "soma"):
        said = _axon_change(axon, asked)
    else:
        said = _track_change(movie, asked)
    return {"action": kind, **said}


def _track_change(movie: TrackedMovie, asked: Mapping[str, Any]) -> dict[str, Any]:
    kind, named = asked["action"], asked.get("tracks")
    labels = {str(label): label for label in movie.tracks["track"].unique()}
    names = list(dict.fromkeys(map(str, named))) if isinstance(named, list) else []
    if len(names) < (2 if kind == "join" else 1) or (kind == "split" and len(names) > 1):
        wanted = {"join": "two or more tracks", "split": "one track", "delete": "a track"}[kind]
        raise InputError(f"Select {wanted} to {kind}.")
    said: dict[str, Any] = {"tracks": [track_anchors(movie, labels.get(n, n)) for n in names]}
    return said | ({"frame": int(numbers(asked, "frame"))} if kind == "split" else {})


def _track_points(movie: TrackedMovie, axon: Axon | None, asked: Mapping[str, Any]) -> FloatArray:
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


def _axon_change(old: Axon | None, asked: Mapping[str, Any]) -> dict[str, Any]:
    said: dict[str, Any] = {"axon": old and axon_anchors(old)}
    if old and asked["action"] == "soma":
        return said | {"at": listed(numbers(asked, "at", 2), 2)}
    if old and asked.get("points") is None:
        return said | {"points": None, "at": None}
    points = numbers(asked, "points", -1, 2)
    if not _SHORTEST_AXON_PX <= arc_lengths(points)[-1] <= _LONGEST_AXON_PX:
        raise InputError(f"An axon must be {_SHORTEST_AXON_PX} to {_LONGEST_AXON_PX:,} px long.")
    if not (old and old.directed):
        return said | {"points": listed(points, 2), "at": None}
    # A redrawn axon keeps its direction, whichever end the line was begun at.
    same_way = (points[-1] - points[0]) @ (old.points[-1] - old.points[0]) >= 0
    return said | {"points": listed(points, 2), "at": listed(points[0 if same_way else -1], 2)}
