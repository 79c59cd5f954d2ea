"""The one check of a stored thing's format version."""

from pathlib import Path

from faintly.errors import UsageError


def check_version(path: Path, found: object, newest: int) -> int:
    """Return the version `found` in `path`, if it is one from 1 to `newest`."""
    if isinstance(found, int) and 1 <= found <= newest:
        return found
    raise UsageError(
        f"{path} has format version {found}, and this faintly reads up to version {newest}. "
        "Upgrade faintly."
    )
