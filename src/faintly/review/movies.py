"""The review of a detect or track run: what its page is shown, and its corrections."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from faintly.batch import Workers
from faintly.errors import InputError
from faintly.io.tables.typed_tables import read_table
from faintly.live.transport.axon_paths import bounds_of, object_width_px
from faintly.model.arrays import AnyArray
from faintly.model.transport import Transport
from faintly.report import pictures
from faintly.report.kymograph import kymograph_greys
from faintly.review.desk import Desk, listed, numbers, one_of
from faintly.review.movie_actions import movie_action
from faintly.store.corrections import Action, about
from faintly.store.run import Entry, Run
from faintly.store.stems import digest
from faintly.workflows.resumable import Progress, fingerprint
from faintly.workflows.track import stored_movies as stored
from faintly.workflows.track.corrections import apply_action, drift_px
from faintly.workflows.track.kymographs import movie_kymographs
from faintly.workflows.track.measuring import TrackedMovie, measure
from faintly.workflows.track.outputs import MovieOutputs, write_outputs

Value = TypeVar("Value")
_SPEEDS = [
    f"{way}speed_{unit}"
    for way in ("", "anterograde_", "retrograde_")
    for unit in ("um_s", "px_frame")
]


class MovieView:
    page = "movies.html"

    def __init__(self, desk: Desk) -> None:
        self.desk, self._reading = desk, RLock()
        self._latest: dict[str, tuple[str, Any]] = {}
        self._known: dict[str, MovieOutputs] = {}
        self._known_states: dict[str, str] = {}

    def rows(self) -> list[dict[str, Any]]:
        run, corrected = self.desk.run, self.desk.log.by_input()
        counts, found = {}, "tracks" if self.desk.command == "track" else "spots"
        # The table may be missing, or have been edited, and the review can do without it.
        with suppress(InputError):
            table = read_table(run.folder / "movies.csv", required=("movie",), numbers=(found,))
            counts = dict(zip(table["movie"], listed(table.get(found, ()), 0), strict=False))
        return [
            {"name": e.name, "error": e.error, "count": counts.get(e.name)}
            | {"corrected": e.name in corrected}
            for e in run.entries
        ]

    def part(self, name: str, asked: Mapping[str, Any]) -> dict[str, Any]:
        raise InputError("A run of movies has no such part.")

    def details(self, entry: Entry) -> dict[str, Any]:
        revision, run = self.desk.log.lines, self.desk.run
        recording = stored.load_recording(run, entry, stored.load_measuring(run).given(entry.name))
        known = {
            "revision": revision,
            "frames": recording.frames,
            "shape": recording.shape,
            "pixel_size_um": recording.pixel_size_um,
            "interval_s": recording.interval_s,
            "corrected": entry.name in self.desk.log.by_input(),
        }
        if self.desk.command == "detect":
            spots = stored.load_table(run, entry, "spots")
            columns = {name: listed(spots[name], 1) for name in ("frame", "x", "y")}
            return known | {"spots": columns, "width_px": object_width_px(spots)}
        return known | _transport(*self._measured(entry))

    def picture(self, entry: Entry, name: str, asked: Mapping[str, Any]) -> tuple[bytes, str]:
        if not stored.has_pixels(entry):
            raise InputError("These tracks were made elsewhere, so the run has no movie of them.")
        if name == "kymograph":
            return pictures.encoded(self._kymograph(entry, asked)), "png"
        run = self.desk.run
        raw = self._kept("raw", entry.key, lambda: stored.load_picture(run, entry, "raw"))
        low, high = self._kept("range", entry.key, lambda: pictures.display_range(raw, 0.001))
        if name == "average":
            pixels = stored.load_picture(run, entry, "mean_image")
        else:
            frame = int(numbers(asked, "frame").clip(0, entry.summary["frames"] - 1))
            with self._reading:
                movie = self._kept("pixels", entry.key, lambda: stored.open_pixels(run, entry))
                pixels = movie.frames[frame : frame + 1][0]
        return pictures.encoded(pictures.greys(pixels, low, high), "jpeg"), "jpeg"

    def record(self, asked: Mapping[str, Any], progress: Progress) -> None:
        if self.desk.command == "detect":
            raise InputError("A run of detect has no tracks to correct. Use faintly track.")
        if asked.get("revision") != self.desk.log.lines:
            raise InputError("The tracks have changed, here or in another window. Reload the page.")
        entry = self.desk.entry(asked.get("key"))
        movie, result = self._measured(entry)
        action = movie_action(movie, result.lines, asked) | about(self.desk.run, entry)
        # Only what can be applied and measured is recorded.
        measure(apply_action(movie, action), stored.load_measuring(self.desk.run).definitions)
        self.desk.log.add(action)

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None:
        """Nothing is stored that the log does not give."""

    def write(self, run: Run, progress: Progress) -> None:
        states = {entry.name: self._state(run, entry) for entry in run.done}
        same = {name for name in self._known if self._known_states.get(name) == states.get(name)}
        known, self._known = {name: self._known[name] for name in same}, {}
        write_outputs(run, workers=Workers(1), progress=progress, known=known)
        self._known, self._known_states = known, states

    def _state(self, run: Run, entry: Entry) -> str:
        """Name all that a movie's measures depend on."""
        settings, log = run.description.get("measuring"), self.desk.log
        drawn, actions = fingerprint(run.folder / stored.DRAWN), log.by_input().get(entry.name)
        return digest(json.dumps([entry.key, settings, drawn, actions]))

    def _kept(self, slot: str, state: str, make: Callable[[], Value]) -> Value:
        """Keep the latest value of each kind, as the page shows one movie at a time."""
        kept = self._latest.get(slot)
        if kept is None or kept[0] != state:
            kept = self._latest[slot] = state, make()
        return kept[1]

    def _measured(self, entry: Entry) -> tuple[TrackedMovie, Transport]:
        run = self.desk.run

        def make() -> tuple[TrackedMovie, Transport]:
            measuring = stored.load_measuring(run)
            movie = stored.load_movie(run, entry, measuring)
            return movie, measure(movie, measuring.definitions)

        return self._kept("measured", self._state(run, entry), make)

    def _kymograph(self, entry: Entry, asked: Mapping[str, Any]) -> AnyArray:
        movie, result = self._measured(entry)
        names, state = [axon.name for axon in result.lines], entry.key + fingerprint(result.lines)
        place = names.index(one_of(asked, "axon", *names))
        images = self._kept(
            "kymographs", state, lambda: movie_kymographs(self.desk.run, entry, movie, result)
        )
        return kymograph_greys(images[place])


