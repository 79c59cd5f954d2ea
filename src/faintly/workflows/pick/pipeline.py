"""The steps that `faintly pick` and `faintly.pick` share: plan, learn from a sample, pick each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faintly.core.threads import Map, threads
from faintly.cryo.picking.modelling import adapt_model, learn_model
from faintly.cryo.picking.picker import pick_micrograph
from faintly.cryo.picking.sample import Member, Sample
from faintly.cryo.picking.shrink import check_usable
from faintly.errors import InputError, UsageError
from faintly.model.marks import Marks
from faintly.model.micrograph import Micrograph, MicrographSource
from faintly.model.picking import Candidates, PickModel, PickSettings
from faintly.model.words import counted
from faintly.store.pick_model import read_model
from faintly.store.pick_run import MODEL
from faintly.workflows.pick.options import (
    PickOptions,
    before_ranking,
    check_diameter_units,
    split_by_ctf_fit,
)
from faintly.workflows.pick.sources import Decoded, marks_of, naming, read_source, with_marks

if TYPE_CHECKING:
    from faintly.cryo.picking.references import References

SELF_RANKING = "doglfc-affinity"
_MOST_TRIED = 100


@dataclass(frozen=True, eq=False)
class Plan:
    """A checked call, with every file that it names read but the micrographs.

    `settings` are the picker's. Its candidates are then ranked from the marks in `ranking`, unless
    that is None. `skipped` says why some micrographs are not among the `sources`.
    """

    sources: list[MicrographSource]
    skipped: dict[str, str]
    settings: PickSettings
    ranking: Mapping[str, Marks] | None
    saved: PickModel | None
    saved_path: Path | None
    references: "References | None"

    def learn(
        self, sources: Sequence[MicrographSource], decoded: Decoded, thread_count: int = 1
    ) -> PickModel:
        """Return a new model, or the saved one adapted to these micrographs."""
        with threads(thread_count) as each:
            sample = sample_of(sources, self.settings, decoded, self.saved, each)
            if self.saved is None:
                return learn_model(sample, self.settings, self.references)
            return adapt_model(self.saved, sample, self.settings)


def plan(found: Sequence[MicrographSource], options: PickOptions) -> Plan:
    """Check a call against its micrographs. `auto` learns from examples, and the others rank."""
    sources, skipped = split_by_ctf_fit(found, options.max_ctf_resolution_a)
    if found and not sources:
        raise UsageError("Every micrograph's CTF fit is worse than `max_ctf_resolution_a`.")
    path = options.model / MODEL if options.model and options.model.is_dir() else options.model
    saved, marks, references = read_model(path) if path else None, {}, None
    method = (saved or options.settings).method
    check_diameter_units(sources, (saved or options.settings).diameter)
    ranks = method == SELF_RANKING or (method != "auto" and options.examples is not None)
    settings = before_ranking(options.settings) if ranks else options.settings
    if options.examples is not None:
        from faintly.workflows.rank.pipeline import read_examples

        marks = read_examples(options.examples, sources, complete=options.examples_complete)
    if options.references is not None:
        from faintly.workflows.pick.references import read_references

        references = read_references(options.references)
    if not ranks:
        sources = [with_marks(s, marks[s.name]) if s.name in marks else s for s in sources]
    return Plan(sources, skipped, settings, marks if ranks else None, saved, path, references)


def sample_size(settings: PickSettings) -> int:
    """Return how many micrographs are learnt from."""
    return 10 if settings.method == "auto" or settings.diameter is None else 4


def sample_of(
    sources: Sequence[MicrographSource],
    settings: PickSettings,
    decoded: Decoded,
    model: PickModel | None = None,
    each: Map = map,
) -> Sample:
    """Take those with most examples, then others by their names and not by their order."""

    @cache
    def attempt(row: int) -> Member | InputError:
        source = sources[row]
        try:
            return member(source, model or settings, decoded)
        except InputError as error:
            if marks_of(source):
                raise UsageError(str(error)) from None
            return error

    def first_usable(rows: list[int]) -> list[Member]:
        tried, members = list[Member | InputError](), list[Member]()
        while turns := rows[len(tried) :][: sample_size(settings) - len(members)]:
            tried += each(attempt, turns)
            members = [one for one in tried if isinstance(one, Member)]
            if members and len(tried) >= _MOST_TRIED:
                break
        if not members:
            raise NothingToLearnFrom(tried[0])
        return members

    examples = [len(marks.good) if marks else 0 for marks in map(marks_of, sources)]
    by_lot = sorted(range(len(sources)), key=lambda row: sources[row].lot())
    members = first_usable(sorted(by_lot, key=lambda row: -examples[row]))
    return Sample(members, (model or settings).bright, each, first_usable(by_lot))


class NothingToLearnFrom(InputError):
    """No micrograph can be used. The message is the first one's reason."""


def member(source: MicrographSource, sized: PickSettings | PickModel, decoded: Decoded) -> Member:
    """Return a micrograph as part of a sample, or raise the InputError that keeps it out."""
    micrograph, marks = decoded.read(source), marks_of(source)
    try:
        with naming(source.name):
            size, pixel_size_a = sized.diameter, micrograph.pixel_size_a
            check_usable(micrograph.pixels, size.middle_px(pixel_size_a) if size else None)
        if marks:
            check_inside(source.name, marks.good, micrograph.pixels.shape)
    except InputError:
        decoded.take(source)
        raise
    read = partial(decoded.read, source)
    return Member(read, micrograph.pixels.shape, micrograph.pixel_size_a, source.ctf, marks)


def check_inside(name: str, points: np.ndarray, shape: tuple[int, ...]) -> None:
    """Refuse rows of x and y that cannot be in this micrograph's pixels."""
    for x, y in points[((points < -1) | (points > shape[::-1])).any(axis=1)][:1]:
        raise InputError(
            f"{name}: the position {x:g}, {y:g} is outside its {shape[1]} x {shape[0]} px. "
            "If the coordinates are on another scale, use faintly convert --scale."
        )


def pick_one(
    source: MicrographSource,
    model: PickModel,
    settings: PickSettings,
    micrograph: Micrograph | None = None,
) -> Candidates:
    micrograph = micrograph or read_source(source)
    with naming(source.name):
        return pick_micrograph(micrograph, model, settings, source.ctf, marks_of(source))


def describe(model: PickModel) -> list[str]:
    """Say what was learnt, and why that may be wrong."""
    if not model.found_particles:
        said = "Found no particles."
    elif model.view_shares is None:
        count = f", {len(model.templates)} templates" if len(model.templates) else ""
        said = f"{model.method}: diameter {model.diameter}{count}, cutoff {model.threshold:.3g}."
    else:
        shares = ", ".join(f"{share:.0%}" for share in np.sort(model.view_shares)[::-1])
        said = (
            f"Learnt {counted(len(model.templates), 'view')} ({shares}) of a "
            f"{'bright' if model.bright else 'dark'} particle, at a working diameter of "
            f"{model.diameter}. A typical one stands {model.signal_sigmas:.1f} deviations above "
            "the noise."
        )
    return [said, *(f"Doubt: {doubt}" for doubt in model.doubts)]
