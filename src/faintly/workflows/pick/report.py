"""Gather what a pick run's report shows. It reads a bounded number of micrographs' results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from faintly.io.atomic import write_bytes
from faintly.model.words import counted
from faintly.report.page import REPORT
from faintly.report.picking import PickFacts, Shown, Tally, pick_report
from faintly.store.pick_run import (
    RANKING_MADE,
    RELEARNT,
    SKIPPED,
    load_candidates,
    load_model,
    ranked_picks,
    summary_of,
)
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.pick.corrections import Corrections, computed_cutoff
from faintly.workflows.pick.grades import grades_of

_SAMPLED = 48


def write_pick_report(
    run: Run, entries: Sequence[Entry], counts: Mapping[str, int], corrections: Corrections
) -> None:
    """Write report.html, given every input in the tables' order and each one's number of picks."""
    done = [e for e in entries if e.error is None and not corrections.dropped(e.name)]
    model, summaries = load_model(run), list(map(summary_of, done))
    grades = grades_of(run, corrections, [entry for entry in entries if entry.error is None])
    ctfs = [summary.source.ctf for summary in summaries]
    tally = Tally(
        np.array([counts[entry.name] for entry in done], int),
        np.array([summary.junk_fraction for summary in summaries], float),
        np.array([ctf.defocus_a / 1e4 if ctf else np.nan for ctf in ctfs], float),
    )
    typical, worst = _pictured(tally)
    sample, pictured = evenly_spread(done, _SAMPLED), [done[k] for k in (*typical, *worst.values())]
    picks = {e.name: corrections.apply(e, own) for e, own in ranked_picks(run, sample + pictured)}

    def shown(entry: Entry) -> Shown:
        candidates = replace(load_candidates(run, entry), **vars(picks[entry.name]))
        return Shown(entry.name, candidates, bool(model and model.bright))

    failed = [(entry.name, entry.error) for entry in entries if entry.error is not None]
    dropped = [(e.name, "dropped in review") for e in entries if corrections.dropped(e.name)]
    skipped = [(name, f"skipped: {why}") for name, why in (run.read(SKIPPED) or {}).items()]
    facts = PickFacts(
        run=run.folder.resolve().name,
        model=model,
        cutoff=computed_cutoff(run) if corrections.cutoff is None else corrections.cutoff,
        tally=tally,
        scores=np.concatenate([np.empty(0), *(picks[entry.name].score for entry in sample)]),
        kept=np.concatenate([np.empty(0, bool), *(picks[entry.name].kept for entry in sample)]),
        sampled=len(sample),
        typical=[shown(done[k]) for k in typical],
        worst={why: shown(done[k]) for why, k in worst.items()},
        problems=failed + dropped + skipped,
        failed=len(failed),
        grades={entry.name: grades[entry.name] for entry in done},
        doubts={e.name: s.doubts for e, s in zip(done, summaries, strict=True) if s.doubts},
        notes=_notes(run, corrections, len(skipped)),
        settings=run.settings | (model.summary() if model else {}),
    )
    write_bytes(run.output(REPORT), pick_report(facts))


def evenly_spread(entries: Sequence[Entry], most: int) -> list[Entry]:
    count = min(most, len(entries))
    return [entries[k * len(entries) // count] for k in range(count)]


def _pictured(tally: Tally) -> tuple[list[int], dict[str, int]]:
    """Choose two micrographs with the median number of picks, and the worst of two kinds."""
    order = np.argsort(tally.picks, kind="stable").tolist()
    if not order:
        return [], {}
    with_picks = [k for k in order if tally.picks[k]] or order
    typical, worst = with_picks[len(with_picks) // 2 :][:2], dict[str, int]()
    dirtiest = [int(tally.junk_fraction.argmax())] if tally.junk_fraction.any() else []
    for why, ranked in {
        "Fewest picks": order[:1],
        "Most junk": dirtiest,
        "Most picks": order[-1:],
    }.items():
        new = [k for k in ranked if k not in (*typical, *worst.values())]
        if new and len(worst) < 2:
            worst[why] = new[0]
    return typical, worst


def _notes(run: Run, corrections: Corrections, skipped: int) -> list[str]:
    notes = [f"{counted(skipped, 'micrograph')} skipped for a poor CTF fit"] if skipped else []
    if ranking := run.read(RANKING_MADE):
        marks = ranking.good + ranking.bad
        notes.append(f"Ranked from {counted(marks, 'example')}" if marks else "Ranked by affinity")
    if count := run.read(RELEARNT):
        notes.append(f"Learnt again after {counted(count, 'micrograph')}, which were picked anew")
    unused = len(corrections.unused())
    if corrected := len(corrections.by_name) - unused:
        notes.append(f"{counted(corrected, 'micrograph')} corrected in review")
    if unused:
        notes.append(f"Marks unused on {counted(unused, 'micrograph')} now absent or changed")
    return notes + ["Cutoff set by hand"] * (corrections.cutoff is not None)
