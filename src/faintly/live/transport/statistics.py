"""Compare groups of animals in pairs or by factors, and correct for the number of tests."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from faintly.model.arrays import BoolArray, FloatArray, IntArray

_TAILS = np.array([0.025, 0.975])
_NO_VARIATION = 1e-7  # of the values: less is rounding
_LEAST_PAIRS = 3  # to estimate their correlation


class Contrast(NamedTuple):
    """How a group differs from a reference. Each `_low` and `_high` bounds a 95% interval."""

    test: str
    n_reference: int
    n_condition: int
    pairs: int
    mean_reference: float
    mean_condition: float
    difference: float
    difference_low: float = np.nan
    difference_high: float = np.nan
    change_percent: float = np.nan
    change_percent_low: float = np.nan
    change_percent_high: float = np.nan
    hedges_g: float = np.nan
    hedges_g_low: float = np.nan
    hedges_g_high: float = np.nan
    t: float = np.nan
    df: float = np.nan
    p: float = np.nan


class Effect(NamedTuple):
    """A factor's main effect, or an interaction, among `n` animals."""

    effect: str
    test: str
    n: int
    partial_eta_squared: float = np.nan
    f: float = np.nan
    df_effect: float = np.nan
    df_error: float = np.nan
    p: float = np.nan


def contrast(reference: pd.Series, condition: pd.Series) -> Contrast:
    """Test two series that are indexed by animal. An animal that is in both is paired."""
    reference, condition = reference.dropna(), condition.dropna()
    a, b = reference.to_numpy(float), condition.to_numpy(float)
    in_reference = reference.index.get_indexer(condition.index)
    pairs = np.array([a[in_reference[in_reference >= 0]], b[in_reference >= 0]])
    means = [float(values.mean()) if len(values) else np.nan for values in (a, b)]
    counts = (len(a), len(b), pairs.shape[1])
    untested = Contrast("none: too few", *counts, means[0], means[1], means[1] - means[0])
    if min(len(a), len(b)) < 2:
        return untested
    variances = np.array([a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)])
    covariance = _covariance_of_means(pairs, variances, len(a), len(b))
    error = np.sqrt(max(variances.sum() - 2 * covariance, 0))
    if error <= _NO_VARIATION * max(np.abs(means)):
        return untested._replace(test="none: no variation")
    test, t, df, p = _test(a, b, pairs, untested.difference / error)
    quantiles = special.stdtrit(df, _TAILS)
    # Hedges' g is the difference over the groups' root mean variance, less its small-sample bias.
    per_t = error / np.sqrt(variances @ counts[:2] / 2)
    spread_df = len(a) + len(b) - 2 if len(a) > pairs.shape[1] else len(b) - 1
    g = t * per_t * (1 - 3 / (4 * spread_df - 1))
    return Contrast._make(
        [
            test,
            *untested[1:7],
            *(untested.difference + quantiles * error),
            *_change_percent(means, variances, covariance, quantiles[1]),
            g,
            *(special.nctdtrinc(df, _TAILS[::-1], t) * per_t),
            *(t, df, p),
        ]
    )


def anova(
    values: pd.Series, levels: Mapping[str, Sequence[str]], repeated: Collection[str]
) -> list[Effect]:
    """Test every main effect and interaction, with type III sums of squares.

    `values` is indexed by animal and then by the factors in `levels`. The `repeated` factors vary
    within an animal, and one that lacks any of their levels is left out.
    """
    between = {name: list(own) for name, own in levels.items() if name not in repeated}
    within = {name: list(own) for name, own in levels.items() if name in repeated}
    table = pd.DataFrame(
        {
            "animal": values.index.get_level_values(0),
            "group": _cells(values.index, between),
            "visit": _cells(values.index, within),
            "value": values.to_numpy(float),
        }
    ).pivot(index=["animal", "group"], columns="visit", values="value")
    table = table.reindex(columns=range(len(_contrasts(within, ())))).dropna()
    table = table[~table.index.get_level_values("animal").duplicated(keep=False)]
    group = table.index.get_level_values("group").to_numpy(int)
    terms = {term: _contrasts(between, term) for term in _subsets(between)}
    design = np.hstack(list(terms.values()))
    owners = [term for term, columns in terms.items() for _ in columns.T]
    enough = len(np.unique(group)) == len(design) < len(group)
    kind = "mixed " if within and between else "repeated-measures " if within else ""
    effects = []
    for factors in list(_subsets(levels))[1:]:
        effect = Effect(" × ".join(factors), "none: too few", len(group))
        if enough:
            term = tuple(name for name in factors if name in between)
            scores = table.to_numpy() @ _contrasts(within, factors)
            tested = np.array([owner == term for owner in owners])
            found = _f_test(scores, design[group], tested, np.abs(table.to_numpy()).max())
            test = f"{kind}ANOVA" if found else "none: no variation"
            effect = Effect(effect.effect, test, effect.n, *found)
        effects.append(effect)
    return effects


