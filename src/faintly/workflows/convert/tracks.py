"""Write one movie's tracks in the terms of the program that will show them."""

import math
from contextlib import suppress
from pathlib import Path

import pandas as pd

from faintly.errors import InputError
from faintly.io.coordinates import rois, track_writing
from faintly.io.coordinates.named_images import NamedImages
from faintly.io.coordinates.tracks import only_value
from faintly.io.coordinates.typed_positions import Calibration
from faintly.io.images.imagej import FijiView
from faintly.io.images.movie_choices import choose
from faintly.io.tables.writing import csv_text

_NAPARI_COLUMNS = {"track_id": "track", "t": "frame", "y": "y", "x": "x"}


def tracks_content(
    table: pd.DataFrame, kind: str, images: NamedImages, given: Calibration
) -> bytes:
    """Return a file in the format trackmate, isbi, rois or napari."""
    if not pd.api.types.is_integer_dtype(table["track"]):
        table = table.assign(track=pd.factorize(table["track"])[0])
    if table.duplicated(["track", "frame"]).any():  # each channel has numbered its own
        table = table.assign(track=table.groupby(["channel", "track"], dropna=False).ngroup())
    table = table.sort_values(["track", "frame"])
    name = table["micrograph"].iloc[0] if len(table) else ""
    match kind:
        case "isbi":
            return track_writing.isbi_xml(table)
        case "napari":
            return csv_text({new: table[old] for new, old in _NAPARI_COLUMNS.items()}).encode()
        case "rois":
            return rois.track_rois(table.assign(plane=_planes(table, name, images)))
    view = _trackmate_scale(name, images, given.pixel_size_um, only_value(table, "pixel_size_um"))
    movie = (name and images.path(name)) or Path(name)
    interval_s = given.interval_s or only_value(table, "interval_s")
    return track_writing.trackmate_xml(table, movie.absolute(), view, interval_s)


def _planes(table: pd.DataFrame, name: str, images: NamedImages) -> "pd.Series[int]":
    """Return each point's index in the whole stack: on its frame, and in its own channel."""
    if table.empty:
        return table["frame"]
    if (view := images.fiji_view(name)) is None:
        images.assume(name, "its points are placed on a movie of one channel and one z plane")
        return table["frame"]
    planes = table["frame"] * view.planes_per_frame
    for channel in table["channel"].dropna().unique() if "channel" in table else ():
        with suppress(InputError):  # such as a colour, which is no plane of its own
            index = choose(channel, len(view.channels), view.channels, "channel", name)
            planes += index * (table["channel"] == channel)
    return planes


def _trackmate_scale(
    name: str, images: NamedImages, given_um: float | None, measured_um: float | None
) -> FijiView:
    """TrackMate draws by the scale that Fiji gives the movie, however the tracks were measured."""
    own = images.fiji_view(name) if name else None
    size_um = given_um or (None if own else measured_um)
    view = FijiView((size_um, size_um), "micron") if size_um else own or FijiView()
    if own and given_um and not math.isclose(own.pixel[0], given_um, rel_tol=1e-4):
        images.notes.append(
            f"Fiji opens {name} with {_width(own)}. Give it {_width(view)} there, "
            "or TrackMate will draw the tracks out of place."
        )
    elif (
        own
        and measured_um
        and not given_um
        and not math.isclose(view.pixel[0], measured_um, rel_tol=1e-4)
    ):
        images.notes.append(
            f"Fiji opens {name} with {_width(own)}, so TrackMate measures it by that, "
            f"and not by {measured_um:g} µm."
        )
    elif name and not own and not given_um:
        images.assume(name, f"Fiji is taken to open it with {_width(view)}")
    return view


def _width(view: FijiView) -> str:
    return "no scale" if view.unit == "pixel" else f"pixels of {view.pixel[0]:g} {view.unit}"
