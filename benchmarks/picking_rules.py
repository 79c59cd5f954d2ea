"""What each rule of the default picker gains: it is switched off, and all is picked again."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np
import pandas as pd
from harness import DATA, goal
from picking import NOISE, SPECIMENS, with_noise
from scipy.spatial import KDTree

import faintly
from faintly.cryo.picking.auto.scoring import JUNK_WEIGHTS, Features
from faintly.cryo.simulation.micrographs import Specimen
from faintly.cryo.simulation.shadows import with_beads, with_beam_edge
from faintly.io.images.mrc import read_stack
from faintly.model.picking import Mask

LEAST_GAIN, UNLABELLED = 0.005, DATA / "cryo" / "unlabelled"
# Model-labelled middles of the side views in t20s.png.
BARRELS = [(376, 777), (610, 802), (868, 552), (665, 637), (757, 207), (630, 260), (410, 113)]
# Each rule, as the names under cryo.picking to replace, and what switches it off.
RULES = {
    "foil fills what its edge cuts off": {"junk._SURE_SHARE": 2},
    "what junk encloses is masked": {"junk._POCKET_SHARE": 0},
    "faint seeds are sought under a strict mask": {"auto.sizing.STRICT": Mask()},
    "what does not fit is masked": {"auto.sizing._beneath": lambda *_: None},
    "the network proposes": {"auto.search._NETWORK_LOG_ODDS": 99},
    "the round average shares the score": {"auto.search._ROUND_WEIGHT": 0},
    "the round average centres": {"auto.search._polished": lambda peaks, *_: peaks},
    "seeds move to the network's centres": {"auto.seeding._SNAP_DIAMETERS": 0},
    "seeds on a fringe are dropped": {"auto.seeding._INVERTED_SHARE": 2},
    "like objects are unmasked": {"auto.sizing._MASKED_SHARE": 2},
    "a wider scale is tried": {"auto.sizing._WIDER_GAIN": np.inf},
    "side lobes are not learnt": {"auto.learning._SIDE_LOBE_SHARE": -np.inf},
    "half-masked particles are sought": {"auto.sizing._LEFT_SHARE": np.inf},
    "seeds go to the middle of a ridge": {"segmentation._RIDGE_BLUR_CELLS": 0.3},
    "rare views are dropped": {"auto.learning._FEWEST_IN_VIEW": 0},
    "faint views get more passes": {"auto.sizing._FAINT_PASSES": 2},
    "low peaks count hidden particles": {"auto.crowding._PER_LOW_EXCESS": 0},
    "small views count hidden particles": {"auto.crowding._PER_CORE": 0},
    "a lone micrograph needs the network": {"auto.crowding._CONFIRMING_DENSITY": 1e-9},
    "dark foil sets no scale": {"auto.scoring._rescaling": lambda *_: 1},
    "neighbours compete": {"auto.scoring.marginal_log_odds": lambda peaks, _: peaks.score},
    "a micrograph may be empty": {"auto.crowding._FULL_LOG_ODDS": 1e9},
    "each micrograph has its own signal": {"auto.scoring._SAMPLE_WEIGHT": 10_000},
} | {
    f"junk feature: {name}": {"auto.scoring.JUNK_WEIGHTS": JUNK_WEIGHTS * (np.arange(7) != index)}
    for index, name in enumerate(Features._fields)
}


def darkened(shot, radius_px: float):
    """Leave a hole around one corner, in foil that lets a fiftieth of the beam through."""
    lit = np.where(np.hypot(*np.indices(shot.pixels.shape)) < radius_px, 1, 0.02)
    mean, seen = shot.pixels.mean(), np.hypot(shot.x, shot.y) < radius_px - 40
    pixels = (mean * lit + (shot.pixels - mean) * lit**0.5).astype(np.float32)
    return replace(shot, pixels=pixels, x=shot.x[seen], y=shot.y[seen])


def picked(path: Path, diameter_px: float | None) -> pd.DataFrame:
    return faintly.pick(path, diameter_px=diameter_px).query("kept")[["x", "y"]]


def off_the_carbon() -> float:
    """Its left three quarters are carbon."""
    table = faintly.pick(UNLABELLED / "mostly-carbon.png", diameter_px=16)
    return (table.x[table.kept] >= 384).mean() if table.kept.any() else 1.0


def centred_barrels() -> float:
    found = (picked(UNLABELLED / "t20s.png", size) for size in (150, 170, None))
    return np.mean([KDTree(points).query(BARRELS)[0] < 20 for points in found])


def off_the_ice() -> float:
    folder = UNLABELLED / "ice-ball"
    mask = read_stack(folder / "contamination_mask.mrc")[0][0] > 0.5
    x, y = picked(folder / "Ucsf_stack_1142_DW.mrc", 30).round().astype(int).to_numpy().T
    return 1 - mask[y, x].mean() if len(x) else 0.0


def left_empty() -> float:
    holes = sorted((UNLABELLED / "graded" / "empty-ice").glob("*.png"))
    return 1 - np.mean([len(picked(path, 14)) for path in holes]) / 500


# Images with no labels. A full one would have some 500 picks.
UNSCORED = {
    "t20s": centred_barrels,
    "mostly carbon": off_the_carbon,
    "empty holes": left_empty,
    "ice ball": off_the_ice,
}


@cache
def cases() -> dict[str, tuple[list, pd.DataFrame, float, dict]]:
    """Return each case's images, its truth, its diameter in pixels, and how it is picked."""
    every = {}
    for name, (diameter_px, *_) in (SPECIMENS | {"stain-mixture": (14,)}).items():
        paths = sorted((DATA / "cryo" / name / "images").iterdir())
        truth = pd.read_csv(DATA / "cryo" / name / "labels.csv")
        truth["micrograph"] = truth.micrograph.map({p.name: i for i, p in enumerate(paths)})
        images = [faintly.read_micrograph(path).pixels for path in paths]
        options = {"diameter_px": diameter_px, "bright": "stain" in name}
        every[name] = images, truth, diameter_px, options
    images, truth, diameter_px, options = every["negative-stain"]
    every["stain, told 2/3 of the size"] = images, truth, diameter_px, options | {"diameter_px": 29}
    images, truth, diameter_px, options = every["viral"]
    every["viral, told 3/4 of the size"] = images, truth, diameter_px, options | {"diameter_px": 45}
    for name, strength in NOISE.items():
        images, truth, diameter_px = with_noise(name, strength)
        every[f"{name} with noise"] = images, truth, diameter_px, {"diameter_px": diameter_px}
    usual = Specimen((720, 720), 40)
    faint = Specimen((960, 960), 40, contrast=0.4, crowding=0.4)
    sparse = Specimen((960, 960), 40, contrast=4, crowding=0.03)
    crowded = Specimen((1000, 1000), 40, contrast=0.35, crowding=0.6)
    z, y, x = np.indices((48,) * 3) - 24
    rings = (np.abs(np.hypot(x, y) - 9) < 4) & (np.abs(z) < 18) & (np.abs(np.abs(z) % 9 - 4.5) < 3)
    barrel = Specimen((720, 720), 48, volume=rings.astype(np.float32), contrast=1.5)
    ball = (np.sqrt(x**2 + y**2 + z**2) < 20).astype(np.float32)
    spheres = Specimen((720, 720), 40, volume=ball, contrast=4, crowding=0.05)
    simulated = {
        "beads": [with_beads(usual.micrograph(i), 50, radius_px=10) for i in range(3)],
        "beam": [with_beam_edge(usual.micrograph(i), fringe_px=20) for i in range(3)],
        "ice and carbon": [usual.micrograph(i, ice_blobs=8, carbon=True) for i in range(3)],
        "faint, some empty": [faint.micrograph(i, empty=i > 3) for i in range(6)],
        "mostly dark": [darkened(usual.micrograph(i), 500 if i == 0 else 2000) for i in range(3)],
        "sparse among ice": [sparse.micrograph(i, ice_blobs=8) for i in range(4)],
        "faint and crowded": [crowded.micrograph(i) for i in range(6)],
        "barrels": [barrel.micrograph(i) for i in range(3)],
        "spheres": [spheres.micrograph(i) for i in range(3)],
    }
    for name, shots in simulated.items():
        truth = pd.concat(
            pd.DataFrame({"micrograph": i, "x": s.x, "y": s.y}) for i, s in enumerate(shots)
        )
        every[name] = [shot.pixels for shot in shots], truth, 40, {"diameter_px": 40}
    return every


