"""What a run knows of itself (run.json) and of each input (the journal), as typed values."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from faintly._version import __version__
from faintly.errors import InputError, UsageError, as_flags
from faintly.io.atomic import write_text
from faintly.store.versions import check_version

FORMAT_VERSION = 2
RECORD = "run.json"

Value = TypeVar("Value")


@dataclass(frozen=True)
class Record:
    """run.json. `settings` and `depends_on` are all that an input's result rests on but the input.

    `sections` holds each job's own parts as JSON. They are read and written through a `Section`.
    """

    command: str
    settings: dict[str, Any]
    inputs: list[str] = field(default_factory=list)
    depends_on: str | None = None
    format_version: int = FORMAT_VERSION
    sections: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Section(Generic[Value]):
    """A job's own part of run.json: its name there, and its type."""

    name: str
    kind: type[Value]


@dataclass(frozen=True)
class Data:
    """The files that an input was read from, and where the `run` was at the time.

    `stamp` holds their sizes and times, and `content` is their `content_id`. Format 1 had neither.
    """

    paths: list[str]
    run: str | None = None
    stamp: str | None = None
    content: str | None = None


@dataclass(frozen=True)
class Entry:
    """One input's line in the journal.

    `key` names its result. `recipe` is a hash of all that the result rests on but the `data`.
    """

    name: str
    stem: str
    key: str
    summary: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    recipe: str | None = None
    data: Data | None = None

    @property
    def status(self) -> str:
        return "ok" if self.error is None else f"failed: {as_flags(self.error)}"

    @property
    def content(self) -> str | None:
        return None if self.data is None else self.data.content

    def summary_as(self, kind: type[Value]) -> Value:
        if kind not in self._summaries:
            self._summaries[kind] = from_json(self.summary, kind, self.name)
        return self._summaries[kind]

    @cached_property
    def _summaries(self) -> dict[type, Any]:
        return {}


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    if not path.is_file():
        raise UsageError(f"{folder} is not a run of faintly: it has no {RECORD}.")
    try:
        stored = json.loads(path.read_text(encoding="utf-8", errors="surrogateescape"))
    except ValueError as error:
        raise UsageError(f"{path} is damaged, or was not made by faintly: {error}.") from error
    if not isinstance(stored, dict) or stored.pop("program", None) != "faintly":
        raise UsageError(f"{folder} is not a run of faintly: another program made {RECORD}.")
    check_version(path, stored.get("format_version"), FORMAT_VERSION)
    stored.pop("program_version", None)
    common = {name: stored.pop(name) for name in Record.__annotations__ if name in stored}
    return from_json(common | {"sections": stored}, Record, path)


def write_record(folder: Path, record: Record) -> None:
    common = {name: value for name, value in vars(record).items() if value is not None}
    sections = common.pop("sections")
    head = {"program": "faintly", "program_version": __version__, "format_version": None}
    text = json.dumps(head | common | sections, indent=2, ensure_ascii=False)
    write_text(folder / RECORD, text + "\n")


def read_entry(line: dict[str, Any], journal: Path) -> Entry:
    """Read a journal's line. In format 1, only the job's own summary said where the files were."""
    if "data" not in line:
        summary = line.get("summary", {})
        paths = [summary["source"]["path"]] if "source" in summary else summary.get("paths")
        line["data"] = paths and {"paths": paths, "stamp": summary.get("stamp")}
    return from_json(line, Entry, journal)


def as_json(value: Any) -> Any:
    """Return a value as it will read back from run.json. A dataclass in it becomes its text."""
    return json.loads(json.dumps(value, default=_plain))


def to_json(value: Any) -> Any:
    """Return a typed value as `from_json` reads it. A dataclass in it becomes its fields."""
    return as_json(msgspec.to_builtins(value, enc_hook=_plain))


def from_json(stored: Any, kind: type[Value], where: Path | str) -> Value:
    try:
        return msgspec.convert(stored, kind, dec_hook=lambda kind, text: kind(text))
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: its record is damaged ({error}).".replace("`", "")) from None


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
