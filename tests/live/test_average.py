import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from faintly.live.detection.average import _sorting_network, average
from faintly.live.window import Window


@given(st.lists(st.integers(), min_size=1, max_size=110))
def test_the_network_sorts(values):
    expected = sorted(values)
    for one, two in _sorting_network(len(values)):
        values[one], values[two] = sorted((values[one], values[two]))
    assert values == expected


def test_the_average_of_a_drifting_scene_has_no_mover_and_knows_its_photon_noise():
    rng = np.random.default_rng(0)
    scene = np.where(np.arange(340) < 170, 100.0, 900.0) * np.ones((40, 1))
    shifts = np.arange(41)
    frames = np.array([rng.poisson(scene[:, 40 - t : 340 - t]) for t in shifts], np.float32)
    frames[shifts, 20, 3 * shifts + 20] += 500
    found = average(Window(frames, np.column_stack([shifts, 0 * shifts]).astype(float)))
    assert np.abs(found.steady - scene)[:, 40:160].max() < 10
    noise = found.noise[:, 50:150].mean(), found.noise[:, 190:290].mean()
    np.testing.assert_allclose(noise, (10, 30), rtol=0.06)