def _subsets(factors: Collection[str]) -> Iterator[tuple[str, ...]]:
    return (term for size in range(len(factors) + 1) for term in combinations(factors, size))


def _cells(index: pd.MultiIndex, levels: Mapping[str, list[str]]) -> IntArray:
    """Number the combinations of levels, with the last factor changing fastest."""
    cell = np.zeros(len(index), int)
    for name, own in levels.items():
        cell = cell * len(own) + pd.Index(own).get_indexer(index.get_level_values(name))
    return cell


def _contrasts(levels: Mapping[str, list[str]], term: Collection[str]) -> FloatArray:
    """Return orthonormal contrasts, (cells, df), among the factors in `term`, over the others."""
    contrasts: FloatArray = np.ones((1, 1))
    for name, own in levels.items():
        basis = linalg.helmert(len(own), full=True).T  # the mean, then the differences
        contrasts = np.kron(contrasts, basis[:, 1:] if name in term else basis[:, :1])
    return contrasts


def _f_test(
    scores: FloatArray, design: FloatArray, tested: BoolArray, largest: float
) -> tuple[float, ...]:
    """Test that some of a design's columns have no effect on any of the animals' scores."""
    from statsmodels.regression.linear_model import OLS

    count = scores.shape[1]
    fit = OLS(scores.T.ravel(), np.kron(np.eye(count), design)).fit()
    if np.sqrt(fit.scale) <= _NO_VARIATION * largest:
        return ()
    test = fit.f_test(np.eye(count * len(tested))[np.tile(tested, count)])
    # Greenhouse and Geisser's correction, which is 1 unless a repeated factor has three levels.
    residuals = fit.resid.reshape(count, -1)
    spread = residuals @ residuals.T
    epsilon = np.trace(spread) ** 2 / (count * (spread**2).sum())
    f, df_effect, df_error = float(test.fvalue), epsilon * test.df_num, epsilon * test.df_denom
    eta_squared = f * df_effect / (f * df_effect + df_error)
    return eta_squared, f, df_effect, df_error, stats.f.sf(f, df_effect, df_error)


def holm(p: FloatArray, weight: FloatArray) -> FloatArray:
    """Adjust p values by Holm's weighted procedure. A missing one takes no share of the error."""
    adjusted = np.full(len(p), np.nan)
    order = np.argsort(p / weight)[: np.count_nonzero(~np.isnan(p))]
    weight_left = np.cumsum(weight[order][::-1])[::-1]
    adjusted[order] = np.maximum.accumulate(p[order] * weight_left / weight[order]).clip(max=1)
    return adjusted


def half_interval(values: FloatArray) -> float:
    """Return half the width of the 95% confidence interval of a mean."""
    if len(values) < 2:
        return np.nan
    return special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))


def _is_paired(count: int, n_a: int, n_b: int) -> bool:
    return count == n_a == n_b or count >= _LEAST_PAIRS


def _covariance_of_means(pairs: FloatArray, variances: FloatArray, n_a: int, n_b: int) -> float:
    count = pairs.shape[1]
    if not _is_paired(count, n_a, n_b) or not np.ptp(pairs, axis=1).all():
        return 0.0
    return np.asarray(np.corrcoef(pairs))[0, 1] * count * np.sqrt(variances.prod() / (n_a * n_b))


def _test(
    a: FloatArray, b: FloatArray, pairs: FloatArray, t: float
) -> tuple[str, float, float, float]:
    count = pairs.shape[1]
    # SciPy warns of one group that does not vary, as when no animal in it has a mover.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if count == len(a) == len(b):
            result = stats.ttest_rel(pairs[1], pairs[0])
            return "paired t", result.statistic, result.df, result.pvalue
        result = stats.ttest_ind(b, a, equal_var=False)
    if not _is_paired(count, len(a), len(b)):
        return "Welch t", result.statistic, result.df, result.pvalue
    # Derrick, Russ, Toher and White (2017): degrees of freedom between the paired and Welch's.
    df = count - 1 + (result.df - count + 1) * (1 - 2 * count / (len(a) + len(b)))
    return "partially paired t", t, df, 2 * stats.t.sf(abs(t), df)


def _change_percent(
    means: list[float], variances: FloatArray, covariance: float, quantile: float
) -> FloatArray:
    """Return the change and Fieller's interval, which is unbounded if the reference may be 0."""
    a, b = means
    square, cross = a * a - quantile**2 * variances[0], a * b - quantile**2 * covariance
    ratios = np.array([b / a if a else np.nan, np.nan, np.nan])
    if square > 0:
        half = np.sqrt(max(cross**2 - square * (b * b - quantile**2 * variances[1]), 0))
        ratios[1:] = (cross - half) / square, (cross + half) / square
    return 100 * (ratios - 1)
