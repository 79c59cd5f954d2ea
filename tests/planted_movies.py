"""Small movies of Gaussian objects on known paths, drawn without the package's simulator."""

import numpy as np
import pandas as pd

import faintly


def path(x, y, frames=40, *, peak=80.0, sigma=(1.4, 1.4), angle_deg=0.0):
    """One object. `x`, `y` and `peak` are numbers or one value a frame; a peak of 0 hides it."""
    columns = {"x": x, "y": y, "peak": peak, "along": sigma[0], "across": sigma[1]}
    return pd.DataFrame({"frame": np.arange(frames), **columns, "angle": np.radians(angle_deg)})


def draw(paths, shape=(64, 160), *, frames=None, background=50.0, noise=True, seed=0):
    """Return the movie, with photon noise and an offset of 100, and its truth."""
    empty = [path(0, 0, 0)]
    truth = pd.concat([one.assign(track=k) for k, one in enumerate(paths or empty)])
    light = np.zeros((frames or truth["frame"].max() + 1, *shape)) + background
    for row in truth.itertuples():
        reach = int(4 * row.along) + 1
        top, left = (max(round(value) - reach, 0) for value in (row.y, row.x))
        patch = light[row.frame, top : top + 2 * reach + 1, left : left + 2 * reach + 1]
        y, x = np.indices(patch.shape)
        turned = (x + left - row.x + 1j * (y + top - row.y)) * np.exp(-1j * row.angle)
        away = (turned.real / row.along) ** 2 + (turned.imag / row.across) ** 2
        patch += row.peak * np.exp(-away / 2)
    counts = np.random.default_rng(seed).poisson(light) if noise else light
    inside = truth["x"].between(0, shape[1] - 1) & truth["y"].between(0, shape[0] - 1)
    return (counts + 100).astype(np.float32), truth[inside].reset_index(drop=True)


def axon(shape, start, stop, *, peak=50.0, sigma=2.5):
    """The glow of a straight axon between two (x, y) points."""
    y, x = np.indices(shape)
    one, two = complex(*start), complex(*stop)
    share = (((x + 1j * y) - one) / (two - one)).real.clip(0, 1)
    return peak * np.exp(-(np.abs(x + 1j * y - one - share * (two - one)) ** 2) / (2 * sigma**2))


def assert_followed(tracks, truth, *, at_least=0.95, within_px=3):
    """Each object has one track, and its positions are on it."""
    found = tracks.groupby("track")[["frame", "x", "y"]].agg(["first", "last"]).round(1)
    assert len(found) == truth["track"].nunique(), found.to_numpy().tolist()
    idf1 = faintly.evaluate(tracks, truth, within_px=within_px).idf1
    assert idf1 >= at_least, (idf1, found.to_numpy().tolist())
