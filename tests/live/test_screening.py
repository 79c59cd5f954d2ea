"""What is no axonal transport is left out, and what cannot be tracked is refused."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from planted_movies import assert_followed, axon, draw, path
from scipy import ndimage

import faintly
from faintly.live.pipeline import analyse_movie
from faintly.live.screening import screen
from faintly.model.movie import Movie
from faintly.model.tracking import TrackSettings

T = np.arange(30)
SHAPE = (96, 240)
Y, X = np.indices(SHAPE)


@pytest.fixture(scope="module")
def traffic():
    paths = [path(x, 48, 30, sigma=(2.4, 1.4)) for x in (105, 170, 222)]
    paths += [path(90 + 3 * T, 49, 30, peak=60), path(210 - 2.5 * T, 47, 30, peak=110)]
    return draw(paths, SHAPE, background=50 + axon(SHAPE, (-9, 48), (250, 48), peak=30))


def analyse(movie, **known):
    return analyse_movie(Movie(movie, **known), TrackSettings())


def test_a_plain_movie_has_nothing_left_out_and_no_doubts(traffic):
    found = analyse(traffic[0])
    assert_followed(found.tracks, traffic[1])
    assert found.doubts == ()
    assert not found.frames["left_out"].any()


@pytest.mark.parametrize("photons", [40, 5000])
def test_a_flash_is_left_out_and_bridged(traffic, photons):
    movie = traffic[0].copy()
    movie[12:14] += photons * (0.5 + np.exp(-np.hypot(X - 150, Y - 40) / 30))
    found = analyse(movie)
    assert found.frames.query("left_out == 1")["frame"].tolist() == [12, 13]
    assert_followed(found.tracks, traffic[1])
    assert found.tracks.query("frame in (12, 13)")["bridged"].all()
    assert "2 frames" in found.doubts[0]


@pytest.mark.parametrize("photons", [200, 4000])
def test_a_cell_body_gets_no_tracks(traffic, photons):
    movie, truth = traffic
    unrest = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=movie.shape), (3, 2, 2))
    body = ndimage.gaussian_filter(1.0 * (np.hypot(X - 30, Y - 48) < 26), 2)
    found = analyse(np.minimum(movie + photons * body * np.exp(0.3 * unrest / unrest.std()), 4095))
    assert_followed(found.tracks, truth)
    assert "a cell body" in found.doubts[0]


def test_an_uneven_glow_and_a_saturated_object_are_not_left_out(traffic):
    movie = traffic[0] + 200 * np.exp(-((X - 60) ** 2 + (Y - 48) ** 2) / 5000)
    movie += 20_000 * np.exp(-((X - 150) ** 2) / 30 - (Y - 20) ** 2 / 5)
    assert not screen(movie.clip(0, 1000)).excluded.any()


def test_a_burnt_in_clock_and_scale_bar_get_no_tracks(traffic):
    frames = []
    for number, frame in enumerate(traffic[0]):
        picture = Image.fromarray((frame - 110).clip(0, 255).astype(np.uint8))
        pen = ImageDraw.Draw(picture)
        pen.text((8, 4), f"t = {number * 7:03d}", 255, ImageFont.load_default(15))
        pen.rectangle((180, 84, 225, 87), 255)
        frames.append(np.array(picture))
    found = analyse(np.array(frames))
    assert_followed(found.tracks, traffic[1])
    assert "lettering" in found.doubts[0]


@pytest.mark.parametrize("paint", [0, np.nan])
def test_a_masked_region_gets_no_tracks(traffic, paint):
    movie = np.where(np.hypot(X - 40, Y - 55) < 24, paint, traffic[0])
    assert_followed(analyse(movie).tracks, traffic[1])


def test_dark_objects_on_white_are_tracked(traffic):
    found = analyse(500 - traffic[0])
    assert_followed(found.tracks, traffic[1])
    assert found.estimates["dark"] == 1


@pytest.mark.parametrize("channels", [2, 3])
def test_unlabelled_channels_on_alternate_pages_are_refused(traffic, channels):
    other = draw([], SHAPE, frames=30, background=50 + axon(SHAPE, (-9, 48), (250, 48), peak=200))[
        0
    ]
    pages = np.stack([traffic[0], *[other] * (channels - 1)], axis=1).reshape(-1, *SHAPE)
    with pytest.raises(faintly.InputError, match=r"alternate between .* channels"):
        faintly.track(pages)


def test_a_lamp_that_flickers_on_alternate_frames_is_no_second_channel(traffic):
    movie = (traffic[0] - 100) * (1 + 0.08 * (T % 2))[:, None, None]
    assert_followed(faintly.track(movie), traffic[1])


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.float32("nan"), "NaN"), (np.uint16(4095), "saturated"), (np.uint8(255), "saturated")],
)
def test_a_movie_that_shows_nothing_is_refused_with_the_cause(value, cause):
    with pytest.raises(faintly.InputError, match=cause):
        faintly.track(np.full((12, 40, 40), value))


def test_only_what_stands_is_followed_through_a_stop_in_the_recording(traffic):
    tracks = analyse(traffic[0], times_s=T + 60.0 * (T >= 15)).tracks.groupby("track")
    spans = tracks["frame"].agg(["min", "max"]).assign(moves=tracks["x"].agg(np.ptp) > 10)
    assert sorted(map(tuple, spans.to_numpy())) == sorted(
        [(0, 29, False)] * 3 + [(0, 14, True), (15, 29, True)] * 2
    )
