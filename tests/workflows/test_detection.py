import numpy as np
import pytest
from planted_movies import axon, draw, path

import faintly
from faintly.live.filters import FWHM_PER_SIGMA

T = np.arange(30)


def f1(spots, truth, within_px=2):
    return faintly.evaluate(spots, truth.drop(columns="track"), within_px=within_px).f1


@pytest.mark.parametrize("frames", [1, 30])
@pytest.mark.parametrize("sigma", [(1.7, 1.7), (4, 1.5), (12, 2.5), (7, 7)])
def test_size_angle_and_brightness_are_measured_at_any_scale(sigma, frames):
    shape = {"frames": frames, "peak": 200, "sigma": sigma, "angle_deg": 30}
    paths = [path(50.4, 45.7, **shape), path(60 + 3 * T[:frames], 115.2, **shape)]
    movie, truth = draw(paths, (160, 210))
    spots = faintly.detect(movie)
    assert f1(spots, truth, 1.5) == 1
    length, width, brightness = spots[["length_px", "width_px", "brightness"]].median()
    assert (length, width) == pytest.approx(FWHM_PER_SIGMA * np.array(sigma), rel=0.14)
    assert brightness == pytest.approx(200, rel=0.3)
    if sigma[0] > sigma[1]:
        assert spots["orientation_deg"].median() == pytest.approx(30, abs=4)


@pytest.mark.parametrize("frames", [1, 30])
def test_a_long_rod_among_spots_is_one_object_and_two_close_spots_are_two(frames):
    paths = [path(x, 15, frames, peak=150) for x in (20, 50, 56, 90, 130)]
    beads = [path(x, 44, frames, peak=45) for x in np.arange(65, 95.1, 1)]
    movie, _ = draw(paths + beads)
    assert f1(faintly.detect(movie), draw([*paths, path(80, 44, frames)])[1]) == 1


@pytest.mark.parametrize("frames", [1, 30])
@pytest.mark.parametrize("sigma", [1.4, 3.0])
@pytest.mark.parametrize("objects", [0, 3])
def test_glow_with_ends_branches_and_crossings_holds_no_objects(frames, sigma, objects):
    shape = (150, 220)
    lines = [((-9, 40), (110, 50)), ((110, 50), (200, 15)), ((110, 50), (230, 100))]
    lines += [((20, 160), (70, 75)), ((-9, 100), (150, 130))]
    glow = 50 + sum(axon(shape, *line, peak=70, sigma=sigma) for line in lines)
    places = [(30, 43.3), (100, 120.6), (180, 79.2)][:objects]
    paths = [path(x, y, frames, peak=150) for x, y in places]
    movie, truth = draw(paths, shape, frames=frames, background=glow)
    spots = faintly.detect(movie)
    assert len(spots) == len(truth)
    assert not objects or f1(spots, truth) == 1


def test_a_lone_flash_is_dropped_and_a_merged_object_is_recovered():
    paths = [path(35 + 3 * T, 30, 30), path(125 - 3 * T, 30, 30)]
    movie, truth = draw(paths)
    movie[9] += draw([path(20, 50, 1)], background=0, noise=False)[0][0] - 100
    assert f1(faintly.detect(movie), truth, 3) == 1


def test_spots_that_never_last_are_all_kept():
    places = np.random.default_rng(0).uniform((8, 8), (150, 56), (12, 4, 2))
    paths = [path(*places[:, k].T, 12, peak=150) for k in range(4)]
    movie, truth = draw(paths)
    assert f1(faintly.detect(movie), truth) > 0.95


@pytest.mark.parametrize(("method", "still"), [("sef", 1), ("iuwt", 1), ("rpca-iuwt", 0)])
def test_the_papers_methods_find_movers_and_robust_pca_loses_the_still(method, still):
    movie, truth = draw([path(20.3 + 4 * T, 20.4, 30), path(100.5, 44.2, 30)])
    result = faintly.evaluate(faintly.detect(movie, method=method), truth, within_px=1)
    recall = result.labelled.groupby("track")["hit"].mean()
    assert list(recall) == pytest.approx([1, still], abs=0.1)
    assert result.precision > 0.9


def test_a_threshold_and_a_size_override_the_estimates():
    movie, truth = draw([path(30, 20, 30, peak=300), path(20 + 3 * T, 44, 30, peak=30)])
    assert f1(faintly.detect(movie, size_px=7), truth) > 0.98
    assert f1(faintly.detect(movie, threshold=25), truth[truth["track"] == 0]) == 1


@pytest.mark.parametrize(
    ("movie", "options", "error", "words"),
    [
        (np.zeros((2, 3, 20, 20)), {}, faintly.InputError, "axes"),
        (np.zeros((0, 20, 20)), {}, faintly.InputError, "axes"),
        (np.zeros((20, 20, 3)), {}, faintly.InputError, "too small"),
        (np.zeros((2, 20, 20), complex), {}, faintly.InputError, "real numbers"),
        (np.zeros((20, 20)), {"method": "rpca-iuwt"}, faintly.InputError, "one image"),
        (np.zeros((20, 20)), {"size_px": 50}, faintly.InputError, "size of 50 px"),
        (np.zeros((20, 20)), {"size_px": 0}, faintly.UsageError, "above zero"),
        (np.zeros((20, 20)), {"threshold": np.nan}, faintly.UsageError, "above zero"),
        (np.zeros((20, 20)), {"method": "dog"}, faintly.UsageError, "no method 'dog'"),
        (np.zeros((20, 20)), {"channel": 2}, faintly.UsageError, "channel"),
        (np.zeros((20, 20)), {"workers": 0}, faintly.UsageError, "workers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(movie, options, error, words):
    with pytest.raises(error, match=words):
        faintly.detect(movie, **options)


@pytest.mark.parametrize("method", ["auto", "sef", "iuwt", "rpca-iuwt"])
@pytest.mark.parametrize("shape", [(2, 8, 8), (7, 8, 41), (50, 33, 9), (12, 21, 20)])
def test_tiny_and_empty_movies_give_empty_tables(method, shape):
    for movie in (np.zeros(shape), np.random.default_rng(0).normal(size=shape)):
        tracks = faintly.track(movie, method=method)
        assert tracks.empty
        assert list(tracks.columns[:4]) == ["track", "frame", "x", "y"]
