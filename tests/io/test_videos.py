import sys

import numpy as np
import pytest
import tifffile
from matplotlib import colormaps

from faintly import InputError, read_micrograph, read_movie

cv2 = pytest.importorskip("cv2")
T, Y, X = np.mgrid[:12, :64, :96]
NOISE = np.random.default_rng(0).uniform(0, 0.1, T.shape)
MOVIE = NOISE + 0.9 * sum(np.exp(-((X - 20 - 4 * T) ** 2 + (Y - y) ** 2) / 30) for y in (12, 28))


def write_video(path, colours, codec):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, colours.shape[2:0:-1])
    for frame in (255 * colours[..., 2::-1]).astype(np.uint8):
        video.write(np.ascontiguousarray(frame))
    video.release()
    return path


@pytest.mark.parametrize("table", ["gray", "viridis", "inferno", "hot"])
@pytest.mark.parametrize(("name", "codec"), [("m.avi", "MJPG"), ("m.mp4", "mp4v")])
def test_a_video_gives_its_frames_in_any_order_and_no_interval(tmp_path, table, name, codec):
    movie = read_movie(write_video(tmp_path / name, colormaps[table](MOVIE), codec))
    assert (movie.frames.shape, movie.interval_s) == (MOVIE.shape, None)
    for time in (7, 2, 11):
        assert np.corrcoef(movie.frames[time].ravel(), MOVIE[time].ravel())[0, 1] > 0.96


def test_a_rainbow_is_refused_and_merged_channels_are_offered(tmp_path):
    merged = np.stack([MOVIE[:, ::-1], MOVIE, MOVIE[:, ::-1]], axis=-1)
    for colours in (colormaps["jet"](MOVIE), merged):
        path = write_video(tmp_path / "m.avi", colours, "MJPG")
        with pytest.raises(InputError, match=r"3 channels.*export it in grey"):
            read_movie(path)
    green = read_movie(path, channel="green").frames[:]
    assert np.corrcoef(green.ravel(), MOVIE.ravel())[0, 1] > 0.96


def test_false_colour_keeps_the_order_of_a_micrographs_values(tmp_path):
    ramp = np.tile(np.linspace(0, 1, 50), (40, 1))
    tifffile.imwrite(tmp_path / "m.tif", colormaps["viridis"](ramp, bytes=True)[..., :3])
    assert (np.diff(read_micrograph(tmp_path / "m.tif").pixels) > 0).all()


def test_a_damaged_video_is_named(tmp_path):
    whole = write_video(tmp_path / "whole.avi", colormaps["gray"](MOVIE), "MJPG").read_bytes()
    for content in (whole[: len(whole) * 2 // 3], whole[:100], b"ffconcat version 1.0\n"):
        (tmp_path / "m.avi").write_bytes(content)
        with pytest.raises(InputError, match=r"m\.avi: .*cut short"):
            read_movie(tmp_path / "m.avi").frames[:]


def test_without_the_extra_the_message_gives_its_name(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    (tmp_path / "m.mp4").write_bytes(b"movie")
    with pytest.raises(InputError, match=r'pip install "faintly\[video\]"'):
        read_movie(tmp_path / "m.mp4")
