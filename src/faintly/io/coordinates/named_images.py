"""Find the images that a table names, for the few steps that need their size, format or scale."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images.imagej import FijiView, fiji_view
from faintly.io.images.spider import is_spider_image
from faintly.io.images.stacks import open_stack
from faintly.io.inputs import micrograph_sources
from faintly.io.names import match_names

Shape = tuple[int, int]


class NamedImages:
    """The images behind `names`: those `given`, a run's, or those `near` the tables.

    `aliases` are another table's names for the same images, and `locate` finds a run's by those.
    `notes` says what had to be assumed.
    """

    def __init__(
        self,
        names: Iterable[str],
        *,
        given: Iterable[str | Path] = (),
        near: Iterable[Path] = (),
        aliases: Mapping[str, str] = {},
        shapes: Shape | Mapping[str, Shape] | None = None,
        locate: Callable[[str], Path | None] = lambda name: None,
    ) -> None:
        self.notes: list[str] = []
        self._names = list(dict.fromkeys(names))
        self._folders = [Path(), *(path if path.is_dir() else path.parent for path in near)]
        self._aliases, self._locate = aliases, locate
        offered = [image for name in given for image in _images_in(str(name))]
        self._given = match_names(self._names, offered)
        if len(self._names) == len(offered) == 1:
            self._given = {self._names[0]: offered[0]}
        self._shape = None if isinstance(shapes, Mapping) else shapes
        known = shapes if isinstance(shapes, Mapping) else {}
        keys = dict(aliases) | match_names(self._names, known)
        self._shapes = {name: known[key] for name, key in keys.items() if key in known}
        self._nearby: dict[str, str] | None = None

    def full_name(self, name: str) -> str:
        """Return a name with the image's extension, which files of coordinates often leave out."""
        if files.suffix(Path(name)) in files.IMAGE:
            return name
        return self._given.get(name) or self._aliases.get(name) or str(self.path(name) or name)

    def shape(self, name: str, purpose: str) -> Shape:
        """Return (height, width), or say what it was needed for and how to give it."""
        if shape := self._shape or self._shapes.get(name):
            return shape
        path = self._first_file(name)
        if path is None:
            raise InputError(
                f"{name or 'The image'}: its size is needed {purpose}, and the image was not "
                "found. Give `images` or `image_shape`."
            )
        with open_stack(path) as stack:
            return stack.shape

    def fiji_view(self, name: str) -> FijiView | None:
        """Return an image's scale and planes as Fiji has them, or None if it is not found."""
        path = self._first_file(name)
        return fiji_view(path) if path else None

    def assume(self, name: str, assumption: str) -> None:
        """Note, once for all images, what is done for want of one."""
        if not any(assumption in note for note in self.notes):
            self.notes.append(
                f"The image of {name} was not found, so {assumption}. If not, give `images`."
            )

    def path(self, name: str) -> Path | None:
        """Return an image's file, or its folder of frames."""
        alias = self._aliases.get(name)
        located = (self._locate(spelling) for spelling in (name, alias) if spelling)
        if name not in self._given and (in_run := next(filter(None, located), None)):
            return in_run
        for spelling in filter(None, (self._given.get(name), alias, name)):
            for folder in self._folders:
                path = folder / spelling
                is_image = files.suffix(path) in files.IMAGE
                with suppress(OSError, ValueError):  # a table's names need not be legal paths
                    if (is_image and path.exists()) or (path.is_dir() and _frames_in(path)):
                        return path
        if self._nearby is None:
            self._nearby = match_names(self._names, self._images_nearby())
        return Path(self._nearby[name]) if name in self._nearby else None

    def _first_file(self, name: str) -> Path | None:
        path = self.path(name)
        return next(iter(_frames_in(path)), path) if path and path.is_dir() else path

    def _images_nearby(self) -> list[str]:
        folders = [
            folder / inner
            for folder in self._folders[1:]
            for inner in ("", "images", "micrographs", "Micrographs")
        ]
        # A disk that ignores case has each of these folders under two names.
        distinct = {str(f.resolve()).casefold(): f for f in folders if f.is_dir()}.values()
        found = (path for folder in distinct for path in _frames_in(folder))
        return [str(p) for p in found if p.suffix.lower() != ".spi" or is_spider_image(p)]


def _frames_in(folder: Path) -> list[Path]:
    return files.visible_files(folder, files.IMAGE)


def _images_in(given: str) -> list[str]:
    """List the images that a file, a folder, a quoted glob, a list or a STAR file stands for."""
    path = Path(given)
    if files.suffix(path) in files.IMAGE and not re.search(r"[*?[]", given):
        return [given]
    if path.is_dir():
        return [given, *map(str, _frames_in(path))]
    return [str(source.path) for source in micrograph_sources([given])]
