"""`faintly.transport` and `faintly.kymograph`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import UsageError
from faintly.io.coordinates.tracks import read_tracks
from faintly.live.axons.kymographs import kymographs
from faintly.live.axons.lines import evenly
from faintly.model.arrays import FloatArray
from faintly.model.transport import (
    Definitions,
    Transport,
    check_calibration,
)
from faintly.workflows.track.measuring import AxonsLike, as_axons, check_soma, joined, measure
from faintly.workflows.track.movie_argument import MovieLike, as_movie
from faintly.workflows.track.track_tables import from_table, split_by_movie


def transport(
    tracks: pd.DataFrame | str | Path,
    *,
    movie: MovieLike | None = None,
    axons: AxonsLike | None = None,
    soma: str | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    **thresholds: Any,
) -> Transport:
    """Measure transport from a table or file of tracks, with the columns track, frame, x and y.

    `axons` is an ImageJ ROI file, or lines of x, y points. Left out, axons are found from the
    tracks and, where it is given, from `movie`, which also brings its size and calibration.
    `soma` is left, right, top, bottom or roi-start; without it nothing has a direction.
    `thresholds` are `motile`, `pause`, `reversal`, `reach` and `min_frames`, as in the command.
    A table with a `movie` column is measured movie by movie.
    """
    check_calibration(pixel_size_um, interval_s)
    check_soma(soma, drawn=axons is not None)
    table = tracks if isinstance(tracks, pd.DataFrame) else read_tracks(Path(tracks))
    given: dict[str, Any] = {"soma": soma, "pixel_size_um": pixel_size_um, "interval_s": interval_s}
    parts = list(split_by_movie(table))
    if movie is not None and len(parts) > 1:
        raise UsageError(f"The tracks come from {len(parts)} movies, but one movie is given.")
    lines = None if axons is None else as_axons(axons)
    definitions = Definitions.parse(**thresholds)
    results = {
        name: measure(from_table(name, part, movie=movie, axons=lines, **given), definitions)
        for name, part in parts
    }
    return joined(results, "movie") if "movie" in table else results[""]


def kymograph(
    movie: MovieLike,
    axon: AxonsLike,
    *,
    width_px: float = 7,
    drift_px: FloatArray | None = None,
    channel: str | int | None = None,
) -> FloatArray:
    """Return a (time, distance) image along one line, with one column for each pixel of length.

    `axon` is an (n, 2) array of x, y points, an ImageJ ROI file or one of `Transport.lines`.
    `drift_px` holds each frame's x and y drift, which the line then follows.
    """
    lines, frames = as_axons(axon), as_movie(movie, channel).frames
    if len(lines) != 1:
        raise UsageError(f"A kymograph follows one line, but {len(lines)} are given.")
    if not 1 <= width_px <= 1000:
        raise UsageError(f"width_px is {width_px:g}, but must be from 1 to 1000.")
    if drift_px is not None and np.shape(drift_px) != (frames.shape[0], 2):
        raise UsageError(f"drift_px must hold an x and a y for each of {frames.shape[0]} frames.")
    drift_px = None if drift_px is None else np.asarray(drift_px, float)
    return kymographs(frames, [evenly(lines[0].points)], width_px=width_px, drift_px=drift_px)[0]
