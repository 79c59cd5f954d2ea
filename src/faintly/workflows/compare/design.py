"""From a sample sheet to a study's design: its factors, conditions, pairs and unit."""

from collections.abc import Sequence
from itertools import combinations, product

import pandas as pd

from faintly.errors import InputError, UsageError
from faintly.io.tables.samples import FACTORS, factors_of
from faintly.model.comparison import Design
from faintly.model.phases import Phase
from faintly.model.words import first_of

_MOST_FACTORS = 3
_OWN_COLUMNS = ("channel", "combination", "measure", "frames", "movies", "room", "x")


def choose_factors(
    sheet: pd.DataFrame, by: str | Sequence[str] | None, phases: Sequence[Phase]
) -> list[str]:
    """Return the sheet's columns to compare by. Phases are a factor without being asked for."""
    if by is not None:
        names = (by if isinstance(by, str) else ",".join(by)).split(",")
        by = [name for name in names if name.strip()]
        by = [name for name in by if not phases or name.strip().casefold() != "phase"]
    factors = factors_of(sheet, by)
    if len(factors) + (len(phases) > 1) > _MOST_FACTORS:
        raise UsageError(f"`by` takes at most {_MOST_FACTORS} factors, the phases included.")
    if taken := [name for name in factors if name in _OWN_COLUMNS]:
        raise InputError(f"The results have a column {taken[0]} already. Rename the sheet's.")
    return factors


def plan(
    rows: pd.DataFrame,
    factors: list[str],
    phases: Sequence[Phase],
    control: str | Sequence[str] | None,
    notes: list[str],
) -> tuple[Design, pd.DataFrame]:
    """Return the design, and the labels of each movie in each phase. `rows` is indexed by movie."""
    if rows.empty:
        raise InputError(" ".join(["No row of the sample sheet has a tracked movie.", *notes]))
    for column in rows.columns.intersection(FACTORS).difference(factors):
        if _combinations(rows, [*factors, column]) > _combinations(rows, factors):
            notes.append(f"Movies that differ in {column} are pooled, as `by` does not name it.")
    unit = _unit(rows, notes)
    labels = rows.reset_index()[["movie", *factors]]
    labels["animal"] = labels["movie"] if unit == "movie" else rows["animal"].to_numpy()
    _note_pairing(labels, factors, notes)
    if phases:
        labels = labels.merge(pd.Series([p.name for p in phases], name="phase"), how="cross")
        factors = [*factors, "phase"]
    if not factors:
        raise InputError(
            f"The sample sheet has no column named {', '.join(FACTORS[:-1])} or {FACTORS[-1]}. "
            "Name the one to compare with `by`."
        )
    factors = [name for name in factors if labels[name].nunique() > 1] or factors[:1]
    levels = {name: list(dict.fromkeys(labels[name])) for name in factors}
    controls = _controls(control, levels)
    levels = {
        name: sorted(own, key=lambda level: level not in controls) for name, own in levels.items()
    }

    named = labels[factors].agg(" / ".join, axis=1)
    possible = {" / ".join(cell): cell for cell in product(*levels.values())}
    conditions = {name: cell for name, cell in possible.items() if name in set(named)}
    if absent := [name for name in possible if name not in conditions]:
        notes.append(f"No movie is {first_of(absent)}, so pairs are tested, but not the factors.")
    repeated = [name for name in factors if (_levels_per_animal(labels, name) > 1).mean() >= 0.5]
    design = Design(levels, conditions, _pairs(conditions, levels, controls), repeated, unit)
    labels[design.key] = named
    # With one factor, its name is condition.
    shown = factors * (len(factors) > 1) + ["phase"] * bool(phases)
    return design, labels[list(dict.fromkeys(["movie", design.key, *shown, "animal"]))]


def _combinations(rows: pd.DataFrame, columns: list[str]) -> int:
    return len(rows[columns].drop_duplicates()) if columns else 1


def _unit(rows: pd.DataFrame, notes: list[str]) -> str:
    unnamed = rows["animal"] == ""
    if unnamed.all():
        notes.append("No animals are given, so each movie counts as an independent sample.")
        return "movie"
    if unnamed.any():
        raise InputError(
            f"The sample sheet gives no animal for {unnamed.idxmax()}, but for others."
        )
    return "animal"


def _levels_per_animal(labels: pd.DataFrame, factor: str) -> pd.Series:
    return labels.groupby("animal", sort=False)[factor].nunique()


def _note_pairing(labels: pd.DataFrame, factors: list[str], notes: list[str]) -> None:
    for factor in factors:
        if (shared := _levels_per_animal(labels, factor) > 1).any():
            names = ", ".join(shared.index[shared])
            notes.append(
                f"Paired, as they are in more than one {factor}: {names}. "
                "If these are different animals, give them different names."
            )


def _controls(control: str | Sequence[str] | None, levels: dict[str, list[str]]) -> set[str]:
    """Return the levels that are controls. A comma parts two, unless it is in a level's name."""
    known = [level for own in levels.values() for level in own]
    controls = set()
    for typed in map(str, [control] if isinstance(control, str | int) else control or ()):
        names = {typed} if typed in known else {part.strip() for part in typed.split(",")}
        if not names <= set(known):
            raise UsageError(f"The control '{typed}' is not one of: {', '.join(known)}.")
        controls |= names
    for factor, own in levels.items():
        if len(chosen := controls.intersection(own)) > 1:
            raise UsageError(f"The {factor} can have one control, but has {len(chosen)}.")
    return controls


def _pairs(
    conditions: dict[str, tuple[str, ...]], levels: dict[str, list[str]], controls: set[str]
) -> list[tuple[str, str]]:
    """Pair the conditions that differ in one factor, and only with its control if it has one."""
    firsts, pairs = [own[0] for own in levels.values()], []
    for (reference, one), (condition, other) in combinations(conditions.items(), 2):
        differing = [k for k in range(len(levels)) if one[k] != other[k]]
        first = firsts[differing[0]]
        if len(differing) == 1 and (first not in controls or one[differing[0]] == first):
            pairs.append((reference, condition))
    return pairs
