"""Planted particles in awkward images, through `faintly.pick`."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

import faintly
from faintly.cryo.picking.shrink import prepare
from faintly.cryo.simulation.micrographs import Specimen

DIAMETER_PX = 40
BOTH = pytest.mark.parametrize("method", ["auto", "doglfc"])


def field(shape, points, draw=None, *, noise=1.0, depth=1.0, seed=0):
    """Dark particles at (x, y) points on a grey, noisy ground."""
    y, x = np.indices(shape, np.float32)
    draw = draw or (lambda x, y: np.clip(0.4 * DIAMETER_PX - np.hypot(x, y), 0, 2) / 2)
    density = sum((draw(x - px, y - py) for px, py in points), np.zeros(shape, np.float32))
    ground = 100 + noise * np.random.default_rng(seed).standard_normal(shape, np.float32)
    return ground - depth * density.astype(np.float32)


def grid(shape, count, seed=0):
    """Jittered points that reach to within a diameter of every corner."""
    y, x = np.meshgrid(*(np.linspace(42, size - 43, count) for size in shape))
    return np.c_[x.ravel(), y.ravel()] + np.random.default_rng(seed).uniform(-6, 6, (count**2, 2))


def picked(image, **options):
    table = faintly.pick(image, **{"diameter_px": DIAMETER_PX} | options)
    return table.loc[table.kept, ["x", "y"]].to_numpy()


def errors(found, points, within_px=4):
    assert len(found) == len(points)
    distance, nearest = KDTree(found).query(points)
    assert distance.max() < within_px
    return found[nearest] - points


def ring(x, y):
    return np.abs(np.hypot(x, y) - 16) < 3


def rod(x, y):
    return (np.abs(0.8 * x + 0.6 * y) < 20) & (np.abs(0.6 * x - 0.8 * y) < 6)


@BOTH
@pytest.mark.parametrize("noise", [0, 0.05, 0.7])
def test_three_blobs_in_an_l_are_found_in_place(method, noise):
    points = np.array([(70, 60), (70, 190), (300, 190)])
    errors(picked(field((260, 400), points, noise=noise), method=method), points, 1.5)


@BOTH
@pytest.mark.parametrize("transposed", [False, True])
def test_sizes_that_the_binning_does_not_divide_leave_no_bias(method, transposed):
    shape, diameter_px = (1001, 1499), 100
    points = 2.5 * grid((400, 600), 4)
    image = field(shape, points, lambda x, y: np.exp(-(x**2 + y**2) / 1200), noise=0.05)
    if transposed:
        image, points = image.T, points[:, ::-1]
    offsets = errors(picked(image, method=method, diameter_px=diameter_px), points, 2)
    for half in (points[:, 0] < 500, points[:, 0] > 500, points[:, 1] < 500, points[:, 1] > 500):
        assert np.abs(offsets[half].mean(axis=0)).max() < 0.5


@pytest.mark.parametrize("noise", [0, 0.1, 0.7])
@pytest.mark.parametrize("draw", [ring, rod])
def test_one_ring_or_rod_is_one_pick(draw, noise):
    point = np.array([(150.0, 110.0)])
    errors(picked(field((256, 320), point, draw, noise=noise)), point)


def hot_pixels(image):
    image[[5, 100, 101, 250, 399], [9, 100, 300, 215, 439]] += [100, -100, 100, -100, -100]


def missing_values(image):
    image[96:104, 96:104] = np.nan
    image[250, 215] = np.inf


def dead_lines(image):
    image[101] = image[:, 306] = 0


def flat_border(image):
    image[:9] = image[-13:] = image[:, :11] = 0


@BOTH
@pytest.mark.parametrize("damage", [hot_pixels, missing_values, dead_lines, flat_border])
def test_detector_faults_change_no_picks(method, damage):
    points = grid((400, 440), 4)
    image = field((400, 440), points)
    clean = picked(image, method=method)
    errors(clean, points)
    damage(image)
    errors(picked(image, method=method), clean, 1.5)


@BOTH
def test_nothing_wraps_around_the_edges(method):
    points = np.array([(0, 100), (200, 200), (100, 299), (300, 80)])
    table = faintly.pick(field((300, 400), points, noise=0.3), diameter_px=40, method=method)
    opposite = table[(table.x > 370) | (table.y < 30)]
    assert not opposite.kept.any()
    assert set(table[table.reason == "edge"].x.round(-2)) <= {0, 100}


@BOTH
@settings(max_examples=4, phases=[Phase.generate])
@given(
    flips=st.sets(st.sampled_from([0, 1])),
    transposed=st.booleans(),
    gain=st.floats(1e-3, 1e3),
    offset=st.floats(-500, 500),
    shift_px=st.integers(0, 9),
)
def test_picks_follow_flips_transposes_shifts_gain_and_offset(
    method, flips, transposed, gain, offset, shift_px
):
    points = grid((340, 400), 4) + 10
    image = field((360, 420), points, noise=0.5)[shift_px:, shift_px:]
    points = points - shift_px
    for axis in flips:
        image = np.flip(image, axis)
        points[:, 1 - axis] = image.shape[axis] - 1 - points[:, 1 - axis]
    if transposed:
        image, points = image.T, points[:, ::-1]
    errors(picked(gain * (image + offset), method=method), points, 1.5)


@pytest.mark.parametrize("blur_px", [0, 2, 8])
@pytest.mark.parametrize("diameter_px", [30, None])
def test_noise_of_any_colour_holds_no_particles(blur_px, diameter_px):
    noise = np.random.default_rng(blur_px).standard_normal((2, 2, 400, 400), np.float32)
    images = noise[0] + blur_px * 2 * ndimage.gaussian_filter(noise[1], blur_px, axes=(1, 2))
    table = faintly.pick(images, diameter_px=diameter_px)
    assert not table.attrs["model"]["found_particles"]
    assert set(table.reason) == {"no particles"}


def test_counts_that_are_mostly_zero_are_scaled_by_their_true_spread():
    counts = np.random.default_rng(0).poisson(0.5, (300, 300))
    assert prepare(counts, diameter_px=20, bright=False).image.pixels.std() < 1.6


def soft_blob(x, y):
    return np.exp(-(x**2 + y**2) / 150)


@BOTH
@pytest.mark.parametrize("seed", range(3))
def test_a_lone_particle_brings_no_noise_with_it(method, seed):
    point = np.array([(413.0, 250.0)])
    errors(picked(field((500, 600), point, soft_blob, seed=seed), method=method), point)


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.7])
def test_a_few_plain_particles_near_the_border_are_not_carbon(noise):
    points = np.array(
        [(35, 200), (38, 255), (90, 228), (300, 36), (355, 40), (400, 400), (200, 300)]
    )
    errors(picked(field((440, 440), points, soft_blob, noise=noise)), points)


@BOTH
def test_a_blank_image_has_no_picks(method):
    assert len(picked(np.full((200, 200), 7, np.uint8), method=method)) == 0


@BOTH
def test_bright_particles_are_picked_when_asked_for(method):
    points = grid((400, 400), 4)
    errors(picked(-field((400, 400), points), method=method, bright=True), points)


@pytest.mark.parametrize("draw", [None, ring])
def test_particles_of_the_other_contrast_are_not_picked_by_their_fringe(draw):
    image = field((600, 600), grid((600, 600), 7), draw)
    fringed = image - 0.7 * ndimage.gaussian_filter(image, 8)
    with pytest.raises(faintly.UsageError, match="darker than the background"):
        faintly.pick(fringed, diameter_px=45, bright=True)


@pytest.mark.parametrize("diameter_px", [30, 50, (30, 60), None])
def test_the_diameter_may_be_rough_or_left_out(diameter_px):
    points = grid((600, 600), 7)
    table = faintly.pick(field((600, 600), points, ring), diameter_px=diameter_px)
    errors(table.loc[table.kept, ["x", "y"]].to_numpy(), points)
    assert float(table.attrs["model"]["diameter"].removesuffix("px")) == pytest.approx(44, rel=0.2)


def test_micrographs_of_mixed_sizes_and_an_empty_one_share_a_run():
    shapes = [(400, 400), (333, 517), (640, 300)]
    points = [grid(shape, 4, seed) for seed, shape in enumerate(shapes)]
    images = [
        field(shape, p, seed=len(shape) + shape[0]) for shape, p in zip(shapes, points, strict=True)
    ]
    table = faintly.pick([*images, field((400, 400), [])], diameter_px=DIAMETER_PX)
    kept = table[table.kept]
    for index, planted in enumerate(points):
        errors(kept.loc[kept.micrograph == index, ["x", "y"]].to_numpy(), planted)
    assert 3 not in set(kept.micrograph)


def test_the_order_of_arrays_changes_nothing():
    images = [field((200, 200), grid((200, 200), 2, seed), seed=seed) for seed in range(12)]
    forward, backward = (faintly.pick(i, diameter_px=DIAMETER_PX) for i in (images, images[::-1]))
    assert np.array_equal(np.sort(forward.score), np.sort(backward.score))


@pytest.mark.parametrize(("overlap", "count"), [(0.0, 1), (0.5, 2)])
def test_overlap_sets_how_close_picks_may_be(overlap, count):
    dot = lambda x, y: np.hypot(x, y) < 9  # noqa: E731
    image = field((200, 240), [(100, 100), (135, 100)], dot, noise=0.1)
    assert len(picked(image, method="doglfc", overlap=overlap, filter_scale=0.4)) == count


def test_max_picks_and_threshold_say_why_a_candidate_went():
    image = field((400, 400), grid((400, 400), 4))
    table = faintly.pick(image, diameter_px=DIAMETER_PX, max_picks=5)
    assert table.kept.tolist()[:6] == [True] * 5 + [False]
    assert (table.reason == "max picks").sum() == 11
    assert (table.reason[table.kept] == "").all()
    assert (table.reason[~table.kept] != "").all()
    assert len(picked(image, threshold=float(table.score[2]))) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"diameter_px": 150}, "too large for a 220 x 200 px image"),
        ({"diameter_px": 2}, "under the 6 px"),
        ({"diameter_a": 200}, "pixel size is unknown"),
        ({"diameter_px": -3}, "must be a number above zero"),
        ({"diameter_px": 30, "diameter_a": 30}, "not both"),
        ({"filter_scale": 1}, "does not apply to `method=.auto.`"),
        ({"method": "template"}, "needs `references`"),
        ({"references": np.eye(20), "method": "dog"}, "does not apply"),
        ({"method": "best"}, "no method 'best'"),
        ({"overlap": 2}, "from 0 to 1"),
        ({"threshold": np.nan}, "must be a number"),
        ({"model": "model.json", "bright": True}, "does not apply with `model`"),
    ],
)
def test_a_wrong_call_is_refused(options, message):
    with pytest.raises(faintly.FaintlyError, match=message):
        faintly.pick(field((200, 220), []), **options)


def test_a_few_blobs_of_ice_are_not_learnt_in_place_of_sparse_faint_particles():
    specimen = Specimen((1080, 1080), 36, contrast=0.7, crowding=0.06, seed=56)
    shots = [specimen.micrograph(index, ice_blobs=12, carbon=index % 3 == 1) for index in range(10)]
    table = faintly.pick([shot.pixels for shot in shots], diameter_px=36)
    for index, shot in enumerate(shots[:3]):
        found = table[table.micrograph == index].drop(columns="micrograph")
        assert faintly.evaluate(found, np.c_[shot.x, shot.y], within_px=9).f1 > 0.8


def test_a_thin_line_is_junk_and_the_particles_beside_it_are_picked():
    points = grid((640, 640), 6)
    image = field((640, 640), points, noise=3)
    image[:, 314:326] -= 1.2
    table = faintly.pick(image, diameter_px=DIAMETER_PX)
    errors(table.loc[table.kept, ["x", "y"]].to_numpy(), points, within_px=8)
    assert (table.reason[abs(table.x - 320) < 10] == "junk").mean() > 0.5
