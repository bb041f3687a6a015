"""Keep a bundle's training patients from passing for test cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from prostate_node.pipeline.models.bundle import Bundle, Stage
from prostate_node.pipeline.models.manifest import read_manifest
from prostate_node.pipeline.models.unet import UNet
from prostate_node.training.data.cases import Case
from prostate_node.training.data.splits import patients_of

P = TypeVar("P")


class Memory:
    """Whom each model that will have a say has learnt from."""

    def __init__(self, bundle: Path, *, anatomy_only: bool) -> None:
        lineages = read_manifest(bundle).lineages()
        if anatomy_only:
            lineages = {"anatomy": lineages["anatomy"]}
        self.unrecorded = [
            name for name, each in lineages.items() if any(m.seen is None for m in each)
        ]
        self._seen = {name: [set(m.seen or []) for m in each] for name, each in lineages.items()}

    def stages_that_know(self, case: Case, *, cross_validate: bool) -> list[str]:
        """With `cross_validate`, only those that cannot do without the networks that know it."""
        knows = {stage: self._knows(stage, case) for stage in self._seen}
        if cross_validate:
            return [s for s in knows if all(knows[s]) and s not in ("patient", "forest")]
        return [stage for stage in knows if any(knows[stage])]

    def unseen_real(self, cases: Sequence[Case]) -> list[Case]:
        """The real cases whose patient is known to be new to every model."""
        return [
            case
            for patient in ([] if self.unrecorded else patients_of(cases))
            if not any(self.stages_that_know(case, cross_validate=False) for case in patient)
            for case in patient
            if not case.facts.simulated
        ]

    def strangers_to(self, case: Case, models: Bundle) -> Bundle:
        """The bundle without the networks that know this case; without method B, if that does."""

        def without(name: str, stage: Stage[P, UNet]) -> Stage[P, UNet]:
            knows = self._knows(name, case) or [False] * len(stage.networks)
            kept = tuple(net for net, known in zip(stage.networks, knows, strict=True) if not known)
            return replace(stage, networks=kept)

        method_b_knows = any(self._knows("patient", case) + self._knows("forest", case))
        return replace(
            models,
            anatomy=without("anatomy", models.anatomy),
            lesions=without("lesions", models.lesions),
            patient=None if method_b_knows else models.patient,
        )

    def _knows(self, stage: str, case: Case) -> list[bool]:
        return [not seen.isdisjoint(case.marks) for seen in self._seen.get(stage, [])]
