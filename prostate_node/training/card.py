"""A bundle's model card, written from its manifest and the evaluations recorded in it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prostate_node.pipeline.models.manifest import Manifest, bundle_version, read_manifest

CARD, MEASURED = "MODEL_CARD.md", "measured.json"
OWN_NOTES = "<!-- prostate-node rewrites all above this line, and keeps all below it. -->"
LIMITS = (
    "Scores are neither probabilities nor PI-RADS categories.",
    "Not made for treated glands, endorectal coils, poor images, or cancers that MRI does not "
    "show: Sun et al. left those out. Yoo et al. had only men scored PI-RADS 3 or more, on one "
    "scanner.",
    "Accuracy on scanners and patients unlike those measured above is unknown.",
)


def record_evaluation(bundle: Path, title: str, about: list[str], figures: dict[str, str]) -> None:
    measured = _measured(bundle) | {title: {"about": about, "figures": figures}}
    stored = {"bundle_version": bundle_version(bundle), "evaluations": measured}
    (bundle / MEASURED).write_text(json.dumps(stored, indent=2) + "\n")
    write_card(bundle)


def write_card(bundle: Path) -> None:
    card = bundle / CARD
    notes = card.read_text(encoding="utf-8").split(OWN_NOTES)[-1].strip() if card.exists() else ""
    lines = [*_lines(read_manifest(bundle), bundle_version(bundle), _measured(bundle)), OWN_NOTES]
    card.write_text("\n".join([*lines, "", notes]).strip() + "\n", encoding="utf-8")


def _measured(bundle: Path) -> dict[str, Any]:
    """Figures of earlier weights say nothing of these."""
    stored = json.loads((bundle / MEASURED).read_bytes()) if (bundle / MEASURED).exists() else {}
    return stored["evaluations"] if stored.get("bundle_version") == bundle_version(bundle) else {}


def _lines(manifest: Manifest, version: str, measured: dict[str, Any]) -> Iterator[str]:
    lineages = manifest.lineages() | (
        {"findings": [manifest.findings]} if manifest.findings else {}
    )
    yield from (f"# Model bundle {version}", "", "For research use only. Not a medical device.", "")
    yield from ("## Data", "", "| Model | Trained on |", "|---|---|")
    if manifest.series:
        yield f"| series | {manifest.series.trained_on} |"
    for stage, members in lineages.items():
        for number, member in enumerate(members, 1):
            yield f"| {stage}{f' {number}' * (len(members) > 1)} | {member.trained_on} |"

    yield from ("", "## Measured accuracy", "")
    yield (
        "Brackets hold 95 % intervals." if measured else "None yet: run `evaluate --record TITLE`."
    )
    for title, evaluation in measured.items():
        yield from ("", f"### {_plain(title)}", "", " ".join(evaluation["about"]), "")
        yield from (f"- {name}: {value}" for name, value in evaluation["figures"].items())

    yield from ("", "## Limits", "")
    if not any(member.real_cancers for member in lineages.get("lesions", [])):
        yield "- The lesion networks learnt from **simulated** lesions, and no real one."
    if manifest.stages.patient and not manifest.stages.patient.real_patients:
        yield "- The patient score was fitted on **simulated** patients: reports leave it out."
    yield from (f"- {limit}" for limit in LIMITS)

    yield from ("", "## Credits and licence", "")
    yield "The starter bundle's models are under Apache-2.0. The terms of the data apply too:"
    yield ""
    sources = [source for each in lineages.values() for m in each for source in m.sources]
    for source in dict.fromkeys(sources):
        yield f"- {_plain(source.credit)}. Licence: {_plain(source.licence)}."
    yield ""


def _plain(text: str) -> str:
    return " ".join(text.replace("<", "&lt;").replace("[", r"\[").split())
