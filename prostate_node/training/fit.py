"""The training loop, for any stage."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from prostate_node.pipeline.geometry import Array
from prostate_node.pipeline.models.unet import UNet, best_device

BATCH_SIZE = 2
PEAK_LEARNING_RATE = 3e-3
WARM_UP = 0.05

Example = tuple[Array, Array]
"""Channels, and each foreground class's share of every voxel. Both are (channel, z, y, x)."""


def fit(
    network: UNet, draw: Callable[[np.random.Generator], Example], *, steps: int, seed: int
) -> Iterator[float]:
    """Train `network` in place on freshly drawn examples, yielding each step's loss."""
    device = best_device()
    network.on(device).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    rng = np.random.default_rng(seed)
    for step in range(steps):
        batch = [draw(rng) for _ in range(BATCH_SIZE)]
        images, shares = (
            torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True)
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            logits = network(images)
        loss = dice_and_cross_entropy(logits, shares)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.param_groups[0]["lr"] = _one_cycle((step + 0.5) / steps)
        optimiser.step()
        yield loss.item()
    network.eval()


def dice_and_cross_entropy(logits: Tensor, shares: Tensor) -> Tensor:
    """Dice is pooled over the batch, so that an example with nothing in it still teaches."""
    log_chances = functional.log_softmax(logits, 1)
    target = torch.cat([1 - shares.sum(1, keepdim=True), shares], 1)
    cross_entropy = -(target * log_chances).sum(1).mean()
    chances, voxels = log_chances[:, 1:].exp(), (0, 2, 3, 4)
    smoothing = 50
    overlap = 2 * (chances * shares).sum(voxels) + smoothing
    dice = overlap / (chances.sum(voxels) + shares.sum(voxels) + smoothing)
    return cross_entropy + 1 - dice.mean()


def _one_cycle(done: float) -> float:
    return PEAK_LEARNING_RATE * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)


def _has_bfloat16(device: torch.device) -> bool:
    """Where the processor only emulates it, bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
