"""`faintly.pick`: micrographs in, a table of candidates out."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.batch import Workers
from faintly.errors import InputError
from faintly.model.arrays import AnyArray
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings, Reason
from faintly.store.pick_run import Picks, as_stored
from faintly.workflows.evaluate.labels import Positions
from faintly.workflows.pick import pipeline
from faintly.workflows.pick.options import PickOptions, diameter_given
from faintly.workflows.pick.sources import Decoded, Image, held, image_sources


def pick(
    images: Image | Iterable[Image],
    *,
    diameter_px: float | tuple[float, float] | None = None,
    diameter_a: float | tuple[float, float] | None = None,
    pixel_size_a: float | None = None,
    bright: bool = False,
    max_ctf_resolution_a: float | None = None,
    method: str = "auto",
    examples: Positions | None = None,
    examples_complete: bool = False,
    references: AnyArray | str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    max_picks: int | None = None,
    overlap: float | None = None,
    filter_scale: float | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Pick particles in cryo-EM micrographs, as `faintly pick` does, and write nothing.

    Parameters
    ----------
    images
        A (y, x) array, a path, or a list of either. A path is a file, a folder, a glob, a text
        list or a micrographs STAR file.
    diameter_px, diameter_a
        The particle's longest dimension in pixels or in ångströms, or a (low, high) range. With
        neither, it is estimated.
    pixel_size_a
        Ångströms per pixel, in place of the STAR file's or the header's.
    bright
        Whether particles are lighter than the background, as in negative stain.
    max_ctf_resolution_a
        Leave out micrographs whose CTF fit is worse than this many ångströms.
    method
        "auto" learns the particle's views and masks junk. The others are "dog", "doglfc",
        "doglfc-centred", "doglfc-template", "doglfc-affinity" and "template".
    examples
        Good picks: a table with `micrograph`, `x` and `y`, or a file in any coordinate format.
        "auto" learns the particle from them, and other methods' candidates are ranked by them.
    examples_complete
        Whether the examples are all the wanted particles on their micrographs.
    references
        What the particle looks like, for "auto" or "template": (n, size, size) images, a cubic
        map, or a file of either, RELION's class_averages.star included.
    model
        An earlier run's folder or its model.json. It is adapted if it does not suit these images.
    threshold
        The lowest score to keep. For "auto", 0 is the learnt cutoff and 1 a typical particle.
    max_picks
        The most picks to keep in one micrograph.
    overlap
        The share of the diameter by which two picks may overlap, from 0 to 1.
    filter_scale
        The width of the DoG methods' filter, as a share of the particle's radius.
    jobs, executor
        How many processes to start, or a `concurrent.futures` executor to use instead.

    Returns
    -------
    A row for each candidate, best first within each micrograph. The picks are `table[table.kept]`.

    micrograph
        The path as given, or an array's index.
    x, y
        The column and row, in pixels. The centre of the first pixel is (0, 0).
    score, kept, reason
        How well it matches, whether it is a pick, and if not, why.
    view
        The learnt view that matched best, from 1. Only "auto" has views.

    `table.attrs["model"]` says what was learnt, and `table.attrs["doubts"]` why it may be wrong.

    Examples
    --------
    >>> y, x = np.indices((200, 300))
    >>> noise = np.random.default_rng(0).normal(size=x.shape)
    >>> image = noise - 2 * (np.hypot(x - 120, y - 80) < 10)
    >>> table = faintly.pick(image, diameter_px=24, method="doglfc")
    >>> table[table.kept][["x", "y"]].round(-1).to_numpy().tolist()
    [[120.0, 80.0]]
    """
    diameter = diameter_given(diameter_px, diameter_a)
    options = PickOptions(
        PickSettings(method, diameter, bright, threshold, max_picks, overlap, filter_scale),
        pixel_size_a,
        max_ctf_resolution_a,
        references=None if references is None else _path_or_array(references),
        model=None if model is None else Path(str(model)),
        examples=examples,
        examples_complete=examples_complete,
    )
    plan, decoded = pipeline.plan(image_sources(images, pixel_size_a), options), Decoded()
    with Workers(jobs, executor) as workers:
        learnt, found = plan.learn(plan.sources, decoded, workers.threads), dict[str, Candidates]()
        work = partial(_pick, learnt, plan.settings, decoded.for_workers(workers))
        for outcome in workers.map(work, plan.sources):
            if outcome.value is None:
                raise InputError(outcome.error)
            found[plan.sources[outcome.index].name] = outcome.value
    if plan.ranking is not None:
        from faintly.workflows.rank.pipeline import learn_ranking

        found = {name: as_stored(candidates) for name, candidates in found.items()}
        ranking = learn_ranking(plan.sources, lambda source: found[source.name], plan.ranking)
        found = {s.name: ranking.apply(s, found[s.name], options.settings) for s in plan.sources}
    table = candidate_table(plan.sources, [Picks.of(found[s.name]) for s in plan.sources])
    table.attrs = {"model": learnt.summary(), "doubts": list(learnt.doubts)}
    return table


def _pick(
    model: PickModel, settings: PickSettings, decoded: Decoded, source: MicrographSource
) -> Candidates:
    return pipeline.pick_one(source, model, settings, decoded.take(source))


def _path_or_array(given: AnyArray | str | os.PathLike[str]) -> Path | AnyArray:
    return Path(given) if isinstance(given, str | os.PathLike) else np.asarray(given)


def candidate_table(sources: Sequence[MicrographSource], found: Sequence[Picks]) -> pd.DataFrame:
    """Return the rows of picks.csv."""
    names = pd.Index([int(source.name) if held(source) else source.name for source in sources])
    table = pd.DataFrame({"micrograph": names.repeat([len(picks.x) for picks in found])})
    for column in ("x", "y", "score", "kept", "reason", "view"):
        table[column] = np.concatenate([getattr(picks, column) for picks in found])
    table["reason"] = np.array([reason.text for reason in Reason])[table["reason"]]
    table["view"] = (table["view"].astype("Int64") + 1).mask(table["view"] < 0)
    return table
