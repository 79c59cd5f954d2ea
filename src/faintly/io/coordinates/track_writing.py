"""Write tracks as XML, for TrackMate or for the scorer of the ISBI 2012 challenge."""

import re
import xml.etree.ElementTree as ET
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.io.images.imagej import FijiView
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
    tracks: pd.DataFrame, movie: Path, view: FijiView, interval_s: float | None
) -> bytes:
    """Return a session that TrackMate loads. It draws positions by the movie's own scale."""
    step = interval_s or 1.0
    tracks = tracks.reset_index(drop=True)
    root = ET.Element("TrackMate", version="7.0.0")
    model = _add(
        root,
        "Model",
        spatialunits=view.unit,
        timeunits="sec" if interval_s else "frame",
    )
    _declare_features(model)
    children = _add_spots(model, tracks, view.pixel, step) | _add_tracks(model, tracks)
    # Where the movie's size is unknown, the tracks' extent stands in for it.
    most = tracks.reindex(columns=["x", "y", "frame", "image_width_px", "image_height_px"]).max()
    x, y, frame, known_width, known_height = most.fillna(0).astype(int)
    width, height, frames = known_width or x + 1, known_height or y + 1, frame + 1
    settings = _add(root, "Settings")
    place = {"filename": movie.name, "folder": movie.parent}
    sizes = {"width": width, "height": height, "nslices": 1, "nframes": frames}
    steps = dict(zip(("pixelwidth", "pixelheight"), view.pixel, strict=True))
    steps |= {"voxeldepth": 1.0, "timeinterval": step}
    _add(settings, "ImageData", **place, **sizes, **steps)
    ends = {"xend": width - 1, "yend": height - 1, "zend": 0, "tend": frames - 1}
    _add(settings, "BasicSettings", xstart=0, ystart=0, zstart=0, tstart=0, **ends)
    _add(settings, "InitialSpotFilter", feature="QUALITY", value=0.0, isabove="true")
    for name in ("SpotFilterCollection", "TrackFilterCollection"):
        _add(settings, name)
    _add(root, "GUIState", state="ConfigureViews")
    return _document(root, children)


def _declare_features(model: ET.Element) -> None:
    declarations = _add(model, "FeatureDeclarations")
    for group, features in _FEATURES.items():
        parent = _add(declarations, group)
        for name, dimension in features.items():
            whole = str(dimension == "NONE" and name != "LINK_COST").lower()
            labels = {"feature": name, "name": name.capitalize(), "shortname": name.capitalize()}
            _add(parent, "Feature", **labels, dimension=dimension, isint=whole)


def _add_spots(
    model: ET.Element, tracks: pd.DataFrame, pixel: tuple[float, float], step: float
) -> _Children:
    spots, ids = _add(model, "AllSpots", nspots=len(tracks)), np.arange(len(tracks))
    known = tracks.reindex(columns=["frame", "x", "y", "score", "length_px"])
    frame, x, y, score, length_px = known.fillna({"score": 0, "length_px": 5}).to_numpy(float).T
    columns = [
        ids,
        ids,
        x * pixel[0],
        y * pixel[1],
        frame,
        frame * step,
        score,
        length_px * pixel[0] / 2,
    ]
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
