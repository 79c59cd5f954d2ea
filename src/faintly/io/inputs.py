"""Turn what the user named (files, folders, globs, lists, STAR files) into sources."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from faintly.errors import UsageError
from faintly.io import files
from faintly.io.relion import ctffind
from faintly.io.relion.micrograph_lists import project_root, read_micrographs_star
from faintly.model.micrograph import MicrographSource
from faintly.model.movie import MovieSource

_LISTS = (".txt", ".lst", ".list")
_MICROGRAPHS = (".mrc", ".map", ".tif", ".tiff", *files.PICTURE, *files.SPIDER, *files.DM)
# What motion correction and CTF estimation leave beside each micrograph.
_BY_PRODUCT = re.compile(r"(.+?)(?:_PS|_noDW|_EVN|_ODD|_diag|_ctf)")


def micrograph_sources(
    inputs: Iterable[str | Path], *, pixel_size_a: float | None = None, allow_empty: bool = False
) -> list[MicrographSource]:
    """List each micrograph once, in the order given. A missing file fails when it is read.

    CTFFIND's text files among the inputs give the others their fits.
    """
    found: dict[str, MicrographSource] = {}
    fits = []
    for name, path in _named(inputs, allow_empty):
        if ctffind.is_ctffind(path):
            fits.append(path)
            continue
        listed = _micrographs_in(name, path)
        if not listed and not allow_empty:
            raise UsageError(f"{name}: holds no micrographs. For subfolders, quote '**/*.mrc'.")
        for source in listed:
            found.setdefault(os.path.abspath(source.path), source)  # noqa: PTH100
    sources = ctffind.with_fits(list(found.values()), fits) if fits else list(found.values())
    if pixel_size_a is None:
        return sources
    return [replace(source, pixel_size_a=pixel_size_a) for source in sources]


def movie_sources(inputs: Iterable[str | Path], *, separate: bool = False) -> list[MovieSource]:
    """List each movie once. With `separate`, numbered single images are a movie each."""
    from faintly.io.images import frame_folders, ome_zarr

    named = list(_named(inputs, allow_empty=False))
    firsts = set(frame_folders.without_later_parts([path for _, path in named]))
    named = [(name, path) for name, path in named if path in firsts]
    if not separate:
        frame_folders.refuse_loose_frames([path for _, path in named if path.is_file()])
    found: dict[str, MovieSource] = {}
    for name, path in named:
        if path.is_dir() and not ome_zarr.is_zarr(path):
            sources = frame_folders.movies_in(name, path, separate=separate)
        else:
            sources = [MovieSource(name, (path,))]
        for source in sources:
            found.setdefault(os.path.abspath(source.paths[0]), source)  # noqa: PTH100
    return list(found.values())


def check_any_present(paths: Mapping[str, Path]) -> None:
    """Refuse a call in which every named input is missing. Among others, one only fails."""
    if not any(map(os.path.lexists, paths.values())):
        others = f", nor any of the other {len(paths) - 1:,}" if len(paths) > 1 else ""
        raise UsageError(f"{next(iter(paths))}: no such file{others}.")


def expand_glob(pattern: str) -> list[str]:
    """Return the names that a quoted glob matches, or the name itself where it is no glob."""
    if os.path.lexists(pattern) or not re.search(r"[*?[]", pattern):
        return [pattern]
    matches = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
    return sorted(matches, key=lambda name: (files.natural_key(name), name))


def _named(inputs: Iterable[str | Path], allow_empty: bool) -> Iterator[tuple[str, Path]]:
    for given in map(str, inputs):
        names = expand_glob(given)
        if names != [given]:  # `*` also matches the logs and tables that lie among the images
            names = [n for n in names if files.suffix(Path(n)) in files.IMAGE] or names
        named = [entry for name in names for entry in _listed(name)]
        if not named and not allow_empty:
            raise UsageError(f"{given}: names no files.")
        yield from named


def _listed(name: str) -> list[tuple[str, Path]]:
    path = Path(name)
    if files.suffix(path) not in _LISTS or ctffind.is_ctffind(path):
        return [(name, path)]
    lines = (line.strip() for line in files.read_text(path).split("\n"))
    names = [re.sub(r"""^(["'])(.*)\1$""", r"\2", line) for line in lines if line[:1] not in "#"]
    root = project_root(path, names[0]) if names else Path()
    return [(name, root / name) for name in names]


def _micrographs_in(name: str, path: Path) -> list[MicrographSource]:
    if files.suffix(path) == ".star":
        return read_micrographs_star(path)
    if not path.is_dir():
        return [MicrographSource(name, path)]
    images = files.visible_files(path, _MICROGRAPHS)
    present = {image.stem for image in images if files.suffix(image) not in files.PICTURE}
    return [
        MicrographSource(os.path.join(name, image.name), image)  # noqa: PTH118
        for image in images
        if not _is_by_product(image, present)
    ]


def _is_by_product(image: Path, micrograph_stems: set[str]) -> bool:
    match = _BY_PRODUCT.fullmatch(image.stem)
    is_preview = files.suffix(image) in files.PICTURE and image.stem in micrograph_stems
    return is_preview or (match is not None and match[1] in micrograph_stems)
