"""Choose the windows for the review's gallery, from a bounded number of micrographs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from faintly.model.arrays import FloatArray, IntArray
from faintly.model.picking import Reason
from faintly.report import pictures
from faintly.review.fields import Json, listed
from faintly.review.pick_counts import undropped
from faintly.review.reviewed_run import key_of
from faintly.store.pick_run import Picks, is_bright, load_candidates, ranked_picks
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections, computed_cutoff, follows_cutoff
from faintly.workflows.pick.outputs import table_order
from faintly.workflows.pick.report import evenly_spread

ORDERS = ("uncertain", "best", "picked", "rejected", "marked")
PAGE = 40
_MICROGRAPHS, _MOST_MARKED = 32, 200


def gallery(corrections: Corrections, order: str, start: int) -> Json:
    """Return one page of windows, and how many there are in all."""
    run = corrections.run
    cutoff = computed_cutoff(run) if corrections.cutoff is None else corrections.cutoff
    keys: list[FloatArray] = [np.empty(0)]
    found = []
    for entry, own in ranked_picks(run, _sources(corrections, order)):
        picks, verdicts = corrections.marked(entry, own)
        keys.append(_keys(entry, picks, verdicts, order, cutoff))
        found.append((entry, picks))
    key, firsts = np.concatenate(keys), np.cumsum([len(part) for part in keys])
    offered = np.argsort(key, kind="stable")[: np.isfinite(key).sum()]
    chosen = offered[start : start + PAGE]
    owners, windows = np.searchsorted(firsts, chosen, side="right") - 1, dict[int, Any]()
    for owner in np.unique(owners):
        places = np.flatnonzero(owners == owner)
        entry, picks = found[owner]
        tiles = _windows(run, entry, picks, chosen[places] - firsts[owner])
        windows |= dict(zip(places.tolist(), tiles, strict=True))
    in_order = [windows[place] for place in sorted(windows)]
    return {"windows": in_order, "total": len(offered), "page": PAGE}


def _sources(corrections: Corrections, order: str) -> list[Entry]:
    usable = undropped(corrections)
    if order == "marked":
        return [entry for entry in usable if corrections.marks(entry)][:_MOST_MARKED]
    return sorted(evenly_spread(usable, _MICROGRAPHS), key=table_order)


def _keys(entry: Entry, picks: Picks, verdicts: IntArray, order: str, cutoff: float) -> FloatArray:
    """Return what to sort a micrograph's candidates by, and infinity for those not offered."""
    shuffled = (picks.x * 7.31 + picks.y * 3.77) % 1
    offered, key = {
        "uncertain": (follows_cutoff(entry, picks), np.abs(picks.score - cutoff)),
        "best": (picks.kept, -picks.score),
        "picked": (picks.kept, shuffled),
        "rejected": (~picks.kept, -picks.score),
        "marked": (verdicts != 0, -verdicts),
    }[order]
    return np.where(offered & ((verdicts == 0) | (order == "marked")), key, np.inf)


def _windows(run: Run, entry: Entry, picks: Picks, rows: IntArray) -> Iterator[Json]:
    stored = load_candidates(run, entry)
    levels = pictures.particle_greys(stored.image, bright=is_bright(run))
    for row in rows:
        x, y = listed([picks.x[row], picks.y[row]], 2)
        yield {
            "key": key_of(entry.name),
            "x": x,
            "y": y,
            "score": float(picks.score[row]),
            "reason": Reason(picks.reason[row]).text,
            "picture": pictures.window(levels, stored.image, x, y, stored.diameter_px),
        }
