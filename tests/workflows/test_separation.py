import numpy as np
import pytest
import tifffile
from planted_movies import draw, path

import faintly
from faintly.io.images.tiff_writing import write_imagej
from faintly.workflows.track import separation

T = np.arange(30)


@pytest.fixture(scope="module")
def movie():
    paths = [path(10 + 4 * T, 10, 30, peak=300), path(100, 24, 30, peak=300)]
    return draw(paths, (32, 140))[0].astype(np.uint16)


def test_movers_go_to_the_foreground_and_still_objects_to_the_background(movie):
    parts = faintly.separate(movie)
    assert parts.foreground[T, 10, 10 + 4 * T].mean() == pytest.approx(300, rel=0.05)
    assert parts.background[:, 24, 100].mean() == pytest.approx(450, rel=0.05)


def test_the_input_is_left_alone_and_threads_change_nothing(movie):
    given = movie.astype(np.float32)
    np.testing.assert_array_equal(faintly.separate(given, workers=2), faintly.separate(movie))
    np.testing.assert_array_equal(given, movie)


def test_a_high_lambda_empties_the_foreground_and_an_empty_movie_stays_empty(movie):
    assert np.abs(faintly.separate(movie, sparsity=5).foreground).max() < 1e-3
    assert not np.any(faintly.separate(0 * movie))


def test_the_command_writes_both_parts_window_by_window(movie, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(separation, "_WINDOW_FRAMES", 16)
    write_imagej(tmp_path / "a.tif", movie, pixel_size_um=0.2, interval_s=2)
    assert cli("separate", tmp_path / "a.tif", "-o", tmp_path / "out", "-j", 1).returncode == 0
    written = [tifffile.imread(tmp_path / "out" / f"{side}ground.tif") for side in ("back", "fore")]
    np.testing.assert_array_equal(written, faintly.separate(movie))
    np.testing.assert_allclose(sum(written), movie, atol=2)
    again = faintly.read_movie(tmp_path / "out" / "foreground.tif")
    assert (again.pixel_size_um, again.interval_s) == pytest.approx((0.2, 2))


def test_the_command_never_replaces_its_input(movie, cli, tmp_path):
    write_imagej(tmp_path / "background.tif", movie)
    assert (
        cli("separate", tmp_path / "background.tif", "-o", tmp_path, "--overwrite").returncode == 2
    )
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "background.tif"), movie)


@pytest.mark.parametrize(
    ("frames", "options", "status", "words"),
    [(0, (), 2, "a.tif"), (1, (), 1, "a.tif: One frame"), (5, ("--lambda", 0), 2, "above zero")],
)
def test_bad_input_is_one_line_and_writes_nothing(
    movie, cli, tmp_path, frames, options, status, words
):
    if frames:
        write_imagej(tmp_path / "a.tif", movie[:frames])
    done = cli("separate", tmp_path / "a.tif", "-o", tmp_path / "out", *options)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert words in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("frames", "longest"), [(300, 300), (600, 300), (1536, 64)])
def test_only_a_long_movie_gets_short_windows(frames, longest):
    movie = np.random.default_rng(0).poisson(100, (frames, 4, 4))
    lengths = [len(parts.background) for parts in separation.split_windows(movie, None, map)]
    assert (max(lengths), sum(lengths)) == (longest, frames)
    np.testing.assert_allclose(sum(faintly.separate(movie)), movie, atol=2)
