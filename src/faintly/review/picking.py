"""The review of a pick run: what its page is shown, and the corrections that it may make."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from faintly.core.fourier import sum_blocks
from faintly.errors import InputError
from faintly.io.images.micrographs import read_micrograph
from faintly.model.arrays import AnyArray
from faintly.model.picking import Reason
from faintly.report import charts, pictures
from faintly.review.desk import Desk, listed, numbers, one_of
from faintly.review.gallery import ORDERS, gallery, is_bright
from faintly.store.corrections import Action, about
from faintly.store.pick_run import load_candidates, load_source, ranked_picks
from faintly.store.run import Entry, Run
from faintly.workflows.pick.corrections import (
    Corrections,
    computed_cutoff,
    follows_cutoff,
    score_scale,
)
from faintly.workflows.pick.outputs import table_order, write_outputs, written_counts
from faintly.workflows.pick.report import evenly_spread
from faintly.workflows.resumable import Progress

_SAMPLED, _BINS, _STEPS_PER_BIN = 100, 40, 10
_ORIGINAL_PX = 2048


class PickView:
    page = "picking.html"

    def __init__(self, desk: Desk) -> None:
        self.desk, self._counts = desk, dict[str, int]()

    def _now(self) -> tuple[Run, Corrections]:
        run = self.desk.run
        return run, Corrections.of(run, self.desk.log)

    def rows(self) -> list[dict[str, Any]]:
        run, corrections = self._now()
        self._counts = written_counts(run) or self._counts  # there are none during a writing
        return [
            {
                "name": entry.name,
                "error": entry.error,
                "count": self._counts.get(entry.name),
                "junk": entry.summary.get("junk_fraction"),
                "corrected": entry.name in corrections.by_name,
                "dropped": corrections.dropped(entry.name),
            }
            for entry in sorted(run.entries, key=table_order)
        ]

    def part(self, name: str, asked: Mapping[str, Any]) -> dict[str, Any]:
        run, corrections = self._now()
        if name == "gallery":
            start = max(int(numbers(asked, "start")), 0)
            return gallery(run, corrections, one_of(asked, "order", *ORDERS), start)
        if name == "scores":
            return _scores(run, corrections)
        marked = (run.journal.get(name) for name in corrections.by_name)
        marks = [m for e in marked if e and e.error is None for m in corrections.marks(e)]
        bad = sum(mark["verdict"] == "bad" for mark in marks)
        return {"good": len(marks) - bad, "bad": bad, "ranked": "ranking" in run.description}

    def details(self, entry: Entry) -> dict[str, Any]:
        run, corrections = self._now()
        [(_, own)] = ranked_picks(run, [entry])
        picks, verdicts = corrections.marked(entry, own)
        stored, source = load_candidates(run, entry), load_source(entry)
        levels = _balanced(stored.image.pixels * (1 if is_bright(run) else -1))
        return {
            **{name: listed(getattr(picks, name), 2) for name in "xy"},
            "score": listed(picks.score, 6),
            "reason": picks.reason.tolist(),
            "reasons": [reason.text for reason in Reason],
            "verdict": verdicts.tolist(),
            "follows": (follows_cutoff(entry, picks) & (verdicts == 0)).astype(int).tolist(),
            "dropped": corrections.dropped(entry.name),
            "corrected": entry.name in corrections.by_name,
            "shape": entry.summary["shape"],
            "diameter_px": stored.diameter_px,
            "step_px": stored.image.step_px,
            "original_step_px": _original_step_px(entry),
            "pixel_size_a": source.pixel_size_a,
            "defocus_a": source.ctf and source.ctf.defocus_a,
            "picture": pictures.data_uri(pictures.encoded(levels)),
            "junk": pictures.junk_uri(stored.junk) if stored.junk.any() else None,
        }

    def picture(self, entry: Entry, name: str, asked: Mapping[str, Any]) -> tuple[bytes, str]:
        """Return the micrograph itself, which has finer detail than the stored copy."""
        pixels = read_micrograph(load_source(entry, self.desk.run).path).pixels
        if list(pixels.shape) != list(entry.summary["shape"]):
            raise InputError(f"{entry.name}: has changed since it was picked.")
        levels = _balanced(sum_blocks(pixels, _original_step_px(entry)))
        return pictures.encoded(levels, "jpeg"), "jpeg"

    def record(self, asked: Mapping[str, Any], progress: Progress) -> None:
        kind = one_of(asked, "action", "mark", "drop", "cutoff", "rank")
        if kind == "rank":
            from faintly.review.reranking import rerank

            with self.desk.editing() as run:
                self.desk.log.add(rerank(run, self.desk.log, progress))
        elif kind == "cutoff":
            value = None if asked.get("value") is None else float(numbers(asked, "value"))
            self.desk.log.add({"action": kind, "value": value, "scale": score_scale(self.desk.run)})
        else:
            entry = self.desk.entry(asked.get("key"))
            said = _mark(entry, asked) if kind == "mark" else _drop(asked)
            self.desk.log.add({"action": kind, **about(self.desk.run, entry), **said})

    def turn(self, action: Action, *, back: bool, progress: Progress) -> None:
        if action["action"] == "rank":
            from faintly.review.reranking import turn_ranking

            with self.desk.editing() as run:
                turn_ranking(run, action, back=back, progress=progress)

    def write(self, run: Run, progress: Progress) -> None:
        self._counts = write_outputs(run)


def _mark(entry: Entry, asked: Mapping[str, Any]) -> dict[str, Any]:
    (x, y), (height, width) = (float(numbers(asked, axis)) for axis in "xy"), entry.summary["shape"]
    if not (-0.5 <= x < width and -0.5 <= y < height):
        raise InputError("That place is outside the micrograph.")
    verdict = one_of(asked, "verdict", "good", "bad", "added", "none")
    return {"x": round(x, 2), "y": round(y, 2), "verdict": verdict}


def _drop(asked: Mapping[str, Any]) -> dict[str, Any]:
    return {"dropped": bool(one_of(asked, "dropped", True, False))}


def _scores(run: Run, corrections: Corrections) -> dict[str, Any]:
    """Count a sample's scores in fine steps, from which the page foretells any cutoff's picks."""
    usable = [entry for entry in run.done if not corrections.dropped(entry.name)]
    sample, own_cutoff, fixed = evenly_spread(usable, _SAMPLED), computed_cutoff(run), 0
    parts = [np.empty(0)]
    for entry, own in ranked_picks(run, sample):
        picks, verdicts = corrections.marked(entry, own)
        parts.append(picks.score[follows_cutoff(entry, picks) & (verdicts == 0)])
        fixed += int((verdicts > 0).sum())
    scores = np.concatenate(parts)
    wide = charts.bins(scores if len(scores) else np.array([own_cutoff + 1]), _BINS, own_cutoff)
    edges = np.linspace(wide[0], wide[-1], (len(wide) - 1) * _STEPS_PER_BIN + 1)
    return {
        "edges": listed(edges, 6),
        "counts": np.histogram(scores.clip(edges[0], edges[-1]), edges)[0].tolist(),
        "steps_per_bin": _STEPS_PER_BIN,
        "marked_good": fixed,
        "share": len(sample) / len(usable) if usable else 1,
        "computed": own_cutoff,
        "cutoff": corrections.cutoff,
    }


def _original_step_px(entry: Entry) -> int:
    return math.ceil(max(entry.summary["shape"]) / _ORIGINAL_PX)


def _balanced(pixels: AnyArray) -> AnyArray:
    """Return bytes that reach well beyond the noise, as the page sets the contrast itself."""
    low, high = pictures.display_range(pixels, 0.1, 0.9)
    return pictures.greys(pixels, low - 1.2 * (high - low), high + 1.2 * (high - low))
