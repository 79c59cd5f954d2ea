"""How truly two channels' co-transport is measured, from pixels."""

import numpy as np
from harness import DATA, goal, main

import faintly
from faintly.live.simulation.movies import Scene, SecondLabel, simulate_channels


def _measured(first, second):
    tracks = faintly.track({"first": first, "second": second})
    return faintly.transport(tracks, movie=first).movie


def shares(folder, quick):
    """Channels 2 px apart. The second has the brightness of the dim simulated movies."""
    for share in (0.6,) if quick else (0, 0.3, 0.6, 1):
        found, true, offsets_px = [], [], []
        for seed in range(1 if quick else 3):
            label = SecondLabel(share, offset_px=(1.6, -1.2), brightness=0.45)
            made = simulate_channels(Scene(seed=seed), label)
            rows = _measured(*(one.frames[:] for one in made))
            found.append(rows["cotransport_fraction"])
            true.append([one.truth.query("stationary == 0")["shared"].mean() for one in made])
            offsets_px.append(rows[["offset_x_px", "offset_y_px"]].iloc[1] - list(label.offset_px))
        print(f"{share:.0%}: found {np.mean(found, 0).round(3)}, true {np.mean(true, 0).round(3)}")
        worst = 100 * np.abs(np.subtract(found, true)).max()
        goal(f"{share:.0%} shared: worst movie and channel, points off", worst, at_most=7)
        if share:
            goal(f"{share:.0%} shared: offset's error, px", np.abs(offsets_px).max(), at_most=0.3)


def unrelated(folder, quick):
    """Real data as each other's second channel: a recording's halves, and two different ones."""
    vesicles, mitochondria = (
        _pixels(f"axon-{name}/frames") for name in ("vesicles", "mitochondria")
    )
    pairs = {"vesicles, first and second half": (vesicles[:75], vesicles[75:150])}
    if not quick:
        pairs["vesicles and mitochondria"] = _alike(_band(vesicles), _band(mitochondria))
        dense = _pixels("untraced/kymo-dense.tif").swapaxes(0, 1)
        pairs["a dense kymograph's halves"] = _alike(*np.array_split(dense, 2))
        two = (_pixels(f"traced/kymo-{name}/kymograph.tif") for name in ("b1a1", "d2a1"))
        pairs["two kymographs"] = _alike(*(image.swapaxes(0, 1) for image in two))
    for name, pair in pairs.items():
        rows = _measured(*pair)
        found, chance = rows["cotransport_fraction"], rows["cotransport_chance"]
        print(f"{name}: found {found.round(3).tolist()}, chance {chance.round(3).tolist()}")
        goal(f"{name}: points from chance", 100 * (found - chance).abs().max(), at_most=7)


def _pixels(name):
    return faintly.read_movie(DATA / "live" / name).frames[:]


def _alike(*movies):
    frames, _, columns = np.min([movie.shape for movie in movies], axis=0)
    return [movie[:frames, :, :columns] for movie in movies]


def _band(movie, half_px=16):
    """Cut out the rows around a level axon, so that two movies' axons lie over each other."""
    middle = np.diff(movie.astype(np.float32), axis=0).std(axis=0).mean(axis=1).argmax()
    top = int(np.clip(middle - half_px, 0, movie.shape[1] - 2 * half_px))
    return movie[:, top : top + 2 * half_px]


if __name__ == "__main__":
    main(shares, unrelated)
