"""Find the images that a table names, for the few steps that need their size or their format."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images.stacks import open_stack
from faintly.io.names import match_names

Shape = tuple[int, int]


class NamedImages:
    """The images behind `names`: those `given`, or else those that lie `near` the tables.

    `aliases` are another table's names for the same images.
    """

    def __init__(
        self,
        names: Iterable[str],
        *,
        given: Iterable[str | Path] = (),
        near: Iterable[Path] = (),
        aliases: Mapping[str, str] = {},
        shapes: Shape | Mapping[str, Shape] | None = None,
    ) -> None:
        self._names = list(dict.fromkeys(names))
        self._folders = [Path(), *(path if path.is_dir() else path.parent for path in near)]
        self._given = dict(aliases) | match_names(self._names, map(str, given))
        self._shape = None if isinstance(shapes, Mapping) else shapes
        known = shapes if isinstance(shapes, Mapping) else {}
        keys = dict(aliases) | match_names(self._names, known)
        self._shapes = {name: known[key] for name, key in keys.items() if key in known}
        self._nearby: dict[str, str] | None = None

    def full_name(self, name: str) -> str:
        """Return a name with the image's extension, which files of coordinates often leave out."""
        if files.suffix(Path(name)) in files.IMAGE:
            return name
        return self._given.get(name) or str(self._path(name) or name)

    def shape(self, name: str, purpose: str) -> Shape:
        """Return (height, width), or say what it was needed for and how to give it."""
        if shape := self._shape or self._shapes.get(name):
            return shape
        path = self._path(name)
        if path is None:
            raise InputError(
                f"{name or 'The image'}: its size is needed {purpose}, and the image was not "
                "found. Give --images FOLDER or --image-size WIDTHxHEIGHT."
            )
        if path.is_dir() and (frames := files.visible_files(path, files.IMAGE)):
            path = frames[0]
        with open_stack(path) as stack:
            return stack.shape

    def _path(self, name: str) -> Path | None:
        for spelling in filter(None, (self._given.get(name), name)):
            for folder in self._folders:
                path = folder / spelling
                is_image = files.suffix(path) in files.IMAGE
                with suppress(OSError, ValueError):  # a table's names need not be legal paths
                    if path.is_dir() or (is_image and path.is_file()):
                        return path
        if self._nearby is None:
            self._nearby = match_names(self._names, self._images_nearby())
        return Path(self._nearby[name]) if name in self._nearby else None

    def _images_nearby(self) -> list[str]:
        folders = [
            folder / inner
            for folder in self._folders[1:]
            for inner in ("", "images", "micrographs", "Micrographs")
        ]
        # A disk that ignores case has each of these folders under two names.
        distinct = {str(f.resolve()).casefold(): f for f in folders if f.is_dir()}.values()
        return [str(path) for f in distinct for path in files.visible_files(f, files.IMAGE)]
