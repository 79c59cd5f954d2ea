"""A run's kymograph files, which are drawn again only when they would change."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from faintly.core.threads import Map
from faintly.errors import InputError
from faintly.io.atomic import write_bytes, write_text
from faintly.io.coordinates.rois import line_rois, read_lines
from faintly.io.images.movies import read_kymograph
from faintly.io.images.tiff_writing import write_kymograph_tiff
from faintly.live.axons.kymographs import kymographs
from faintly.live.axons.lines import arc_lengths, evenly, thinned
from faintly.live.transport.axon_paths import bounds_of, object_width_px, steady_points
from faintly.model.arrays import FloatArray
from faintly.model.transport import Axon, Transport
from faintly.store.inputs import fingerprint
from faintly.store.movie_run import summary_of
from faintly.store.record import Entry
from faintly.store.run import STORE, Run
from faintly.store.stems import assign_stems, digest
from faintly.workflows.resumable import Progress
from faintly.workflows.track.corrections import drift_px
from faintly.workflows.track.measuring import TrackedMovie
from faintly.workflows.track.stored_movies import open_pixels

_INDEX = f"{STORE}/kymographs.json"
_DRAWN = ["channel", "axon", "track", "frame", "distance_px", "bridged", "together"]
_SAME_LINE_PX = 2.0  # a saved line keeps only every fifth point


@dataclass(eq=False)
class Kymographs:
    """One movie's line in the index, the files still to be saved, and why none could be drawn.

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
    """Return a kymograph for each of `result.lines`, light on dark, or raise InputError.

    It is (time, distance), or (time, distance, 2) for two channels. If the movie is gone, the
    saved kymographs serve, as long as the lines have at most been turned.
    """
    try:
        by_channel = [_sampled(run, entry, movie, result, k, spread) for k in _channels(movie)]
    except InputError:
        if (saved := _saved(run, entry, movie, result.lines)) is None:
            raise
        return saved
    return [_merged(images) for images in zip(*by_channel, strict=True)]


def _channels(movie: TrackedMovie) -> range:
    return range(len(movie.channels) or 1)


def _merged(channels: Any) -> FloatArray:
    return np.stack(channels, axis=-1) if channels[1:] else channels[0]


def _signs(entry: Entry) -> FloatArray:
    """Return -1 for each channel whose objects are dark, and 1 for the others."""
    dark = [channel.estimates.get("dark", False) for channel in summary_of(entry).channels]
    return np.where(dark, -1, 1).astype(np.float32)


def _sampled(
    run: Run, entry: Entry, movie: TrackedMovie, result: Transport, channel: int, spread: Map
) -> list[FloatArray]:
    """Sample a channel in a band that holds the axons' tracks, moved by the channel's offset."""
    positions, aside_px = result.positions, [np.zeros(1)]
    points, on_axon = steady_points(positions), positions.groupby("axon").indices
    nearest = np.nan_to_num(positions["distance_px"].to_numpy()).round().astype(int)
    for axon in result.lines:
        own = on_axon.get(axon.name, np.empty(0, int))
        rows = own[(nearest[own] > 0) & (nearest[own] < len(axon.points))]
        aside_px.append(np.hypot(*(points[rows] - axon.points[nearest[rows]]).T))
    offset_px = result.movie.reindex(columns=["offset_x_px", "offset_y_px"]).to_numpy(float)
    return kymographs(
        open_pixels(run, entry, channel).frames,
        [axon.points for axon in result.lines],
        width_px=object_width_px(movie.tracks) + 2 * np.percentile(np.concatenate(aside_px), 95),
        drift_px=drift_px(movie) + np.nan_to_num(offset_px[channel]),
        sign=_signs(entry)[channel],
        run=spread,
    )


def _saved(
    run: Run, entry: Entry, movie: TrackedMovie, axons: list[Axon]
) -> list[FloatArray] | None:
    stems, rois = _stems(entry, axons), _roi_file(entry)
    if not all(_is_there(run, name) for name in (rois, *(f"{s}.tif" for s in stems.values()))):
        return None
    lines, images = read_lines(run.folder / rois), list[FloatArray]()
    if lines.keys() != stems.keys():
        return None
    for axon in axons:
        if not (way := _way_along(lines[axon.name], axon.points)):
            return None
        path = run.folder / f"{stems[axon.name]}.tif"
        channels = [read_kymograph(path, channel=k + 1).frames[:][:, 0] for k in _channels(movie)]
        images.append(_merged(channels)[:, ::way] * _signs(entry))
    return images


