"""A bundle's `bundle.json`. Reading it does not import torch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.models.appearance import AppearanceModel
from prostate_node.pipeline.models.plan import Plan

STARTER = Path(__file__).with_name("starter")
MANIFEST = "bundle.json"

StageName = Literal["anatomy", "lesions"]


class Member(BaseModel):
    sha256: str
    trained_on: str


class StageEntry(BaseModel):
    plan: Plan
    members: list[Member] = Field(min_length=1)
    """An ensemble. Member n, from 1, is in STAGE-n.safetensors."""


class Manifest(BaseModel):
    format: Literal[1] = 1
    stages: dict[StageName, StageEntry] = {}
    series: AppearanceModel | None = None

    @property
    def version(self) -> str:
        """Changes whenever a weight or a plan does."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]


def read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError) as error:
        raise UsageError(f"{folder} is not a model bundle: {error}") from error


@contextmanager
def editing_manifest(folder: Path) -> Iterator[Manifest]:
    """The manifest in `folder`, or a new one, saved on leaving."""
    folder.mkdir(parents=True, exist_ok=True)
    manifest = read_manifest(folder) if (folder / MANIFEST).exists() else Manifest()
    yield manifest
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")


def load_series_model(folder: Path = STARTER) -> AppearanceModel:
    model = read_manifest(folder).series
    if model is None:
        raise UsageError(f"{folder} has no series model. Run `prostate-node train series`.")
    return model
