"""A measured movie as its page draws it: its tracks, its axons and their measures."""

from itertools import pairwise

import pandas as pd

from faintly.errors import as_flags
from faintly.live.transport.axon_paths import bounds_of, object_width_px
from faintly.model.transport import Transport, soma_point
from faintly.review.fields import Json, listed
from faintly.review.movie_actions import axon_id, track_ids
from faintly.workflows.track.corrections import drift_px
from faintly.workflows.track.measuring import TrackedMovie

_TRACK_SPEEDS = ["speed_um_s", "speed_px_frame"]
_AXON_MEASURES = [
    *("tracks", "flux_per_min", "flux_per_frame", "density_per_100um", "density_per_100px"),
    *("axon_length_um", "axon_length_px"),
]
_MEASURES = [
    *_AXON_MEASURES,
    *(way + speed for way in ("", "anterograde_", "retrograde_") for speed in _TRACK_SPEEDS),
    *("motile_fraction", "bridged_fraction", "cotransport_fraction", "cotransport_chance"),
]


def movie_details(movie: TrackedMovie, result: Transport, *, blind: bool) -> Json:
    """Describe a movie. Each list of `measures` has a record for each channel.

    A `blind` review gets no measure, and numbers for whatever a user may have named.
    """
    axons = [
        {
            "id": axon_id(axon),
            "name": str(number) if blind else axon.name,
            "points": listed(axon.points, 2),
            "directed": bool(axon.directed),
            "measures": []
            if blind
            else _records(result.axons[result.axons["axon"] == axon.name], _AXON_MEASURES),
        }
        for number, axon in enumerate(result.lines, start=1)
    ]
    doubts = as_flags(" ".join(dict.fromkeys(result.movie["doubts"])).strip())
    return {
        "tracks": _tracks(movie, result, blind=blind),
        "axons": axons,
        "measures": [] if blind else _records(result.movie, _MEASURES),
        "doubts": "" if blind else doubts,
        "drift": listed(drift_px(movie), 2),
        "width_px": object_width_px(movie.tracks),
        "cell_body": soma_point(movie.soma),
        "cell_body_clicked": movie.soma != movie.given_soma,
        "unmatched": movie.unmatched,
    }


def _records(table: pd.DataFrame, names: list[str]) -> list[Json]:
    rows = listed(table.reindex(columns=names), 9)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _tracks(movie: TrackedMovie, result: Transport, *, blind: bool) -> list[Json]:
    rows, table = result.positions, result.tracks
    columns = {name: listed(rows[name], 1) for name in ("x", "y", "distance_px")}
    columns |= {name: rows[name].astype(int).tolist() for name in ("frame", "bridged")}
    kinds = table[["motile", "direction"]].to_dict("records")
    facts = map(dict.__or__, kinds, _records(table, _TRACK_SPEEDS))
    measured = {k: {} if blind else own for k, own in zip(table["track"], facts, strict=True)}
    labels, ids = rows["track"].to_numpy(), track_ids(movie.tracks)
    # A track may run from a trunk into a branch, so each row has its axon's place, or -1.
    columns["axon"] = pd.Index([a.name for a in result.lines]).get_indexer(rows["axon"]).tolist()
    channels = rows["channel"].map(movie.channels.index).tolist() if movie.channels else None
    return [
        {
            "id": ids[labels[a]],
            "label": str(number if blind else labels[a]),
            "channel": channels[a] if channels else 0,
            "measures": measured.get(labels[a]),
            **{name: values[a:b] for name, values in columns.items()},
        }
        for number, (a, b) in enumerate(pairwise(bounds_of(labels)))
    ]
