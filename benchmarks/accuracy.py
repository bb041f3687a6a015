"""The figures of the starter's model card: `python benchmarks/accuracy.py DATA`."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage

from prostate_node import api
from prostate_node.dicom_node.logs import silence_header_warnings
from prostate_node.pipeline.dicom.frames import Contrast, Frame
from prostate_node.pipeline.dicom.roles import classify
from prostate_node.pipeline.dicom.stacks import Stack
from prostate_node.pipeline.dicom.studies import each_study
from prostate_node.pipeline.findings import Findings
from prostate_node.pipeline.geometry import Array
from prostate_node.pipeline.itk import read_volume
from prostate_node.pipeline.models.appearance import AppearanceModel

NO_TAGS = Contrast(frozenset(), frozenset(), echo_ms=None, b_value=None, has_adc_units=False)


def dice(a: Array, b: Array) -> float:
    return 2 * int((a & b).sum()) / int(a.sum() + b.sum())


def zone_dice(findings: Findings, reference: Path) -> list[float]:
    ours, theirs = findings.zones.voxels, read_volume(reference / "zones.nii.gz").voxels
    return [dice(ours > 0, theirs > 0), dice(ours == 1, theirs == 1), dice(ours == 2, theirs == 2)]


def cancer_hits(findings: Findings, reference: Path) -> str:
    assert findings.assessment
    marks = findings.assessment.mask.voxels
    drawn = read_volume(reference / "lesions.nii.gz").voxels > 0
    cancers, count = ndimage.label(drawn, np.ones((3, 3, 3)))
    hits = []
    for cancer in (cancers == label for label in range(1, count + 1)):
        numbers = np.setdiff1d(marks[cancer], [0])
        overlap = dice(np.isin(marks, numbers), cancer)
        hits.append(f"hit by {numbers.tolist()}, Dice {overlap:.2f}" if numbers.size else "missed")
    return "; ".join(hits)


def without_tags(stack: Stack) -> Stack:
    def blank(frame: Frame) -> Frame:
        series = replace(frame.series, description="")
        return replace(frame, series=series, contrast=NO_TAGS, sequence_name="")

    return Stack(NO_TAGS, tuple(tuple(map(blank, frames)) for frames in stack.slices))


def roles_from_pixels(folder: Path, model: AppearanceModel) -> str:
    """How many stacks keep their role once only geometry and pixels are left."""
    (study,) = each_study([folder])
    blanked = replace(study, stacks=tuple(map(without_tags, study.stacks)))
    pairs = [
        (tagged.role.removesuffix("_computed"), bare.role.value)
        for tagged, bare in zip(classify(study, model), classify(blanked, model), strict=True)
    ]
    wrong = sorted({f"{true} as {seen}" for true, seen in pairs if true != seen})
    return f"{sum(true == seen for true, seen in pairs)} of {len(pairs)} {wrong or ''}"


def main(data: Path) -> None:
    silence_header_warnings()
    models, scores = api.load_bundle(), []
    print("patient | gland, PZ, TZ Dice | marks | cancers | roles from pixels")
    for folder in sorted((data / "studies").iterdir()):
        with TemporaryDirectory() as out:
            findings = api.analyze(folder, out=out, models=models)[0].findings
        assert findings
        reference, zones, hits = data / "reference-masks" / folder.name, "", ""
        if reference.exists():
            scores.append(zone_dice(findings, reference))
            zones, hits = str(np.round(scores[-1], 3)), cancer_hits(findings, reference)
        roles = roles_from_pixels(folder, models.series)
        print(folder.name, zones, len(findings.lesions), hits, roles, sep=" | ")
    print("mean |", np.mean(scores, axis=0).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
