"""The user's corrections: a log that is only ever added to, one line of JSON for each action.

docs/storage.md gives the format. Undoing adds a line too, so no crash can lose an earlier one.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faintly.errors import UsageError
from faintly.io.atomic import write_text
from faintly.store.inputs import earlier_content, places
from faintly.store.record import Entry, as_json
from faintly.store.run import Run
from faintly.store.versions import check_version

FORMAT_VERSION = 1
_FORMAT = "faintly corrections"
_KINDS = {"pick": "picks", "classify": "classes"}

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
        self.append(line)
        self.replay(json.loads(line))

    def append(self, line: str) -> None:
        if not self.path.exists():
            write_text(self.path, json.dumps({"format": _FORMAT, "format_version": FORMAT_VERSION}))
        with self.path.open("a", encoding="ascii") as file:
            # The line end comes first, so that a line cut short cannot spoil the next.
            file.write("\n" + line)
            file.flush()
            os.fsync(file.fileno())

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
    log = Log(run.corrections / f"{_KINDS.get(run.record.command, 'tracks')}.jsonl")
    if not log.path.exists():
        return log
    header, *lines = map(_parsed, log.path.read_bytes().splitlines() or [b""])
    if header.get("format") != _FORMAT:
        raise UsageError(f"{log.path} is damaged: its first line does not name its format.")
    check_version(log.path, header.get("format_version"), FORMAT_VERSION)
    for line in lines:
        if "action" in line:
            log.replay(line)
        for action in _untied(log) if "contents" in line else ():
            action["content"] = line["contents"].get(action["name"])
    _follow_names(run, log.actions + log.undone)
    return log


def about(run: Run, entry: Entry) -> Action:
    """Return the fields with which an action says what it was made on."""
    file = entry.data and entry.data.paths[0]
    return {"name": entry.name, "file": file, "content": entry.content, "view": view_of(run, entry)}


def view_of(run: Run, entry: Entry) -> list[Any]:
    """Say which pixels of its file an input is. Positions mean nothing in any others."""
    return as_json([entry.summary.get("shape"), *map(run.settings.get, ("channel", "position"))])


def in_view(actions: Iterable[Action], run: Run, entry: Entry) -> list[Action]:
    """Return the actions that were made on an entry's own data, and on the same pixels of it."""
    view = view_of(run, entry)
    return [a for a in actions if _on_data(a, entry) and a.get("view", view) == view]


def _on_data(action: Action, entry: Entry) -> bool:
    if not (entry.data and entry.content) or action.get("content") in (None, entry.content):
        return True
    # A table of tracks that was exported again is of the same movie.
    return entry.summary.get("shape") is None and action["file"] == entry.data.paths[0]


def tie_to_data(run: Run) -> None:
    """Note what the corrections of a run of format 1 were made on, before its results change."""
    if all(entry.content or not entry.data for entry in run.last_good.values()):
        return
    log = read_log(run)
    if names := {action["name"] for action in _untied(log)} & run.last_good.keys():
        contents = {name: earlier_content(run, run.last_good[name]) for name in sorted(names)}
        if any(contents.values()):
            log.append(json.dumps({"contents": contents}))


def _untied(log: Log) -> list[Action]:
    return [a for a in log.actions + log.undone if "name" in a and not a.get("content")]


def _follow_names(run: Run, actions: list[Action]) -> None:
    """Give actions the present name of their data, which may have been renamed or spelt anew."""
    done = {entry.name: entry for entry in run.done} if actions else {}
    by_content = {entry.content: name for name, entry in done.items()}
    for action in actions:
        name, content, file = map(action.get, ("name", "content", "file"))
        if content and (name not in done or done[name].content != content):
            action["name"] = by_content.get(content, name)
        elif file and name not in done:
            alike = (e for e in done.values() if Path(e.name).name == Path(action["name"]).name)
            same = (e for e in alike for at in places(run, e) if at[0].resolve() == Path(file))
            action["name"] = next((entry.name for entry in same), name)


def _parsed(line: bytes) -> Action:
    try:
        value = json.loads(line)
    except ValueError:  # cut short by a kill or a full disk, so it was never confirmed
        return {}
    return value if isinstance(value, dict) else {}
