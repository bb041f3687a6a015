"""The source headers that results are built on, repaired so that none can stop a writer."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydicom.config import IGNORE
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pydicom.uid import MRImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from prostate_node import __version__
from prostate_node.pipeline.dicom.files import read_dataset
from prostate_node.pipeline.dicom.frames import Frame
from prostate_node.pipeline.dicom.tags import Tags
from prostate_node.pipeline.exam import Scan
from prostate_node.reporting.wording import PRODUCT

# Copied as they are, even when too long for the standard: the PACS matches on them.
IDENTITY = {
    "PatientName": "PN",
    "PatientID": "LO",
    "AccessionNumber": "SH",
    "StudyID": "SH",
    "ReferringPhysicianName": "PN",
    "StudyInstanceUID": "UI",
}
OPTIONAL_IDENTITY = {"IssuerOfPatientID": "LO", "StudyDescription": "LO"}


def study_header(t2: Scan) -> Dataset:
    """Patient and study. What the source lacks or garbles is empty, never invented."""
    source = Tags(read_dataset(t2.frames[0].file))
    header = Dataset()
    for keyword, vr in (IDENTITY | OPTIONAL_IDENTITY).items():
        if (value := source.text(keyword)) or keyword in IDENTITY:
            header.add(DataElement(Tag(keyword), vr, value, validation_mode=IGNORE))
    # Older archives know Latin-1 and not UTF-8.
    is_latin = all(ord(letter) < 256 for element in header for letter in str(element.value))
    header.SpecificCharacterSet = "ISO_IR 100" if is_latin else "ISO_IR 192"
    header.PatientBirthDate = _valid(source.text("PatientBirthDate"), "%Y%m%d")
    header.StudyDate = _valid(source.text("StudyDate"), "%Y%m%d")
    header.StudyTime = _valid(source.text("StudyTime"), "%H%M%S")
    sex = source.text("PatientSex").upper()
    header.PatientSex = sex if sex in ("M", "F", "O") else ""
    return header


def _valid(text: str, form: str) -> str:
    """A date or time in DICOM's form, though it came with separators; else empty."""
    value = re.sub(r"[-:/ ]" if "H" in form else r"\D", "", text)
    whole = value.partition(".")[0].ljust(6, "0")
    try:
        same = datetime.strptime(whole, form).strftime(form) == whole  # noqa: DTZ007
    except ValueError:
        return ""
    return value if same and re.fullmatch(r"\d{8}|(\d\d){1,3}|\d{6}\.\d{1,6}", value) else ""


def reference_to(frame: Frame, header: Dataset) -> Dataset:
    """Just enough of an image for a result to cite it."""
    reference = Dataset()
    reference.update(header)
    reference.SeriesInstanceUID = frame.series.uid
    reference.SOPClassUID = frame.sop_class_uid
    reference.SOPInstanceUID = frame.sop_instance_uid
    return reference


def slice_stand_ins(t2: Scan, header: Dataset) -> list[Dataset]:
    """One classic MR header for each T2 slice, all in exactly one orientation.

    highdicom takes a series of classic images or one whole multi-frame image, but a T2 can be
    some frames of several files. Such frames get passing UIDs, which `cite_frames` takes back.
    """
    frame_of_reference = t2.frame_of_reference or generate_uid()
    slice_mm, *pixel_yx_mm = t2.grid.spacing_zyx_mm
    stand_ins = []
    for frame in t2.frames:
        image = reference_to(frame, header)
        if frame.number:
            image.SOPClassUID, image.SOPInstanceUID = MRImageStorage, generate_uid()
        image.Modality = "MR"
        image.FrameOfReferenceUID = frame_of_reference
        image.Rows, image.Columns = frame.plane.matrix
        image.ImagePositionPatient = _decimals(frame.position_lps_mm)
        image.ImageOrientationPatient = _decimals(t2.grid.orientation)
        image.PixelSpacing = _decimals(pixel_yx_mm)
        image.SliceThickness, image.SpacingBetweenSlices = _decimals(
            [abs(frame.thickness_mm or slice_mm), round(slice_mm, 6)]
        )
        if frame.is_lossy:
            image.LossyImageCompression = "01"
        stand_ins.append(image)
    return stand_ins


def cite_frames(result: Dataset, stand_ins: Sequence[Dataset], t2: Scan) -> None:
    """Point a segmentation's references at the real frames behind its stand-ins."""
    real = {image.SOPInstanceUID: frame for image, frame in zip(stand_ins, t2.frames, strict=True)}
    frames = result.PerFrameFunctionalGroupsSequence
    cited = [groups.DerivationImageSequence[0].SourceImageSequence[0] for groups in frames]
    # Looked up before any is changed, since the segments of one slice share an item.
    for item, frame in [(item, real[item.ReferencedSOPInstanceUID]) for item in cited]:
        item.update(_citation(frame))
        if frame.number:
            item.ReferencedFrameNumber = frame.number
    instances = {frame.sop_instance_uid: _citation(frame) for frame in t2.frames}
    result.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(instances.values())
    del result.SourceImageSequence  # Optional, and said frame by frame above.


def _citation(frame: Frame) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID = frame.sop_class_uid
    item.ReferencedSOPInstanceUID = frame.sop_instance_uid
    return item


def new_series(number: int, description: str) -> dict[str, Any]:
    """The arguments that highdicom takes for any object that starts a series of ours."""
    return {
        "series_instance_uid": generate_uid(),
        "series_number": number,
        "series_description": f"{description} (research use only)",
        "sop_instance_uid": generate_uid(),
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": __version__,
        "device_serial_number": "none",
    }


def _decimals(numbers: Sequence[float]) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]
