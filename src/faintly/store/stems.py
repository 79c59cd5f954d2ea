"""Where in a run's folder the files made from one input go."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

_RELION_JOB = re.compile(r"^.*?[^/]+/job\d{3,}/")
_FORBIDDEN = re.compile(r'[<>:"|?*\x00-\x1f]')
_LONGEST_PART_BYTES = 200
# Its coordinates would be coords_suffix_autopick.star, which RELION 3.1 has another use for.
_RESERVED = {"coords_suffix"}


def assign_stems(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Give each input a relative path of its own, with no extension, that stays inside the run.

    This is where RELION looks: the input's path, less any `JobType/jobNNN/`. Inputs that would
    share a stem, also on a disk that ignores case, are told apart by a hash of their name.
    """
    used = {stem.casefold() for stem in taken} | _RESERVED
    stems = {}
    for name in sorted(names):
        stem = _plain_stem(name)
        if stem.casefold() in used:
            stem += "-" + digest(name)[:8]
        used.add(stem.casefold())
        stems[name] = stem
    return stems


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:20]


def _plain_stem(name: str) -> str:
    path = _RELION_JOB.sub("", PureWindowsPath(name).as_posix())
    path = re.sub(r"(?<=[^/.])\.[^\W\d]\w*(\.gz|\.bz2)?$", "", path)
    parts = [_safe_part(part) for part in path.split("/") if part not in ("", ".")]
    return "/".join(parts) or "input"


def _safe_part(part: str) -> str:
    part = "__" if part == ".." else _FORBIDDEN.sub("_", part)
    too_long = len(part.encode(errors="surrogateescape")) > _LONGEST_PART_BYTES
    return f"{part[:40]}-{digest(part)[:8]}" if too_long else part
