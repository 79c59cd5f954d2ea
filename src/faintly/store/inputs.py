"""Know a run's inputs by what they hold, wherever they or the run have moved."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import InputError
from faintly.store.record import Data, Entry
from faintly.store.run import Run, stored_name

# Noise makes any few kilobytes of an image its own, and reading all would take as long as picking.
_MOST_FILES, _BLOCKS, _BLOCK_BYTES = 8, 8, 8192
# An MRC header. Mending its pixel size makes no other micrograph.
_HEADER_BYTES = 1024


def content_id(paths: Sequence[Path]) -> str:
    """Return a hash of blocks spread over some files, or over the files in a folder."""
    inside = (sorted(path.rglob("[!.]*")) if path.is_dir() else [path] for path in paths)
    files = [file for group in inside for file in group if not file.is_dir()]
    hashed = hashlib.sha256(str(len(files)).encode())
    for path in files[:: len(files) // _MOST_FILES + 1]:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            hashed.update(str(size).encode())
            if size <= _HEADER_BYTES + _BLOCKS * _BLOCK_BYTES:
                hashed.update(file.read())
                continue
            for start in np.linspace(_HEADER_BYTES, size - _BLOCK_BYTES, _BLOCKS):
                file.seek(int(start))
                hashed.update(file.read(_BLOCK_BYTES))
    return hashed.hexdigest()[:20]


def content_or_none(paths: Sequence[Path]) -> str | None:
    """Return None for files that cannot be read, which fail for their own reason when they are."""
    try:
        return content_id(paths)
    except OSError:
        return None


def fingerprint(value: Any, *, files: bool = True) -> str:
    """Describe a value so that a change shows. `files` count by their size and time."""
    if isinstance(value, Path):
        try:
            return f"{(status := value.stat()).st_size}@{status.st_mtime_ns}" if files else ""
        except OSError:
            return "missing"
    if isinstance(value, np.ndarray):
        return value.tobytes().hex()
    if is_dataclass(value):
        return fingerprint(list(vars(value).values()), files=files)
    if isinstance(value, tuple | list):
        return f"({','.join(fingerprint(part, files=files) for part in value)})"
    return str(value)


def data_at(run: Run, paths: Sequence[Path]) -> Data:
    """Say where some files are now. Their content is left unread."""
    # A link to a folder may be turned to another day's data, but a file's name tells its format.
    places = [os.path.join(os.path.realpath(p.parent), p.name) for p in paths]  # noqa: PTH118
    return Data(places, run.real_folder, fingerprint(paths))


def identified(entry: Entry, data: Data) -> Data:
    """Fill in the content of an entry's files as they are now, reading them only if need be."""
    was = entry.data
    unchanged = was and was.content and (was.paths, was.stamp) == (data.paths, data.stamp)
    content = entry.content if unchanged else content_or_none(list(map(Path, data.paths)))
    return replace(data, content=content)


def lies_in_place(run: Run, entry: Entry, path: Path) -> bool:
    """Tell whether a file is in the folder that an entry's was in, or moved there with the run."""
    has_moved = entry.data is not None and entry.data.run not in (None, run.real_folder)
    return path.parent in [paths[0].parent for paths in places(run, entry)[: 1 + has_moved]]


def places(run: Run, entry: Entry) -> list[tuple[Path, ...]]:
    """Return where an input may be: moved with the run, where it was, or where its name leads."""
    if (data := entry.data) is None:
        return []
    found = [tuple(map(Path, data.paths))]
    if data.run not in (None, run.real_folder) and Path(data.run).drive == found[0][0].drive:
        moved = (Path(run.real_folder, os.path.relpath(path, data.run)) for path in data.paths)
        found.insert(0, tuple(Path(os.path.normpath(path)) for path in moved))
    for named in (run.project / entry.name, Path(entry.name).absolute()):
        folder = named.parent if named.name == found[0][0].name or not named.is_dir() else named
        found.append(tuple(folder / path.name for path in found[0]))
    return found


def locate(run: Run, entry: Entry) -> tuple[Path, ...]:
    """Return the files that hold the data from which an entry was made."""
    present = [paths for paths in places(run, entry) if paths[0].exists()]
    for paths in present:
        if _holds(paths, run, entry):
            return paths
    if present:
        again = run.record.command.capitalize()
        raise InputError(f"{entry.name}: has changed since the run was made. {again} it again.")
    raise InputError(f"{entry.name}: has moved or gone since the run was made.")


def _holds(paths: tuple[Path, ...], run: Run, entry: Entry) -> bool:
    data = entry.data or Data([])
    in_place = list(map(str, paths)) == data.paths
    if data.content is not None:
        unchanged = in_place and fingerprint(paths) == data.stamp
        return unchanged or content_or_none(paths) == data.content
    if data.stamp is not None:
        return fingerprint(paths) == data.stamp
    # Of a micrograph, format 1 tells only when its result was stored.
    stored = run.folder / stored_name(entry.key)
    return not (in_place and stored.exists() and paths[0].stat().st_mtime > stored.stat().st_mtime)


def earlier_content(run: Run, entry: Entry) -> str | None:
    """Return an entry's content. For format 1 it is read from the files, if they are found."""
    try:
        return entry.content or content_or_none(locate(run, entry))
    except InputError:
        return None
