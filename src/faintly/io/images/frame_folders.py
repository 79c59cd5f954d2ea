"""Tell a movie that was saved as one file a frame from a collection of movies."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.images.ome_zarr import is_zarr
from faintly.io.images.stacks import open_stack
from faintly.model.movie import MovieSource

_MOVIES = (*files.TIFF, *files.PICTURE, *files.MICROSCOPE, ".mrc", ".mrcs")
_FIELD = re.compile(r"([a-z]*)(\d+)")
_LABELS = {
    **dict.fromkeys(("t", "time", "frame"), "T"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "C"),
    "z": "Z",
}
_MAY_SPAN_FILES = re.compile(r"\.ome\.|mmstack", re.IGNORECASE)


def movies_in(name: str, folder: Path, *, separate: bool = False) -> list[MovieSource]:
    """Return a folder's movies; where it has no images, those of its subfolders."""
    paths = [path for path in files.visible_files(folder, _MOVIES) if "_thumb_" not in path.name]
    movies = []
    for series in numbered_series(without_later_parts(paths)):
        if separate or not _are_frames(series):
            movies += [MovieSource(_join(name, path.name), (path,)) for path in series]
        else:
            movies.append(MovieSource(_join(name, _pattern(series)), tuple(series)))
    if sum(len(movie.paths) > 1 for movie in movies) == 1:
        movies = [MovieSource(name, m.paths) if len(m.paths) > 1 else m for m in movies]
    if not movies:
        inner = sorted((p for p in folder.iterdir() if p.is_dir()), key=files.natural_key)
        for child in inner:
            if is_zarr(child):
                movies.append(MovieSource(_join(name, child.name), (child,)))
            elif any("_thumb_" not in path.name for path in files.visible_files(child, _MOVIES)):
                movies += movies_in(_join(name, child.name), child, separate=separate)
    if not movies:
        raise UsageError(f"{name}: holds no movies or images.")
    return movies


def refuse_loose_frames(paths: list[Path]) -> None:
    """Stop where a shell glob has named one movie's frames, as either reading could be meant."""
    for series in numbered_series(paths):
        if _are_frames(series):
            raise UsageError(
                f"{series[0]} and {len(series) - 1} more look like the frames of one movie. "
                f"To read them as one, name their folder, {series[0].parent}. "
                "To read each as a movie of its own, add --separate."
            )


def without_later_parts(paths: list[Path]) -> list[Path]:
    """Leave out the files that only continue a movie which an earlier file begins."""
    firsts, parts = [], set[Path]()
    for path in paths:
        if _MAY_SPAN_FILES.search(path.name) and path.is_file():
            if path.resolve() in parts:
                continue
            try:
                with open_stack(path) as stack:
                    parts |= stack.parts
            except InputError:
                pass  # reported when the movie is read
        firsts.append(path)
    return firsts


def numbered_series(paths: Iterable[Path]) -> list[list[Path]]:
    """Group the files whose names differ only in the numbers of a time, a channel or a z plane."""
    alike = _grouped(paths, lambda path: (path.parent, re.sub(r"\d+", "#", path.name.casefold())))
    return [
        movie for group in alike for part in _by_movie(group) for movie in _split_at_leaps(part)
    ]


def places(paths: Sequence[Path]) -> list[tuple[tuple[int, ...], ...]]:
    """Return the numbers in each file's name that give its time, its channel and its z plane."""
    roles = _roles(paths)
    return [
        tuple(
            tuple(n for n, role in zip(numbers, roles, strict=True) if role == axis)
            for axis in "TCZ"
        )
        for numbers in map(_numbers, paths)
    ]


def _numbers(path: Path) -> list[int]:
    return [int(number) for _, number in _FIELD.findall(path.name.casefold())]


def _roles(paths: Sequence[Path]) -> list[str]:
    """Say what each number in the names counts: T, C, Z, M for the movie, or nothing."""
    fields = list(zip(*map(_numbers, paths), strict=True))
    varying = [index for index, values in enumerate(fields) if len(set(values)) > 1]
    labels = [label for label, _ in _FIELD.findall(paths[0].name.casefold())]
    roles = [_LABELS.get(labels[i], "?") if i in varying else "" for i in range(len(fields))]
    if len(varying) == 1:
        return ["T" if role else "" for role in roles]
    unnamed = [index for index, role in enumerate(roles) if role == "?"]
    if unnamed and "T" not in roles:
        # A counter that starts again marks a new movie. The parts of a clock time do not.
        roles[counter := unnamed.pop()] = "T"
        runs = _grouped(paths, lambda path: tuple(_numbers(path)[index] for index in unnamed))
        if len({min(_numbers(path)[counter] for path in run) for run in runs}) > 1:
            return [role.replace("?", "T") for role in roles]
    return [role.replace("?", "M") for role in roles]


def _by_movie(paths: list[Path]) -> list[list[Path]]:
    chosen = [index for index, role in enumerate(_roles(paths)) if role == "M"]
    return _grouped(paths, lambda path: tuple(_numbers(path)[index] for index in chosen))


def _split_at_leaps(paths: list[Path]) -> list[list[Path]]:
    """Split s02001 … s02150, s03001 …, where a movie's number runs into its frame's."""
    roles = _roles(paths)
    if len(paths) < 6 or sum(map(bool, roles)) != 1:
        return [paths]
    paths = sorted(paths, key=_numbers)
    numbers = [_numbers(path)[roles.index("T")] for path in paths]
    steps = [after - before for before, after in pairwise(numbers)]
    leaps = [
        i + 1
        for i, step in enumerate(steps)
        if step > 20 and numbers[i + 1] % 100 == numbers[0] % 100
    ]
    starts = [0, *(leaps if median(steps) == 1 else []), len(paths)]
    return [paths[start:stop] for start, stop in pairwise(starts)]


def _grouped(paths: Iterable[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return list(groups.values())


def _are_frames(series: list[Path]) -> bool:
    if len(series) < 2:
        return False
    shapes = set()
    for path in dict.fromkeys([*series[:2], series[len(series) // 2], series[-1]]):
        try:
            with open_stack(path) as stack:
                if stack.planes > 1:
                    return False
                shapes.add(stack.shape)
        except InputError:
            continue  # reported when the movie is read
    return len(shapes) == 1


def _pattern(series: list[Path]) -> str:
    parts = zip(*(re.split(r"(\d+)", path.name) for path in series), strict=True)
    return "".join(
        part[0] if len(set(part)) == 1 else f"{{{part[0]}..{part[-1]}}}" for part in parts
    )


def _join(folder: str, name: str) -> str:
    return os.path.join(folder, name)  # noqa: PTH118 - pathlib would respell the user's path
