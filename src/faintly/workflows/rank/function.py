"""`faintly.rank`: candidates and examples in, a table of candidates out."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.cryo.picking.shrink import prepare
from faintly.errors import UsageError
from faintly.model.micrograph import MicrographSource
from faintly.model.picking import Candidates, PickSettings, Reason
from faintly.store.pick_run import Picks, as_stored, load_candidates, load_source
from faintly.store.record import RECORD
from faintly.store.run import Run
from faintly.workflows.evaluate.labels import Positions
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick.function import candidate_table
from faintly.workflows.pick.options import PickOptions, before_ranking, diameter_given
from faintly.workflows.pick.sources import Decoded, Image, image_sources, naming, read_source
from faintly.workflows.rank.pipeline import (
    Loader,
    by_micrograph,
    judge,
    learn_ranking,
    listed_on,
    read_examples,
)

_REASONS = {reason.text: reason for reason in Reason if reason is not Reason.KEPT}


def rank(
    picks: Positions,
    examples: Positions | None = None,
    *,
    complete: bool = False,
    images: Image | Iterable[Image] | None = None,
    diameter_px: float | None = None,
    diameter_a: float | None = None,
    pixel_size_a: float | None = None,
    bright: bool = False,
    threshold: float | None = None,
    max_picks: int | None = None,
) -> pd.DataFrame:
    """Rank candidates by how like some examples they look (AffinityRank), and write nothing.

    Parameters
    ----------
    picks
        A run's folder. Or, with their `images`, the table from `pick`, or another picker's
        coordinates as a table, (n, 2) rows of x and y in pixels, or a file.
    examples
        Good picks, in any of those forms. With none, the best and worst tenth stand in for them.
    complete
        Whether the examples are all the wanted particles on their micrographs.
    images, diameter_px, diameter_a, pixel_size_a, bright
        As for `pick`. A run has its own.
    threshold
        The lowest score to keep, by default 0.5.
    max_picks
        The most picks to keep in one micrograph.

    Returns
    -------
    The columns of `pick`: `micrograph`, `x`, `y`, `score` (from 0 to 1), `kept`, `reason` and
    `view`. `table.attrs["ranking"]` says what it was ranked from.

    Examples
    --------
    >>> y, x = np.indices((240, 240))
    >>> noise = np.random.default_rng(0).normal(size=x.shape)
    >>> image = noise - 2 * (np.hypot(x % 60 - 30, y % 60 - 30) < 10)
    >>> found = faintly.pick(image, diameter_px=24, method="doglfc")
    >>> table = faintly.rank(found, [[30, 30], [90, 30]], images=image, diameter_px=24)
    >>> int(table.kept.sum())
    16
    """
    diameter = diameter_given(diameter_px, diameter_a)
    limits = PickOptions(PickSettings("auto", diameter, bright, threshold, max_picks), pixel_size_a)
    ours = before_ranking(limits.settings)
    if complete and examples is None:
        raise UsageError("`complete` does not apply without `examples`.")
    if images is not None:
        sources, load = _from_positions(picks, image_sources(images, pixel_size_a), ours)
    elif not (isinstance(picks, str | os.PathLike) and (Path(picks) / RECORD).is_file()):
        raise UsageError("Give a run's folder as `picks`, or give their `images` too.")
    elif diameter or pixel_size_a or bright:
        raise UsageError("A run has its own diameter, pixel size and contrast.")
    else:
        sources, load = _from_run(Run.open(Path(picks), "pick"))
    marks = {} if examples is None else read_examples(examples, sources, complete=complete)
    ranking = learn_ranking(sources, load, marks)
    # Only the positions are kept, as a run's small images together may not fit in memory.
    ranked = [Picks.of(ranking.apply(s, load(s), limits.settings)) for s in sources]
    table = candidate_table(sources, ranked)
    table.attrs["ranking"] = ranking.summary()
    return table


def _from_run(run: Run) -> tuple[list[MicrographSource], Loader]:
    if not run.done:
        raise UsageError(f"{run.folder} has no picked micrographs to rank.")
    sources = [load_source(entry, run) for entry in run.done]
    return sources, lambda source: load_candidates(run, run.journal[source.name])


def _from_positions(
    picks: Positions, sources: Sequence[MicrographSource], settings: PickSettings
) -> tuple[list[MicrographSource], Loader]:
    """A table with scores and rejected rows speaks for itself. Bare picks are judged by ours."""
    if isinstance(picks, pd.DataFrame) and {"score", "kept"} <= set(picks) and not picks.kept.all():
        rows = by_micrograph(picks.rename(columns={"kept": "passed"}), sources)
        found = {s.name: _as_scored(s, rows[s.name], settings) for s in sources if s.name in rows}
    else:
        listed, decoded = listed_on(picks, sources), Decoded()
        plan = picking.plan([one.source for one in listed], PickOptions(settings))
        model = plan.learn(plan.sources, decoded)
        judged = (judge(one, model, settings, decoded.take(one.source)) for one in listed)
        found = {one.name: as_stored(each) for one, each in zip(listed, judged, strict=True)}
    return [s for s in sources if s.name in found], lambda source: found[source.name]


def _as_scored(source: MicrographSource, rows: pd.DataFrame, settings: PickSettings) -> Candidates:
    table = rows.sort_values("score", ascending=False, kind="stable")
    x, y, score = table[["x", "y", "score"]].to_numpy(float).T
    if not np.isfinite(score).all():
        raise UsageError(f"{source.name}: some of its picks have no score.")
    if settings.diameter is None:
        raise UsageError("Ranking a table of scores needs `diameter_px` or `diameter_a`.")
    micrograph = read_source(source)
    picking.check_inside(source.name, np.column_stack([x, y]), micrograph.pixels.shape)
    with naming(source.name):
        diameter_px = settings.diameter.middle_px(micrograph.pixel_size_a)
        prepared = prepare(micrograph.pixels, diameter_px=diameter_px, bright=settings.bright)
    why = [_REASONS.get(text, Reason.LOW_SCORE) for text in table.get("reason", [""] * len(x))]
    reason = np.where(table["passed"].astype(bool), Reason.KEPT, why).astype(np.uint8)
    view = table["view"].fillna(0).to_numpy(int) - 1 if "view" in table else None
    return Candidates(x, y, score, reason, diameter_px, prepared.image, prepared.blank, view)
