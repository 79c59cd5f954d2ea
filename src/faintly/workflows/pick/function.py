"""`faintly.pick`: micrographs in, a table of candidates out."""

import os
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.cryo.picking.shrink import sparse_sample
from faintly.errors import InputError, UsageError
from faintly.io.inputs import micrograph_sources
from faintly.model.arrays import AnyArray
from faintly.model.length import Length
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings, Reason
from faintly.store.pick_model import read_model
from faintly.workflows.pick import pipeline as picking

Image = AnyArray | Micrograph | str | os.PathLike[str]
Task = tuple[MicrographSource, Micrograph | None]


def pick(
    images: Image | Iterable[Image],
    *,
    diameter_px: float | tuple[float, float] | None = None,
    diameter_a: float | tuple[float, float] | None = None,
    pixel_size_a: float | None = None,
    bright: bool = False,
    method: str = "auto",
    references: AnyArray | str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    max_picks: int | None = None,
    overlap: float | None = None,
    filter_scale: float | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Pick particles in micrographs: 2D arrays, files, folders, globs or a STAR file.

    Returns every candidate, best first within each micrograph, with the columns of picks.csv:
    `micrograph` (the path as given, or an array's index), `x`, `y`, `score`, `kept` and `reason`.
    The picks are `table[table.kept]`, and `table.attrs["model"]` says what was learnt.
    """
    diameter = diameter_given(diameter_px, diameter_a)
    settings = PickSettings(method, diameter, bright, threshold, max_picks, overlap, filter_scale)
    picking.check_settings(settings, references=references is not None, model=model is not None)
    tasks = image_tasks(images, pixel_size_a)
    sources, held = [source for source, _ in tasks], dict(tasks)
    decoded = picking.Decoded(lambda source: read_task(source, held[source]))
    if model is None:
        given = Path(references) if isinstance(references, str | os.PathLike) else references
        learnt = picking.learn(sources, settings, given, decoded)
    else:
        learnt = read_model(Path(model))
    limits = settings
    if method == "doglfc-affinity":
        from faintly.workflows.rank.pipeline import learn_ranking, picker_settings

        settings = picker_settings(limits)
    found: dict[MicrographSource, Candidates] = {}
    with Workers(jobs, executor) as workers:
        read = decoded.take if workers.are_this_process else picking.read_source
        for outcome in workers.map(partial(_pick, learnt, settings, read), tasks):
            if outcome.value is None:
                raise InputError(outcome.error)
            found[sources[outcome.index]] = outcome.value
    if method == "doglfc-affinity":
        ranking = learn_ranking(sources, found.__getitem__, {})
        found = {source: ranking.apply(source, found[source], limits) for source in sources}
    table = candidate_table(tasks, [found[source] for source in sources])
    table.attrs["model"] = learnt.summary()
    return table


def diameter_given(
    px: float | tuple[float, float] | None, angstroms: float | tuple[float, float] | None
) -> Length | None:
    if px is not None and angstroms is not None:
        raise UsageError("Give diameter_px or diameter_a, not both.")
    given = angstroms if px is None else px
    if given is None:
        return None
    text = ":".join(f"{end:f}" for end in np.atleast_1d(given))
    return Length.parse(text, bare_unit="A" if px is None else "px")


def image_tasks(images: Image | Iterable[Image], pixel_size_a: float | None) -> list[Task]:
    """Pair each micrograph's source with its pixels, where those were given rather than a path."""
    if isinstance(images, np.ndarray):
        listed = list(images) if images.ndim == 3 else [images]
    else:
        listed = [images] if isinstance(images, Micrograph | str | os.PathLike) else list(images)
    tasks: list[Task] = []
    for index, image in enumerate(listed):
        if isinstance(image, str | os.PathLike):
            sources = micrograph_sources([os.fspath(image)], pixel_size_a=pixel_size_a)
            tasks += [(source, None) for source in sources]
            continue
        given = image if isinstance(image, Micrograph) else Micrograph(np.asarray(image))
        if given.pixels.ndim != 2 or given.pixels.dtype.kind not in "buif":
            raise InputError(
                f"Image {index} must be a 2D array of numbers, not {given.pixels.shape}."
            )
        # The sample is drawn by name, so name arrays by content: their order then does not matter.
        name = Path(str(zlib.crc32(sparse_sample(given.pixels).tobytes())))
        micrograph = Micrograph(given.pixels, pixel_size_a or given.pixel_size_a)
        tasks.append((MicrographSource(str(index), name, micrograph.pixel_size_a), micrograph))
    if not tasks:
        raise UsageError("No micrographs were given.")
    return tasks


def read_task(source: MicrographSource, held: Micrograph | None) -> Micrograph:
    return held or picking.read_source(source)


def _pick(model: PickModel, settings: PickSettings, read: picking.Reader, task: Task) -> Candidates:
    source, held = task
    return picking.pick_one(source, model, settings, lambda source: held or read(source))


def candidate_table(tasks: Sequence[Task], found: Sequence[Candidates]) -> pd.DataFrame:
    names = [source.name if held is None else int(source.name) for source, held in tasks]
    columns = {
        column: np.concatenate([getattr(candidates, column) for candidates in found])
        for column in ("x", "y", "score", "kept", "reason")
    }
    columns["reason"] = np.array([reason.text for reason in Reason])[columns["reason"]]
    table = pd.DataFrame(columns)
    table.insert(0, "micrograph", pd.Index(names).repeat([len(c.x) for c in found]))
    return table
