import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from prostate_node.pipeline.itk import read_volume
from prostate_node.training.phantom import make_phantom
from prostate_node.training.phantom_dicom import phantom_study
from tests.support import forms
from tests.support.dicom import change, seg_labels, series
from tests.support.outside import program


def read(result, name):
    return pydicom.dcmread(result.folder / f"{name}.dcm")


def texts(result):
    return " ".join(e.value for e in read(result, "report").iterall() if e.keyword == "TextValue")


def page(result):
    text = subprocess.check_output(
        [program("pdftotext"), result.folder / "report.pdf", "-"], text=True
    )
    assert text.count("\f") == 1
    return " ".join(text.split())


def assert_valid(result):
    for file in result.dicom_files:
        report = subprocess.run([program("dciodvfy"), file], capture_output=True, errors="replace")
        assert [line for line in report.stderr.splitlines() if line.startswith("Error")] == []
    subprocess.run(
        [program("dsrdump"), result.folder / "report.dcm"], check=True, capture_output=True
    )


def test_other_peoples_validators_accept_every_object(phantom_result):
    assert len(phantom_result.dicom_files) == 4
    assert_valid(phantom_result)


def test_the_segmentations_hold_the_masks_on_every_t2_slice(phantom_result, images):
    zones, lesions = (
        read_volume(phantom_result.folder / f"{name}.nii.gz").voxels
        for name in ("zones", "lesions")
    )
    for name, mask in {"gland": zones > 0, "zones": zones, "lesions": lesions}.items():
        seg = read(phantom_result, name)
        assert (seg.SegmentationType, seg.NumberOfFrames) == ("BINARY", 22 * mask.max())
        assert seg.FrameOfReferenceUID == images[0].FrameOfReferenceUID
        assert np.array_equal(seg_labels(seg, series(images, 1)), mask)


def test_the_report_links_each_segment_and_agrees_with_findings_json(phantom_result):
    report = hd.sr.srread(phantom_result.folder / "report.dcm")
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    segs = {seg.SOPInstanceUID: seg for seg in map(pydicom.dcmread, phantom_result.dicom_files[:3])}
    volumes = {}
    for group in report.content.get_volumetric_roi_measurement_groups():
        link = group.referenced_segment
        (number,) = link.referenced_segment_numbers
        segment = segs[link.referenced_sop_instance_uid].SegmentSequence[number - 1]
        assert group.tracking_uid == segment.TrackingUID
        volumes[segment.SegmentLabel] = group.get_measurements(codes.SCT.Volume)[0].value
    gland, (lesion,) = phantom_result.record["gland"], phantom_result.record["lesions"]
    assert volumes == {
        "Prostate": gland["volume_ml"],
        "Peripheral zone": gland["peripheral_ml"],
        "Transition zone": gland["transition_ml"],
        "Lesion 1": lesion["volume_ml"],
    }
    assert [measurement.value for measurement in group.get_measurements()[1:]] == [
        *lesion["diameters_mm"].values(),
        lesion["mean_adc_um2_s"],
        lesion["score"],
    ]


def test_every_result_says_research_use_and_carries_the_warnings(phantom_result):
    for result in map(pydicom.dcmread, phantom_result.dicom_files):
        assert "research use only" in result.SeriesDescription
    assert phantom_result.record["warnings"]
    for sentence in ("For research use only", *phantom_result.record["warnings"]):
        assert sentence in texts(phantom_result)
        assert sentence in page(phantom_result)


def test_no_lesion_and_not_assessed_read_differently_and_leave_no_old_mask(images, analyze):
    assert (analyze(images).folder / "lesions.dcm").exists()
    healthy = phantom_study(make_phantom([]))
    for study, sentence in (
        (healthy, "No lesion marked. This does not rule out cancer."),
        (series(healthy, 1), "Lesions were NOT assessed."),
    ):
        result = analyze(study)
        assert [file.stem for file in result.dicom_files] == ["gland", "zones", "report"]
        assert sentence in texts(result)
        assert sentence in page(result)
        assert_valid(result)


def test_a_multi_frame_t2_is_cited_frame_by_frame(images, analyze):
    (t2,) = forms.enhanced(series(images, 1), lambda _: "one file")
    result = analyze([t2])
    assert_valid(result)
    seg = read(result, "gland")
    (cited,) = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert (cited.ReferencedSOPClassUID, cited.ReferencedSOPInstanceUID) == (
        t2.SOPClassUID,
        t2.SOPInstanceUID,
    )
    for groups in seg.PerFrameFunctionalGroupsSequence:
        (source,) = groups.DerivationImageSequence[0].SourceImageSequence
        frame = t2.PerFrameFunctionalGroupsSequence[source.ReferencedFrameNumber - 1]
        assert groups.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(
            frame.PlanePositionSequence[0].ImagePositionPatient
        )


def test_sparse_and_sloppy_headers_stop_no_writer_and_nothing_is_invented(images, analyze):
    absent = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "SliceThickness")
    change(images, **dict.fromkeys((*absent, "ReferringPhysicianName", "FrameOfReferenceUID")))
    change(
        images,
        PatientSex="U",
        PatientBirthDate="00000000",
        StudyDate="2020.01.31",
        StudyTime="12:30:00",
    )
    result = analyze(images)
    assert_valid(result)
    for ours in map(pydicom.dcmread, result.dicom_files):
        assert (ours.PatientID, ours.PatientName, ours.PatientSex, ours.PatientBirthDate) == (
            "",
        ) * 4
        assert (ours.StudyDate, ours.StudyTime) == ("20200131", "123000")


@pytest.mark.parametrize(
    ("character_set", "name", "printed"),
    [
        ("ISO_IR 100", "Müller<b>^Jörg&", "Müller<b> Jörg&"),
        ("ISO_IR 144", "Иванов^Иван", "(see DICOM header)"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "Yamada Tarou"),
    ],
)
def test_names_survive(character_set, name, printed, images, analyze):
    result = analyze(
        change(series(images, 1), SpecificCharacterSet=character_set, PatientName=name)
    )
    assert {str(pydicom.dcmread(file).PatientName) for file in result.dicom_files} == {name}
    assert f"Patient: {printed}" in page(result)
