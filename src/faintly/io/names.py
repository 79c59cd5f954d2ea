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


def match_names(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name to the known one with the same stem that shares most of its folders.

    Letter case, the extension and the kind of slash matter only to break a tie. Names that match
    nothing are left out.
    """
    by_stem, best = defaultdict(list), {}
    for other in dict.fromkeys(known):
        by_stem[_parts(other)[0]].append(other)
    for name in dict.fromkeys(names):
        likeness = {other: _likeness(name, other) for other in by_stem.get(_parts(name)[0], [])}
        closest = [other for other in likeness if likeness[other] == max(likeness.values())]
        if len(closest) > 1:
            raise _ambiguous(name, closest)
        if closest:
            best[name] = closest[0]
    claims = defaultdict(list)
    for name, other in best.items():
        claims[other].append(name)
    return {name: other for other in claims for name in _rightful(claims[other], other)}


def _rightful(claims: list[str], other: str) -> list[str]:
    """Of several names for one image, keep the closest and any shorter spellings of it."""
    if len(claims) == 1:
        return claims
    most = max(_likeness(name, other) for name in claims)
    closest = [name for name in claims if _likeness(name, other) == most]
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