def figures(name: str) -> pd.Series:
    if name in UNSCORED:
        return pd.Series({"share that is right": UNSCORED[name]()})
    images, truth, diameter_px, options = cases()[name]
    table = faintly.pick(images, **options)
    shapes = {str(index): image.shape for index, image in enumerate(images)}
    limits = {"within_px": diameter_px / 4, "border_px": diameter_px, "image_shape": shapes}
    result = faintly.evaluate(table, truth, **limits)
    # Micrographs with no particles are not in the truth, and their picks count too.
    stray = table.kept[~table.micrograph.isin(truth.micrograph)].sum() / (2 * len(truth))
    error = result.matches.error_px.median() / diameter_px
    return pd.Series(
        {"AP": result.average_precision, "F1": result.f1 / (1 + stray), "centring": -error}
    )


def rules(_: Path, quick: bool) -> None:
    """Each rule goes through the cases, smallest first, until one shows it to be worth keeping."""
    names = sorted(cases(), key=lambda name: _area(*cases()[name]))
    names, with_all = [*names[:3], *UNSCORED, *names[3:]][: 1 if quick else None], cache(figures)
    for rule, switches in list(RULES.items())[: 1 if quick else None]:
        gains = {}
        for name in names:
            before = with_all(name)
            with ExitStack() as stack:
                for target, off in switches.items():
                    stack.enter_context(patch(f"faintly.cryo.picking.{target}", off))
                gains[name] = (before - figures(name).fillna(0)).max()
            if gains[name] >= LEAST_GAIN:
                break
        best = max(gains, key=gains.get)
        goal(f"{rule}, gain on {best}", gains[best], at_least=LEAST_GAIN)


def _area(images: list, _: pd.DataFrame, diameter_px: float, __: dict) -> float:
    return sum(image.size for image in images) / diameter_px**2


if __name__ == "__main__":
    harness.main(rules)
