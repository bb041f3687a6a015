"""Train one network: prepare a cache, fit it to examples drawn from there, and save it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from prostate_node.pipeline.anatomy import segment_anatomy, zone_shares
from prostate_node.pipeline.choice import AUTOMATIC
from prostate_node.pipeline.dicom.selection import select_exam
from prostate_node.pipeline.dicom.studies import each_study
from prostate_node.pipeline.errors import Declined, UnusableDiffusion, UsageError
from prostate_node.pipeline.geometry import Array
from prostate_node.pipeline.itk import resample
from prostate_node.pipeline.models.bundle import load_stage, save_stage
from prostate_node.pipeline.models.manifest import (
    Member,
    StageName,
    load_series_model,
    read_manifest,
)
from prostate_node.pipeline.models.plan import Architecture, Plan, Sampling
from prostate_node.pipeline.models.unet import UNet
from prostate_node.pipeline.region import crop_to_gland
from prostate_node.training.anatomy_examples import draw_anatomy_example
from prostate_node.training.datasets import find_zone_cases
from prostate_node.training.fit import Example, fit
from prostate_node.training.lesion_examples import draw_lesion_example

CHECKPOINT_STEPS = 500

PLANS: dict[StageName, Plan] = {
    "anatomy": Plan(
        Architecture(channels=1, classes=3, widths=(16, 48, 80, 128)),
        Sampling(pixel_mm=0.8, slice_mm=3.0),
        threshold=0.35,  # The best on held-out volumes, as they are and made small or noisy.
    ),
    "lesions": Plan(
        Architecture(channels=4, classes=2, widths=(32, 48, 64)),
        Sampling(pixel_mm=1.0, slice_mm=3.0),
        threshold=0.5,
    ),
}


@dataclass(frozen=True)
class Run:
    bundle: Path
    steps: int
    seed: int = 0
    add: bool = False
    """Whether the network joins the stage's ensemble, or replaces it."""


def train_anatomy(dataset: Path, run: Run) -> Iterator[float]:
    """Train on a folder in nnU-Net's layout, yielding each step's loss."""
    source = "labelled T2 volumes"
    return _train("anatomy", _zone_volumes(dataset), draw_anatomy_example, source, run)


def train_lesions(studies: Sequence[Path], run: Run) -> Iterator[float]:
    """Train on lesions simulated in cancer-free DICOM studies, yielding each step's loss."""
    source = "ADC and high-b pairs of cancer-free studies, with simulated lesions"
    return _train("lesions", _backgrounds(studies, run.bundle), draw_lesion_example, source, run)


def _zone_volumes(dataset: Path) -> Iterator[Array]:
    for case in find_zone_cases(dataset):
        t2, zones = case.read()
        grid = PLANS["anatomy"].sampling.grid_around(
            t2.grid, t2.grid.centre_lps_mm, t2.grid.upright_extent_zyx_mm
        )
        yield np.stack([resample(t2, grid), *zone_shares(zones, grid)])


def _backgrounds(studies: Sequence[Path], bundle: Path) -> Iterator[Array]:
    """Every way that the pipeline could read each study, scanner's maps and computed alike."""
    series_model, anatomy_stage = load_series_model(bundle), load_stage(bundle, "anatomy")
    for study in each_study(studies):
        try:
            exam = select_exam(study, series_model, AUTOMATIC)
            anatomy = segment_anatomy(exam.t2.load(), anatomy_stage)
            for alone in [replace(exam, diffusion=(pair,)) for pair in exam.diffusion] or [exam]:
                region = crop_to_gland(alone, anatomy, PLANS["lesions"].sampling)
                yield np.stack([region.adc_um2_s.voxels, region.high_b.voxels, *region.zone_shares])
        except (Declined, UnusableDiffusion) as why:
            raise UsageError(f"Study {study.uid} cannot be a background. {why}") from why


def _train(
    name: StageName,
    prepared: Iterable[Array],
    draw: Callable[[Sequence[Path], np.random.Generator], Example],
    source: str,
    run: Run,
) -> Iterator[float]:
    plan, kept = PLANS[name], _ensemble(run.bundle, name) if run.add else []
    with TemporaryDirectory(prefix="prostate-node-") as cache:
        cases = []
        for number, case in enumerate(prepared):
            cases.append(Path(cache, f"{number}.npy"))
            np.save(cases[-1], case)
        torch.manual_seed(run.seed)
        network = UNet(plan.architecture)
        losses = fit(network, partial(draw, cases), steps=run.steps, seed=run.seed)
        for step, loss in enumerate(losses, 1):
            if step % CHECKPOINT_STEPS == 0 or step == run.steps:
                note = f"{len(cases)} {source}; {step} of {run.steps} steps, seed {run.seed}"
                save_stage(run.bundle, name, plan, network, after=kept, note=note)
            yield loss


def _ensemble(bundle: Path, name: StageName) -> list[Member]:
    entry = read_manifest(bundle).stages.get(name)
    if entry is None or entry.plan != PLANS[name]:
        raise UsageError(f"{bundle} has no {name} network of the same plan to add to.")
    return entry.members
