"""Train the networks that find and describe objects in kymographs, on simulations alone."""

import argparse
from pathlib import Path

import numpy as np
import torch
from kymograph_scenes import Dice, scene
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from unet import UNet, export, train

from faintly.core.jit import kernel
from faintly.live.detection import network
from faintly.live.detection.kymograph import flattened

# Scenes in a batch, rows and columns. Short movies and long ones must both work.
SHAPES = [(16, 64, 160), (12, 96, 144), (10, 128, 128), (16, 64, 160), (7, 192, 128), (18, 32, 256)]
SHAPES += [*SHAPES[:3], (24, 16, 256)]
PEAKS_IN_BATCH = 5000
WIDTHS = (32, 64, 80, 96)
DESCRIBED_FROM = 3  # levels


class Finder(nn.Module):
    def __init__(self):
        super().__init__()
        self.unet = UNet(6, WIDTHS, ((1, 1), (2, 2), (2, 2), (2, 0)))
        self.out = nn.Conv2d(WIDTHS[0], 4 * network.VELOCITY_BINS, 1)
        nn.init.constant_(self.out.bias, -5)

    def forward(self, image):
        levels = self.unet(image)
        return self.out(levels[0]), *levels[:DESCRIBED_FROM]


class Describer(nn.Module):
    """Whether a peak is an object; then each property, and the log of its likely error."""

    def __init__(self, width=160):
        super().__init__()
        features = sum(WIDTHS[:DESCRIBED_FROM]) + 13 + network.VELOCITY_BINS + network.NEARBY
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, width)
        self.out = nn.Linear(width, 1 + 2 * (4 + len(network.HORIZONS_FRAMES)))

    def forward(self, features):
        hidden = self.first(features).relu()
        return self.out(hidden + self.second(hidden).relu())


def tolerance_px(truth):
    """Return how far a peak spreads: the centre of a long or fast object is less certain."""
    return np.maximum(
        np.maximum(0.14 * truth.length, 0.22 * abs(np.gradient(truth.x, axis=1))), 1.0
    )


def velocity_bins(truth):
    padded = np.pad(truth.x, ((0, 0), (2, 2)), "reflect", reflect_type="odd")
    velocity = (padded[:, 3:-1] - padded[:, 1:-3]) / 3 + (padded[:, 4:] - padded[:, :-4]) / 12
    return network.bin_of(velocity).clip(0, network.VELOCITY_BINS - 1)


