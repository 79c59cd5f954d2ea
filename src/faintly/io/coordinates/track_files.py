"""Read tracks from XML: TrackMate's sessions and exports, the ISBI 2012 challenge's, and Icy's."""

import math
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io import files, limits
from faintly.io.coordinates.typed_positions import Calibration, in_pixels
from faintly.io.images import units
from faintly.model.arrays import BoolArray, FloatArray, IntArray

_SPOT = itemgetter("ID", "FRAME", "POSITION_X", "POSITION_Y", "POSITION_Z")
_EDGE = itemgetter("SPOT_SOURCE_ID", "SPOT_TARGET_ID")
_DETECTION = itemgetter("t", "x", "y")
_PLACE = ["frame", "x", "y", "z"]


@dataclass(frozen=True, eq=False)
class _Document:
    """`links` are a session's edges or an export's detections, and `others` the other elements.

    Each of those has its attributes, and the count of links before it.
    """

    root: str
    spots: FloatArray
    links: FloatArray
    others: dict[str, list[tuple[dict[str, str], int]]]

    def first(self, tag: str) -> dict[str, str]:
        return self.others[tag][0][0] if tag in self.others else {}

    def owners(self, tag: str) -> IntArray:
        """Return, for each link, which `tag` element holds it."""
        starts = [start for _, start in self.others.get(tag, [])]
        return np.searchsorted(starts, np.arange(len(self.links)), side="right") - 1


def read_track_xml(path: Path, given: Calibration) -> pd.DataFrame:
    """Return track, frame, x and y in pixels, with any calibration in columns of its own."""
    limits.check_count(path, files.check_file(path), limits.MAX_TABLE_BYTES, "bytes")
    with files.reading(path, "TrackMate or ISBI XML"):
        document = _parse(path)
        read = _session if document.root == "TrackMate" else _detections
        table, unit = read(document, path)
    if table.pop("z").nunique() > 1:
        raise InputError(f"{path}: holds 3D tracks. Track in one plane or in a projection.")
    if (unit or "pixel").strip().lower() in ("pixel", "pixels", "px"):
        return table
    if math.isnan(unit_um := units.micrometres_in(unit)):
        raise InputError(f"{path}: gives positions in {unit}, and no pixel size.")
    return in_pixels(table, unit_um, given, path)


def _parse(path: Path) -> _Document:
    """Keep only the numbers of the many small elements: a tree of them is twice as slow."""
    spots, links, others = list[str](), list[str](), defaultdict(list)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag == "Spot":
            spots.extend(_SPOT(attributes))
        elif tag == "Edge":
            links.extend(_EDGE(attributes))
        elif tag == "detection":
            links.extend((*_DETECTION(attributes), attributes.get("z", "0")))
        else:
            others[tag].append((attributes, len(links)))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with path.open("rb") as file:
        while piece := file.read(2**20):
            parser.Parse(piece)
    parser.Parse(b"", True)
    root = next(iter(others))
    width = 2 if root == "TrackMate" else 4
    counted = {tag: [(a, start // width) for a, start in found] for tag, found in others.items()}
    return _Document(
        root,
        np.array(spots, float).reshape(-1, 5),
        np.array(links, float).reshape(-1, width),
        counted,
    )


def _detections(document: _Document, path: Path) -> tuple[pd.DataFrame, str | None]:
    if not {"Tracks", "TrackContestISBI2012", "trackgroup"} & document.others.keys():
        raise InputError(f"{path}: is XML, but not tracks from TrackMate, Icy or the ISBI scorer.")
    table, about = pd.DataFrame(document.links, columns=_PLACE), document.first("Tracks")
    table.insert(0, "track", document.owners("track" if "track" in document.others else "particle"))
    unit = about.get("spaceUnits")
    return _calibrated(table, None, unit, about.get("frameInterval"), about.get("timeUnits")), unit


def _session(document: _Document, path: Path) -> tuple[pd.DataFrame, str | None]:
    model, image = document.first("Model"), document.first("ImageData")
    table, unit = _unbranched(document), model.get("spatialunits")
    table["x"] /= float(image.get("pixelwidth", 1))
    table["y"] /= float(image.get("pixelheight", 1))
    table = table.assign(movie=image["filename"]) if image.get("filename") else table
    width, step = image.get("pixelwidth"), image.get("timeinterval")
    return _calibrated(table, width, unit, step, model.get("timeunits")), None if width else unit


def _calibrated(
    table: pd.DataFrame,
    width: str | None,
    unit: str | None,
    step: str | None,
    time_unit: str | None,
) -> pd.DataFrame:
    known = {
        "pixel_size_um": units.pixel_size_um(width, unit),
        "interval_s": units.interval_s(step, time_unit),
    }
    if math.isnan(units.micrometres_in(unit)) and known["interval_s"] == 1:
        del known["interval_s"]  # what TrackMate writes for a movie with no calibration at all
    return table.assign(**{name: value for name, value in known.items() if value})


def _unbranched(document: _Document) -> pd.DataFrame:
    """Return the visible tracks. At a split or a merge, the nearest branch goes on."""
    order = np.lexsort(document.spots.T[:0:-1])  # by frame, so that an edge's first end is earlier
    ids, places = document.spots[order, 0], document.spots[order, 1:]
    ends = pd.Index(ids).get_indexer(document.links.ravel()).reshape(-1, 2)
    if (ends < 0).any():
        raise ValueError("an edge joins a spot that is not listed")
    numbers, shown = (
        np.array([int(entry["TRACK_ID"]) for entry, _ in document.others.get(tag, [])], int)
        for tag in ("Track", "TrackID")
    )
    owners = numbers[document.owners("Track")]
    visible = np.isin(owners, shown) | ("FilteredTracks" not in document.others)
    first, second = np.sort(ends[visible], axis=1).T
    track = np.zeros(len(ids), int)
    track[first] = track[second] = owners[visible]

    start, kept = np.arange(len(ids)), _one_to_one(first, second, places)
    start[second[kept]] = first[kept]
    while not np.array_equal(start, further := start[start]):
        start = further
    spots = np.unique(np.r_[first, second])
    starts = np.unique(start[spots])
    starts = starts[np.argsort(track[starts], kind="stable")]
    branches = starts[1:][np.diff(track[starts]) == 0]
    track[branches] = numbers.max(initial=0) + 1 + np.arange(len(branches))
    spots = spots[np.argsort(track[start[spots]], kind="stable")]
    return pd.DataFrame(
        {"track": track[start[spots]], **dict(zip(_PLACE, places[spots].T, strict=True))}
    )


def _one_to_one(first: IntArray, second: IntArray, places: FloatArray) -> BoolArray:
    """Choose edges, the shortest first, so that no spot has two before it or two after it."""
    forward = places[first, 0] < places[second, 0]
    kept = forward & (np.bincount(first)[first] == 1) & (np.bincount(second)[second] == 1)
    rivals = np.flatnonzero(forward & ~kept)
    lengths = np.linalg.norm(places[first[rivals]] - places[second[rivals]], axis=1)
    left, reached = set(), set()
    for edge in rivals[np.argsort(lengths, kind="stable")]:
        if first[edge] not in left and second[edge] not in reached:
            kept[edge] = True
            left.add(first[edge])
            reached.add(second[edge])
    return kept
