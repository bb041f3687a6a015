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
    Member,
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
    networks: tuple[UNet, ...]


@dataclass(frozen=True)
class Bundle:
    version: str
    series: AppearanceModel
    anatomy: Stage
    lesions: Stage


def load_bundle(folder: str | Path = STARTER) -> Bundle:
    """Load every model, onto the GPU if there is one."""
    folder = Path(folder)
    return Bundle(
        read_manifest(folder).version,
        load_series_model(folder),
        load_stage(folder, "anatomy"),
        load_stage(folder, "lesions"),
    )


def load_stage(folder: Path, name: StageName) -> Stage:
    entry = read_manifest(folder).stages.get(name)
    if entry is None:
        raise UsageError(f"{folder} has no {name} model. Run `prostate-node train {name}`.")
    networks = []
    for number, member in enumerate(entry.members, 1):
        path = _weights_file(folder, name, number)
        weights = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(weights).hexdigest() != member.sha256:
            raise UsageError(f"{path} is damaged or missing: its checksum is not in {MANIFEST}.")
        network = UNet(entry.plan.architecture)
        network.load_state_dict(safetensors.torch.load(weights))
        networks.append(network.on(best_device()).eval())
    return Stage(entry.plan, tuple(networks))


def save_stage(
    folder: Path, name: StageName, plan: Plan, network: UNet, *, after: list[Member], note: str
) -> None:
    """Make the stage the members in `after`, then this network. Kernels are stored as float16."""
    weights = safetensors.torch.save(
        {
            key: value.to("cpu", torch.half if value.ndim > 1 else value.dtype).contiguous()
            for key, value in network.state_dict().items()
        }
    )
    members = [*after, Member(sha256=hashlib.sha256(weights).hexdigest(), trained_on=note)]
    with editing_manifest(folder) as manifest:
        _weights_file(folder, name, len(members)).write_bytes(weights)
        manifest.stages[name] = StageEntry(plan=plan, members=members)


def _weights_file(folder: Path, name: StageName, number: int) -> Path:
    return folder / f"{name}-{number}.safetensors"
