"""A run's kymograph files, which are drawn again only when they would change."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.io.atomic import write_bytes, write_text
from faintly.io.coordinates.rois import line_rois
from faintly.io.images.movies import write_kymograph_tiff
from faintly.live.axons.kymographs import kymographs
from faintly.live.axons.lines import thinned
from faintly.live.threads import Map
from faintly.live.transport.axon_paths import bounds_of, object_width_px, steady_points
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.transport import Axon, Transport
from faintly.store.run import STORE, Entry, Run
from faintly.store.stems import assign_stems, digest
from faintly.workflows.resumable import Progress, fingerprint
from faintly.workflows.track.measuring import TrackedMovie
from faintly.workflows.track.stored_movies import open_pixels

_INDEX = f"{STORE}/kymographs.json"


@dataclass(eq=False)
class Kymographs:
    """One movie's line in the index, the files that are still to be saved, and why there are none.

    The line has the "key" of what they were drawn from, their "files", and each of the "axons"
    with the stem of its .tif and .png.
    """

    index: dict[str, Any] = field(default_factory=lambda: {"files": [], "axons": {}})
    unsaved: dict[str, bytes] = field(default_factory=dict)
    excuse: str | None = None


def drawn_kymographs(run: Run) -> dict[str, Any]:
    """Return each movie's `Kymographs.index`, as last written."""
    path = run.folder / _INDEX
    return json.loads(path.read_bytes()) if path.exists() else {}


def movie_kymographs(
    run: Run, entry: Entry, movie: TrackedMovie, result: Transport, spread: Map = map
) -> list[FloatArray]:
    """Sample the movie along each of `result.lines`, in a band that holds the axons' tracks."""
    lines, aside_px = [axon.points for axon in result.lines], [np.zeros(1)]
    points = steady_points(result.positions)
    nearest = np.nan_to_num(result.positions["distance_px"].to_numpy()).round().astype(int)
    for axon, own in zip(result.lines, _rows_by_axon(result), strict=True):
        rows = own[(nearest[own] > 0) & (nearest[own] < len(axon.points))]
        aside_px.append(np.hypot(*(points[rows] - axon.points[nearest[rows]]).T))
    width_px = object_width_px(movie.tracks) + 2 * np.percentile(np.concatenate(aside_px), 95)
    frames, drift_px = open_pixels(run, entry).frames, movie.recording.drift_px
    return kymographs(frames, lines, width_px=width_px, drift_px=drift_px, run=spread)


def draw_kymographs(
    run: Run,
    entry: Entry,
    movie: TrackedMovie,
    result: Transport,
    before: dict[str, Any] | None,
    spread: Map,
) -> Kymographs:
    """Draw a movie's kymographs, unless those in its earlier line of the index still hold."""
    key = _key(entry, movie, result)
    if (
        before
        and before.get("key") == key
        and all((run.folder / n).exists() for n in before["files"])
    ):
        return Kymographs(before)
    if not result.lines:
        return Kymographs()
    try:
        images = movie_kymographs(run, entry, movie, result, spread)
    except InputError as error:
        return Kymographs(excuse=f"{error} Its kymographs cannot be drawn.")
    folder, stems = f"kymographs/{entry.stem}", _stems(result.lines)
    stems = {name: f"{folder}/{stem}" for name, stem in stems.items()}
    files = {f"{folder}/RoiSet.zip": line_rois({a.name: thinned(a.points) for a in result.lines})}
    columns = [result.positions[name].to_numpy() for name in ("track", "distance_px", "frame")]
    tracks = [_tracks(*(column[rows] for column in columns)) for rows in _rows_by_axon(result)]
    pictures = spread(partial(_picture, movie), result.lines, images, tracks)
    for axon, image, picture in zip(result.lines, images, pictures, strict=True):
        files[f"{stems[axon.name]}.tif"] = _tiff(image, movie)
        files[f"{stems[axon.name]}.png"] = picture
    return Kymographs({"key": key, "files": list(files), "axons": stems}, files)


def save_kymographs(run: Run, drawn: Kymographs, progress: Progress) -> None:
    if drawn.excuse:
        progress.note(drawn.excuse)
    if drawn.unsaved:  # until the index is written again, no key vouches for these files
        run.remove([_INDEX])
    run.claim(drawn.unsaved)
    while drawn.unsaved:
        name, content = drawn.unsaved.popitem()
        write_bytes(run.folder / name, content)


def index_kymographs(run: Run, by_movie: Mapping[str, Kymographs]) -> None:
    """Write the index, and remove the kymographs of axons that are gone."""
    current = {name for drawn in by_movie.values() for name in drawn.index["files"]}
    run.remove({name for name in run.made if name.startswith("kymographs/")} - current)
    index = {name: drawn.index for name, drawn in by_movie.items()}
    write_text(run.output(_INDEX), json.dumps(index))


def _rows_by_axon(result: Transport) -> list[IntArray]:
    rows = result.positions.groupby("axon").indices
    return [rows.get(axon.name, np.empty(0, np.intp)) for axon in result.lines]


def _key(entry: Entry, movie: TrackedMovie, result: Transport) -> str:
    positions = result.positions[["frame", "distance_px"]].to_numpy()
    starts = bounds_of(result.positions["track"].to_numpy())
    calibration = [movie.recording.pixel_size_um, movie.recording.interval_s]
    return digest(fingerprint([entry.key, result.lines, positions, starts, calibration]))


def _stems(axons: list[Axon]) -> dict[str, str]:
    """Name files after axons, whatever their ROIs were called."""
    labels = ["axon-" + re.sub(r"[^\w-]+", "_", a.name) + f".{k}" for k, a in enumerate(axons)]
    stems = assign_stems(labels)
    return {axon.name: stems[label] for axon, label in zip(axons, labels, strict=True)}


def _tiff(image: FloatArray, movie: TrackedMovie) -> bytes:
    file: Any = BytesIO()
    pixel_size_um, interval_s = movie.recording.pixel_size_um, movie.recording.interval_s
    write_kymograph_tiff(file, image, pixel_size_um=pixel_size_um, interval_s=interval_s)
    return file.getvalue()


def _tracks(track: AnyArray, distance_px: FloatArray, frame: IntArray) -> list[tuple[Any, Any]]:
    rows = np.flatnonzero(~np.isnan(distance_px))
    return [(distance_px[r], frame[r]) for r in np.split(rows, bounds_of(track[rows])[1:-1])]


def _picture(
    movie: TrackedMovie, axon: Axon, image: FloatArray, tracks: list[tuple[Any, Any]]
) -> bytes:
    from faintly.report.kymograph import kymograph_png

    title = f"{movie.name}, axon {axon.name}"
    return kymograph_png(image, tracks, movie.recording, title=title, directed=axon.directed)
