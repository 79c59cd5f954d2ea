"""Turn what the user named (files, folders, globs, lists, STAR files) into sources."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from faintly.errors import UsageError
from faintly.io import files
from faintly.io.relion import ctffind
from faintly.io.relion.micrograph_lists import listed_files, read_micrographs_star
from faintly.model.micrograph import MicrographSource
from faintly.model.movie import MovieSource
from faintly.model.words import counted, first_of

_LISTS = (".txt", ".lst", ".list")
_MICROGRAPHS = (".mrc", ".map", ".tif", ".tiff", *files.PICTURE, *files.SPIDER, *files.DM)
# What MotionCor2, RELION, cryoSPARC and CTF estimation leave beside each micrograph.
_BY_PRODUCT = re.compile(r"(.+?)_(?:PS|noDW|DWS|EVN|ODD|diag|ctf|ctf_diag_2D|background)")
_EXTENSION = re.compile(r"\.\w+?(?:\.gz|\.bz2)?$", re.IGNORECASE)
_DOSE_WEIGHTED = ("_DW", "_doseweighted", "_patch_aligned_doseweighted")


def micrograph_sources(
    inputs: Iterable[str | Path],
    *,
    pixel_size_a: float | None = None,
    allow_empty: bool = False,
    note: Callable[[str], object] = lambda text: None,
) -> list[MicrographSource]:
    """List each micrograph once, in the order given. A missing file fails when it is read.

    CTFFIND's text files among the inputs give the others their fits. Of the files made from one
    exposure, only the dose-weighted sum is listed; `note` is told what is left out.
    """
    found: dict[str, MicrographSource] = {}
    fits = []
    for name, path in _named(inputs, allow_empty):
        if ctffind.is_ctffind(path):
            fits.append(path)
            continue
        listed = _micrographs_in(name, path, note)
        if not listed and not allow_empty:
            raise UsageError(f"{name}: holds no micrographs. For subfolders, quote '**/*.mrc'.")
        for source in listed:
            found.setdefault(os.path.abspath(source.path), source)  # noqa: PTH100
    sources = _without_by_products(found, note)
    sources = ctffind.with_fits(sources, fits) if fits else sources
    if pixel_size_a is None:
        return sources
    return [replace(source, pixel_size_a=pixel_size_a) for source in sources]


def movie_sources(
    inputs: Iterable[str | Path],
    *,
    separate: bool = False,
    note: Callable[[str], object] = lambda text: None,
) -> list[MovieSource]:
    """List each movie once. With `separate`, numbered single images are a movie each.

    `note` is told what is left out of a folder, and which numbered images are not frames.
    """
    from faintly.io.images import frame_folders, ome_zarr

    named = list(_named(inputs, allow_empty=False))
    firsts = set(frame_folders.without_later_parts([path for _, path in named]))
    named = [(name, path) for name, path in named if path in firsts]
    if not separate:
        frame_folders.refuse_loose_frames([path for _, path in named if path.is_file()])
    found: dict[str, MovieSource] = {}
    for name, path in named:
        if path.is_dir() and not ome_zarr.is_zarr(path):
            sources = frame_folders.movies_in(name, path, separate=separate, note=note)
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
    return listed_files(path, names)


def _micrographs_in(name: str, path: Path, note: Callable[[str], object]) -> list[MicrographSource]:
    if files.suffix(path) == ".star":
        return read_micrographs_star(path)
    if not path.is_dir():
        return [MicrographSource(name, path)]
    # Subfolders often hold raw frames or rejects, so they are not entered unasked.
    if below := [p.name for p in files.subfolders(path) if files.visible_files(p, _MICROGRAPHS)]:
        note(f"{name}: the images in {first_of(below)} are not read. For those, quote '**/*.mrc'.")
    return [
        MicrographSource(os.path.join(name, image.name), image)  # noqa: PTH118
        for image in files.visible_files(path, _MICROGRAPHS)
    ]


def _without_by_products(
    found: Mapping[str, MicrographSource], note: Callable[[str], object]
) -> list[MicrographSource]:
    """Take sources by their absolute paths, and leave out each one that another there replaces."""
    stems = {path: _EXTENSION.sub("", path) for path in found}
    sums = {stem for path, stem in stems.items() if not path.lower().endswith(files.PICTURE)}

    def is_weighted(stem: str) -> bool:
        return any(stem + ending in sums for ending in _DOSE_WEIGHTED)

    def is_by_product(path: str, stem: str) -> bool:
        is_preview = stem in sums and path.lower().endswith(files.PICTURE)
        made_from = _BY_PRODUCT.fullmatch(stem)
        beside_it = made_from is not None and (made_from[1] in sums or is_weighted(made_from[1]))
        return is_preview or is_weighted(stem) or beside_it

    left_out = {path: found[path].name for path, stem in stems.items() if is_by_product(path, stem)}
    if left_out:
        note(
            f"Left out {counted(len(left_out), 'file')}, as by-products or as copies of a "
            f"dose-weighted sum: {first_of(list(left_out.values()))}. "
            "To use such files, name them alone."
        )
    return [source for path, source in found.items() if path not in left_out]
