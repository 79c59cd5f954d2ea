"""Open one movie of a run: its corrected tracks, or its pixels."""

from dataclasses import replace

from faintly.errors import InputError
from faintly.model.movie import Movie, MovieSource
from faintly.model.transport import parse_soma, soma_point
from faintly.store.corrections import in_view, read_log
from faintly.store.inputs import locate
from faintly.store.movie_run import (
    Measuring,
    Reading,
    load_axons,
    load_recording,
    load_table,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.track.corrections import corrected
from faintly.workflows.track.measuring import TrackedMovie
from faintly.workflows.track.movie_argument import read_channels

_BLEACHED = "It bleaches by more than half, so dim objects may be missed towards its end."


def check_measuring(run: Run, entry: Entry, measuring: Measuring) -> None:
    """Refuse settings with which a movie cannot be measured, without measuring it."""
    summary, given = summary_of(entry), measuring.given(entry.name)
    if summary.converted and given.pixel_size_um not in (None, summary.pixel_size_um):
        raise InputError(
            f"Its positions were turned into pixels of {summary.pixel_size_um:g} µm. "
            "For another pixel size, run faintly track again."
        )
    measuring.definitions.for_recording(load_recording(run, entry, given))


def load_movie(run: Run, entry: Entry, measuring: Measuring) -> TrackedMovie:
    """Return a movie's corrected tracks and axons. Every table and figure starts here."""
    summary, given = summary_of(entry), measuring.given(entry.name)
    check_measuring(run, entry, measuring)
    actions = read_log(run).by_input().get(entry.name, [])
    usable = in_view(actions, run, entry)
    point = soma_point(soma := given.soma)
    if point and run.settings_as(Reading).kymograph:
        soma = parse_soma((point[0], 0))
    movie = TrackedMovie(
        entry.name,
        load_table(run, entry, "tracks"),
        measuring.drawn.get(entry.name) or load_axons(run, entry),
        load_recording(run, entry, given),
        soma,
        given_soma=soma,
        doubts=load_doubts(run, entry),
        channels=tuple(channel.name for channel in summary.channels if channel.name),
    )
    return corrected(replace(movie, unmatched=len(actions) - len(usable)), usable)


def load_doubts(run: Run, entry: Entry) -> dict[str, tuple[str, ...]]:
    """Return each channel's doubts: the tracker's own, and any about bleaching."""
    summary, doubts = summary_of(entry), {}
    left = [1.0] * len(summary.channels)
    if summary.shape:
        left = (
            load_table(run, entry, "frames")["bleaching"].to_numpy().reshape(len(left), -1)[:, -1]
        )
    for channel, signal in zip(summary.channels, left, strict=True):
        doubts[channel.name] = channel.doubts + (_BLEACHED,) * bool(signal < 0.5)
    return doubts


def open_pixels(run: Run, entry: Entry, channel_index: int = 0) -> Movie:
    """Open the movie that an entry was made from, or raise InputError if it cannot be found."""
    source = MovieSource(entry.name, locate(run, entry))
    return list(read_channels(source, run.settings_as(Reading)).values())[channel_index]
