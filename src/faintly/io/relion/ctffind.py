"""CTFFIND 4's and 5's summary files: one fit a micrograph."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from faintly.errors import InputError
from faintly.io import files
from faintly.io.images.units import known_size
from faintly.io.names import match_names
from faintly.io.relion.micrograph_lists import listed_files
from faintly.model.micrograph import Ctf, MicrographSource

_OPENING = b"# output from ctffind"
_OPTICS = ("Pixel size", "acceleration voltage", "spherical aberration", "amplitude contrast")
_SPECTRUM = re.compile(r"_PS(?=\.\w+$)")


def is_ctffind(path: Path) -> bool:
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with files.reading(path, "text"), path.open("rb") as file:
        return _OPENING in file.read(64).lower()


def read_ctffind(path: Path) -> MicrographSource:
    """Return the fit, under the name of the micrograph that it was made from."""
    text = files.read_text(path)
    named = re.search(r"Input file: (.+?) ; Number of micrographs", text)
    rows = [line.split() for line in text.split("\n") if line.strip() and line[0] != "#"]
    if len(rows) > 1:
        raise InputError(f"{path}: fits {len(rows)} frames or tilts, not one micrograph.")
    try:
        pixel_size_a, *optics = (float(re.findall(rf"{name}: *(\S+)", text)[0]) for name in _OPTICS)
        _, u_a, v_a, angle_deg, phase_rad, _, resolution_a = map(float, rows[0][:7])
    except (IndexError, ValueError) as error:
        raise InputError(f"{path}: is CTFFIND's, but is cut short or holds no fit.") from error
    if named is None or not text.endswith("\n") or not math.isfinite(u_a + v_a + sum(optics)):
        raise InputError(f"{path}: is CTFFIND's, but is cut short or holds no fit.")
    # RELION gives CTFFIND a cropped power spectrum, whose pixel size is not the micrograph's.
    name, is_spectrum = _SPECTRUM.subn("", named[1])
    return MicrographSource(
        name=name,
        path=listed_files(path, [name])[0][1],
        pixel_size_a=None if is_spectrum else known_size(pixel_size_a),
        ctf=Ctf(u_a, v_a, angle_deg, *optics, phase_shift_deg=math.degrees(phase_rad)),  # type: ignore[misc]
        ctf_resolution_a=resolution_a or math.inf,  # CTFFIND writes 0 or inf where nothing fits
    )


def with_fits(sources: list[MicrographSource], paths: Iterable[Path]) -> list[MicrographSource]:
    """Give each micrograph its fit. With no micrographs named, the fits name them."""
    fits: dict[str, MicrographSource] = {}
    for path in paths:
        if not path.stem.endswith("_avrot"):
            fit = read_ctffind(path)
            if fits.setdefault(fit.name, fit) != fit:
                raise InputError(f"{path}: is a second, different fit of {fit.name}. Give one.")
    if not sources:
        return list(fits.values())
    matches = match_names((source.name for source in sources), fits)
    if fits and not matches:
        raise InputError(
            f"The CTFFIND files are for {next(iter(fits))} and others, "
            f"none of which is among the micrographs, such as {sources[0].name}."
        )
    return [_fitted(s, fits[matches[s.name]]) if s.name in matches else s for s in sources]


def _fitted(source: MicrographSource, fit: MicrographSource) -> MicrographSource:
    size_a = source.pixel_size_a or fit.pixel_size_a
    return replace(source, ctf=fit.ctf, ctf_resolution_a=fit.ctf_resolution_a, pixel_size_a=size_a)
