import numpy as np
import pandas as pd
import pytest
from scipy import stats

from faintly.live.transport.statistics import contrast, holm

A = pd.Series([5.1, 4.4, 6.0, 5.6, 4.9, 5.3], list("abcdef"))
B = pd.Series([4.0, 3.9, 5.1, 4.2, 4.4, 4.9], list("abcdef"))


def test_separate_animals_get_welchs_test():
    found, scipy = contrast(A, B.reset_index(drop=True)), stats.ttest_ind(B, A, equal_var=False)
    assert (found.test, found.pairs, found.p) == ("Welch t", 0, scipy.pvalue)
    assert (found.difference_low, found.difference_high) == pytest.approx(
        scipy.confidence_interval()
    )
    cohen = (B.mean() - A.mean()) / np.sqrt((A.var() + B.var()) / 2)
    assert found.hedges_g == pytest.approx(cohen * (1 - 3 / 39))


def test_animals_are_paired_by_name_not_by_order():
    found, scipy = contrast(A, B[::-1]), stats.ttest_rel(B, A)
    assert (found.test, found.p) == ("paired t", pytest.approx(scipy.pvalue))
    assert (found.difference_low, found.difference_high) == pytest.approx(
        scipy.confidence_interval()
    )


@pytest.mark.parametrize("shared", [0, 5, 8])
def test_intervals_cover_the_truth_95_times_in_100(shared):
    rng, covered = np.random.default_rng(shared), []
    for _ in range(400):
        animals = rng.normal(0, 0.8, 16)
        a, b = (pd.Series(mean + animals + rng.normal(0, 0.6, 16)) for mean in (10, 9))
        found = contrast(a[:8], b[8 - shared : 16 - shared])
        covered.append(
            [
                found.difference_low < -1 < found.difference_high,
                found.change_percent_low < -10 < found.change_percent_high,
                found.hedges_g_low < -1 < found.hedges_g_high,
            ]
        )
    assert found.test == {0: "Welch t", 5: "partially paired t", 8: "paired t"}[shared]
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.035)


def test_what_cannot_be_tested_says_why():
    assert contrast(A[:1], B).test == "none: too few"
    assert contrast(A * np.nan, B).test == "none: too few"
    assert contrast(A * 0 + 0.1, B * 0 + 0.1).test == "none: no variation"
    assert contrast(A, pd.Series([0.0] * 6)).change_percent == -100


def test_holm_by_hand():
    p = np.array([0.04, np.nan, 0.01, 0.03])
    assert holm(p, np.ones(4)) == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)
    weighted = holm(p, np.array([0.8, 0.5, 0.1, 0.1]))
    assert weighted == pytest.approx([0.05, np.nan, 0.05, 0.05], nan_ok=True)
