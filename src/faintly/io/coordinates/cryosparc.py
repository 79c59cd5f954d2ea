"""Write picks and particles as cryoSPARC's .cs tables, each with the .csg that imports it.

cryoSPARC counts y along the rows of the micrograph file that it holds. Its own motion correction
keeps a TIFF movie's rows in order, whereas RELION's reverses them.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.lib.format import dtype_to_descr, write_array_header_1_0

from faintly.io.atomic import atomic_file, write_text
from faintly.io.relion.axes import relion_flips, relion_y
from faintly.io.relion.particle_writing import Extracted
from faintly.model.arrays import AnyArray, FloatArray, IntArray
from faintly.model.micrograph import Ctf

Claim = Callable[[str], Path]
"""Gives the path at which to write the file of a name."""
Piece = dict[str, Any]
"""Some rows' fields, each one value for all of them or one for each."""

_EXPOSURE_UID = re.compile(r"0\d{20}(?=_)")  # cryoSPARC puts it before the names of its files
_MOVIE = re.compile(rb"""_rlnMicrographMovieName\s+["']?(.+?)["']?\s*\n""")
_CTF_FIELDS = {
    "accel_kv": "voltage_kv",
    "cs_mm": "cs_mm",
    "amp_contrast": "amplitude_contrast",
    "df1_A": "defocus_u_a",
    "df2_A": "defocus_v_a",
    "df_angle_rad": "angle_deg",
    "phase_shift_rad": "phase_shift_deg",
}


@dataclass(frozen=True, eq=False)
class Located:
    """One micrograph's picks, in the rows and columns of its file."""

    name: str
    path: Path
    shape: tuple[int, ...]
    x: FloatArray
    y: FloatArray
    score: FloatArray


def write_picks_cs(claim: Claim, stem: str, micrographs: Sequence[Located]) -> list[str]:
    """Write picks for the micrographs that were picked, and return the files' names.

    Where RELION made those from TIFF movies, cryoSPARC's own would be upside down, so a second
    table is written for them.
    """
    picked = [each for each in micrographs if len(each.x)]
    names = write_cs(claim, stem, [_picks(each, flip=False) for each in picked])
    if any(flips := [reverses_movie(each.path) for each in picked]):
        pieces = [_picks(each, flip=flip) for each, flip in zip(picked, flips, strict=True)]
        names += write_cs(claim, f"{stem}_patch_motion", pieces)
    return names


def reverses_movie(micrograph: Path) -> bool:
    """Tell whether the record that RELION leaves beside a micrograph names a TIFF movie."""
    record = micrograph.with_name(micrograph.stem.removesuffix("_noDW") + ".star")
    if not record.is_file():
        return False
    with record.open("rb") as file:
        movie = _MOVIE.search(file.read(4096))
    return bool(movie and relion_flips(movie[1].decode(errors="replace")))


def write_particles_cs(
    claim: Claim,
    stem: str,
    stacks: Sequence[Extracted],
    shapes: Mapping[str, tuple[int, ...]],
    *,
    box_px: int,
    size_px: int,
) -> list[str]:
    """Write extracted particles, and return the files' names. `shapes` are the micrographs'."""
    pieces = []
    for stack in stacks:
        name, (x, y, score) = stack.source.name, stack.picks.T
        y = relion_y(y, name, shapes[name][0])
        picks = _picks(Located(name, stack.source.path, shapes[name], x, y, score), flip=False)
        pixel_size_a = stack.pixel_size_a and stack.pixel_size_a * box_px / size_px
        images = image_fields([stack.stack], np.zeros(1, int), np.arange(len(x)), size_px)
        pieces.append(picks | images | optics_fields(pixel_size_a, [stack.source.ctf]))
    return write_cs(claim, stem, pieces)


def image_fields(
    stacks: Sequence[str], stack: IntArray, position: IntArray, box_px: int, *, dark: bool = False
) -> Piece:
    """Return the fields that say where each particle's image is."""
    return {
        "uid": np.array([_uid(name) for name in stacks])[stack] + position.astype(np.uint64),
        "blob/path": np.array([_bytes(name) for name in stacks])[stack],
        "blob/idx": position.astype(np.uint32),
        "blob/shape": np.array([[box_px, box_px]], np.uint32),
        "blob/sign": np.float32(1 if dark else -1),
        "blob/import_sig": np.uint64(0),
    }


