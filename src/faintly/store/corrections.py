"""The user's corrections: a log that is only ever added to, one line of JSON for each action.

docs/review.md gives the format. Undoing adds a line too, so no crash can lose an earlier one.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.atomic import write_text
from faintly.store.pick_run import project_of
from faintly.store.run import Entry, Run, as_json, other_version

FORMAT_VERSION = 1
_FORMAT = "faintly corrections"

Action = dict[str, Any]


@dataclass
class Log:
    """The actions in force, oldest first, and those that were undone and can be redone."""

    path: Path
    actions: list[Action] = field(default_factory=list)
    undone: list[Action] = field(default_factory=list)
    lines: int = 0

    def add(self, action: Action) -> None:
        """Record an action, "undo" and "redo" among them. It is on the disk when this returns."""
        line = json.dumps(action, allow_nan=False)
        if not self.path.exists():
            write_text(self.path, json.dumps({"format": _FORMAT, "format_version": FORMAT_VERSION}))
        with self.path.open("a", encoding="ascii") as file:
            # The line end comes first, so that a line cut short cannot spoil the next.
            file.write("\n" + line)
            file.flush()
            os.fsync(file.fileno())
        self.replay(json.loads(line))

    def replay(self, action: Action) -> None:
        self.lines += 1
        if action["action"] == "undo":
            self.undone += self.actions[-1:]
            del self.actions[-1:]
        elif action["action"] == "redo":
            self.actions += self.undone[-1:]
            del self.undone[-1:]
        else:
            self.actions.append(action)
            self.undone.clear()

    def by_input(self) -> dict[str, list[Action]]:
        """Group the actions by the name of their micrograph or movie."""
        grouped: dict[str, list[Action]] = {}
        for action in list(self.actions):
            if "name" in action:
                grouped.setdefault(action["name"], []).append(action)
        return grouped


def read_log(run: Run) -> Log:
    kind = "picks" if run.description["command"] == "pick" else "tracks"
    log = Log(run.corrections / f"{kind}.jsonl")
    if not log.path.exists():
        return log
    header, *lines = map(_parsed, log.path.read_bytes().splitlines() or [b""])
    if header.get("format") != _FORMAT:
        raise UsageError(f"{log.path} is damaged: its first line does not name its format.")
    if (version := header.get("format_version")) != FORMAT_VERSION:
        raise other_version(log.path, version, FORMAT_VERSION)
    for line in lines:
        if "action" in line:
            log.replay(line)
    _follow_names(run, log.actions + log.undone)
    return log


def about(run: Run, entry: Entry) -> Action:
    """Return the fields with which an action says what it was made on."""
    return {"name": entry.name, "file": _file(run, entry.name), "view": view_of(run, entry)}


def view_of(run: Run, entry: Entry) -> list[Any]:
    """Say which pixels of its file an input is. Positions mean nothing in any others."""
    return as_json([entry.summary["shape"], *map(run.settings.get, ("channel", "position"))])


def in_view(actions: Iterable[Action], run: Run, entry: Entry) -> list[Action]:
    return [a for a in actions if "view" not in a or a["view"] == view_of(run, entry)]


def _follow_names(run: Run, actions: list[Action]) -> None:
    """Give actions the present name of their file, where a rerun spelt its path another way."""
    inputs = set(run.description["inputs"])
    lost = [action for action in actions if action.get("file") and action["name"] not in inputs]
    endings = {Path(action["name"]).name for action in lost}
    names = {_file(run, name): name for name in inputs if lost and Path(name).name in endings}
    for action in lost:
        action["name"] = names.get(action["file"], action["name"])


def _file(run: Run, name: str) -> str | None:
    if run.description["command"] == "pick":
        return os.path.realpath(project_of(run) / name)
    paths = run.journal[name].summary.get("paths") if name in run.journal else None
    return os.path.realpath(paths[0]) if paths else None


def _parsed(line: bytes) -> Action:
    try:
        value = json.loads(line)
    except ValueError:  # cut short by a kill or a full disk, so it was never confirmed
        return {}
    return value if isinstance(value, dict) else {}
