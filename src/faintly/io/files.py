"""What every reader shares: finding the file, and saying in one line why it cannot be read."""

import importlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from faintly.errors import FaintlyError, InputError
from faintly.io import limits

COMPRESSED = (".gz", ".bz2")
TIFF = (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm")
MRC = (".mrc", ".mrcs", ".map", ".st", ".ali", ".rec")
PICTURE = (".png", ".jpg", ".jpeg")
SPIDER = (".spi", ".spider", ".xmp")
DM = (".dm3", ".dm4")
MICROSCOPE = (".nd2", ".czi", ".lif", ".zarr")
VIDEO = (".avi", ".mp4", ".mov")
IMAGE = (*TIFF, *MRC, *PICTURE, *SPIDER, *DM, *MICROSCOPE, *VIDEO)


def suffix(path: Path) -> str:
    """Return the extension in lower case, looking past that of any compression."""
    last = path.suffix.lower()
    return path.with_suffix("").suffix.lower() if last in COMPRESSED else last


def image_stem(path: Path) -> str:
    """Return a name without the extensions of an image and of its compression."""
    if suffix(path) not in IMAGE:
        return path.name
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.stem


def natural_key(path: Path | str) -> list[int | str]:
    """Sort t2 before t10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(parts)]


def visible_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """List a folder in natural order, without hidden files such as the `._` twins of macOS."""
    wanted = (p for p in folder.iterdir() if suffix(p) in suffixes and not p.name.startswith("."))
    return sorted(wanted, key=lambda path: (natural_key(path.name), path.name))


def subfolders(folder: Path) -> list[Path]:
    """List the folders in a folder in natural order, without hidden ones and runs' results."""
    with os.scandir(folder) as entries:
        inner = [folder / e.name for e in entries if e.is_dir() and not e.name.startswith(".")]
    readable = (path for path in inner if os.access(path, os.R_OK | os.X_OK))
    return sorted((path for path in readable if not _holds_results(path)), key=natural_key)


def _holds_results(folder: Path) -> bool:
    """A simulation is a run too, but its images are inputs."""
    record = folder / "run.json"
    return record.is_file() and b'"command": "simulate' not in record.read_bytes()


def check_file(path: Path, *, allow_empty: bool = False) -> int:
    """Return a file's size in bytes, or say why it is not a file to read."""
    if not path.is_file():
        cause = "is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else cause}.")
    size = path.stat().st_size
    if size == 0 and not allow_empty:
        raise InputError(f"{path}: the file is empty.")
    return size


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report a library's failure as bad input: given a damaged file, they raise nearly anything."""
    try:
        yield
    except FaintlyError:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: permission denied.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(
            f"{path}: cannot be read as {kind}; it may be damaged or cut short ({cause})."
        ) from error


def read_text(path: Path) -> str:
    """Read a file that a person may have saved from an editor or a spreadsheet."""
    from ftfy import guess_bytes

    limits.check_count(path, check_file(path, allow_empty=True), limits.MAX_TABLE_BYTES, "bytes")
    with reading(path, "text"):
        text, _ = guess_bytes(path.read_bytes())
    if "\0" in text:
        raise InputError(f"{path}: is not plain text. Save it as text or CSV, in UTF-8.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def import_extra(module: str, extra: str, path: Path) -> ModuleType:
    """Import an optional reader, or give the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{path}: this format needs an extra. Install it with: pip install "faintly[{extra}]"'
        ) from error
