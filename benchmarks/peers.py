"""The other programs that are timed. `make benchmark` installs them; the product never does."""

import logging
from functools import cache
from pathlib import Path

import torch

FOLDS = 5
PICAI_INPUT = (1, 3, 20, 256, 256)


@cache
def _picai_folds() -> list[torch.nn.Module]:
    from monai.networks.nets import UNet

    widths = (32, 64, 128, 256, 512, 1024)
    strides = ((2, 2, 2), (1, 2, 2), (1, 2, 2), (1, 2, 2), (2, 2, 2))
    return [UNet(3, PICAI_INPUT[1], 2, widths, strides).eval() for _ in range(FOLDS)]


@torch.inference_mode()
def picai_passes() -> None:
    """The network passes of PI-CAI's U-Net baseline for one study, with random weights."""
    images = torch.randn(PICAI_INPUT)
    for fold in _picai_folds():
        fold(images)
        fold(images.flip(-1))


def taps_gland(t2: Path, out: Path) -> None:
    """As TAPS's README shows."""
    from taps import segment

    logging.disable()  # Its remarks on each gland would break up the table.
    segment(t2, out / "gland.nii.gz", checkpoint=None)
