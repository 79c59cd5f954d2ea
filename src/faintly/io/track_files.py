"""Tracks as XML: TrackMate's sessions and exports, the ISBI 2012 challenge's format, and Icy's."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pandas as pd

from faintly.errors import InputError
from faintly.io import files, limits, units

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
    root = ET.Element("root")
    contest = _add(root, "TrackContestISBI2012", SNR="?", density="?", scenario="?")
    for _, rows in tracks.groupby("track"):
        particle = _add(contest, "particle")
        for frame, x, y in zip(rows["frame"], rows["x"], rows["y"], strict=True):
            _add(particle, "detection", t=frame, x=x, y=y, z=0)
    return _document(root)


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
    _add_spots(model, tracks, scale, step)
    _add_tracks(model, tracks)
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
    return _document(root)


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


def _add_spots(model: ET.Element, tracks: pd.DataFrame, scale: float, step: float) -> None:
    spots = _add(model, "AllSpots", nspots=len(tracks))
    filled = tracks.reindex(columns=["frame", "x", "y", "score", "length_px"])
    for frame, rows in filled.fillna({"score": 0, "length_px": 5}).groupby("frame"):
        parent = _add(spots, "SpotsInFrame", frame=frame)
        for row, _, x, y, score, length_px in rows.itertuples():
            place = {"POSITION_X": x * scale, "POSITION_Y": y * scale, "POSITION_Z": 0.0}
            time = {"FRAME": frame, "POSITION_T": frame * step}
            look = {"QUALITY": score, "RADIUS": length_px * scale / 2, "VISIBILITY": 1}
            _add(parent, "Spot", ID=row, name=f"ID{row}", **place, **time, **look)


def _add_tracks(model: ET.Element, tracks: pd.DataFrame) -> None:
    everything, visible = _add(model, "AllTracks"), _add(model, "FilteredTracks")
    linked = tracks[tracks.duplicated("track", keep=False)]  # a lone spot is no track to TrackMate
    for index, (track, rows) in enumerate(linked.groupby("track")):
        parent = _add(everything, "Track", name=f"Track_{track}", TRACK_ID=track, TRACK_INDEX=index)
        _add(visible, "TrackID", TRACK_ID=track)
        for source, target in pairwise(rows.index):
            _add(parent, "Edge", SPOT_SOURCE_ID=source, SPOT_TARGET_ID=target, LINK_COST=0.0)


def _add(parent: ET.Element, tag: str, **attributes: object) -> ET.Element:
    texts = {
        name: f"{value:.10g}" if isinstance(value, float) else _legal(str(value))
        for name, value in attributes.items()
    }
    return ET.SubElement(parent, tag, texts)


def _legal(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def _document(root: ET.Element) -> bytes:
    ET.indent(root)
    return ET.tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"
