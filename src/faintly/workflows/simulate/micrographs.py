"""Write simulated micrographs, with what RELION and `faintly evaluate` need beside them."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from faintly.batch import Workers
from faintly.cryo.resampling import resize_centred
from faintly.cryo.simulation.micrographs import Specimen, diameter_in_voxels
from faintly.errors import InputError, UsageError
from faintly.io.atomic import atomic_path, write_text
from faintly.io.images.mrc import write_mrc
from faintly.io.relion.particle_writing import defocus_columns, optics_columns
from faintly.io.relion.star import star_text
from faintly.io.tables.writing import csv_text
from faintly.model.arrays import FloatArray
from faintly.model.length import Length
from faintly.model.micrograph import Ctf
from faintly.store.run import Run
from faintly.workflows.maps.fsc import load_map
from faintly.workflows.resumable import Progress, Result, Slot, process
from faintly.workflows.starting import start_run

_LARGEST_MAP = 128
_TRUTH_COLUMNS = ("x", "y", "rot_deg", "tilt_deg", "psi_deg")


@dataclass(frozen=True)
class _Shot:
    name: str
    index: int
    ice_blobs: int
    carbon: bool
    empty: bool


def sized_particle(
    map_path: Path | None, diameter: Length | None, pixel_size_a: float | None
) -> tuple[FloatArray | None, float, float | None]:
    """Return the volume, its diameter in pixels and the pixel size. A map keeps its true size."""
    volume, true_px = None, 64.0
    if diameter is not None and diameter.low != diameter.high:
        raise UsageError(f"--diameter {diameter} is a range, but all particles have one size.")
    if map_path is not None:
        volume, voxel_a = load_map(map_path, "map")
        try:
            true_px = diameter_in_voxels(volume)
        except InputError as error:
            raise InputError(f"{map_path}: {error}") from None
        if voxel_a and pixel_size_a:
            true_px *= voxel_a / pixel_size_a
        elif voxel_a:
            in_px = diameter is not None and diameter.unit == "px"
            pixel_size_a = voxel_a * true_px / diameter.low if diameter and in_px else voxel_a
        volume = resize_centred(volume, min(len(volume), _LARGEST_MAP))
    return volume, diameter.to_px(pixel_size_a, "A")[0] if diameter else true_px, pixel_size_a


def simulate_micrographs(
    folder: Path,
    specimen: Specimen,
    *,
    count: int,
    empty: int = 0,
    ice_blobs: int = 0,
    carbon_share: float = 0.0,
    overwrite: bool = False,
    workers: Workers,
    progress: Progress,
) -> int:
    """Write `count` micrographs, the last `empty` of them bare. Return the number of particles."""
    if empty > count:
        raise UsageError(f"--empty {empty} is more than the {count} micrographs asked for.")
    with_carbon = np.diff(np.floor(np.arange(count + 1) * carbon_share + 0.5)) > 0
    shots = [
        _Shot(f"micrograph_{i:04}.mrc", i, ice_blobs, bool(with_carbon[i]), i >= count - empty)
        for i in range(count)
    ]
    volume = specimen.volume
    settings = vars(specimen) | {"volume": None if volume is None else f"sum {volume.sum():.6g}"}
    settings = {name: value for name, value in settings.items() if not name.startswith("_")}
    settings |= {"count": count, "pixel_size_a": specimen.pixel_a}
    with start_run(folder, "simulate micrographs", settings, overwrite=overwrite) as run:
        run.claim(name for shot in shots for name in _files(shot))
        work = partial(_write_micrograph, specimen)
        process(run, shots, work, workers=workers, progress=progress, stage="Simulating")
        return _write_tables(run, specimen)


def _files(shot: _Shot) -> tuple[str, str]:
    return shot.name, f"junk/{Path(shot.name).stem}.png"


def _write_micrograph(specimen: Specimen, shot: _Shot, slot: Slot) -> Result:
    made = specimen.micrograph(
        shot.index, ice_blobs=shot.ice_blobs, carbon=shot.carbon, empty=shot.empty
    )
    image_name, mask_name = _files(shot)
    with atomic_path(slot.folder / image_name) as path:
        write_mrc(path, made.pixels, specimen.pixel_a)
    with atomic_path(slot.folder / mask_name) as path:
        Image.fromarray(made.junk).save(path)
    truth = np.column_stack([made.x, made.y, made.angles_deg])
    return Result({"truth": truth}, vars(made.ctf), _files(shot))


def _write_tables(run: Run, specimen: Specimen) -> int:
    if not run.done:
        return 0
    names = [entry.name for entry in run.done]
    truths = [run.arrays(entry)["truth"] for entry in run.done]
    table = {"micrograph": np.repeat(names, [len(truth) for truth in truths])}
    table |= dict(zip(_TRUTH_COLUMNS, np.concatenate(truths).T, strict=True))
    write_text(run.output("truth.csv"), csv_text(table, decimals=dict.fromkeys(_TRUTH_COLUMNS, 2)))

    ctfs = [Ctf(**entry.summary) for entry in run.done]
    optics = {"rlnOpticsGroupName": "opticsGroup1", "rlnOpticsGroup": 1} | optics_columns(ctfs[0])
    optics |= {"rlnMicrographPixelSize": specimen.pixel_a}
    defoci = [defocus_columns(ctf) for ctf in ctfs]
    micrographs = {"rlnMicrographName": names, "rlnOpticsGroup": 1}
    micrographs |= {column: [row[column] for row in defoci] for column in defoci[0]}
    text = star_text({"optics": optics, "micrographs": micrographs})
    write_text(run.output("micrographs.star"), text)
    return len(table["micrograph"])
