import io
import shutil
import subprocess
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from faintly.live.transport.statistics import anova, contrast, holm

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


LEVELS = {"genotype": ["wt", "het", "ko"], "drug": ["no", "yes"], "phase": ["a", "b", "c"]}


def animals(between, within, rng, lost=0):
    """Four animals a group, less the `lost`, each with a level of its own and uneven noise."""
    groups = list(product(*(LEVELS[name] for name in between), range(4)))[lost:]
    visits = list(product(*(LEVELS[name] for name in within)))
    rows = [(f"m{k}", *group[:-1], *visit) for k, group in enumerate(groups) for visit in visits]
    noise = rng.normal(0, np.linspace(1, 2, len(visits)), (len(groups), len(visits)))
    values = 10 + rng.normal(0, 1, (len(groups), 1)) + noise
    index = pd.MultiIndex.from_tuples(rows, names=["animal", *between, *within])
    return pd.Series(values.ravel(), index, name="value")


def effects(values, repeated=()):
    levels = {name: LEVELS[name] for name in values.index.names[1:]}
    return pd.DataFrame(anova(values, levels, repeated)).set_index("effect")


def in_r(table, script):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    start = 'options(contrasts = c("contr.sum", "contr.poly")); d <- read.csv("stdin", '
    code = f"{start}stringsAsFactors = TRUE); {script}; write.csv(found)"
    done = subprocess.run(
        ["Rscript", "-e", code], input=table.to_csv(), capture_output=True, text=True, check=True
    )
    found = pd.read_csv(io.StringIO(done.stdout), index_col=0)
    return found.set_axis(found.index.str.strip().str.replace(":", " × "))


@pytest.mark.slow
def test_an_unbalanced_anova_agrees_with_r():
    values = animals(["genotype", "drug"], [], np.random.default_rng(0), lost=2)
    r = in_r(values, 'found <- drop1(lm(value ~ genotype * drug, d), . ~ ., test = "F")[-1, ]')
    found = effects(values)
    assert found.index.tolist() == r.index.tolist() == ["genotype", "drug", "genotype × drug"]
    assert found[["f", "p"]].to_numpy() == pytest.approx(r[["F value", "Pr(>F)"]].to_numpy())


@pytest.mark.slow
def test_a_mixed_anova_of_three_factors_agrees_with_r():
    values = animals(["genotype"], ["drug", "phase"], np.random.default_rng(1))
    model = "aov(value ~ genotype * drug * phase + Error(animal / (drug * phase)), d)"
    tables = f"lapply(summary({model}), function(s) head(s[[1]], -1))"
    r = in_r(values, f"found <- do.call(rbind, unname({tables}))")
    found = effects(values, ["drug", "phase"])
    assert len(r) == 7
    assert found.f[r.index].tolist() == pytest.approx(r["F value"].tolist())
    two_levels = ["genotype", "drug", "genotype × drug"]
    assert found.p[two_levels].tolist() == pytest.approx(r["Pr(>F)"][two_levels].tolist())


@pytest.mark.slow
def test_the_correction_for_three_phases_agrees_with_r():
    values = animals(["genotype"], ["phase"], np.random.default_rng(2))
    model = "lm(cbind(a, b, c) ~ genotype, d)"
    r = in_r(values.unstack(), f'found <- anova({model}, X = ~1, test = "Spherical")[1:2, ]')
    found = effects(values, ["phase"]).loc[["phase", "genotype × phase"]]
    assert found.p.tolist() == pytest.approx(r["G-G Pr"].tolist())
    assert found.df_effect.iloc[0] < 2


def test_an_anova_worked_by_hand():
    index = pd.MultiIndex.from_tuples(
        [(k, "wt" if k < 4 else "ko", LEVELS["drug"][k // 2 % 2]) for k in range(8)],
        names=["animal", "genotype", "drug"],
    )
    values = pd.Series([1, 3, 3, 5, 5, 7, 11, 13], index)
    found = anova(values, {"genotype": ["wt", "ko"], "drug": ["no", "yes"]}, [])
    # The sums of squares are 72, 32 and 8, and the error's is 8 on 4 degrees of freedom.
    assert [effect.f for effect in found] == pytest.approx([36, 16, 4])
    assert found[2][-3:] == pytest.approx((1, 4, stats.f.sf(4, 1, 4)))


def test_an_anova_leaves_out_an_animal_that_lacks_a_phase_and_says_what_it_cannot_test():
    values = animals(["drug"], ["phase"], np.random.default_rng(3))
    lacking = effects(values.mask(np.arange(len(values)) == 1), ["phase"])
    pd.testing.assert_frame_equal(lacking, effects(values.drop("m0"), ["phase"]))
    assert set(lacking.n) == {7}
    assert set(effects(values.drop("yes", level="drug"), ["phase"]).test) == {"none: too few"}
    assert set(effects(values * 0 + 0.3, ["phase"]).test) == {"none: no variation"}
