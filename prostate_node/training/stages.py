"""Train one stage: prepare a cache, fit a network to examples drawn from it, save it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from prostate_node.pipeline.geometry import Array, Volume
from prostate_node.pipeline.itk import resample
from prostate_node.pipeline.models.bundle import Plan, Stage, StageName, save_stage
from prostate_node.pipeline.models.preprocessing import Sampling, Zone
from prostate_node.pipeline.models.unet import Architecture, UNet
from prostate_node.training.anatomy_examples import draw_anatomy_example
from prostate_node.training.datasets import ZoneCase, find_zone_cases
from prostate_node.training.fit import Example, fit

CHECKPOINT_STEPS = 500

PLANS: dict[StageName, Plan] = {
    "anatomy": Plan(
        Architecture(channels=1, classes=3, widths=(16, 48, 80, 128)),
        Sampling(pixel_mm=0.8, slice_mm=3.0),
        threshold=0.5,
    ),
}


def train_anatomy(dataset: Path, bundle: Path, *, steps: int, seed: int) -> Iterator[float]:
    """Train on a folder in nnU-Net's layout, yielding each step's loss."""
    cases = find_zone_cases(dataset)
    prepared = map(_prepare_anatomy, cases)
    source = f"{len(cases)} labelled T2 volumes"
    return _train("anatomy", prepared, draw_anatomy_example, bundle, source, steps, seed)


def _prepare_anatomy(case: ZoneCase) -> Array:
    t2, zones = case.read()
    grid = PLANS["anatomy"].sampling.grid_around(
        t2.grid, t2.grid.centre_lps_mm, t2.grid.extent_zyx_mm
    )
    shares = [resample(Volume(zones.voxels == zone, zones.grid), grid) for zone in Zone]
    return np.stack([resample(t2, grid), *shares])


def _train(
    name: StageName,
    prepared: Iterable[Array],
    draw: Callable[[Sequence[Path], np.random.Generator], Example],
    bundle: Path,
    source: str,
    steps: int,
    seed: int,
) -> Iterator[float]:
    torch.manual_seed(seed)
    stage = Stage(PLANS[name], UNet(PLANS[name].architecture))
    with TemporaryDirectory(prefix="prostate-node-") as cache:
        cases = []
        for number, case in enumerate(prepared):
            cases.append(Path(cache, f"{number}.npy"))
            np.save(cases[-1], case)
        losses = fit(stage.network, partial(draw, cases), steps=steps, seed=seed)
        for step, loss in enumerate(losses, 1):
            if step % CHECKPOINT_STEPS == 0 or step == steps:
                trained_on = f"{source}; {step} of {steps} steps, seed {seed}"
                save_stage(bundle, name, stage, trained_on=trained_on)
            yield loss
