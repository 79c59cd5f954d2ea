"""Match the names in one table to the images in another, where that is unambiguous."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from faintly.errors import InputError
from faintly.io import files

_EXTENSION = re.compile(
    rf"(?<=.)(?:\.ome)?(?:{'|'.join(map(re.escape, files.IMAGE))})(?:\.gz|\.bz2)?$"
)
_CRYOSPARC_ID = re.compile(r"^\d{21}_")


def match_names(
    names: Iterable[str], known: Iterable[str], *, strict: bool = False
) -> dict[str, str]:
    """Map each name to the known one with the same stem that shares most of its folders.

    Letter case, the extension and the kind of slash matter only to break a tie. Names that match
    nothing are left out, as are those whose folders contradict. A folder may go by another name
    on the other side, as labels and moved images do, unless one side has folders of both names.
    With `strict`, it may not: `mutant/m` is never `control/m`.
    """
    ours, theirs = ({name: _parts(name) for name in side} for side in (names, known))
    by_ending = defaultdict(list)
    for other, parts in theirs.items():
        for length in range(1, len(parts) + 1):
            by_ending[parts[:length]].append(other)
    in_use = [
        {p[:n][1:] for p in side.values() for n in range(2, len(p) + 1)} for side in (ours, theirs)
    ]

    def contradict(one: tuple[str, ...], other: tuple[str, ...], shared: int) -> bool:
        if shared == min(len(one), len(other)) or ".." in (one[shared], other[shared]):
            return False
        siblings = other[1 : shared + 1] in in_use[0] or one[1 : shared + 1] in in_use[1]
        return siblings or (strict and shared == 1)

    claims = defaultdict(list)
    for name, parts in ours.items():
        shared = next((n for n in range(len(parts), 0, -1) if parts[:n] in by_ending), 0)
        alike = (
            o for o in by_ending.get(parts[:shared], ()) if not contradict(parts, theirs[o], shared)
        )
        closest = _closest(name, list(alike))
        if len(closest) > 1:
            raise _ambiguous(name, closest)
        if closest:
            claims[closest[0]].append(name)
    return {name: other for other in claims for name in _rightful(claims[other], other)}


def _closest(name: str, others: list[str]) -> list[str]:
    if len(others) < 2:
        return others
    likeness = [_likeness(name, other) for other in others]
    most = max(likeness)
    return [other for other, own in zip(others, likeness, strict=True) if own == most]


def _rightful(claims: list[str], other: str) -> list[str]:
    """Of several names for one image, keep the closest and any shorter spellings of it."""
    closest = _closest(other, claims)
    if len({_parts(name) for name in closest}) > 1:
        raise _ambiguous(other, closest)
    return [name for name in claims if name in closest or _is_short_for(name, closest[0])]


def _is_short_for(name: str, other: str) -> bool:
    parts, extensions = _parts(name), {_extension(name), _extension(other)} - {""}
    return parts == _parts(other)[: len(parts)] and len(extensions) < 2


def _likeness(name: str, other: str) -> tuple[bool, int, bool, bool]:
    shared = len(os.path.commonprefix([_parts(name), _parts(other)]))  # noqa: RUF071
    same_length = len(_parts(name)) == len(_parts(other)) == shared > 1
    return name == other, shared, _extension(name) == _extension(other), same_length


def _parts(name: str) -> tuple[str, ...]:
    """Return the stem, then the folders from the innermost outwards."""
    folded = unicodedata.normalize("NFKC", name).strip().casefold()
    *folders, last = [part for part in re.split(r"[/\\]", folded) if part not in ("", ".")] or [""]
    return (_CRYOSPARC_ID.sub("", _EXTENSION.sub("", last)), *reversed(folders))


def _extension(name: str) -> str:
    match = _EXTENSION.search(name.casefold())
    return match[0] if match else ""


def _ambiguous(name: str, others: list[str]) -> InputError:
    return InputError(
        f"{name} could mean {others[0]} or {others[1]}. Give enough of its path to tell them apart."
    )
