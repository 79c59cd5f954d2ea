"""Learn a ranking from a bounded sample of micrographs, then apply it to one at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from faintly.cryo.picking.second_opinion import judged
from faintly.cryo.ranking.fit import fit_ranker
from faintly.cryo.ranking.pool import Pool, joined, pool_of
from faintly.cryo.ranking.ranker import CUTOFF, Ranker, rank_candidates
from faintly.errors import UsageError
from faintly.model.arrays import FloatArray
from faintly.model.marks import GOOD, Marks
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings
from faintly.model.words import counted
from faintly.workflows.pick.pipeline import check_inside, pick_one

if TYPE_CHECKING:
    import pandas as pd

    from faintly.workflows.evaluate.labels import Positions

Loader = Callable[[MicrographSource], Candidates]

_MOST_GROUPS = 8
_FEWEST_IN_GROUP = 20
# A group's sample ends at this many windows, but holds between these numbers of micrographs.
_WINDOWS_PER_GROUP, _FEWEST_SAMPLED, _MOST_SAMPLED = 10_000, 10, 60
_MOST_MARKED = 200


@dataclass(frozen=True, eq=False)
class Ranking:
    """`edges_a` are the defoci that part the groups. With no `ranker`, the picker's word stands."""

    ranker: Ranker | None
    edges_a: FloatArray
    marks: Mapping[str, Marks]
    threshold: float = CUTOFF

    def apply(
        self, source: MicrographSource, candidates: Candidates, settings: PickSettings
    ) -> Candidates:
        """Return one micrograph's candidates, best first, with new scores and reasons."""
        if self.ranker is None:
            return candidates
        ranked = rank_candidates(
            self.ranker,
            candidates,
            group=_group(source, self.edges_a),
            marks=self.marks.get(source.name),
            threshold=self.threshold if settings.threshold is None else settings.threshold,
            max_picks=settings.max_picks,
        )
        return ranked.take(np.argsort(-ranked.score, kind="stable"))

    def summary(self) -> dict[str, Any]:
        marks = self.marks.values()
        return {
            "good": sum(len(marked.good) for marked in marks),
            "bad": sum(len(marked.bad) for marked in marks),
            "complete": any(marked.complete for marked in marks),
            "defocus_edges_a": self.edges_a.tolist(),
            "affinity_share": self.ranker.affinity_share if self.ranker else None,
            "threshold": self.threshold,
        }

    def describe(self) -> str:
        if self.ranker is None:
            return "There are no candidates to rank."
        summary, count = self.summary(), len(self.marks)
        groups = f", in {len(self.edges_a) + 1} defocus groups" if len(self.edges_a) else ""
        if not count:
            return f"Ranking by affinity to each micrograph's best and worst tenth{groups}."
        bad = f" and {summary['bad']} bad marks" if summary["bad"] else ""
        kind = "fully labelled " if summary["complete"] else ""
        where = counted(count, f"{kind}micrograph")
        return f"Ranking from {summary['good']} examples{bad} on {where}{groups}."


def learn_ranking(
    sources: Sequence[MicrographSource], load: Loader, marks: Mapping[str, Marks]
) -> Ranking:
    """Learn from `marks`, by source name, or self-seeded if there are none."""
    edges_a, sources = _defocus_edges(sources), sorted(sources, key=MicrographSource.lot)
    marked = [source for source in sources if source.name in marks]
    if marks and not marked:
        raise UsageError(f"The examples are on {min(marks)}, which was not picked.")
    marks = {source.name: marks[source.name] for source in marked}
    pools = [_pool(source, load, marks[source.name], edges_a) for source in marked[:_MOST_MARKED]]
    _check_examples_fit(pools)
    for group in range(len(edges_a) + 1):
        members = [s for s in sources if s.name not in marks and _group(s, edges_a) == group]
        pools += _sample(members, load, edges_a)
    if not any(np.isfinite(pool.score).any() for pool in pools):
        return Ranking(None, edges_a, marks)
    complete = any(marked.complete for marked in marks.values())
    return Ranking(fit_ranker(joined(pools), complete=complete), edges_a, marks)


