"""A classify run's files, made from what is stored and from the user's choices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintly.errors import UsageError
from faintly.io.atomic import atomic_file, atomic_path, write_bytes, write_text
from faintly.io.coordinates import cryosparc
from faintly.io.images.mrc import write_mrc
from faintly.io.relion import particles as relion
from faintly.io.relion import star
from faintly.io.relion.classes import class_averages_text, classified_star_parts
from faintly.io.tables.writing import csv_text
from faintly.model.arrays import BoolArray
from faintly.model.classes import Classes
from faintly.report.classes import classes_page
from faintly.report.page import REPORT
from faintly.store.classes import TABLE, Stored, load_classes
from faintly.store.corrections import Action, read_log
from faintly.store.run import Run

AVERAGES, SELECTED = "classes.mrcs", "selected.star"


def final_classes(run: Run) -> Classes:
    """Return the classes, with the user's choices."""
    return _chosen(run, load_classes(run))


def choice(run: Run, *, keep: Sequence[int] = (), reject: Sequence[int] = ()) -> Action:
    """Return the correction that keeps and rejects classes, which are numbered from 1."""
    summary = load_classes(run).summary
    for number in (*keep, *reject):
        if type(number) is not int or not 1 <= number <= len(summary.reasons):
            raise UsageError(f"There is no class {number}: they are 1 to {len(summary.reasons)}.")
    if both := set(keep) & set(reject):
        raise UsageError(f"Class {min(both)} cannot be both kept and rejected.")
    numbers = {"keep": sorted(set(keep)), "reject": sorted(set(reject))}
    return {"action": "choose_classes", "classes": summary.key, **numbers}


def _chosen(run: Run, stored: Stored) -> Classes:
    kept = stored.classes.kept.copy()
    for action in read_log(run).actions:
        # Once the particles are classified otherwise, the numbers mean other classes.
        if action["action"] == "choose_classes" and action["classes"] == stored.summary.key:
            kept[np.array(action["keep"], int) - 1] = True
            kept[np.array(action["reject"], int) - 1] = False
    return replace(stored.classes, kept=kept)


def write_outputs(run: Run) -> None:
    """Write the averages, the tables and the report."""
    stored = load_classes(run)
    classes = _chosen(run, stored)
    with atomic_path(run.output(AVERAGES)) as path:
        write_mrc(path, classes.averages, classes.pixel_size_a, stack=True)
    write_text(run.output("classes.csv"), csv_text(classes.columns()))
    stack = (Path(stored.summary.folder) / AVERAGES).as_posix()
    write_text(run.output("class_averages.star"), class_averages_text(classes, stack))
    files = _write_particles(run, stored, classes.kept[stored.alignment.member_of])
    files = [AVERAGES, "classes.csv", "class_averages.star", *files]
    write_bytes(run.output(REPORT), classes_page(run.folder.name, classes, run.settings, files))


def _write_particles(run: Run, stored: Stored, selected: BoolArray) -> list[str]:
    table, summary = run.folder / TABLE, stored.summary
    blocks = star.read_star(table)
    name = relion.particle_block(blocks, table)
    rows = np.flatnonzero(selected)
    for file, some in (("particles.star", None), (SELECTED, rows)):
        parts = classified_star_parts(blocks, name, stored.alignment, summary.pixel_size_a, some)
        with atomic_file(run.output(file)) as out:
            out.writelines(text.encode(errors="surrogateescape") for text in parts)
    block = star.with_optics(blocks, blocks[name], table)
    stacks, stack, position = relion.image_places(block["rlnImageName"], table)
    fields = cryosparc.image_fields(
        stacks, stack[rows], position[rows], summary.box_px, dark=summary.dark
    )
    ctfs = relion.ctfs_of(block, table)
    fields |= cryosparc.optics_fields(
        summary.pixel_size_a, [ctfs[r] for r in rows.tolist()] or ctfs[:1]
    )
    files = ["particles.star", SELECTED, *cryosparc.write_cs(run.output, "selected", [fields])]
    return files if stored.places is None else files + _write_picks(run, stored, block, selected)


def _write_picks(run: Run, stored: Stored, block: star.Block, selected: BoolArray) -> list[str]:
    assert stored.places is not None
    x, y, height, width = stored.places.T
    names = block["rlnMicrographName"]
    score = star.numbers(block, "rlnAutopickFigureOfMerit", TABLE)
    columns: dict[str, Any] = {"micrograph": names, "x": x, "y": y, "score": score}
    columns |= {"kept": selected, "class_number": stored.alignment.member_of + 1}
    write_text(run.output("picks.csv"), csv_text(columns, decimals={"x": 2, "y": 2}))
    located = [
        cryosparc.Located(
            name, run.project / name, (height[r[0]], width[r[0]]), x[r], y[r], score[r]
        )
        for name, r in _rows_by_name(names, np.flatnonzero(selected).tolist()).items()
    ]
    return ["picks.csv", *cryosparc.write_picks_cs(run.output, "picks", located)]


def _rows_by_name(names: Sequence[str], rows: Iterable[int]) -> Mapping[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for row in rows:
        grouped.setdefault(names[row], []).append(row)
    return grouped
