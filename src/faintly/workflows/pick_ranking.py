"""Rank a pick run's stored candidates, for `pick`, `rank` and the review alike."""

from collections.abc import Iterator, Mapping

import numpy as np

from faintly.errors import UsageError
from faintly.io.pick_run import RANKING, load_candidates, load_source, store_ranking, unranked
from faintly.io.run import Entry, Run
from faintly.model.marks import Marks
from faintly.model.picking import Candidates, PickSettings
from faintly.workflows.ranking import learn_ranking
from faintly.workflows.resumable import Progress


def rank_run(
    run: Run,
    marks: Mapping[str, Marks],
    *,
    settings: PickSettings,
    progress: Progress,
    keep_earlier: bool = False,
) -> None:
    """Rank from `marks`, or self-seeded if there are none. The caller then writes the outputs.

    With `keep_earlier`, micrographs that already have a ranking keep it.
    """
    sources = {entry.name: load_source(entry, run) for entry in sorted(run.done, key=_name)}
    progress.begin("Learning the ranking")
    ranking = learn_ranking(
        list(sources.values()), lambda source: load_candidates(run, run.journal[source.name]), marks
    )
    progress.note(ranking.describe())
    entries = unranked(run) if keep_earlier else run.done

    def ranked() -> Iterator[tuple[Entry, Candidates]]:
        progress.begin("Ranking", len(entries))
        for entry in entries:
            yield entry, ranking.apply(sources[entry.name], load_candidates(run, entry), settings)
            progress.advance()

    store_ranking(run, ranked(), keep_earlier=keep_earlier)
    if not keep_earlier or "ranking" not in run.description:
        limits = {"threshold": settings.threshold, "max_picks": settings.max_picks}
        examples = {name: vars(marked) for name, marked in marks.items()}
        run.describe(ranking={**ranking.summary(), "limits": limits, "marks": examples})


def rank_additions(run: Run, progress: Progress) -> None:
    """Rank micrographs that came after a run's ranking, from the marks that made it."""
    stored = run.description["ranking"]
    present = {entry.name for entry in run.done}
    marks = {
        name: as_marks(**marked) for name, marked in stored["marks"].items() if name in present
    }
    if stored["marks"] and not marks:
        raise UsageError(
            f"{run.folder} was ranked from examples on {min(stored['marks'])}, so that micrograph "
            "must stay among the inputs. Otherwise start again with --overwrite."
        )
    settings = PickSettings(**stored["limits"])
    rank_run(run, marks, settings=settings, progress=progress, keep_earlier=True)


def forget_ranking(run: Run) -> None:
    """Give a run back the picker's own scores. The caller then writes the outputs."""
    run.remove([RANKING])
    run.description.pop("ranking", None)
    run.describe()


def as_marks(good: list[list[float]], bad: list[list[float]], complete: bool) -> Marks:
    return Marks(np.reshape(good, (-1, 2)), np.reshape(bad, (-1, 2)), complete)


def _name(entry: Entry) -> str:
    return entry.name
