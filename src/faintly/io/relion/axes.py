"""The one place where rows are flipped: RELION reads a TIFF from its last row to its first.

Tables and arrays keep the order of the file. STAR files hold what RELION sees.
"""

from pathlib import Path, PurePath

from faintly.model.arrays import AnyArray, FloatArray


def relion_flips(name: str | Path) -> bool:
    return PurePath(name).suffix.lower() in (".tif", ".tiff")


def relion_y(y: FloatArray, name: str | Path, height_px: int) -> FloatArray:
    """Turn y in the file into y in RELION, or back."""
    return height_px - 1 - y if relion_flips(name) else y


def relion_view(pixels: AnyArray, name: str | Path) -> AnyArray:
    """Return a (y, x) image as RELION sees it, without copying."""
    return pixels[::-1] if relion_flips(name) else pixels
