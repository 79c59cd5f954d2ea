"""Train the network that joins tracklets, on what the finder makes of simulated kymographs.

The tracklets that it has to judge depend on its own earlier joins, so it is trained in turns.
"""

import argparse
from functools import partial

import numpy as np
import torch
from kymograph_network import owners, tolerance_px, velocity_bins
from kymograph_scenes import Dice, scene
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from unet import export, train

from faintly.live.detection import network
from faintly.live.detection.kymograph import find_in_kymograph
from faintly.live.linking import joins, linker
from faintly.live.linking.nodes import LOOSE, in_order
from faintly.live.linking.tracklets import Scope

SHAPES = [(64, 384), (128, 256), (160, 192)]
SIDE_BY_SIDE = 24  # scenes that are linked in one call
SURE_STEPS_KEPT = 0.1  # of the pairs of single nodes that are plainly right, which are most


class Joiner(nn.Module):
    def __init__(self, features, width=96):
        super().__init__()
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, width)
        self.out = nn.Linear(width, 1)

    def forward(self, told):
        hidden = self.first(told).relu()
        return self.out(hidden + self.second(hidden).relu())


def field(dice):
    """Return the nodes of scenes that lie far apart in y, each node's object, and their scope."""
    rows, columns = SHAPES[dice.rng.integers(len(SHAPES))]
    parts, identities = [], []
    for index in range(SIDE_BY_SIDE):
        truth = scene(dice, rows, columns)
        light = np.where(truth.valid, truth.light, np.nan)
        nodes = find_in_kymograph(light, truth.tilt if truth.tilt.any() else None, 1, 1 + index % 2)
        bins = network.bin_of((nodes["steps"][:, 3] - nodes["steps"][:, 2]) / 2)
        found = np.column_stack([nodes["frame"], nodes["x"], bins])
        objects = truth.x, velocity_bins(truth), tolerance_px(truth), truth.height > 0
        owner = owners(found, nodes["odds"].copy(), *objects)
        nodes["y"] = 2 * nodes["y"] + 1000 * (index + 1)
        nodes["aside_error"] *= 2
        parts.append(nodes)
        identities.append(np.where(owner < 0, -1, owner + 10_000 * index))
    nodes = np.concatenate(parts)
    nodes["tracklet"], nodes["heading"], nodes["line"] = LOOSE, 1, np.concatenate(identities)
    nothing = np.zeros(rows, int)
    shape = 1000 * (SIDE_BY_SIDE + 1), columns
    return nodes, Scope(1, 2, np.inf, shape, np.zeros((rows, 2)), nothing > 0, nothing)


def identity(nodes, ends, way):
    """Return the object that most of the nodes near each end belong to. `line` holds it here."""
    order, bounds = in_order(nodes)
    at = np.argsort(order)[ends.node]
    tracklet = np.searchsorted(bounds, at, side="right") - 1
    inward = at[:, None] - way * np.arange(15)
    there = (inward >= bounds[tracklet, None]) & (inward < bounds[tracklet + 1, None])
    whose = np.where(there, nodes["line"][order[inward.clip(0, len(order) - 1)]], -1)
    votes = ((whose[:, :, None] == whose[:, None]) * (whose >= 0)[:, None]).sum(axis=2)
    return whose[np.arange(len(at)), votes.argmax(axis=1)]


def is_next(same, before, after, gap):
    """Mark, among pairs of one object, those with the shortest gap at both of their ends."""
    for end in (before, after):
        shortest = np.full(end.max() + 1, np.inf)
        np.minimum.at(shortest, end[same], gap[same])
        same = same & (gap <= shortest[end])
    return same


def examples(nodes, scope, joiner, dice):
    """Link one field, by the joiner or else by the truth, and return every pair that was judged."""
    gathered = []

    def judge(tracklets, tails, heads, before, after):
        told = joins.features(tracklets, tails, heads, before, after)
        one, two = (
            identity(tracklets.nodes, tails, 1)[before],
            identity(tracklets.nodes, heads, -1)[after],
        )
        right, gap = (one == two) & (one >= 0), heads.frame[after] - tails.frame[before]
        # Only an object's next tracklet is the right one, though long ones may pass over scraps.
        solid = (tails.count_nodes[before] > 3) & (heads.count_nodes[after] > 3)
        right = is_next(right, before, after, gap) | is_next(right & solid, before, after, gap)
        if joiner:
            odds = joiner(torch.from_numpy(told)).mean(dim=0)[:, 0].detach().numpy().astype(float)
        else:
            odds = np.where(right & dice.chance(0.93, len(gap)), 9.0 - 0.1 * gap, -9)
        share = np.where(np.abs(odds) > 5, SURE_STEPS_KEPT, 1) if joiner else np.full(len(gap), 0.5)
        share[(odds > 0) != right] = share.max()
        kept = dice.chance(share, len(gap))
        gathered.append(
            (told[:, kept].swapaxes(0, 1).astype(np.float16), right[kept], 1 / share[kept])
        )
        return odds

    linker.link(nodes, scope, judge)
    return gathered


def loss(joiner, told, right, weight):
    some = torch.randint(len(told), (1024,))
    odds = joiner(told[some].float()).mean(dim=1)[:, 0]
    return {"joins": binary_cross_entropy_with_logits(odds, right[some], weight[some])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, default=40)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    dice, joiner = Dice(options.seed), None
    fields = [field(dice) for _ in range(options.fields)]
    for share in (0.15, 0.3, 1):
        pairs = [
            p for one in fields[: round(share * len(fields))] for p in examples(*one, joiner, dice)
        ]
        told, right, weight = (
            torch.from_numpy(np.concatenate(part)) for part in zip(*pairs, strict=True)
        )
        print(f"{len(told)} pairs, {right.float().mean():.0%} right", flush=True)
        joiner = joiner or Joiner(told.shape[2])
        losses = partial(loss, joiner, told, right.float(), (weight / weight.mean()).float())
        train(joiner, losses, steps=round(share**0.5 * options.steps))
    export(joiner, told[0].float(), joins.WEIGHTS, seed=options.seed)


if __name__ == "__main__":
    main()
