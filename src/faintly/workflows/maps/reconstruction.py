"""From particles to a map: a check on picks, not a refinement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from faintly.cryo.maps.mapping import LARGEST_MAP_PX, Reference, batches, make_maps
from faintly.cryo.maps.matching import Poses
from faintly.cryo.maps.projection import euler_angles
from faintly.cryo.maps.reconstruction import Maps
from faintly.cryo.maps.symmetry import point_group
from faintly.errors import InputError, UsageError
from faintly.io.atomic import atomic_path, write_text
from faintly.io.images.mrc import write_mrc
from faintly.io.relion.particles import posed_star_text, read_particles
from faintly.model.arrays import AnyArray, FloatArray
from faintly.model.length import Length
from faintly.model.micrograph import Ctf
from faintly.model.particles import (
    SMALLEST_BOX_PX,
    Particles,
    check_pixel_size,
    particles_from_array,
)
from faintly.workflows.maps.fsc import (
    MapLike,
    ShellCorrelation,
    load_map,
    write_correlation,
)
from faintly.workflows.resumable import Progress
from faintly.workflows.starting import single_run

DEFAULT_LOWPASS_A = 30.0
_FEWEST_SHELLS = 4


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A (z, y, x) map, filtered by how well its unfiltered halves agree, and the poses used."""

    map: FloatArray
    half1: FloatArray
    half2: FloatArray
    fsc: ShellCorrelation
    angles_deg: FloatArray
    shifts_px: FloatArray

    @property
    def pixel_size_a(self) -> float | None:
        return self.fsc.pixel_size_a


def reconstruct(
    particles: AnyArray | str | PathLike[str],
    *,
    angles_deg: AnyArray | None = None,
    shifts_px: AnyArray | None = None,
    ctfs: Sequence[Ctf] | None = None,
    pixel_size_a: float | None = None,
    symmetry: str = "C1",
    reference: MapLike | None = None,
    reference_pixel_size_a: float | None = None,
    lowpass: str | float | None = None,
) -> Reconstruction:
    """Make a map and two half maps from particles: a check on the picks, not a refinement.

    Parameters
    ----------
    particles
        A particles.star, or an (n, box, box) array of white particles.
    angles_deg, shifts_px, ctfs
        For an array: (n, 3) rows of RELION's rot, tilt and psi, (n, 2) rows of the x and y that
        centre each particle, and a `faintly.model.micrograph.Ctf` for each.
    pixel_size_a
        Ångströms per pixel, in place of what the files say.
    symmetry
        The point group: "C1", "Cn", "Dn", "T", "O" or "I", as in RELION.
    reference, reference_pixel_size_a
        A (z, y, x) cube or a file, and its voxel size. The poses are then found by matching to it.
    lowpass
        The finest detail used in matching: ångströms (by default 30), or text such as "6px".

    Returns
    -------
    A `Reconstruction`: `map`, `half1` and `half2` as (z, y, x) cubes, their `fsc`, `pixel_size_a`,
    and the `angles_deg` and `shifts_px` that were used.

    Examples
    --------
    >>> ball = np.exp(-((np.indices((24, 24)) - 12) ** 2).sum(axis=0) / 18)
    >>> angles = np.random.default_rng(0).uniform(0, 360, (40, 3))
    >>> volume = faintly.reconstruct([ball] * 40, angles_deg=angles).map
    >>> np.argwhere(volume == volume.max()).tolist()
    [[12, 12, 12]]
    """
    check_pixel_size(pixel_size_a)
    if not isinstance(particles, str | PathLike):
        given = _from_array(particles, angles_deg, shifts_px, ctfs, pixel_size_a)
    elif all(option is None for option in (angles_deg, shifts_px, ctfs)):
        given = read_particles(Path(particles), pixel_size_a)
    else:
        raise UsageError("A STAR file gives its own angles, shifts and CTFs.")
    if reference is not None and (angles_deg is not None or shifts_px is not None):
        raise UsageError("Give poses or a reference to find them from, not both.")
    matched = _reference(given, reference, reference_pixel_size_a, lowpass)
    return _reconstruction(given, *make_maps(given, point_group(symmetry), matched))


def reconstruct_run(
    path: Path,
    folder: Path,
    *,
    pixel_size_a: float | None,
    symmetry: str,
    reference: Path | None,
    reference_pixel_size_a: float | None,
    lowpass: str | None,
    overwrite: bool,
    threads: int,
    progress: Progress,
) -> None:
    """Write map.mrc, half1.mrc, half2.mrc, fsc.csv and fsc.png, and any poses that were found."""
    check_pixel_size(pixel_size_a)
    group, particles = point_group(symmetry), read_particles(path, pixel_size_a)
    matched = _reference(particles, reference, reference_pixel_size_a, lowpass)
    settings: dict[str, Any] = {
        "pixel_size_a": particles.pixel_size_a,
        "symmetry": symmetry.upper(),
        "reference_extent": matched and matched.extent,
        "lowpass_px": matched and particles.box_px / matched.last_shell,
    }
    inputs = [path, reference] if reference else [path]
    with single_run(folder, "reconstruct", settings, inputs, overwrite) as run:
        progress.note(_plan(particles, matched))
        progress.begin("Reconstructing", len(batches(particles)))
        maps = make_maps(particles, group, matched, threads=threads, advance=progress.advance)
        made = _reconstruction(particles, *maps)
        progress.begin("Writing", 0)
        for name, volume in (("map", made.map), ("half1", made.half1), ("half2", made.half2)):
            with atomic_path(run.output(f"{name}.mrc")) as partial:
                write_mrc(partial, volume, made.pixel_size_a)
        if matched:
            text = posed_star_text(path, made.angles_deg, made.shifts_px, particles.pixel_size_a)
            write_text(run.output("poses.star"), text)
        write_correlation(run, made.fsc, "half maps")
    progress.note(f"{made.fsc}\nThe map is {folder / 'map.mrc'}. {_verdict(made, matched)}")


