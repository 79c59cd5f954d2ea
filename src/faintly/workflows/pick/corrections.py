"""Apply a review's corrections to picks. They go by position, so they outlast a new picking."""

import json
from dataclasses import dataclass

import numpy as np

from faintly.core.peaks import inset_px
from faintly.model.arrays import BoolArray, IntArray
from faintly.model.picking import CUT_BY_EDGE, MARK_REACH, Reason
from faintly.store.corrections import Action, Log, in_view
from faintly.store.pick_run import Picks
from faintly.store.run import Entry, Run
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
        values = [move["value"] for move in moves if move["scale"] == scale]
        limits = run.description.get("ranking", {}).get("limits", run.settings)
        return cls(run, log.by_input(), values[-1] if values else None, limits.get("max_picks"))

    def dropped(self, name: str) -> bool:
        actions = self.by_name.get(name)
        ours = in_view(actions, self.run, self.run.journal[name]) if actions else ()
        says = [a["dropped"] for a in ours if a["action"] == "drop"]
        return bool(says and says[-1])

    def marks(self, entry: Entry) -> list[Action]:
        """Return the marks in force: each replaces any earlier one at its place."""
        reach_px, marks = MARK_REACH * entry.summary["diameter_px"], list[Action]()
        for new in in_view(self.by_name.get(entry.name, ()), self.run, entry):
            if new["action"] == "mark":
                at = complex(new["x"], new["y"])
                marks = [m for m in marks if abs(complex(m["x"], m["y"]) - at) > reach_px]
                marks += [new] * (new["verdict"] != "none")
        return marks

    def unused(self) -> list[str]:
        """Name the corrected micrographs that are no longer in the run, or have another size."""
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
        added = []
        for mark in self.marks(entry):
            away_px = np.hypot(picks.x - mark["x"], picks.y - mark["y"])
            near = away_px <= MARK_REACH * entry.summary["diameter_px"]
            reason[near & (verdicts == 0)] = Reason.REVIEWED
            if near.any() and mark["verdict"] != "added":
                row, good = away_px.argmin(), mark["verdict"] == "good"
                reason[row], verdicts[row] = (Reason.KEPT, 1) if good else (Reason.REVIEWED, -1)
            elif mark["verdict"] != "bad":
                added.append((mark["x"], mark["y"], picks.score.max(initial=1), Reason.KEPT, 1))
        columns = (picks.x, picks.y, picks.score, reason, verdicts)
        x, y, score, reason, verdicts = (
            np.concatenate([column, np.array([row[k] for row in added], column.dtype)])
            for k, column in enumerate(columns)
        )
        return Picks(x, y, score, reason), verdicts

    def _at_cutoff(self, entry: Entry, picks: Picks) -> IntArray:
        reason = picks.reason.copy()
        if self.cutoff is None:
            return reason
        above = picks.score >= np.float32(self.cutoff)
        reason[above & np.isin(reason, _BY_SCORE)] = Reason.EDGE
        reason[above & follows_cutoff(entry, picks)] = Reason.KEPT
        reason[~above & np.isin(reason, (Reason.KEPT, Reason.MAX_PICKS))] = Reason.LOW_SCORE
        if self.max_picks is not None:
            order = np.argsort(-picks.score, kind="stable")
            reason[order[reason[order] == Reason.KEPT][self.max_picks :]] = Reason.MAX_PICKS
        return reason


def follows_cutoff(entry: Entry, picks: Picks) -> BoolArray:
    """Tell which candidates a low enough cutoff would keep: not junk, nor those the edge cuts."""
    inside_px = inset_px(picks.x, picks.y, entry.summary["shape"])
    margin_px = CUT_BY_EDGE * entry.summary["diameter_px"]
    by_score = np.bincount(_BY_SCORE, minlength=len(Reason)).astype(bool)[picks.reason]
    return picks.kept | (by_score & (inside_px >= margin_px))


def score_scale(run: Run) -> str:
    """Name what the scores come from. A cutoff means nothing on another scale."""
    sections = [run.description.get(name) for name in ("settings", "depends_on", "ranking")]
    return digest(json.dumps(sections, sort_keys=True))


def computed_cutoff(run: Run) -> float:
    """Return the cutoff of the ranking or the picker, whichever gave the scores."""
    ranking = run.description.get("ranking")
    given = (ranking["limits"] if ranking else run.settings).get("threshold")
    learnt = (ranking or run.description.get("model", {})).get("threshold", 0.0)
    return learnt if given is None else given
