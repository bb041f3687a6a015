"""A model bundle: a folder with a manifest, and one safetensors file for each stage."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.models.preprocessing import Sampling
from prostate_node.pipeline.models.unet import Architecture, UNet, best_device

STARTER = Path(__file__).with_name("starter")
MANIFEST = "bundle.json"

StageName = Literal["anatomy", "lesions"]


@dataclass(frozen=True)
class Plan:
    """All that must travel with a network's weights for them to be used as they were trained."""

    architecture: Architecture
    sampling: Sampling
    threshold: float


@dataclass(frozen=True)
class Stage:
    plan: Plan
    network: UNet


@dataclass(frozen=True)
class Bundle:
    version: str
    anatomy: Stage
    lesions: Stage


class _Entry(BaseModel):
    plan: Plan
    sha256: str
    trained_on: str


class _Manifest(BaseModel):
    format: Literal[1] = 1
    stages: dict[StageName, _Entry] = {}


def load_bundle(folder: Path = STARTER) -> Bundle:
    """Load every stage onto the GPU if there is one, else the CPU."""
    digest = hashlib.sha256(_read_manifest(folder).model_dump_json().encode()).hexdigest()
    return Bundle(digest[:12], load_stage(folder, "anatomy"), load_stage(folder, "lesions"))


def load_stage(folder: Path, name: StageName) -> Stage:
    entry = _read_manifest(folder).stages.get(name)
    path = folder / f"{name}.safetensors"
    if entry is None or not path.is_file():
        raise UsageError(f"{folder} has no {name} model. Run `prostate-node train {name}`.")
    weights = path.read_bytes()
    if hashlib.sha256(weights).hexdigest() != entry.sha256:
        raise UsageError(f"{path} is damaged: its checksum is not the one in {MANIFEST}.")
    network = UNet(entry.plan.architecture)
    network.load_state_dict(safetensors.torch.load(weights))
    return Stage(entry.plan, network.to(best_device()).eval())


def save_stage(folder: Path, name: StageName, stage: Stage, *, trained_on: str) -> None:
    """Add a stage to the bundle in `folder`, or replace it. Weights are stored as float16."""
    weights = safetensors.torch.save(
        {
            key: value.to("cpu", torch.half if value.ndim > 1 else value.dtype).contiguous()
            for key, value in stage.network.state_dict().items()
        }
    )
    manifest = _read_manifest(folder) if (folder / MANIFEST).exists() else _Manifest()
    manifest.stages[name] = _Entry(
        plan=stage.plan, sha256=hashlib.sha256(weights).hexdigest(), trained_on=trained_on
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.safetensors").write_bytes(weights)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")


def _read_manifest(folder: Path) -> _Manifest:
    try:
        return _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError) as error:
        raise UsageError(f"{folder} is not a model bundle: {error}") from error
