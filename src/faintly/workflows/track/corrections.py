"""Apply a review's corrections to a movie's tracks and axons.

An action names a track or an axon by a few points on it, never by its number, so that it finds
the same object after the movie is tracked again.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.live.axons.lines import evenly
from faintly.live.transport.axon_paths import object_width_px
from faintly.model.arrays import FloatArray
from faintly.model.transport import Axon, parse_soma
from faintly.store.corrections import Action
from faintly.workflows.track.measuring import TrackedMovie

_ANCHORS = 5
_AXON_REACH_WIDTHS = 2
_LONGEST_OVERLAP_FRAMES = 5
_STEADY = ["x_corrected", "y_corrected"]


def corrected(movie: TrackedMovie, actions: Sequence[Action]) -> TrackedMovie:
    """Apply each action that still fits, and count in `unmatched` those that do not."""
    for action in actions:
        try:
            movie = apply_action(movie, action)
        except InputError:
            movie = replace(movie, unmatched=movie.unmatched + 1)
    return movie


def apply_action(movie: TrackedMovie, action: Action) -> TrackedMovie:
    """Return the movie after one action, or raise InputError to say why it does not fit."""
    if action["action"] == "cell_body":
        return replace(movie, soma=parse_soma(action["at"]) or movie.given_soma)
    if action["action"] in ("axon", "soma"):
        return replace(movie, axons=_changed_axons(movie, action))
    tracks = own = movie.tracks
    if movie.channels:
        channel = str(action.get("channel", movie.channels[0]))
        if channel not in movie.channels:
            raise InputError(f"There is no channel {channel}.")
        own = tracks[tracks["channel"] == channel]
    labels = [_track_at(own, anchors) for anchors in action.get("tracks", ())]
    chosen = tracks["track"].isin(labels)
    match action["action"]:
        case "delete":
            new = tracks[:0]
        case "split":
            new = _split(tracks[chosen], action["frame"], _new_label(tracks))
        case "join":
            new = _joined(movie, [tracks[tracks["track"] == label] for label in set(labels)])
        case _:
            new = _drawn(movie, np.array(action["points"], float), _new_label(tracks))
    new = new.assign(channel=channel) if movie.channels else new
    tracks = pd.concat([tracks[~chosen], new]).sort_values(["track", "frame"], ignore_index=True)
    return replace(movie, tracks=tracks)


def track_anchors(movie: TrackedMovie, label: Any) -> list[list[float]]:
    """Return rows of frame, x and y that name a track."""
    rows = movie.tracks.loc[movie.tracks["track"] == label, ["frame", "x", "y"]].to_numpy(float)
    if not len(rows):
        raise InputError(f"There is no track {label} now. Reload the page.")
    return _spread(rows).tolist()


def axon_anchors(axon: Axon) -> list[list[float]]:
    return _spread(evenly(axon.points)).tolist()


def _spread(rows: FloatArray) -> FloatArray:
    return rows[np.unique(np.linspace(0, len(rows) - 1, _ANCHORS).round().astype(int))]


def _nearest(away_px: FloatArray, reach_px: float) -> int:
    """Choose a column of distances from anchors: the nearest, if it is near most of them."""
    near = (away_px <= reach_px).mean(axis=0) > 0.5
    if not near.any():
        raise InputError("Nothing lies where this correction was made.")
    return int(np.where(near, np.fmin(away_px, reach_px).sum(axis=0), np.inf).argmin())


def _track_at(tracks: pd.DataFrame, anchors: list[list[float]]) -> Any:
    column, labels = pd.factorize(tracks["track"])
    frames, x, y = (tracks[name].to_numpy() for name in ("frame", "x", "y"))
    away_px = np.full((len(anchors), len(labels)), np.inf)
    for row, (frame, at_x, at_y) in zip(away_px, anchors, strict=True):
        now = frames == frame
        row[column[now]] = np.hypot(x[now] - at_x, y[now] - at_y)
    return labels[_nearest(away_px, object_width_px(tracks))]


def _new_label(tracks: pd.DataFrame) -> Any:
    if tracks["track"].dtype.kind in "iuf":
        return tracks["track"].to_numpy().max(initial=-1) + 1
    return _unused("new-{}", set(tracks["track"]))


def _unused(pattern: str, taken: set[str]) -> str:
    return next(name for k in range(len(taken) + 1) if (name := pattern.format(k + 1)) not in taken)


def _split(rows: pd.DataFrame, frame: int, label: Any) -> pd.DataFrame:
    later = rows["frame"] >= frame
    if later.all() or not later.any():
        first, last = rows["frame"].iloc[[0, -1]]
        raise InputError(f"This track can be split from frame {first + 1} to frame {last}.")
    return rows.assign(track=rows["track"].mask(later, label))


def _joined(movie: TrackedMovie, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Chain tracks in time. Where two overlap a little, the earlier one's positions stand."""
    parts.sort(key=lambda part: (*part["frame"].iloc[[0, -1]], str(part["track"].iloc[0])))
    whole = parts[0]
    for part in parts[1:]:
        end = whole["frame"].iloc[-1]
        later = part[part["frame"] > end]
        if later.empty or len(part) - len(later) > _LONGEST_OVERLAP_FRAMES:
            raise InputError(
                f"Both tracks are there in frames {part['frame'].iloc[0]} to "
                f"{min(end, part['frame'].iloc[-1])}. Split one where they part, then join."
            )
        ends = pd.concat([whole[-1:], later[:1]])[["frame", *_STEADY]].to_numpy(float)
        whole = pd.concat([whole, _through(movie, ends)[1:-1].assign(bridged=1), later])
    return _typed(whole.assign(track=parts[0]["track"].iloc[0]), movie.tracks)


