"""Rank a run again from the review's marks, in a way that can be undone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from faintly.batch import Workers
from faintly.model.arrays import FloatArray
from faintly.model.picking import MARK_REACH, PickSettings
from faintly.review.fields import Refusal
from faintly.store.corrections import Action, Log
from faintly.store.pick_run import RANKING_MADE, StoredMarks, summary_of
from faintly.store.record import to_json
from faintly.store.run import Run
from faintly.workflows.resumable import Progress

Recipe = dict[str, Any] | None
"""A ranking's "marks" and "limits", from which it can be made again. None is no ranking."""
MarkRows = Mapping[str, FloatArray]
"""Each micrograph's rows of x, y and verdict."""


def ranking_state(run: Run, log: Log, marks: MarkRows) -> str:
    """Say if the scores owe "none" to the review, are "current", or are "behind" its marks."""
    present, unreviewed = _recipe(run), _unreviewed(run, log)
    if present == unreviewed:
        return "none"
    return "current" if _places(present) == _places(_wanted(run, unreviewed, marks)) else "behind"


def rerank(run: Run, log: Log, marks: MarkRows, progress: Progress) -> Action:
    """Rank from the marks and from any examples given to a command. Return what to record."""
    before, unreviewed = _recipe(run), _unreviewed(run, log)
    wanted = _wanted(run, unreviewed, marks)
    if wanted == before:
        raise Refusal(
            "The scores are already learnt from these marks."
            if marks
            else "Mark some windows as good or bad first."
        )
    _rank(run, wanted, progress)
    examples = unreviewed["marks"] if unreviewed else {}
    return {"action": "rank", "examples": examples, "before": before, "after": _recipe(run)}


def turn_ranking(run: Run, action: Action, *, back: bool, progress: Progress) -> None:
    """Undo or redo a ranking, unless a command has replaced it since."""
    present, wanted = (action[k] for k in (("after", "before") if back else ("before", "after")))
    if _recipe(run) == present:
        _rank(run, wanted, progress)


def _recipe(run: Run) -> Recipe:
    ranking = run.read(RANKING_MADE)
    return to_json({"marks": ranking.marks, "limits": ranking.limits}) if ranking else None


def _unreviewed(run: Run, log: Log) -> Recipe:
    """Follow the review's rankings back to what a command left."""
    recipe = _recipe(run)
    for action in reversed(log.actions):
        if action["action"] == "rank" and _marks(action["after"]) == _marks(recipe):
            recipe = action["before"]
    return recipe


def _marks(recipe: Recipe) -> Any:
    return recipe and recipe["marks"]


def _places(recipe: Recipe) -> set[tuple[Any, ...]]:
    """Return a recipe's marks whatever their order."""
    marks = (_marks(recipe) or {}).items()
    return {(name, k, *at) for name, own in marks for k in ("good", "bad") for at in own[k]}


def _wanted(run: Run, unreviewed: Recipe, marks: MarkRows) -> Recipe:
    """Add the review's marks to a command's examples. Where the two meet, the review's stands."""
    if not marks:
        return unreviewed
    examples, merged = _marks(unreviewed) or {}, {}
    for entry in (entry for entry in run.done if entry.name in marks or entry.name in examples):
        given = examples.get(entry.name, {"good": [], "bad": [], "complete": False})
        rows = marks.get(entry.name, np.empty((0, 3)))
        places, reach_px = rows[:, :2], MARK_REACH * summary_of(entry).diameter_px
        merged[entry.name] = {"complete": given["complete"]}
        for kind, verdict in (("good", 1), ("bad", -1)):
            apart = [p for p in given[kind] if (np.hypot(*(places - p).T) > reach_px).all()]
            merged[entry.name][kind] = [*apart, *places[rows[:, 2] == verdict]]
    unranked = {"threshold": None, "max_picks": run.settings.get("max_picks")}
    return {"marks": to_json(merged), "limits": unreviewed["limits"] if unreviewed else unranked}


def _rank(run: Run, recipe: Recipe, progress: Progress) -> None:
    # The ranker is slow to import, and most reviews never need it.
    from faintly.workflows.rank.stored import forget_ranking, rank_run

    if recipe is None:
        forget_ranking(run)
        return
    marks = {name: StoredMarks(**marked).marks() for name, marked in recipe["marks"].items()}
    limits = PickSettings(**recipe["limits"])
    rank_run(run, marks, settings=limits, workers=Workers(1), progress=progress)
