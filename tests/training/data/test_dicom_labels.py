import shutil

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from prostate_node.training.data.cases import UNZONED
from prostate_node.training.data.download import ABOUT
from tests.support.cases import imported
from tests.support.dicom import in_order, save, series


def drawn(images, labels, names, *, kind="MANUAL", time="120000"):
    """A SEG as a viewer exports it: no empty frames, and codes left at their default."""
    algorithm = hd.AlgorithmIdentificationSequence("x", codes.DCM.ArtificialIntelligence, "1")
    tissue = codes.SCT.Tissue
    return hd.seg.Segmentation(
        in_order(series(images, 1)),
        labels,
        "BINARY",
        [
            hd.seg.SegmentDescription(n, name, tissue, tissue, kind, algorithm)
            for n, name in enumerate(names, 1)
        ],
        *(generate_uid(), 300, generate_uid(), 1, "A viewer", "model", "1", "1"),
        content_date="20260101",
        content_time=time,
    )


def only_case(images, segs, tmp_path, **extras):
    folder = save(images, tmp_path / "in")
    for number, seg in enumerate(segs):
        seg.save_as(folder / f"seg-{number}.dcm")
    cases, said = imported(folder, tmp_path / "set", **extras)
    assert len(cases) == 1, said
    return *cases.values(), said


def test_a_persons_latest_outlines_are_the_labels(images, phantom, tmp_path):
    zones, lesion = phantom.zones.voxels, phantom.lesions.voxels
    second, wrong = np.roll(lesion, 40, 2), np.roll(lesion, 9, 1)
    segs = [
        drawn(images, np.roll(zones, 9, 2), ["PZ", "TZ"], kind="AUTOMATIC", time="150000"),
        drawn(images, zones, ["Peripheral zone", "Transition zone"]),
        drawn(images, wrong, ["Lesion 1"], time="110000"),
        drawn(images, lesion, ["Lesion 1"]),
        drawn(images, second, ["Lesion 2"]),
    ]
    case, _ = only_case(images, segs, tmp_path)
    assert np.array_equal(case.read("zones").voxels, zones)
    assert np.array_equal(case.read("lesions").voxels, lesion | second)
    assert (case.facts.significant, case.facts.b_value, case.facts.model_labelled) == (
        True,
        1400,
        [],
    )
    assert "PHANTOM" not in case.name


@pytest.mark.parametrize("corrected", [False, True])
def test_our_own_results_count_only_once_corrected(corrected, images, phantom_result, tmp_path):
    segs = [pydicom.dcmread(file) for file in phantom_result.dicom_files[:5]]
    if corrected:
        segs[0].SegmentSequence[0].SegmentAlgorithmType = "SEMIAUTOMATIC"
    case, _ = only_case(images, segs, tmp_path)
    assert case.name == phantom_result.folder.name
    assert (case.has("zones"), case.has("lesions"), case.facts.significant) == (
        corrected,
        False,
        None,
    )
    if corrected:
        gland = phantom_result.findings.zones.voxels > 0
        assert np.array_equal(case.read("zones").voxels, gland * UNZONED)


def test_biopsy_targets_are_cancer_only_if_a_table_says_so(images, phantom, tmp_path):
    (tmp_path / ABOUT).write_text('{"credit": "A study", "licence": "CC BY 4.0", "targets": true}')
    segs = [drawn(images, phantom.lesions.voxels, ["Lesion"])]
    case, said = only_case(images, segs, tmp_path)
    assert (case.facts.significant, case.has("lesions")) == (None, False)
    assert "biopsy targets" in said
    for grade, significant in ((1, False), (2, True)):
        shutil.rmtree(tmp_path / "in")
        (tmp_path / "labels.csv").write_text(f"patient,isup\nPHANTOM,{grade}\nOTHER,3\n")
        case, said = only_case(images, segs, tmp_path, table=tmp_path / "labels.csv")
        assert case.facts.significant == case.has("lesions") == significant
        assert "name no case here: lines 3" in said