def optics_fields(pixel_size_a: float | None, ctfs: Sequence[Ctf | None]) -> Piece:
    """Return the pixel size, 1 if it is unknown, and the CTFs if they are known."""
    fields: Piece = {"blob/psize_A": np.float32(pixel_size_a or 1)}
    if ctfs[0] is None:
        return fields
    for field, ours in _CTF_FIELDS.items():
        values = np.array([getattr(ctf, ours) for ctf in ctfs], np.float32)
        fields[f"ctf/{field}"] = np.radians(values) if ours.endswith("_deg") else values
    unrefined = {"shift_A": 2, "tilt_A": 2, "trefoil_A": 2, "tetra_A": 4, "anisomag": 4}
    fields |= {f"ctf/{name}": np.zeros((1, size), np.float32) for name, size in unrefined.items()}
    fields |= {"ctf/type": np.bytes_(b"imported"), "ctf/exp_group_id": np.uint32(0)}
    plain = {"scale": 1, "scale_const": 0, "bfactor": 0}
    return fields | {f"ctf/{name}": np.float32(value) for name, value in plain.items()}


def write_cs(claim: Claim, stem: str, pieces: Sequence[Piece]) -> list[str]:
    """Write the fields that all pieces have, a piece at a time, and return the files' names."""
    nothing = np.zeros(0)
    pieces = pieces or [
        _picks(Located("none", Path(), (1, 1), nothing, nothing, nothing), flip=False)
    ]
    shared = [field for field in pieces[0] if all(field in piece for piece in pieces)]
    widest = {f: max((piece[f] for piece in pieces), key=lambda v: v.itemsize) for f in shared}
    dtype = np.dtype([(field, value.dtype, value.shape[1:]) for field, value in widest.items()])
    count = sum(len(piece["uid"]) for piece in pieces)
    with atomic_file(claim(f"{stem}.cs")) as file:
        header = {"descr": dtype_to_descr(dtype), "fortran_order": False, "shape": (count,)}
        write_array_header_1_0(file, header)
        for piece in pieces:
            rows = np.zeros(len(piece["uid"]), dtype)
            for field in shared:
                rows[field] = piece[field]
            file.write(rows.tobytes())
    slots = dict.fromkeys(field.partition("/")[0] for field in shared[1:])
    source = {"metafile": f">{stem}.cs", "num_items": count}
    group = {
        "group": {"name": "particles", "type": "particle", "title": stem, "description": "faintly"},
        "results": {slot: source | {"type": f"particle.{slot}"} for slot in slots},
    }
    write_text(claim(f"{stem}.csg"), json.dumps(group, indent=2) + "\n")  # JSON is YAML
    return [f"{stem}.cs", f"{stem}.csg"]


def _picks(picks: Located, *, flip: bool) -> Piece:
    height, width = picks.shape
    known = _EXPOSURE_UID.match(PurePath(picks.name).name)
    exposure = np.uint64(int(known[0]) % 2**64) if known else _uid(picks.name)
    y = height - 1 - picks.y if flip else picks.y
    return {
        "uid": _uid(f"picks of {picks.name}") + np.arange(len(y), dtype=np.uint64),
        "location/micrograph_uid": exposure,
        "location/exp_group_id": np.uint32(0),
        "location/micrograph_path": np.bytes_(_bytes(picks.name)),
        "location/micrograph_shape": np.array([picks.shape], np.uint32),
        "location/center_x_frac": (picks.x / width).astype(np.float32),
        "location/center_y_frac": (y / height).astype(np.float32),
        "location/min_dist_A": np.float32(0),
        "pick_stats/ncc_score": picks.score.astype(np.float32),
        "pick_stats/power": np.float32(0),
        "pick_stats/template_idx": np.uint32(0),
        "pick_stats/angle_rad": np.float32(0),
    }


def _uid(name: str) -> AnyArray:
    return np.frombuffer(hashlib.sha256(_bytes(name)).digest(), "<u8")[0]


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
