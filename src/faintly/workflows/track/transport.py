"""`faintly.transport` and `faintly.kymograph`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import UsageError
from faintly.io.coordinates.tracks import read_tracks
from faintly.live.axons.kymographs import kymographs
from faintly.live.axons.lines import evenly
from faintly.model.arrays import FloatArray
from faintly.model.transport import Definitions, Transport, check_calibration, parse_soma
from faintly.workflows.track.measuring import AxonsLike, as_axons, check_soma, joined, measure
from faintly.workflows.track.movie_argument import ChannelsLike, MovieLike, as_movie
from faintly.workflows.track.track_tables import from_table, split_by_movie


def transport(
    tracks: pd.DataFrame | str | Path,
    *,
    movie: MovieLike | None = None,
    kymograph: bool = False,
    axons: AxonsLike | None = None,
    soma: str | Sequence[float] | None = None,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    channel: ChannelsLike = None,
    **thresholds: Any,
) -> Transport:
    """Measure transport along axons, from tracks made here or elsewhere.

    Parameters
    ----------
    tracks
        A table or a file with the columns track, frame, x and y, in pixels. A `movie` column has
        each movie measured by itself, and a `channel` column each channel.
    movie, kymograph, channel
        The tracks' movie, or one channel of it, as in `track`. It brings its size and calibration,
        and helps to find the axons.
    axons
        An ImageJ ROI file, or lines as (n, 2) arrays of x and y. Left out, axons are found.
    soma
        The cell body: "left", "right", "top", "bottom", an (x, y) point in pixels, or "roi-start"
        for lines drawn from it. Without it, nothing has a direction.
    pixel_size_um, interval_s
        The calibration. Without one, only the columns in pixels and frames are filled.
    **thresholds
        `motile`, `pause`, `reversal`, `reach`, `min_frames`, `min_duration`, `phases` and
        `distance_bin`, as the command takes them: `motile="5um"`, `phases="before=0:60s"`.

    Returns
    -------
    The tables `.movie`, `.axons`, `.tracks`, `.segments` (runs and pauses), `.positions`,
    `.time_course`, `.phases` and `.distances`, whose columns docs/transport.md defines, and the
    axons as `.lines`.

    Examples
    --------
    >>> frame = np.arange(30)
    >>> tracks = pd.DataFrame({"track": 0, "frame": frame, "x": 3.0 * frame, "y": 10.0})
    >>> result = faintly.transport(tracks, soma="left", pixel_size_um=0.2, interval_s=1)
    >>> result.movie["anterograde_speed_um_s"].round(2).item()
    0.6
    """
    check_calibration(pixel_size_um, interval_s)
    check_soma(side := parse_soma(soma), drawn=axons is not None)
    given: dict[str, Any] = {"pixel_size_um": pixel_size_um, "interval_s": interval_s}
    table = read_tracks(tracks, **given) if isinstance(tracks, str | Path) else pd.DataFrame(tracks)
    table.attrs = getattr(tracks, "attrs", table.attrs)
    opened = None if movie is None else as_movie(movie, channel, kymograph=kymograph)
    given |= {"soma": side, "movie": opened}
    parts = list(split_by_movie(table))
    if movie is not None and len(parts) > 1:
        raise UsageError(f"The tracks come from {len(parts)} movies, but one movie is given.")
    lines = None if axons is None else as_axons(axons)
    definitions = Definitions.parse(**thresholds)
    results = {
        name: measure(from_table(name, part, axons=lines, **given), definitions)
        for name, part in parts
    }
    return joined(results, "movie") if "movie" in table else results[""]


def kymograph(
    movie: MovieLike,
    axon: AxonsLike,
    *,
    width_px: float = 7,
    drift_px: FloatArray | None = None,
    channel: ChannelsLike = None,
) -> FloatArray:
    """Sample a movie along a line.

    Parameters
    ----------
    movie, channel
        As in `track`, with one channel.
    axon
        An (n, 2) array of x and y in pixels, an ImageJ ROI file, or one of `Transport.lines`.
    width_px
        The band across the line, in which the brightest mean of three pixels is taken.
    drift_px
        Each frame's x and y drift, (t, 2), which the line then follows.

    Returns
    -------
    A (time, distance) image with a column for each pixel of length, and NaN outside the field.

    Examples
    --------
    >>> movie = np.zeros((5, 16, 40))
    >>> movie[np.arange(5), 8, 10 + 4 * np.arange(5)] = 1
    >>> faintly.kymograph(movie, [(0, 8), (39, 8)]).argmax(axis=1).tolist()
    [10, 14, 18, 22, 26]
    """
    lines, frames = as_axons(axon), as_movie(movie, channel).frames
    if len(lines) != 1:
        raise UsageError(f"A kymograph follows one line, but {len(lines)} are given.")
    if not 1 <= width_px <= 1000:
        raise UsageError(f"`width_px` is {width_px:g}, but must be from 1 to 1000.")
    if drift_px is not None and np.shape(drift_px) != (frames.shape[0], 2):
        raise UsageError(f"`drift_px` must hold an x and a y for each of {frames.shape[0]} frames.")
    drift_px = None if drift_px is None else np.asarray(drift_px, float)
    return kymographs(frames, [evenly(lines[0].points)], width_px=width_px, drift_px=drift_px)[0]
