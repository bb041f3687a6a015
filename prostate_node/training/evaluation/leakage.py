"""Keep a bundle's training patients from passing for test cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.models.bundle import Bundle, Stage
from prostate_node.pipeline.models.manifest import read_manifest
from prostate_node.pipeline.models.unet import UNet
from prostate_node.training.data.cases import Case

P = TypeVar("P")
SHOWN = 10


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

    def refuse_known(self, cases: Sequence[Case], *, cross_validate: bool) -> None:
        """With `cross_validate`, one network of each U-Net stage that left a case out is enough."""

        def stages_that_know(case: Case) -> list[str]:
            knows = {stage: self._knows(stage, case) for stage in self._seen}
            if cross_validate:
                return [s for s in knows if all(knows[s]) and s not in ("patient", "forest")]
            return [stage for stage in knows if any(knows[stage])]

        known = {case.name: stages for case in cases if (stages := stages_that_know(case))}
        if known:
            lines = [f"  {name}: {', '.join(stages)}" for name, stages in known.items()][:SHOWN]
            raise UsageError(
                "\n".join(
                    [
                        f"{len(known)} cases are of patients whom the bundle learnt from:",
                        *lines,
                        *["  ..."] * (len(known) > SHOWN),
                        "They are not test cases. Hold patients out with `data split` before "
                        "training, or train with --folds and evaluate with --cross-validate.",
                    ]
                )
            )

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
