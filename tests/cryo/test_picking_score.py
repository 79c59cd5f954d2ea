"""The parts of the default picker's score, each against an exact answer."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit

from faintly.cryo.picking.auto.exclusion import marginal_log_odds
from faintly.cryo.picking.auto.scoring import best_cutoff, typical_ratio
from faintly.cryo.picking.marking import nearest_within
from faintly.cryo.picking.segmentation import peaks_at


def test_belief_propagation_gives_the_exact_marginals_of_a_chain():
    x, alone = np.array([10.0, 15, 20, 25, 60]), np.array([1.0, 1.5, 1.0, -0.5, 0.3])
    states = np.array(list(product((0, 1), repeat=5)))
    allowed = ~(states[:, :3] & states[:, 1:4]).any(axis=1)
    weights = np.exp(states @ alone) * allowed
    found = marginal_log_odds(peaks_at(x, 0 * x, alone, (1, 99)), spacing_px=8)
    assert expit(found) == pytest.approx(weights @ states / weights.sum(), abs=0.02)
    # Two matches that fit side by side outweigh the better one between them.
    assert found[1] < min(found[0], found[2])


@pytest.mark.parametrize("separation", [2.0, 4.0])
def test_the_cutoff_has_the_best_f1_where_the_odds_are_true(separation):
    rng = np.random.default_rng(0)
    real = rng.random(20_000) < 0.2
    log_odds = separation * (rng.normal(real * separation) - separation / 2) + np.log(0.25)

    def f1(cutoff):
        return 2 * (real & (log_odds > cutoff)).sum() / (real.sum() + (log_odds > cutoff).sum())

    assert f1(best_cutoff(log_odds)) > max(map(f1, np.linspace(-3, 3, 61))) - 0.005


def test_the_typical_match_is_the_particles_though_noise_outnumbers_them():
    rng = np.random.default_rng(0)
    ratios = np.r_[rng.exponential(1, 2000), rng.normal(20, 3, 60)]
    assert typical_ratio(ratios) == pytest.approx(20, abs=1.5)


def test_each_mark_finds_the_nearest_candidate_within_reach():
    points, centres = np.random.default_rng(0).uniform(0, 100, (2, 80, 2))
    gaps = np.linalg.norm(points[:, None] - centres, axis=2)
    expected = np.where(gaps.min(axis=1) < 7, gaps.argmin(axis=1), -1)
    assert nearest_within(points, centres, 7).tolist() == expected.tolist()
    assert nearest_within(points, centres[:0], 7).tolist() == [-1] * 80
