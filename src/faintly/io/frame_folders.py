"""Tell a movie that was saved as one file a frame from a collection of movies."""

import os
import re
from collections import defaultdict
from pathlib import Path

from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.stacks import open_stack
from faintly.model.movie import MovieSource

_MOVIES = (*files.TIFF, *files.PICTURE, *files.MICROSCOPE, ".mrc", ".mrcs")


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zattrs", ".zgroup", ".zarray"))


def movies_in(name: str, folder: Path, *, separate: bool = False) -> list[MovieSource]:
    """Return a folder's movies; where it has no images, those of its subfolders."""
    paths = [path for path in files.visible_files(folder, _MOVIES) if "_thumb" not in path.name]
    movies = []
    for series in _numbered_series(paths):
        if separate or not _are_frames(series):
            movies += [MovieSource(_join(name, path.name), (path,)) for path in series]
        else:
            movies.append(MovieSource(_join(name, _pattern(series)), tuple(series)))
    if sum(len(movie.paths) > 1 for movie in movies) == 1:
        movies = [MovieSource(name, m.paths) if len(m.paths) > 1 else m for m in movies]
    if not movies:
        inner = sorted((p for p in folder.iterdir() if p.is_dir()), key=files.natural_key)
        for child in (child for child in inner if files.visible_files(child, _MOVIES)):
            movies += movies_in(_join(name, child.name), child, separate=separate)
    if not movies:
        raise UsageError(f"{name}: holds no movies or images.")
    return movies


def refuse_loose_frames(paths: list[Path]) -> None:
    """Stop where a shell glob has named one movie's frames, as either reading could be meant."""
    for series in _numbered_series(paths):
        if _are_frames(series):
            raise UsageError(
                f"{series[0]} and {len(series) - 1} more look like the frames of one movie. To read "
                f"them as one, name their folder, {series[0].parent}. To read each as a movie of "
                "its own, add --separate."
            )


def _numbered_series(paths: list[Path]) -> list[list[Path]]:
    """Group files whose names differ only in their numbers."""
    groups = defaultdict(list)
    for path in paths:
        groups[path.parent, re.sub(r"\d+", "#", path.name.casefold())].append(path)
    return list(groups.values())


def _are_frames(series: list[Path]) -> bool:
    if len(series) < 2:
        return False
    shapes = []
    for path in series:
        try:
            with open_stack(path) as stack:
                if stack.sizes["T"] > 1 or stack.sizes["P"] > 1:
                    return False
                shapes.append(stack.shape)
        except InputError:
            continue  # reported when the movie is read
        if len(shapes) == 3:
            break
    return len(set(shapes)) == 1


def _pattern(series: list[Path]) -> str:
    parts = zip(*(re.split(r"(\d+)", path.name) for path in series), strict=True)
    return "".join(part[0] if len(set(part)) == 1 else "*" for part in parts)


def _join(folder: str, name: str) -> str:
    return os.path.join(folder, name)  # noqa: PTH118 - pathlib would respell the user's path
