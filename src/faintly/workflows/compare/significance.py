"""Average each animal's movies, and test the animals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from faintly.live.transport.statistics import Contrast, Effect, anova, contrast, half_interval, holm
from faintly.model.comparison import ALPHA, PRIMARY_SHARE, Design, Measure

_CHANCE = "cotransport_chance"


def by_animal(table: pd.DataFrame, labels: Sequence[str], measures: list[Measure]) -> pd.DataFrame:
    """Return the means of each animal's movies, for each combination of the other `labels`."""
    animals = table.groupby([name for name in labels if name != "movie"], sort=False)
    columns = [*dict.fromkeys(m.column for m in measures), *table.columns.intersection([_CHANCE])]
    counts = pd.DataFrame({"movies": animals.size(), "tracks": animals["tracks"].sum()})
    return counts.join(animals[columns].mean()).reset_index()


def group_means(animals: pd.DataFrame, measures: list[Measure], design: Design) -> pd.DataFrame:
    """Return each condition's mean of each measure, with its 95% interval."""
    rows = []
    for measure in measures:
        for condition, series in _by_condition(animals, measure, design).items():
            values = series.dropna().to_numpy()
            mean, half = values.mean() if len(values) else np.nan, half_interval(values)
            bar = {"n": len(values), "mean": mean, "low": mean - half, "high": mean + half}
            rows.append(_named(measure) | {"condition": condition} | bar)
    return pd.DataFrame(rows).drop(columns="primary")


def planned_tests(
    animals: pd.DataFrame, measures: list[Measure], design: Design
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tests of the pairs and of the factors' effects, adjusted as one family."""
    pairs, effects = [], []
    for measure in measures:
        values = _by_condition(animals, measure, design)
        for a, b in design.pairs:
            names = _named(measure) | {"reference": a, "condition": b}
            pairs.append(names | contrast(values[a], values[b])._asdict())
        if len(design.levels) > 1:
            indexed = measure.rows(animals).set_index(["animal", *design.levels])[measure.column]
            found = anova(indexed, design.levels, design.repeated)
            effects += [_named(measure) | effect._asdict() for effect in found]
    tests = [*pairs, *effects]
    p, primary = np.array([t["p"] for t in tests]), np.array([t["primary"] for t in tests])
    others, firsts = (np.count_nonzero(~np.isnan(p[primary == kind])) or 1 for kind in (0, 1))
    adjusted = holm(p, np.where(primary, PRIMARY_SHARE / firsts, (1 - PRIMARY_SHARE) / others))
    first = list(_named(measures[0]))
    return (
        _decided(
            pairs, [*first, "reference", "condition", *Contrast._fields], adjusted[: len(pairs)]
        ),
        _decided(effects, [*first, *Effect._fields], adjusted[len(pairs) :]),
    )


def against_chance(animals: pd.DataFrame, measures: list[Measure], design: Design) -> pd.DataFrame:
    """Test each condition's co-transport against what chance gives in the same animals."""
    rows = []
    for measure in measures:
        if measure.name == "cotransport_fraction":
            chance = _by_condition(animals, measure._replace(column=_CHANCE), design)
            for name, values in _by_condition(animals, measure, design).items():
                names = _named(measure) | {"reference": "chance", "condition": name}
                rows.append(names | contrast(chance[name], values)._asdict())
    adjusted = holm(np.array([row["p"] for row in rows]), np.ones(len(rows)))
    columns = ["measure", "channel", "reference", "condition", *Contrast._fields]
    return _decided(rows, columns, adjusted)


def _by_condition(animals: pd.DataFrame, measure: Measure, design: Design) -> dict[str, pd.Series]:
    own = measure.rows(animals)
    values, condition = own[measure.column].set_axis(own["animal"]), own[design.key].to_numpy()
    return {name: values[condition == name] for name in design.conditions}


def _named(measure: Measure) -> dict[str, Any]:
    channel = {"channel": measure.channel} if measure.channel else {}
    return {"measure": measure.column, **channel, "primary": measure.primary}


def _decided(rows: list[dict[str, Any]], columns: list[str], adjusted: Any) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(p_adjusted=adjusted, significant=adjusted < ALPHA)
