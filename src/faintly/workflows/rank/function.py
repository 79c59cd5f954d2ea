"""`faintly.rank`: candidates and examples in, a table of candidates out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.errors import UsageError
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, PickSettings, Reason
from faintly.store.pick_run import load_candidates, load_source
from faintly.store.run import DESCRIPTION, Run
from faintly.workflows.evaluate.labels import Positions
from faintly.workflows.pick import pipeline as picking
from faintly.workflows.pick.function import (
    Image,
    Task,
    candidate_table,
    diameter_given,
    image_tasks,
    read_task,
)
from faintly.workflows.rank.pipeline import (
    Loader,
    by_micrograph,
    check_inside,
    learn_ranking,
    picker_settings,
    read_examples,
)
from faintly.workflows.rank.run import second_opinion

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
    """Rank candidates by AffinityRank from a few `examples`, or self-seeded if there are none.

    `picks` is a run's folder, which is left as it is. Or, with their `images` and a diameter, it is
    the table from `pick`, or another picker's coordinates as a table, an array or a file.
    `complete` says that the examples' micrographs are fully labelled. Returns a table like that of
    `pick`, whose scores run from 0 to 1 with the cutoff at 0.5.
    """
    diameter = diameter_given(diameter_px, diameter_a)
    settings = PickSettings("auto", diameter, bright, threshold, max_picks)
    ours = picker_settings(settings)
    if complete and examples is None:
        raise UsageError("complete does not apply without examples.")
    if images is not None:
        tasks, load = _from_positions(picks, image_tasks(images, pixel_size_a), ours)
    elif not (isinstance(picks, str | os.PathLike) and (Path(picks) / DESCRIPTION).is_file()):
        raise UsageError("Give a run's folder, or give the picks' images too.")
    elif diameter or pixel_size_a or bright:
        raise UsageError("A run has its own diameter, pixel size and contrast.")
    else:
        tasks, load = _from_run(Run.open(Path(picks), "pick"))
    sources = [source for source, _ in tasks]
    marks = {} if examples is None else read_examples(examples, sources, complete=complete)
    ranking = learn_ranking(sources, load, marks)
    # Only the positions are kept, as a run's small images together may not fit in memory.
    tables = [
        candidate_table([task], [ranking.apply(task[0], load(task[0]), settings)]) for task in tasks
    ]
    table = pd.concat(tables, ignore_index=True)
    table.attrs["ranking"] = ranking.summary()
    return table


def _from_run(run: Run) -> tuple[list[Task], Loader]:
    if not run.done:
        raise UsageError(f"{run.folder} has no picked micrographs to rank.")
    tasks: list[Task] = [(load_source(entry, run), None) for entry in run.done]
    return tasks, lambda source: load_candidates(run, run.journal[source.name])


def _from_positions(
    picks: Positions, tasks: Sequence[Task], settings: PickSettings
) -> tuple[list[Task], Loader]:
    """A table with scores and rejected rows speaks for itself. Bare picks are judged by ours."""
    take = _as_judged
    if isinstance(picks, pd.DataFrame) and {"score", "kept"} <= set(picks) and not picks.kept.all():
        picks, take = picks.rename(columns={"kept": "passed"}), _as_scored
    rows = by_micrograph(picks, [source for source, _ in tasks])
    held = {source: pixels for source, pixels in tasks if source.name in rows}
    return list(held.items()), take(rows, held, settings).__getitem__


def _as_judged(
    rows: Mapping[str, pd.DataFrame],
    held: Mapping[MicrographSource, Micrograph | None],
    settings: PickSettings,
) -> dict[MicrographSource, Candidates]:
    decoded = picking.Decoded(lambda source: read_task(source, held[source]))
    model = picking.learn(list(held), settings, decoded=decoded)
    return {
        source: second_opinion(
            source.name,
            rows[source.name][["x", "y"]].to_numpy(float),
            picking.pick_one(source, model, settings, decoded.take),
        )
        for source in held
    }


def _as_scored(
    rows: Mapping[str, pd.DataFrame],
    held: Mapping[MicrographSource, Micrograph | None],
    settings: PickSettings,
) -> dict[MicrographSource, Candidates]:
    found = {}
    for source in held:
        table = rows[source.name].sort_values("score", ascending=False, kind="stable")
        x, y, score = table[["x", "y", "score"]].to_numpy(float).T
        if not np.isfinite(score).all():
            raise UsageError(f"{source.name}: some of its picks have no score.")
        candidates = picking.candidates_at(
            source, x, y, score, settings, lambda source: read_task(source, held[source])
        )
        check_inside(source.name, np.column_stack([x, y]), candidates.image.full_shape)
        why = [_REASONS.get(text, Reason.LOW_SCORE) for text in table.get("reason", [""] * len(x))]
        reason = np.where(table["passed"].astype(bool), Reason.KEPT, why).astype(np.uint8)
        found[source] = replace(candidates, reason=reason)
    return found
