"""Tracks as XML: TrackMate's sessions and exports, the ISBI 2012 challenge's format, and Icy's."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.images import units
from faintly.io.tables.rows import filled
from faintly.model.arrays import AnyArray, IntArray

_FEATURES = {
    "SpotFeatures": {
        "QUALITY": "QUALITY",
        "POSITION_X": "POSITION",
        "POSITION_Y": "POSITION",
        "POSITION_Z": "POSITION",
        "POSITION_T": "TIME",
        "FRAME": "NONE",
        "RADIUS": "LENGTH",
        "VISIBILITY": "NONE",
    },
    "EdgeFeatures": {"SPOT_SOURCE_ID": "NONE", "SPOT_TARGET_ID": "NONE", "LINK_COST": "NONE"},
    "TrackFeatures": {"TRACK_ID": "NONE", "TRACK_INDEX": "NONE"},
}
# These hold only numbers, and there may be millions, so they are not built as elements.
_DETECTION = '<detection t="%d" x="%.10g" y="%.10g" z="0" />'
_SPOT = (
    '<Spot ID="%d" name="ID%d" POSITION_X="%.10g" POSITION_Y="%.10g" POSITION_Z="0" FRAME="%d" '
    'POSITION_T="%.10g" QUALITY="%.10g" RADIUS="%.10g" VISIBILITY="1" />'
)
_EDGE = '<Edge SPOT_SOURCE_ID="%d" SPOT_TARGET_ID="%d" LINK_COST="0" />'
_Children = dict[ET.Element, str]


def read_track_xml(path: Path) -> pd.DataFrame:
    """Return track, frame, x and y in pixels, with any calibration in columns of its own."""
    limits.check_count(path, files.check_file(path), limits.MAX_TABLE_BYTES, "bytes")
    with files.reading(path, "TrackMate or ISBI XML"):
        root = ET.parse(path).getroot()
        table = _trackmate(root, path) if root.tag == "TrackMate" else _detections(root, path)
    if table["z"].nunique() > 1:
        raise InputError(f"{path}: holds 3D tracks. Track in one plane or in a projection.")
    return table.drop(columns="z")


def isbi_xml(tracks: pd.DataFrame) -> bytes:
    """Return the challenge's format, for tracks that are sorted by track and frame."""
    root = ET.Element("root")
    contest = _add(root, "TrackContestISBI2012", SNR="?", density="?", scenario="?")
    columns = [tracks[name].to_numpy() for name in ("frame", "x", "y")]
    children = {
        _add(contest, "particle"): _lines(_DETECTION, columns, rows)
        for rows in tracks.groupby("track").indices.values()
    }
    return _document(root, children)


def trackmate_xml(
    tracks: pd.DataFrame,
    movie: Path,
    *,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
) -> bytes:
    """Return a session that TrackMate loads. It wants positions in the movie's own units."""
    scale, step = pixel_size_um or 1.0, interval_s or 1.0
    tracks = tracks.reset_index(drop=True)
    root = ET.Element("TrackMate", version="7.0.0")
    model = _add(
        root,
        "Model",
        spatialunits="micron" if pixel_size_um else "pixel",
        timeunits="sec" if interval_s else "frame",
    )
    _declare_features(model)
    children = _add_spots(model, tracks, scale, step) | _add_tracks(model, tracks)
    # Where the movie's size is unknown, the tracks' extent stands in for it.
    most = tracks.reindex(columns=["x", "y", "frame", "image_width_px", "image_height_px"]).max()
    x, y, frame, known_width, known_height = most.fillna(0).astype(int)
    width, height, frames = known_width or x + 1, known_height or y + 1, frame + 1
    settings = _add(root, "Settings")
    place = {"filename": movie.name, "folder": movie.parent}
    sizes = {"width": width, "height": height, "nslices": 1, "nframes": frames}
    steps = {"pixelwidth": scale, "pixelheight": scale, "voxeldepth": 1.0, "timeinterval": step}
    _add(settings, "ImageData", **place, **sizes, **steps)
    ends = {"xend": width - 1, "yend": height - 1, "zend": 0, "tend": frames - 1}
    _add(settings, "BasicSettings", xstart=0, ystart=0, zstart=0, tstart=0, **ends)
    _add(settings, "InitialSpotFilter", feature="QUALITY", value=0.0, isabove="true")
    for name in ("SpotFilterCollection", "TrackFilterCollection"):
        _add(settings, name)
    _add(root, "GUIState", state="ConfigureViews")
    return _document(root, children)


def _detections(root: ET.Element, path: Path) -> pd.DataFrame:
    if root.tag != "Tracks" and not {child.tag for child in root} & {
        "TrackContestISBI2012",
        "trackgroup",
    }:
        raise InputError(f"{path}: is XML, but not tracks from TrackMate, Icy or the ISBI scorer.")
    if not _in_pixels(root.get("spaceUnits")):
        raise InputError(
            f"{path}: gives positions in {root.get('spaceUnits')} and no pixel size. "
            "Give the session file that TrackMate's Save button writes."
        )
    rows = [
        (track, *(float(spot.attrib[name]) for name in "txy"), float(spot.get("z", 0)))
        for track, particle in enumerate([*root.iter("particle"), *root.iter("track")])
        for spot in particle.iter("detection")
    ]
    return pd.DataFrame(rows, columns=["track", "frame", "x", "y", "z"])


