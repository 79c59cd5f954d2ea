"""What a detect or track run keeps, from which every output can be made again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from faintly.io.atomic import write_text
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.tracking import Findings
from faintly.model.transport import Axon, Definitions, Recording, parse_soma
from faintly.store.record import Entry, Section, as_json
from faintly.store.run import STORE, Run

PICTURES = ("mean_image", "raw", "background", "foreground")
DRAWN = f"{STORE}/drawn-axons.json"


@dataclass(frozen=True)
class Reading:
    """The settings that choose a file's pixels. `channel` may name two, as "1,2"."""

    channel: str | None = None
    position: int | None = None
    z: str | None = None
    kymograph: bool = False


@dataclass(frozen=True)
class ChannelSummary:
    """`name` is empty where one channel was read."""

    name: str = ""
    estimates: dict[str, Any] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class MovieSummary:
    """A movie's line in the journal, with the file's own calibration.

    Tracks made elsewhere have no `shape`. They are `converted` if their file was not in pixels.
    """

    frames: int
    shape: tuple[int, int] | None
    pixel_size_um: float | None
    interval_s: float | None
    channels: tuple[ChannelSummary, ...]
    timestamps: bool = False
    frames_missing: bool = False
    converted: bool = False
    sample_frame: int = 0
    notes: tuple[str, ...] = ()
    first_release: bool = False
    """Whether the tracks are those of the tracker that wrote format 1."""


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
        soma, *calibration = (None if pd.isna(cell) or not cell else cell for cell in cells)
        return cls(parse_soma(soma), *calibration)

    def over(self, other: "Given") -> "Given":
        """Take from `other` what is not given here."""
        stated = {field: value for field in _GIVEN if (value := getattr(self, field))}
        return Given(**{field: getattr(other, field) for field in _GIVEN} | stated)


_GIVEN = tuple(Given.__annotations__)


@dataclass(frozen=True)
class Measuring:
    """The settings that can change without tracking again. `each` and `drawn` go by movie."""

    definitions: Definitions = field(default_factory=Definitions)
    common: Given = field(default_factory=Given)
    each: Mapping[str, Given] = field(default_factory=dict)
    drawn: Mapping[str, list[Axon]] = field(default_factory=dict)

    def given(self, name: str) -> Given:
        return self.each.get(name, Given()).over(self.common)


@dataclass(frozen=True)
class _StoredMeasuring(Given):
    thresholds: dict[str, Any] = field(default_factory=dict)
    by_movie: dict[str, Given] = field(default_factory=dict)


@dataclass(frozen=True)
class Measured:
    """What run.json tells its reader of how one movie was measured."""

    frames: int
    pixel_size_um: float | None
    interval_s: float | None
    shape: tuple[int, int] | None
    estimates: dict[str, Any]
    notes: tuple[str, ...]
    thresholds: str | None = None
    soma: str | None = None
    undirected_axons: tuple[str, ...] = ()
    unmatched_corrections: int = 0


_MEASURING = Section("measuring", _StoredMeasuring)
TRACKED_WITH = Section("tracked_with", str)
"""A hash of the options for measuring that `track` was last given."""
MEASURED = Section("movies", dict[str, Measured])
COMPARISONS = Section("comparisons", dict[str, dict[str, Any]])


def store_measuring(run: Run, measuring: Measuring) -> None:
    """Keep the settings, and a copy of the drawn lines, so that the run needs no other file."""
    lines = {movie: {a.name: a.points for a in axons} for movie, axons in measuring.drawn.items()}
    write_text(run.output(DRAWN), json.dumps(as_json(lines)))
    typed, each = measuring.definitions.as_typed(), dict(measuring.each)
    run.write(
        _MEASURING, _StoredMeasuring(**vars(measuring.common), thresholds=typed, by_movie=each)
    )


def load_measuring(run: Run) -> Measuring:
    if (stored := run.read(_MEASURING)) is None:
        return Measuring()
    drawn = {
        movie: [Axon(name, np.array(points)) for name, points in lines.items()]
        for movie, lines in json.loads((run.folder / DRAWN).read_bytes()).items()
    }
    common = stored.over(Given())
    return Measuring(Definitions.parse(**stored.thresholds), common, stored.by_movie, drawn)


def summary_of(entry: Entry) -> MovieSummary:
    # Format 1 knew one channel.
    one = {"channels": [{"estimates": entry.summary.get("estimates", {})}], "first_release": True}
    return replace(entry, summary=one | entry.summary).summary_as(MovieSummary)


def has_pixels(entry: Entry) -> bool:
    """Tell a movie from tracks made elsewhere, which have no spots, frames or pictures."""
    return summary_of(entry).shape is not None


