import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

from faintly.cryo.simulation.micrographs import Specimen
from faintly.errors import UsageError


def test_a_micrograph_depends_only_on_the_seed_and_its_index():
    first, again, other = (Specimen((200, 260), 32, seed=seed) for seed in (1, 1, 2))
    first.micrograph(0)
    np.testing.assert_array_equal(first.micrograph(3).pixels, again.micrograph(3).pixels)
    assert not np.array_equal(first.micrograph(3).x, other.micrograph(3).x)


def test_dark_particles_sit_at_their_true_positions_out_to_the_corners():
    ball = (np.linalg.norm(np.indices((32,) * 3) - 16, axis=0) < 10).astype(np.float32)
    specimen = Specimen((701, 1003), 90, volume=ball, contrast=300, crowding=0.05)
    made = specimen.micrograph()
    darkness = -ndimage.gaussian_filter(made.pixels, 12)
    darkness = np.clip(darkness - 0.5 * darkness.max(), 0, None)
    labels, count = ndimage.label(darkness)
    found = np.array(ndimage.center_of_mass(darkness, labels, range(1, count + 1)))
    assert count == len(made.x) > 3
    assert np.linalg.norm(found[:, None] - np.c_[made.y, made.x], axis=2).min(axis=0).max() < 0.5


def test_junk_is_dark_marked_and_free_of_particles():
    made = Specimen((400, 500), 32).micrograph(ice_blobs=2, carbon=True)
    assert 0.05 < made.junk.mean() < 0.5
    assert made.pixels[made.junk].mean() < made.pixels[~made.junk].mean() - 1
    assert not made.junk[made.y.astype(int), made.x.astype(int)].any()


def test_crowding_sets_the_count_and_empty_means_none():
    specimen = Specimen((512, 512), 32, crowding=0.4)
    made = specimen.micrograph()
    assert len(made.x) * np.pi * 16**2 / 480**2 == pytest.approx(0.4, abs=0.01)
    assert pdist(np.c_[made.x, made.y]).min() >= 32
    assert len(specimen.micrograph(empty=True).x) == 0


def test_a_particle_that_cannot_fit_is_refused():
    with pytest.raises(UsageError, match="diameter"):
        Specimen((100, 100), 80)
