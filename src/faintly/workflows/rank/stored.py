"""Rank a pick run's stored candidates, for `pick`, `rank` and the review alike."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from faintly.batch import Workers
from faintly.errors import InputError, UsageError
from faintly.model.marks import Marks
from faintly.model.picking import PickSettings
from faintly.store.pick_run import (
    RANKING,
    RANKING_MADE,
    Limits,
    Picks,
    StoredMarks,
    StoredRanking,
    load_candidates,
    load_source,
    store_ranking,
    unranked,
)
from faintly.store.record import Entry
from faintly.store.run import Run
from faintly.workflows.rank.pipeline import Ranking, learn_ranking
from faintly.workflows.resumable import Progress

_BATCH = 50


def rank_run(
    run: Run,
    marks: Mapping[str, Marks],
    *,
    settings: PickSettings,
    workers: Workers,
    progress: Progress,
    keep_earlier: bool = False,
) -> None:
    """Rank from `marks`, or self-seeded if there are none. The caller then writes the outputs.

    With `keep_earlier`, micrographs that already have a ranking keep it.
    """
    sources = [load_source(entry) for entry in run.done]
    progress.begin("Learning the ranking")
    ranking = learn_ranking(
        sources, lambda source: load_candidates(run, run.journal[source.name]), marks
    )
    progress.note(ranking.describe())
    entries = unranked(run) if keep_earlier else run.done

    work = partial(_rank_batch, run.without_journal(), ranking, settings)
    store_ranking(run, _ranked(entries, work, workers, progress), keep_earlier=keep_earlier)
    if not keep_earlier:
        limits = Limits(settings.threshold, settings.max_picks)
        kept = {name: StoredMarks.of(marked) for name, marked in marks.items()}
        run.write(RANKING_MADE, StoredRanking(**ranking.summary(), limits=limits, marks=kept))


def _ranked(
    entries: list[Entry],
    work: Callable[[list[Entry]], list[Picks]],
    workers: Workers,
    progress: Progress,
) -> Iterator[tuple[Entry, Picks]]:
    """Spread batches over the workers: a ranking is large to send, and quick to apply."""
    progress.begin("Ranking", len(entries))
    batches = [entries[start : start + _BATCH] for start in range(0, len(entries), _BATCH)]
    workers.suggest(len(batches) // 2)
    for outcome in workers.map(work, batches):
        if outcome.value is None:
            raise InputError(outcome.error)
        for pair in zip(batches[outcome.index], outcome.value, strict=True):
            yield pair
            progress.advance()


def _rank_batch(
    run: Run, ranking: Ranking, settings: PickSettings, entries: list[Entry]
) -> list[Picks]:
    ranked = (ranking.apply(load_source(e), load_candidates(run, e), settings) for e in entries)
    return list(map(Picks.of, ranked))


def rank_additions(run: Run, workers: Workers, progress: Progress) -> None:
    """Rank micrographs that came after a run's ranking, from the marks that made it."""
    if (stored := run.read(RANKING_MADE)) is None:
        return
    present = {entry.name for entry in run.done}
    marks = {name: marked.marks() for name, marked in stored.marks.items() if name in present}
    if stored.marks and not marks:
        raise UsageError(
            f"{run.folder} was ranked from examples on {min(stored.marks)}, so that micrograph "
            "must stay among the inputs. Otherwise start again with --overwrite."
        )
    settings = PickSettings(**vars(stored.limits))
    rank_run(run, marks, settings=settings, workers=workers, progress=progress, keep_earlier=True)


def forget_ranking(run: Run) -> None:
    """Give a run back the picker's own scores. The caller then writes the outputs."""
    run.remove([RANKING])
    run.write(RANKING_MADE, None)
