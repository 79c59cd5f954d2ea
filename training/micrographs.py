"""Train the network that finds junk, centres and sizes in micrographs, on simulations alone.

python training/micrographs.py [--steps N] [--seed N] [--output FILE]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from micrograph_scenes import PATCH_PX, random_patch
from micrograph_specimens import random_particle
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from unet import UNet, export, train

from faintly.cryo.picking.network_input import OUTPUTS

WEIGHTS = Path("src/faintly/cryo/picking/segmentation.onnx")
# A patch costs as much to simulate as to learn from, so each is shown a few times, turned.
BATCH, NEW_PER_BATCH, POOL = 12, 4, 1500


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet(2, (16, 32, 48, 64), ((1, 1), (1, 1), (1, 1), (3, 0)))
        self.out = nn.Conv2d(16, len(OUTPUTS), 3, padding=1)
        nn.init.constant_(self.out.bias, -3)
        nn.init.zeros_(self.out.bias[1])

    def forward(self, image: Tensor) -> Tensor:
        return self.out(self.unet(image)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    network = Network().to(memory_format=torch.channels_last)
    pool: list[list[Tensor]] = []

    def loss_of_batch() -> dict[str, Tensor]:
        for _ in range(NEW_PER_BATCH if pool else 100):
            pool.append([torch.tensor(a).half() for a in random_patch(rng, random_particle(rng))])
        del pool[:-POOL]
        chosen = [pool[index] for index in rng.integers(len(pool), size=BATCH)]
        turns, mirror = int(rng.integers(4)), [3] * int(rng.integers(2))
        inputs, truth = (
            torch.stack(maps).rot90(turns, (2, 3)).flip(mirror)
            for maps in zip(*chosen, strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            maps = network(inputs.bfloat16().contiguous(memory_format=torch.channels_last))
        maps, truth = maps.float().contiguous(), truth.float()
        return {
            "centre": 2 * cross_entropy(maps[:, 0], truth[:, 0]),
            "size": 4 * (truth[:, 0] * (maps[:, 1] - truth[:, 1]) ** 2).mean(),
            "junk": 3 * cross_entropy(maps[:, 2:], truth[:, 2:]),
        }

    def checkpoint() -> None:
        export(network, torch.zeros(1, 2, PATCH_PX, PATCH_PX), options.output, seed=options.seed)

    train(network, loss_of_batch, steps=options.steps, checkpoint=checkpoint)


if __name__ == "__main__":
    main()
