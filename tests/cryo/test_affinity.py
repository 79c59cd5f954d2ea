import numpy as np
import pytest
from scipy.linalg import eig
from scipy.spatial.distance import cdist

from faintly.cryo.ranking import affinity
from faintly.cryo.ranking.affinity import Landmarks, affinity_rank
from faintly.cryo.ranking.diffusion import diffusion_map
from faintly.cryo.ranking.features import window_features
from faintly.model.micrograph import SmallImage


def paper_affinities(points, neighbour):
    distance = cdist(points, points)
    sigma = np.sort(distance, axis=1)[:, neighbour]
    return np.exp(-(distance**2) / np.outer(sigma, sigma)) - np.eye(len(points))


def paper_embedding(points):
    weights = paper_affinities(points, 7)
    degree = weights.sum(axis=1)
    values, vectors = (part.real for part in eig(weights / degree[:, None]))
    vectors /= np.sqrt(degree @ vectors**2 / degree.sum())
    return (vectors * values)[:, np.argsort(-values)[1:]]


def paper_affinity_rank(points, positives, negatives, dimensions, neighbour):
    """The paper's steps as it words them, every rank computed afresh. Returns the order."""
    embedding, positives, negatives = paper_embedding(points), list(positives), list(negatives)

    def rank(a, i):
        best = max(a[i, j] for j in positives if j != i)
        return best - np.mean([a[i, j] for j in negatives if j != i])

    chosen, separation = None, -np.inf
    for count in dimensions:
        a = paper_affinities(embedding[:, :count], neighbour)
        apart = np.mean([rank(a, i) for i in positives])
        if apart < separation:
            break
        chosen, separation = a, apart
    free, seeds = (
        set(range(len(points))) - {*positives, *negatives},
        (len(positives), len(negatives)),
    )
    while free:
        for pick, members in ((max, positives), (min, negatives)):
            if free:
                members.append(pick(sorted(free), key=lambda i: rank(chosen, i)))
                free.remove(members[-1])
    return positives[seeds[0] :] + negatives[seeds[1] :][::-1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimensions", [range(1, 7), range(5, 9)])
def test_the_order_is_that_of_the_papers_dense_algorithm(monkeypatch, seed, dimensions):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(65, 6)) + 2 * rng.normal(size=(3, 6))[np.arange(65) % 3] / 2
    positive, negative = np.isin(range(65), (0, 3, 6, 9)), np.isin(range(65), (1, 2, 4, 5))
    monkeypatch.setattr(affinity, "GRAPH_NEIGHBOURS", 65)
    place = affinity_rank(points, positive, negative, dimensions)
    expected = paper_affinity_rank(points, (0, 3, 6, 9), (1, 2, 4, 5), dimensions, 65 // 8)
    assert np.argsort(-place)[4:-4].tolist() == expected


def test_dimensions_are_added_while_they_part_the_sets(monkeypatch):
    rng = np.random.default_rng(0)
    positive = np.arange(80) < 40
    coordinates = np.c_[rng.random(80), 3.0 * positive, 9 * rng.random((80, 2))]
    monkeypatch.setattr(affinity, "diffusion_map", lambda *_: coordinates)
    chosen = affinity.best_affinity(coordinates, positive, ~positive, range(1, 5))
    np.testing.assert_allclose(chosen, paper_affinities(coordinates[:, :2], 10), atol=1e-9)


def test_a_few_seeds_find_their_ring_inside_another():
    rng = np.random.default_rng(1)
    angle, inner = rng.uniform(0, 2 * np.pi, 400), np.arange(400) < 200
    points = np.c_[np.cos(angle), np.sin(angle)] * np.where(inner, 1, 2)[:, None]
    points += rng.normal(0, 0.05, points.shape)
    first = diffusion_map(points, 2, 20)[:, 0]
    assert abs(np.corrcoef(first, inner)[0, 1]) > 0.99
    place = affinity_rank(points, np.arange(400) < 2, np.arange(400) > 397, range(1, 4))
    assert np.array_equal(place > 0.5, inner)


def test_a_landmark_keeps_its_value_and_lends_it_to_windows_nearby():
    features = np.random.default_rng(2).normal(size=(300, 20)).astype(np.float32)
    landmarks = Landmarks(features, np.linspace(0, 1, 300))
    np.testing.assert_allclose(landmarks.at(features), landmarks.values, atol=1e-4)
    np.testing.assert_allclose(landmarks.at(features + 0.1), landmarks.values, atol=0.01)


def test_features_ignore_turns_and_mirrors_but_not_shape():
    y, x = np.mgrid[-20:21, -20:21]

    def features(angle, length, hand=1):
        u, v = x * np.cos(angle) + y * np.sin(angle), hand * (y * np.cos(angle) - x * np.sin(angle))
        pixels = np.exp(-((u / length) ** 2) - (v / 3) ** 2) + np.exp(
            -((u - 4) ** 2 + (v - 5) ** 2) / 8
        )
        centre = np.array([20.0])
        return window_features(SmallImage(pixels, 1, (41, 41)), centre, centre, 20)

    apart = np.linalg.norm(features(0, 7) - features(0, 5))
    assert np.linalg.norm(features(0, 7) - features(0.7, 7, hand=-1)) < apart / 5


def test_features_follow_shape_more_than_contrast_or_background():
    y, x = np.mgrid[-20:21, -20:21]

    def features(length, contrast=1.0, background=0.0):
        pixels = background + contrast * ((abs(x) < length) & (abs(y) < 5))
        centre = np.array([20.0])
        return window_features(SmallImage(np.float32(pixels), 1, (41, 41)), centre, centre, 20)

    np.testing.assert_allclose(features(7, background=3)[:, :10], features(7)[:, :10], atol=0.05)
    apart = np.linalg.norm(features(7) - features(15))
    assert np.linalg.norm(features(7) - features(7, contrast=0.5)) < apart / 2
