import numpy as np
import pandas as pd
import pytest

from faintly.live.channels import pair_channels, steadiest
from faintly.live.simulation.movies import Scene, SecondLabel, simulate_channels

FRAMES = np.arange(60)


def tracks_of(*places, y=20.0, **columns):
    """One track for each array of x, which is NaN where the object is not seen."""
    rows = [pd.DataFrame({"track": k, "frame": FRAMES, "x": x}) for k, x in enumerate(places)]
    return pd.concat(rows, ignore_index=True).dropna().assign(y=y, **columns)


def as_tracked(truth, noise_px, *, lost=0.0, lag_frames=0.0):
    """The truth with a tracker's faults: noise, lost stretches, and new numbers after them."""
    rng = np.random.default_rng(0)
    rows = truth.sort_values(["track", "frame"], ignore_index=True).assign(width_px=3.3)
    rows["x"] += lag_frames * rows.speed_px_frame
    rows[["x", "y"]] += rng.normal(0, noise_px, (len(rows), 2))
    rows["track"] = 10 * rows.track + rows.frame // 20 * bool(lost)
    return rows[rng.random(rows.track.max() + 1)[rows.track] >= lost]


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 1])
def test_the_share_and_the_offset_are_found_through_a_trackers_faults(share):
    first, second = simulate_channels(Scene(seed=1), SecondLabel(share, offset_px=(1.6, -1.2)))
    dim = as_tracked(second.truth, 0.7, lost=0.05, lag_frames=0.5)
    *both, offset = pair_channels(as_tracked(first.truth, 0.3), dim, 60)
    for movers in (tracks.query("stationary == 0") for tracks in both):
        assert movers.shared.mean() == pytest.approx(share, abs=0.1)
        assert movers.together.mean() == pytest.approx(movers.shared.mean(), abs=0.07)
        assert movers.together_by_chance.mean() < 0.04
    assert offset == (pytest.approx((1.6, -1.2, 0.5), abs=0.15) if share else None)


def test_passing_a_still_object_or_pausing_beside_it_is_no_company():
    pausing = np.interp(FRAMES, [0, 10, 50, 59], [0, 30, 30, 57])
    long_and_still = tracks_of(30 + 0 * FRAMES, length_px=60.0)
    mover, _, _ = pair_channels(tracks_of(pausing), long_and_still, 60)
    assert not mover.together.any()


def test_partners_that_part_are_together_only_until_then():
    turning = 4.0 * np.minimum(FRAMES, 60 - FRAMES)
    for tracks in pair_channels(tracks_of(4.0 * FRAMES), tracks_of(turning), 60)[:2]:
        assert tracks.together.to_numpy()[:29].all()
        assert not tracks.together.to_numpy()[32:].any()


def test_a_slow_pair_is_found_at_a_high_frame_rate():
    noise = np.random.default_rng(0).normal(0, 0.3, (2, 60))
    first, second, _ = pair_channels(*(tracks_of(0.25 * FRAMES + n) for n in noise), 60)
    assert first.together.all()
    assert second.together.all()


def test_chance_gives_the_share_of_unrelated_dense_traffic():
    rng, shares = np.random.default_rng(0), []
    for _ in range(6):
        starts, speeds = rng.uniform(-200, 300, (2, 40, 1)), rng.normal(3, 0.2, (2, 40, 1))
        places = starts + speeds * FRAMES
        places[(places < 0) | (places > 300)] = np.nan
        first, _, _ = pair_channels(*(tracks_of(*channel) for channel in places), 60)
        shares.append((first.together.mean(), first.together_by_chance.mean()))
    found, chance = np.mean(shares, axis=0)
    assert found > 0.3
    assert found == pytest.approx(chance, abs=0.07)


def test_a_channel_with_no_tracks_leaves_the_other_alone():
    tracks = tracks_of(3.0 * FRAMES)
    first, second, offset = pair_channels(tracks, tracks[:0], 60)
    assert (first.together.sum(), len(second), offset) == (0, 0, None)


def test_drift_is_measured_in_the_clearer_channel():
    scene = Scene(shape=(48, 160), frames=8, axons=2, objects=10)
    clear, dim = (one.frames for one in simulate_channels(scene, SecondLabel(0, brightness=0.3)))
    assert (steadiest([clear, dim]), steadiest([dim, clear])) == (0, 1)
