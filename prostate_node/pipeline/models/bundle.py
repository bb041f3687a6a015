"""A model bundle: a folder with a manifest, and one safetensors file for each network."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.models.appearance import AppearanceModel
from prostate_node.pipeline.models.manifest import (
    MANIFEST,
    STARTER,
    StageEntry,
    StageName,
    editing_manifest,
    load_series_model,
    read_manifest,
)
from prostate_node.pipeline.models.plan import Plan
from prostate_node.pipeline.models.unet import UNet, best_device


@dataclass(frozen=True)
class Stage:
    plan: Plan
    network: UNet


@dataclass(frozen=True)
class Bundle:
    version: str
    series: AppearanceModel
    anatomy: Stage
    lesions: Stage


def load_bundle(folder: Path = STARTER) -> Bundle:
    """Load every model, onto the GPU if there is one."""
    return Bundle(
        read_manifest(folder).version,
        load_series_model(folder),
        load_stage(folder, "anatomy"),
        load_stage(folder, "lesions"),
    )


def load_stage(folder: Path, name: StageName) -> Stage:
    entry = read_manifest(folder).stages.get(name)
    path = folder / f"{name}.safetensors"
    if entry is None or not path.is_file():
        raise UsageError(f"{folder} has no {name} model. Run `prostate-node train {name}`.")
    weights = path.read_bytes()
    if hashlib.sha256(weights).hexdigest() != entry.sha256:
        raise UsageError(f"{path} is damaged: its checksum is not the one in {MANIFEST}.")
    network = UNet(entry.plan.architecture)
    network.load_state_dict(safetensors.torch.load(weights))
    return Stage(entry.plan, network.on(best_device()).eval())


def save_stage(folder: Path, name: StageName, stage: Stage, *, trained_on: str) -> None:
    """Add a stage to the bundle in `folder`, or replace it. Kernels are stored as float16."""
    weights = safetensors.torch.save(
        {
            key: value.to("cpu", torch.half if value.ndim > 1 else value.dtype).contiguous()
            for key, value in stage.network.state_dict().items()
        }
    )
    with editing_manifest(folder) as manifest:
        (folder / f"{name}.safetensors").write_bytes(weights)
        manifest.stages[name] = StageEntry(
            plan=stage.plan, sha256=hashlib.sha256(weights).hexdigest(), trained_on=trained_on
        )