def pack_tables(**tables: pd.DataFrame) -> dict[str, AnyArray]:
    """Return tables as structured arrays that need no pickling."""
    packed = {}
    for name, table in tables.items():
        columns = [table[column].to_numpy() for column in table]
        columns = [column.astype(str) if column.dtype == object else column for column in columns]
        packed[name] = np.rec.fromarrays(
            columns, list(zip(table, (c.dtype for c in columns), strict=True))
        )
    return dict(packed)


def load_table(run: Run, entry: Entry, name: str) -> pd.DataFrame:
    """Return a movie's "spots", "tracks" or "frames" (drift and bleaching), as computed."""
    table = pd.DataFrame(run.arrays(entry, name)[name])
    # Format 1 left out no frame.
    return table.assign(left_out=0) if name == "frames" and "left_out" not in table else table


def pack_pictures(channels: Sequence[Findings]) -> dict[str, AnyArray]:
    """Keep each channel's average and one split frame, at the precision that eyes need."""
    arrays: dict[str, AnyArray] = {}
    for index, findings in enumerate(channels):
        sample, middle = findings.sample, len(findings.sample.frames) // 2
        split = [sample.raw[middle], sample.background[middle], sample.foreground[middle]]
        for name, image in zip(PICTURES, [findings.mean_image, *split], strict=True):
            low, scale = float(image.min()), float(np.ptp(image)) or 1.0
            scaled = ((image - low) / scale).astype(np.float16)
            arrays |= zip(_picture_keys(name, index), (scaled, np.array([low, scale])), strict=True)
    return arrays


def load_picture(run: Run, entry: Entry, name: str, channel_index: int = 0) -> FloatArray:
    """Return one of `PICTURES`, (y, x)."""
    image, (low, scale) = run.arrays(entry, *_picture_keys(name, channel_index)).values()
    return image.astype(np.float32) * float(scale) + float(low)


def _picture_keys(name: str, channel_index: int) -> tuple[str, str]:
    key = f"{name}_{channel_index + 1}" if channel_index else name
    return key, f"{key}_range"


def pack_axons(axons: list[Axon]) -> dict[str, AnyArray]:
    points = np.concatenate([np.empty((0, 2)), *(axon.points for axon in axons)])
    ends = np.cumsum([len(axon.points) for axon in axons], dtype=int)
    return {"axon_points": points, "axon_ends": ends}


def load_axons(run: Run, entry: Entry) -> list[Axon]:
    """Return the axons that were found."""
    points, ends = run.arrays(entry, "axon_points", "axon_ends").values()
    lines = np.split(points, ends)[:-1]
    return [Axon(str(number), line, drawn=False) for number, line in enumerate(lines, 1)]


def load_recording(run: Run, entry: Entry, given: Given) -> Recording:
    """Return a movie's size, drift and calibration. What the user gave goes before the file's."""
    summary = summary_of(entry)
    own = {"times_s": summary.timestamps, "frame_numbers": summary.frames_missing}
    timing = {name: run.arrays(entry, name)[name] for name, stored in own.items() if stored}
    times_s = frame_times_s(summary.frames, given.interval_s, summary.interval_s, **timing)
    pixel_size_um = given.pixel_size_um or summary.pixel_size_um
    recording = Recording(summary.frames, summary.shape, pixel_size_um, times_s)
    if summary.shape is None:
        first = load_table(run, entry, "tracks")["frame"].min()
        return replace(recording, left_out=np.arange(summary.frames) < first)
    frames = load_table(run, entry, "frames")
    drift_px = frames[["drift_x_px", "drift_y_px"]].to_numpy(float)[: summary.frames]
    left_out = np.isin(np.arange(summary.frames), frames_left_out(frames))
    return replace(recording, drift_px=drift_px, left_out=left_out)


def frames_left_out(frames: pd.DataFrame) -> list[int]:
    """List the frames that count in no measure, as they are blank or flooded in some channel."""
    return sorted(set(frames["frame"][frames["left_out"] == 1])) if "left_out" in frames else []


def frame_times_s(
    frames: int,
    given_s: float | None,
    own_s: float | None,
    times_s: FloatArray | None = None,
    frame_numbers: FloatArray | None = None,
) -> FloatArray | None:
    """Prefer an interval that the user gave, then the file's timestamps, then its interval."""
    if given_s is None and times_s is not None:
        return times_s
    numbers = np.arange(frames) if frame_numbers is None else frame_numbers
    return numbers * float(interval_s) if (interval_s := given_s or own_s) else None
