"""The review of a pick run: what its page is shown, and the corrections that it may make."""

import math

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.errors import as_flags
from faintly.io.images.micrographs import read_micrograph
from faintly.model.arrays import AnyArray
from faintly.model.grading import MEASURE_TITLES
from faintly.model.picking import MARK_REACH, Reason
from faintly.report import pictures
from faintly.review.fields import Fields, Json, Picture, Refusal, Resources, listed, numbers, one_of
from faintly.review.gallery import ORDERS, gallery
from faintly.review.pick_counts import PickCounts, can_be_picked
from faintly.review.pick_rows import pick_rows, uncorrected_rows
from faintly.review.reranking import ranking_state, rerank, turn_ranking
from faintly.review.reviewed_run import ReviewedRun, key_of
from faintly.store.corrections import Action, Log, about
from faintly.store.inputs import locate
from faintly.store.pick_run import (
    RANKING,
    is_bright,
    load_candidates,
    load_model,
    ranked_picks,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections, score_scale
from faintly.workflows.pick.outputs import write_outputs
from faintly.workflows.resumable import Progress

_ORIGINAL_PX = 2048


class PickView:
    """See `session.View`."""

    page = "picking"
    watched: tuple[str, ...] = (RANKING, "report.html")

    def __init__(self, reviewed: ReviewedRun) -> None:
        self._reviewed, self._counts, self._last_step = reviewed, PickCounts(), -1
        self.resources: Resources = {
            "details": self._details,
            "copy": self._copy,
            "original": self._original,
            "gallery": self._gallery,
        }

    def overview(self, *, files_current: bool) -> tuple[list[Json], Json]:
        run, log = self._reviewed.now()
        corrections = Corrections.of(run, log)
        counts = self._counts.counts(corrections, files_current=files_current)
        marks, scores = self._counts.marks(corrections), self._counts.scores(corrections)
        rows = pick_rows(corrections, counts)
        dropped = [row["key"] for row in rows if row.get("dropped")]
        return rows, {
            "picks": sum(counts.values()) if len(counts) == len(run.done) else None,
            "scores": scores | {"set_aside": _cutoff_set_aside(log, corrections)},
            "marks": [
                {"key": key_of(name), "x": x, "y": y, "verdict": verdict}
                for name, marked in marks.items()
                for x, y, verdict in marked.tolist()
            ],
            "measure_titles": list(MEASURE_TITLES.values()),
            "doubts": as_flags("; ".join(model.doubts if (model := load_model(run)) else ())),
            "ranking": ranking_state(run, log, marks),
            "gallery_basis": key_of(str([scores["scale"], scores["cutoff"], dropped])),
        }

    def _details(self, asked: Fields) -> Json:
        entry, corrections = self._reviewed.entry(asked.get("key")), self._corrections()
        [(_, own)] = ranked_picks(corrections.run, [entry])
        picks, verdicts = corrections.marked(entry, own)
        follows = can_be_picked(corrections, entry, own) & (verdicts == 0)
        stored, source = load_candidates(corrections.run, entry), summary_of(entry).source
        return {
            "key": key_of(entry.name),
            **{name: listed(getattr(picks, name), 2) for name in "xy"},
            "score": listed(picks.score, 6),
            "reason": picks.reason.tolist(),
            "reasons": [reason.text for reason in Reason],
            "verdict": verdicts.tolist(),
            "follows": follows.astype(int).tolist(),
            "dropped": corrections.dropped(entry.name),
            "shape": summary_of(entry).shape,
            "diameter_px": stored.diameter_px,
            "step_px": stored.image.step_px,
            "original_step_px": _original_step_px(entry),
            "pixel_size_a": source.pixel_size_a,
            "defocus_a": source.ctf and source.ctf.defocus_a,
            "junk": pictures.junk_uri(stored.junk) if stored.junk.any() else None,
        }

    def _copy(self, asked: Fields) -> Picture:
        run, _ = self._reviewed.now()
        pixels = load_candidates(run, self._reviewed.entry(asked.get("key"))).image.pixels
        return Picture(pictures.encoded(_balanced(pixels if is_bright(run) else -pixels)), "png")

    def _original(self, asked: Fields) -> Picture:
        """Return the micrograph itself, which has finer detail than the stored copy."""
        (run, _), entry = self._reviewed.now(), self._reviewed.entry(asked.get("key"))
        pixels = read_micrograph(locate(run, entry)[0]).pixels
        levels = _balanced(sum_blocks(pixels, _original_step_px(entry)))
        return Picture(pictures.encoded(levels, "jpeg"), "jpeg")

    def _gallery(self, asked: Fields) -> Json:
        start = max(int(numbers(asked, "start")), 0)
        return gallery(self._corrections(), one_of(asked, "order", *ORDERS), start)

    def record(self, asked: Fields, progress: Progress) -> Json:
        kind = one_of(asked, "action", "mark", "drop", "accept", "cutoff", "rank")
        run, log = self._reviewed.now()
        if kind == "rank":
            with self._reviewed.editing() as run:
                marks = self._counts.marks(Corrections.of(run, log))
                log.add(rerank(run, log, marks, progress))
        elif kind == "cutoff":
            self._move_cutoff(run, log, asked)
        else:
            entry = self._reviewed.entry(asked.get("key"))
            if kind == "drop":
                said = {"dropped": bool(one_of(asked, "dropped", True, False))}
            elif (corrections := Corrections.of(run, log)).dropped(entry.name):
                raise Refusal("The micrograph is dropped. Restore it first.")
            else:
                said = (_mark if kind == "mark" else _grade)(corrections, entry, asked)
            log.add({"action": kind, **about(run, entry), **said})
        return {}

    def _move_cutoff(self, run: Run, log: Log, asked: Fields) -> None:
        value = None if asked.get("value") is None else float(numbers(asked, "value"))
        if asked.get("scale", scale := score_scale(run)) != scale:
            raise Refusal("The run has other scores now. Set the cutoff on these.")
        # Each step of an arrow key replaces the one before, so that one undo takes them all back.
        if asked.get("step") and self._last_step == log.lines:
            log.add({"action": "undo"})
        log.add({"action": "cutoff", "value": value, "scale": scale})
        self._last_step = log.lines if asked.get("step") else -1

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None:
        if action["action"] == "rank":
            with self._reviewed.editing() as run:
                turn_ranking(run, action, back=back, progress=progress)

    def write(self, run: Run, progress: Progress) -> None:
        write_outputs(run)

    def _corrections(self) -> Corrections:
        return Corrections.of(*self._reviewed.now())


def _grade(corrections: Corrections, entry: Entry, asked: Fields) -> Action:
    """Asking for what the automatic grade says gives that grade back."""
    accepted = bool(one_of(asked, "accepted", True, False))
    automatic = uncorrected_rows(corrections.run)[entry.name]["accepted"]
    return {"accepted": None if accepted == automatic else accepted}


def _mark(corrections: Corrections, entry: Entry, asked: Fields) -> Action:
    """Return a mark's fields. None is recorded that the page would not show."""
    x, y = (float(numbers(asked, axis)) for axis in "xy")
    height, width = summary_of(entry).shape
    verdict = one_of(asked, "verdict", "good", "bad", "added", "none")
    if not (-0.5 <= x < width and -0.5 <= y < height):
        raise Refusal("That place is outside the micrograph.")
    if verdict in ("good", "bad"):
        [(_, own)] = ranked_picks(corrections.run, [entry])
        picks, _ = corrections.marked(entry, own)
        away_px = np.hypot(picks.x - x, picks.y - y)
        if not (away_px <= MARK_REACH * summary_of(entry).diameter_px).any():
            raise Refusal("There is no candidate at that place.")
        if away_px.argmin() >= len(own.x):  # an added pick, which is good or gone
            verdict = "added" if verdict == "good" else "none"
    return {"x": round(x, 2), "y": round(y, 2), "verdict": verdict}


def _cutoff_set_aside(log: Log, corrections: Corrections) -> float | None:
    """Return the user's latest cutoff, if new scores have put it out of force."""
    moves = [action for action in log.actions if action["action"] == "cutoff"]
    return moves[-1]["value"] if moves and corrections.cutoff is None else None


def _original_step_px(entry: Entry) -> int:
    return math.ceil(max(summary_of(entry).shape) / _ORIGINAL_PX)


def _balanced(pixels: AnyArray) -> AnyArray:
    """Return bytes that reach well beyond the noise, as the page sets the contrast itself."""
    low, high = pictures.display_range(pixels, 0.1, 0.9)
    return pictures.greys(pixels, low - 1.2 * (high - low), high + 1.2 * (high - low))