def _way_along(old: FloatArray, new: FloatArray) -> int:
    """Return 1 for the same line, -1 for that line from its other end, and 0 for another."""
    if abs(arc_lengths(old)[-1] - arc_lengths(new)[-1]) <= _SAME_LINE_PX:
        for way in (1, -1):
            even = evenly(old[::way])[: len(new)]
            if np.abs(even - new[: len(even)]).max() <= _SAME_LINE_PX:
                return way
    return 0


def _is_there(run: Run, name: str) -> bool:
    return name in run.made and (run.folder / name).exists()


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
    if before and before.get("key") == key and all(_is_there(run, n) for n in before["files"]):
        return Kymographs(before)
    try:
        # Without its movie, even the kymograph of a removed axon is kept, for the sake of an undo.
        needed = result.lines or (before and before["files"])
        images = movie_kymographs(run, entry, movie, result, spread) if needed else []
    except InputError as error:
        files = [name for name in run.made if name.startswith(f"{_folder(entry)}/")]
        excuse = f"{error} Its kymographs stay as they were, and do not show the present axons."
        return Kymographs({"files": sorted(files), "axons": {}}, excuse=excuse)
    if not images:
        return Kymographs()
    stems, signs = _stems(entry, result.lines), _signs(entry)
    unsaved = {_roi_file(entry): line_rois({a.name: thinned(a.points) for a in result.lines})}
    rows = result.positions.filter(_DRAWN).dropna(subset="distance_px")
    on_axon = rows.groupby("axon").indices
    tracks = [rows.iloc[on_axon.get(axon.name, [])] for axon in result.lines]
    pictures = spread(partial(_picture, movie), result.lines, images, tracks)
    for axon, image, picture in zip(result.lines, images, pictures, strict=True):
        unsaved[f"{stems[axon.name]}.tif"] = _tiff(image * signs, movie)
        unsaved[f"{stems[axon.name]}.png"] = picture
    return Kymographs({"key": key, "files": list(unsaved), "axons": stems}, unsaved)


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
    failing = {_folder(entry) for entry in run.entries if entry.name not in by_movie}
    ours = (name for name in run.made - current if name.startswith("kymographs/"))
    run.remove([name for name in ours if name.rpartition("/")[0] not in failing])
    index = {name: drawn.index for name, drawn in by_movie.items()}
    write_text(run.output(_INDEX), json.dumps(index))


def _key(entry: Entry, movie: TrackedMovie, result: Transport) -> str:
    positions = result.positions.filter(["frame", "distance_px", "together"]).to_numpy(float)
    starts = bounds_of(result.positions["track"].to_numpy())
    calibration = [movie.recording.pixel_size_um, movie.recording.interval_s]
    return digest(fingerprint([entry.key, result.lines, positions, starts, calibration]))


def _folder(entry: Entry) -> str:
    return f"kymographs/{entry.stem}"


def _roi_file(entry: Entry) -> str:
    return f"{_folder(entry)}/RoiSet.zip"


def _stems(entry: Entry, axons: list[Axon]) -> dict[str, str]:
    """Name files after axons, whatever their ROIs were called."""
    labels = {
        a.name: "axon-" + re.sub(r"[^\w-]+", "_", a.name) + f".n{k}" for k, a in enumerate(axons)
    }
    stems = assign_stems(list(labels.values()))
    return {name: f"{_folder(entry)}/{stems[label]}" for name, label in labels.items()}


def _tiff(image: FloatArray, movie: TrackedMovie) -> bytes:
    file: Any = BytesIO()
    pixel_size_um, interval_s = movie.recording.pixel_size_um, movie.recording.interval_s
    write_kymograph_tiff(file, image, pixel_size_um=pixel_size_um, interval_s=interval_s)
    return file.getvalue()


def _picture(movie: TrackedMovie, axon: Axon, image: FloatArray, rows: pd.DataFrame) -> bytes:
    from faintly.report.kymograph import kymograph_png

    tracks = {name: rows[rows["channel"] == name] for name in movie.channels} or {"": rows}
    title = f"{movie.name}, axon {axon.name}"
    return kymograph_png(image, tracks, movie.recording, title=title, directed=axon.directed)
