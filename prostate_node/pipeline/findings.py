"""What an analysis finds."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from prostate_node.pipeline.diffusion import Diffusion
from prostate_node.pipeline.exam import DiffusionPair, Scan
from prostate_node.pipeline.geometry import Volume
from prostate_node.pipeline.models.preprocessing import Zone

Side = Literal["right", "left"]
Level = Literal["superior", "middle", "inferior"]
LEVEL_NAMES: dict[Level, str] = {"superior": "base", "middle": "mid", "inferior": "apex"}


class Outcome(StrEnum):
    COMPLETE = "complete"
    LIMITED = "limited"
    ANATOMY_ONLY = "anatomy_only"
    DECLINED = "declined"


@dataclass(frozen=True)
class Diameters:
    """Extents in mm, along and across the T2 slices."""

    right_left: float
    antero_posterior: float
    supero_inferior: float


@dataclass(frozen=True)
class AxialLine:
    length_mm: float
    t2_slice: int
    """From 0, along the T2 grid."""
    ends_lps_mm: tuple[tuple[float, ...], tuple[float, ...]]


class Sector(NamedTuple):
    side: Side
    level: Level
    area: str

    def __str__(self) -> str:
        return f"{self.side} {LEVEL_NAMES[self.level]} {self.area}"


@dataclass(frozen=True)
class Gland:
    volume_ml: float
    peripheral_ml: float
    transition_ml: float
    diameters_mm: Diameters
    centroid_lps_mm: tuple[float, ...]
    longest_axial: dict[str, AxialLine]
    """Of the `whole` gland, and of each zone that it has."""


@dataclass(frozen=True)
class Lesion:
    number: int
    """Its value in the lesion mask. Lesion 1 has the highest score."""
    score: float
    """From 0 to 1. It ranks lesions, and is neither a probability nor a PI-RADS category."""
    volume_ml: float
    diameters_mm: Diameters
    longest_axial: AxialLine
    centroid_lps_mm: tuple[float, ...]
    mean_adc_um2_s: float
    lowest_decile_adc_um2_s: float
    zone: Zone
    side: Side
    sextants: tuple[tuple[Side, Level], ...]
    """Every sextant that it touches, the one holding most of it first."""
    sectors: tuple[Sector, ...]
    """Those that hold a tenth of it or more, in the same order."""


@dataclass(frozen=True)
class Assessment:
    """The search for lesions. An empty one means that none was marked."""

    inputs: DiffusionPair
    diffusion: Diffusion
    high_b: Volume
    """As it was searched: aligned with the T2, around the gland."""
    suspicion: Volume
    mask: Volume
    """Lesion numbers on the T2 grid."""
    lesions: tuple[Lesion, ...]
    mismatch_mm: float
    """How far the diffusion images were measured to lie from the T2, before any correction."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class SliceScore:
    t2_slice: int
    """From 0, along the T2 grid."""
    centre_lps_mm: tuple[float, ...]
    score: float


@dataclass(frozen=True)
class Classification:
    """Method B's view of the whole gland. Its scores run from 0 to 1, and are not calibrated."""

    patient_score: float
    slices: tuple[SliceScore, ...]
    real_patients: int
    """How many the patient score was fitted on. With none, it is not for radiologists."""


@dataclass(frozen=True)
class Findings:
    bundle_version: str
    learnt_real_lesions: bool
    t2: Scan
    zones: Volume
    gland: Gland
    assessment: Assessment | None
    classification: Classification | None
    why_not_assessed: str | None
    warnings: tuple[str, ...]

    @property
    def outcome(self) -> Outcome:
        return Outcome.COMPLETE if self.assessment else Outcome.ANATOMY_ONLY

    @property
    def reason(self) -> str | None:
        """Why the outcome is not `complete`."""
        return self.why_not_assessed

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        return self.assessment.lesions if self.assessment else ()

    @property
    def inputs(self) -> dict[str, Scan]:
        pair = self.assessment and self.assessment.inputs
        return {"t2": self.t2} | ({"adc": pair.adc, "high_b": pair.high_b} if pair else {})

    @property
    def patient_score(self) -> float | None:
        """Method B's, or under a bundle without it the highest lesion score."""
        if self.classification:
            return self.classification.patient_score
        if not self.assessment:
            return None
        return max((lesion.score for lesion in self.lesions), default=0.0)
