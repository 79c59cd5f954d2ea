import numpy as np
import pytest
import tifffile
from planted_movies import axon, draw, path

from faintly.live.registration.drift import measure_drift
from faintly.live.simulation.movies import Scene, simulate_movie


@pytest.mark.parametrize("pace_px", [(2, 0), (-1.5, 1.2), (0, -1.8), (0.3, -0.1), (0, 0)])
@pytest.mark.parametrize("motile", [0.3, 0.6])
def test_a_steady_drift_is_found_at_any_pace(pace_px, motile):
    scene = Scene(
        shape=(140, 300),
        frames=30,
        axons=3,
        objects=27,
        motile_fraction=motile,
        drift_px_frame=pace_px,
        seed=7,
    )
    np.testing.assert_allclose(
        measure_drift(simulate_movie(scene).frames[:]), scene.drift_px, atol=1.2
    )


def test_dense_traffic_that_all_runs_one_way_is_no_drift():
    rng, time, shape = np.random.default_rng(0), np.arange(60), (80, 300)
    paths = [
        path(start + rng.uniform(1.5, 2.8) * time, rng.uniform(32, 48), 60, peak=200)
        for start in range(-130, 290, 14)
    ]
    glow = 20 + axon(shape, (-9, 40), (310, 40), peak=5, sigma=6)
    movie, _ = draw([one[one["x"].between(0, 299)] for one in paths], shape, background=glow)
    assert not measure_drift(movie).any()


@pytest.mark.parametrize("name", ["traced/sparse-1/movie.tif", "untraced/forked.tif"])
@pytest.mark.parametrize("frames", [20, 150])
def test_no_drift_is_invented_in_real_low_light_movies(data, name, frames):
    assert not measure_drift(tifffile.imread(data / "live" / name)[:frames]).any()
