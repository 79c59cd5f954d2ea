"""The networks and the linker, on kymographs with planted lines."""

import numpy as np
import pandas as pd
import pytest
from planted_movies import assert_followed
from scipy import ndimage
from scipy.special import ndtr

import faintly
from faintly.live.detection import network

T = np.arange(80)


def kymograph(*objects, columns=240, blur_px=1.4, seed=0):
    """Each object is its places, length, height over noise of 1, and perhaps its beads."""
    rows = len(objects[0][0])
    image, truth = np.random.default_rng(seed).normal(10, 1, (rows, columns)), []
    for track, (x, length_px, height, *beads) in enumerate(objects):
        away = (np.arange(columns) - x[:, None]) / blur_px
        half = length_px / 2 / blur_px
        body = (ndtr(away + half) - ndtr(away - half)) / (2 * ndtr(half) - 1)
        image += height * body * (1 + sum(beads) * np.cos(away * 0.9))
        truth.append(pd.DataFrame({"track": track, "frame": np.arange(rows), "x": x, "y": 0.0}))
    truth = pd.concat(truth, ignore_index=True)
    return image, truth[truth["x"].between(0, columns - 1)]


def track(image):
    return faintly.track(image, kymograph=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_bright_or_dark_lines_are_followed_through_their_crossings(sign):
    image, truth = kymograph((20 + 2.4 * T, 3, 6), (220 - 1.8 * T, 3, 9), (0 * T + 90, 5, 12))
    assert_followed(track(sign * image), truth, within_px=1.5)


@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_the_size_of_the_pixels_changes_no_track(scale):
    lines = [(20 + 2 * T, 2, 7), (200 - 1.2 * T, 2, 10), (0 * T + 60, 2, 8)]
    scaled = [(x * scale, length * scale, height) for x, length, height in lines]
    image, truth = kymograph(*scaled, columns=round(240 * scale), blur_px=1.6 * scale)
    tracks = track(image)
    assert_followed(tracks, truth, within_px=2 * scale)
    assert tracks["length_px"].median() == pytest.approx(4 * scale, rel=0.2)


def test_a_still_object_does_not_steal_a_mover_that_rests_on_it():
    rests = 40 + 2.5 * (T - (T - 30).clip(0, 12))
    image, truth = kymograph((rests, 3, 8), (0 * T + 115, 6, 20))
    assert_followed(track(image), truth)


@pytest.mark.parametrize("onward", [1, -1])
def test_brightness_tells_who_is_who_after_two_rest_together(onward):
    apart = 2.0 * (T - (T - 33).clip(0, 12) - 33)
    apart = np.where(apart > 0, onward * apart, apart)
    image, truth = kymograph((120 - apart, 3, 9), (120 + apart, 3, 25))
    assert_followed(track(image), truth, at_least=0.9)


def test_a_long_beaded_swaying_object_is_one_beside_a_thin_one_at_30_px_a_frame():
    sway = 6 * np.sin(T / 7)
    long = [(x + sway * way, 45, 25, 0.3) for x, way in ((150, 1), (420, -1), (700, 1))]
    image, truth = kymograph(*long, (30.0 * (T - 25), 10, 15), columns=900, blur_px=3.5)
    assert_followed(track(image), truth, at_least=0.9, within_px=10)


def test_two_objects_that_show_one_after_the_other_are_not_bridged():
    early, late = 12 * (T[:, None] < 20), 12 * (T[:, None] > 62)
    image, _ = kymograph((20 + 2 * T, 3, early), (35 + 2 * T, 3, late))
    assert track(image).groupby("track")["bridged"].sum().tolist() == [0, 0]


def test_the_short_pauses_of_a_faint_mover_are_not_rounded_off():
    paused = np.arange(160) % 20 >= 17
    x = 15 + 3.0 * np.cumsum(~paused)
    image, truth = kymograph((x, 6, 3.0), columns=450)
    found = track(image).merge(truth, on="frame", suffixes=("", "_true"))
    error = (found["x"] - found["x_true"]).groupby(found["frame"] % 20).mean()
    assert error.abs().max() < 0.8


def test_a_long_kymograph_has_no_seams():
    time = np.arange(700)
    image, truth = kymograph(
        (60 + 40 * np.sin(time / 30), 3, 6), (0 * time + 140, 3, 5), columns=160
    )
    assert_followed(track(image), truth, at_least=0.99, within_px=1.5)


def test_the_peaks_of_the_odds_are_each_rows_maxima_over_place_and_velocity():
    rng = np.random.default_rng(0)
    odds = rng.normal(-3, 1, (6, network.VELOCITY_BINS, 10)).astype(np.float32)
    valid = rng.random((6, 10)) < 0.9
    cells = odds.reshape(3, 2, -1, 5, 2).transpose(2, 1, 4, 0, 3).reshape(-1, 3, 5)
    found, shapes = network.peaks(cells, valid)
    tops = odds == ndimage.maximum_filter(odds, (1, 3, 3), mode="constant", cval=-9)
    expected = np.argwhere(tops & (odds > -2.6) & valid[:, None])
    assert found[:, [0, 2, 1]].tolist() == expected.tolist()
    padded = np.pad(odds, [(0, 0), (1, 1), (1, 1)], constant_values=-9)
    around = [padded[row, k : k + 3, x : x + 3].ravel() for row, k, x in expected]
    np.testing.assert_array_equal(2 * shapes[:, :9], around)


@pytest.mark.parametrize("still", [0, 1])
def test_movers_that_dart_five_lengths_a_frame_are_followed(still):
    darting = [(600 + pace * (T - t), 7, 15) for t, pace in ((15, 40.0), (42, 36.0), (65, 42.0))]
    objects = [(300 + 0.0 * T, 7, 15)] * still + darting
    image, truth = kymograph(*objects, columns=1200, blur_px=2.5)
    assert_followed(track(image), truth, at_least=0.9, within_px=5)
