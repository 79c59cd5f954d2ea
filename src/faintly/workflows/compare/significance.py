"""Average each animal's movies, and test the animals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from faintly.live.transport.statistics import Contrast, Effect, anova, contrast, half_interval, holm
from faintly.model.arrays import FloatArray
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
    """Return the tests of the pairs and of the factors' effects, each adjusted as a family."""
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
    first = list(_named(measures[0]))
    factors = _adjusted(pd.DataFrame(effects, columns=[*first, *Effect._fields]))
    planned = pd.DataFrame(pairs, columns=[*first, "reference", "condition", *Contrast._fields])
    # A pair differs no more surely than its measure's clearest effect, so that a study with no
    # difference has one chance of a false one, and not two.
    gates = [measure.rows(factors)["p_adjusted"].min() for measure in measures]
    return _adjusted(planned, np.nan_to_num(gates).repeat(len(design.pairs))), factors


def against_chance(animals: pd.DataFrame, measures: list[Measure], design: Design) -> pd.DataFrame:
    """Test each condition's co-transport against what chance gives in the same animals."""
    rows = []
    for measure in measures:
        if measure.name == "cotransport_fraction":
            chance = _by_condition(animals, measure._replace(column=_CHANCE), design)
            for name, values in _by_condition(animals, measure, design).items():
                names = _named(measure) | {"reference": "chance", "condition": name}
                rows.append(names | contrast(chance[name], values)._asdict())
    columns = ["measure", "channel", "primary", "reference", "condition", *Contrast._fields]
    return _adjusted(pd.DataFrame(rows, columns=columns))


def _by_condition(animals: pd.DataFrame, measure: Measure, design: Design) -> dict[str, pd.Series]:
    own = measure.rows(animals)
    values, condition = own[measure.column].set_axis(own["animal"]), own[design.key].to_numpy()
    return {name: values[condition == name] for name in design.conditions}


def _named(measure: Measure) -> dict[str, Any]:
    channel = {"channel": measure.channel} if measure.channel else {}
    return {"measure": measure.column, **channel, "primary": measure.primary}


def _adjusted(tests: pd.DataFrame, least_p: FloatArray | float = 0.0) -> pd.DataFrame:
    """Adjust a table of tests as one family, in which the primary ones have most of the weight."""
    p, primary = tests["p"].to_numpy(float), tests["primary"].to_numpy(bool)
    others, firsts = (np.count_nonzero(~np.isnan(p[primary == kind])) or 1 for kind in (0, 1))
    adjusted = holm(p, np.where(primary, PRIMARY_SHARE / firsts, (1 - PRIMARY_SHARE) / others))
    adjusted = np.maximum(adjusted, least_p)
    return tests.assign(p_adjusted=adjusted, significant=adjusted < ALPHA)
