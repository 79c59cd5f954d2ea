"""Tell a movie that was saved as one file a frame from a collection of movies."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median

from faintly.errors import InputError, UsageError
from faintly.io import files
from faintly.io.images.colours import mean
from faintly.io.images.ome_zarr import is_zarr
from faintly.io.images.scenes import are_unrelated
from faintly.io.images.stacks import open_stack
from faintly.model.arrays import AnyArray
from faintly.model.movie import MovieSource
from faintly.model.words import first_of

_MOVIES = (*files.TIFF, *files.PICTURE, *files.MICROSCOPE, *files.VIDEO, ".mrc", ".mrcs")
_FIELD = re.compile(r"([a-z]*)(\d+)")
_LABELS = {
    **dict.fromkeys(("t", "time", "frame"), "T"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "C"),
    "z": "Z",
}
_MAY_SPAN_FILES = re.compile(r"\.ome\.|mmstack", re.IGNORECASE)
_COMPARED = 10  # images, from the middle of a series
_SURELY_FRAMES = 20  # images or more, whose names call their number a time
Note = Callable[[str], object]


def movies_in(
    name: str, folder: Path, *, separate: bool = False, note: Note = lambda text: None
) -> list[MovieSource]:
    """Return the movies in a folder and in all below it, but for hidden folders and runs."""
    movies = [
        movie
        for inner_name, inner in _folders(name, folder, set())
        for movie in _own_movies(inner_name, inner, separate, note)
    ]
    if not movies:
        raise UsageError(f"{name}: holds no movies or images.")
    stills = {
        m.name for m in movies if files.suffix(m.paths[0]) in files.PICTURE and not m.paths[1:]
    }
    others = [movie for movie in movies if movie.name not in stills]
    if stills and not separate and any(m.paths[1:] or not _is_single(m.paths[0]) for m in others):
        note(f"Left out, as single pictures among movies: {first_of(sorted(stills))}.")
        return others
    return movies


def _folders(name: str, folder: Path, seen: set[Path]) -> Iterator[tuple[str, Path]]:
    seen.add(folder.resolve())  # links may lead in a circle
    yield name, folder
    for child in () if is_zarr(folder) else files.subfolders(folder):
        if child.resolve() not in seen:
            yield from _folders(_join(name, child.name), child, seen)


def _own_movies(name: str, folder: Path, separate: bool, note: Note) -> list[MovieSource]:
    if is_zarr(folder):
        return [MovieSource(name, (folder,))]
    paths = [path for path in files.visible_files(folder, _MOVIES) if "_thumb_" not in path.name]
    movies = []
    for series in numbered_series(without_later_parts([p for p in paths if not p.is_dir()])):
        if separate or not _are_frames(series, note):
            movies += [MovieSource(_join(name, path.name), (path,)) for path in series]
        else:
            movies.append(MovieSource(_join(name, _pattern(series)), tuple(series)))
    if sum(len(movie.paths) > 1 for movie in movies) == 1:
        return [MovieSource(name, m.paths) if len(m.paths) > 1 else m for m in movies]
    return movies


def refuse_loose_frames(paths: list[Path]) -> None:
    """Stop where a shell glob has named one movie's frames, as either reading could be meant."""
    for series in numbered_series(paths):
        if _are_frames(series, lambda text: None):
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


def _are_frames(series: list[Path], note: Note) -> bool:
    if len(series) < 2:
        return False
    shapes = set()
    for path in dict.fromkeys([*series[:2], series[len(series) // 2], series[-1]]):
        with suppress(InputError), open_stack(path) as stack:  # reported when the movie is read
            if stack.planes > 1:
                return False
            shapes.add(stack.shape)
    if len(shapes) != 1:
        return False
    if _are_named_as_frames(series) or not are_unrelated(_middle_images(series, *shapes)):
        return True
    note(
        f"{series[0]} and {len(series) - 1} more show different scenes, so each is read by itself. "
        f"To read {_SURELY_FRAMES} or more as one movie all the same, name them t1, t2 and so on."
    )
    return False


def _are_named_as_frames(series: list[Path]) -> bool:
    roles, fields = _roles(series), _FIELD.findall(series[0].name.casefold())
    labels = {_LABELS.get(label) for (label, _), role in zip(fields, roles, strict=True) if role}
    return bool({"C", "Z"} & {*roles}) or ("T" in labels and len(series) >= _SURELY_FRAMES)


def _middle_images(series: list[Path], shape: tuple[int, int]) -> Iterator[AnyArray]:
    start = max(0, len(series) - _COMPARED) // 2
    for path in series[start : start + _COMPARED]:
        with suppress(InputError), open_stack(path) as stack:
            if stack.shape == shape:
                image = stack.read(0, 0, 0)
                yield mean(image) if image.ndim == 3 else image


def _is_single(path: Path) -> bool:
    with suppress(InputError), open_stack(path) as stack:
        return stack.planes == 1
    return False


def _pattern(series: list[Path]) -> str:
    parts = zip(*(re.split(r"(\d+)", path.name) for path in series), strict=True)
    return "".join(
        part[0] if len(set(part)) == 1 else f"{{{part[0]}..{part[-1]}}}" for part in parts
    )


def _join(folder: str, name: str) -> str:
    return os.path.join(folder, name)  # noqa: PTH118 - pathlib would respell the user's path
