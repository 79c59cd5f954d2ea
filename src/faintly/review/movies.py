"""The review of a detect or track run: what its page is shown, and its corrections."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from faintly.batch import Workers
from faintly.errors import InputError
from faintly.io.tables.typed_tables import read_table
from faintly.live.transport.axon_paths import object_width_px
from faintly.model.arrays import AnyArray
from faintly.model.transport import Transport
from faintly.report import pictures
from faintly.report.kymograph import kymograph_greys
from faintly.review.fields import Fields, Json, Picture, Refusal, Resources, listed, numbers
from faintly.review.movie_actions import axon_asked, axon_id, channel_asked, movie_action, track_ids
from faintly.review.movie_details import movie_details
from faintly.review.reviewed_run import ReviewedRun, input_row, key_of
from faintly.store import movie_run as stored
from faintly.store.corrections import Action, about
from faintly.store.inputs import fingerprint
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.store.stems import digest
from faintly.workflows.resumable import Progress
from faintly.workflows.track.corrections import apply_action
from faintly.workflows.track.kymographs import movie_kymographs
from faintly.workflows.track.measuring import TrackedMovie, measure
from faintly.workflows.track.outputs import MovieOutputs, write_outputs
from faintly.workflows.track.stored_movies import load_movie, open_pixels

Value = TypeVar("Value")


class MovieView:
    """See `session.View`."""

    page = "movies"
    watched: tuple[str, ...] = ("movies.csv", stored.DRAWN)

    def __init__(self, reviewed: ReviewedRun) -> None:
        self._reviewed, self._reading = reviewed, RLock()
        self._latest: dict[str, tuple[str, Any]] = {}
        self._known: dict[str, MovieOutputs] = {}
        self._known_states: dict[str, str] = {}
        self._changed: set[str] = set()
        self.resources: Resources = {
            "details": self._details,
            "frame": self._frame,
            "average": self._average,
            "kymograph": self._kymograph,
        }

    def overview(self, *, files_current: bool) -> tuple[list[Json], Json]:
        run, log = self._reviewed.now()
        corrected, written = log.by_input(), _written_rows(run)
        rows = [
            input_row(entry) | written.get(entry.name, {}) | {"corrected": entry.name in corrected}
            for entry in run.entries
        ]
        if files_current:
            self._changed.clear()
        for entry, row in zip(run.entries, rows, strict=True):
            if entry.name in self._changed and entry.error is None:
                row["count"] = self._count(entry)
        return rows, {}

    def _count(self, entry: Entry) -> int | None:
        """Count the tracks of a movie whose line in movies.csv is behind."""
        with suppress(InputError):
            count = lambda: len(self._measured(entry)[1].tracks)  # noqa: E731
            return self._kept(f"count {entry.name}", self._state(entry), count)
        return None

    def _details(self, asked: Fields) -> Json:
        (run, _), entry = self._reviewed.now(), self._reviewed.entry(asked.get("key"))
        recording = stored.load_recording(run, entry, stored.load_measuring(run).given(entry.name))
        kymograph_only = run.settings_as(stored.Reading).kymograph
        blind, channels = bool(asked.get("blind")), stored.summary_of(entry).channels
        known = {
            "key": key_of(entry.name),
            "frames": recording.frames,
            "shape": recording.shape,
            "channels": [str(k) if blind else c.name for k, c in enumerate(channels, start=1)],
            "kymograph_only": kymograph_only,
            "playable": stored.has_pixels(entry) and not kymograph_only,
            "pixel_size_um": recording.pixel_size_um,
            "times_s": None if recording.times_s is None else listed(recording.times_s, 2),
        }
        if self._reviewed.command == "detect":
            spots = stored.load_table(run, entry, "spots")
            columns = {name: listed(spots[name], 1) for name in ("frame", "x", "y")}
            return known | {"spots": columns, "width_px": object_width_px(spots)}
        return known | movie_details(*self._measured(entry), blind=blind)

    def _frame(self, asked: Fields) -> Picture:
        run, entry, channel = self._with_pixels(asked)
        with self._reading:
            opened = partial(open_pixels, run, entry, channel)
            frames = self._kept(f"pixels {channel}", entry.key, opened).frames
            frame = int(numbers(asked, "frame").clip(0, frames.shape[0] - 1))
            pixels = frames[frame : frame + 1][0]
        return self._as_picture(run, entry, channel, pixels)

    def _average(self, asked: Fields) -> Picture:
        run, entry, channel = self._with_pixels(asked)
        average = stored.load_picture(run, entry, "mean_image", channel)
        return self._as_picture(run, entry, channel, average)

    def _as_picture(self, run: Run, entry: Entry, channel: int, pixels: AnyArray) -> Picture:
        def levels() -> list[float]:
            return pictures.display_range(stored.load_picture(run, entry, "raw", channel), 0.001)

        greys = pictures.greys(pixels, *self._kept(f"levels {channel}", entry.key, levels))
        return Picture(pictures.encoded(greys, "jpeg"), "jpeg")

    def _kymograph(self, asked: Fields) -> Picture:
        run, entry, channel = self._with_pixels(asked)
        movie, result = self._measured(entry)
        place = result.lines.index(axon_asked(result.lines, asked))
        state = str([entry.key, *map(axon_id, result.lines)])
        images = self._kept("kymos", state, lambda: movie_kymographs(run, entry, movie, result))
        image = np.atleast_3d(images[place])[..., channel] if "channel" in asked else images[place]
        return Picture(pictures.encoded(kymograph_greys(image)), "png")

    def _with_pixels(self, asked: Fields) -> tuple[Run, Entry, int]:
        """Return the run, and the movie and the channel that a request names."""
        entry = self._reviewed.entry(asked.get("key"))
        if not stored.has_pixels(entry):
            raise Refusal("These tracks were made elsewhere, so the run has no movie of them.")
        channels = len(stored.summary_of(entry).channels)
        return self._reviewed.now()[0], entry, channel_asked(channels, asked)

    def record(self, asked: Fields, progress: Progress) -> Json:
        if self._reviewed.command == "detect":
            raise Refusal("A run of detect has no tracks to correct. Use faintly track.")
        (run, log), entry = self._reviewed.now(), self._reviewed.entry(asked.get("key"))
        movie, result = self._measured(entry)
        action = movie_action(movie, result.lines, asked) | about(run, entry)
        try:
            changed = apply_action(movie, action)
        except InputError as error:  # these speak only of frames and places
            raise Refusal(str(error)) from error
        # Only what can be measured is recorded.
        measure(changed, stored.load_measuring(run).definitions)
        log.add(action)
        self._changed.add(entry.name)
        made = set(track_ids(changed.tracks).values()) - set(track_ids(movie.tracks).values())
        return {"tracks": sorted(made)}

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None:
        self._changed.add(action["name"])

    def write(self, run: Run, progress: Progress) -> None:
        states = {entry.name: self._state(entry) for entry in run.done}
        same = {name for name in self._known if self._known_states.get(name) == states.get(name)}
        known, self._known = {name: self._known[name] for name in same}, {}
        write_outputs(run, workers=Workers(1), progress=progress, known=known)
        self._known, self._known_states = known, states

    def _state(self, entry: Entry) -> str:
        """Name all that a movie's measures depend on."""
        run, log = self._reviewed.now()
        settings, drawn = run.record.sections.get("measuring"), run.folder / stored.DRAWN
        actions = log.by_input().get(entry.name)
        return digest(json.dumps([entry.key, settings, fingerprint(drawn), actions]))

    def _kept(self, slot: str, state: str, make: Callable[[], Value]) -> Value:
        """Keep the latest value of each kind, as the page shows one movie at a time."""
        kept = self._latest.get(slot)
        if kept is None or kept[0] != state:
            kept = self._latest[slot] = state, make()
        return kept[1]

    def _measured(self, entry: Entry) -> tuple[TrackedMovie, Transport]:
        def make() -> tuple[TrackedMovie, Transport]:
            run, _ = self._reviewed.now()
            measuring = stored.load_measuring(run)
            movie = load_movie(run, entry, measuring)
            return movie, measure(movie, measuring.definitions)

        return self._kept("measured", self._state(entry), make)


def _written_rows(run: Run) -> dict[str, Json]:
    """Return each movie's count and doubts from movies.csv, as measuring them all would be slow."""
    found, rows = "tracks" if run.record.command == "track" else "spots", dict[str, Json]()
    # The table may be missing, or have been edited, and the review can do without it.
    with suppress(InputError):
        table = read_table(run.folder / "movies.csv", required=("movie", found), numbers=(found,))
        for name, own in table.reindex(columns=["movie", found, "doubts"]).groupby("movie"):
            doubts = " ".join(own["doubts"].dropna().unique()).strip()
            rows[str(name)] = {"count": listed(own[found].sum(), 0), "doubts": doubts}
    return rows
