"""Compare two groups of animals, and correct for the number of comparisons."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from faintly.model.arrays import FloatArray

_TAILS = np.array([0.025, 0.975])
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
    if error <= 1e-7 * max(np.abs(means)):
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
