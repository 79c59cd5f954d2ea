"""Tracks and spots only where there is an object, whatever the noise."""

import numpy as np
import pytest
from planted_movies import draw, path
from planted_noise import NOISES
from scipy import ndimage

import faintly

T = np.arange(40)


def light_of(paths, shape):
    movie, truth = draw(paths, shape, background=0, noise=False)
    return movie - 100, truth


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_an_empty_movie_gives_no_track(noise, seed):
    assert faintly.track(NOISES[noise](np.zeros((40, 96, 200)), np.random.default_rng(seed))).empty


@pytest.mark.parametrize("noise", NOISES)
def test_an_empty_kymograph_gives_no_track(noise):
    movie = NOISES[noise](np.zeros((120, 16, 200)), np.random.default_rng(0))
    assert faintly.track(movie[:, 6:11].mean(axis=1), kymograph=True).empty


@pytest.mark.parametrize("noise", NOISES)
def test_objects_are_followed(noise):
    paths = [path(40.3, 30.2, peak=60), path(121.6, 29.5, peak=50)]
    paths += [path(10 + 2.2 * T, 31, peak=60), path(190 - 2.5 * T, 29, peak=80)]
    light, truth = light_of(paths, (64, 200))
    tracks = faintly.track(NOISES[noise](light, np.random.default_rng(0)))
    assert faintly.evaluate(tracks, truth, within_px=3).idf1 > 0.95


@pytest.fixture(scope="module")
def spots():
    places = np.mgrid[25:250:50, 25:250:50].reshape(2, -1).T
    places = places + np.random.default_rng(1).uniform(-9, 9, places.shape)
    light, truth = light_of([path(x, y, 1, peak=160) for x, y in places], (256, 256))
    return light, truth.drop(columns="track")


@pytest.mark.parametrize("noise", NOISES)
def test_one_image_gives_its_spots_and_next_to_nothing_else(noise, spots):
    rng = np.random.default_rng(0)
    assert len(faintly.detect(NOISES[noise](0 * spots[0], rng)[0])) <= 1
    found = faintly.detect(NOISES[noise](spots[0], rng)[0])
    assert faintly.evaluate(found, spots[1], within_px=2).f1 > 0.95


@pytest.mark.parametrize("sigma_px", [1.5, 3, 6])
@pytest.mark.parametrize("photons", [True, False])
def test_smooth_texture_beside_clear_spots_is_no_spot(spots, sigma_px, photons):
    rng = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(rng.normal(size=(256, 256)), sigma_px)
    image = 200 + 12 * texture / texture.std() * (np.arange(256) > 100) + 2 * spots[0][0]
    found = faintly.detect(rng.poisson(image) if photons else image + rng.normal(size=image.shape))
    assert faintly.evaluate(found, spots[1], within_px=2).f1 > 0.9