@kernel
def draw_targets(target, x, bins, spread, visible):
    """Fill (rows / 2, columns / 2, 4 x bins) with a bump for each object."""
    for n, t in zip(*np.nonzero(visible)):  # noqa: B905
        first = max(int(x[n, t] - 3 * spread[n, t]), 0)
        for column in range(first, min(int(x[n, t] + 3 * spread[n, t]) + 2, 2 * target.shape[1])):
            along = ((column - x[n, t]) / spread[n, t]) ** 2
            for k in range(
                max(int(bins[n, t]) - 1, 0), min(int(bins[n, t]) + 3, target.shape[2] // 4)
            ):
                place = (t // 2, column // 2, 4 * k + 2 * (t % 2) + column % 2)
                bump = np.exp(-(along + ((k - bins[n, t]) / 0.7) ** 2) / 2)
                target[place] = max(target[place], bump)


@kernel
def owners(found, strength, x, bins, spread, visible):
    """Give each peak, the strongest first, the nearest object that has none yet, or -1."""
    owner, free = np.full(len(found), -1), visible.copy()
    for peak in np.argsort(-strength):
        t, column, k = int(found[peak, 0]), found[peak, 1], found[peak, 2]
        nearest = 2.4**2
        for n in range(len(x)):
            distance = ((column - x[n, t]) / spread[n, t]) ** 2 + ((k - bins[n, t]) / 1.1) ** 2
            if free[n, t] and distance < nearest:
                nearest, owner[peak] = distance, n
        if owner[peak] >= 0:
            free[owner[peak], t] = False
    return owner


def properties(truth, found, owner, noise):
    """Return what the describer should say of each peak, with NaN where there is nothing to say."""
    wanted = np.full((len(found), 4 + len(network.HORIZONS_FRAMES)), np.nan, np.float32)
    real = owner >= 0
    n, (t, column, k) = owner[real], found[real].T
    later = t[:, None] + network.HORIZONS_FRAMES
    inside = later.clip(0, truth.x.shape[1] - 1)
    velocity = network.velocity_of(k)
    steps = truth.x[n[:, None], inside] - truth.x[n, t, None]
    steps = (steps - np.outer(velocity, network.HORIZONS_FRAMES)) / network.step_scale_px(velocity)
    wanted[real] = np.column_stack(
        [
            truth.x[n, t] - column,
            2 * np.log(truth.length[n, t] / 6),
            np.log(np.maximum(truth.height[n, t] / noise / 6, 0.03)),
            2 * truth.lean[n, t] * truth.tilt.any(),
            np.where(later == inside, steps, np.nan),
        ]
    )
    return wanted


def inputs(truth):
    light = flattened(np.where(truth.valid, truth.light, np.nan))
    return network.inputs(np.where(truth.valid, light, 0), truth.tilt, truth.valid)


def losses(finder, describer, dice):
    count, rows, columns = SHAPES[dice.rng.integers(len(SHAPES))]
    scenes = [scene(dice, rows, columns) for _ in range(count)]
    images, noises = zip(*(inputs(truth) for truth in scenes), strict=True)
    batch = torch.from_numpy(np.stack(images)).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        logits, *levels = finder(batch)
    logits = logits.float()
    targets = np.zeros((count, rows // 2, columns // 2, logits.shape[1]), np.float32)
    peaks = []
    for index, truth in enumerate(scenes):
        objects = truth.x, velocity_bins(truth), tolerance_px(truth), truth.visible
        draw_targets(targets[index], *objects)
        found, shapes = network.peaks(logits[index].detach().numpy(), truth.valid)
        owner = owners(found, shapes[:, 4], *objects)
        kept = dice.chance(PEAKS_IN_BATCH / count / (len(found) + 1), len(found))
        found, owner = found[kept], owner[kept]
        shapes = np.hstack([shapes[kept], network.nearby(images[index], found)])
        wanted = properties(truth, found, owner, noises[index])
        peaks.append((np.full(len(found), index), found, shapes, owner >= 0, wanted))
    which, found, shapes, real, wanted = (
        torch.from_numpy(np.concatenate(p)) for p in zip(*peaks, strict=True)
    )
    result = {
        "centres": 40
        * binary_cross_entropy_with_logits(logits.permute(0, 2, 3, 1), torch.from_numpy(targets))
    }
    features = []
    for depth, level in enumerate(levels, 1):
        cell = (which * level.shape[2] + (found[:, 0] >> depth)) * level.shape[3] + (
            found[:, 1] >> depth
        )
        features.append(level.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cell).float())
    said = describer(torch.cat([*features, shapes], dim=1))
    value, log_error = said[:, 1:].chunk(2, dim=1)
    log_error = log_error.clamp(-3.5, 4)
    # The log likelihood of a Laplace distribution.
    surprise = ((value - wanted.nan_to_num()).abs() / log_error.exp() + log_error) * ~wanted.isnan()
    wrong = binary_cross_entropy_with_logits(said[:, 0], real.float(), reduction="sum")
    return result | {
        "real": 0.4 * wrong / PEAKS_IN_BATCH,
        "properties": 0.025 * surprise.sum() / PEAKS_IN_BATCH,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20000)
    parser.add_argument("--rate", type=float, default=4e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--state", type=Path, default=Path("kymographs.pt"), help="kept as it trains"
    )
    parser.add_argument("--resume", type=Path, help="the state of an earlier training")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    finder, describer = Finder().to(memory_format=torch.channels_last), Describer()
    both, dice = nn.ModuleList([finder, describer]), Dice(options.seed)
    if options.resume:
        both.load_state_dict(torch.load(options.resume))

    def save():
        torch.save(both.state_dict(), options.state)
        export(
            finder, torch.zeros(1, 6, 32, 32), network.WEIGHTS / "finder.onnx", seed=options.seed
        )
        example = torch.zeros(2, describer.first.in_features)
        export(describer, example, network.WEIGHTS / "describer.onnx", seed=options.seed)

    train(
        both,
        lambda: losses(finder, describer, dice),
        steps=options.steps,
        rate=options.rate,
        checkpoint=save,
    )


if __name__ == "__main__":
    main()
