import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from faintly.live.simulation.movies import Scene, simulate_movie

SMALL = {"shape": (60, 200), "frames": 12, "axons": 2, "objects": 10}


def test_frames_are_the_same_however_they_are_sliced():
    whole = simulate_movie(Scene(**SMALL)).frames[:]
    assert np.array_equal(simulate_movie(Scene(**SMALL)).frames[7:9], whole[7:9])
    assert not np.array_equal(simulate_movie(Scene(**SMALL, seed=1)).frames[:], whole)


def test_an_object_has_the_place_brightness_and_length_that_the_truth_gives():
    dark = {"glow_photons": 0, "background_photons": 0, "bleaching_per_frame": 0.1}
    scene = Scene(**SMALL | {"axons": 1, "objects": 1}, **dark, bend_px=0, drift_px_frame=(0.3, 1))
    made = simulate_movie(scene)
    image, truth = made.frames.expected_photons(5), made.truth.set_index("frame").loc[5]
    assert ndimage.center_of_mass(image) == pytest.approx((truth.y, truth.x), abs=0.02)
    assert image.max() == pytest.approx(truth.photons * 0.9**5, rel=0.07)
    profile = np.interp(np.arange(0, 200, 0.01), np.arange(200), image.sum(axis=0))
    assert (profile > profile.max() / 2).sum() / 100 == pytest.approx(truth.length_px, abs=0.15)


@pytest.mark.parametrize("photons", [3, 100])
def test_noise_is_photon_noise_through_the_gain_plus_read_noise(photons):
    scene = Scene(**SMALL | {"axons": 0}, background_photons=photons, gain=3, read_noise=4)
    frames = simulate_movie(scene).frames
    expected = frames.expected_photons(0)
    error = frames[:1][0] - (3 * expected + 100)
    assert error.mean() == pytest.approx(0, abs=0.7)
    assert error.var() == pytest.approx(9 * expected.mean() + 16, rel=0.05)


def test_traffic_is_steady_and_as_asked():
    scene = Scene(frames=600, objects=300, angle_deg=30, retrograde_px_frame=2)
    truth = simulate_movie(scene).truth
    counts, speed = truth.groupby("frame").size(), truth.speed_px_frame
    assert [counts[:50].mean(), counts[-50:].mean()] == pytest.approx([300, 300], rel=0.06)
    assert 1 - truth.stationary.mean() == pytest.approx(0.4, abs=0.03)
    assert [speed[speed > 0].mean(), speed[speed < 0].mean()] == pytest.approx([3.5, -2], rel=0.05)


def test_the_command_writes_a_study(cli, tmp_path):
    small = ("--frames", 4, "--width", 80, "--height", 40, "--axons", 1, "--objects", 3, "-j", 1)
    assert cli("simulate", "movie", "-o", tmp_path, "--animals", 2, *small).returncode == 0
    sheet, truth = (pd.read_csv(tmp_path / name) for name in ("samples.csv", "truth.csv"))
    assert sheet.groupby("condition").animal.nunique().to_dict() == {"control": 2, "mutant": 2}
    assert set(truth.movie) == set(sheet.movie)
    assert tifffile.imread(tmp_path / sheet.movie[7]).shape == (4, 40, 80)


def test_options_of_a_study_are_refused_without_one(cli, tmp_path):
    done = cli("simulate", "movie", "-o", tmp_path, "--slowing", 0.5)
    assert done.returncode == 2
    assert "only with --animals" in done.stderr
