"""Detect and track the objects of one movie, for the functions and the commands alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd
from scipy import ndimage

from faintly.errors import InputError, UsageError
from faintly.live.channels import pair_channels, steadiest
from faintly.live.pipeline import analyse_movie
from faintly.model.arrays import FloatArray
from faintly.model.length import Length
from faintly.model.movie import Movie
from faintly.model.tracking import Findings, TrackSettings
from faintly.model.transport import Axon
from faintly.store.movie_run import frames_left_out
from faintly.workflows.track.measuring import axons_of, kymograph_axon, stacked
from faintly.workflows.track.movie_argument import ChannelsLike, MovieLike, as_channels


@dataclass(frozen=True, eq=False)
class Analysis:
    """What was found in each channel of a movie, by the channel's name."""

    channels: dict[str, Findings]

    def table(self, name: str) -> pd.DataFrame:
        """Return "spots", "tracks" or "frames", which begin with `channel` if there are two."""
        tables = {channel: getattr(found, name) for channel, found in self.channels.items()}
        table = tables[""] if "" in tables else stacked(tables, "channel")
        table.attrs["doubts"] = [d for found in self.channels.values() for d in found.doubts]
        return table

    def axons(self) -> list[Axon]:
        """Find the axons, in the first channel's pixels, from all that the channels show."""
        first, *others = self.channels.values()
        tracks, image = first.tracks, first.mean_image
        if len(image) == 1:
            return [kymograph_axon(image.shape[1])]
        for second in others:
            *both, offset = pair_channels(tracks, second.tracks, len(first.frames))
            back = (-offset.y_px, -offset.x_px) if offset else (0, 0)
            moved = ndimage.shift(second.mean_image, back, order=1, mode="nearest")
            tracks = pd.concat(both, ignore_index=True)
            image = image / (image.std() or 1) + moved / (moved.std() or 1)
        return axons_of(tracks, image)


def analyse(
    movies: Mapping[str, Movie], settings: TrackSettings, *, link: bool, workers: int
) -> Analysis:
    """Analyse a movie's channels with one drift, and number their tracks in one series."""
    stacks = [movie.frames for movie in movies.values()]
    if link and stacks[0].shape[0] == 1:
        raise InputError(
            "It is a single image, in which nothing can move. If it is a kymograph, give "
            "`kymograph=True`. If it is one frame of a movie, give the folder of all its frames. "
            "To find its spots, use detect."
        )
    if stacks[0].shape != stacks[-1].shape:
        raise InputError(f"The channels' shapes differ: {stacks[0].shape} and {stacks[1].shape}.")

    def analysed(name: str, drift_px: FloatArray | None) -> Findings:
        try:
            return analyse_movie(
                movies[name], settings, link=link, workers=workers, drift_px=drift_px
            )
        except InputError as error:
            raise InputError(f"Channel {name}: " * bool(name) + str(error)) from error

    guide = analysed(clearest := list(movies)[steadiest(stacks)], None)
    drift_px = guide.frames[["drift_x_px", "drift_y_px"]].to_numpy(float)
    channels, next_label = {}, 0
    for name in movies:
        own = guide if name == clearest else analysed(name, drift_px)
        labels = own.tracks["track"] + next_label
        channels[name] = replace(own, tracks=own.tracks.assign(track=labels))
        next_label = np.max(labels.to_numpy(), initial=-1) + 1
    return Analysis(channels)


def detect(
    movie: MovieLike | Mapping[str, MovieLike],
    *,
    method: str = "auto",
    size_px: float | None = None,
    threshold: float | None = None,
    correct_drift: bool = True,
    channel: ChannelsLike = None,
    workers: int = 1,
) -> pd.DataFrame:
    """Find the still and the moving objects in every frame of a movie, or in one image.

    Parameters
    ----------
    movie, method, size_px, threshold, correct_drift, channel, workers
        As in `track`. `movie` may also be one (y, x) image.

    Returns
    -------
    A row for each object in each frame, with the columns of `track` except `track` itself.

    Examples
    --------
    >>> y, x = np.indices((48, 48))
    >>> light = 50 + 300 * np.exp(-((x - 30) ** 2 + (y - 12) ** 2) / 5)
    >>> spots = faintly.detect(np.random.default_rng(0).poisson(light))
    >>> spots[["x", "y"]].round().values.tolist()
    [[30.0, 12.0]]
    """
    settings = TrackSettings(method, _pixels(size_px), threshold, None, correct_drift)
    movies = as_channels(movie, channel)
    return analyse(movies, settings, link=False, workers=workers).table("spots")


def track(
    movie: MovieLike | Mapping[str, MovieLike],
    *,
    kymograph: bool = False,
    method: str = "auto",
    size_px: float | None = None,
    threshold: float | None = None,
    max_step_px: float | None = None,
    correct_drift: bool = True,
    channel: ChannelsLike = None,
    workers: int = 1,
) -> pd.DataFrame:
    """Follow the objects of a movie or a kymograph through time.

    Parameters
    ----------
    movie
        A path, a (t, y, x) array, or what `read_movie` returns. For two channels that are not in
        one file, a dictionary of two such by name.
    kymograph
        Whether `movie` is a (t, x) kymograph, with bright or dark lines and time running down.
    method
        The detector: "auto", "rpca-iuwt", "iuwt" or "sef".
    size_px, max_step_px
        A typical object's length, and the furthest that one moves between two frames.
    threshold
        The lowest score of a spot. Like the two lengths, it comes from the movie if not given.
    correct_drift
        Whether to measure the stage's drift and take it out.
    channel
        A file's channel, by name or by number from 1; or two, as "1,2" or [1, 2].
    workers
        Threads to use. They do not change the result.

    Returns
    -------
    A row for each track in each of its frames: `track`, `frame` (from 0), `x` and `y` (column and
    row, in pixels), `score`, `length_px`, `width_px`, `orientation_deg`, `brightness`,
    `x_corrected` and `y_corrected` (less the drift), and `bridged` (1 where the object was not seen
    and its place is inferred). A kymograph's `frame` is its row, and `y` is 0. Two channels add
    `channel`. `attrs["doubts"]` lists any reasons why the result may be wrong.

    Examples
    --------
    >>> t, x = np.indices((40, 160))
    >>> light = 50 + 200 * np.exp(-((x - 20 - 3 * t) ** 2) / 5)
    >>> tracks = faintly.track(np.random.default_rng(0).poisson(light), kymograph=True)
    >>> tracks["track"].nunique(), round(tracks["x"].diff().mean())
    (1, 3)
    """
    size, max_step = _pixels(size_px), _pixels(max_step_px)
    settings = TrackSettings(method, size, threshold, max_step, correct_drift)
    movies = as_channels(movie, channel, kymograph=kymograph)
    analysis = analyse(movies, settings, link=True, workers=workers)
    tracks = analysis.table("tracks")
    tracks.attrs["left_out"] = frames_left_out(analysis.table("frames"))
    return tracks


def _pixels(length_px: float | None) -> Length | None:
    if not isinstance(length_px, Real | None):
        raise UsageError(f"`size_px` and `max_step_px` are numbers of pixels, not {length_px!r}.")
    return None if length_px is None else Length(length_px, length_px, "px")
