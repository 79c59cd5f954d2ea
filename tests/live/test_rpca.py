import numpy as np
import pytest
from planted_movies import draw, path

from faintly.live.detection import rpca
from faintly.live.detection.rpca import robust_pca


def objective(low_rank, sparse):
    singular = np.linalg.svd(low_rank.reshape(len(low_rank), -1), compute_uv=False)
    return singular.sum() + np.abs(sparse).sum() / np.sqrt(sparse[0].size)


def test_a_planted_low_rank_and_sparse_pair_is_recovered():
    rng = np.random.default_rng(0)
    low_rank = (rng.normal(size=(60, 3)) @ rng.normal(size=(3, 900))).reshape(60, 30, 30)
    sparse = rng.normal(0, 10, low_rank.shape) * (rng.random(low_rank.shape) < 0.03)
    parts = robust_pca((low_rank + sparse).astype(np.float32), tolerance=1e-5)
    assert np.linalg.norm(parts.background - low_rank) < 0.01 * np.linalg.norm(low_rank)
    assert np.linalg.norm(parts.foreground - sparse) < 0.01 * np.linalg.norm(sparse)


@pytest.fixture
def movie():
    return draw([path(20 + 3 * np.arange(40), 20), path(100, 44, peak=900)], (96, 160))[0]


def test_learning_from_a_sample_of_pixels_reaches_the_same_objective(movie, monkeypatch):
    whole = objective(*robust_pca(movie.copy()))
    monkeypatch.setattr(rpca, "_SAMPLED_PIXELS_PER_FRAME", 100)
    parts = robust_pca(movie.copy())
    assert objective(*parts) == pytest.approx(whole, rel=1e-3)
    assert np.linalg.norm(sum(parts) - movie) < 1.1e-3 * np.linalg.norm(movie)


def test_the_objective_is_pyrpcas(movie):
    pyrpca = pytest.importorskip("pyrpca")
    movie = movie[:, :50, :120].copy()
    data = movie.reshape(len(movie), -1).T.astype(float)
    theirs = pyrpca.rpca_pcp_ialm(data, len(data) ** -0.5, tol=1e-3, verbose=False)
    expected = objective(*(part.T for part in theirs))
    assert objective(*robust_pca(movie)) == pytest.approx(expected, rel=1e-3)