def _drawn(movie: TrackedMovie, points: FloatArray, label: Any) -> pd.DataFrame:
    """`points` are rows of frame, x and y in that frame's own pixels."""
    points = points[np.unique(points[:, 0], return_index=True)[1]]
    if len(points) < 2 or points[0, 0] < 0 or points[-1, 0] >= movie.recording.frames:
        raise InputError("A track needs points in two or more of the movie's frames.")
    points[:, 1:] -= drift_px(movie)[points[:, 0].astype(int)]
    return _typed(_through(movie, points).assign(track=label, bridged=0), movie.tracks)


def _through(movie: TrackedMovie, points: FloatArray) -> pd.DataFrame:
    """Fill in every frame between rows of frame and drift-corrected x and y."""
    frames = np.arange(int(points[0, 0]), int(points[-1, 0]) + 1)
    steady = np.column_stack([np.interp(frames, points[:, 0], axis) for axis in points.T[1:]])
    places = np.hstack([steady + drift_px(movie)[frames], steady])
    return pd.DataFrame(places, columns=["x", "y", *_STEADY]).assign(frame=frames)


def _typed(rows: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    return rows.reindex(columns=like.columns).astype(like.dtypes.to_dict())


def drift_px(movie: TrackedMovie) -> FloatArray:
    known = movie.recording.drift_px
    return np.zeros((movie.recording.frames, 2)) if known is None else known


def _changed_axons(movie: TrackedMovie, action: Action) -> list[Axon]:
    axons = list(movie.axons)
    try:
        place = _axon_at(movie, action["axon"]) if action["axon"] else len(axons)
    except InputError:
        if not action.get("points"):
            raise
        place = len(axons)  # the line that it replaced is gone, but the user's own still holds
    if action["action"] == "soma":
        axons[place] = _from_soma(axons[place], action["at"])
    elif action["points"]:
        new = Axon(_unused("{}", {axon.name for axon in axons}), np.array(action["points"], float))
        axons[place : place + 1] = [_redrawn(axons[place], new) if axons[place:] else new]
    else:
        del axons[place]
    return axons


def _redrawn(old: Axon, new: Axon) -> Axon:
    """Make the new line run as the old did, whichever end it was begun at."""
    line = evenly(old.points)
    start, end = (np.linalg.norm(line - point, axis=1).argmin() for point in new.points[[0, -1]])
    points = new.points[:: 1 if start <= end else -1]
    return replace(old, points=points, drawn=True, replaces=(*old.replaces, line))


def _axon_at(movie: TrackedMovie, anchors: list[list[float]]) -> int:
    away_px = np.empty((len(anchors), len(movie.axons)))
    for column, axon in zip(away_px.T, movie.axons, strict=True):
        offsets = evenly(axon.points) - np.array(anchors)[:, None]
        column[:] = np.linalg.norm(offsets, axis=2).min(axis=1)
    return _nearest(away_px, _AXON_REACH_WIDTHS * object_width_px(movie.tracks))


def _from_soma(axon: Axon, soma: list[float]) -> Axon:
    start_px, end_px = np.linalg.norm(axon.points[[0, -1]] - soma, axis=1)
    return replace(axon, points=axon.points[:: 1 if start_px <= end_px else -1], directed=True)
