"""The numbers on the page of picks: each micrograph's count, the marks, and the histogram."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from faintly.model.arrays import BoolArray, FloatArray
from faintly.report import charts
from faintly.review.fields import Json, listed
from faintly.store.inputs import fingerprint
from faintly.store.pick_run import RANKING, Picks, ranked_picks
from faintly.store.record import Entry
from faintly.workflows.pick.corrections import (
    Corrections,
    computed_cutoff,
    follows_cutoff,
    score_scale,
)
from faintly.workflows.pick.outputs import written_counts
from faintly.workflows.pick.report import evenly_spread

Value = TypeVar("Value")
_SAMPLED, _BINS, _STEPS_PER_BIN = 100, 40, 10
_MOST_COUNTED = 500  # micrographs for one answer, in about 0.2 s. More wait for the files.


class PickCounts:
    """Reads a micrograph's candidates again only once something that they rest on has changed."""

    def __init__(self) -> None:
        self._kept: dict[object, dict[str, tuple[object, Any]]] = {}

    def counts(self, corrections: Corrections, *, files_current: bool) -> dict[str, int]:
        """Return each micrograph's picks as the files give them, but for those not yet known."""
        run, kept = corrections.run, self._kept.setdefault(_count, {})
        states = _states(corrections, run.done, corrections.cutoff)
        known = {name: value for name, (state, value) in kept.items() if states.get(name) == state}
        if len(states) - len(known) <= _MOST_COUNTED:
            return self._each(_count, corrections, run.done, corrections.cutoff)
        if files_current:
            known = {name: count for name, count in written_counts(run).items() if name in states}
            kept.update({name: (states[name], count) for name, count in known.items()})
        return known

    def marks(self, corrections: Corrections) -> dict[str, FloatArray]:
        """Return the marks that show, on micrographs not dropped, as rows of x, y and verdict."""
        marked = [entry for entry in undropped(corrections) if entry.name in corrections.by_name]
        return {k: rows for k, rows in self._each(_marks, corrections, marked).items() if len(rows)}

    def scores(self, corrections: Corrections) -> Json:
        """Return a sample's histogram, and the `totals` that it foretells for each of its edges."""
        usable, computed = undropped(corrections), computed_cutoff(corrections.run)
        sample = self._each(_scores, corrections, evenly_spread(usable, _SAMPLED)).values()
        scores, pickable = (np.hstack([[], *(parts[k] for parts in sample)]) for k in range(2))
        bins = charts.bins(scores if len(scores) else np.array([computed + 1]), _BINS, computed)
        edges = np.linspace(bins[0], bins[-1], (len(bins) - 1) * _STEPS_PER_BIN + 1).round(6)
        above = len(pickable) - np.searchsorted(np.sort(pickable), edges.astype(np.float32))
        return {
            "edges": edges.tolist(),
            "counts": np.histogram(scores.clip(bins[0], bins[-1]), bins)[0].tolist(),
            "steps_per_bin": _STEPS_PER_BIN,
            "totals": listed(above * len(usable) / max(len(sample), 1), 0),
            "computed": computed,
            "cutoff": corrections.cutoff,
            "scale": score_scale(corrections.run),
        }

    def _each(
        self,
        work: Callable[[Corrections, Entry, Picks], Value],
        corrections: Corrections,
        entries: list[Entry],
        cutoff: float | None = None,
    ) -> dict[str, Value]:
        kept, states = self._kept.setdefault(work, {}), _states(corrections, entries, cutoff)
        changed = [e for e in entries if e.name not in kept or kept[e.name][0] != states[e.name]]
        for entry, own in ranked_picks(corrections.run, changed):
            kept[entry.name] = states[entry.name], work(corrections, entry, own)
        return {name: kept[name][1] for name in states}


def undropped(corrections: Corrections) -> list[Entry]:
    """Return the finished micrographs that count."""
    return [entry for entry in corrections.run.done if not corrections.dropped(entry.name)]


def can_be_picked(corrections: Corrections, entry: Entry, own: Picks) -> BoolArray:
    """Tell which rows of `corrections.marked` the lowest cutoff would keep."""
    return replace(corrections, cutoff=-np.inf).marked(entry, own)[0].kept


def _states(corrections: Corrections, entries: list[Entry], cutoff: float | None) -> Json:
    run = corrections.run
    common = score_scale(run), fingerprint(run.folder / RANKING), cutoff, corrections.max_picks
    return {e.name: (common, e.key, corrections.by_name.get(e.name)) for e in entries}


def _count(corrections: Corrections, entry: Entry, own: Picks) -> int:
    return int(corrections.apply(entry, own).kept.sum())


def _marks(corrections: Corrections, entry: Entry, own: Picks) -> FloatArray:
    picks, verdicts = corrections.marked(entry, own)
    return np.column_stack([picks.x, picks.y, verdicts])[verdicts != 0].astype(float).round(2)


def _scores(corrections: Corrections, entry: Entry, own: Picks) -> tuple[FloatArray, FloatArray]:
    """Return the scores to draw, and those of what can be picked. A good mark passes any cutoff."""
    picks, verdicts = corrections.marked(entry, own)
    pickable = np.where(verdicts > 0, np.inf, picks.score)[can_be_picked(corrections, entry, own)]
    return own.score[follows_cutoff(entry, own)], pickable
