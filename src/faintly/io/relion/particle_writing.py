"""Write particles.star as RELION's extraction does, a micrograph at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faintly.errors import InputError
from faintly.io.relion.micrograph_lists import CTF_COLUMNS
from faintly.io.relion.particles import OPTICS_FIELDS
from faintly.io.relion.star import read_star, star_text
from faintly.model.arrays import FloatArray
from faintly.model.micrograph import Ctf, MicrographSource

Row = dict[str, Any]

_DECIMALS = {"rlnCoordinateX": 2, "rlnCoordinateY": 2, "rlnAutopickFigureOfMerit": 4}


@dataclass(frozen=True, eq=False)
class Extracted:
    """One micrograph's stack, and a row of x, y and score for each image in it."""

    source: MicrographSource
    stack: str
    pixel_size_a: float | None
    picks: FloatArray


def optics_columns(ctf: Ctf) -> dict[str, float]:
    """Return the part of a CTF that RELION keeps with the optics group."""
    return {CTF_COLUMNS[field]: getattr(ctf, field) for field in OPTICS_FIELDS}


def defocus_columns(ctf: Ctf) -> dict[str, float]:
    """Return the part of a CTF that RELION keeps with each micrograph or particle."""
    fields = (field for field in CTF_COLUMNS if field not in OPTICS_FIELDS)
    return {CTF_COLUMNS[field]: getattr(ctf, field) for field in fields}


def listed_optics(listing: Path) -> dict[str, Row]:
    """Return each optics group of a micrographs STAR file, if that is still there."""
    optics = read_star(listing).get("optics", {}) if listing.is_file() else {}
    rows = [dict(zip(optics, row, strict=True)) for row in zip(*optics.values(), strict=True)]
    return {row.get("rlnOpticsGroup", "1"): row for row in rows}


def particles_star_parts(
    stacks: Sequence[Extracted], listed: Mapping[str, Row], *, box_px: int, size_px: int
) -> Iterator[str]:
    """Yield the file's text in pieces, so that millions of particles need little memory."""
    with_ctf = [stack for stack in stacks if stack.source.ctf]
    if 0 < len(with_ctf) < len(stacks):
        name = next(stack.source.name for stack in stacks if not stack.source.ctf)
        raise InputError(f"{name}: has no CTF, as the others do. Pick the two kinds apart.")
    groups, numbers = _optics_groups(stacks, listed, box_px, size_px)
    shared = [column for column in groups[0] if all(column in group for group in groups)]
    yield star_text({"optics": {column: [group[column] for group in groups] for column in shared}})
    fitted = all(stack.source.ctf_resolution_a for stack in stacks)
    heading = ""
    for stack, number in zip(stacks, numbers, strict=True):
        columns = _particle_columns(stack, number, fitted)
        if not heading:
            yield (heading := star_text({"particles": {name: [] for name in columns}})[:-1])
        yield star_text({"particles": columns}, decimals=_DECIMALS)[len(heading) : -1]


def _optics_groups(
    stacks: Sequence[Extracted], listed: Mapping[str, Row], box_px: int, size_px: int
) -> tuple[list[Row], list[int]]:
    """Return the groups, numbered from 1 in their old order, and each stack's number."""
    keys: list[tuple[Any, ...]] = [
        (
            s.source.optics_group,
            s.pixel_size_a or 0.0,
            *optics_columns(s.source.ctf or Ctf(0, 0)).items(),
        )
        for s in stacks
    ]
    number_of = {key: number for number, key in enumerate(sorted(set(keys)), 1)}
    groups: list[Row] = []
    for (old_number, pixel_size_a, *microscope), number in number_of.items():
        # RELION refuses a table with no voltage. With no defocus, the usual values go unused.
        row: Row = dict(microscope) | listed.get(str(old_number), {})
        name = row.get("rlnOpticsGroupName", f"opticsGroup{number}")
        taken = any(name == group["rlnOpticsGroupName"] for group in groups)
        row |= {"rlnOpticsGroupName": f"{name}_{number}" if taken else name}
        row |= {"rlnOpticsGroup": number, "rlnImageSize": size_px, "rlnImageDimensionality": 2}
        row.pop("rlnMicrographPixelSize", None)
        if pixel_size_a:
            row["rlnImagePixelSize"] = pixel_size_a * box_px / size_px
        groups.append(row)
    return groups, [number_of[key] for key in keys]


def _particle_columns(stack: Extracted, group: int, fitted: bool) -> Row:
    source = stack.source
    columns: Row = dict(zip(_DECIMALS, stack.picks.T, strict=True))
    columns["rlnImageName"] = [f"{n + 1:06}@{stack.stack}" for n in range(len(stack.picks))]
    columns |= {"rlnMicrographName": source.name, "rlnOpticsGroup": group}
    columns |= defocus_columns(source.ctf) if source.ctf else {}
    return columns | ({"rlnCtfMaxResolution": source.ctf_resolution_a} if fitted else {})
