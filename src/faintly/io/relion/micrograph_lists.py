"""Lists of micrographs from RELION 3.0 to 5, with their pixel sizes and CTF fits."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from faintly.errors import InputError
from faintly.io.relion import star
from faintly.model.micrograph import Ctf, MicrographSource

CTF_COLUMNS = {
    "defocus_u_a": "rlnDefocusU",
    "defocus_v_a": "rlnDefocusV",
    "angle_deg": "rlnDefocusAngle",
    "voltage_kv": "rlnVoltage",
    "cs_mm": "rlnSphericalAberration",
    "amplitude_contrast": "rlnAmplitudeContrast",
    "phase_shift_deg": "rlnPhaseShift",
}
_OTHER_COLUMNS = (
    "rlnMicrographPixelSize",
    "rlnDetectorPixelSize",
    "rlnMagnification",
    "rlnCtfMaxResolution",
    "rlnFinalResolution",
    "rlnOpticsGroup",
)


def read_micrographs_star(path: Path) -> list[MicrographSource]:
    blocks = star.read_star(path)
    block = star.with_optics(blocks, _micrographs(blocks, path), path)
    wanted = [name for name in (*CTF_COLUMNS.values(), *_OTHER_COLUMNS) if name in block]
    columns = {name: star.numbers(block, name, path).tolist() for name in wanted}
    return [
        _source(name, file, {column: values[row] for column, values in columns.items()})
        for row, (name, file) in enumerate(listed_files(path, block["rlnMicrographName"]))
    ]


def listed_files(listing: Path, names: Sequence[str]) -> list[tuple[str, Path]]:
    """Return each name in a list or a STAR file as the disk spells it, with the path to it."""
    root = _project_root(listing, names[0]) if names else Path()
    spelt = (name if name.isascii() else _as_on_disk(root, name) for name in names)
    return [(name, root / name) for name in spelt]


def _as_on_disk(root: Path, name: str) -> str:
    """RELION copies a name's bytes, and an old disk's names may be in Latin-1."""
    older = os.fsdecode(name.encode("cp1252", "replace"))
    return older if not os.path.lexists(root / name) and os.path.lexists(root / older) else name


def _project_root(listing: Path, name: str) -> Path:
    """Find the folder that a file's names start from: here, or one that holds the file."""
    folders = (Path(), listing.parent, *listing.absolute().parents[1:3])
    # The first micrograph may have been deleted, so its folder alone is second best.
    tests = (Path(name), Path(name).parent)
    return next((root for test in tests for root in folders if (root / test).exists()), Path())


def _micrographs(blocks: dict[str, star.Block], path: Path) -> star.Block:
    for block in blocks.values():
        if "rlnCoordinateX" in block or "rlnImageName" in block:
            raise InputError(f"{path}: lists particles. Give a STAR file of micrographs.")
        if "rlnMicrographName" in block:
            return block
        if "rlnMicrographMovieName" in block:
            raise InputError(f"{path}: lists raw movies. Give the motion-corrected micrographs.")
    raise InputError(f"{path}: has no column rlnMicrographName. Give a STAR file of micrographs.")


def _source(name: str, path: Path, row: dict[str, float]) -> MicrographSource:
    row = {column: value for column, value in row.items() if math.isfinite(value)}
    ctf = {field: row[column] for field, column in CTF_COLUMNS.items() if column in row}
    return MicrographSource(
        name=name,
        path=path,
        pixel_size_a=_pixel_size_a(row),
        ctf=Ctf(**{"defocus_v_a": ctf["defocus_u_a"], **ctf}) if "defocus_u_a" in ctf else None,
        # Gctf's name for it is the second.
        ctf_resolution_a=row.get("rlnCtfMaxResolution") or row.get("rlnFinalResolution") or None,
        optics_group=int(row.get("rlnOpticsGroup", 1)),
    )


def _pixel_size_a(row: dict[str, float]) -> float | None:
    if row.get("rlnMicrographPixelSize", 0) > 0:
        return row["rlnMicrographPixelSize"]
    if min(row.get("rlnDetectorPixelSize", 0), row.get("rlnMagnification", 0)) > 0:
        return round(1e4 * row["rlnDetectorPixelSize"] / row["rlnMagnification"], 6)
    return None
