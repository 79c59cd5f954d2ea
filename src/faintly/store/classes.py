"""What a classify run stores: its classes, each particle's place in them, and unfinished work."""

import hashlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from faintly._version import __version__
from faintly.cryo.classes.averaging import HalfSums
from faintly.cryo.classes.classifying import Learnt, Unfinished
from faintly.cryo.classes.filtering import Survey
from faintly.cryo.classes.learning import References
from faintly.errors import InputError, UsageError
from faintly.io.arrays import read_arrays, write_arrays
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.classes import Alignment, Classes
from faintly.store.record import Section
from faintly.store.run import STORE, Run
from faintly.store.versions import check_version

FORMAT_VERSION = 1
# The particles as they came in, so that a choice of classes needs nothing outside the run.
TABLE = f"{STORE}/particles.star"
_RESULT, _UNFINISHED = f"{STORE}/classes.arrays", f"{STORE}/unfinished.arrays"


@dataclass(frozen=True)
class Summary:
    """The part of run.json that describes finished classes.

    `particles` identifies the images, and `key` the result, to which choices of classes are tied.
    `folder` is the run's as RELION would name it. The box and pixel size are the particles'.
    """

    particles: str
    key: str
    folder: str
    box_px: int
    pixel_size_a: float | None
    reasons: tuple[str, ...]
    dark: bool = False
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True, eq=False)
class Stored:
    """Finished classes. For a pick run, `places` are rows of recentred x, y, height and width."""

    summary: Summary
    classes: Classes
    alignment: Alignment
    places: FloatArray | None


SUMMARY = Section("classes", Summary)


def result_key(alignment: Alignment) -> str:
    return hashlib.sha256(alignment.member_of.astype("<i4").tobytes()).hexdigest()[:20]


def store_classes(run: Run, stored: Stored) -> None:
    arrays = {name: getattr(stored.classes, name) for name in ("averages", "resolution_px")}
    arrays |= vars(stored.alignment) | ({} if stored.places is None else {"places": stored.places})
    write_arrays(run.output(_RESULT), arrays)
    run.write(SUMMARY, stored.summary)
    run.remove([_UNFINISHED])


def is_finished(run: Run, particles: str) -> bool:
    summary = run.read(SUMMARY)
    return bool(summary and summary.particles == particles and (run.folder / _RESULT).exists())


def load_classes(run: Run) -> Stored:
    """Return the classes as they were found, before any choice."""
    if (summary := run.read(SUMMARY)) is None:
        raise UsageError(f"{run.folder} has no classes yet. Let faintly classify finish.")
    check_version(run.folder / _RESULT, summary.format_version, FORMAT_VERSION)
    arrays = _read(run.folder / _RESULT)
    averages, places = arrays.pop("averages"), arrays.pop("places", None)
    classes = Classes(
        averages,
        summary.pixel_size_a and summary.pixel_size_a * summary.box_px / averages.shape[-1],
        np.bincount(arrays["member_of"], minlength=len(averages)),
        arrays.pop("resolution_px"),
        summary.reasons,
        np.array([not reason for reason in summary.reasons]),
        summary.dark,
    )
    return Stored(summary, classes, Alignment(**arrays), places)


def store_unfinished(run: Run, particles: str, state: Unfinished) -> None:
    parts = (state.learnt.survey, state.learnt.references, state.alignment, state.sums)
    arrays = {name: value for part in parts for name, value in vars(part).items()}
    write_arrays(run.output(_UNFINISHED), arrays | {"done": state.done, "of": _stamp(particles)})


def load_unfinished(run: Run, particles: str) -> Unfinished | None:
    """Return how far an earlier run got, if it was of the same particles and this release."""
    path = run.folder / _UNFINISHED
    arrays = _read(path) if path.exists() else {}
    if arrays.get("of") != _stamp(particles):
        return None
    values = {name: array if array.ndim else array.item() for name, array in arrays.items()}

    def part(kind: Any) -> Any:
        return kind(**{field.name: values[field.name] for field in fields(kind)})

    learnt = Learnt(part(Survey), part(References))
    return Unfinished(learnt, arrays["done"], part(Alignment), part(HalfSums))


def _stamp(particles: str) -> AnyArray:
    return np.array(f"{particles} {__version__}")


def _read(path: Path) -> dict[str, AnyArray]:
    try:
        return read_arrays(path)
    except ValueError:
        raise InputError(f"{path} is damaged. Delete that file and classify again.") from None
