import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from faintly.core.peaks import close_pairs, find_peaks, spaced


@given(seed=st.integers(0, 1000), count=st.integers(0, 300), distance=st.floats(0.5, 60))
def test_close_pairs_are_those_of_a_kd_tree(seed, count, distance):
    points = np.random.default_rng(seed).uniform(-50, 150, (count, 2))
    found = list(zip(*close_pairs(*points.T, distance), strict=True))
    assert sorted(found) == sorted(KDTree(points).query_pairs(distance))


@given(seed=st.integers(0, 1000), distance=st.floats(1, 30))
def test_spacing_is_greedy_best_first(seed, distance):
    points = np.random.default_rng(seed).uniform(0, 100, (150, 2))
    kept = []
    for index, point in enumerate(points):
        if all(np.hypot(*(point - points[other])) >= distance for other in kept):
            kept.append(index)
    assert np.flatnonzero(spaced(*points.T, distance)).tolist() == kept


@given(seed=st.integers(0, 1000), height=st.integers(1, 30), width=st.integers(1, 30))
def test_peaks_are_the_local_maxima(seed, height, width):
    response = np.random.default_rng(seed).normal(size=(height, width))
    peaks = find_peaks(response, threshold=0.2)
    expected = (response == ndimage.maximum_filter(response, 3)) & (response > 0.2)
    assert sorted(zip(peaks.row, peaks.column, strict=True)) == list(
        map(tuple, np.argwhere(expected))
    )
    assert (np.diff(peaks.score) <= 0).all()


def test_positions_are_sub_pixel():
    y, x = np.indices((30, 40))
    peaks = find_peaks(np.exp(-((x - 21.3) ** 2 + (y - 11.8) ** 2) / 18), threshold=0.5)
    assert (*peaks.x, *peaks.y) == pytest.approx((21.3, 11.8), abs=0.02)


def test_a_plateau_is_one_peak_at_its_middle():
    response = np.zeros((9, 9))
    response[3:5, 5:7] = 1
    peaks = find_peaks(response, threshold=0)
    assert (*peaks.x, *peaks.y) == (5.5, 3.5)
