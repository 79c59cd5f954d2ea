"""What a detect or track run keeps of each movie, from which every output can be made again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faintly.errors import InputError
from faintly.io.atomic import write_text
from faintly.io.images.movies import read_movie
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.movie import Movie, MovieSource
from faintly.model.tracking import Findings
from faintly.model.transport import Axon, Definitions, Recording
from faintly.store.corrections import in_view, read_log
from faintly.store.run import STORE, Entry, Run, as_json
from faintly.workflows.resumable import fingerprint
from faintly.workflows.track.corrections import corrected
from faintly.workflows.track.measuring import TrackedMovie, as_axons, frame_times_s

PICTURES = ("mean_image", "raw", "background", "foreground")
READING = ("channel", "position", "z")
DRAWN = f"{STORE}/drawn-axons.json"


@dataclass(frozen=True)
class Given:
    """What the user says of a movie. None leaves it to the file, or unknown."""

    soma: str | None = None
    pixel_size_um: float | None = None
    interval_s: float | None = None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Given":
        """Read a row of a sample sheet."""
        cells = (row[name] for name in ("soma", "pixel_size_um", "interval_s"))
        return cls(*(None if pd.isna(cell) or not cell else cell for cell in cells))

    def over(self, other: "Given") -> "Given":
        """Take from `other` what is not given here."""
        return replace(other, **{name: value for name, value in vars(self).items() if value})


@dataclass(frozen=True)
class Measuring:
    """The settings that can change without tracking again. `each` and `drawn` go by movie."""

    definitions: Definitions = field(default_factory=Definitions)
    common: Given = field(default_factory=Given)
    each: Mapping[str, Given] = field(default_factory=dict)
    drawn: Mapping[str, list[Axon]] = field(default_factory=dict)

    def given(self, name: str) -> Given:
        return self.each.get(name, Given()).over(self.common)


def store_measuring(run: Run, measuring: Measuring) -> None:
    """Keep the settings, and a copy of the drawn lines, so that the run needs no other file."""
    lines = {movie: {a.name: a.points for a in axons} for movie, axons in measuring.drawn.items()}
    write_text(run.output(DRAWN), json.dumps(as_json(lines)))
    each = {name: vars(given) for name, given in measuring.each.items()}
    typed = measuring.definitions.as_typed()
    run.describe(measuring={**vars(measuring.common), "thresholds": typed, "by_movie": each})


def load_measuring(run: Run) -> Measuring:
    if "measuring" not in run.description:
        return Measuring()
    stored = dict(run.description["measuring"])
    definitions = Definitions.parse(**stored.pop("thresholds"))
    each = {name: Given(**given) for name, given in stored.pop("by_movie").items()}
    lines = json.loads((run.folder / DRAWN).read_bytes())
    drawn = {movie: as_axons(axons) for movie, axons in lines.items()}
    return Measuring(definitions, Given(**stored), each, drawn)


def pack_findings(findings: Findings) -> dict[str, AnyArray]:
    """Keep the tables, and the average and one split frame at the precision that eyes need."""
    sample, middle = findings.sample, len(findings.sample.frames) // 2
    split = [sample.raw[middle], sample.background[middle], sample.foreground[middle]]
    arrays = {name: records(getattr(findings, name)) for name in ("spots", "tracks", "frames")}
    for name, image in zip(PICTURES, [findings.mean_image, *split], strict=True):
        low, scale = float(image.min()), float(np.ptp(image)) or 1.0
        arrays[name] = ((image - low) / scale).astype(np.float16)
        arrays[f"{name}_range"] = np.array([low, scale])
    return arrays


def pack_axons(axons: list[Axon]) -> dict[str, AnyArray]:
    points = np.concatenate([np.empty((0, 2)), *(axon.points for axon in axons)])
    return {
        "axon_points": points,
        "axon_ends": np.cumsum([len(a.points) for a in axons], dtype=int),
    }


def records(table: pd.DataFrame) -> AnyArray:
    """Return a table as a structured array that needs no pickling."""
    columns = [table[name].to_numpy() for name in table]
    columns = [column.astype(str) if column.dtype == object else column for column in columns]
    return np.rec.fromarrays(columns, [(n, c.dtype) for n, c in zip(table, columns, strict=True)])


def load_table(run: Run, entry: Entry, name: str) -> pd.DataFrame:
    """Return a movie's "spots", "tracks" or "frames" (drift and bleaching), as computed."""
    return pd.DataFrame(run.arrays(entry, name)[name])


def load_picture(run: Run, entry: Entry, name: str) -> FloatArray:
    """Return one of `PICTURES`. Tracks made elsewhere have none: see `has_pixels`."""
    image, (low, scale) = run.arrays(entry, name, f"{name}_range").values()
    return image.astype(np.float32) * float(scale) + float(low)


def has_pixels(entry: Entry) -> bool:
    return entry.summary["shape"] is not None


def load_recording(run: Run, entry: Entry, given: Given) -> Recording:
    summary = entry.summary
    own_times_s = run.arrays(entry, "times_s")["times_s"] if summary["timestamps"] else None
    times_s = frame_times_s(summary["frames"], given.interval_s, own_times_s, summary["interval_s"])
    pixel_size_um = given.pixel_size_um or summary["pixel_size_um"]
    if not has_pixels(entry):
        return Recording(summary["frames"], None, pixel_size_um, times_s)
    drift_px = load_table(run, entry, "frames")[["drift_x_px", "drift_y_px"]].to_numpy(float)
    return Recording(summary["frames"], tuple(summary["shape"]), pixel_size_um, times_s, drift_px)


def load_movie(run: Run, entry: Entry, measuring: Measuring) -> TrackedMovie:
    """Return a movie's corrected tracks and axons. Every table and figure starts here."""
    given, axons = measuring.given(entry.name), measuring.drawn.get(entry.name)
    if axons is None:
        points, ends = run.arrays(entry, "axon_points", "axon_ends").values()
        lines = np.split(points, ends)[:-1]
        axons = [Axon(str(number), line, drawn=False) for number, line in enumerate(lines, 1)]
    tracks, recording = load_table(run, entry, "tracks"), load_recording(run, entry, given)
    actions = read_log(run).by_input().get(entry.name, [])
    usable = in_view(actions, run, entry)
    movie = TrackedMovie(entry.name, tracks, axons, recording, given.soma)
    return corrected(replace(movie, unmatched=len(actions) - len(usable)), usable)


def open_pixels(run: Run, entry: Entry) -> Movie:
    """Open the movie that an entry was made from, where it is still the same file."""
    places = (entry.summary["paths"], _as_given(entry))
    for paths in (tuple(map(Path, place)) for place in places):
        if fingerprint(paths) == entry.summary["stamp"]:
            reading = {name: run.settings[name] for name in READING}
            return read_movie(MovieSource(entry.name, paths), **reading)
    raise InputError(f"{entry.name}: has moved or changed since it was tracked.")


def _as_given(entry: Entry) -> list[Path]:
    """Where the files are if the project's folder has moved, and commands still run from it."""
    named = Path(entry.name)
    folder = named if named.is_dir() else named.parent
    return [folder / Path(path).name for path in entry.summary["paths"]]