def _transport(movie: TrackedMovie, result: Transport) -> dict[str, Any]:
    names = ["tracks", "motile_fraction", *_SPEEDS]
    axons = [
        {"name": a.name, "points": listed(a.points, 2), "directed": bool(a.directed)}
        for a in result.lines
    ]
    return {
        "tracks": _tracks(result),
        "axons": axons,
        "measures": dict(zip(names, listed(result.movie[names].iloc[0], 4), strict=True)),
        "drift": listed(drift_px(movie), 2),
        "width_px": object_width_px(movie.tracks),
        "unmatched": movie.unmatched,
    }


def _tracks(result: Transport) -> list[dict[str, Any]]:
    rows, table = result.positions, result.tracks
    columns = {name: listed(rows[name], 1) for name in ("x", "y", "distance_px")}
    columns |= {name: rows[name].astype(int).tolist() for name in ("frame", "bridged")}
    labels, axons = rows["track"].to_numpy(), rows["axon"].to_numpy()
    facts = table[["motile", "direction"]].assign(
        **{name: np.array(listed(table[name], 3), object) for name in _SPEEDS[:2]}
    )
    measured = dict(zip(map(str, table["track"]), facts.to_dict("records"), strict=True))
    bounds = bounds_of(labels).tolist()
    return [
        {"id": str(labels[a]), "axon": axons[a], "measures": measured.get(str(labels[a]))}
        | {name: values[a:b] for name, values in columns.items()}
        for a, b in pairwise(bounds)
    ]
