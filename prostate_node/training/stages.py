"""Data in, a bundle out."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.models.manifest import StageName
from prostate_node.training import cluster
from prostate_node.training.card import write_card
from prostate_node.training.classifier import train_patient
from prostate_node.training.data.cases import Case, Split, read_sets
from prostate_node.training.data.importing import Extras, import_unless_sets
from prostate_node.training.data.splits import in_split
from prostate_node.training.run import Run
from prostate_node.training.saving import complete_from_starter
from prostate_node.training.segmenters import train_anatomy, train_lesions
from prostate_node.training.teaching import NothingToLearn

TRAINERS: dict[StageName, Callable[[Sequence[Case], Run], None]] = {
    "anatomy": train_anatomy,
    "lesions": train_lesions,
    "patient": train_patient,
}


def train(stages: Sequence[StageName], sources: Sequence[Path], run: Run, extras: Extras) -> None:
    """Of several stages, those that the data has no labels for stay as they are."""
    if run.bundle.resolve() in (run.work.resolve(), *run.work.resolve().parents):
        raise UsageError("The work folder holds patients' images, so it cannot be in the bundle.")
    with cluster.joined():
        run = replace(run, say=run.say if cluster.rank() == 0 else lambda _: None)
        cluster.once(partial(complete_from_starter, run.bundle))
        with _cases(sources, run, extras) as cases:
            skipped = []
            for stage in stages:
                # The validation split is the forest's, and otherwise is for choosing between runs.
                splits = (Split.TRAIN, None, *[Split.VALIDATION] * (stage == "patient"))
                try:
                    TRAINERS[stage](in_split(cases, *splits), run)
                except NothingToLearn as why:
                    skipped.append(f"The {stage} stage was not trained. {why}")
                cluster.once(partial(write_card, run.bundle))
        if len(skipped) == len(stages):
            raise UsageError("\n".join(skipped))
        for line in [*skipped, f"Saved in {run.bundle}"]:
            run.say(line)


@contextmanager
def _cases(sources: Sequence[Path], run: Run, extras: Extras) -> Iterator[list[Case]]:
    imported = run.work / "imported"

    def import_anew() -> None:
        run.work.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.rmtree(imported, ignore_errors=True)
        import_unless_sets(sources, imported, extras, run.say)

    cluster.once(import_anew)
    yield read_sets([*sources, imported])
    cluster.once(partial(shutil.rmtree, imported, ignore_errors=True))
