"""What the networks share: a small U-Net, the training loop, and the export to ONNX."""

import io
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn


def convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalisation and ReLU. Even sizes go with a stride of 2."""
    layer = nn.Conv2d(before, after, size, stride, (size - stride) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Features at 1/2, 1/4, ... of the input's size, whose sides must divide by 2^len(widths).

    `depths` gives each level's 3 x 3 convolutions on the way down, and on the way up.
    """

    def __init__(
        self, channels: int, widths: Sequence[int], depths: Sequence[tuple[int, int]]
    ) -> None:
        super().__init__()
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for (before, width), (down, up) in zip(pairwise([channels, *widths]), depths, strict=True):
            first = convolution(before, width, 4 if before == channels else 2, 2)
            self.down.append(
                nn.Sequential(first, *(convolution(width, width) for _ in range(down)))
            )
            self.up.append(nn.Sequential(*(convolution(width, width) for _ in range(up))))
        self.narrow = nn.ModuleList(nn.Conv2d(deep, fine, 1) for fine, deep in pairwise(widths))

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return each level's features, finest first."""
        levels = []
        for down in self.down:
            image = down(image)
            levels.append(image)
        for level in reversed(range(len(self.narrow))):
            deeper = self.narrow[level](levels[level + 1])
            wider = nn.functional.interpolate(deeper, scale_factor=2.0)
            levels[level] = self.up[level](levels[level] + wider)
        return levels


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by the quintic Newton-Schulz steps of Jordan's Muon."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-12)).bfloat16()
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.float()


def train(
    network: nn.Module,
    loss_of_batch: Callable[[], dict[str, Tensor]],
    *,
    steps: int,
    rate: float = 4e-3,
    checkpoint: Callable[[], None] = lambda: None,
) -> None:
    """Minimise the sum of the named losses, with Muon for matrices and Adam for the rest.

    Layers named `out` take Adam's steps. The rate falls to zero over the last 70% of the steps.
    """
    named = dict(network.named_parameters())
    matrices = {
        weight: torch.zeros_like(weight)
        for name, weight in named.items()
        if weight.ndim > 1 and "out" not in name.split(".")
    }
    adam = torch.optim.Adam([w for w in named.values() if w not in matrices], betas=(0.9, 0.98))
    totals: dict[str, float] = {}
    for step in range(1, steps + 1):
        now = rate * min(step / 60, 1, (steps + 1 - step) / (0.7 * steps))
        network.train().zero_grad()
        losses = loss_of_batch()
        sum(losses.values()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        adam.param_groups[0]["lr"] = now
        adam.step()
        with torch.no_grad():
            for weight, momentum in matrices.items():
                momentum.lerp_(weight.grad, 0.07)
                update = _orthogonalised(weight.grad.lerp(momentum, 0.93).flatten(1))
                size = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - 0.05 * now).add_(update.reshape(weight.shape), alpha=-now * size)
        totals = {name: totals.get(name, 0) + loss.item() for name, loss in losses.items()}
        if step % 250 == 0 or step == steps:
            means = (
                f"{name} {total / ((step - 1) % 250 + 1):.4f}" for name, total in totals.items()
            )
            print(f"step {step}, {time.process_time():.0f} s:", *means, flush=True)
            totals = {}
            checkpoint()


def export(network: nn.Module, example: Tensor, path: Path, *, seed: int) -> None:
    """Write ONNX with 16-bit weights, and the command, seed and CPU time that made them.

    The input may have any size along its first axis and, if it is an image, its last two.
    """
    free = {axis: f"size{axis}" for axis in (0, 2, 3) if axis < example.ndim}
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (example,),
            buffer,
            input_names=["input"],
            dynamic_axes={"input": free},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) > 1:
            name, halved = weight.name, numpy_helper.to_array(weight).astype("float16")
            weight.CopyFrom(numpy_helper.from_array(halved, f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    script = Path(sys.argv[0])
    made = {
        "command": shlex.join(["python", f"training/{script.name}", *sys.argv[1:]]),
        "seed": str(seed),
        "cpu_seconds": f"{time.process_time():.0f}",
    }
    onnx.helper.set_model_props(model, made)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
