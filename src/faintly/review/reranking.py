"""Rank a run again from the review's marks, in a way that can be undone."""

from typing import Any

import numpy as np

from faintly.batch import Workers
from faintly.errors import UsageError
from faintly.model.picking import MARK_REACH, PickSettings
from faintly.store.corrections import Action, Log
from faintly.store.run import Run, as_json
from faintly.workflows.pick.corrections import Corrections
from faintly.workflows.rank.stored import as_marks, forget_ranking, rank_run
from faintly.workflows.resumable import Progress

Recipe = dict[str, Any]
"""A ranking's "marks" and "limits", as run.json gives them, from which it can be made again."""


def rerank(run: Run, log: Log, progress: Progress) -> Action:
    """Rank from the marks and from any examples given to a command. Return what to record."""
    before = _recipe(run)
    ours = [a for a in log.actions if a["action"] == "rank" and a["after"] == before]
    examples = ours[-1]["examples"] if ours else before["marks"] if before else {}
    marks = _with_marks(run, examples, Corrections.of(run, log))
    if not marks:
        raise UsageError("Mark some windows as good or bad first.")
    unranked = {"threshold": None, "max_picks": run.settings.get("max_picks")}
    _rank(run, {"marks": marks, "limits": before["limits"] if before else unranked}, progress)
    return {"action": "rank", "examples": examples, "before": before, "after": _recipe(run)}


def turn_ranking(run: Run, action: Action, *, back: bool, progress: Progress) -> None:
    """Undo or redo a ranking, unless a command has replaced it since."""
    present, wanted = (action[k] for k in (("after", "before") if back else ("before", "after")))
    if _recipe(run) != present:
        return
    if wanted is None:
        forget_ranking(run)
    else:
        _rank(run, wanted, progress)


def _recipe(run: Run) -> Recipe | None:
    ranking = run.description.get("ranking")
    return ranking and {"marks": ranking["marks"], "limits": ranking["limits"]}


def _rank(run: Run, recipe: Recipe, progress: Progress) -> None:
    marks = {name: as_marks(**marked) for name, marked in recipe["marks"].items()}
    limits = PickSettings(**recipe["limits"])
    rank_run(run, marks, settings=limits, workers=Workers(1), progress=progress)


def _with_marks(run: Run, examples: dict[str, Any], corrections: Corrections) -> dict[str, Any]:
    """Add the review's marks to the examples. Where the two meet, the review's stands."""
    merged = {}
    for entry in run.done:
        given = examples.get(entry.name, {"good": [], "bad": [], "complete": False})
        marks, reach_px = corrections.marks(entry), MARK_REACH * entry.summary["diameter_px"]
        if not marks and entry.name not in examples:
            continue
        places = np.reshape([(mark["x"], mark["y"]) for mark in marks], (-1, 2))
        bad = np.array([mark["verdict"] == "bad" for mark in marks], bool)
        merged[entry.name] = {"complete": given["complete"]}
        for kind, ours in (("good", places[~bad]), ("bad", places[bad])):
            apart = [p for p in given[kind] if (np.hypot(*(places - p).T) > reach_px).all()]
            merged[entry.name][kind] = [*apart, *ours]
    return as_json(merged)