def _trackmate(root: ET.Element, path: Path) -> pd.DataFrame:
    model, image = (
        next((element.attrib for element in root.iter(tag)), {}) for tag in ("Model", "ImageData")
    )
    if "pixelwidth" not in image and not _in_pixels(model.get("spatialunits")):
        raise InputError(f"{path}: gives positions in {model['spatialunits']} and no pixel size.")
    table = pd.DataFrame(_unbranched(root), columns=["track", "frame", "x", "y", "z"])
    table["x"] /= float(image.get("pixelwidth", 1))
    table["y"] /= float(image.get("pixelheight", 1))
    known = {
        "movie": image.get("filename"),
        "pixel_size_um": units.pixel_size_um(image.get("pixelwidth"), model.get("spatialunits")),
        "interval_s": units.interval_s(image.get("timeinterval"), model.get("timeunits")),
    }
    if known["pixel_size_um"] is None and known["interval_s"] == 1:
        del known["interval_s"]  # what TrackMate writes for a movie with no calibration at all
    return table.assign(**{name: value for name, value in known.items() if value})


def _unbranched(root: ET.Element) -> Iterator[tuple[int, float, float, float, float]]:
    """Yield the visible tracks' rows. At a split or a merge, the nearest branch goes on."""
    names = ("FRAME", "POSITION_X", "POSITION_Y", "POSITION_Z")
    spots = {s.get("ID"): [float(s.attrib[name]) for name in names] for s in root.iter("Spot")}
    tracks = {int(track.attrib["TRACK_ID"]): track for track in root.iter("Track")}
    visible = {int(entry.attrib["TRACK_ID"]) for entry in root.iter("TrackID")}
    spare_id = max(tracks, default=0) + 1
    for track_id in sorted(
        tracks.keys() & visible if root.findall(".//FilteredTracks") else tracks
    ):
        ends = ("SPOT_SOURCE_ID", "SPOT_TARGET_ID")
        edges = [
            sorted(map(e.get, ends), key=spots.__getitem__) for e in tracks[track_id].iter("Edge")
        ]
        following, followers = {}, set()
        for first, second in sorted(edges, key=lambda e: math.dist(spots[e[0]], spots[e[1]])):
            if (
                first not in following
                and second not in followers
                and spots[first][0] < spots[second][0]
            ):
                following[first] = second
                followers.add(second)
        starts = sorted(
            {spot for edge in edges for spot in edge} - followers, key=spots.__getitem__
        )
        for branch, spot in enumerate(starts):
            while spot is not None:
                frame, x, y, z = spots[spot]
                yield spare_id + branch - 1 if branch else track_id, frame, x, y, z
                spot = following.get(spot)
        spare_id += max(0, len(starts) - 1)


def _in_pixels(unit: str | None) -> bool:
    return (unit or "pixel").strip().lower() in ("pixel", "pixels", "px")


def _declare_features(model: ET.Element) -> None:
    declarations = _add(model, "FeatureDeclarations")
    for group, features in _FEATURES.items():
        parent = _add(declarations, group)
        for name, dimension in features.items():
            whole = str(dimension == "NONE" and name != "LINK_COST").lower()
            labels = {"feature": name, "name": name.capitalize(), "shortname": name.capitalize()}
            _add(parent, "Feature", **labels, dimension=dimension, isint=whole)


def _add_spots(model: ET.Element, tracks: pd.DataFrame, scale: float, step: float) -> _Children:
    spots, ids = _add(model, "AllSpots", nspots=len(tracks)), np.arange(len(tracks))
    known = tracks.reindex(columns=["frame", "x", "y", "score", "length_px"])
    frame, x, y, score, length_px = known.fillna({"score": 0, "length_px": 5}).to_numpy(float).T
    columns = [ids, ids, x * scale, y * scale, frame, frame * step, score, length_px * scale / 2]
    return {
        _add(spots, "SpotsInFrame", frame=number): _lines(_SPOT, columns, rows)
        for number, rows in tracks.groupby("frame").indices.items()
    }


def _add_tracks(model: ET.Element, tracks: pd.DataFrame) -> _Children:
    everything, visible = _add(model, "AllTracks"), _add(model, "FilteredTracks")
    children: _Children = {}
    for track, rows in tracks.groupby("track").indices.items():
        if len(rows) > 1:  # a lone spot is no track to TrackMate
            labels = {"name": f"Track_{track}", "TRACK_ID": track, "TRACK_INDEX": len(children)}
            _add(visible, "TrackID", TRACK_ID=track)
            edges = _lines(_EDGE, [rows[:-1], rows[1:]], slice(None))
            children[_add(everything, "Track", **labels)] = edges
    return children


def _lines(element: str, columns: list[AnyArray], rows: IntArray | slice) -> str:
    return filled(f"\n        {element}", *(column[rows].tolist() for column in columns))


def _add(parent: ET.Element, tag: str, **attributes: object) -> ET.Element:
    texts = {
        name: f"{value:.10g}" if isinstance(value, float) else _legal(str(value))
        for name, value in attributes.items()
    }
    return ET.SubElement(parent, tag, texts)


def _legal(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def _document(root: ET.Element, children: _Children) -> bytes:
    """Serialise a tree, with each of some empty elements' children given as text."""
    ET.indent(root)
    for parent in children:
        parent.text = "\0"  # which no attribute holds
    parts = ET.tostring(root, encoding="UTF-8", xml_declaration=True).split(b"\0")
    inner = (f"{children[parent]}\n      ".encode() for parent in root.iter() if parent in children)
    return b"".join(chain.from_iterable(zip(parts, [*inner, b"\n"], strict=True)))