def read_examples(
    examples: "Positions", sources: Sequence[MicrographSource], *, complete: bool
) -> dict[str, Marks]:
    """Read picks in any format as marks, by the name of the micrograph that each is on."""
    return {
        name: Marks(rows[["x", "y"]].to_numpy(float), complete=complete)
        for name, rows in by_micrograph(examples, sources).items()
    }


def by_micrograph(
    positions: "Positions", sources: Sequence[MicrographSource]
) -> "dict[str, pd.DataFrame]":
    """Return the kept rows that lie on each of `sources`, with y as the image is stored."""
    import pandas as pd

    from faintly.workflows.evaluate.labels import align

    names = {source.name for source in sources}
    ours = pd.DataFrame({"micrograph": sorted(names), "x": 0.0, "y": 0.0})
    table = align(ours, positions, images=[source.path for source in sources]).truth
    return {str(name): rows for name, rows in table.groupby("micrograph") if name in names}


@dataclass(frozen=True, eq=False)
class Listed:
    """A micrograph, and another picker's rows of x and y on it."""

    name: str
    source: MicrographSource
    points: FloatArray


def listed_on(coordinates: "Positions", sources: Sequence[MicrographSource]) -> list[Listed]:
    rows = by_micrograph(coordinates, sources)
    on = [source for source in sources if source.name in rows]
    return [Listed(s.name, s, rows[s.name][["x", "y"]].to_numpy(float)) for s in on]


def judge(
    listed: Listed, model: PickModel, settings: PickSettings, micrograph: Micrograph
) -> Candidates:
    """Give another picker's coordinates the scores of our own candidates."""
    ours = pick_one(listed.source, model, settings, micrograph)
    check_inside(listed.name, listed.points, ours.image.full_shape)
    return judged(listed.points, ours)


def _defocus_edges(sources: Sequence[MicrographSource]) -> FloatArray:
    """Split at quantiles. A run too small to fill two groups is ranked as one."""
    defoci_a = np.sort([source.ctf.defocus_a for source in sources if source.ctf])
    count = min(len(defoci_a) // _FEWEST_IN_GROUP, _MOST_GROUPS)
    edges_a = np.unique(defoci_a[np.arange(1, count) * len(defoci_a) // max(count, 1)])
    return edges_a[edges_a > defoci_a[:1]] if len(edges_a) else edges_a


def _group(source: MicrographSource, edges_a: FloatArray) -> int:
    if source.ctf is None:
        return len(edges_a) // 2
    return int(np.searchsorted(edges_a, source.ctf.defocus_a, side="right"))


def _pool(source: MicrographSource, load: Loader, marks: Marks | None, edges_a: FloatArray) -> Pool:
    candidates = load(source)
    if marks is not None:
        points = np.concatenate([marks.good, marks.bad])
        check_inside(source.name, points, candidates.image.full_shape)
    return pool_of(candidates, marks, _group(source, edges_a))


def _sample(
    members: Sequence[MicrographSource], load: Loader, edges_a: FloatArray
) -> Iterator[Pool]:
    windows = 0
    for count, source in enumerate(members[:_MOST_SAMPLED], 1):
        yield (pool := _pool(source, load, None, edges_a))
        windows += len(pool.score)
        if windows >= _WINDOWS_PER_GROUP and count >= _FEWEST_SAMPLED:
            return


def _check_examples_fit(pools: Sequence[Pool]) -> None:
    scores = np.concatenate([[], *(pool.score[pool.mark == GOOD] for pool in pools)])
    found = int(np.isfinite(scores).sum())
    if len(scores) >= 8 and found < len(scores) / 4:
        raise UsageError(
            f"Only {found} of the {len(scores)} examples lie on a candidate. Check the diameter, "
            "and whether they need faintly convert --scale or --flip-y."
        )