def _plan(particles: Particles, reference: Reference | None) -> str:
    lines = [f"{len(particles.half)} particles of {particles.box_px} px."]
    if particles.ctfs[0] is None:
        lines.append("They have no CTF, so none is corrected.")
    if particles.box_px > LARGEST_MAP_PX:
        lines.append(f"They are shrunk to {LARGEST_MAP_PX} px, the largest map that is made.")
    if reference:
        scale, unit = (particles.pixel_size_a, "Å") if particles.pixel_size_a else (1, "px")
        lowpass = scale * particles.box_px / reference.last_shell
        voxel = scale * particles.box_px * reference.extent / len(reference.volume)
        lines.append(
            f"Poses are matched to the reference, taken to have voxels of {voxel:.4g} {unit} "
            f"and low-passed to {lowpass:.3g} {unit}."
        )
    return " ".join(lines)


def _verdict(made: Reconstruction, reference: Reference | None) -> str:
    resolution_px = made.fsc.resolution_px()
    if reference and made.fsc.size_px / (resolution_px or np.inf) <= reference.last_shell:
        return (
            "It has no detail beyond the reference's low-pass: the particles are too few, "
            "or are not the reference's."
        )
    return "It is a check on the picks, not a refinement."


def _from_array(
    images: AnyArray,
    angles_deg: AnyArray | None,
    shifts_px: AnyArray | None,
    ctfs: Sequence[Ctf] | None,
    pixel_size_a: float | None,
) -> Particles:
    particles = particles_from_array(images, ctfs, pixel_size_a)
    for name, given, width in (("angles_deg", angles_deg, 3), ("shifts_px", shifts_px, 2)):
        if given is not None:
            values, shape = np.asarray(given, float), (len(particles.half), width)
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(f"`{name}` must be finite, and of shape {shape}.")
            particles = replace(particles, **{name: values})  # type: ignore[arg-type]
    return particles


def _reference(
    particles: Particles, given: MapLike | None, voxel_a: float | None, lowpass: str | float | None
) -> Reference | None:
    box_px, pixel_a = particles.box_px, particles.pixel_size_a
    if box_px < SMALLEST_BOX_PX:
        raise InputError(f"{particles.name}: a box of {box_px} px is too small for a map.")
    if given is None:
        if lowpass is not None or voxel_a is not None:
            raise UsageError("`lowpass` and `reference_pixel_size_a` apply only with `reference`.")
        if particles.angles_deg is None:
            raise UsageError(f"{particles.name}: has no poses. Give `reference` to find them.")
        return None
    check_pixel_size(voxel_a)
    volume, header_a = load_map(given, "reference")
    if (voxel_a := voxel_a or header_a) and pixel_a:
        extent = len(volume) * voxel_a / (box_px * pixel_a)
    elif abs(len(volume) - box_px) <= 1:  # made from such particles, so it has their sampling
        extent = len(volume) / box_px
    else:
        raise UsageError(
            f"The reference's box is {len(volume)} and the particles' {box_px}, so both pixel "
            f"sizes are needed. Give `{'reference_' * bool(pixel_a)}pixel_size_a`."
        )
    if not 0.25 <= extent <= 4:
        raise UsageError(
            f"The reference's box is {extent:.2g} times as wide as the particles'. "
            "Check both pixel sizes."
        )
    if len(volume) / extent < 2 * _FEWEST_SHELLS:
        raise InputError(
            f"The reference has only {len(volume) / extent:.2g} voxels across the particles' box, "
            "which is too coarse to match."
        )
    return Reference(volume, extent, _last_shell(box_px, pixel_a, lowpass))


def _last_shell(box_px: int, pixel_size_a: float | None, lowpass: str | float | None) -> float:
    if lowpass is None:
        usual = box_px * pixel_size_a / DEFAULT_LOWPASS_A if pixel_size_a else 10
        return max(_FEWEST_SHELLS, min(max(usual, 6), box_px / 4))
    length = Length.parse(str(lowpass), bare_unit="A")
    shell = box_px / length.to_px(pixel_size_a, "A")[0]
    if length.low != length.high or not _FEWEST_SHELLS <= shell <= box_px / 2:
        scale, unit = (pixel_size_a, "A") if pixel_size_a else (1, "px")
        raise UsageError(
            f"`lowpass` must be one length from {2 * scale:.3g}{unit} to "
            f"{box_px * scale / _FEWEST_SHELLS:.3g}{unit} for these particles, not {length}."
        )
    return shell


def _reconstruction(particles: Particles, maps: Maps, poses: Poses) -> Reconstruction:
    size_px, pixel_size_a = len(maps.full), particles.pixel_size_a
    voxel_size_a = pixel_size_a and pixel_size_a * particles.box_px / size_px
    curve = ShellCorrelation(maps.fsc, size_px, voxel_size_a)
    angles_deg, shifts_px = euler_angles(poses.rotations), poses.shifts_boxes * particles.box_px
    return Reconstruction(maps.full, maps.half1, maps.half2, curve, angles_deg, shifts_px)
