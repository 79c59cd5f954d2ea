"""Apply a review's corrections to picks. They go by position, so they outlast a new picking."""

import json
from dataclasses import dataclass

import numpy as np

from faintly.core.peaks import inset_px
from faintly.model.arrays import BoolArray, IntArray
from faintly.model.picking import CUT_BY_EDGE, MARK_REACH, Reason, limited
from faintly.store.corrections import Action, Log, in_view
from faintly.store.pick_run import NO_VIEW, RANKING_MADE, Limits, Picks, load_model, summary_of
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.store.stems import digest

_BY_SCORE = (Reason.KEPT, Reason.LOW_SCORE, Reason.UNLIKE_EXAMPLES, Reason.MAX_PICKS)


@dataclass(frozen=True)
class Corrections:
    """`cutoff` is the reviewer's, or None where the run's own stands."""

    run: Run
    by_name: dict[str, list[Action]]
    cutoff: float | None
    max_picks: int | None

    @classmethod
    def of(cls, run: Run, log: Log) -> "Corrections":
        moves = [action for action in log.actions if action["action"] == "cutoff"]
        scale = score_scale(run) if moves else None
        cutoff, max_picks = None, given_limits(run).max_picks
        for move in (move for move in moves if move["scale"] == scale):
            cutoff, max_picks = move["value"], move.get("max_picks", max_picks)
            max_picks = given_limits(run).max_picks if cutoff is None else max_picks
        return cls(run, log.by_input(), cutoff, max_picks)

    def _last(self, name: str, action: str, field: str) -> bool | None:
        actions = self.by_name.get(name)
        ours = in_view(actions, self.run, self.run.journal[name]) if actions else []
        return next((a[field] for a in reversed(ours) if a["action"] == action), None)

    def dropped(self, name: str) -> bool:
        return bool(self._last(name, "drop", "dropped"))

    def accepted(self, entry: Entry) -> bool | None:
        """Return the user's own grade, or None where the automatic one stands."""
        return self._last(entry.name, "accept", "accepted")

    def marks(self, entry: Entry) -> list[Action]:
        """Return the marks in force: each replaces any earlier one at its place."""
        reach_px, marks = MARK_REACH * summary_of(entry).diameter_px, list[Action]()
        for new in in_view(self.by_name.get(entry.name, ()), self.run, entry):
            if new["action"] == "mark":
                at = complex(new["x"], new["y"])
                marks = [m for m in marks if abs(complex(m["x"], m["y"]) - at) > reach_px]
                marks += [new] * (new["verdict"] != "none")
        return marks

    def unused(self) -> list[str]:
        """Name the corrected micrographs that are no longer in the run, or are other data."""
        done = {entry.name: entry for entry in self.run.done} if self.by_name else {}
        return [
            name
            for name, actions in self.by_name.items()
            if name not in done or in_view(actions, self.run, done[name]) != actions
        ]

    def apply(self, entry: Entry, picks: Picks) -> Picks:
        if self.cutoff is None and entry.name not in self.by_name:
            return picks
        picks = self.marked(entry, picks)[0]
        if self.dropped(entry.name):
            picks.reason[picks.kept] = Reason.REVIEWED
        return picks

    def marked(self, entry: Entry, picks: Picks) -> tuple[Picks, IntArray]:
        """Apply the cutoff and marks. Return too each row's verdict: 1 good, -1 bad, 0 none."""
        reason, verdicts = self._at_cutoff(entry, picks), np.zeros(len(picks.x), np.int8)
        added, reach_px = [], MARK_REACH * summary_of(entry).diameter_px
        for mark in self.marks(entry):
            away_px = np.hypot(picks.x - mark["x"], picks.y - mark["y"])
            near = away_px <= reach_px
            reason[near & (verdicts == 0)] = Reason.REVIEWED
            if near.any() and mark["verdict"] != "added":
                row, good = away_px.argmin(), mark["verdict"] == "good"
                reason[row], verdicts[row] = (Reason.KEPT, 1) if good else (Reason.REVIEWED, -1)
            elif mark["verdict"] != "bad":
                best = picks.score.max(initial=1)
                added.append((mark["x"], mark["y"], best, Reason.KEPT, NO_VIEW, 1))
        columns = (picks.x, picks.y, picks.score, reason, picks.view, verdicts)
        *rows, verdicts = (
            np.concatenate([column, np.array([row[k] for row in added], column.dtype)])
            for k, column in enumerate(columns)
        )
        return Picks(*rows), verdicts

    def _at_cutoff(self, entry: Entry, picks: Picks) -> IntArray:
        reason = picks.reason.copy()
        if self.cutoff is None:
            return reason
        above = picks.score >= np.float32(self.cutoff)
        reason[above & np.isin(reason, _BY_SCORE)] = Reason.EDGE
        reason[above & follows_cutoff(entry, picks)] = Reason.KEPT
        reason[~above & np.isin(reason, (Reason.KEPT, Reason.MAX_PICKS))] = Reason.LOW_SCORE
        return limited(reason, picks.score, self.max_picks)


def follows_cutoff(entry: Entry, picks: Picks) -> BoolArray:
    """Tell which candidates a low enough cutoff would keep: not junk, nor those the edge cuts."""
    inside_px = inset_px(picks.x, picks.y, summary_of(entry).shape)
    margin_px = CUT_BY_EDGE * summary_of(entry).diameter_px
    by_score = np.bincount(_BY_SCORE, minlength=len(Reason)).astype(bool)[picks.reason]
    return picks.kept | (by_score & (inside_px >= margin_px))


def score_scale(run: Run) -> str:
    """Name what the scores come from. A cutoff means nothing on another scale."""
    parts = [run.settings, run.record.depends_on, run.record.sections.get(RANKING_MADE.name)]
    return digest(json.dumps(parts, sort_keys=True))


def given_limits(run: Run) -> Limits:
    """Return the limits that came with the ranking or the picking, whichever gave the scores."""
    ranking = run.read(RANKING_MADE)
    return ranking.limits if ranking else run.settings_as(Limits)


def computed_cutoff(run: Run) -> float:
    """Return the cutoff of the ranking or the picker, whichever gave the scores."""
    given, learnt = given_limits(run).threshold, run.read(RANKING_MADE) or load_model(run)
    return given if given is not None else learnt.threshold if learnt else 0.0
